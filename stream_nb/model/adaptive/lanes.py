"""Arithmetic on four floats in one instruction, which Numba would otherwise take one by one."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from stream_nb.model.arrays import Singles

LANES = 4


@cast(Callable[[Any], Callable[[Singles, Any, Singles, Any], None]], intrinsic)
def mix(_: object, target: Any, kept: Any, source: Any, added: Any) -> Any:
    """In a kernel, `target = kept * target + added * source` for the first four of each."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), LANES)

        def address(at: int) -> Any:
            array = context.make_array(signature.args[at])(context, builder, values[at])
            return builder.bitcast(array.data, vector.as_pointer())

        def product(at: int) -> Any:
            first = builder.insert_element(vector(None), values[at + 1], ir.IntType(32)(0))
            every = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))
            return builder.fmul(builder.load(address(at), align=4), every)

        builder.store(builder.fadd(product(0), product(2)), address(0), align=4)

    return types.void(target, types.float32, source, types.float32), generate
