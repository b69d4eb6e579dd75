"""A PyMC model's log density and gradient, as a function of one flat unconstrained vector.

Small models are compiled to a C function, found again on disk by the structure of their graph, so
a second network, fold or process compiles nothing. In large models the kernel is all that takes
time: they run PyTensor's Python mode, which needs no compiling and lets the kernel use threads.
"""

import copy
import ctypes
import warnings
from collections.abc import Callable, Sequence
from contextvars import copy_context
from functools import cached_property
from typing import Any, Self

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload
from pytensor.compile import SharedVariable
from pytensor.compile.mode import Mode
from pytensor.graph import Variable, rewrite_graph
from pytensor.graph.replace import clone_replace, vectorize_graph
from pytensor.graph.traversal import graph_inputs, toposort

from bayeslpm.likelihood.caching import LOCK, compile_once, graph_key
from bayeslpm.likelihood.op import PairSum
from bayeslpm.priors import INTERPRETED, Values, double_precision

_DOUBLES = types.CPointer(types.float64)
# nutpie's convention: size, point, gradient, value, data. Zero is success, and 4 a bad point.
C_SIGNATURE = types.int64(types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.voidptr)
C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)

_PYTHON_MODE = Mode(linker="py", optimizer="fast_run").excluding("fusion", "inplace", "BlasOpt")
# A PyTensor function holds state, so each call borrows one that no other thread is using.
_IDLE: dict[str, list[Any]] = {}
_SOURCE = """
def entry(size, point, gradient, value, data):
    table = carray(data, ({count}, 4), np.int64)
    units, scaled = carray(pointer(table[-1, 0]), (size,), np.float64), np.empty(size)
    for k in range(len(scaled)):
        scaled[k] = point[k] * units[k]
    arrays = (scaled,) + {arrays}
    try:
        logp, slope = density(arrays)
    except Exception:
        return 4
    out, total = carray(gradient, (size,)), logp.item()
    value[0] = total
    for k in range(len(slope)):
        out[k] = slope[k] * units[k]
        total += slope[k]
    return 0 if np.isfinite(total) else 4
"""


@intrinsic
def pointer(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, _: Any, arguments: list[Any]) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.int64), emit


@intrinsic
def call_density(
    typing: Any, function: Any, size: Any, x: Any, slope: Any, value: Any, data: Any
) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, _: Any, arguments: list[Any]) -> Any:
        kind = ir.FunctionType(ir.IntType(64), [argument.type for argument in arguments[1:]])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return types.int64(types.int64, *C_SIGNATURE.args), emit


def function_address(function: Any) -> int:
    return int(np.frombuffer(function, dtype=np.int64)[0])


