"""The fused likelihood as one PyTensor Op: the value and its gradient from one pass."""

from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op, Variable
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from bayeslpm.likelihood.formula import PairFormula
from bayeslpm.likelihood.loops import PairTable, sum_chunk
from bayeslpm.likelihood.strip import Strip, address_of
from bayeslpm.parallel import cores_allowed, thread_map


def sum_pairs(
    strips: Sequence[Strip],
    features: np.ndarray,
    n_free: int,
    parameters: np.ndarray,
    table: PairTable,
) -> tuple[np.ndarray, np.ndarray]:
    """Add up the chunks in order, so that the result is the same on any number of threads."""
    fast, careful = (strip.address for strip in strips)
    features, parameters = np.ascontiguousarray(features), np.ascontiguousarray(parameters)

    def sum_batch(batch: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        return [sum_chunk(fast, careful, features, n_free, parameters, table, k) for k in batch]

    count = len(table.layout) - 2
    batches = np.array_split(np.arange(count), min(count, cores_allowed()))
    chunks = chain.from_iterable(thread_map(sum_batch, batches))
    sums, by_node = next(chunks)
    for more_sums, more_by_node in chunks:
        sums += more_sums
        by_node += more_by_node
    return sums, by_node


class PairSum(Op):
    """(features, parameters, *table) -> the log-likelihood and its two gradients."""

    __props__ = ("key", "free")

    def __init__(self, formula: PairFormula, free: Collection[str]) -> None:
        self.formula, self.key, self.free = formula, formula.key, tuple(sorted(free))

    @property
    def strips(self) -> tuple[Strip, Strip]:
        return self.formula.gradient(self.free)

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, list(inputs), [pt.dscalar(), pt.dmatrix(), pt.dvector()])

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[Any]]) -> None:
        features, parameters, *table = inputs
        n_free = self.formula.n_free
        sums, by_node = sum_pairs(self.strips, features, n_free, parameters, PairTable(*table))
        outputs[0][0], outputs[1][0], outputs[2][0] = np.asarray(sums[0]), by_node, sums[1:]

    def infer_shape(self, *arguments: Any) -> list[Any]:
        shapes = arguments[-1]
        return [(), shapes[0], shapes[1]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[k < 2] * 3 for k in range(len(node.inputs))]

    def pullback(
        self, inputs: list[Variable], outputs: list[Variable], cotangents: list[Variable]
    ) -> list[Variable]:
        rest = [DisconnectedType()() for _ in inputs[2:]]
        if not all(isinstance(x.type, DisconnectedType) for x in cotangents[1:]):
            advice = "For second derivatives, use to_pymc(fused=False)."
            return [grad_not_implemented(self, k, inputs[k], advice) for k in range(2)] + rest
        return [cotangents[0] * outputs[1], cotangents[0] * outputs[2], *rest]


@register_funcify_and_cache_key(PairSum)
def _in_numba(op: PairSum, node: Apply | None = None, **_: Any) -> tuple[Any, str]:
    fast, careful = (strip.symbol for strip in op.strips)
    n_free = op.formula.n_free

    @numba_njit(fastmath=False)
    def pair_sum(features: np.ndarray, parameters: np.ndarray, *arrays: np.ndarray) -> Any:
        table = PairTable(*arrays)
        features, parameters = np.ascontiguousarray(features), np.ascontiguousarray(parameters)
        strips = address_of(fast), address_of(careful)
        sums, by_node = sum_chunk(*strips, features, n_free, parameters, table, 0)
        for chunk in range(1, len(table.layout) - 2):
            more = sum_chunk(*strips, features, n_free, parameters, table, chunk)
            sums += more[0]
            by_node += more[1]
        return np.array(sums[0]), by_node, sums[1:]

    return pair_sum, fast
