"""Laws under which positions are independent and identically distributed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import special
from scipy.cluster.vq import kmeans, vq

from bayeslpm.limits import require_count
from bayeslpm.positions.law import DIMS, PositionLaw, scattered, uniform_in_ball, uniform_positions
from bayeslpm.priors import (
    Parameter,
    Prior,
    Scale,
    Values,
    create,
    draw,
    is_fixed,
    parameter,
    typical,
)
from bayeslpm.transforms import Region


def variance_prior(scale: Scale, log_median: float) -> Prior:
    return Prior("LogNormal", mu=float(log_median + 2 * np.log(scale.unit)), sigma=1.25)


@dataclass(frozen=True, repr=False)
class Gaussian(PositionLaw):
    """z_i ~ Normal(0, variance · I). A tuple fixes a variance for each coordinate."""

    variance: Parameter | tuple[float, ...] | None = parameter(low=0)

    prefix = "position_"

    def defaults(self, scale: Scale) -> dict[str, Parameter]:
        return {"variance": variance_prior(scale, 1.0)}

    def check_dim(self, dim: int) -> None:
        if is_fixed(self.variance) and np.shape(np.array(self.variance)) not in [(), (dim,)]:
            raise ValueError(f"`variance` needs one value, or one for each of {dim} coordinates.")

    def create(self, n: int, dim: int, closed: bool) -> TensorVariable:
        variance = create("position_variance", self.parameters["position_variance"])
        return pm.CustomDist(
            "position",
            pt.sqrt(variance),
            dist=lambda sigma, size: pm.Normal.dist(0, sigma, size=size),
            support_point=lambda rv, size, sigma: 2 * sigma * scattered(n, dim),
            dims=DIMS,
        )

    def start(self, layout: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        if isinstance(self.variance, tuple | list | np.ndarray):
            layout = layout[:, np.argsort(np.argsort(np.negative(self.variance)))]
        return {"position": layout, "position_variance": np.mean(layout**2)}

    def log_density(self, z: np.ndarray, values: Values) -> np.ndarray:
        return -0.5 * (z**2 / values["position_variance"]).sum(axis=-1)

    def draw(self, rng: np.random.Generator, n: int, dim: int, values: Values) -> np.ndarray:
        return rng.standard_normal((n, dim)) * np.sqrt(values["position_variance"])

    def bound(self, n: int, dim: int, failure: float = 0.01) -> float:
        largest = self.fixed_values("Without a `radius`, G(n)")["position_variance"].max()
        return float(np.sqrt(largest * special.chdtri(dim, -np.expm1(np.log1p(-failure) / n))))


@dataclass(frozen=True, repr=False)
class Mixture(PositionLaw):
    """k Gaussian clusters, with each node's label summed out.

    z_i ~ sum_g weight_g · Normal(mean_g, variance_g · I), where mean_g ~ Normal(0,
    mean_variance · I) and weight ~ Dirichlet(concentration).
    """

    k: int
    variance: Parameter | None = parameter(low=0)
    mean_variance: Parameter | None = parameter(low=0)
    concentration: Parameter = parameter(3.0, low=0)

    prefix = "cluster_"

    def __post_init__(self) -> None:
        require_count("k", self.k, 2, 100)
        super().__post_init__()

    def defaults(self, scale: Scale) -> dict[str, Parameter]:
        variance = Prior("InverseGamma", alpha=2, beta=scale.unit**2)
        return {"variance": variance, "mean_variance": 9 * scale.unit**2}

    @staticmethod
    def log_joint(z: Any, weight: Any, mean: Any, variance: Any, xp: Any = np) -> Any:
        """log P(z, cluster), with clusters on the last axis. `xp` is NumPy or PyTensor."""
        squared = xp.square(z[..., None, :] - mean).sum(axis=-1)
        return (
            xp.log(weight) - (squared / variance + z.shape[-1] * xp.log(2 * np.pi * variance)) / 2
        )

    def create(self, n: int, dim: int, closed: bool) -> TensorVariable:
        pm.modelcontext(None).add_coord("cluster", range(self.k))
        given = {
            name: create(name, prior, "cluster" if name == "cluster_variance" else None)
            for name, prior in self.parameters.items()
        }
        ones = np.ones(self.k)
        weight = pm.Dirichlet(
            "cluster_weight", given["cluster_concentration"] * ones, dims="cluster"
        )
        spread = pt.sqrt(given["cluster_mean_variance"])
        mean = pm.Normal("cluster_mean", 0, spread, dims=("cluster", "dim"))

        def logp(z: Any, weight: Any, mean: Any, variance: Any) -> TensorVariable:
            return pt.logsumexp(self.log_joint(z, weight, mean, variance, pt), axis=-1)

        def random(*arrays: np.ndarray, rng: Any, size: tuple[int, ...]) -> np.ndarray:
            weight, mean, variance = arrays
            return _draw_mixture(
                rng, size[0], weight.ravel(), mean.reshape(-1, dim), variance.ravel()
            )

        return pm.CustomDist(
            "position",
            weight,
            mean,
            given["cluster_variance"] * ones,
            logp=logp,
            random=random,
            support_point=lambda *arguments: 2 * pt.sqrt(arguments[-1].mean()) * scattered(n, dim),
            signature="(k),(k,d),(k)->(d)",
            dims=DIMS,
        )

    def start(self, layout: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        found, _ = kmeans(layout, self.k, iter=5, thresh=1e-4 * layout.std(), rng=rng)
        means = np.resize(found, (self.k, layout.shape[1]))  # k-means drops empty clusters.
        labels, errors = vq(layout, means)
        counts = np.bincount(labels, minlength=self.k) + 1
        return {
            "position": layout,
            "cluster_mean": means,
            "cluster_weight": counts / counts.sum(),
            "cluster_variance": np.mean(errors**2) / layout.shape[1] + layout.var() / 30,
        }

    def components(self, values: Values) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        variance = np.broadcast_to(values["cluster_variance"], self.k)
        return values["cluster_weight"], values["cluster_mean"], variance

    def log_density(self, z: np.ndarray, values: Values) -> np.ndarray:
        return special.logsumexp(self.log_joint(z, *self.components(values)), axis=-1)

    def draw_values(self, rng: np.random.Generator, dim: int) -> dict[str, np.ndarray]:
        values = super().draw_values(rng, dim)
        return values | {
            "cluster_variance": draw(self.parameters["cluster_variance"], rng, self.k),
            "cluster_weight": rng.dirichlet(np.full(self.k, values["cluster_concentration"])),
            "cluster_mean": rng.normal(0, np.sqrt(values["cluster_mean_variance"]), (self.k, dim)),
        }

    def draw(self, rng: np.random.Generator, n: int, dim: int, values: Values) -> np.ndarray:
        return _draw_mixture(rng, n, *self.components(values))


def _draw_mixture(
    rng: np.random.Generator, n: int, weight: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    labels = rng.choice(len(weight), n, p=weight)
    return rng.normal(mean[labels], np.sqrt(variance)[labels, None])


@dataclass(frozen=True, repr=False)
class Ball(PositionLaw):
    """z_i uniform on the ball |z| ≤ radius."""

    radius: Parameter | None = parameter(low=0)

    prefix = "position_"
    bounded = True

    def defaults(self, scale: Scale) -> dict[str, Parameter]:
        return {"radius": Prior("LogNormal", mu=float(np.log(4 * scale.unit)), sigma=0.75)}

    def create(self, n: int, dim: int, closed: bool) -> TensorVariable:
        radius = create("position_radius", self.parameters["position_radius"])
        return uniform_positions(n, dim, Region(cube=False, closed=closed), 0.0, radius)

    def start(self, layout: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        norms = np.linalg.norm(layout, axis=1, keepdims=True)
        prior = self.parameters["position_radius"]
        radius = typical(prior) if is_fixed(prior) else 1.1 * norms.max()
        unit = layout / max(radius, np.quantile(norms, 0.9))
        unit /= np.maximum(np.linalg.norm(unit, axis=1, keepdims=True) / 0.98, 1)
        return {"position": radius * unit, "position_radius": radius}

    def log_density(self, z: np.ndarray, values: Values) -> np.ndarray:
        return np.where(np.linalg.norm(z, axis=-1) <= values["position_radius"], 0, -np.inf)

    def draw(self, rng: np.random.Generator, n: int, dim: int, values: Values) -> np.ndarray:
        return values["position_radius"] * uniform_in_ball(rng, n, dim)

    def bound(self, n: int, dim: int, failure: float = 0.01) -> float:
        return float(self.fixed_values("Without a `radius`, G(n)")["position_radius"])


@dataclass(frozen=True, repr=False)
class Sampled(PositionLaw):
    """Any distribution, for simulation: `sampler(rng, n)` returns an (n, dim) array.

    >>> law = lpm.positions.Sampled(lambda rng, n: rng.standard_t(3, (n, 2)))
    """

    sampler: Callable[[np.random.Generator, int], np.ndarray]

    def draw(self, rng: np.random.Generator, n: int, dim: int, values: Values) -> np.ndarray:
        positions = np.asarray(self.sampler(rng, n), dtype=np.float64)
        if positions.shape != (n, dim) or not np.isfinite(positions).all():
            raise ValueError(f"`sampler` must return finite {(n, dim)}; got {positions.shape}.")
        return positions