def address_table(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Each array's address and shape, for compiled code. The caller keeps the arrays alive."""
    return np.array([[x.ctypes.data, *x.shape, 0, 0, 0][:4] for x in arrays], dtype=np.int64)


class Density:
    """`slices` says where each free variable lies in the vector.

    A variable that PyMC does not transform lies there as a multiple of its entry in `units`.
    """

    @double_precision
    def __init__(self, model: pm.Model, compiled: bool, units: Values | None = None) -> None:
        self.model, self.compiled = model, compiled
        self._values = [model.rvs_to_values[rv] for rv in model.free_RVs]
        self._natural_shapes = {
            rv.name: tuple(len(model.coords[d]) for d in model.named_vars_to_dims.get(rv.name, ()))
            for rv in model.free_RVs
        }
        self._forward, self._backward, log_jacobian = self._transforms()
        self.shapes = {
            name: self._unconstrain(name, np.full(shape, 0.5), None).shape
            for name, shape in self._natural_shapes.items()
        }
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in self.shapes.values()])
        self.slices = dict(zip(self.shapes, map(slice, [0, *ends], ends), strict=False))
        self.size = int(ends[-1])
        self.units = np.ones(self.size)
        for name in (units or {}).keys() & self.slices.keys() - self._forward.keys():
            self.units[self.slices[name]] = (units or {})[name]

        jacobian = pytensor.shared(np.array(1.0), name="jacobian")
        self._logp = model.logp(jacobian=False) + jacobian * log_jacobian
        self._shared = [x for x in graph_inputs([self._logp]) if isinstance(x, SharedVariable)]
        self._data = [np.asarray(x.get_value(borrow=True), order="C") for x in self._shared]
        self._data += [np.array(ends, dtype=np.int64), np.array(len(model.coords["node"]))]
        self._table = address_table([*self._data, self.units])
        self._key = graph_key(
            self._values + self._shared, [self._logp], list(map(self._symbolic_shape, self.shapes))
        )
        for node in toposort([self._logp]):
            if isinstance(node.op, PairSum):
                node.op.strips  # noqa: B018 (cached code finds the kernel only once it is loaded)
        self._function = self._compile() if compiled else None

    def _transforms(self) -> tuple[dict[str, Any], dict[str, Variable], Variable]:
        model, forward, terms = self.model, {}, [pt.constant(0.0, dtype="float64")]
        for rv, value in zip(model.free_RVs, self._values, strict=True):
            if (transform := model.rvs_to_transforms[rv]) is not None:
                natural = pt.tensor(shape=rv.type.shape, dtype="float64")
                graphs = [transform.forward(natural, *rv.owner.inputs)]
                graphs.append(transform.log_jac_det(value, *rv.owner.inputs).sum())
                unconstrained, term = model.replace_rvs_by_values(graphs)
                forward[rv.name] = _function([natural, *self._values], [unconstrained])
                terms.append(term)
        named = model.free_RVs + model.deterministics
        backward = model.replace_rvs_by_values(named)
        return forward, {x.name: y for x, y in zip(named, backward, strict=True)}, pt.add(*terms)

    def _symbolic_shape(self, name: str) -> tuple[int, ...]:
        """A variable's shape, with -1 for the number of nodes."""
        by_node = self.model.named_vars_to_dims.get(name, ())[:1] == ("node",)
        return (-1, *self.shapes[name][1:]) if by_node else self.shapes[name]

    def _graph(self) -> tuple[list[Variable], list[Variable]]:
        point, ends, n = pt.dvector(), pt.lvector(), pt.lscalar()
        data = [x.type() for x in self._shared]
        logp = clone_replace(self._logp, dict(zip(self._shared, data, strict=True)))
        rewrites = ("local_remove_check_parameter", "canonicalize", "stabilize")
        logp = rewrite_graph(logp, include=rewrites)
        slopes = pytensor.grad(logp, self._values, disconnected_inputs="ignore")
        pieces = {}
        for k, (name, value) in enumerate(zip(self.shapes, self._values, strict=True)):
            start, shape = ends[k - 1] if k else 0, self._symbolic_shape(name)
            sizes = [n if size < 0 else size for size in shape]
            piece = point[start : ends[k]].reshape(sizes) if shape else point[start]
            pieces[value] = value.type.filter_variable(piece)
        outputs = clone_replace([logp, pt.concatenate([x.ravel() for x in slopes])], pieces)
        return [point, *data, ends, n], outputs

    def _compile(self) -> Any:
        def scope() -> dict[str, Any]:
            def density(arrays: Any) -> None: ...

            @overload(density)
            def _(arrays: Any) -> Callable[..., Any]:  # Runs only if the disk has no copy.
                # With fastmath, freshly compiled code and its cached copy round differently.
                # The whole is cached, so PyTensor's unforgiving cache of its parts stays out.
                flags = pytensor.config.change_flags(numba__fastmath=False, numba__cache=False)
                with warnings.catch_warnings(), flags:
                    warnings.filterwarnings("ignore", "Loop fusion failed")  # Harmless.
                    function = _function(*self._graph(), mode="NUMBA")
                inner = function.vm.jit_fn

                def call(arrays: Any) -> Any:
                    return inner(*arrays)

                return call

            return {"np": np, "carray": numba.carray, "pointer": pointer, "density": density}

        arrays = []
        for k, x in enumerate(self._data):
            shape = "".join(f"table[{k}, {axis + 1}], " for axis in range(x.ndim))
            arrays.append(f"carray(pointer(table[{k}, 0]), ({shape}), np.{x.dtype.name})")
        source = _SOURCE.format(count=len(arrays) + 1, arrays=" + ".join(f"({x},)" for x in arrays))
        return C_FUNCTION(compile_once(self._key, C_SIGNATURE, source, scope).address)

    def with_data(self, **updates: Any) -> Self:
        """A copy with other values for some of the model's named inputs."""
        changed = copy.copy(self)
        changed._data = list(self._data)
        for k, variable in enumerate(self._shared):
            if variable.name in updates:
                changed._data[k] = np.asarray(updates[variable.name], variable.dtype, order="C")
        changed._table = address_table([*changed._data, self.units])
        return changed

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        point = np.ascontiguousarray(point, dtype=np.float64)
        if self._function is None:
            value, gradient = self._in_python(point)
            finite = np.isfinite(value + gradient.sum())
            return (float(value), gradient) if finite else (-np.inf, np.zeros(self.size))
        result = np.empty(self.size + 1)
        start = result.ctypes.data
        failed = self._function(self.size, point.ctypes.data, start + 8, start, self.data_address)
        return (-np.inf, np.zeros(self.size)) if failed else (result[0], result[1:])

    def _in_python(self, point: np.ndarray) -> list[np.ndarray]:
        with LOCK, double_precision:
            idle = _IDLE.setdefault(self._key, [])
            function = idle.pop() if idle else _function(*self._graph(), mode=_PYTHON_MODE)
        with np.errstate(all="ignore"):
            value, gradient = function(point * self.units, *self._data)
        idle.append(function)
        return [value, gradient * self.units]

    @property
    def data_address(self) -> int:
        return self._table.ctypes.data

    def as_c_function(self) -> Any:
        """The density behind `C_SIGNATURE`. The caller keeps it and this object alive."""
        context = copy_context()  # The sampler's thread must keep to this job's cores.

        def in_python(size: int, point: int, gradient: int, value: int, _: int) -> int:
            def view(address: int, length: int) -> np.ndarray:
                return np.frombuffer((ctypes.c_double * length).from_address(address))

            view(value, 1)[0], view(gradient, size)[:] = context.run(self, view(point, size))
            return 0 if np.isfinite(view(value, 1)[0]) else 4

        return self._function or C_FUNCTION(in_python)

    def split(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """Views of each variable's unconstrained values."""
        return {
            name: points[..., part].reshape(points.shape[:-1] + self.shapes[name])
            for name, part in self.slices.items()
        }

    def _unconstrain(self, name: str, value: np.ndarray, point: np.ndarray | None) -> np.ndarray:
        if name not in self._forward:
            return value
        others = self.split(point).values() if point is not None else self._placeholders
        with LOCK, np.errstate(all="ignore"):
            return self._forward[name](value, *others)[0]

    @cached_property
    def _placeholders(self) -> list[np.ndarray]:
        return [np.zeros([size or 1 for size in x.type.shape]) for x in self._values]

    def to_point(self, values: Values) -> np.ndarray:
        """The vector for these natural values. One that is absent or out of bounds gets zero."""
        point = np.zeros(self.size)
        for name, shape in self._natural_shapes.items():
            if name in values:
                natural = np.broadcast_to(values[name], shape).astype(np.float64)
                unconstrained = self._unconstrain(name, natural, point).ravel()
                point[self.slices[name]] = np.nan_to_num(unconstrained, posinf=0, neginf=0)
        return point / self.units

    def to_points(self, draws: Values) -> np.ndarray:
        """The (draw, size) vectors for natural values of every free variable."""
        rows = zip(*draws.values(), strict=True)
        return np.array([self.to_point(dict(zip(draws, row, strict=True))) for row in rows])

    @cached_property
    def _constrain(self) -> Callable[..., list[np.ndarray]]:
        batched = [pt.tensor(shape=(None, *x.type.shape)) for x in self._values]
        replacements = dict(zip(self._values, batched, strict=True))
        return _function(batched, vectorize_graph(list(self._backward.values()), replacements))

    def to_draws(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """The natural values of every variable, for (draw, size) vectors."""
        with LOCK, double_precision:
            results = self._constrain(*self.split(points * self.units).values())
        return {
            name: x if x.ndim > graph.ndim else np.repeat(x[None], len(points), axis=0)
            for (name, graph), x in zip(self._backward.items(), results, strict=True)
        }

    def to_values(self, point: np.ndarray) -> dict[str, np.ndarray]:
        return {name: x[0] for name, x in self.to_draws(point[None]).items()}


def _function(
    inputs: list[Variable], outputs: list[Variable], mode: Mode | str = INTERPRETED
) -> Any:
    return pytensor.function(inputs, outputs, mode=mode, on_unused_input="ignore")
