"""One Markov chain. Each draw is jumps and a trajectory on every rung, and then exchanges."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from bayeslpm.inference.mcmc.conditional import Conditional, conditional
from bayeslpm.inference.mcmc.geometry import Geometry
from bayeslpm.inference.mcmc.groups import Groups, find_groups
from bayeslpm.inference.mcmc.jumps import Jumps, Schedule, rows_of
from bayeslpm.inference.mcmc.nuts import Nuts
from bayeslpm.inference.mcmc.preconditioning import points_for
from bayeslpm.inference.mcmc.tempering import Replicas
from bayeslpm.inference.target import Tables, Target
from bayeslpm.kernel.caching import LOCK
from bayeslpm.kernel.rows import Rows
from bayeslpm.kernel.tape import UnsupportedGraph
from bayeslpm.kernel.uniforms import Stream, stream_of
from bayeslpm.runtime.interrupts import stop_requested

type Progress = Callable[[int], None] | None

# Every direction has about unit curvature, so most U-turns come near a length of pi. Loose nodes
# drift on for ever, and waiting for them could take hundreds of steps.
_TRAJECTORY = 8.0
# Replicas travel by changes of energy, and a quarter period already makes the most of one.
_TEMPERED_TRAJECTORY = 3.0


@dataclass(frozen=True)
class Rung:
    """The settings of the kernels for the prior times the likelihood to the `power`."""

    power: float
    geometry: Geometry
    step_size: float
    single: bool = False
    schedule: Schedule | None = None
    jump_counts: np.ndarray | float = 0.0
    """What the `schedule` was learnt from."""
    fineness: float = math.inf
    """How densely pairs are sampled, if they are."""


class Kernel(Protocol):
    """Moves every variable at once. Its record of a step is a named tuple of `sample_stats`."""

    def step(
        self, point: np.ndarray, kinetic_energy: float, rng: np.random.Generator, stream: Stream
    ) -> tuple[Any, float]: ...

    def gradients(self, record: Any, /) -> int: ...

    def adapt(self, record: Any, target_accept: float, done: int, /) -> None: ...


@dataclass(frozen=True, eq=False)
class Sampler:
    """What the chains of one model share, under NUTS. `groups` is None if nothing can jump."""

    target: Target
    jumping: bool = True

    storage: ClassVar[type] = np.float64
    """What draws are kept as."""

    def __reduce__(self) -> tuple[type, tuple[Target, bool]]:
        return type(self), (self.target, self.jumping)  # Addresses mean nothing elsewhere.

    @property
    def may_jump(self) -> bool:
        return self.target.posterior.space.metric

    @cached_property
    def _conditional(self) -> Conditional | None:
        posterior = self.target.posterior
        if not (self.jumping and self.may_jump):
            return None
        try:
            with LOCK:
                return conditional(posterior, self.target.density)
        except UnsupportedGraph:
            return None

    @cached_property
    def groups(self) -> Groups | None:
        return self._conditional and find_groups(self.target.starts.adjacency)

    @cached_property
    def _rows(self) -> dict[bool, Rows]:
        return {}

    def tables_near(self, point: np.ndarray, fineness: float) -> Tables:
        """Pairs whose sum is a smooth function, and is close to the likelihood near `point`."""
        return self.target.tables

    def kernel(self, rung: Rung, chain: "Chain", tempered: bool) -> Kernel:
        density = self.target.density.varied(power=rung.power, single=rung.single)
        length = _TEMPERED_TRAJECTORY if tempered else _TRAJECTORY
        return Nuts(density.c_function(threads=True), rung.geometry, rung.step_size, length)

    def jumps(self, rung: Rung) -> Jumps | None:
        if not (rung.schedule and self._conditional and self.groups):
            return None
        with LOCK:
            if rung.single not in self._rows:
                self._rows[rung.single] = rows_of(self.target.posterior.likelihoods, rung.single)
        fixed = self.target, self._conditional, self.groups, self._rows[rung.single]
        return Jumps(*fixed, rung.schedule, rung.power, rung.single)


@dataclass(frozen=True)
class Run:
    """A stretch of `draws`, of which every `thinning`-th is kept.

    With a `target_accept` it is warm-up: step sizes adapt, and nothing is kept.
    """

    rungs: Sequence[Rung]
    draws: int
    thinning: int = 1
    target_accept: float | None = None


@dataclass
class Chain:
    """A chain's state, and what it recorded in its latest run."""

    replicas: Replicas
    rng: np.random.Generator
    fine: bool = False
    """Whether it runs at the finer of an approximate kernel's two levels."""
    draws: int = 0
    divergences: int = 0
    gradients: int = 0
    points: list[np.ndarray] = field(default_factory=list)
    transitions: list[Any] = field(default_factory=list)
    trace: list[np.ndarray] = field(default_factory=list)
    """A few evenly spaced (rung, size) states."""
    step_sizes: list[list[float]] = field(default_factory=list)
    log_likelihoods: list[np.ndarray] = field(default_factory=list)
    """Both by rung, at the draws of the `trace`."""
    jump_counts: list[np.ndarray] = field(default_factory=list)

    def afresh(self) -> Self:
        """A copy of the state, with nothing recorded."""
        return type(self)(Replicas.at(self.replicas.points), self.rng, self.fine)


def advance(sampler: Sampler, run: Run, progress: Progress, chain: Chain) -> Chain:
    """The chain after `run`, or after fewer draws if it is stopped."""
    chain = chain.afresh()
    powers = np.array([x.power for x in run.rungs])
    rng, stream, replicas = chain.rng, stream_of(chain.rng), chain.replicas
    kernels = [(sampler.jumps(x), sampler.kernel(x, chain, powers.min() < 1)) for x in run.rungs]
    chain.jump_counts = [jumps.counts for jumps, _ in kernels if jumps]
    prior = sampler.target.prior.varied(power=0).c_function()
    # Two chains' traces are enough for a fit of the coordinates.
    spacing = -(-2 * run.draws // points_for(sampler.target))
    while chain.draws < run.draws and not stop_requested():
        transitions, energies = [], replicas.kinetic_energies
        for k, (point, (jumps, kernel)) in enumerate(zip(replicas.points, kernels, strict=True)):
            if jumps:
                jumps.step(point, stream)
            transition, energies[k] = kernel.step(point, energies[k], rng, stream)
            transitions.append(transition)
            chain.gradients += kernel.gradients(transition)
            if run.target_accept:
                kernel.adapt(transition, run.target_accept, chain.draws)
        chain.draws += 1
        chain.divergences += transitions[0].diverging
        if chain.draws % run.thinning == 0:
            chain.transitions.append(transitions[0])
            if not run.target_accept:
                chain.points.append(replicas.points[0].astype(sampler.storage))
        traced, tempered = chain.draws % spacing == 0, len(powers) > 1
        if traced or tempered:
            pairs = zip(transitions, replicas.points, strict=True)
            log_likelihoods = np.array([x.lp - prior(point)[0] for x, point in pairs]) / powers
        if traced:
            chain.trace.append(replicas.points.copy())
            chain.step_sizes.append([x.step_size for x in transitions])
            chain.log_likelihoods.append(log_likelihoods)
        if tempered:
            replicas.exchange(powers, log_likelihoods, rng)
        if progress:
            progress(1)
    return chain
