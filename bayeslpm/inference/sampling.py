"""Running chains side by side, and for longer until they agree."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from bayeslpm.inference.chain import WARM_UP, Watcher, run_nuts, warm_up
from bayeslpm.inference.chain_starts import chain_starts
from bayeslpm.inference.diagnostics import Diagnosis, diagnose
from bayeslpm.inference.landscape import Landscape
from bayeslpm.inference.posterior import Posterior
from bayeslpm.inference.results import by_chain, tidy, watched_scalars
from bayeslpm.limits import require_count, require_memory
from bayeslpm.parallel import run_jobs
from bayeslpm.priors import Values

MOST_DYADS = 200_000_000
FIRST_DRAWS, MOST_KEPT = 1000, 2000
# The default budget, in evaluations of one dyad: about ten minutes of one core.
_DYAD_BUDGET = 2e11
_VALUES_IN_A_STRETCH = 20_000_000


@dataclass(frozen=True)
class Plan:
    """`draws` of None means: until the diagnostics pass, or `max_draws` are spent."""

    draws: int | None
    tune: int
    chains: int
    max_draws: int | None
    target_accept: float

    def __post_init__(self) -> None:
        for name in ("draws", "tune", "chains", "max_draws"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name))
        if not 0 < self.target_accept < 1:
            raise ValueError(f"`target_accept` must lie between 0 and 1; got {self.target_accept}.")


@dataclass
class Chain:
    """`kept` holds every `thinning`-th draw's vector and statistics."""

    point: np.ndarray
    rng: np.random.Generator
    kept: dict[str, np.ndarray] = field(default_factory=dict)
    thinning: int = 1
    draws: int = 0
    steps: int = 0
    divergences: int = 0

    def record(self, stretch: Values) -> None:
        first = -self.draws % self.thinning
        for name, x in stretch.items():
            self.kept[name] = np.concatenate(
                [self.kept.get(name, x[:0]), x[first :: self.thinning]]
            )
        self.draws += len(stretch["point"])
        self.steps += int(stretch["n_steps"].sum())
        self.divergences += int(stretch["diverging"].sum())

    def thin(self) -> None:
        self.kept, self.thinning = (
            {name: x[::2] for name, x in self.kept.items()},
            2 * self.thinning,
        )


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
    chains = list(map(Chain, starts, rng.spawn(plan.chains)))
    max_draws = plan.draws or plan.max_draws or 64 * FIRST_DRAWS
    goal, target_accept = plan.draws or min(FIRST_DRAWS, max_draws), plan.target_accept
    while True:
        with _watching(plan, chains, goal, progressbar and executor is None) as watcher:
            job = partial(
                _advance, landscape, plan.tune, goal, target_accept, None if executor else watcher
            )
            try:
                chains = run_jobs(job, chains, executor, stop=watcher.stop)
            except KeyboardInterrupt:
                return _interrupted(landscape, chains)
        result = _collect(landscape, chains)
        work = sum(chain.steps for chain in chains) * posterior.likelihood.network.n_dyads
        spent = goal >= max_draws or (plan.max_draws is None and 2 * work > _DYAD_BUDGET)
        if spent or plan.chains == 1 or not result.diagnosis.problems:
            return result
        if result.diagnosis.divergent:
            target_accept = min(0.99, 1 - (1 - target_accept) / 3)
        goal = min(2 * goal, max_draws)
        while goal > MOST_KEPT * chains[0].thinning:
            for chain in chains:
                chain.thin()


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
def _watching(plan: Plan, chains: list[Chain], goal: int, shown: bool) -> Iterator[Watcher]:
    warming = WARM_UP * (not chains[0].draws)
    total = len(chains) * (goal - chains[0].draws + plan.tune + warming)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), disable=not shown) as progress:
        task = progress.add_task(f"Sampling {len(chains)} chains to {goal:,} draws", total=total)
        yield Watcher(partial(progress.advance, task))
        progress.update(task, completed=total)


def _advance(
    landscape: Landscape,
    tune: int,
    goal: int,
    target_accept: float,
    watcher: Watcher | None,
    chain: Chain,
) -> Chain:
    watcher = watcher or Watcher()
    if not chain.draws and not watcher.stop.is_set():
        chain.point = warm_up(landscape, chain.point, chain.rng, watcher)
    while chain.draws < goal and not watcher.stop.is_set():
        draws = min(goal - chain.draws, max(FIRST_DRAWS, _VALUES_IN_A_STRETCH // len(chain.point)))
        stretch = run_nuts(landscape, chain.point, tune, draws, target_accept, chain.rng, watcher)
        chain.record(stretch)
        chain.point = stretch["point"][-1] if len(stretch["point"]) else chain.point
    return chain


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
    signs = None
    if not likelihood.link.translates:
        signs = np.repeat([1.0, -1.0], likelihood.link.signature(likelihood.dim))
    diagnosis = diagnose(likelihood.network, chained, watched, divergences / total, signs)
    report = {
        "draws": total // len(chains),
        "thinning": chains[0].thinning,
        "divergences": divergences,
    }
    return Sampled(draws, statistics, len(chains), diagnosis, report)
