"""A PyMC model's log density and gradient, as a function of its flat vector.

A model's graph is recorded for the kernel's interpreter, so it is not compiled, unless it has an
operation that the interpreter lacks. Where only the sum over pairs takes time, PyTensor's Python
mode runs the same graph.
"""

import copy
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.compile.mode import Mode
from pytensor.graph import Apply, Variable, rewrite_graph
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import graph_inputs, toposort

from bayeslpm.inference.coordinates import Coordinates
from bayeslpm.kernel.caching import LOCK, graph_key
from bayeslpm.kernel.loops import PairTable
from bayeslpm.kernel.program import CDensity, Program, from_python
from bayeslpm.kernel.tape import UnsupportedGraph
from bayeslpm.likelihood.op import PairSum
from bayeslpm.priors import Values
from bayeslpm.runtime.precision import double_precision

_PYTHON_MODE = Mode(linker="py", optimizer="fast_run").excluding("fusion", "inplace", "BlasOpt")
# By the structure of a model's graph, so that another network or fold derives nothing again.
_GRAPHS: dict[str, tuple[list[Variable], list[Variable]]] = {}
# A PyTensor function holds state, so each call borrows one that no other thread is using.
_IDLE: dict[tuple[str, bool], list[Any]] = {}


def simplified(logp: Variable) -> Variable:
    return rewrite_graph(
        logp, include=("local_remove_check_parameter", "canonicalize", "stabilize")
    )


