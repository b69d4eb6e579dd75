"""The Langevin sampler's kernel, at a coarse and at a fine level of approximation."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslpm.inference.mcmc.baoab import Dynamics, Trajectory
from bayeslpm.inference.mcmc.chain import Chain, Rung, Sampler
from bayeslpm.inference.target import Tables
from bayeslpm.kernel.program import CDensity
from bayeslpm.kernel.tiles import PAIRS, TiledTable
from bayeslpm.kernel.uniforms import Stream
from bayeslpm.likelihood.sampled_pairs import can_approximate
from bayeslpm.likelihood.tiled_pairs import TiledPairs
from bayeslpm.priors import Values

# The length of a draw, in sds. Jumps and tiling then take little time beside its steps.
DURATION = 4.5
# Fine chains take five steps for a coarse chain's three, which leaves 36% of the step's bias.
COARSE, FINE = 3, 5
# What tiles cost beside their pairs, in dyads of the exact sum: for a node, and for a listed pair.
_NODE_COST, _LISTED_COST = 150, 10


@dataclass(frozen=True, eq=False)
class LangevinSampler(Sampler):
    storage = np.float32  # Its rounding is far below the bias.

    @property
    def may_jump(self) -> bool:
        return self.target.can_fold

    @cached_property
    def tilings(self) -> list[TiledPairs]:
        """Empty if pairs cannot be skipped."""
        likelihoods = self.target.posterior.likelihoods
        return list(map(TiledPairs, likelihoods)) if all(map(can_approximate, likelihoods)) else []

    def tables_near(self, point: np.ndarray, fineness: float) -> Tables:
        if math.isinf(fineness):
            return self.target.tables
        rng, parts = np.random.default_rng(0), self.tilings_at(point)
        return [x.table(values, x.envelope(values), fineness, rng, True) for x, values in parts]

    def tilings_at(self, point: np.ndarray) -> list[tuple[TiledPairs, Values]]:
        values = self.target.posterior.local(self.target.values(point))
        return list(zip(self.tilings, values, strict=True))

    def cheapest(self, point: np.ndarray, fineness: float) -> tuple[float, float]:
        """`fineness`, or infinity if the exact gradient is quicker; and that gradient's cost."""
        target, exact = self.target, self.target.gradient_cost
        overhead = sum(_NODE_COST * target.n + _LISTED_COST * len(x.entries) for x in target.tables)
        if not self.tilings or math.isinf(fineness) or 2 * overhead > exact:
            return math.inf, exact
        tables = self.tables_near(point, fineness)
        target.density.varied(tables=tables, single=True)(point)
        pairs = sum(int(x.tiles.state[PAIRS]) for x in tables if isinstance(x, TiledTable))
        cost = exact - target.n_dyads + overhead + pairs * target.likelihood.design.directions
        return (fineness, cost) if cost < exact else (math.inf, exact)

    def kernel(self, rung: Rung, chain: Chain, tempered: bool) -> "Langevin":
        return Langevin(self, rung, chain)


class Langevin:
    """A draw is about `DURATION` long, and has tiles of its own."""

    def __init__(self, sampler: LangevinSampler, rung: Rung, chain: Chain) -> None:
        self.sampler, finer = sampler, FINE / COARSE if chain.fine else 1
        n_steps = round(COARSE * finer) * max(round(DURATION / rung.step_size / COARSE), 1)
        momentum = chain.rng.standard_normal(len(rung.geometry.spread) + len(rung.geometry.pins))
        self.dynamics = Dynamics(rung.geometry, momentum, rung.step_size / finer, n_steps)
        # The gradient's noise heats in proportion to the step, and must fall as its square.
        self.fineness = rung.fineness * finer
        self.density = sampler.target.density.varied(single=rung.single)
        parts = sampler.tilings_at(chain.replicas.points[0]) if math.isfinite(self.fineness) else []
        self.envelopes = [x.envelope(values) for x, values in parts]

    @cached_property
    def _exact(self) -> CDensity:
        return self.density.c_function(threads=True)

    def _sampled(self, point: np.ndarray, rng: np.random.Generator) -> CDensity:
        parts = zip(self.sampler.tilings_at(point), self.envelopes, strict=True)
        tables = [x.table(values, envelope, self.fineness, rng) for (x, values), envelope in parts]
        return self.density.varied(tables=tables).c_function()

    def step(
        self, point: np.ndarray, kinetic_energy: float, rng: np.random.Generator, stream: Stream
    ) -> tuple[Trajectory, float]:
        """Move `point` in place."""
        function = self._sampled(point, rng) if self.envelopes else self._exact
        return self.dynamics.move(function, point, rng), np.nan

    def gradients(self, trajectory: Trajectory) -> int:
        return trajectory.n_steps + 1

    def adapt(self, trajectory: Trajectory, target_accept: float, done: int) -> None:
        if trajectory.diverging:
            self.dynamics.step_size /= 2
