"""The no-U-turn transition (Hoffman and Gelman 2014), with multinomial draws (Betancourt 2017).

A tree is built leaf by leaf, with a checkpoint at the start of each open subtree.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from bayeslpm.inference.mcmc.geometry import Geometry, from_model, log_density
from bayeslpm.inference.mcmc.vectors import add_multiple, copy, dot
from bayeslpm.kernel.program import CDensity
from bayeslpm.kernel.uniforms import Stream, uniform
from bayeslpm.runtime.compiling import jit

MAX_TREE_DEPTH = 10  # Stan's and PyMC's ceiling.
DIVERGENT_ERROR = 1000  # Theirs too: a rise in energy that no stable trajectory has.
# The two-stage integrator of Blanes, Casas and Sanz-Serna (2014). For the same energy error, it
# goes further on a gradient than leapfrog does.
_KICK = (3 - 3**0.5) / 6
_KICKS = (_KICK, 1 - 2 * _KICK)
STAGES = len(_KICKS)


class Transition(NamedTuple):
    """ArviZ's `sample_stats`."""

    lp: float
    energy: float
    energy_error: float
    acceptance_rate: float
    step_size: float
    n_steps: int
    tree_depth: int
    diverging: bool
    reached_max_treedepth: bool


@dataclass
class Nuts:
    """A trajectory ends at a U-turn, or at the number of doublings that is nearest to `length`."""

    density: CDensity
    geometry: Geometry
    step_size: float
    length: float

    def step(
        self, point: np.ndarray, kinetic_energy: float, rng: np.random.Generator, stream: Stream
    ) -> tuple[Transition, float]:
        """Move `point` in place. `kinetic_energy` is what the last step returned, or NaN.

        The momentum gets a fresh direction, and the opposite quantile of its energy (Neal 1998).
        The total energy, which a trajectory keeps, then mixes three times as fast.
        """
        n_blocks = len(self.geometry.pins)
        noise = rng.standard_normal(len(point) + 2 * n_blocks)
        momentum = noise[: len(point) + n_blocks]
        if kinetic_energy > 0:
            below = max(special.chdtr(len(momentum), 2 * kinetic_energy), 1e-15)
            momentum *= (
                special.chdtri(len(momentum), min(below, 1 - 1e-15)) / (momentum @ momentum)
            ) ** 0.5
        addresses = self.density.function, self.density.data
        *result, kinetic_energy = _transition(
            self.geometry, addresses, point, noise, self.step_size, self.length, stream
        )
        self.density.raise_errors()
        return Transition._make(result), kinetic_energy

    def gradients(self, transition: Transition) -> int:
        return STAGES * transition.n_steps + 1

    def adapt(self, transition: Transition, target_accept: float, done: int) -> None:
        """A Robbins-Monro step, after `done` earlier ones."""
        excess = transition.acceptance_rate - target_accept
        self.step_size *= np.exp(2 * excess / (done + 2) ** 0.7)


@jit
def _transition(
    geometry: Geometry,
    density: tuple[int, int],
    point: np.ndarray,
    noise: np.ndarray,
    step_size: float,
    length: float,
    stream: Stream,
) -> tuple[float, float, float, float, float, int, int, bool, bool, float]:
    """`noise` is standard normal: the momentum, and then one for each scale."""
    size = len(point) + len(geometry.pins)
    start = from_model(geometry, point, noise[size:])
    most = min(max(int(np.log2(length / step_size + 1) + 0.5), 1), MAX_TREE_DEPTH)
    # Each end has its y, momentum and gradient. A checkpoint has a momentum and the sum before it.
    ends, checkpoints = np.empty((2, 3, size)), np.empty((most, 2, size))
    x, candidate, momenta = np.empty(len(point)), np.empty(len(point)), np.empty(size)
    value, lp = log_density(geometry, density, start, x, ends[0, 2])
    for side in range(2):
        copy(ends[side, 0], start)
        copy(ends[side, 1], noise)
        copy(ends[side, 2], ends[0, 2])
    copy(momenta, noise)
    kinetic = dot(momenta, momenta) / 2
    first_energy = energy = kinetic - value
    weight, acceptance, n_steps, depth, diverging, turning = 1.0, 0.0, 0, 0, False, False

    while depth < most and not turning:
        side = int(uniform(stream) < 0.5)
        y, momentum, gradient = ends[side, 0], ends[side, 1], ends[side, 2]
        step, added, open_subtrees = step_size if side else -step_size, 0.0, 0
        drawn = lp, energy, kinetic
        for leaf in range(1 << depth):
            for kick in _KICKS:
                add_multiple(momentum, step * kick, gradient)
                add_multiple(y, step / STAGES, momentum)
                value, leaf_lp = log_density(geometry, density, y, x, gradient)
                if value == -np.inf:
                    break
            add_multiple(momentum, step * _KICK, gradient)
            leaf_energy, n_steps = dot(momentum, momentum) / 2 - value, n_steps + 1
            diverging = np.isnan(leaf_energy) or leaf_energy - first_energy > DIVERGENT_ERROR
            if diverging:
                break
            # Only far from the posterior, in warm-up, could the energy fall enough to overflow.
            leaf_weight = np.exp(min(first_energy - leaf_energy, 600.0))
            acceptance, added = acceptance + min(leaf_weight, 1.0), added + leaf_weight
            if uniform(stream) * added <= leaf_weight:
                copy(candidate, x)
                drawn = leaf_lp, leaf_energy, leaf_energy + value
            if leaf % 2 == 0:
                copy(checkpoints[open_subtrees, 0], momentum)
                copy(checkpoints[open_subtrees, 1], momenta)
                open_subtrees += 1
            add_multiple(momenta, 1.0, momentum)
            closed = 0
            while (leaf >> closed) & 1 and not turning:
                closed += 1
                first, before = (
                    checkpoints[open_subtrees - closed, 0],
                    checkpoints[open_subtrees - closed, 1],
                )
                turning = dot(first, momenta) <= dot(first, before) or dot(
                    momentum, momenta
                ) <= dot(momentum, before)
            open_subtrees -= max(closed - 1, 0)  # The widest also begins the next larger subtree.
            if turning:
                break
        if diverging or turning:
            break
        if uniform(stream) * weight < added:
            copy(point, candidate)
            lp, energy, kinetic = drawn
        weight, depth = weight + added, depth + 1
        turning = dot(ends[0, 1], momenta) <= 0 or dot(ends[1, 1], momenta) <= 0

    cut_short = depth == MAX_TREE_DEPTH and not turning
    return (
        lp,
        energy,
        energy - first_energy,
        acceptance / n_steps,
        step_size,
        n_steps,
        depth,
        diverging,
        cut_short,
        kinetic,
    )
