"""A strip: one formula, compiled to run along a row of pairs. Every pair loop calls one.

A strip reads `scalars` that hold for the whole row and a table of `columns` that vary along it.
It adds some results up along the row, and adds others to a table of outputs, column by column.
"""

from collections.abc import Callable, Sequence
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
_MAX_STAGES = 3
PADDING = (_MAX_STAGES + 1) * WIDTH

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
    pipelined: bool = False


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
            if slow and waits[result] <= _MAX_STAGES:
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

    def lowering(column: ir.Value, steps: int, slots: dict[Variable, ir.Value]) -> Lowering:
        column = builder.add(column, stride.type(steps * WIDTH))
        cells = {x: cell(column_table, k, column) for k, x in enumerate(columns)}
        return Lowering(context, {x: load(at) for x, at in (cells | slots).items()} | row)

    def fill(slots: dict[Variable, ir.Value], lower: Lowering) -> None:
        for x, slot in slots.items():
            builder.store(lower(x).value, slot)

    # Software pipelining: a square root that feeds an exponential that feeds a division would
    # leave the processor waiting. Each turn instead does one stage each of several vectors.
    stages = _stages(results, columns) if results.pipelined else {}
    depth = max(stages.values(), default=0)
    ahead = [
        {x: accumulator() for x, stage in stages.items() if stage <= depth - steps}
        for steps in range(depth + 1)
    ]
    for steps in range(depth):
        fill(ahead[steps], lowering(start, steps, {}))

    totals, product = [accumulator() for _ in results.sums], accumulator()
    with cgutils.for_range_slice(builder, start, stop, stride.type(WIDTH)) as (column, _):
        lower = lowering(column, 0, ahead[0])
        for steps in range(1, depth + 1):
            fill(ahead[steps - 1], lowering(column, steps, ahead[steps]))
        targets = [*totals, *(cell(output_table, k, column) for k in range(len(results.outputs)))]
        for target, term in zip(targets, [*results.sums, *results.outputs], strict=True):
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
