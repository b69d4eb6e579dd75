"""A strip: one formula, compiled to run along a row of pairs. Every pair loop calls one.

A strip reads `scalars` that hold for the whole row and a table of `columns` that vary along it.
It adds some results up along the row, and adds others to a table of outputs, column by column.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pytensor.scalar as ps
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from pytensor.graph import Variable
from pytensor.graph.traversal import toposort

from bayeslpm.likelihood import lanes
from bayeslpm.likelihood.caching import compile_once
from bayeslpm.likelihood.lanes import DOUBLES, WIDTH, Lanes
from bayeslpm.likelihood.lowering import Lowering

_SLOW = (ps.Sqrt, ps.Exp, ps.Expm1, ps.Log, ps.Log1p, ps.Pow, ps.Softplus, ps.Sigmoid)
_BLOCK = 256
PADDING = WIDTH

_ARRAY = types.CPointer(types.float64)
# scalars, columns, sums, outputs, the length of a table's rows, start, stop
_SIGNATURE = types.void(_ARRAY, _ARRAY, _ARRAY, _ARRAY, types.int64, types.int64, types.int64)
_C_TYPE = ir.FunctionType(ir.VoidType(), [ir.DoubleType().as_pointer()] * 4 + [ir.IntType(64)] * 3)


@dataclass(frozen=True)
class Results:
    """What a strip computes. None stands for zero.

    The strip also subtracts log(1 + `odds`) from its first sum, with one logarithm a row.
    """

    sums: Sequence[Variable | None] = ()
    outputs: Sequence[Variable | None] = ()
    odds: Variable | None = None


class Strip:
    """Compiled on construction. `derive` is called only if the disk has no copy under `key`."""

    def __init__(
        self,
        key: str,
        scalars: Sequence[Variable],
        columns: Sequence[Variable],
        derive: Callable[[], Results],
    ) -> None:
        def body(typing: Any, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, g: Any) -> Any:
            def emit(context: Any, builder: ir.IRBuilder, _: Any, arguments: list[Any]) -> Any:
                _emit_loop(context, builder, arguments, scalars, columns, derive())
                return context.get_dummy_value()

            return _SIGNATURE, emit

        source = "def entry(a, b, c, d, e, f, g): body(a, b, c, d, e, f, g)"
        compiled = compile_once(key, _SIGNATURE, source, lambda: {"body": intrinsic(body)})
        self.address: int = compiled.address
        self.symbol = f"bayeslpm_{key}"
        binding.add_symbol(self.symbol, self.address)


def _stages(results: Results, columns: Sequence[Variable]) -> dict[Variable, int]:
    """The slow operations along a row, each with the number that it waits for, itself included."""
    outputs = [x for x in (*results.sums, *results.outputs, results.odds) if x is not None]
    waits, stages = dict.fromkeys(columns, 0), {}
    for node in toposort(outputs):
        if before := [waits[x] for x in node.inputs if x in waits]:
            result = node.outputs[0]
            slow = isinstance(getattr(node.op, "scalar_op", None), _SLOW) and result.ndim == 0
            waits[result] = max(before) + slow
            if slow:
                stages[result] = waits[result]
    return stages


def _emit_loop(
    context: Any,
    builder: ir.IRBuilder,
    arguments: list[Any],
    scalars: Sequence[Variable],
    columns: Sequence[Variable],
    results: Results,
) -> None:
    scalar_array, column_table, sum_array, output_table, stride, start, stop = arguments

    def item(array: ir.Value, k: int) -> ir.Value:
        return builder.gep(array, [stride.type(k)])

    def cell(table: ir.Value, row: int, column: ir.Value) -> ir.Value:
        offset = builder.add(builder.mul(stride, stride.type(row)), column)
        return builder.bitcast(builder.gep(table, [offset]), DOUBLES.as_pointer())

    def load(pointer: ir.Value) -> Lanes:
        return Lanes(builder, builder.load(pointer, align=8))

    def accumulator() -> ir.Value:
        return cgutils.alloca_once_value(builder, DOUBLES([0.0] * WIDTH))

    row = {
        x: lanes.broadcast(builder, builder.load(item(scalar_array, k)))
        for k, x in enumerate(scalars)
    }

    # One loop for everything would leave the processor waiting on a square root that feeds an
    # exponential that feeds a division. Each block gets a short loop for each stage instead.
    stages = _stages(results, columns)
    buffers = {x: cgutils.alloca_once(builder, DOUBLES, _BLOCK // WIDTH) for x in stages}

    @contextmanager
    def vectors(low: ir.Value, high: ir.Value, stage: float) -> Iterator[tuple[Any, ...]]:
        """A loop over a block: its column, its place in the buffers, and what is known there."""
        with cgutils.for_range_slice(builder, low, high, stride.type(WIDTH)) as (column, turn):
            slots = {x: builder.gep(buffer, [turn]) for x, buffer in buffers.items()}
            known = {x: cell(column_table, k, column) for k, x in enumerate(columns)}
            known |= {x: slots[x] for x in stages if stages[x] < stage}
            yield column, slots, Lowering(context, {x: load(at) for x, at in known.items()} | row)

    totals, product = [accumulator() for _ in results.sums], accumulator()
    with cgutils.for_range_slice(builder, start, stop, stride.type(_BLOCK)) as (low, _):
        full = builder.add(low, stride.type(_BLOCK))
        high = builder.select(builder.icmp_signed("<", full, stop), full, stop)
        for stage in sorted(set(stages.values())):
            with vectors(low, high, stage) as (_, slots, lower):
                for x in (x for x in stages if stages[x] == stage):
                    builder.store(lower(x).value, slots[x])
        with vectors(low, high, math.inf) as (column, _, lower):
            cells = [cell(output_table, k, column) for k in range(len(results.outputs))]
            terms = [*results.sums, *results.outputs]
            for target, term in zip(totals + cells, terms, strict=True):
                if term is not None:
                    builder.store((lower(term) + load(target)).value, target, align=8)
            if results.odds is not None:
                # Holding the product minus one keeps tiny odds from being rounded away.
                odds = lower(results.odds)
                builder.store((load(product) * (odds + 1) + odds).value, product)
    finals = [load(total) for total in totals]
    if results.odds is not None:
        finals[0] -= lanes.log1p(load(product))
    for k, final in enumerate(finals):
        target = item(sum_array, k)
        builder.store(builder.fadd(builder.load(target), final.total()), target)


@intrinsic
def run_strip(
    typing: Any,
    address: Any,
    scalars: Any,
    columns: Any,
    sums: Any,
    outputs: Any,
    start: Any,
    stop: Any,
) -> Any:
    """Call a strip from Numba. The tables need `PADDING` spare columns past `stop`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[Any]) -> Any:
        arrays = [
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[1:5], arguments[1:5], strict=True)
        ]
        stride = builder.extract_value(arrays[1].shape, 1)
        function = builder.inttoptr(arguments[0], _C_TYPE.as_pointer())
        builder.call(function, [*(array.data for array in arrays), stride, *arguments[5:]])
        return context.get_dummy_value()

    return types.void(types.int64, scalars, columns, sums, outputs, types.int64, types.int64), emit


@intrinsic(prefer_literal=True)
def address_of(typing: Any, symbol: Any) -> Any:
    """A strip's address, looked up when code is loaded, so that its callers can be cached."""

    def emit(context: Any, builder: ir.IRBuilder, *_: Any) -> Any:
        function = cgutils.get_or_insert_function(builder.module, _C_TYPE, symbol.literal_value)
        return builder.ptrtoint(function, ir.IntType(64))

    return types.int64(symbol), emit
