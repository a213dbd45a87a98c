"""A pytest plugin: on a fresh clone, only one of the processes compiles each kernel.

The others wait, and then load it from Numba's cache. Compiling is a large part of a first run.
"""

import fcntl
import os
import zlib

import pytest
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher

from stream_nb.engine import Engine
from stream_nb.engine.warm_up import warm_up
from stream_nb.settings.service import Settings
from tests.broker.jars import CACHE

WINDOW = {"of": "sum", "field": "x", "by": "key", "over": "1h"}
SETTINGS = [
    {"model": {"kind": "adaptive"}},
    {"model": {"per": "tenant"}},
    {"derived": {"n": WINDOW}},
]


@pytest.fixture(scope="session", autouse=True)
def compile_in_turns():
    compile_ = Dispatcher.compile

    def in_turn(kernel, signature):
        """Each kernel has a byte of the file to lock. Numba's own lock keeps threads apart."""
        code = kernel.py_func.__code__
        byte = zlib.crc32(f"{code.co_filename}:{code.co_qualname}".encode())
        with global_compiler_lock:
            fcntl.lockf(locks, fcntl.LOCK_EX, 1, byte)
            try:
                return compile_(kernel, signature)
            finally:
                fcntl.lockf(locks, fcntl.LOCK_UN, 1, byte)

    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "kernels.lock").open("w") as locks, pytest.MonkeyPatch.context() as patch:
        patch.setattr(Dispatcher, "compile", in_turn)
        if name := os.environ.get("PYTEST_XDIST_WORKER"):
            compile_all(first=int(name.removeprefix("gw")) % len(SETTINGS))
        yield


def compile_all(first):
    """Each process begins with other kernels, so that all cores compile, and no test waits."""
    for tables in SETTINGS[first:] + SETTINGS[:first]:
        warm_up(Engine(Settings(**tables).engine))
