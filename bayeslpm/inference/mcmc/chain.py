"""One Markov chain. Each draw is jumps and NUTS on every rung, and then exchanges between them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayeslpm.inference.mcmc.conditional import Conditional, conditional
from bayeslpm.inference.mcmc.geometry import Geometry
from bayeslpm.inference.mcmc.groups import Groups, find_groups
from bayeslpm.inference.mcmc.jumps import Jumps, Schedule
from bayeslpm.inference.mcmc.nuts import STAGES, Nuts, Transition
from bayeslpm.inference.mcmc.preconditioning import POINTS
from bayeslpm.inference.mcmc.tempering import Replicas
from bayeslpm.inference.target import Target
from bayeslpm.kernel.caching import LOCK
from bayeslpm.kernel.tape import UnsupportedGraph
from bayeslpm.kernel.uniforms import stream_of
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


@dataclass(frozen=True, eq=False)
class Sampler:
    """What the chains of one model share. `groups` is None if nothing can jump."""

    target: Target
    jumping: bool = True

    def __reduce__(self) -> tuple[type, tuple[Target, bool]]:
        return Sampler, (self.target, self.jumping)  # Addresses mean nothing elsewhere.

    @cached_property
    def _conditional(self) -> Conditional | None:
        posterior = self.target.posterior
        if not (self.jumping and posterior.space.metric) or len(posterior.likelihoods) > 1:
            return None
        try:
            with LOCK:
                return conditional(posterior, self.target.density)
        except UnsupportedGraph:
            return None

    @cached_property
    def groups(self) -> Groups | None:
        return self._conditional and find_groups(self.target.starts.adjacency)

    def nuts(self, rung: Rung, length: float) -> Nuts:
        density = self.target.density.varied(power=rung.power, single=rung.single)
        return Nuts(density.c_function(threads=True), rung.geometry, rung.step_size, length)

    def jumps(self, rung: Rung) -> Jumps | None:
        if not (rung.schedule and self._conditional and self.groups):
            return None
        return Jumps(
            self.target, self._conditional, self.groups, rung.schedule, rung.power, rung.single
        )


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
    draws: int = 0
    divergences: int = 0
    gradients: int = 0
    points: list[np.ndarray] = field(default_factory=list)
    transitions: list[Transition] = field(default_factory=list)
    trace: list[np.ndarray] = field(default_factory=list)
    """A few evenly spaced (rung, size) states."""
    step_sizes: list[list[float]] = field(default_factory=list)
    log_likelihoods: list[np.ndarray] = field(default_factory=list)
    """Both by rung, at the draws of the `trace`."""
    jump_counts: list[np.ndarray] = field(default_factory=list)


def advance(sampler: Sampler, run: Run, progress: Progress, chain: Chain) -> Chain:
    """The chain after `run`, or after fewer draws if it is stopped."""
    chain = Chain(Replicas.at(chain.replicas.points), chain.rng)
    powers = np.array([x.power for x in run.rungs])
    rng, stream, replicas = chain.rng, stream_of(chain.rng), chain.replicas
    length = _TRAJECTORY if powers.min() == 1 else _TEMPERED_TRAJECTORY
    kernels = [(sampler.jumps(rung), sampler.nuts(rung, length)) for rung in run.rungs]
    chain.jump_counts = [jumps.counts for jumps, _ in kernels if jumps]
    prior = sampler.target.prior.varied(power=0).c_function()
    spacing = -(-2 * run.draws // POINTS)  # Two chains' traces are enough for a fit.
    while chain.draws < run.draws and not stop_requested():
        transitions, energies = [], replicas.kinetic_energies
        for k, (point, (jumps, nuts)) in enumerate(zip(replicas.points, kernels, strict=True)):
            if jumps:
                jumps.step(point, stream)
            transition, energies[k] = nuts.step(point, energies[k], rng, stream)
            transitions.append(transition)
            chain.gradients += STAGES * transition.n_steps + 1
            if run.target_accept:
                nuts.adapt(transition.acceptance_rate - run.target_accept, chain.draws)
        chain.draws += 1
        chain.divergences += transitions[0].diverging
        if not run.target_accept and chain.draws % run.thinning == 0:
            chain.points.append(replicas.points[0].copy())
            chain.transitions.append(transitions[0])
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
