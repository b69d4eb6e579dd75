"""Compiled code that reaches arrays and other compiled code by address.

What is called by address is not compiled into its caller, so each function compiles once.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic


def address_table(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Each array's address and shape. The caller keeps the arrays alive."""
    return np.array([[x.ctypes.data, *x.shape, 0, 0, 0][:4] for x in arrays], dtype=np.int64)


@intrinsic
def pointer(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, _: Any, arguments: list[Any]) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.int64), emit


@intrinsic
def call(typing: Any, returns: Any, address: Any, arguments: Any) -> Any:
    """Call a C function that returns the type of `returns`. An array goes in as its address."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, given: list[Any]) -> Any:
        values = [builder.extract_value(given[2], k) for k in range(len(arguments))]
        for k, kind in enumerate(arguments):
            if isinstance(kind, types.Array):
                values[k] = context.make_array(kind)(context, builder, values[k]).data
        function = ir.FunctionType(given[0].type, [x.type for x in values])
        return builder.call(builder.inttoptr(given[1], function.as_pointer()), values)

    returns = types.unliteral(returns)
    return returns(returns, types.int64, arguments), emit


@intrinsic(prefer_literal=True)
def address_of(typing: Any, symbol: Any) -> Any:
    """A function's address, looked up when code is loaded, so that its callers can be cached."""

    def emit(context: Any, builder: ir.IRBuilder, *_: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [])
        return builder.ptrtoint(
            get_or_insert_function(builder.module, kind, symbol.literal_value), ir.IntType(64)
        )

    return types.int64(symbol), emit
