"""What every position law provides."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import special

from bayeslpm.priors import Component, Values, draw
from bayeslpm.transforms import Region

DIMS = ("node", "dim")


@dataclass(frozen=True)
class Arrivals:
    """Nodes in order of arrival: when each came, where it is, and its auxiliary coordinate."""

    times: np.ndarray
    positions: np.ndarray
    auxiliary: np.ndarray

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, index: slice | np.ndarray) -> Arrivals:
        return Arrivals(self.times[index], self.positions[index], self.auxiliary[index])

    def __add__(self, later: Arrivals) -> Arrivals:
        return Arrivals(*(np.concatenate([x, vars(later)[name]]) for name, x in vars(self).items()))


class PositionLaw(Component):
    """The base of all position laws. Nodes arrive in time at unit rate."""

    bounded: ClassVar[bool] = False
    """Whether the law is uniform on a region. Inference then moves in the region's own units."""

    def check_dim(self, dim: int) -> None:
        """Refuse a dimension in which the law does not exist."""

    def create(self, n: int, dim: int, closed: bool) -> TensorVariable:
        """Add `position` to the current model. With `closed`, it can touch the boundary."""
        raise ValueError(f"{self!r} can be simulated but not fitted; choose another law.")

    def start(self, layout: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Values of the law's variables that put the nodes near `layout`."""
        raise NotImplementedError

    def log_density(self, z: np.ndarray, values: Values) -> np.ndarray:
        """The log density of one more node at each row of `z`, up to a constant."""
        raise NotImplementedError

    def draw_values(self, rng: np.random.Generator, dim: int) -> dict[str, np.ndarray]:
        """The law's parameters, drawn from their priors."""
        return {name: draw(prior, rng) for name, prior in self.parameters.items()}

    def draw(self, rng: np.random.Generator, n: int, dim: int, values: Values) -> np.ndarray:
        """Independent positions."""
        raise NotImplementedError

    def arrive(
        self, rng: np.random.Generator, after: float, n: int, dim: int, values: Values
    ) -> Arrivals:
        """The first `n` nodes to arrive later than the time `after`."""
        times = after + rng.exponential(size=n).cumsum()
        return Arrivals(times, self.draw(rng, n, dim, values), times)

    def bound(self, n: int, dim: int, failure: float = 0.01) -> float:
        """G(n): a radius that holds all n positions, except with probability `failure`."""
        raise ValueError(f"{self!r} gives no bound on the positions; pass a `radius`.")


def scattered(n: int, dim: int) -> np.ndarray:
    """Where PyMC's own tools start, within the unit ball. At zero every gradient would vanish."""
    return 0.9 * uniform_in_ball(np.random.default_rng(0), n, dim)


def uniform_in_ball(rng: np.random.Generator, n: int, dim: int) -> np.ndarray:
    directions = rng.standard_normal((n, dim))
    radii = rng.random((n, 1)) ** (1 / dim)
    return directions * radii / np.linalg.norm(directions, axis=1, keepdims=True)


def uniform_positions(n: int, dim: int, region: Region, centre: Any, radius: Any) -> TensorVariable:
    """Add `position`, uniform on a ball or a cube, to the current model.

    A closed region serves a search for the mode, whose density leaves out the region's size:
    otherwise every node would gain from shrinking it to a point.
    """
    log_volume = dim / 2 * np.log(np.pi) - special.gammaln(dim / 2 + 1)
    log_volume = dim * np.log(2) if region.cube else log_volume

    def logp(z: TensorVariable, centre: TensorVariable, radius: TensorVariable) -> TensorVariable:
        inside = region.norm((z - centre) / radius).max(axis=-1) <= 1 + 1e-12
        log_size = 0 if region.closed else pt.log(radius).sum(axis=-1)
        return pt.switch(inside, -log_volume - log_size, -np.inf)

    def random(centre: np.ndarray, radius: np.ndarray, rng: Any, size: Any) -> np.ndarray:
        unit = rng.uniform(-1, 1, (n, dim)) if region.cube else uniform_in_ball(rng, n, dim)
        return centre + radius * unit

    return pm.CustomDist(
        "position",
        centre * pt.ones(dim),
        radius * pt.ones(dim),
        logp=logp,
        random=random,
        support_point=lambda rv, size, centre, radius: centre + radius * scattered(n, dim),
        signature="(d),(d)->(d)",
        default_transform=region,
        dims=DIMS,
    )
