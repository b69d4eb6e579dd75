"""Spencer and Shalizi's projective laws: a Poisson process seen through growing windows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable
from scipy import special
from scipy.linalg import expm
from scipy.optimize import minimize

from bayeslpm.components import Block, Scale
from bayeslpm.positions.law import Arrivals, PositionLaw, UniformLaw
from bayeslpm.priors import Values, as_input
from bayeslpm.runtime.limits import require_memory


class _GrowingBox(UniformLaw):
    """With the order unknown, T ~ Gamma(n + 1) and positions are uniform on the box at time T."""

    cube = True

    def box(self, t: Any, dim: int, number: Callable[[float], Any] = float) -> tuple[Any, Any]:
        """The centre and half-width of the box at time t. `number` wraps the law's constants."""
        raise NotImplementedError

    def variables(self, shape: tuple[int, ...]) -> dict[str, TensorVariable]:
        return {"horizon": pm.Gamma("horizon", alpha=as_input(shape[0] + 1), beta=1)}

    def region(self, values: Values, dim: int) -> tuple[Any, Any]:
        return self.box(values["horizon"], dim, as_input)

    def blocks(self, scale: Scale) -> list[Block]:
        return [*super().blocks(scale), Block("horizon")]

    def draw_values(
        self, rng: np.random.Generator, shape: tuple[int, ...]
    ) -> dict[str, np.ndarray]:
        return {}  # A simulation finds the horizon as its nodes arrive.

    def time_of(self, values: Values, n: int) -> float:
        # The horizon is the next node's arrival, on average one unit after the last one's.
        return float(values["horizon"]) - 1

    def start(self, layout: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        square = _square_up(layout - layout.mean(axis=0))
        unit = square / (np.sqrt(3) * square.std(axis=0) + 1e-9)
        horizon = np.array(len(layout) + 1.0)
        centre, half_width = self.box(horizon, layout.shape[1])
        return {"position": centre + half_width * unit.clip(-0.98, 0.98), "horizon": horizon}

    def bound(self, n: int, dim: int, failure: float = 0.01) -> float:
        return float(np.sqrt(dim) * sum(self.box(special.gammainccinv(n, failure), dim)))


def _square_up(layout: np.ndarray) -> np.ndarray:
    """Turn a layout to the axes of a cube, which is where its fourth moments are least."""
    dim, sample = layout.shape[1], layout[:: max(1, len(layout) // 5000)]
    if dim == 1:
        return layout

    def rotation(angles: np.ndarray) -> np.ndarray:
        generator = np.zeros((dim, dim))
        generator[np.triu_indices(dim, 1)] = angles
        return expm(generator - generator.T)

    start = np.full(dim * (dim - 1) // 2, 0.1)
    return layout @ rotation(
        minimize(lambda a: np.log(np.sum((sample @ rotation(a)) ** 4)), start).x
    )


@dataclass(frozen=True, repr=False)
class Rectangular(_GrowingBox):
    """Positions fill the cube [-g(t), g(t)]^d, with g(t) = t^(p/d). Edges grow as n^(2-p).

    Instead of 0 ≤ p ≤ 1, give `growth(t)`, a NumPy function for g, to simulate another rate:

    >>> n_log_n = lpm.positions.Rectangular(growth=lambda t: (t / np.log(np.e + t)) ** (1 / 2))
    """

    p: float | None = None
    growth: Callable[[np.ndarray], np.ndarray] | None = None

    def __post_init__(self) -> None:
        if (self.p is None) == (self.growth is None):
            raise ValueError("Give Rectangular exactly one of `p` and `growth`.")
        if self.growth is None and not (isinstance(self.p, int | float) and 0 <= self.p <= 1):
            raise ValueError(
                f"`p` must be a number from 0 to 1, or the windows are not nested; got {self.p!r}. "
                "To estimate it, use theory.estimate_sparsity."
            )

    def box(self, t: Any, dim: int, number: Callable[[float], Any] = float) -> tuple[Any, Any]:
        if self.p is not None:
            return 0.0, t ** number(self.p / dim)
        if self.growth is None or number is not float:
            raise ValueError("A `growth` function can be simulated but not fitted; give `p`.")
        return 0.0, self.growth(t)

    def side_share(self, t: np.ndarray, dim: int) -> np.ndarray:
        """w(t) = d · t · g'(t) / g(t): the share of new volume that widens the cube."""
        if self.p is not None:
            return np.full_like(t, self.p)
        with np.errstate(all="ignore"):
            later, earlier = (self.box(t * np.exp(step), dim)[1] for step in (1e-5, -1e-5))
            share = dim * np.log(later / earlier) / 2e-5
        wrong = ~((share > -1e-6) & (share < 1 + 1e-6))
        if wrong.any():
            raise ValueError(
                f"The windows are not nested: d·t·g'(t)/g(t) is {share[wrong][0]:.3g} at "
                f"t = {t[wrong][0]:.3g}. `growth` must never shrink, nor outgrow t^(1/{dim})."
            )
        return share

    def check_dim(self, dim: int) -> None:
        self.side_share(np.geomspace(1e-2, 1e6, 200), dim)

    def arrive(
        self, rng: np.random.Generator, after: float, n: int, dim: int, values: Values
    ) -> Arrivals:
        times = after + rng.exponential(size=n).cumsum()
        half_width = self.box(times, dim)[1] * np.ones(n)
        unit = rng.uniform(-1, 1, (n, dim))
        sideways = np.flatnonzero(rng.random(n) < self.side_share(times, dim))
        unit[sideways, rng.integers(dim, size=len(sideways))] = rng.choice([-1, 1], len(sideways))
        heights = times / (2 * half_width) ** dim
        heights[sideways] *= rng.random(len(sideways))
        return Arrivals(times, unit * half_width[:, None], heights)


@dataclass(frozen=True, repr=False)
class HalfLine(_GrowingBox):
    """The Poisson random connection model: z_i is the i-th point of a Poisson process on z > 0."""

    def check_dim(self, dim: int) -> None:
        if dim != 1:
            raise ValueError(f"HalfLine needs dim=1; got dim={dim}.")

    def box(self, t: Any, dim: int, number: Callable[[float], Any] = float) -> tuple[Any, Any]:
        return t / 2, t / 2

    def arrive(
        self, rng: np.random.Generator, after: float, n: int, dim: int, values: Values
    ) -> Arrivals:
        times = after + rng.exponential(size=n).cumsum()
        return Arrivals(times, times[:, None], rng.random(n))


@dataclass(frozen=True, repr=False)
class Window(PositionLaw):
    """Any nested windows H(t) of volume t, for simulation.

    `contains(z, r, t)` says which points (z, r) are in H(t), for arrays of z, r and t.
    `extent(t)` gives (g, h) such that H(t) lies inside [-g, g]^d × [0, h].

    >>> disc = lpm.positions.Window(
    ...     contains=lambda z, r, t: (np.pi * (z**2).sum(axis=1) <= t) & (r <= 1),
    ...     extent=lambda t: (np.sqrt(t / np.pi), 1),
    ... )
    """

    contains: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    extent: Callable[[float], tuple[float, float]]

    def arrive(
        self, rng: np.random.Generator, after: float, n: int, dim: int, values: Values
    ) -> Arrivals:
        found = Arrivals(np.empty(0), np.empty((0, dim)), np.empty(0))
        while len(found) < n:  # Add a further shell; drawing afresh would bias the times.
            until = after + n + 20
            found, after = found + self._shell(rng, after, until, dim), until
        return found[:n]

    def _shell(self, rng: np.random.Generator, after: float, until: float, dim: int) -> Arrivals:
        half_width, height = self.extent(until)
        volume = (2 * half_width) ** dim * height
        require_memory(40 * dim * volume, "Filling the window's extent", "Give a tighter `extent`.")
        count = rng.poisson(volume)
        z, r = rng.uniform(-half_width, half_width, (count, dim)), rng.uniform(0, height, count)
        checkpoints = np.linspace(after, until, 9)[int(after == 0) :]
        inside = np.array([self.contains(z, r, np.full(count, t)) for t in checkpoints])
        if (inside[:-1] & ~inside[1:]).any():
            raise ValueError("The windows are not nested: a point of H(t) is outside a later one.")
        if abs(inside[-1].sum() - until) > 7 * np.sqrt(until) + 7:
            raise ValueError(
                f"H({until:.0f}) has volume near {inside[-1].sum()}. H(t) must have volume t and "
                "lie inside `extent(t)`."
            )
        new = inside[-1] & ~inside[0] if after else inside[-1]
        z, r, low, high = z[new], r[new], np.full(new.sum(), after), np.full(new.sum(), until)
        for _ in range(52):
            middle = (low + high) / 2
            arrived = self.contains(z, r, middle)
            low, high = np.where(arrived, low, middle), np.where(arrived, middle, high)
        return Arrivals(high, z, r)[np.argsort(high)]
