"""Fitting the rungs' settings to the chains' draws: coordinates, step sizes, jumps and spacing.

The chains pool what they learn about settings, and never their states.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from bayeslpm.inference.curvature import fastest_precision, node_precision
from bayeslpm.inference.mcmc.chain import Chain, Run, Rung
from bayeslpm.inference.mcmc.planes import KINDS
from bayeslpm.inference.mcmc.preconditioning import Near, fit_geometry, points_for
from bayeslpm.inference.mcmc.runner import Runner
from bayeslpm.inference.mcmc.scheduling import autocorrelation_times, schedule
from bayeslpm.inference.mcmc.tempering import Replicas, respaced
from bayeslpm.inference.target import Target

TUNE = 150  # The last windows then give the coordinates as many gradients as they use.
# Shares of `tune`. Early windows are short, as the settings that they start from are poor.
_WINDOWS = (0.1, 0.2, 0.3, 0.4)
_FEWEST_POINTS = 8  # For the first coordinates, however large the network.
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
    round_times: np.ndarray | float = 1.0
    """The same on the coldest, in the last whole round. A window is too short to show all."""
    log_likelihoods: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """As (chain, draw, rung), for a few evenly spaced draws."""
    unequal: bool = False
    """Whether those of the coldest rung differ among the chains by more than chance."""

    jump_share: ClassVar[float] = 1.5
    """The most that jumps may cost, beside trajectories. Where they cure nothing, it is lost."""

    @classmethod
    def from_modes(
        cls,
        runner: Runner,
        modes: list[np.ndarray],
        tune: int,
        target_accept: float,
        rng: np.random.Generator,
        **settings: Any,
    ) -> Self:
        """One tuned rung, with a chain for each of the local `modes`."""
        chains = list(map(Chain, (Replicas.at(x[None]) for x in modes), rng.spawn(len(modes))))
        warmup = cls(runner, chains, [], tune, target_accept, **settings)
        warmup._begin(rng)
        for share in _WINDOWS[:-1]:
            warmup._adapt(share)
            warmup.learn()
        warmup.settle()
        return warmup

    @property
    def target(self) -> Target:
        return self.runner.sampler.target

    @property
    def gradient_cost(self) -> float:
        """In dyads."""
        return self.target.gradient_cost

    def _begin(self, rng: np.random.Generator) -> None:
        """Rough settings will do, as the first window replaces them."""
        geometry = fit_geometry(self.target, self._near(1.0, math.inf), self._shake(math.inf, rng))
        # With unit curvatures, the step that HMC can take falls as the fourth root of their number.
        self.rungs = [Rung(1.0, geometry, 3 * self.target.density.size**-0.25)]

    def _shake(self, fineness: float, rng: np.random.Generator) -> np.ndarray:
        """Move the chains off their modes, at which the gradient says nothing. Gives more such."""
        target, nearby = self.target, []
        count = -(-max(points_for(target) // 4, _FEWEST_POINTS) // len(self.chains))
        for chain in self.chains:
            (mode,) = chain.replicas.points
            tables = self.runner.sampler.tables_near(mode, fineness)
            points, spread = np.tile(mode, (count, 1)), node_precision(target, mode, tables) ** -0.5
            points[:, target.nodal] += spread * rng.standard_normal((count, *spread.shape))
            density = target.density.varied(tables=tables)
            nearby += [x if np.isfinite(density(x)[0]) else mode for x in points]
            chain.replicas = Replicas.at(nearby[-1][None])
        return np.array(nearby)

    def _near(self, power: float, fineness: float) -> Near:
        sampler, density = self.runner.sampler, self.target.density.varied(power=power)
        if math.isinf(fineness):
            function = density.c_function(threads=True)
            return lambda _: function
        return lambda x: density.varied(tables=sampler.tables_near(x, fineness)).c_function()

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

    def learn(self, coordinates: bool = True, whole_round: bool = False) -> None:
        """Refit every rung to the chains' latest run."""
        chains, powers, rungs = self.chains, np.array([x.power for x in self.rungs]), []
        if coordinates and len(powers) > 2:
            powers = respaced(
                powers, np.mean([x.replicas.rejections / x.draws for x in chains], axis=0)
            )
        self._observe()
        traces = np.moveaxis(np.array([x.trace for x in chains]), 2, 0)
        self.times = np.array(
            [autocorrelation_times(self.target, x, chains[0].draws) for x in traces]
        )
        self.round_times = self.times[0] if whole_round else self.round_times
        for k, rung in enumerate(self.rungs):
            points = np.concatenate(list(map(_later, traces[k])))
            rung = self._with_step(replace(rung, power=float(powers[k])), k, not coordinates)
            rung = self._with_coordinates(rung, points) if coordinates else rung
            rungs.append(self._with_jumps(rung, k, points[-1]))
        self.rungs = rungs

    def _with_step(self, rung: Rung, number: int, last: bool) -> Rung:
        """After the `last` window, no other will try the step out."""
        steps = np.log([_later(x.step_sizes) for x in self.chains])[..., number]
        return replace(rung, step_size=float(np.exp(steps.mean())))

    def _with_coordinates(self, rung: Rung, points: np.ndarray) -> Rung:
        geometry = fit_geometry(self.target, self._near(rung.power, rung.fineness), points)
        return self._with_precision(replace(rung, geometry=geometry), points[-1])

    def _with_precision(self, rung: Rung, point: np.ndarray) -> Rung:
        target, density = self.target, self.target.density.varied(power=rung.power)
        fastest = fastest_precision(
            target, density, point, rung.geometry.spread[target.nodal] ** -2
        )
        return replace(rung, single=fastest is not density)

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
        work = self.jump_share * gradients * self.gradient_cost
        times = np.maximum(self.times[number], self.round_times)
        return replace(
            rung,
            schedule=schedule(target, groups, spread, counts, times, work),
            jump_counts=counts,
        )


def _later[T: (list, np.ndarray)](series: T) -> T:
    """Without the part in which a chain adjusts to new settings."""
    return series[len(series) // 3 :]
