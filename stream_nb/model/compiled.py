"""How kernels are compiled: cached on disk, free of the GIL, and never with fast-math."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import numba
from llvmlite import ir
from numba.core import event
from numba.extending import intrinsic, register_jitable

_numba: Any = numba
_register: Any = register_jitable
_intrinsic: Any = intrinsic


def _cached[Function: Callable[..., Any]](function: Function, **options: bool) -> Function:
    compile_ = partial(_numba.njit, function, nogil=True, error_model="numpy", **options)
    try:
        return cast(Function, compile_(cache=True))
    except RuntimeError:  # No folder for the cache can be written to.
        return cast(Function, compile_())


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls."""
    return _cached(function)


def loop[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel that allocates nothing, and so can skip all reference counting."""
    return _cached(function, _nrt=False)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Make a function that allocates nothing part of the kernels that call it."""
    return cast(Function, _register(forceinline=True, error_model="numpy", _nrt=False)(function))


def _prefetch(_: Any, address: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        pointer, int32 = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, int32, int32, int32])
        for_reading, into_every_cache, as_data = int32(0), int32(3), int32(1)
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind),
            [builder.inttoptr(arguments[0], pointer), for_reading, into_every_cache, as_data],
        )

    return _numba.void(address), emit


prefetch: Callable[[Any], None] = _intrinsic(_prefetch)
"""In a kernel: have the processor fetch an address that will soon be needed."""


def direct[Function: Callable[..., Any]](function: Function, *example: object) -> Function:
    """The machine code of a kernel for arguments like `example`.

    Calling it skips Numba's type dispatch, which costs more than scoring one event.
    Nothing checks the arguments, so they must have exactly the example's types.
    """
    return cast(Function, cast(Any, function).compile(tuple(map(_numba.typeof, example))))


@contextmanager
def announcing(say: Callable[[str], object]) -> Iterator[None]:
    """Explain the wait, once, if a kernel has to be compiled within this block."""
    notices = ["Compiling the model for this machine. Only the first run does: up to a minute."]

    class Notice(event.Listener):
        def on_start(self, event: object) -> None:
            if notices:
                say(notices.pop())

        def on_end(self, event: object) -> None:
            pass

    with event.install_listener("numba:compile", Notice()):
        yield
