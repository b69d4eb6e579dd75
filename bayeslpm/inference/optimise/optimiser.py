"""Finding a local mode under fixed hyperparameters, on all pairs or on samples of them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeslpm.inference import reflections
from bayeslpm.inference.curvature import (
    fastest_precision,
    node_precision,
)
from bayeslpm.inference.optimise.lbfgs import Run, maximise
from bayeslpm.inference.posterior import Posterior
from bayeslpm.inference.target import Tables, Target
from bayeslpm.likelihood.sampled_pairs import SampledPairs, can_approximate, usual_size

ROUND = 40  # Iterations of L-BFGS: enough that a small gain means a mode, and not a fresh memory.
_SAMPLED_ROUND = 15  # A longer run would begin to fit its own sample of pairs.
LONGEST_SAMPLED_ROUND = 4 * _SAMPLED_ROUND
_AVERAGED = 4  # Runs on different samples, whose mean halves the sampling noise.
_MOST_SMOOTHINGS = 12  # Each undoes twists one tie further, and a wide layout never shrinks.
_ROOM = 2  # How many times as wide as its start a layout may want to be.
RANKING_TOLERANCE = 1.0  # Modes that are closer in height than this are as good as each other.


@dataclass(frozen=True)
class Mode:
    """`converged` means that a fresh run gained nothing: a test that, unlike a small gradient,
    holds where two points coincide. `position_error` is the sampling error of a coordinate."""

    point: np.ndarray
    value: float
    converged: bool
    position_error: float = 0.0


def highest(modes: list[Mode]) -> Mode:
    return max(modes, key=lambda mode: mode.value)


def is_multimodal(modes: list[Mode]) -> bool:
    """Whether restarts ended at clearly different heights."""
    return bool(np.ptp([mode.value for mode in modes]) > 3)


@dataclass
class Optimiser:
    """Runs on every pair of `tables`, for at most `budget` iterations at a time.

    A search ends when a round gains less than `tolerance` for every hundred nodes. Unless
    `exact`, it sums in single precision where that is unfelt.
    """

    target: Target
    tables: Tables
    budget: int
    tolerance: float = 0.1
    exact: bool = False

    def tables_at(self, point: np.ndarray, rng: np.random.Generator) -> Tables:
        return self.tables

    def step(
        self,
        point: np.ndarray,
        rng: np.random.Generator,
        softness: float = 1,
        iterations: int = _SAMPLED_ROUND,
    ) -> tuple[Run, np.ndarray]:
        """One short run, and the nodes' precision where it began."""
        target, tables = self.target, self.tables_at(point, rng)
        precision, density = (
            node_precision(target, point, tables),
            target.objective(softness, tables),
        )
        return maximise(target, density, point, precision, min(iterations, self.budget)), precision

    def ascend(
        self,
        point: np.ndarray,
        rng: np.random.Generator,
        softness: float = 1,
    ) -> Mode:
        target = self.target
        density = double = target.objective(softness, self.tables)
        for done in range(0, self.budget, ROUND):
            if done % (3 * ROUND) == 0:
                precision = node_precision(target, point, self.tables)
                if not self.exact and target.kernel_dominates:
                    density = fastest_precision(target, double, point, precision)
            iterations = min(ROUND, self.budget - done)
            run = maximise(target, density, point, precision, iterations)
            # A round that the budget has cut short gains little whatever the slope.
            point, fair = run.point, iterations == ROUND or not run.cut_short
            if converged := bool(fair and run.gain < self.tolerance * (1 + target.n / 100)):
                break
        return Mode(point, run.value, converged)

    def explore(self, point: np.ndarray, rng: np.random.Generator) -> Mode:
        """Ascend, then regroup and ascend again for as long as that helps."""
        best = self.ascend(point, rng)
        while self.target.posterior.space.metric and best.converged:
            mode = self.ascend(self.regrouped(best.point, rng), rng)
            gain, best = mode.value - best.value, highest([best, mode])
            if gain < 1 + self.target.n / 500:
                break
        return best

    def restart(self, first: np.ndarray, job: tuple[int, np.random.Generator]) -> Mode:
        """One local mode under the hyperparameters of `first`, from which attempt 0 carries on."""
        target, (attempt, rng) = self.target, job
        point = target.point(target.starts.values(attempt, rng)) if attempt else first.copy()
        point[target.invariant] = first[target.invariant]
        return self.explore(point, rng)

    def reflect(self, best: Mode, rng: np.random.Generator) -> Mode:
        """Mirror one community after another, keeping each image that ends higher."""
        target, quick = self.target, replace(self, budget=min(self.budget, ROUND))
        if target.n > reflections.MOST_NODES or not target.can_fold:
            return best
        adjacency, before = target.starts.adjacency, -np.inf
        while best.value >= before + RANKING_TOLERANCE:
            before = best.value
            for group in reflections.groups(adjacency, rng):
                layout = target.layout(best.point)
                for image in reflections.mirror_images(adjacency, layout, group):
                    mode = quick.ascend(target.with_layout(best.point, image), rng)
                    best = highest([best, mode])
        return self.ascend(best.point, rng)

    def polish(self, mode: Mode, rng: np.random.Generator) -> Mode:
        """Take the softening away by stages, ending on the model's own density."""
        # In many dimensions the mode is a long ridge, flat beside the posterior's spread.
        tolerance = 0.01 * max(1, self.target.likelihood.formula.n_free / 2) ** 2 * len(self.tables)
        for softness in (0.2, 0.02, 0):
            mode = replace(self, tolerance=tolerance, exact=True).ascend(mode.point, rng, softness)
        return mode

    def regrouped(self, point: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        layout = self.target.layout(point)
        moved = self.target.starts.regroup(layout)
        noise = rng.normal(0, 0.1, layout.shape) * np.median(np.abs(moved - layout))
        return self.target.with_layout(point, moved + noise)


@dataclass
class SampledOptimiser(Optimiser):
    """Short runs, each on freshly sampled pairs. The last few are averaged."""

    fineness: float = 1

    @cached_property
    def _samplers(self) -> list[SampledPairs]:
        return list(map(SampledPairs, self.target.posterior.likelihoods, self.tables))

    def tables_at(self, point: np.ndarray, rng: np.random.Generator) -> Tables:
        parts = zip(
            self._samplers, self.target.posterior.local(self.target.values(point)), strict=True
        )
        return [sampler.table(values, rng, self.fineness) for sampler, values in parts]

    def ascend(
        self,
        point: np.ndarray,
        rng: np.random.Generator,
        softness: float = 1,
    ) -> Mode:
        recent, values, converged = [point], list[float](), False
        spent, iterations, promised = 0, _SAMPLED_ROUND, np.inf
        while spent < self.budget:
            run, _ = self.step(recent[-1], rng, softness, iterations)
            recent, spent = [*recent, run.point][-_AVERAGED:], spent + iterations
            # Only the value before a run is unbiased: the run adapts to its own sample.
            # While fresh samples confirm most of each gain, longer runs are safe.
            confirmed = bool(values) and run.start_value - values[-1] > 0.7 * promised
            iterations = int(
                np.clip(
                    iterations * (2 if confirmed else 0.7), _SAMPLED_ROUND, LONGEST_SAMPLED_ROUND
                )
            )
            values.append(run.start_value)
            promised = run.gain
            if len(values) > _AVERAGED:
                gain = np.mean(values[-2:]) - np.mean(values[-_AVERAGED - 1 : -2])
                if converged := bool(gain < 0.01 * self.target.n):
                    break
        layouts = self.target.density.to_draws(np.array(recent))[self.target.posterior.law.name]
        position_error = np.sqrt(layouts.var(axis=0, ddof=1).mean() / len(recent))
        point = np.mean(recent, axis=0) if converged else recent[-1]
        return Mode(point, values[-1], converged, float(position_error))

    def explore(self, point: np.ndarray, rng: np.random.Generator) -> Mode:
        for _ in range(2):
            point = self.step(point, rng)[0].point
        # In a wide layout, smoothing again and again undoes twists. A compact one would collapse.
        size = self.target.layout(point).std()
        for _ in range(_MOST_SMOOTHINGS):
            point = self.regrouped(point, rng)
            if self.target.layout(point).std() < 0.98 * size:
                break
        return self.ascend(point, rng)

    def polish(self, mode: Mode, rng: np.random.Generator) -> Mode:
        """Denser samples leave a run less to exploit, which would shrink the layout."""
        return replace(self, fineness=32).ascend(mode.point, rng, softness=0.2)


def relaxed(optimiser: Optimiser, layout: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A mode near `layout`, for a chain to start from.

    A geodesic layout can be half of its right size. Its own variance would hold it there, and
    crush its loose edge into the crowd, from where no small step frees it.
    """
    target = optimiser.target
    point, name = target.point(target.starts.values(0, rng, layout)), target.posterior.law.name
    blocks = map(target.posterior.block, target.hyperparameter_names)
    variances = target.indices(*(x.name for x in blocks if x.variance_of == name))
    if not (len(variances) and target.can_fold):
        return optimiser.explore(point, rng).point
    roomy = target.values(point) | target.posterior.law.start(_ROOM * layout, rng)
    point[variances] = target.point(roomy)[variances]
    values = target.values(point := optimiser.explore(point, rng).point)
    point[variances] = target.point(values | target.posterior.law.start(values[name], rng))[
        variances
    ]
    return point


def sampling_pays(posterior: Posterior) -> bool:
    sampled = sum(usual_size(x.network) for x in posterior.likelihoods)
    return can_approximate(posterior.likelihood) and posterior.n_dyads > 10 * sampled


def quickest(target: Target, budget: int, tolerance: float) -> Optimiser:
    kind = SampledOptimiser if sampling_pays(target.posterior) else Optimiser
    return kind(target, target.tables, budget, tolerance)
