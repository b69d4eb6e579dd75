"""The search for the posterior mode: the priors' scales first, then restarts, then a polish."""

from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from bayeslpm.inference.landscape import Climb, Landscape
from bayeslpm.inference.posterior import Posterior
from bayeslpm.inference.variational import fit_cloud
from bayeslpm.likelihood.approximate import SampledPairs, can_approximate
from bayeslpm.likelihood.loops import PairTable
from bayeslpm.limits import require_count, require_memory
from bayeslpm.parallel import run_jobs
from bayeslpm.priors import Values

LARGEST_EXACT = 20_000_000
_ROUND = 40
_AVERAGED = 4


@dataclass(frozen=True)
class Mode:
    """The natural values of the best point found."""

    values: Values
    converged: bool
    report: dict[str, Any] = field(default_factory=dict)


def find_mode(
    posterior: Posterior,
    rng: np.random.Generator,
    restarts: int | None,
    start: np.ndarray | None,
    approximate: bool | None,
    max_iterations: int,
    executor: Executor | None,
) -> Mode:
    likelihood, network = posterior.likelihood, posterior.likelihood.network
    rounds = -(-require_count("max_iterations", max_iterations) // _ROUND)
    iterations = min(max_iterations, _ROUND)
    if approximate is None:
        large = network.n_dyads > LARGEST_EXACT and network.density < 0.005
        approximate = large and can_approximate(likelihood)
    if approximate and not can_approximate(likelihood):
        raise ValueError("`approximate` needs a distance link and a family other than Normal.")
    size = 800 * network.n_nodes * likelihood.dim + network.n_edges * (400 if approximate else 80)
    require_memory(size, "The point estimate", "Use fewer dimensions or a part of the network.")
    if restarts is None:
        restarts = 8 if network.n_dyads < 2e5 else 4 if network.n_dyads < 3e6 else 2
        restarts = 1 if approximate or start is not None else restarts
    jobs = list(enumerate(rng.spawn(require_count("restarts", restarts))))

    landscape = Landscape(posterior, closed=True)
    if approximate:
        job = partial(_sampled_restart, landscape, start, rounds, iterations)
        return max(run_jobs(job, jobs, executor), key=lambda mode: mode.report["logp"])

    # Restarts can be compared only under the same scales, so the first one sets them.
    point, settled = first_point(landscape, start, *jobs[0]), True
    if len(landscape.scales):
        point = fit_cloud(landscape, point, rounds, iterations).centre
    climbs = run_jobs(partial(restart, landscape, point, rounds, iterations), jobs, executor)
    point = max(climbs, key=_height).point
    if len(landscape.scales):
        cloud = fit_cloud(landscape, point, rounds, iterations)
        point[landscape.scales], settled = cloud.centre[landscape.scales], cloud.settled
    for softening in landscape.rough * np.array([1, 0.2, 0.02, 0]):
        top, stalled = ascend(landscape, point, softening, rounds, iterations, 1e-3)
        point = top.point
    report = {"logp": top.value, "restart_logp": sorted(map(_height, climbs), reverse=True)}
    return Mode(landscape.values(point), stalled and settled, report)


def _height(climb: Climb) -> float:
    return climb.value


def first_point(
    landscape: Landscape, start: np.ndarray | None, attempt: int, rng: np.random.Generator
) -> np.ndarray:
    return landscape.point(landscape.starts.values(attempt, rng, start))


def ascend(
    landscape: Landscape,
    point: np.ndarray,
    softening: float,
    rounds: int,
    iterations: int,
    tolerance: float,
) -> tuple[Climb, bool]:
    """Climb until a fresh run gains nothing. Unlike a gradient test, this holds at a kink."""
    density = landscape.objective(softening)
    for number in range(rounds):
        if number % 3 == 0:
            precision = landscape.precision(point)
        climb = landscape.climb(density, point, precision, iterations)
        point = climb.point
        if climb.gain < tolerance * (1 + landscape.n / 100):
            return climb, True
    return climb, False


def restart(
    landscape: Landscape,
    first: np.ndarray,
    rounds: int,
    iterations: int,
    job: tuple[int, np.random.Generator],
) -> Climb:
    """One local mode under the scales of `first`, from which attempt 0 carries on."""
    attempt, rng = job
    point = first_point(landscape, None, attempt, rng) if attempt else first.copy()
    held = landscape.indices(*(x for x in landscape.scale_names if not x.startswith("cluster_")))
    point[held] = first[held]
    best, _ = ascend(landscape, point, landscape.rough, rounds, iterations, 0.1)
    while landscape.likelihood.link.translates:
        point = _regrouped(landscape, best.point, rng)
        climb, _ = ascend(landscape, point, landscape.rough, rounds, iterations, 0.1)
        gain, best = climb.value - best.value, max(best, climb, key=_height)
        if gain < 1 + landscape.n / 500 or rounds == 1:
            break
    return best


def _regrouped(landscape: Landscape, point: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    layout = landscape.layout(point)
    moved = landscape.starts.regroup(layout)
    noise = rng.normal(0, 0.1, layout.shape) * np.median(np.abs(moved - layout))
    return landscape.with_layout(point, moved + noise)


def _sampled_restart(
    landscape: Landscape,
    start: np.ndarray | None,
    rounds: int,
    iterations: int,
    job: tuple[int, np.random.Generator],
) -> Mode:
    """Short climbs, each on freshly sampled pairs. The last few are averaged."""
    rng, pairs, iterations = job[1], SampledPairs(landscape.likelihood), iterations // 2 + 1
    point, settled, converged = first_point(landscape, start, *job), True, False

    def resample(point: np.ndarray) -> PairTable:
        return pairs.table(landscape.values(point), rng)

    def step(point: np.ndarray, earlier: np.ndarray | None = None) -> tuple[np.ndarray, float]:
        """The next point, and how far `point` is above `earlier` on pairs new to both."""
        table = resample(point)
        density = landscape.objective(landscape.rough, table)
        climb = landscape.climb(density, point, landscape.precision(point, table), iterations)
        return climb.point, np.inf if earlier is None else climb.start_value - density(earlier)[0]

    if start is None:
        point = _regrouped(landscape, step(step(point)[0])[0], rng)
    if len(landscape.scales):
        cloud = fit_cloud(landscape, step(point)[0], rounds, iterations, resample)
        point, settled = cloud.centre, cloud.settled
    recent = [point]
    for _ in range(rounds):
        point, gain = step(recent[-1], recent[0] if len(recent) == _AVERAGED else None)
        recent = [*recent, point][-_AVERAGED:]
        if DEBUG: print(_, gain / landscape.n)
        if converged := bool(gain < 0.01 * landscape.n):
            point = np.mean(recent, axis=0)
            break
    estimates = [landscape.objective(0, resample(point))(point)[0] for _ in range(3)]
    layouts = landscape.density.to_draws(np.array(recent))["position"]
    report = {
        "logp": float(np.mean(estimates)),
        "logp_error": float(np.std(estimates, ddof=1) / np.sqrt(len(estimates))),
        "position_error": float(np.sqrt(layouts.var(axis=0, ddof=1).sum(1).mean() / len(recent))),
    }
    return Mode(landscape.values(point), converged and settled, report)
import os; DEBUG=os.environ.get("DBG")
