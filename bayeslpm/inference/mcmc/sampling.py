"""`Model.sample`: from dispersed starts to aligned draws and their verdict."""

from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayeslpm.inference.mcmc.chain import Sampler
from bayeslpm.inference.mcmc.chain_starts import chain_starts, unfolded_starts
from bayeslpm.inference.mcmc.escalation import Escalation
from bayeslpm.inference.mcmc.langevin import LangevinSampler
from bayeslpm.inference.mcmc.langevin_warmup import LANGEVIN_TUNE, LangevinWarmup
from bayeslpm.inference.mcmc.refinement import Refinement
from bayeslpm.inference.mcmc.rounds import Round
from bayeslpm.inference.mcmc.runner import Runner
from bayeslpm.inference.mcmc.warmup import TUNE, Warmup
from bayeslpm.inference.posterior import Posterior
from bayeslpm.inference.results import as_tree
from bayeslpm.inference.target import Target
from bayeslpm.inference.trust import verdict
from bayeslpm.likelihood.sampled_pairs import APPROXIMABLE, can_approximate
from bayeslpm.runtime.interrupts import interruptible
from bayeslpm.runtime.limits import require_count, require_memory, require_share
from bayeslpm.runtime.progress import progress_bar

_MOST_NODES_BY_NUTS = 1000  # By default. Its first round then takes minutes.
_MOST_DYADS = 200_000_000  # If every one is visited. A first round then needs hours on every core.


class _Method(NamedTuple):
    sampler: type[Sampler]
    starts: Callable[[Runner, int, np.random.Generator], tuple[list[np.ndarray], int]]
    warmup: type[Warmup]
    tune: int
    rounds: type[Escalation]


_METHODS = {
    "nuts": _Method(Sampler, chain_starts, Warmup, TUNE, Escalation),
    "langevin": _Method(
        LangevinSampler, unfolded_starts, LangevinWarmup, LANGEVIN_TUNE, Refinement
    ),
}


def choose_method(method: str, posterior: Posterior) -> str:
    """The sampler that `method` stands for. Several networks count as one with all their pairs."""
    if method == "auto":
        pairs = posterior.shape[0] ** 2 * len(posterior.likelihoods)
        return "nuts" if pairs <= _MOST_NODES_BY_NUTS**2 else "langevin"
    if method not in _METHODS:
        raise ValueError(f'`method` must be "auto", "nuts" or "langevin"; got {method!r}.')
    return method


def first_round(method: str) -> int:
    return _METHODS[method].rounds.first_draws


@dataclass(frozen=True)
class Plan:
    """The options of `Model.sample`."""

    method: str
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
        if self.tempering and self.method != "nuts":
            raise ValueError('`tempering` needs exact densities; pass method="nuts" with it.')
        require_share("target_accept", self.target_accept)


def sample_posterior(
    posterior: Posterior,
    plan: Plan,
    rng: np.random.Generator,
    progressbar: bool,
    executor: Executor | None,
) -> tuple[xr.DataTree, dict[str, Any]]:
    """The aligned draws and a report on them. After Ctrl-C, those that were finished."""
    _refuse_if_too_large(posterior, plan)
    method, escalation = _METHODS[plan.method], None
    tune, tempering = plan.tune or method.tune, plan.tempering if plan.method == "nuts" else False
    try:
        with interruptible(), progress_bar() if progressbar else nullcontext() as bar:
            runner = Runner(method.sampler(Target(posterior, closed=False)), executor, bar)
            modes, searches = method.starts(runner, plan.chains, rng)
            warmup = method.warmup.from_modes(runner, modes, tune, plan.target_accept, rng)
            escalation = method.rounds(warmup, plan.draws, plan.max_draws, tempering)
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
    likelihood, (n, dim) = posterior.likelihood, posterior.shape
    tiled = can_approximate(likelihood)
    if posterior.n_dyads > _MOST_DYADS and not (tiled and plan.method == "langevin"):
        remedy = 'method="langevin"' if tiled else APPROXIMABLE
        raise ValueError(
            f"Sampling that visits every pair takes at most {_MOST_DYADS:,} dyads, and this "
            f"network has {posterior.n_dyads:,}. Use {remedy}, or find_map()."
        )
    method = _METHODS[plan.method]
    values = n * (posterior.law.frames * dim + len(likelihood.effects))
    size = 5 * np.dtype(method.sampler.storage).itemsize * values * plan.chains
    size *= plan.draws or method.rounds.most_kept(values)
    require_memory(size, "Storing the draws", "Ask for fewer `draws`, or use find_map().")
