"""Where results are written: a file that appears whole or not at all, or standard output."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from xopen import xopen

from stream_nb.errors import UserError
from stream_nb.model.saved import StrPath

STANDARD_OUTPUT = "-"


def is_stream(path: StrPath) -> bool:
    """Whether a path is standard output, a pipe or a device, which cannot be replaced."""
    target = Path(path)
    return os.fspath(path) == STANDARD_OUTPUT or (target.exists() and not target.is_file())


def check_writable(path: StrPath) -> None:
    """Refuse a path at which no file can be made."""
    target = Path(path).resolve()
    if target.is_dir():
        raise UserError(f"cannot write {path}: it is a folder")
    if not (target.exists() or target.parent.is_dir()):
        raise UserError(f"cannot write {path}: there is no folder {Path(path).parent}")


def refuse_overwriting(inputs: Iterable[StrPath], *outputs: StrPath | None) -> None:
    """No output may take the place of an input."""
    existing = [path for path in map(Path, inputs) if path.is_file()]
    for output in filter(None, outputs):
        if Path(output).is_file() and any(path.samefile(output) for path in existing):
            raise UserError(f"{output} is also an input; write to another file")


@contextmanager
def replacing(path: StrPath) -> Iterator[IO[bytes]]:
    """A file that takes this path only once it is whole. "-" is standard output."""
    target = Path(path)
    if os.fspath(path) == STANDARD_OUTPUT:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif is_stream(path):
        with target.open("wb") as device:
            yield device
    else:
        check_writable(path)
        target = target.resolve()
        with tempfile.TemporaryDirectory(prefix=".writing-", dir=target.parent) as folder:
            draft = Path(folder, target.name)
            with xopen(draft, "wb", threads=0) as stream:
                yield stream
            _replace(target, draft)


def unnamed_file(beside: StrPath) -> IO[bytes]:
    """A file that is gone with the process, however that ends, unless it is given a name."""
    folder = Path(beside).resolve().parent
    try:
        return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "w+b")
    except AttributeError, OSError:
        return tempfile.TemporaryFile(dir=folder)


def give_name(file: IO[bytes], path: StrPath) -> bool:
    """Put an unnamed file in a path's place, if the system can do so without copying it."""
    file.flush()
    target = Path(path).resolve()
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=target.parent) as folder:
        draft = Path(folder, target.name)
        try:  # Python follows the link only if it is also given a descriptor, which goes unused.
            os.link(f"/proc/self/fd/{file.fileno()}", draft, src_dir_fd=file.fileno())
        except OSError, NotImplementedError:
            return False
        _replace(target, draft)
    return True


def _replace(target: Path, draft: Path) -> None:
    if target.exists():
        draft.chmod(target.stat().st_mode)
    draft.replace(target)
