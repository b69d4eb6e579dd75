"""What a run with frozen settings gives: its draws, the verdict on them, and its record."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslpm.inference.diagnostics import Diagnosis
from bayeslpm.inference.mcmc.chain import Chain, Run
from bayeslpm.inference.mcmc.jumps import ACCEPTED, TRIED
from bayeslpm.inference.mcmc.nuts import Transition
from bayeslpm.inference.results import judge, longest_block, tidy
from bayeslpm.inference.target import Target
from bayeslpm.priors import Values


@dataclass(frozen=True)
class Round:
    """`draws` and `statistics` run through each chain in turn."""

    draws: Values
    statistics: Values
    chains: int
    diagnosis: Diagnosis
    report: dict[str, Any]


def collect(target: Target, run: Run, chains: list[Chain]) -> Round:
    """The `run` that the `chains` made last, or as much of it as chains of equal length hold."""
    chosen, length = longest_block([len(x.points) for x in chains])
    chains = [chains[k] for k in chosen]
    columns = zip(*(x for chain in chains for x in chain.transitions[:length]), strict=True)
    statistics = dict(zip(Transition._fields, map(np.array, columns), strict=True))
    points = np.array([x for chain in chains for x in chain.points[:length]])
    draws = tidy(target.posterior, target.density.to_draws(points))
    divergences = sum(x.divergences for x in chains)
    share = divergences / sum(x.draws for x in chains)
    jumps = [x.jump_counts[0] for x in chains if x.jump_counts]
    report = {
        "draws": min(x.draws for x in chains),
        "draws_kept": length,
        "thinning": run.thinning,
        "divergences": divergences,
        "jumps_tried": int(sum(x[TRIED].sum() for x in jumps)),
        "jumps_accepted": int(sum(x[ACCEPTED].sum() for x in jumps)),
        "inverse_temperatures": [x.power for x in run.rungs],
        "round_trips": [x.replicas.round_trips for x in chains],
    }
    diagnosis = judge(target.posterior, draws, statistics["lp"], len(chains), share)
    return Round(draws, statistics, len(chains), diagnosis, report)