class Density(Coordinates):
    """With `compiled`, calls from Python go through the C function too."""

    @double_precision
    def __init__(self, model: pm.Model, compiled: bool, units: Values | None = None) -> None:
        super().__init__(model, units or {})
        self.compiled, jacobian, power = compiled, *(pytensor.shared(np.array(1.0)) for _ in "ab")
        ties = [
            x for x in model.potentials if any(isinstance(y.op, PairSum) for y in toposort([x]))
        ]
        terms = model.logp(
            [*ties, *(x for x in model.basic_RVs + model.potentials if x not in ties)],
            jacobian=False,
            sum=False,
        )
        weighted = (x.sum() * power if k < len(ties) else x.sum() for k, x in enumerate(terms))
        self._logp = pt.add(*weighted, jacobian * self.log_jacobian)
        self._shared = [x for x in graph_inputs([self._logp]) if isinstance(x, SharedVariable)]
        self._data = [np.asarray(x.get_value(borrow=True), order="C") for x in self._shared]
        self._data += [self.units, self.ends, np.array(len(model.coords["node"]))]
        self._key = graph_key(
            self.value_variables + self._shared,
            [self._logp],
            list(map(self._symbolic_shape, self.shapes)),
        )
        # Each sum over pairs, with the places in `_data` of its precision and its table.
        sums = (x for x in toposort(model.potentials) if isinstance(x.op, PairSum))
        by_potential = sorted(
            sums, key=lambda x: [x in toposort([y]) for y in model.potentials].index(True)
        )
        self._sums = [(x.op, list(map(self._shared.index, x.inputs[2:]))) for x in by_potential]
        softenings = (
            x
            for node in by_potential
            for x in graph_inputs(node.inputs[1:2])
            if getattr(x.tag, "softens", False)
        )
        self._settings = list(
            map(self._shared.index, [jacobian, *[power] * bool(ties), *softenings])
        )
        self._programs: list[Program | None] = []  # Shared among copies.
        self._tables: Sequence[PairTable] = ()  # They may own memory that their arrays point to.

    def _symbolic_shape(self, name: str) -> tuple[int, ...]:
        """A variable's shape, with -1 for the number of nodes."""
        by_node = self.model.named_vars_to_dims.get(name, ())[:1] == ("node",)
        return (-1, *self.shapes[name][1:]) if by_node else self.shapes[name]

    def _graph(self) -> tuple[list[Variable], list[Variable]]:
        """From the point and `_data`, to the value and the gradient."""
        if self._key not in _GRAPHS:
            point, units, ends, n = pt.dvector(), pt.dvector(), pt.lvector(), pt.lscalar()
            data = [x.type() for x in self._shared]
            logp = clone_replace(self._logp, dict(zip(self._shared, data, strict=True)))
            logp = simplified(logp)
            slopes = pytensor.grad(logp, self.value_variables, disconnected_inputs="ignore")
            pieces, scaled = {}, point * units
            for k, (name, value) in enumerate(zip(self.shapes, self.value_variables, strict=True)):
                start, shape = ends[k - 1] if k else 0, self._symbolic_shape(name)
                sizes = [n if size < 0 else size for size in shape]
                piece = scaled[start : ends[k]].reshape(sizes) if shape else scaled[start]
                pieces[value] = value.type.filter_variable(piece)
            gradient = pt.concatenate([x.ravel() for x in slopes]) * units
            _GRAPHS[self._key] = (
                [point, *data, units, ends, n],
                clone_replace([logp, gradient], pieces),
            )
        return _GRAPHS[self._key]

    def varied(
        self,
        *,
        jacobian: float | None = None,
        power: float | None = None,
        softening: float | None = None,
        tables: Sequence[PairTable] | None = None,
        single: bool | None = None,
    ) -> Self:
        """A copy with another weight on the Jacobian or on the likelihoods, another addition to
        squared distances, other pairs for each likelihood, or another precision for their sums."""
        changes: dict[int, Any] = dict.fromkeys(self._settings, softening)
        changes |= dict(zip(self._settings, [jacobian, power], strict=False))
        for k, (_, (precision, *places)) in enumerate(self._sums):
            changes |= {precision: single} | dict(
                zip(places, tables[k] if tables else (), strict=False)
            )
        other = copy.copy(self)
        other._data = [
            x if changes.get(k) is None else np.asarray(changes[k], x.dtype, order="C")
            for k, x in enumerate(self._data)
        ]
        other._tables = tables or self._tables
        vars(other).pop("_on_one_thread", None)
        return other

    def _program(self) -> Program | None:
        with LOCK, double_precision:
            if not self._programs:
                (point, *inputs), outputs = self._graph()
                jobs = {inputs[places[0]]: k for k, (_, places) in enumerate(self._sums)}

                def job_of(node: Apply) -> int | None:
                    return jobs[node.inputs[2]] if isinstance(node.op, PairSum) else None

                given, program = dict(zip(inputs, self._data, strict=True)), None
                with suppress(UnsupportedGraph):
                    settings = [inputs[k] for k in self._settings]
                    program = Program(point, self.size, outputs, given, settings, job_of)
                self._programs.append(program)
        return self._programs[0]

    def c_function(self, threads: bool = False) -> CDensity:
        """For compiled callers. With `threads`, large sums use the cores that are allowed now."""
        if (program := self._program()) is None:
            return from_python(self._by_pytensor)
        jobs = [
            (op.kernel(bool(self._data[single])), PairTable(*(self._data[k] for k in places)))
            for op, (single, *places) in self._sums
        ]
        function = program.bind([float(self._data[k]) for k in self._settings], jobs, threads)
        function.owned.append(self._tables)
        return function

    @cached_property
    def _on_one_thread(self) -> Any:
        return self.c_function() if self.compiled and self._program() else None

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        point = np.ascontiguousarray(point, dtype=np.float64)
        return (self._on_one_thread or self._by_pytensor)(point)

    def _by_pytensor(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        with LOCK, double_precision:
            idle = _IDLE.setdefault((self._key, self.compiled), [])
            mode = "NUMBA" if self.compiled else _PYTHON_MODE
            function = (
                idle.pop()
                if idle
                else pytensor.function(
                    *self._graph(), mode=mode, on_unused_input="ignore", trust_input=True
                )
            )
        with np.errstate(all="ignore"):
            value, gradient = function(point, *self._data)
            finite = np.isfinite(value + gradient.sum())
        idle.append(function)
        return (float(value), gradient) if finite else (-np.inf, np.zeros(self.size))
