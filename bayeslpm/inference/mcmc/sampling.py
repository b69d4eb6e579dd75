"""`Model.sample`: from dispersed starts to aligned draws and their verdict."""

from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from bayeslpm.inference.mcmc.chain import Sampler
from bayeslpm.inference.mcmc.chain_starts import chain_starts
from bayeslpm.inference.mcmc.escalation import MOST_KEPT, Escalation
from bayeslpm.inference.mcmc.rounds import Round
from bayeslpm.inference.mcmc.runner import Runner, progress_bar
from bayeslpm.inference.mcmc.warmup import TUNE, Warmup
from bayeslpm.inference.posterior import Posterior
from bayeslpm.inference.results import as_tree
from bayeslpm.inference.target import MOST_DYADS, Target
from bayeslpm.inference.trust import verdict
from bayeslpm.runtime.interrupts import interruptible
from bayeslpm.runtime.limits import require_count, require_memory


@dataclass(frozen=True)
class Plan:
    """The options of `Model.sample`."""

    draws: int | None
    tune: int | None
    chains: int
    max_draws: int | None
    target_accept: float
    tempering: bool | None

    def __post_init__(self) -> None:
        for name in ("draws", "tune", "chains", "max_draws"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name))
        if not (self.tempering is None or isinstance(self.tempering, bool)):
            raise TypeError(f"`tempering` must be True, False or None; got {self.tempering!r}.")
        if not 0 < self.target_accept < 1:
            raise ValueError(f"`target_accept` must lie between 0 and 1; got {self.target_accept}.")


def sample_posterior(
    posterior: Posterior,
    plan: Plan,
    rng: np.random.Generator,
    progressbar: bool,
    executor: Executor | None,
) -> tuple[xr.DataTree, dict[str, Any]]:
    """The aligned draws and a report on them. After Ctrl-C, those that were finished."""
    _refuse_if_too_large(posterior, plan)
    escalation = None
    try:
        with interruptible(), progress_bar() if progressbar else nullcontext() as bar:
            runner = Runner(Sampler(Target(posterior, closed=False)), executor, bar)
            modes, searches = chain_starts(runner, plan.chains, rng)
            warmup = Warmup.from_modes(runner, modes, plan.tune or TUNE, plan.target_accept, rng)
            escalation = Escalation(warmup, plan.draws, plan.max_draws, plan.tempering)
            return _finished(
                posterior, escalation.sample(), escalation.report | {"searches": searches}
            )
    except KeyboardInterrupt:
        pass
    with interruptible():
        if escalation is None or (result := escalation.salvage()) is None:
            raise KeyboardInterrupt("Sampling was stopped before any draw was finished.")
        result.diagnosis.problems.insert(0, "Sampling was interrupted; finished draws are kept.")
        result.report["interrupted"] = True
        return _finished(posterior, result, escalation.report | {"searches": searches})


def _finished(
    posterior: Posterior, result: Round, effort: dict[str, Any]
) -> tuple[xr.DataTree, dict[str, Any]]:
    tree = as_tree(posterior, result.draws, result.chains, result.statistics)
    report = verdict(posterior, result.draws, result.chains, result.diagnosis)
    return tree, report | result.report | effort


def _refuse_if_too_large(posterior: Posterior, plan: Plan) -> None:
    likelihood, network = posterior.likelihood, posterior.likelihood.network
    if network.n_dyads > MOST_DYADS:
        raise ValueError(
            f"NUTS takes at most {MOST_DYADS:,} dyads, and this network has {network.n_dyads:,}. "
            "Use find_map(), and its approximate_uncertainty()."
        )
    values = network.n_nodes * (likelihood.dim + len(likelihood.effects))
    size = 40 * values * plan.chains * (plan.draws or MOST_KEPT)
    size += 8 * min(network.n_nodes**2, 2 * MOST_DYADS)  # For finding the groups that jump.
    require_memory(size, "Storing the draws", "Ask for fewer `draws`, or use find_map().")
