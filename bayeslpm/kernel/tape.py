"""A PyTensor graph of small arrays, as instructions for one interpreter that is compiled once.

Compiling each model's priors would take many seconds. With the shapes known, every variable is a
strided view into one array of registers. Indexing and broadcasting then cost nothing, and what is
left is a few kinds of loop. Other scalar operations are PyTensor's own, called by address.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import prod
from typing import Any

import numpy as np
import pytensor.scalar as ps
from numba import types
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.link.numba.dispatch.basic import numba_funcify
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, elemwise, subtensor
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from bayeslpm.kernel.caching import compile_once, graph_key
from bayeslpm.kernel.interpreter import (
    ADD,
    ADD_PRODUCT,
    CALL,
    COPY,
    DIVIDE,
    MULTIPLY,
    PAIRS,
    SWITCH,
)

# Operations that only choose elements of their first input, and can return a view of it.
_VIEWS = (elemwise.DimShuffle, subtensor.Subtensor, Reshape, basic.Split)
_UNCHANGED = (
    SpecifyShape,
    CheckAndRaise,
    TypeCastingOp,
    basic.ScalarFromTensor,
    basic.TensorFromScalar,
)
_AXES = 3


class UnsupportedGraph(Exception):
    """The graph has an operation that the interpreter lacks."""


@dataclass(frozen=True)
class Registers:
    """A view, as the index of each of its elements. Only its first index and strides are kept."""

    start: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def of(cls, indices: np.ndarray) -> "Registers":
        start, steps = (
            int(indices.flat[0]),
            np.eye(indices.ndim, dtype=int) * np.minimum(1, np.subtract(indices.shape, 1)),
        )
        view = cls(start, indices.shape, tuple(int(indices[*step]) - start for step in steps))
        if not np.array_equal(view.indices, indices):
            raise UnsupportedGraph("a view that has no strides")
        return view

    @property
    def indices(self) -> np.ndarray:
        grids = np.indices(self.shape, sparse=True)
        return np.asarray(sum(map(np.multiply, grids, self.strides), self.start))

    def broadcast(self, shape: tuple[int, ...]) -> "Registers":
        own = [step * (size > 1) for size, step in zip(self.shape, self.strides, strict=True)]
        return Registers(self.start, shape, (0,) * (len(shape) - len(own)) + tuple(own))

    @property
    def narrowed(self) -> "Registers":
        """The view without its repeats, so that equal elements are computed once."""
        return replace(
            self,
            shape=tuple(
                size if step else 1 for size, step in zip(self.shape, self.strides, strict=True)
            ),
        )


type Value = Registers | np.ndarray


class Tape:
    """Values that depend on no register are computed now, by the operations' own Python code.

    The registers of `constants` count backwards from zero, and the others forwards.
    """

    def __init__(self) -> None:
        self.size, self.instructions, self.constants = 0, list[list[int]](), list[float]()
        self._computed: dict[Any, Registers] = {}

    def allocate(self, shape: tuple[int, ...]) -> Registers:
        start, self.size = self.size, self.size + prod(shape)
        return Registers(start, shape, tuple(prod(shape[k + 1 :]) for k in range(len(shape))))

    def load(self, value: Value) -> Registers:
        if isinstance(value, Registers):
            return value
        distinct = value.ravel()[: 1 if (value == value.flat[0]).all() else None]
        self.constants += distinct[::-1].astype(float).tolist()
        if len(distinct) == 1:
            return Registers(-len(self.constants), (), ()).broadcast(value.shape)
        return Registers.of(np.arange(value.size).reshape(value.shape) - len(self.constants))

    def emit(self, code: int, target: Registers, *operands: Value, address: int = 0) -> Registers:
        """An elementwise loop. A `target` with zero strides accumulates."""
        views = [self.load(x) for x in (target, *operands, *[operands[0]] * (3 - len(operands)))]
        sizes = np.broadcast_shapes(*(x.shape for x in views))
        axes = np.array([sizes, *(x.broadcast(sizes).strides for x in views)], dtype=int).T.tolist()
        merged: list[list[int]] = []
        for size, *steps in (axis for axis in axes if axis[0] > 1):
            if merged and merged[-1][1:] == [size * step for step in steps]:
                size *= merged.pop()[0]
            merged.append([size, *steps])
        if len(merged) > _AXES:
            raise UnsupportedGraph("an array of many dimensions")
        loops = [[1, 0, 0, 0, 0]] * (_AXES - len(merged)) + sorted(merged)  # The longest is inmost.
        self.instructions.append([code, address, *(x.start for x in views), *np.ravel(loops)])
        return target

    def compute(self, code: int, *operands: Value, address: int = 0) -> Registers:
        sizes, views = np.broadcast_shapes(*(x.shape for x in operands)), map(self.load, operands)
        inputs = tuple(x.narrowed for x in views)
        if (key := (code, address, inputs)) not in self._computed:
            target = self.allocate(np.broadcast_shapes(*(x.shape for x in inputs)))
            self._computed[key] = self.emit(code, target, *inputs, address=address)
        return self._computed[key].broadcast(sizes)

    def copy(self, value: Value) -> Registers:
        return self.emit(COPY, self.allocate(value.shape), value)

    def sum_pairs(self, job: int, features: Value, parameters: Value) -> list[Value]:
        """The value and the two gradients of the kernel with the number `job`."""
        a, b = self.copy(features), self.copy(parameters)
        c, d = self.copy(np.zeros(1 + b.shape[0])), self.copy(np.zeros(a.shape))
        self.instructions.append(
            [PAIRS, job, a.start, b.start, c.start, d.start, *a.shape, *b.shape] + [0] * 12
        )
        return [Registers(c.start, (), ()), d, Registers(c.start + 1, b.shape, (1,))]

    def record(
        self,
        outputs: Sequence[Variable],
        given: Mapping[Variable, Value],
        special: Callable[[Apply, list[Value]], list[Value] | None],
    ) -> list[Value]:
        """The values of `outputs`. `special` may handle a node itself."""
        known = dict(given)

        def value_of(x: Variable) -> Any:
            return known[x] if x in known or not isinstance(x, Constant) else _as_value(x.data)

        for node in toposort(outputs, blockers=list(given)):
            inputs = list(map(value_of, node.inputs))
            if isinstance(node.op, OpFromGraph):
                inner = dict(zip(node.op.inner_inputs, inputs, strict=True))
                results = self.record(node.op.inner_outputs, inner, special)
            else:
                results = special(node, inputs) or self._apply(node, inputs)
            known.update(zip(node.outputs, results, strict=True))
        return list(map(value_of, outputs))

    def _apply(self, node: Apply, inputs: list[Any]) -> list[Value]:
        op, first = node.op, inputs[0]
        if isinstance(op, _UNCHANGED):
            return [first]
        if not any(isinstance(x, Registers) for x in inputs):
            return _perform(node, inputs)
        if isinstance(op, Shape | Shape_i):
            return _perform(node, [np.broadcast_to(0.0, first.shape)])
        if isinstance(op, elemwise.Elemwise) and len(node.outputs) == 1:
            return [self._elementwise(op.scalar_op, inputs, node)]
        if isinstance(op, elemwise.CAReduce):
            return [self._reduce(op, first)]
        if isinstance(op, Dot):
            return [self._product(*map(self.load, inputs))]
        if isinstance(op, basic.MakeVector | basic.Join):
            return [self._join(node, inputs)]
        if isinstance(op, subtensor.IncSubtensor) and not any(
            isinstance(x, Registers) for x in inputs[2:]
        ):
            result = self.copy(first)
            part = Registers.of(
                np.asarray(
                    result.indices[
                        tuple(subtensor.unflatten_index_variables(inputs[2:], op.idx_list))
                    ]
                )
            )
            self.emit(COPY, part, inputs[1]) if op.set_instead_of_inc else self.emit(
                ADD, part, part, inputs[1]
            )
            return [result]
        if not any(isinstance(x, Registers) for x in inputs[1:]):
            if isinstance(op, basic.Alloc):
                return [first.broadcast(tuple(map(int, inputs[1:])))]
            if isinstance(op, _VIEWS):
                try:
                    return list(map(Registers.of, _perform(node, [first.indices, *inputs[1:]])))
                except UnsupportedGraph:
                    return list(
                        map(Registers.of, _perform(node, [self.copy(first).indices, *inputs[1:]]))
                    )
        raise UnsupportedGraph(str(op))

    def _elementwise(self, op: Any, inputs: list[Any], node: Apply) -> Value:
        sizes, (first, *rest) = np.broadcast_shapes(*(x.shape for x in inputs)), inputs
        if isinstance(op, ps.Second | ps.Identity) or (
            isinstance(op, ps.Cast) and node.outputs[0].dtype != "int64"
        ):
            return _broadcast(inputs[-1], sizes)
        if (
            isinstance(op, ps.Switch)
            and not isinstance(first, Registers)
            and np.ptp(first + 0.0) == 0
        ):
            return _broadcast(rest[not first.all()], sizes)
        if isinstance(op, ps.Sqr) or (isinstance(op, ps.Pow) and _equals(rest[0], 2)):
            op, inputs = ps.mul, [first, first]
        elif isinstance(op, ps.Pow) and _equals(rest[0], 1):
            return _broadcast(first, sizes)
        elif isinstance(op, ps.Neg):
            op, inputs = ps.mul, [first, np.array(-1.0)]
        elif isinstance(op, ps.Sub):
            op, inputs = ps.add, [first, self._combine(MULTIPLY, [rest[0], np.array(-1.0)])]
        elif isinstance(op, ps.TrueDiv) and prod(self.load(rest[0]).narrowed.shape) < prod(sizes):
            op, inputs = ps.mul, [first, self.compute(DIVIDE, np.array(1.0), rest[0])]
        if isinstance(op, ps.Add | ps.Mul | ps.AND):
            return _broadcast(
                self._combine(ADD if isinstance(op, ps.Add) else MULTIPLY, inputs), sizes
            )
        if isinstance(op, ps.TrueDiv | ps.Switch):
            return self.compute(DIVIDE if isinstance(op, ps.TrueDiv) else SWITCH, *inputs)
        if isinstance(op, ps.Invert):
            op, inputs = ps.eq, [first, np.array(0.0)]
        if isinstance(op, ps.OR | ps.Maximum | ps.Minimum):
            address = _scalar_function(ps.minimum if isinstance(op, ps.Minimum) else ps.maximum, 2)
            return reduce(lambda a, b: self.compute(CALL, a, b, address=address), inputs)
        return self.compute(CALL, *inputs, address=_scalar_function(op, len(inputs)))

    def _combine(self, code: int, terms: list[Any]) -> Value:
        """A sum or a product, smallest terms first, and each vector before its scalar."""
        function = np.add if code == ADD else np.multiply
        constant = np.asarray(
            reduce(
                function,
                [x for x in terms if not isinstance(x, Registers)],
                float(function.identity),
            )
        )
        views = [x for x in terms if isinstance(x, Registers)]
        if not views:
            return constant
        views += [] if _equals(constant, function.identity) else [self.load(constant)]
        views.sort(key=lambda x: prod(x.narrowed.shape))
        return reduce(lambda total, x: self.compute(code, x, total), views)

    def _reduce(self, op: Any, value: Registers) -> Registers:
        axes = range(len(value.shape)) if op.axis is None else op.axis
        kept = tuple(1 if k in axes else size for k, size in enumerate(value.shape))
        kinds = {ps.Add: 0, ps.Mul: 1, ps.AND: 1, ps.OR: 0, ps.Maximum: -np.inf, ps.Minimum: np.inf}
        if (start := kinds.get(type(op.scalar_op))) is None:
            raise UnsupportedGraph(str(op))
        total = self.copy(np.full(kept, start))
        if isinstance(op.scalar_op, ps.Add | ps.Mul | ps.AND):
            self.emit(MULTIPLY if start else ADD, total, total, value)
        else:
            address = _scalar_function(ps.minimum if start > 0 else ps.maximum, 2)
            self.emit(CALL, total, total, value, address=address)
        return Registers.of(total.indices.squeeze(tuple(axes)))

    def _product(self, left: Registers, right: Registers) -> Registers:
        """Of two matrices. It is quickest where the second has long rows."""
        total = self.copy(np.zeros((left.shape[0], right.shape[1])))
        views = total.indices[:, None], right.indices[None], left.indices[..., None]
        self.emit(ADD_PRODUCT, *map(Registers.of, views))
        return total

    def _join(self, node: Apply, inputs: list[Any]) -> Registers:
        """The operation itself, run on labels, says where each input goes."""
        (labels,) = _perform(node, [np.full(x.shape, k) for k, x in enumerate(inputs)])
        result = self.allocate(labels.shape)
        for k in np.unique(labels).astype(int):
            self.emit(
                COPY, Registers.of(result.indices[labels == k].reshape(inputs[k].shape)), inputs[k]
            )
        return result


def _as_value(data: Any) -> Any:
    return data if data is None or isinstance(data, slice) else np.asarray(data)


def _equals(value: Value, number: float) -> bool:
    return not isinstance(value, Registers) and bool((value == number).all())


def _broadcast(value: Value, sizes: tuple[int, ...]) -> Value:
    return value.broadcast(sizes) if isinstance(value, Registers) else np.broadcast_to(value, sizes)


def _perform(node: Apply, inputs: list[Any]) -> list[Any]:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    with np.errstate(all="ignore"):
        node.op.perform(node, inputs, storage)
    return [_as_value(cell[0]) for cell in storage]


def _scalar_function(op: Any, arity: int) -> int:
    """The address of PyTensor's own code for `op`, as a C function of three doubles."""
    if arity > 3:
        raise UnsupportedGraph(str(op))
    inputs = [ps.float64() for _ in range(arity)]
    node = op.make_node(*inputs)

    def scope() -> dict[str, Any]:
        return {"function": numba_funcify(op, node=node)}

    source = f"def entry(a, b, c): return function({', '.join('abc'[:arity])})"
    signature = types.float64(*[types.float64] * 3)
    return compile_once(graph_key(inputs, node.outputs, "scalar"), signature, source, scope).address
