"""Where chains begin: each at a mode that it has found for itself."""

from concurrent.futures import Executor
from functools import partial

import numpy as np

from bayeslpm.inference.ascent import Ascent, Summit, highest, is_rugged
from bayeslpm.inference.landscape import Landscape
from bayeslpm.inference.optimise import restart
from bayeslpm.inference.scales import laplace_em
from bayeslpm.parallel import run_jobs

# A mode this far below another holds next to no probability, yet NUTS may never leave it.
_NEGLIGIBLE_MODE = 10
_MOST_SEARCHES = 5


def chain_starts(
    landscape: Landscape, chains: int, rng: np.random.Generator, executor: Executor | None
) -> list[np.ndarray]:
    """Chains share nothing but the priors' scales. One that lags far behind searches again."""
    ascent = Ascent(landscape, landscape.likelihood.table, 200)
    first = landscape.point(landscape.starts.values(0, rng))
    if len(landscape.scales):
        learnt, _ = laplace_em(ascent, first, rng, 4)
        steady = landscape.indices(*landscape.steady_scales)
        first[steady] = np.maximum(first, learnt)[steady]  # EM may collapse; it seldom inflates.
    summits, lagging = [Summit(first, -np.inf, False)] * chains, list(range(chains))
    roomy = landscape.likelihood.link.translates and not landscape.can_fold
    for _ in range(1 if roomy else _MOST_SEARCHES):
        jobs = zip(lagging, rng.spawn(len(lagging)), strict=True)
        found = run_jobs(
            partial(_search, ascent, first), jobs, executor, threads=landscape.climbs_side_by_side
        )
        for chain, summit in zip(lagging, found, strict=True):
            summits[chain] = highest([summits[chain], summit])
        floor = highest(summits).value - _NEGLIGIBLE_MODE
        if not (lagging := [k for k, summit in enumerate(summits) if summit.value < floor]):
            break
    return [summit.point for summit in summits]


def _search(ascent: Ascent, first: np.ndarray, job: tuple[int, np.random.Generator]) -> Summit:
    chain, rng = job
    summits = [restart(ascent, first, (attempt, rng)) for attempt in (2, 2 * chain + 1)]
    return ascent.reflect(highest(summits), rng) if is_rugged(summits) else highest(summits)
