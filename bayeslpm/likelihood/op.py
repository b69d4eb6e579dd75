"""The fused likelihood as one PyTensor Op: the value and its gradient from one pass."""

from collections.abc import Collection
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pytensor.tensor as pt
from llvmlite import binding
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op, Variable
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from bayeslpm.kernel.loops import Kernel, PairTable, chunk_function, sum_pairs
from bayeslpm.kernel.pointers import address_of, call
from bayeslpm.likelihood.formula import PairFormula

_VERSION = sha256(Path(__file__).read_bytes()).hexdigest()[:16]


class PairSum(Op):
    """(features, parameters, single, *table) -> the log-likelihood and its two gradients.

    With `single`, the sum is tried in single precision first.
    """

    __props__ = ("key", "free")

    def __init__(self, formula: PairFormula, free: Collection[str]) -> None:
        self.formula, self.key, self.free = formula, formula.key, tuple(sorted(free))

    def kernel(self, single: bool) -> Kernel:
        return self.formula.gradient(self.free, single)

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, list(inputs), [pt.dscalar(), pt.dmatrix(), pt.dvector()])

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[Any]]) -> None:
        features, parameters, single, *table = inputs
        sums, by_node = sum_pairs(
            self.kernel(bool(single)), PairTable(*table), features, parameters
        )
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
    """For PyMC's own tools, in double precision. Code that they cache finds ours by symbol."""
    kernel = op.kernel(single=False)
    key, n_free = f"bayeslpm_{op.key}_{'_'.join(op.free)}_{_VERSION}", kernel.n_free
    fast, careful, add_chunk = symbols = tuple(f"{key}_{k}" for k in range(3))
    for symbol, address in zip(symbols, (*kernel[1:3], chunk_function().address), strict=True):
        binding.add_symbol(symbol, address)

    @numba_njit(fastmath=False)
    def pair_sum(features: np.ndarray, parameters: np.ndarray, _: Any, *table: np.ndarray) -> Any:
        features, parameters = np.ascontiguousarray(features), np.ascontiguousarray(parameters)
        rows, columns, starts, entries, values, chunks = table
        job = np.array(
            (
                (np.int64(rows.ctypes.data), len(rows), 0, 0),
                (np.int64(columns.ctypes.data), len(columns), 0, 0),
                (np.int64(starts.ctypes.data), len(starts), 0, 0),
                (np.int64(entries.ctypes.data), len(entries), 0, 0),
                (np.int64(values.ctypes.data), values.shape[0], values.shape[1], values.shape[2]),
                (np.int64(chunks.ctypes.data), len(chunks), 0, 0),
                (0, address_of(fast), address_of(careful), n_free),
            )
        )
        (n, width), sums, by_node = (
            features.shape,
            np.zeros(1 + len(parameters)),
            np.zeros(features.shape),
        )
        for k in range(len(chunks) - 2):
            call(
                0,
                address_of(add_chunk),
                (job, k, n, width, len(parameters), features, parameters, sums, by_node),
            )
        return np.array(sums[0]), by_node, sums[1:]

    return pair_sum, key
