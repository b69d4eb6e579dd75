"""Where chains begin: each at a mode that it has found for itself."""

from concurrent.futures import Executor
from functools import partial

import numpy as np

from bayeslpm.inference.optimise.hyperparameters import laplace_em
from bayeslpm.inference.optimise.optimiser import Mode, Optimiser, highest, is_multimodal
from bayeslpm.inference.optimise.search import restart
from bayeslpm.inference.target import Target
from bayeslpm.runtime.parallel import run_jobs

# A mode this far below another holds next to no probability, yet NUTS may never leave it.
_NEGLIGIBLE_MODE = 10
_MOST_SEARCHES = 5


def chain_starts(
    target: Target, chains: int, rng: np.random.Generator, executor: Executor | None
) -> list[np.ndarray]:
    """Chains share nothing but hyperparameters. One that lags far behind searches again."""
    optimiser = Optimiser(target, target.tables, 200)
    first = target.point(target.starts.values(0, rng))
    if len(target.hyperparameters):
        learnt, _ = laplace_em(optimiser, first, rng, 4)
        invariant = target.invariant
        first[invariant] = np.maximum(first, learnt)[
            invariant
        ]  # EM may collapse; it seldom inflates.
    modes, lagging = [Mode(first, -np.inf, False)] * chains, list(range(chains))
    unimodal = target.posterior.space.metric and not target.can_fold
    for _ in range(1 if unimodal else _MOST_SEARCHES):
        jobs = zip(lagging, rng.spawn(len(lagging)), strict=True)
        found = run_jobs(
            partial(_search, optimiser, first), jobs, executor, threads=target.searches_side_by_side
        )
        for chain, mode in zip(lagging, found, strict=True):
            modes[chain] = highest([modes[chain], mode])
        floor = highest(modes).value - _NEGLIGIBLE_MODE
        if not (lagging := [k for k, mode in enumerate(modes) if mode.value < floor]):
            break
    return [mode.point for mode in modes]


def _search(optimiser: Optimiser, first: np.ndarray, job: tuple[int, np.random.Generator]) -> Mode:
    chain, rng = job
    modes = [restart(optimiser, first, (attempt, rng)) for attempt in (2, 2 * chain + 1)]
    return optimiser.reflect(highest(modes), rng) if is_multimodal(modes) else highest(modes)
