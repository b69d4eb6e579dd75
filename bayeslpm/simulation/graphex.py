"""The graphex W(x, y) = K(|exp(x) - exp(y)|) on x, y ≥ 0, whose isolated points are dropped."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from bayeslpm.data.network import Network, blank_network
from bayeslpm.likelihood import LinkCurve
from bayeslpm.links import DistanceLink
from bayeslpm.positions import Arrivals
from bayeslpm.runtime.limits import MAX_NODES
from bayeslpm.runtime.parallel import Seed
from bayeslpm.simulation.growth import add_ties

_LARGEST_LOG_CUTOFF = 80.0


@dataclass(frozen=True, repr=False)
class Graphex:
    """A graphex network. Make one with `Graphex.simulate`; it grows by its `rate`.

    `positions` are exp(x), so that K acts on their distance. `arrival_times` are the rates at
    which the nodes' points appear. Points beyond exp(x) = `cutoff` are left out, and the expected
    number of edges lost, `truncation_error`, bounds the error in total variation.

    >>> lpm.Graphex.simulate(10, link=lpm.links.Gaussian(0.9)).truncation_error < 1e-5
    True
    """

    link: DistanceLink
    rate: float
    cutoff: float
    tolerance: float
    points: Arrivals
    ties: Network
    """Among all points, the isolated ones too, which may gain a tie later."""

    @classmethod
    def simulate(
        cls, rate: float, *, link: DistanceLink, tolerance: float = 1e-6, random_seed: Seed = None
    ) -> Graphex:
        """Points at `rate`, cut off so that at most `tolerance` edges are expected to be lost."""
        if not 0 < tolerance < 1:
            raise ValueError(f"`tolerance` must lie between 0 and 1; got {tolerance}.")
        nobody = Arrivals(np.empty(0), np.empty((0, 1)), np.empty(0))
        empty = cls(link, 0.0, 1.0, tolerance, nobody, blank_network(0))
        return empty.grow(rate, random_seed=random_seed)

    def grow(self, rate: float, *, random_seed: Seed = None) -> Graphex:
        """The same network at a higher rate. Its nodes and ties stay, but are renumbered."""
        if not self.rate < rate <= MAX_NODES / 1000:
            raise ValueError(f"`rate` must exceed {self.rate:g}, up to {MAX_NODES / 1000:,.0f}.")
        rng, curve = np.random.default_rng(random_seed), LinkCurve(self.link)

        def excess(log_cutoff: float) -> float:
            return rate**2 * lost_edges(curve, np.exp(log_cutoff)) - self.tolerance

        if excess(_LARGEST_LOG_CUTOFF) > 0:
            raise ValueError(f"{self.link!r} falls too slowly to cut off; raise `tolerance`.")
        width = np.log(self.cutoff)
        if excess(width) > 0:
            width = brentq(excess, width, _LARGEST_LOG_CUTOFF)
        count = rng.poisson((rate - self.rate) * width)
        times, x = np.sort(rng.uniform(self.rate, rate, count)), rng.uniform(0, width, count)
        # The points that the old cutoff left out come after all that it kept.
        count = rng.poisson(self.rate * (width - np.log(self.cutoff)))
        times = np.append(rng.uniform(0, self.rate, count), times)
        x = np.append(rng.uniform(np.log(self.cutoff), width, count), x)
        points = self.points + Arrivals(times, np.exp(x)[:, None], x)
        values = self.link.fixed_values("A graphex") | {"position": points.positions}
        ties = add_ties(self.ties, self.link, values, rng)
        return replace(self, rate=rate, cutoff=float(np.exp(width)), points=points, ties=ties)

    @property
    def _nodes(self) -> Arrivals:
        return self.points[self.ties.degrees > 0]

    @property
    def network(self) -> Network:
        numbers = np.cumsum(self.ties.degrees > 0) - 1
        return blank_network(len(self._nodes)).with_edges(numbers[self.ties.edges])

    @property
    def positions(self) -> np.ndarray:
        return self._nodes.positions

    @property
    def auxiliary(self) -> np.ndarray:
        """The coordinate x of each node."""
        return self._nodes.auxiliary

    @property
    def arrival_times(self) -> np.ndarray:
        return self._nodes.times

    @property
    def truncation_error(self) -> float:
        return self.rate**2 * lost_edges(LinkCurve(self.link), self.cutoff)

    def __repr__(self) -> str:
        return f"Graphex of {self.link!r} at rate {self.rate:g}\n{self.network!r}"


def lost_edges(curve: LinkCurve, cutoff: float) -> float:
    """At rate 1, the expected edges that have an end beyond `cutoff`; all of them at cutoff 1."""
    return curve.integral(lambda s: np.log1p(s / np.maximum(1, cutoff - s)) / s)
