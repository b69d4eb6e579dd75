"""Running chains side by side, and for longer until they agree."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from bayeslpm.inference.chain import PILOT_DRAWS, Chain, Plan, advance, pilot
from bayeslpm.inference.chain_starts import chain_starts
from bayeslpm.inference.diagnostics import Diagnosis, diagnose
from bayeslpm.inference.jumps import find_jumps
from bayeslpm.inference.landscape import Landscape
from bayeslpm.inference.nuts import Watcher
from bayeslpm.inference.posterior import Posterior
from bayeslpm.inference.results import by_chain, tidy, watched_scalars
from bayeslpm.limits import require_memory
from bayeslpm.parallel import run_jobs
from bayeslpm.priors import Values

MOST_DYADS = 200_000_000
FIRST_DRAWS, MOST_KEPT = 1000, 2000
# The default budget, in evaluations of one dyad: about 40 minutes of one core.
_DYAD_BUDGET = 1e12
_DRAWS_TO_A_TRY, _MOST_JUMPING_SHARE = 5, 0.06
_PATIENT_NODE_DRAWS, _STUCK_RHAT = 300_000, 1.15


@dataclass(frozen=True)
class Sampled:
    """`draws` and `statistics` run through each chain in turn."""

    draws: Values
    statistics: Values
    chains: int
    diagnosis: Diagnosis
    report: dict[str, Any]


def sample_posterior(
    posterior: Posterior,
    plan: Plan,
    rng: np.random.Generator,
    progressbar: bool,
    executor: Executor | None,
) -> Sampled:
    _refuse_if_too_large(posterior, plan)
    waiting = "Finding starting points; a new kind of model is compiled first"
    with Console(stderr=True).status(waiting) if progressbar else nullcontext():
        landscape = Landscape(posterior, closed=False)
        starts = chain_starts(landscape, plan.chains, rng, executor)
    max_draws = plan.draws or plan.max_draws or 64 * FIRST_DRAWS
    goal = plan.draws or min(FIRST_DRAWS, max_draws)
    chains = list(map(Chain, starts, rng.spawn(plan.chains)))
    watching = partial(_watching, shown=progressbar and executor is None)
    with watching("Warming up", plan.chains * PILOT_DRAWS) as watcher:
        warm = partial(pilot, landscape, None if executor else watcher)
        chains, pilots = map(
            list, zip(*run_jobs(warm, chains, executor, watcher.stop), strict=True)
        )
        tries = int(_first_effort(landscape.n) * min(goal, FIRST_DRAWS)) // _DRAWS_TO_A_TRY
        jumps = find_jumps(landscape, np.array(pilots), tries, [], rng)
    if len(jumps) > _MOST_JUMPING_SHARE * landscape.n:
        jumps = {}  # Weak structure, which NUTS crosses for less. Stuck nodes get theirs later.
    while True:
        total = plan.chains * (goal - chains[0].draws)
        with watching(f"Sampling {plan.chains} chains to {goal:,} draws", total) as watcher:
            job = partial(advance, landscape, plan, jumps, goal, None if executor else watcher)
            try:
                chains = run_jobs(job, chains, executor, watcher.stop)
            except KeyboardInterrupt:
                return _interrupted(landscape, chains)
        result = _collect(landscape, chains)
        work = sum(chain.steps for chain in chains) * posterior.likelihood.network.n_dyads
        spent = goal >= max_draws or (plan.max_draws is None and 2 * work > _DYAD_BUDGET)
        if spent or plan.chains == 1 or not result.diagnosis.problems:
            return result
        if result.diagnosis.divergent:
            plan = replace(plan, target_accept=min(0.99, 1 - (1 - plan.target_accept) / 3))
        if suspects := _suspects(result.diagnosis, goal):
            points = np.array([chain.kept["point"] for chain in chains])
            found = find_jumps(landscape, points, goal // _DRAWS_TO_A_TRY, suspects, rng)
            for group, planes in found.items():
                jumps[group] = np.concatenate([jumps.get(group, planes[:0]), planes])
        goal = min(2 * goal, max_draws)
        while goal > MOST_KEPT * chains[0].thinning:
            for chain in chains:
                chain.thin()


def _first_effort(n: int) -> float:
    """The crowds that trap a node grow with the network, but so does the survey's cost."""
    return float(np.clip(n / 50, 1, 4)) if n <= 400 else 1.0


def _suspects(diagnosis: Diagnosis, draws: int) -> list[int]:
    """The nodes to find jumps for. In a small network, a few more draws are the cheaper cure."""
    n = len(diagnosis.node_rhat)
    patient = n * draws < _PATIENT_NODE_DRAWS
    stuck = [i for i in diagnosis.unstable if not patient or diagnosis.node_rhat[i] > _STUCK_RHAT]
    return stuck[: max(2, n // 50)]  # More would cost more than NUTS itself.


def _refuse_if_too_large(posterior: Posterior, plan: Plan) -> None:
    likelihood, network = posterior.likelihood, posterior.likelihood.network
    if network.n_dyads > MOST_DYADS:
        raise ValueError(
            f"NUTS takes at most {MOST_DYADS:,} dyads, and this network has {network.n_dyads:,}. "
            "Use find_map(), and its approximate_uncertainty()."
        )
    values = network.n_nodes * (likelihood.dim + len(likelihood.effects))
    size = 40 * values * plan.chains * (plan.draws or MOST_KEPT)
    require_memory(size, "Storing the draws", "Ask for fewer `draws`, or use find_map().")


@contextmanager
def _watching(task_name: str, total: int, shown: bool) -> Iterator[Watcher]:
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), disable=not shown) as progress:
        task = progress.add_task(task_name, total=total)
        yield Watcher(partial(progress.advance, task))
        progress.update(task, completed=total)


def _interrupted(landscape: Landscape, chains: list[Chain]) -> Sampled:
    started = [chain for chain in chains if chain.draws]
    if not started:
        raise KeyboardInterrupt("Sampling was stopped before any draw was finished.")
    result = _collect(landscape, started)
    result.diagnosis.problems.insert(0, "Sampling was interrupted; only finished draws are kept.")
    result.report["interrupted"] = True
    return result


def _collect(landscape: Landscape, chains: list[Chain]) -> Sampled:
    posterior, likelihood = landscape.posterior, landscape.likelihood
    length = min(len(chain.kept["point"]) for chain in chains)
    statistics = {
        name: np.concatenate([chain.kept[name][:length] for chain in chains])
        for name in chains[0].kept
    }
    points = statistics.pop("point")
    draws = tidy(posterior, landscape.density.to_draws(points))
    chained = by_chain(draws, len(chains))
    watched = watched_scalars(posterior, chained)
    watched["the log density"] = statistics["logp"].reshape(len(chains), -1)
    total = sum(chain.draws for chain in chains)
    divergences = sum(chain.divergences for chain in chains)
    diagnosis = diagnose(
        likelihood.network, chained, watched, divergences / total, likelihood.signs
    )
    report = {
        "draws": total // len(chains),
        "thinning": chains[0].thinning,
        "divergences": divergences,
    }
    return Sampled(draws, statistics, len(chains), diagnosis, report)
