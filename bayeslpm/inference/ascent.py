"""Climbing to a local mode under fixed scales, on all pairs or on samples of them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeslpm.inference import reflections
from bayeslpm.inference.landscape import Climb, Landscape
from bayeslpm.likelihood.approximate import SampledPairs
from bayeslpm.likelihood.loops import PairTable

_ROUND = 40
_SAMPLED_ROUND = 15
_AVERAGED = 4
_MOST_SWEEPS = 4
_MOST_SMOOTHINGS = 12


@dataclass(frozen=True)
class Summit:
    """`converged` means that a fresh run gained nothing: a test that, unlike a small gradient,
    holds where two points coincide. `wobble` is the sampling error of a coordinate."""

    point: np.ndarray
    value: float
    converged: bool
    wobble: float = 0.0


def highest(summits: list[Summit]) -> Summit:
    return max(summits, key=lambda summit: summit.value)


def is_rugged(summits: list[Summit]) -> bool:
    """Whether restarts ended at clearly different heights."""
    return bool(np.ptp([summit.value for summit in summits]) > 3)


@dataclass
class Ascent:
    """Climbs on every pair of `pairs`, for at most `budget` iterations at a time.

    A climb ends when a round gains less than `tolerance` for every hundred nodes.
    """

    landscape: Landscape
    pairs: PairTable
    budget: int
    tolerance: float = 0.1

    def table(self, point: np.ndarray, rng: np.random.Generator) -> PairTable:
        return self.pairs

    def step(
        self,
        point: np.ndarray,
        rng: np.random.Generator,
        softness: float = 1,
        iterations: int = _SAMPLED_ROUND,
    ) -> tuple[Climb, np.ndarray]:
        """One short climb, and the nodes' precision where it began."""
        landscape, table = self.landscape, self.table(point, rng)
        precision = landscape.precision(point, table)
        density = landscape.objective(softness * landscape.rough, table)
        return landscape.climb(density, point, precision, min(iterations, self.budget)), precision

    def ascend(
        self,
        point: np.ndarray,
        rng: np.random.Generator,
        softness: float = 1,
    ) -> Summit:
        landscape = self.landscape
        density = landscape.objective(softness * landscape.rough, self.pairs)
        for done in range(0, self.budget, _ROUND):
            if done % (3 * _ROUND) == 0:
                precision = landscape.precision(point, self.pairs)
            iterations = min(_ROUND, self.budget - done)
            climb = landscape.climb(density, point, precision, iterations)
            # A round that the budget has cut short gains little whatever the slope.
            point, fair = climb.point, iterations == _ROUND or not climb.cut_short
            if converged := bool(fair and climb.gain < self.tolerance * (1 + landscape.n / 100)):
                break
        return Summit(point, climb.value, converged)

    def explore(self, point: np.ndarray, rng: np.random.Generator) -> Summit:
        """Ascend, then regroup and ascend again for as long as that helps."""
        best = self.ascend(point, rng)
        while self.landscape.likelihood.link.translates and best.converged:
            summit = self.ascend(self.regrouped(best.point, rng), rng)
            gain, best = summit.value - best.value, highest([best, summit])
            if gain < 1 + self.landscape.n / 500:
                break
        return best

    def reflect(self, best: Summit, rng: np.random.Generator) -> Summit:
        """Mirror one community after another, keeping each image that climbs higher."""
        landscape, quick = self.landscape, replace(self, budget=min(self.budget, _ROUND))
        if landscape.n > reflections.MOST_NODES or not landscape.can_fold:
            return best
        adjacency = landscape.starts.adjacency
        for _ in range(_MOST_SWEEPS):
            before = best.value
            for group in reflections.groups(adjacency, rng):
                layout = landscape.layout(best.point)
                for image in reflections.mirror_images(adjacency, layout, group):
                    summit = quick.ascend(landscape.with_layout(best.point, image), rng)
                    best = highest([best, summit])
            if best.value < before + 1:
                break
        return self.ascend(best.point, rng)

    def polish(self, summit: Summit, rng: np.random.Generator) -> Summit:
        """Take the softening away by stages, ending on the model's own density."""
        # In many dimensions the summit is a long ridge, flat beside the posterior's spread.
        tolerance = 0.01 * max(1, self.landscape.nodal.shape[1] / 2) ** 2
        for softness in (0.2, 0.02, 0):
            summit = replace(self, tolerance=tolerance).ascend(summit.point, rng, softness)
        return summit

    def regrouped(self, point: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        layout = self.landscape.layout(point)
        moved = self.landscape.starts.regroup(layout)
        noise = rng.normal(0, 0.1, layout.shape) * np.median(np.abs(moved - layout))
        return self.landscape.with_layout(point, moved + noise)


@dataclass
class SampledAscent(Ascent):
    """Short climbs, each on freshly sampled pairs. The last few are averaged."""

    fineness: float = 1

    @cached_property
    def _sampler(self) -> SampledPairs:
        return SampledPairs(self.landscape.likelihood, self.pairs)

    def table(self, point: np.ndarray, rng: np.random.Generator) -> PairTable:
        return self._sampler.table(self.landscape.values(point), rng, self.fineness)

    def ascend(
        self,
        point: np.ndarray,
        rng: np.random.Generator,
        softness: float = 1,
    ) -> Summit:
        recent, values, converged = [point], list[float](), False
        spent, iterations, promised = 0, _SAMPLED_ROUND, np.inf
        while spent < self.budget:
            climb, _ = self.step(recent[-1], rng, softness, iterations)
            recent, spent = [*recent, climb.point][-_AVERAGED:], spent + iterations
            # Only the value before a climb is unbiased: the climb adapts to its own sample.
            # While fresh samples confirm most of each gain, longer climbs are safe.
            confirmed = bool(values) and climb.start_value - values[-1] > 0.7 * promised
            iterations = int(np.clip(iterations * (2 if confirmed else 0.7), _SAMPLED_ROUND, 60))
            values.append(climb.start_value)
            promised = climb.gain
            if len(values) > _AVERAGED:
                gain = np.mean(values[-2:]) - np.mean(values[-_AVERAGED - 1 : -2])
                if converged := bool(gain < 0.01 * self.landscape.n):
                    break
        layouts = self.landscape.density.to_draws(np.array(recent))["position"]
        wobble = np.sqrt(layouts.var(axis=0, ddof=1).mean() / len(recent))
        point = np.mean(recent, axis=0) if converged else recent[-1]
        return Summit(point, values[-1], converged, float(wobble))

    def explore(self, point: np.ndarray, rng: np.random.Generator) -> Summit:
        for _ in range(2):
            point = self.step(point, rng)[0].point
        # In a wide layout, smoothing again and again undoes twists. A compact one would collapse.
        size = self.landscape.layout(point).std()
        for _ in range(_MOST_SMOOTHINGS):
            point = self.regrouped(point, rng)
            if self.landscape.layout(point).std() < 0.98 * size:
                break
        return self.ascend(point, rng)

    def polish(self, summit: Summit, rng: np.random.Generator) -> Summit:
        """Denser samples leave a climb less to exploit, which would shrink the layout."""
        return replace(self, fineness=32).ascend(summit.point, rng, softness=0.2)
