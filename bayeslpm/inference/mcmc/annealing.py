"""Heating in warm-up: finding a ladder of rungs, and leaving modes of little mass.

A chain cools a hot replica down the ladder, which is annealed importance sampling (Neal 2001). That
path replaces its present one with the ratio of their weights, which estimate the mass of their
modes (Andrieu et al. 2010). No chain sees another's state or weight.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from bayeslpm.inference.mcmc.chain import Chain, Run, Rung, Sampler, advance
from bayeslpm.inference.mcmc.tempering import Replicas
from bayeslpm.inference.mcmc.warmup import TUNE, Warmup
from bayeslpm.runtime.interrupts import checkpoint

_HEATING = (
    0.75  # The ratio of probed powers. Curvature changes so little that one fit serves between.
)
_COLDEST_PRIOR = 0.02  # Below this power, whatever still fails to mix is the prior's doing.
_HOT_TIME = 15  # In draws: the autocorrelation time at which a rung has forgotten its mode.
_MELTING = 2  # The jump in heat capacity at which a layout melts. It is slow to form again.
_PATH_DRAWS = 200  # Gives a log weight an sd of a tenth of the number of rungs.
_MOST_RUNS = 8  # A mode that takes half of the paths is then missed by one chain in 256.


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
    _ladder: list[Rung] = field(default_factory=list)
    _probe: Warmup | None = None
    _capacity: float = np.inf
    _top: int | None = None
    """The number of rungs to anneal on: up to where the chains agree, or short of melting."""

    def equalise(self) -> bool:
        """Anneal for as long as the chains' log-likelihoods differ. Says whether they did."""
        warmup = self.warmup
        if not warmup.unequal or self.runs == _MOST_RUNS:
            return False
        rungs = self._mixing_ladder()
        paths = self._walk("Heating", partial(_heated, rungs), warmup.chains)
        while warmup.unequal and self.runs < _MOST_RUNS:
            self.runs += 1  # Slower cooling leaves fewer defects.
            paths = self._walk(
                "Annealing", partial(_annealed, rungs, self.runs * _PATH_DRAWS), paths
            )
            warmup.restart(
                [Chain(Replicas.at(x.points[:1]), x.rng) for x in paths], warmup.rungs[:1]
            )
            # On an executor, the generator that has moved on is the chain's copy.
            paths = [
                replace(x, rng=chain.rng) for x, chain in zip(paths, warmup.chains, strict=True)
            ]
        warmup.learn()
        warmup.settle()
        return True

    def temper(self, power: float | None = None) -> bool:
        """Give the chains rungs down to `power`, or else to where they mix. Says if that is more."""
        warmup, power = self.warmup, power or self._mixing_ladder()[-1].power
        while not (self._ladder and self._ladder[-1].power <= power) and self._heat():
            pass
        hotter = [x for x in self._ladder if power <= x.power < warmup.rungs[-1].power]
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

    def _mixing_ladder(self) -> list[Rung]:
        while not self._top and self._heat():
            pass
        return self._ladder[: self._top]

    def _heat(self) -> bool:
        """Lengthen the ladder, if it can be, by probing one hotter power."""
        warmup = self.warmup
        if self._probe is None:
            self._ladder = warmup.rungs[:1]
            self._probe = replace(
                warmup,
                chains=[Chain(x.replicas, x.rng.spawn(1)[0]) for x in warmup.chains],
                tune=TUNE,
            )
        probe, cold = self._probe, self._ladder[-1]
        if cold.power < _COLDEST_PRIOR:
            return False
        before = probe.log_likelihoods.mean()
        probe.restart(probe.chains, [replace(cold, power=_HEATING * cold.power)], share=0.2)
        probe.learn()
        if not probe.unequal:
            probe.settle(share=0.55)
        # The log-likelihood falls by the heat capacity for each unit of temperature.
        capacity = (before - probe.log_likelihoods.mean()) * cold.power / (1 / _HEATING - 1)
        # Its root is their sd at power one, and neighbours an sd apart swap half of the time.
        count = max(1, round(-np.log(_HEATING) * max(capacity, 0) ** 0.5))
        if not self._top and capacity > _MELTING * self._capacity:
            self._top = len(self._ladder)
        self._ladder += [
            replace(cold, power=cold.power * _HEATING ** (k / count)) for k in range(1, count)
        ]
        self._ladder += probe.rungs
        self._capacity = max(
            capacity, probe.log_likelihoods.var(axis=1).mean() * probe.rungs[0].power ** 2
        )
        if not (self._top or probe.unequal) and probe.times.max() <= _HOT_TIME:
            self._top = len(self._ladder)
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
