"""Warm-up for Langevin dynamics. With no acceptance rate to go by, it reads the temperature."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bayeslpm.inference.mcmc.chain import Rung
from bayeslpm.inference.mcmc.langevin import COARSE, FINE, LangevinSampler
from bayeslpm.inference.mcmc.preconditioning import fit_geometry, highest_frequency
from bayeslpm.inference.mcmc.scheduling import SLOW
from bayeslpm.inference.mcmc.warmup import Warmup

LANGEVIN_TUNE = 100  # The last window then shows which nodes are too slow for a first round.
_FIRST_STEP, _FIRST_FINENESS = 0.5, 2.0  # Each then heats a large network by about 0.3%.
# The thermostat leaves a parameter a bias, in its sds, of about a twentieth of this number: the
# heat times the root of the number of coordinates. In a small model the distances' spread limits.
_HEAT, _MOST_HEAT = 3.0, 0.02
# Longer steps miss a node's rare encounters, which the heat hardly shows. Among fewer coordinates
# than this, the heat is too noisy to show anything, and short steps cost little.
_LONGEST_STEP, _FEW = 0.6, 2000
_STABLE = 1.5  # The most that a step times a frequency may be. At 2, the dynamics blow up.
_CHANGE = 1.4  # The most that one window shortens the step by, as early heat is a start's strain.


@dataclass
class LangevinWarmup(Warmup):
    """Half of the chains are fine. `cost` is a gradient's, in dyads."""

    cost: float = 0.0
    longest_step: float = _LONGEST_STEP
    smooth: bool = True
    """Whether the coordinates stretch the network's slow modes."""

    jump_share = 0.5  # Few of a large network's nodes need jumps, and a jump's cost is not linear.

    @property
    def gradient_cost(self) -> float:
        return self.cost

    def _with_jumps(self, rung: Rung, number: int, point: np.ndarray) -> Rung:
        # However fast jumps have made them, separate components mix by nothing else.
        apart = self.target.network.components > 0
        self.times[number, apart] = self.times[number, apart].clip(1 + SLOW)
        return super()._with_jumps(rung, number, point)

    def refine(self, share: float) -> None:
        """From now on, leave that `share` of the bias, and at most what the fine chains had."""
        (rung,) = self.rungs
        self.longest_step = rung.step_size * float(np.clip(np.sqrt(share), 1 / 4, COARSE / FINE))
        self.rungs = [self._stepping(rung, self.longest_step)]

    def _begin(self, rng: np.random.Generator) -> None:
        for number, chain in enumerate(self.chains):  # In this order, two cores share them evenly.
            chain.fine = len(self.chains) > 1 and number % 4 in (0, 3)
        self.longest_step *= min(self.target.density.size / _FEW, 1) ** 0.25
        fineness = self._cheapest(_FIRST_FINENESS)
        points = self._shake(fineness, rng)
        geometry = fit_geometry(self.target, self._near(1.0, fineness), points, False, self.smooth)
        rung = self._stable(Rung(1.0, geometry, _FIRST_STEP, fineness=fineness), points)
        self.rungs = [replace(rung, step_size=rung.step_size / _CHANGE)]  # It is a rough fit.

    def _cheapest(self, fineness: float) -> float:
        sampler = self.runner.sampler
        assert isinstance(sampler, LangevinSampler)
        fineness, self.cost = sampler.cheapest(self.chains[0].replicas.points[0], fineness)
        return fineness

    def _stepping(self, rung: Rung, step: float) -> Rung:
        """Shorter steps come with denser samples, as the heat may be due to either."""
        fineness = self._cheapest(_FIRST_FINENESS * max(_FIRST_STEP / step, 1) ** 2)
        return replace(rung, step_size=step, fineness=fineness)

    def _stable(self, rung: Rung, points: np.ndarray) -> Rung:
        near = self._near(1.0, rung.fineness)
        # What matters is stiff everywhere: a single node is stiff only for a moment.
        frequency = min(highest_frequency(rung.geometry, near(x), x) for x in points[[0, -1]])
        rung = replace(rung, step_size=min(rung.step_size, _STABLE / frequency, self.longest_step))
        return self._with_precision(rung, points[-1])

    def _with_step(self, rung: Rung, number: int, last: bool) -> Rung:
        later = [(x.fine, y) for x in self.chains for y in x.transitions[len(x.transitions) // 2 :]]
        heat = np.array([x.heat for fine, x in later if not fine])
        excess = heat.mean() - heat.std() / np.sqrt(len(heat))
        allowed = min(_HEAT / np.sqrt(self.target.density.size), _MOST_HEAT)
        # Where distances have a kink, the heat grows as the cube of the step.
        factor = np.cbrt(allowed / max(excess, 1e-9)).clip(1 / _CHANGE, 1 if last else _CHANGE**2)
        if any(x.diverging for _, x in later):
            factor = 1 / _CHANGE
        return self._stepping(rung, min(float(factor * rung.step_size), self.longest_step))

    def _with_coordinates(self, rung: Rung, points: np.ndarray) -> Rung:
        near = self._near(1.0, rung.fineness)
        geometry = fit_geometry(self.target, near, points, smooth=self.smooth)
        return self._stable(replace(rung, geometry=geometry), points)

    def _with_precision(self, rung: Rung, point: np.ndarray) -> Rung:
        """Only the gradient matters, and its rounding must be small beside its own spread."""
        tables = self.runner.sampler.tables_near(point, rung.fineness)
        double, single = (
            self.target.density.varied(tables=tables, single=x)(point)[1] for x in (False, True)
        )
        unfelt = math.sqrt(np.mean(((single - double) * rung.geometry.spread) ** 2))
        return replace(rung, single=unfelt < _MOST_HEAT)
