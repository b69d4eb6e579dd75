"""A strip: one formula, compiled to run along a row of pairs. Every pair loop calls one.

A strip reads `scalars` that hold for the whole row and a table of `columns` that vary along it.
It adds some results up along the row, and adds others to a table of outputs, column by column.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pytensor.scalar as ps
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from pytensor.graph import FunctionGraph, Variable
from pytensor.graph.rewriting.basic import MergeOptimizer
from pytensor.graph.traversal import toposort

from bayeslpm.likelihood import lanes
from bayeslpm.likelihood.caching import compile_once
from bayeslpm.likelihood.lanes import DOUBLES, WIDTH, Lanes
from bayeslpm.likelihood.lowering import Lowering

_SLOW = (ps.Sqrt, ps.Exp, ps.Expm1, ps.Log, ps.Log1p, ps.Pow, ps.Softplus, ps.Sigmoid)
_BLOCK = 512
_RING = 2 * _BLOCK
_LEAD = 4 * WIDTH
PADDING = _LEAD + WIDTH

_ARRAY = types.CPointer(types.float64)
# scalars, columns, sums, outputs, the length of a table's rows, start, stop
_SIGNATURE = types.void(_ARRAY, _ARRAY, _ARRAY, _ARRAY, types.int64, types.int64, types.int64)
_C_TYPE = ir.FunctionType(ir.VoidType(), [ir.DoubleType().as_pointer()] * 4 + [ir.IntType(64)] * 3)


@dataclass(frozen=True)
class Results:
    """What a strip computes. None stands for zero.

    The strip also subtracts log(1 + `odds`) from its first sum, with one logarithm a block. It
    leaves zeros in the `cleared` columns. `quick` gives up the last three digits of exponentials.
    """

    sums: Sequence[Variable | None] = ()
    outputs: Sequence[Variable | None] = ()
    odds: Variable | None = None
    cleared: Sequence[Variable] = ()
    quick: bool = False

    @property
    def terms(self) -> list[Variable]:
        return [x for x in (*self.sums, *self.outputs, self.odds) if x is not None]

    def merged(self) -> "Results":
        """The same results, with equal subexpressions shared."""
        graph = FunctionGraph(outputs=self.terms, copy_inputs=False)
        MergeOptimizer().rewrite(graph)
        new = dict(zip(self.terms, graph.outputs, strict=True)).get
        sums, outputs = list(map(new, self.sums)), list(map(new, self.outputs))
        return replace(self, sums=sums, outputs=outputs, odds=new(self.odds))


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
                _emit_loop(context, builder, arguments, scalars, columns, derive().merged())
                return context.get_dummy_value()

            return _SIGNATURE, emit

        source = "def entry(a, b, c, d, e, f, g): body(a, b, c, d, e, f, g)"
        compiled = compile_once(key, _SIGNATURE, source, lambda: {"body": intrinsic(body)})
        self.address: int = compiled.address
        self.symbol = f"bayeslpm_{key}"
        binding.add_symbol(self.symbol, self.address)


def _stages(results: Results, columns: Sequence[Variable]) -> dict[Variable, int]:
    """The slow operations along a row, each with the number that it waits for, itself included."""
    waits, stages = dict.fromkeys(columns, 0), {}
    for node in toposort(results.terms):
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
    # The first stage shares the second's loop, `_LEAD` columns ahead, so that the divider and
    # the multipliers work at once.
    stages = _stages(results, columns)
    last = max(stages.values(), default=0) + 1
    rings = {x: cgutils.alloca_once(builder, DOUBLES, _RING // WIDTH) for x in stages}
    rings = {x: builder.bitcast(ring, column_table.type) for x, ring in rings.items()}
    totals, product = [accumulator() for _ in results.sums], accumulator()

    def add_to(target: ir.Value, term: Lanes) -> None:
        builder.store((term + load(target)).value, target, align=8)

    def run_stage(stage: int, column: ir.Value) -> None:
        place = builder.and_(builder.sub(column, start), stride.type(_RING - 1))
        known = {x: cell(column_table, k, column) for k, x in enumerate(columns)}
        known |= {x: cell(rings[x], 0, place) for x in stages if stages[x] < stage}
        loaded = {x: load(at) for x, at in known.items()}
        lower = Lowering(context, loaded | row, results.quick)
        for x in (x for x in stages if stages[x] == stage):
            builder.store(lower(x).value, cell(rings[x], 0, place), align=8)
        if stage < last:
            return
        cells = [cell(output_table, k, column) for k in range(len(results.outputs))]
        for target, term in zip(totals + cells, [*results.sums, *results.outputs], strict=True):
            if term is not None:
                add_to(target, lower(term))
        for x in results.cleared:
            builder.store(DOUBLES([0.0] * WIDTH), known[x], align=8)
        if results.odds is not None:
            # Holding the product minus one keeps tiny odds from being rounded away.
            odds = lower(results.odds)
            builder.store((load(product) * (odds + 1) + odds).value, product)

    def ahead(column: ir.Value, distance: int) -> ir.Value:
        return builder.add(column, stride.type(distance))

    leading = last > 2
    if leading:
        for distance in range(0, _LEAD, WIDTH):
            run_stage(1, ahead(start, distance))
    with cgutils.for_range_slice(builder, start, stop, stride.type(_BLOCK)) as (low, _):
        full = ahead(low, _BLOCK)
        high = builder.select(builder.icmp_signed("<", full, stop), full, stop)
        for stage in range(1 + leading, last + 1):
            with cgutils.for_range_slice(builder, low, high, stride.type(WIDTH)) as (column, _):
                if leading and stage == 2:
                    run_stage(1, ahead(column, _LEAD))
                run_stage(stage, column)
        if results.odds is not None:
            add_to(totals[0], -lanes.log1p(load(product)))
            builder.store(DOUBLES([0.0] * WIDTH), product)
    finals = [load(total) for total in totals]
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
