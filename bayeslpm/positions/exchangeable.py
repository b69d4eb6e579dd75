"""Laws under which positions are independent and identically distributed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import special

from bayeslpm.components import Block, Scale, parameter
from bayeslpm.positions.law import PositionLaw, UniformLaw, scattered
from bayeslpm.positions.sides import BySide
from bayeslpm.priors import (
    Parameter,
    Prior,
    Values,
    is_fixed,
    typical,
    variance_prior,
)


@dataclass(frozen=True, repr=False)
class Gaussian(PositionLaw):
    """z_i ~ Normal(0, variance · I). A tuple fixes a variance for each coordinate."""

    variance: Parameter | tuple[float, ...] | None = parameter(low=0)

    def defaults(self, scale: Scale) -> dict[str, Parameter]:
        return {"variance": variance_prior(scale.unit, 1.0)}

    def for_nodes(self, side: np.ndarray | None) -> PositionLaw:
        own = side is not None and isinstance(self.variance, Prior)
        return _GaussianBySide(self.variance, side) if own else self

    def check_dim(self, dim: int) -> None:
        if is_fixed(self.variance) and np.shape(np.array(self.variance)) not in [(), (dim,)]:
            raise ValueError(f"`variance` needs one value, or one for each of {dim} coordinates.")

    def distribution(self, values: Values, shape: tuple[int, ...]) -> TensorVariable:
        return pm.CustomDist.dist(
            pt.sqrt(values["position_variance"]),
            dist=lambda sigma, size: pm.Normal.dist(0, sigma, size=size),
            support_point=lambda rv, size, sigma: 2 * sigma * scattered(*shape),
            shape=shape,
        )

    def blocks(self, scale: Scale) -> list[Block]:
        own, variance = super().blocks(scale)
        return [own, replace(variance, variance_of=self.name)]

    def start(self, layout: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        if isinstance(self.variance, tuple | list | np.ndarray):
            layout = layout[:, np.argsort(np.argsort(np.negative(self.variance)))]
        return {"position": layout, "position_variance": np.mean(layout**2)}

    def bound(self, n: int, dim: int, failure: float = 0.01) -> float:
        largest = self.fixed_values("Without a `radius`, G(n)")["position_variance"].max()
        return float(np.sqrt(largest * special.chdtri(dim, -np.expm1(np.log1p(-failure) / n))))


@dataclass(frozen=True, repr=False, eq=False)
class _GaussianBySide(BySide, Gaussian):
    pass


class Nowhere(PositionLaw):
    """The law of a model with `dim=0`, whose positions have no coordinates."""

    def create(self, shape: tuple[int, ...], closed: bool = False) -> TensorVariable:
        return pm.Deterministic(self.name, pt.zeros(shape, "float64"), dims=self.dims)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], values: Values) -> np.ndarray:
        return np.zeros(shape)

    def bound(self, n: int, dim: int, failure: float = 0.01) -> float:
        return 0.0


@dataclass(frozen=True, repr=False)
class Ball(UniformLaw):
    """z_i uniform on the ball |z| ≤ radius."""

    radius: Parameter | None = parameter(low=0)

    cube = False

    def defaults(self, scale: Scale) -> dict[str, Parameter]:
        return {"radius": Prior("LogNormal", mu=float(np.log(4 * scale.unit)), sigma=0.75)}

    def region(self, values: Values, dim: int) -> tuple[Any, Any]:
        return 0.0, values["position_radius"]

    def start(self, layout: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        norms = np.linalg.norm(layout, axis=1, keepdims=True)
        prior = self.parameters["position_radius"]
        radius = typical(prior) if is_fixed(prior) else 1.1 * norms.max()
        unit = layout / max(radius, np.quantile(norms, 0.9))
        unit /= np.maximum(np.linalg.norm(unit, axis=1, keepdims=True) / 0.98, 1)
        return {"position": radius * unit, "position_radius": radius}

    def bound(self, n: int, dim: int, failure: float = 0.01) -> float:
        return float(self.fixed_values("Without a `radius`, G(n)")["position_radius"])


@dataclass(frozen=True, repr=False)
class Sampled(PositionLaw):
    """Any distribution, for simulation: `sampler(rng, n)` returns an (n, dim) array.

    >>> law = lpm.positions.Sampled(lambda rng, n: rng.standard_t(3, (n, 2)))
    """

    sampler: Callable[[np.random.Generator, int], np.ndarray]

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], values: Values) -> np.ndarray:
        positions = np.asarray(self.sampler(rng, shape[0]), dtype=np.float64)
        if positions.shape != shape or not np.isfinite(positions).all():
            raise ValueError(f"`sampler` must return finite {shape}; got {positions.shape}.")
        return positions
