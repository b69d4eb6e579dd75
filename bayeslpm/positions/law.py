"""What every position law provides."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pytensor.tensor import TensorVariable

from bayeslpm.priors import Component, Values, draw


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
    """Whether the law is uniform on a region. Its free variable is then `unit_position`."""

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
