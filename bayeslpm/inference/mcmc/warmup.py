"""Fitting the rungs' settings to the chains' draws: coordinates, step sizes, jumps and spacing.

The chains pool what they learn about settings, and never their states.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from bayeslpm.inference.curvature import fastest_precision, node_precision
from bayeslpm.inference.mcmc.chain import Chain, Run, Rung, Sampler
from bayeslpm.inference.mcmc.planes import KINDS
from bayeslpm.inference.mcmc.preconditioning import POINTS, fit_geometry
from bayeslpm.inference.mcmc.runner import Runner
from bayeslpm.inference.mcmc.scheduling import autocorrelation_times, schedule
from bayeslpm.inference.mcmc.tempering import Replicas, respaced
from bayeslpm.inference.target import Target

TUNE = 150  # The last windows then give the coordinates as many gradients as they use.
# Shares of `tune`. Early windows are short, as the settings that they start from are poor.
_WINDOWS = (0.1, 0.2, 0.3, 0.4)
_UNEQUAL = 5  # In standard errors. Four means of one law have so wide a range once in 400 times.


@dataclass
class Warmup:
    """Holds the `rungs` that the `chains` will run on, and what their latest run showed."""

    runner: Runner
    chains: list[Chain]
    rungs: list[Rung]
    tune: int
    target_accept: float
    times: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """Each node's autocorrelation time on each rung."""
    log_likelihoods: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """As (chain, draw, rung), for a few evenly spaced draws."""
    unequal: bool = False
    """Whether those of the coldest rung differ among the chains by more than chance."""

    @classmethod
    def from_modes(
        cls,
        runner: Runner,
        modes: list[np.ndarray],
        tune: int,
        target_accept: float,
        rng: np.random.Generator,
    ) -> Self:
        """One tuned rung, with a chain for each of the local `modes`."""
        target = runner.sampler.target
        # Rough scales will do, as the first window replaces them.
        nearby = [_around(target, x, -(-POINTS // (4 * len(modes))), rng) for x in modes]
        chains = list(map(Chain, (Replicas.at(x[:1]) for x in nearby), rng.spawn(len(modes))))
        # With unit curvatures, the step that HMC can take falls as the fourth root of their number.
        step_size = 3 * len(modes[0]) ** -0.25
        rung = Rung(1.0, fit_geometry(target, target.density, np.concatenate(nearby)), step_size)
        warmup = cls(runner, chains, [rung], tune, target_accept)
        for share in _WINDOWS[:-1]:
            warmup._adapt(share)
            warmup.learn()
        warmup.settle()
        return warmup

    @property
    def target(self) -> Target:
        return self.runner.sampler.target

    @property
    def heat_capacity(self) -> float:
        """The variance of the tempered log-likelihood on the hottest rung, in the latest run."""
        return self.log_likelihoods[..., -1].var(axis=1).mean() * self.rungs[-1].power ** 2

    def restart(self, chains: list[Chain], rungs: list[Rung], share: float = _WINDOWS[-1]) -> None:
        """Make a window of warm-up from other states or on other rungs."""
        self.chains, self.rungs = chains, rungs
        self._adapt(share)
        self._observe()

    def settle(self, share: float = _WINDOWS[-1]) -> None:
        """A last window, after which the coordinates stay, so that the step sizes suit them."""
        self._adapt(share)
        self.learn(coordinates=False)

    def _adapt(self, share: float) -> None:
        draws = max(2, round(share * self.tune))
        self.runner.run(Run(self.rungs, draws, target_accept=self.target_accept), self.chains)

    def _observe(self) -> None:
        chains = self.chains
        self.log_likelihoods = np.array([_later(x.log_likelihoods) for x in chains])
        cold = self.log_likelihoods[..., 0]
        # Kinetic energy is reflected, so the log-likelihood is forgotten in about two draws.
        independent = min(cold.shape[1], chains[0].draws / 3)
        error = np.sqrt(cold.var(axis=1).mean() / independent)
        self.unequal = independent > _UNEQUAL and np.ptp(cold.mean(axis=1)) > _UNEQUAL * error

    def learn(self, coordinates: bool = True) -> None:
        """Refit every rung to the chains' latest run."""
        chains, powers, rungs = self.chains, np.array([x.power for x in self.rungs]), []
        if coordinates and len(powers) > 2:
            powers = respaced(
                powers, np.mean([x.replicas.rejections / x.draws for x in chains], axis=0)
            )
        self._observe()
        traces = np.moveaxis(np.array([x.trace for x in chains]), 2, 0)
        steps = np.exp(np.log([_later(x.step_sizes) for x in chains]).mean(axis=(0, 1)))
        self.times = np.array(
            [autocorrelation_times(self.target, x, chains[0].draws) for x in traces]
        )
        for k, rung in enumerate(self.rungs):
            points = np.concatenate(list(map(_later, traces[k])))
            rung = replace(rung, power=float(powers[k]), step_size=float(steps[k]))
            rung = self._with_coordinates(rung, points) if coordinates else rung
            rungs.append(self._with_jumps(rung, k, points[-1]))
        self.rungs = rungs

    def _with_coordinates(self, rung: Rung, points: np.ndarray) -> Rung:
        target, density = self.target, self.target.density.varied(power=rung.power)
        geometry = fit_geometry(target, density, points)
        fastest = fastest_precision(
            target, density, points[-1], geometry.spread[target.nodal] ** -2
        )
        return replace(rung, geometry=geometry, single=fastest is not density)

    def _with_jumps(self, rung: Rung, number: int, point: np.ndarray) -> Rung:
        target, groups, chains = self.target, self.runner.sampler.groups, self.chains
        if groups is None:
            return rung
        counts: Any = np.zeros((4, len(groups.sizes), KINDS))
        if rung.schedule:  # Older counts fade: they are further from equilibrium, or colder.
            counts = rung.jump_counts / 2 + sum(x.jump_counts[number] for x in chains)
        unit = target.values(point)[target.posterior.law.name].std() / target.layout(point).std()
        spread = unit * rung.geometry.spread[target.nodal[:, 0]]
        # On a longer ladder a replica meets more rungs' jumps, so each rung can spend less.
        gradients = np.mean([x.gradients / x.draws for x in chains]) / len(self.rungs) ** 1.5
        return replace(
            rung,
            schedule=schedule(target, groups, spread, counts, self.times[number], gradients),
            jump_counts=counts,
        )


def short_run(target: Target, mode: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
    """The points of one chain of NUTS alone, warmed up from `mode`."""
    runner = Runner(Sampler(target, jumping=False))
    warmup = Warmup.from_modes(runner, [mode], TUNE, 0.8, rng)
    runner.run(Run(warmup.rungs, draws), warmup.chains)
    return np.array(warmup.chains[0].points)


def _later[T: (list, np.ndarray)](series: T) -> T:
    """Without the part in which a chain adjusts to new settings."""
    return series[len(series) // 3 :]


def _around(target: Target, mode: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Roughly typical points near a mode, at which the gradient itself says nothing."""
    points, spread = np.tile(mode, (count, 1)), node_precision(target, mode) ** -0.5
    points[:, target.nodal] += spread * rng.standard_normal((count, *spread.shape))
    return np.array([x if np.isfinite(target.density(x)[0]) else mode for x in points])
