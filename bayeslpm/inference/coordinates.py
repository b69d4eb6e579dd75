"""A PyMC model's free variables as one flat, unconstrained vector."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.replace import vectorize_graph

from bayeslpm.kernel.caching import LOCK
from bayeslpm.priors import INTERPRETED, Values
from bayeslpm.runtime.precision import double_precision


class Coordinates:
    """`slices` says where each free variable lies in the vector.

    A variable that PyMC does not transform lies there as a multiple of its entry in `units`.
    """

    @double_precision
    def __init__(self, model: pm.Model, units: Values) -> None:
        self.model = model
        self.value_variables = [model.rvs_to_values[rv] for rv in model.free_RVs]
        self._natural_shapes = {
            rv.name: tuple(len(model.coords[d]) for d in model.named_vars_to_dims.get(rv.name, ()))
            for rv in model.free_RVs
        }
        self._forward, self._backward, self.log_jacobian = self._transforms()
        self.shapes = {
            name: self._unconstrain(name, np.full(shape, 0.5), None).shape
            for name, shape in self._natural_shapes.items()
        }
        self.ends = np.cumsum([np.prod(shape, dtype=int) for shape in self.shapes.values()])
        self.slices = dict(zip(self.shapes, map(slice, [0, *self.ends], self.ends), strict=False))
        self.size = int(self.ends[-1])
        self.units = np.ones(self.size)
        for name in units.keys() & self.slices.keys() - self._forward.keys():
            self.units[self.slices[name]] = units[name]

    def _transforms(self) -> tuple[dict[str, Any], dict[str, Variable], Variable]:
        model, forward, terms = self.model, {}, [pt.constant(0.0, dtype="float64")]
        for rv, value in zip(model.free_RVs, self.value_variables, strict=True):
            if (transform := model.rvs_to_transforms[rv]) is not None:
                natural = pt.tensor(shape=rv.type.shape, dtype="float64")
                graphs = [transform.forward(natural, *rv.owner.inputs)]
                graphs.append(transform.log_jac_det(value, *rv.owner.inputs).sum())
                unconstrained, term = model.replace_rvs_by_values(graphs)
                forward[rv.name] = _function([natural, *self.value_variables], [unconstrained])
                terms.append(term)
        named = model.free_RVs + model.deterministics
        backward = model.replace_rvs_by_values(named)
        return forward, {x.name: y for x, y in zip(named, backward, strict=True)}, pt.add(*terms)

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
        return [np.zeros([size or 1 for size in x.type.shape]) for x in self.value_variables]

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
        batched = [pt.tensor(shape=(None, *x.type.shape)) for x in self.value_variables]
        replacements = dict(zip(self.value_variables, batched, strict=True))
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


def _function(inputs: list[Variable], outputs: list[Variable]) -> Any:
    return pytensor.function(inputs, outputs, mode=INTERPRETED, on_unused_input="ignore")
