"""What belongs to one visitor. It lasts as long as their page is open, and nobody else sees it."""

import shutil
import tempfile
from pathlib import Path, PurePath

from shiny import Session, reactive
from shiny.types import FileInfo

from stream_nb.app.model import Model
from stream_nb.app.wording import FOLDER_PREFIX


class Visit:
    """The visitor's current model, and a private folder for their files."""

    def __init__(self, session: Session) -> None:
        self.model: reactive.Value[Model | None] = reactive.value(None)
        self._folder = tempfile.TemporaryDirectory(prefix=FOLDER_PREFIX, ignore_cleanup_errors=True)
        self._places: dict[str, str] = {}
        session.on_ended(self._folder.cleanup)

    def place(self, role: str, name: str) -> Path:
        """Where to put a file. The file that had this role before is deleted."""
        if role in self._places:
            shutil.rmtree(self._places[role], ignore_errors=True)
        self._places[role] = tempfile.mkdtemp(dir=self._folder.name)
        return Path(self._places[role], name)

    def keep(self, role: str, uploads: list[FileInfo]) -> Path:
        """Give an upload its own name back, since that tells its format and stands in messages."""
        [upload] = uploads
        name = PurePath(upload["name"]).name.encode(errors="replace")[-200:].decode(errors="ignore")
        return Path(upload["datapath"]).rename(self.place(role, name.strip(". ") or "upload"))
