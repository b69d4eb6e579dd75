"""What every position law provides."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import special

from bayeslpm.components import Block, Role, Scale
from bayeslpm.positions.node_law import NodeLaw
from bayeslpm.priors import Values
from bayeslpm.transforms import Region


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


class PositionLaw(NodeLaw):
    """The base of all position laws. A subclass declares parameters, and writes `distribution`.

    In a simulation, nodes arrive in time at unit rate.
    """

    name, prefix = "position", "position_"
    dims: ClassVar[tuple[str, ...]] = ("node", "dim")
    bounded: ClassVar[bool] = False
    """Whether the law is uniform on a region. Inference then moves in the region's own units."""

    def for_nodes(self, side: np.ndarray | None) -> PositionLaw:
        return self

    def for_times(self, times: np.ndarray | None) -> PositionLaw:
        """The law as it is fitted to waves at these `times`, or to networks that are not waves."""
        return self

    @property
    def frames(self) -> int:
        """How many positions a node has. With several, they are the first axis."""
        return 1

    def later(self, draws: Values, time: float, rng: np.random.Generator) -> np.ndarray:
        """(draw, node, dim) positions at a time after the last wave."""
        return draws[self.name]

    def check_dim(self, dim: int) -> None:
        """Refuse a dimension in which the law does not exist."""

    def start(self, layout: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Values that put the nodes near `layout`. Others begin at the centres of their priors."""
        return {self.name: layout}

    def relabel(self, draws: Values) -> dict[str, np.ndarray]:
        """The blocks whose labels switch, put in one order over all (draw, ...) `draws`."""
        return {}

    def memberships(self, draws: Values) -> Iterator[np.ndarray]:
        """The (node, cluster) probabilities under each draw in turn."""
        raise ValueError("Clusters need a model with positions=positions.Mixture().")

    def shown(self, posterior: Values) -> dict[str, Any]:
        """Which entries of a (chain, draw, ...) posterior belong in a summary, by dimension."""
        return {}

    def node_columns(self, draws: Callable[[], Values]) -> dict[str, np.ndarray]:
        """What the law adds to `fit.nodes`."""
        return {}

    def time_of(self, values: Values, n: int) -> float:
        """When the last of n nodes arrived."""
        return float(n)

    def arrive(
        self, rng: np.random.Generator, after: float, n: int, dim: int, values: Values
    ) -> Arrivals:
        """The first `n` nodes to arrive later than the time `after`."""
        times = after + rng.exponential(size=n).cumsum()
        return Arrivals(times, self.draw(rng, (n, dim), values), times)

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


class UniformLaw(PositionLaw):
    """Uniform on a ball or, for a `cube`, on that. Its parameters have a proper joint mode."""

    bounded = True
    cube: ClassVar[bool]

    def region(self, values: Values, dim: int) -> tuple[Any, Any]:
        """The centre and the radius."""
        raise NotImplementedError

    def distribution(self, values: Values, shape: tuple[int, ...]) -> TensorVariable:
        (n, dim), norm = shape, Region(self.cube, closed=False).norm
        log_volume = dim / 2 * np.log(np.pi) - special.gammaln(dim / 2 + 1)
        log_volume = dim * np.log(2) if self.cube else log_volume

        def logp(z: Any, centre: Any, radius: Any) -> TensorVariable:
            inside = norm((z - centre) / radius).max(axis=-1) <= 1 + 1e-12
            return pt.switch(inside, -log_volume - pt.log(radius).sum(axis=-1), -np.inf)

        def random(centre: np.ndarray, radius: np.ndarray, rng: Any, size: Any) -> np.ndarray:
            unit = rng.uniform(-1, 1, shape) if self.cube else uniform_in_ball(rng, n, dim)
            return centre + radius * unit

        return pm.CustomDist.dist(
            *(x * pt.ones(dim) for x in self.region(values, dim)),
            logp=logp,
            random=random,
            support_point=lambda rv, size, centre, radius: centre + radius * scattered(n, dim),
            signature="(d),(d)->(d)",
            shape=shape,
        )

    def transform(self, shape: tuple[int, ...], closed: bool) -> dict[str, Any]:
        # The boundary is as soft as the gap between neighbours, which is about a node's own sd.
        # Networks of about the same size share a graph.
        sharpness = 2.0 ** round(np.log2(shape[0]) / shape[1] - 1)
        return {"default_transform": Region(self.cube, closed, sharpness)}

    def create(self, shape: tuple[int, ...], closed: bool = False) -> TensorVariable:
        position = super().create(shape, closed)
        if closed:  # A search leaves the region's size out, or it would shrink to a point.
            pm.Potential("without_size", shape[0] * pt.log(position.owner.inputs[-1]).sum())
        return position

    def blocks(self, scale: Scale) -> list[Block]:
        own, *others = super().blocks(scale)
        return [own, *(replace(x, role=Role.GLOBAL) for x in others)]
