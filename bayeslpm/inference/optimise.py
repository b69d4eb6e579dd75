"""The search for the posterior mode: the priors' scales first, then restarts, then a polish."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayeslpm.inference.ascent import Ascent, SampledAscent, Summit, highest, is_rugged
from bayeslpm.inference.landscape import Landscape
from bayeslpm.inference.posterior import Posterior
from bayeslpm.inference.scales import choose_scales, laplace_em
from bayeslpm.likelihood.approximate import can_approximate, usual_size
from bayeslpm.limits import require_count, require_memory
from bayeslpm.parallel import run_jobs
from bayeslpm.priors import Values

LARGEST_EXACT = 20_000_000
_RANKING_TOLERANCE = 1.0


@dataclass(frozen=True)
class Search:
    """The options of `Model.find_map`."""

    restarts: int | None
    start: np.ndarray | None
    approximate: bool | None
    max_iterations: int


def find_mode(
    posterior: Posterior, search: Search, rng: np.random.Generator, executor: Executor | None
) -> tuple[Values, dict[str, Any]]:
    """The natural values of the best point found, and a report on the search."""
    restarts, start, approximate, max_iterations = vars(search).values()
    likelihood, network = posterior.likelihood, posterior.likelihood.network
    require_count("max_iterations", max_iterations)
    sampled_search = approximate
    if approximate is None:
        sampled_search = can_approximate(likelihood) and network.n_dyads > 10 * usual_size(network)
        approximate = sampled_search and network.n_dyads > LARGEST_EXACT
    if approximate and not can_approximate(likelihood):
        raise ValueError("`approximate` needs a distance link and a family other than Normal.")
    size = 800 * network.n_nodes * likelihood.dim + network.n_edges * (400 if approximate else 80)
    require_memory(size, "The point estimate", "Use fewer dimensions or a part of the network.")
    landscape = Landscape(posterior, closed=True)
    if restarts is None:
        restarts = 8 if network.n_dyads < 2e5 else 4 if network.n_dyads < 3e6 else 2
        roomy = sampled_search and not landscape.can_fold
        restarts = 1 if approximate or roomy or start is not None else restarts
    jobs = list(enumerate(rng.spawn(require_count("restarts", restarts))))
    exact = Ascent(landscape, likelihood.table, max_iterations)
    ascent = SampledAscent(landscape, exact.pairs, exact.budget) if sampled_search else exact
    first, method = choose_scales(
        ascent, landscape.point(landscape.starts.values(0, rng, start)), rng
    )
    # Restarts need only be ranked; the best is climbed to its top below.
    rough = replace(ascent, tolerance=_RANKING_TOLERANCE)
    summits = run_jobs(
        partial(restart, rough, first), jobs, executor, threads=landscape.climbs_side_by_side
    )
    best = highest(summits)
    if not sampled_search and is_rugged(summits):
        best = exact.reflect(best, rng)
    if clusters := [x for x in landscape.scale_names if x not in landscape.steady_scales]:
        best = ascent.ascend(laplace_em(ascent, best.point, rng, 20, clusters)[0], rng)
    best = (ascent if approximate else exact).polish(best, rng)
    report: dict[str, Any] = {
        "problems": [] if best.converged else ["The search was still climbing when it stopped."],
        "logp": float(best.value),
        "restart_logp": sorted((float(x.value) for x in summits), reverse=True),
        "scales": method,
        "approximate": approximate,
    }
    if approximate:
        tables = (ascent.table(best.point, rng) for _ in range(3))
        estimates = [landscape.objective(0, table)(best.point)[0] for table in tables]
        report["logp"] = float(np.mean(estimates))
        report["logp_error"] = float(np.std(estimates, ddof=1) / np.sqrt(len(estimates)))
        report["position_error"] = best.wobble
    return landscape.values(best.point), report


def restart(ascent: Ascent, first: np.ndarray, job: tuple[int, np.random.Generator]) -> Summit:
    """One local mode under the scales of `first`, from which attempt 0 carries on."""
    landscape, (attempt, rng) = ascent.landscape, job
    point = landscape.point(landscape.starts.values(attempt, rng)) if attempt else first.copy()
    steady = landscape.indices(*landscape.steady_scales)
    point[steady] = first[steady]
    return ascent.explore(point, rng)
