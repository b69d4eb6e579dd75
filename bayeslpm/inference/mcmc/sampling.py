"""Running chains side by side, and for longer until they agree."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from rich.console import Console
from rich.progress import MofNCompleteColumn
from rich.progress import Progress as ProgressBar

from bayeslpm.inference.diagnostics import Diagnosis
from bayeslpm.inference.mcmc.chain import PILOT_DRAWS, Chain, Plan, advance, pilot
from bayeslpm.inference.mcmc.chain_starts import chain_starts
from bayeslpm.inference.mcmc.jumps import find_jumps
from bayeslpm.inference.mcmc.nuts import Progress
from bayeslpm.inference.posterior import Posterior
from bayeslpm.inference.results import as_tree, judge, longest_block, tidy
from bayeslpm.inference.target import Target
from bayeslpm.priors import Values
from bayeslpm.runtime.interrupts import interruptible
from bayeslpm.runtime.limits import require_memory
from bayeslpm.runtime.parallel import run_jobs, update_each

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

    def finished(self, posterior: Posterior) -> tuple[xr.DataTree, dict[str, Any]]:
        tree = as_tree(posterior, self.draws, self.chains, self.statistics)
        return tree, self.diagnosis.report | self.report


def sample_posterior(
    posterior: Posterior,
    plan: Plan,
    rng: np.random.Generator,
    progressbar: bool,
    executor: Executor | None,
) -> tuple[xr.DataTree, dict[str, Any]]:
    """The aligned draws and a report on them. After Ctrl-C, those that were finished."""
    _refuse_if_too_large(posterior, plan)
    chains: list[Chain] = []
    waiting = "Finding starting points; a new kind of model is compiled first"
    try:
        with interruptible():
            with Console(stderr=True).status(waiting) if progressbar else nullcontext():
                target = Target(posterior, closed=False)
                starts = chain_starts(target, plan.chains, rng, executor)
            chains += map(Chain, starts, rng.spawn(plan.chains))
            return _run(target, chains, plan, rng, progressbar, executor).finished(posterior)
    except KeyboardInterrupt:
        if not any(chain.draws for chain in chains):
            raise KeyboardInterrupt("Sampling was stopped before any draw was finished.") from None
    with interruptible():
        result = _collect(target, [chain for chain in chains if chain.draws])
        result.diagnosis.problems.insert(0, "Sampling was interrupted; finished draws are kept.")
        result.report["interrupted"] = True
        return result.finished(posterior)


def _run(
    target: Target,
    chains: list[Chain],
    plan: Plan,
    rng: np.random.Generator,
    progressbar: bool,
    executor: Executor | None,
) -> Sampled:
    """Advance `chains` in place, so that the caller has them whenever this is interrupted."""
    max_draws = plan.draws or plan.max_draws or 64 * FIRST_DRAWS
    goal = plan.draws or min(FIRST_DRAWS, max_draws)
    watching = partial(_watching, shown=progressbar and executor is None)
    with watching("Warming up", plan.chains * PILOT_DRAWS) as progress:
        warmed = run_jobs(partial(pilot, target, progress), chains, executor, threads=True)
        chains[:], pilots = zip(*warmed, strict=True)
        tries = int(_first_effort(target.n) * min(goal, FIRST_DRAWS)) // _DRAWS_TO_A_TRY
        jumps = find_jumps(target, np.array(pilots), tries, [], rng)
    if len(jumps) > _MOST_JUMPING_SHARE * target.n:
        jumps = {}  # Weak structure, which NUTS crosses for less. Stuck nodes get theirs later.
    while True:
        total = plan.chains * (goal - chains[0].draws)
        with watching(f"Sampling {plan.chains} chains to {goal:,} draws", total) as progress:
            update_each(partial(advance, target, plan, jumps, goal, progress), chains, executor)
        result = _collect(target, chains)
        work = sum(chain.steps for chain in chains) * target.n_dyads
        spent = goal >= max_draws or (plan.max_draws is None and 2 * work > _DYAD_BUDGET)
        if spent or plan.chains == 1 or not result.diagnosis.problems:
            return result
        if result.diagnosis.divergent:
            plan = replace(plan, target_accept=min(0.99, 1 - (1 - plan.target_accept) / 3))
        if suspects := _suspects(result.diagnosis, goal):
            points = np.array([chain.kept["point"] for chain in chains])
            found = find_jumps(target, points, goal // _DRAWS_TO_A_TRY, suspects, rng)
            for group, planes in found.items():
                jumps[group] = np.concatenate([jumps.get(group, planes[:0]), planes])
        goal = min(2 * goal, max_draws)
        while goal > MOST_KEPT * chains[0].thinning:
            chains[:] = [chain.thinned() for chain in chains]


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
def _watching(task_name: str, total: int, shown: bool) -> Iterator[Progress]:
    if not shown:
        yield None
        return
    columns = *ProgressBar.get_default_columns(), MofNCompleteColumn()
    with ProgressBar(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task(task_name, total=total)
        yield partial(bar.advance, task)
        bar.update(task, completed=total)


def _collect(target: Target, chains: list[Chain]) -> Sampled:
    chosen, length = longest_block([len(chain.kept["point"]) for chain in chains])
    chains = [chains[k] for k in chosen]
    statistics = {
        name: np.concatenate([chain.kept[name][:length] for chain in chains])
        for name in chains[0].kept
    }
    draws = tidy(target.posterior, target.density.to_draws(statistics.pop("point")))
    divergences = sum(chain.divergences for chain in chains)
    share = divergences / sum(chain.draws for chain in chains)
    diagnosis = judge(target.posterior, draws, statistics["logp"], len(chains), share)
    report = {
        "draws": min(chain.draws for chain in chains),
        "thinning": chains[0].thinning,
        "divergences": divergences,
    }
    return Sampled(draws, statistics, len(chains), diagnosis, report)
