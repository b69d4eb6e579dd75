"""The hyperparameters' posterior means, from a short run of Langevin dynamics.

Their joint mode with the positions is useless: every node at one point, with variance zero.
"""

from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats

from bayeslpm.components import Role
from bayeslpm.inference.mcmc.chain import Run
from bayeslpm.inference.mcmc.langevin import LangevinSampler
from bayeslpm.inference.mcmc.langevin_warmup import LangevinWarmup
from bayeslpm.inference.mcmc.rounds import natural
from bayeslpm.inference.mcmc.runner import Runner
from bayeslpm.inference.results import tidy
from bayeslpm.inference.target import Target
from bayeslpm.runtime.interrupts import checkpoint
from bayeslpm.runtime.limits import WORKING_VALUES

_TUNE, _FIRST_DRAWS = 20, 10  # Enough where the data are strong. Elsewhere the run doubles.
_MOST_DRAWS, _MOST_WORK = 5000, 2e11  # Of one run: the second in dyads, or about five minutes.
_MOST_KEPT = 200  # Of a run. More would be too correlated to sharpen a mean.
# A mean is settled within this share of its posterior sd or, if that is more, of itself.
_SDS, _SHARE = 0.3, 0.015
_MOST_NODES_SMOOTHED = 20_000  # Past this, finding the slow modes takes longer than the run.


@dataclass(frozen=True)
class Means:
    """A `point` that has the means, and the names of any that had not settled."""

    point: np.ndarray
    unsettled: list[str]


def posterior_means(search: Target, mode: np.ndarray, rng: np.random.Generator) -> Means:
    """Runs double in length, until one agrees with the last and its own error is small."""
    posterior, names = search.posterior, search.hyperparameter_names
    # A search's vector differs from a sampler's only under a bounded law.
    target = Target(posterior, closed=False) if posterior.law.bounded else search
    start = _inside(search, target, mode) if posterior.law.bounded else mode
    runner = Runner(LangevinSampler(target, jumping=False))
    smooth = target.n <= _MOST_NODES_SMOOTHED
    warmup = LangevinWarmup.from_modes(runner, [start], _TUNE, 0.8, rng, smooth=smooth)
    kept = int(np.clip(WORKING_VALUES // target.density.size, _FIRST_DRAWS, _MOST_KEPT))
    watched = [x for x in names if not (posterior.block(x).moves or posterior.block(x).spare)]
    length, before = _FIRST_DRAWS, dict.fromkeys(watched, np.array(np.inf))
    while True:
        runner.run(Run(warmup.rungs, length, -(-length // kept)), warmup.chains)
        checkpoint()
        draws = tidy(posterior, natural(target, warmup.chains[0].points))
        unsettled = [x for x in watched if not _is_settled(draws[x], before[x])]
        length, before = 2 * length, {x: draws[x].mean(axis=0) for x in watched}
        work = 2 * warmup.chains[0].gradients * warmup.gradient_cost
        if (
            not unsettled
            or length > _MOST_DRAWS
            or (work > _MOST_WORK and length > 4 * _FIRST_DRAWS)
        ):
            break
        warmup.learn(coordinates=length > 2 * _FIRST_DRAWS)

    values = search.values(mode) | before
    if search.switching_names:  # They belong to the frame and the labels of their own layout.
        motion = posterior.space.align(draws[posterior.law.name])
        for name in [*posterior.names(Role.NODE), *names]:
            moves = posterior.block(name).moves
            values[name] = (motion(draws[name]) if moves else draws[name]).mean(axis=0)
    point, new = mode.copy(), search.point(values)
    changed = slice(None) if search.switching_names else search.hyperparameters
    point[changed] = new[changed]
    return Means(point, unsettled)


def _is_settled(draws: np.ndarray, before: np.ndarray) -> bool:
    mean, series = draws.mean(axis=0), np.moveaxis(draws, 0, -1)[..., None, :]
    allowed = np.maximum(_SDS * draws.std(axis=0), _SHARE * np.abs(mean))
    with np.errstate(all="ignore"):
        error = np.nan_to_num(array_stats.mcse(series))
    return bool(np.all((np.abs(mean - before) <= allowed) & (error <= allowed / 2)))


def _inside(search: Target, target: Target, mode: np.ndarray) -> np.ndarray:
    """A mode may touch the region's boundary, which no draw can."""
    values, name = search.values(mode), search.posterior.law.name
    centre = values[name].mean(axis=0)
    return target.point(values | {name: centre + (1 - 1 / target.n) * (values[name] - centre)})
