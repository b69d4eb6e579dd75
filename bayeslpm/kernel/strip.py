"""A strip: one formula, compiled to run along a row of pairs. Every pair loop calls one.

A strip reads `scalars` that hold for the whole row and a table of `columns` that vary along it.
It adds some results up along the row, and adds others to a table of outputs, column by column.
The two tables have the strip's precision; the scalars and the sums are doubles.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pytensor.scalar as ps
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from pytensor.graph import FunctionGraph, Variable
from pytensor.graph.rewriting.basic import MergeOptimizer
from pytensor.graph.traversal import toposort

from bayeslpm.kernel import lanes
from bayeslpm.kernel.caching import compile_once
from bayeslpm.kernel.lanes import DOUBLE, WIDEST, Lanes, Precision
from bayeslpm.kernel.lowering import Lowering

_SLOW = (ps.Sqrt, ps.Exp, ps.Expm1, ps.Log, ps.Log1p, ps.Pow, ps.Softplus, ps.Sigmoid)
# In vectors. A product of more odds than a block has would often overflow a single.
_BLOCK, _LEAD = {64: 128, 32: 32}, 4
PADDING = (_LEAD + 1) * WIDEST

# scalars, columns, sums, outputs, the length of a table's rows, start, stop
_SIGNATURE = types.int64(*[types.voidptr] * 4, *[types.int64] * 3)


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
        precision: Precision = DOUBLE,
    ) -> None:
        def body(typing: Any, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, g: Any) -> Any:
            def emit(context: Any, builder: ir.IRBuilder, _: Any, arguments: list[Any]) -> Any:
                results = derive().merged()
                _emit_loop(context, builder, arguments, scalars, columns, results, precision)
                return arguments[-1]

            return _SIGNATURE, emit

        source = "def entry(a, b, c, d, e, f, g): return body(a, b, c, d, e, f, g)"
        compiled = compile_once(key, _SIGNATURE, source, lambda: {"body": intrinsic(body)})
        self.address: int = compiled.address
        self._function = compiled.ctypes

    def outputs(self, scalars: np.ndarray, columns: np.ndarray, count: int) -> np.ndarray:
        """The first `count` outputs along a table of doubles, for a strip that has no sums."""
        length, padded = columns.shape[1], np.pad(columns, [(0, 0), (0, PADDING)])
        outputs = np.zeros((count, length + PADDING))
        pointers = (x.ctypes.data for x in (scalars, padded, scalars, outputs))
        self._function(*pointers, length + PADDING, 0, length)
        return outputs[:, :length]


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
    precision: Precision,
) -> None:
    scalar_array, column_table, sum_array, output_table, stride, start, stop = arguments
    width, vector, zeros = (
        precision.width,
        precision.vector,
        precision.vector([0.0] * precision.width),
    )
    block, lead = _BLOCK[precision.info.bits] * width, _LEAD * width

    def item(array: ir.Value, k: int) -> ir.Value:
        return builder.gep(builder.bitcast(array, DOUBLE.scalar.as_pointer()), [stride.type(k)])

    def cell(table: ir.Value, row: int, column: ir.Value) -> ir.Value:
        offset = builder.add(builder.mul(stride, stride.type(row)), column)
        table = builder.bitcast(table, precision.scalar.as_pointer())
        return builder.bitcast(builder.gep(table, [offset]), vector.as_pointer())

    def load(pointer: ir.Value) -> Lanes:
        return Lanes(builder, builder.load(pointer, align=4))

    def accumulator() -> ir.Value:
        return cgutils.alloca_once_value(builder, zeros)

    row = {
        x: lanes.broadcast(builder, builder.load(item(scalar_array, k)), precision)
        for k, x in enumerate(scalars)
    }

    # One loop for everything would leave the processor waiting on a square root that feeds an
    # exponential that feeds a division. Each block gets a short loop for each stage instead.
    # For doubles the first stage shares the second's loop, `_LEAD` vectors ahead, so that the
    # divider and the multipliers work at once.
    stages = _stages(results, columns)
    last = max(stages.values(), default=0) + 1
    rings = {x: cgutils.alloca_once(builder, vector, 2 * block // width) for x in stages}
    totals, product = [accumulator() for _ in results.sums], accumulator()
    block_odds = cgutils.alloca_once(builder, vector, block // width)

    def add_to(target: ir.Value, term: Lanes) -> None:
        builder.store((term + load(target)).value, target, align=4)

    def run_stage(stage: int, column: ir.Value, low: ir.Value) -> None:
        place = builder.sub(column, start if leading else low)
        place = builder.and_(place, stride.type(2 * block - 1)) if leading else place
        known = {x: cell(column_table, k, column) for k, x in enumerate(columns)}
        known |= {x: cell(rings[x], 0, place) for x in stages if stages[x] < stage}
        loaded = {x: load(at) for x, at in known.items()}
        lower = Lowering(context, loaded | row, results.quick)
        for x in (x for x in stages if stages[x] == stage):
            builder.store(lower(x).value, cell(rings[x], 0, place), align=4)
        if stage < last:
            return
        cells = [cell(output_table, k, column) for k in range(len(results.outputs))]
        for target, term in zip(totals + cells, [*results.sums, *results.outputs], strict=True):
            if term is not None:
                builder.store(lower.added(term, load(target)).value, target, align=4)
        for x in results.cleared:
            builder.store(zeros, known[x], align=4)
        if results.odds is not None:
            # Holding the product minus one keeps tiny odds from being rounded away.
            odds = lower(results.odds)
            builder.store((load(product) * (odds + 1) + odds).value, product)
            builder.store(odds.value, cell(block_odds, 0, builder.sub(column, low)), align=4)

    def subtract_log_odds(length: ir.Value) -> None:
        """A hub's likely ties can overflow the product, and then each gets its own logarithm."""
        finite = builder.fcmp_ordered("<", load(product).total(), DOUBLE.scalar(math.inf))
        with builder.if_else(finite, likely=True) as (at_once, one_by_one):
            with at_once:
                add_to(totals[0], -lanes.log1p(load(product)))
            steps = stride.type(0), length, stride.type(width)
            with one_by_one, cgutils.for_range_slice(builder, *steps) as (place, _):
                add_to(totals[0], -lanes.log1p(load(cell(block_odds, 0, place))))
        builder.store(zeros, product)

    def ahead(column: ir.Value, distance: int) -> ir.Value:
        return builder.add(column, stride.type(distance))

    leading, value = last > 2 and precision is DOUBLE, item(sum_array, 0)
    if leading:
        for distance in range(0, lead, width):
            run_stage(1, ahead(start, distance), start)
    with cgutils.for_range_slice(builder, start, stop, stride.type(block)) as (low, _):
        full = ahead(low, block)
        high = builder.select(builder.icmp_signed("<", full, stop), full, stop)
        for stage in range(1 + leading, last + 1):
            with cgutils.for_range_slice(builder, low, high, stride.type(width)) as (column, _):
                if leading and stage == 2:
                    run_stage(1, ahead(column, lead), low)
                run_stage(stage, column, low)
        if results.odds is not None:
            subtract_log_odds(builder.sub(high, low))
        if totals and precision is not DOUBLE:  # A whole row would cost the value its digits.
            builder.store(builder.fadd(builder.load(value), load(totals[0]).total()), value)
            builder.store(zeros, totals[0])
    finals = [load(total) for total in totals]
    for k, final in enumerate(finals):
        target = item(sum_array, k)
        builder.store(builder.fadd(builder.load(target), final.total()), target)
