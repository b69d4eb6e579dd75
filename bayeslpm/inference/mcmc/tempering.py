"""Non-reversible replica exchange on likelihood^beta (Syed et al. 2022)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_UNSEEN, _HEATING, _COOLING = range(3)


@dataclass
class Replicas:
    """A point for each rung, coldest first, and where each has been."""

    points: np.ndarray
    kinetic_energies: np.ndarray
    """NaN until a point has made its first trajectory."""
    headings: np.ndarray
    rejections: np.ndarray
    """For each pair of neighbours, the sum over `scans` of the chance that a swap would fail."""
    scans: int = 0
    round_trips: int = 0

    @classmethod
    def at(cls, points: np.ndarray) -> Self:
        return cls(
            points.copy(),
            np.full(len(points), np.nan),
            np.full(len(points), _UNSEEN),
            np.zeros(len(points) - 1),
        )

    def exchange(
        self, powers: np.ndarray, log_likelihoods: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Offer swaps to the even pairs of neighbours or, in the next scan, to the odd ones."""
        chances = np.exp(np.minimum(-np.diff(powers) * np.diff(log_likelihoods), 0))
        self.rejections += 1 - chances
        offered = np.arange(self.scans % 2, len(chances), 2)
        swapped = offered[rng.random(len(offered)) < chances[offered]]
        order = np.arange(len(powers))
        order[swapped], order[swapped + 1] = swapped + 1, swapped
        self.points, self.headings = self.points[order], self.headings[order]
        self.kinetic_energies = self.kinetic_energies[order]
        self.scans += 1
        self.round_trips += int(self.headings[0] == _COOLING)
        self.headings[0] = _HEATING
        if self.headings[-1] == _HEATING:
            self.headings[-1] = _COOLING


def respaced(powers: np.ndarray, rejection_rates: np.ndarray) -> np.ndarray:
    """Rungs between the same ends that would reject equally often."""
    barrier = np.r_[0, np.cumsum(rejection_rates + 1e-3)]
    return np.exp(np.interp(np.linspace(0, barrier[-1], len(powers)), barrier, np.log(powers)))
