"""Walking chains along a ladder in warm-up: to fill its rungs, or to leave a mode of little mass.

A chain cools a hot replica down the ladder, which is annealed importance sampling (Neal 2001). That
path replaces its present one with the ratio of their weights, which estimate the mass of their
modes. No chain sees another's state or weight.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayeslpm.inference.mcmc.chain import Chain, Run, Rung, Sampler, advance
from bayeslpm.inference.mcmc.chain_starts import ATTEMPTS
from bayeslpm.inference.mcmc.ladder import Ladder
from bayeslpm.inference.mcmc.tempering import Replicas
from bayeslpm.inference.mcmc.warmup import Warmup
from bayeslpm.runtime.interrupts import checkpoint

_PATH_DRAWS = 200  # Gives a log weight an sd of a tenth of the number of rungs.


@dataclass(frozen=True)
class _Path:
    """A point on each rung, coldest first, and the `gradients` that the chain's last walk took."""

    points: np.ndarray
    log_weight: float
    rng: np.random.Generator
    gradients: int


@dataclass
class Annealer:
    """Counts the `runs` of annealing that each chain has made."""

    warmup: Warmup
    runs: int = 0

    @cached_property
    def _ladder(self) -> Ladder:
        return Ladder(self.warmup)

    def equalise(self) -> bool:
        """Anneal while the chains' log-likelihoods differ, until two runs in a row move no chain.

        Says whether any has moved.
        """
        warmup = self.warmup
        if not warmup.unequal or self.runs == ATTEMPTS:
            return False
        rungs = self._ladder.until_mixed()
        paths = self._walk("Heating", partial(_heated, rungs), warmup.chains)
        moves: list[bool] = []
        while warmup.unequal and self.runs < ATTEMPTS and moves[-2:] != [False, False]:
            self.runs += 1  # Slower cooling leaves fewer defects.
            job = partial(_annealed, rungs, self.runs * _PATH_DRAWS)
            before, paths = paths, self._walk("Annealing", job, paths)
            moves.append([x.log_weight for x in before] != [x.log_weight for x in paths])
            chains = [Chain(Replicas.at(x.points[:1]), x.rng) for x in paths]
            warmup.restart(chains, warmup.rungs[:1])
            # On an executor, the generator that has moved on is the chain's copy.
            paths = [replace(x, rng=own.rng) for x, own in zip(paths, chains, strict=True)]
        warmup.learn()
        warmup.settle()
        return any(moves)

    def temper(self, power: float | None = None) -> bool:
        """Give the chains rungs down to `power`, or to where they mix. Says if that is more."""
        warmup = self.warmup
        rungs = self._ladder.down_to(power) if power else self._ladder.until_mixed()
        hotter = [x for x in rungs if x.power < warmup.rungs[-1].power]
        if not hotter:
            return False
        paths = self._walk("Heating", partial(_heated, warmup.rungs[-1:] + hotter), warmup.chains)
        chains = [
            Chain(Replicas.at(np.r_[chain.replicas.points, path.points[1:]]), path.rng)
            for chain, path in zip(warmup.chains, paths, strict=True)
        ]
        warmup.restart(chains, warmup.rungs + hotter, share=1)
        warmup.learn()
        warmup.settle()
        return True

    def _walk(self, task: str, job: Callable[..., _Path], starts: list[Any]) -> list[_Path]:
        runner = self.warmup.runner
        paths = runner.map(task, partial(job, runner.sampler), starts)
        runner.gradients += sum(x.gradients for x in paths)
        return paths


def _heated(rungs: Sequence[Rung], sampler: Sampler, chain: Chain) -> _Path:
    """The path that leads up from the chain's hottest state."""
    return _along(sampler, rungs, _PATH_DRAWS, chain.replicas.points[-1], chain.rng)


def _annealed(rungs: Sequence[Rung], draws: int, sampler: Sampler, path: _Path) -> _Path:
    """`path`, or a fresh one of that many `draws`. The hottest replica moves on either way."""
    hot = Chain(Replicas.at(path.points[-1:]), path.rng)
    hot = advance(sampler, Run(rungs[-1:], draws // 4), None, hot)
    fresh = _along(sampler, rungs[::-1], draws, hot.replicas.points[0], path.rng)
    gradients = hot.gradients + fresh.gradients
    if fresh.log_weight - path.log_weight > -path.rng.exponential():
        return replace(fresh, points=fresh.points[::-1], gradients=gradients)
    return replace(path, points=np.r_[path.points[:-1], fresh.points[:1]], gradients=gradients)


def _along(
    sampler: Sampler, rungs: Sequence[Rung], draws: int, start: np.ndarray, rng: np.random.Generator
) -> _Path:
    chain, points, log_likelihoods, gradients = Chain(Replicas.at(start[None]), rng), [], [], 0
    for rung in rungs:
        chain = advance(sampler, Run([rung], -(-draws // len(rungs))), None, chain)
        checkpoint()
        points.append(chain.replicas.points[0])
        log_likelihoods.append(np.mean(chain.log_likelihoods))
        gradients += chain.gradients
    powers = np.array([x.power for x in rungs])
    log_weight = np.trapezoid(log_likelihoods, powers) * np.sign(powers[-1] - powers[0])
    return _Path(np.array(points), log_weight, rng, gradients)
