"""The search for the posterior mode: hyperparameters first, then restarts, then a polish."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayeslpm.inference.optimise.optimiser import (
    RANKING_TOLERANCE,
    ROUND,
    Optimiser,
    SampledOptimiser,
    highest,
    is_multimodal,
    relaxed,
    sampling_pays,
)
from bayeslpm.inference.optimise.posterior_means import Means, posterior_means
from bayeslpm.inference.optimise.tuning import can_tune, laplace_em, tuned
from bayeslpm.inference.posterior import Posterior
from bayeslpm.inference.target import Target
from bayeslpm.likelihood.sampled_pairs import APPROXIMABLE, can_approximate
from bayeslpm.priors import Values
from bayeslpm.runtime.limits import require_count, require_memory
from bayeslpm.runtime.parallel import run_jobs

LARGEST_EXACT = 20_000_000  # Dyads. A polish on all of them then takes about a minute.
TUNED = "held-out ties"


@dataclass(frozen=True)
class Search:
    """The options of `Model.find_map`."""

    restarts: int | None
    start: np.ndarray | None
    approximate: bool | None
    max_iterations: int
    variances: str = "posterior"

    def __post_init__(self) -> None:
        if self.variances not in ("posterior", "predictive"):
            raise ValueError(
                f'`variances` must be "posterior" or "predictive"; got {self.variances!r}.'
            )


def find_mode(
    posterior: Posterior, search: Search, rng: np.random.Generator, executor: Executor | None
) -> tuple[Values, dict[str, Any]]:
    """The natural values of the best point found, and a report on the search."""
    restarts, start, approximate, max_iterations, variances = vars(search).values()
    likelihood, network, n_dyads = posterior.likelihood, posterior.sites, posterior.n_dyads
    require_count("max_iterations", max_iterations)
    sampled_search, approximable = approximate, can_approximate(likelihood)
    if approximate is None:
        sampled_search = sampling_pays(posterior)
        approximate = sampled_search and n_dyads > LARGEST_EXACT
    if approximate and not approximable:
        raise ValueError(f"`approximate` needs {APPROXIMABLE}.")
    size = 800 * network.n_nodes * likelihood.dim + network.n_edges * (400 if approximate else 80)
    require_memory(size, "The point estimate", "Use fewer dimensions or a part of the network.")
    if variances == "predictive" and len(posterior.likelihoods) > 1:
        raise ValueError('variances="predictive" is for one network; leave it out for several.')
    target = Target(posterior, closed=True)
    if restarts is None:
        restarts = 8 if n_dyads < 2e5 else 4 if n_dyads < 3e6 else 2
        unimodal = sampled_search and not target.can_fold
        restarts = 1 if approximate or unimodal or start is not None else restarts
    jobs = list(enumerate(rng.spawn(require_count("restarts", restarts))))
    exact = Optimiser(target, target.tables, max_iterations)
    optimiser = SampledOptimiser(target, exact.tables, exact.budget) if sampled_search else exact
    # Restarts need only be ranked; the best is polished below.
    rough = replace(optimiser, tolerance=RANKING_TOLERANCE)
    first, means = target.point(target.starts.values(0, rng, start)), None
    scales = "posterior mean" if len(target.hyperparameters) else "fixed"
    if scales != "fixed" and variances == "predictive" and can_tune(target):
        first, scales = tuned(optimiser, first, rng), TUNED
    elif scales != "fixed":
        brief = replace(rough, budget=min(max_iterations, 3 * ROUND))
        mode = relaxed(brief, target.values(first)[posterior.law.name], rng)
        first = (means := posterior_means(target, mode, rng)).point
    modes = run_jobs(
        partial(rough.restart, first), jobs, executor, threads=target.searches_side_by_side
    )
    best = highest(modes)
    if not sampled_search and is_multimodal(modes):
        best = exact.reflect(best, rng)
    # The means were taken in the first start's mode, under the labels of its clusters.
    switching = target.switching_names
    if means and (switching or best.value - modes[0].value > np.sqrt(2 * target.density.size)):
        best = optimiser.ascend((means := posterior_means(target, best.point, rng)).point, rng)
    elif switching:
        best = optimiser.ascend(laplace_em(optimiser, best.point, rng, 20, switching), rng)
    best = (optimiser if approximate else exact).polish(best, rng)
    report: dict[str, Any] = {
        "problems": _problems(best.converged, means),
        "logp": float(best.value),
        "restart_logp": sorted((float(x.value) for x in modes), reverse=True),
        "scales": scales,
        "approximate": approximate,
    }
    if approximate:
        tables = (optimiser.tables_at(best.point, rng) for _ in range(3))
        estimates = [target.objective(0, table)(best.point)[0] for table in tables]
        report["logp"] = float(np.mean(estimates))
        report["logp_error"] = float(np.std(estimates, ddof=1) / np.sqrt(len(estimates)))
        report["position_error"] = best.position_error
    return target.values(best.point), report


def _problems(converged: bool, means: Means | None) -> list[str]:
    problems = [] if converged else ["The search was still improving when it stopped."]
    if means and means.unsettled:
        problems.append(
            f"The posterior mean of {', '.join(means.unsettled)} had not settled. Give it a number "
            "or a tighter prior, or use sample()."
        )
    return problems
