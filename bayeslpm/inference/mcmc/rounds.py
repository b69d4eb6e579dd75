"""What a run with frozen settings gives: its draws, the verdict on them, and its record."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslpm.components import Role
from bayeslpm.inference.diagnostics import FEWEST_DRAWS, Diagnosis
from bayeslpm.inference.mcmc.bias import measure_bias, within_levels
from bayeslpm.inference.mcmc.chain import Chain, Run
from bayeslpm.inference.mcmc.jumps import ACCEPTED, TRIED
from bayeslpm.inference.results import judge, longest_block, tidy
from bayeslpm.inference.target import Target
from bayeslpm.priors import Values
from bayeslpm.runtime.limits import WORKING_VALUES


@dataclass(frozen=True)
class Round:
    """`draws` and `statistics` run through each chain in turn."""

    draws: Values
    statistics: Values
    chains: int
    diagnosis: Diagnosis
    report: dict[str, Any]
    bias: float
    """As a multiple of what the verdict allows."""


def collect(target: Target, run: Run, chains: list[Chain]) -> Round:
    """The `run` that the `chains` made last, or as much of it as chains of equal length hold."""
    chosen, length = longest_block([len(x.points) for x in chains])
    chains = [chains[k] for k in chosen]
    columns = zip(*(x for chain in chains for x in chain.transitions[:length]), strict=True)
    statistics = dict(zip(chains[0].transitions[0]._fields, map(np.array, columns), strict=True))
    draws = tidy(target.posterior, natural(target, [x for c in chains for x in c.points[:length]]))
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
    fine, logp = np.array([x.fine for x in chains]), statistics["lp"]
    if not (0 < fine.sum() < len(fine) and length >= FEWEST_DRAWS):
        diagnosis = judge(target.posterior, draws, logp, len(chains), share)
        return Round(draws, statistics, len(chains), diagnosis, report, 0.0)
    diagnosis = judge(target.posterior, draws, within_levels(logp, fine), len(chains), share)
    if (bias := measure_bias(target.posterior, draws, fine)).problems:
        diagnosis.problems.extend(bias.problems)
        diagnosis.trusted.update(dict.fromkeys(diagnosis.trusted, False))
    return Round(draws, statistics, len(chains), diagnosis, report | bias.report, bias.excess)


def natural(target: Target, points: list[np.ndarray]) -> dict[str, np.ndarray]:
    """The values of every variable. Those by node keep the precision of the `points`."""
    draws, batch = dict[str, np.ndarray](), max(WORKING_VALUES // target.density.size, 1)
    for start in range(0, len(points), batch):
        for name, x in target.density.to_draws(np.array(points[start : start + batch])).items():
            if name not in draws:
                by_node = target.posterior.block(name).role is Role.NODE
                draws[name] = np.empty(
                    (len(points), *x.shape[1:]), points[0].dtype if by_node else float
                )
            draws[name][start : start + batch] = x
    return draws
