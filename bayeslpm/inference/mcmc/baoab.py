"""Kinetic Langevin dynamics by the BAOAB splitting (Leimkuhler and Matthews 2013).

No Metropolis test follows, so the gradient may be a noisy estimate. On a normal law the positions
are exact at any stable step. Elsewhere the step's error heats the chain, as the noise does, and
that heat is most of the bias. So the friction is itself a variable, which rises until the momenta
have their right temperature (Jones and Leimkuhler 2011).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayeslpm.inference.mcmc.geometry import Geometry, from_model, log_density
from bayeslpm.inference.mcmc.nuts import DIVERGENT_ERROR
from bayeslpm.inference.mcmc.vectors import add_multiple, copy, dot
from bayeslpm.kernel.program import CDensity
from bayeslpm.runtime.compiling import jit

# Less would speed up the softest directions, but the energy is forgotten only at this rate.
FRICTION = 0.2
# In sds, which one momentum in 10^9 exceeds. The limit tames a start that is far from typical.
_FASTEST = 6.0


class Trajectory(NamedTuple):
    """ArviZ's `sample_stats`, and the `heat`: the share of the friction that cancels errors."""

    lp: float
    energy: float
    heat: float
    step_size: float
    n_steps: int
    diverging: bool


@dataclass
class Dynamics:
    """The `momentum` and the `friction` carry over from one trajectory to the next."""

    geometry: Geometry
    momentum: np.ndarray
    step_size: float
    n_steps: int
    friction: float = FRICTION

    def move(self, density: CDensity, point: np.ndarray, rng: np.random.Generator) -> Trajectory:
        """Move `point` in place. If the trajectory diverges, the point stays where it was."""
        geometry, steps = self.geometry, (self.step_size, self.n_steps)
        start = from_model(geometry, point, rng.standard_normal(len(geometry.pins)))
        state = start, point, self.momentum, self.friction
        lp, energy, self.friction, diverging = _steps(
            geometry, (density.function, density.data), *state, *steps, rng
        )
        density.raise_errors()
        if diverging:
            rng.standard_normal(out=self.momentum)
        return Trajectory(lp, energy, self.friction / FRICTION - 1, *steps, diverging)


@jit
def _steps(
    geometry: Geometry,
    density: tuple[int, int],
    y: np.ndarray,
    point: np.ndarray,
    momentum: np.ndarray,
    friction: float,
    step_size: float,
    n_steps: int,
    rng: np.random.Generator,
) -> tuple[float, float, float, bool]:
    x, gradient, half = np.empty(len(point)), np.empty(len(y)), step_size / 2
    fresh = np.sqrt(-np.expm1(-2 * FRICTION * step_size))
    value, first_lp = log_density(geometry, density, y, x, gradient)
    lp, first_energy = first_lp, dot(momentum, momentum) / 2 - value
    for _ in range(n_steps):
        kept, squares = np.exp(-friction * step_size), 0.0
        for k in range(len(y)):
            before = min(max(momentum[k] + half * gradient[k], -_FASTEST), _FASTEST)
            momentum[k] = after = kept * before + fresh * rng.standard_normal()
            y[k] += half * (before + after)
            squares += after * after
        # At this rate the thermostat settles about as fast as it can without ringing.
        friction += step_size * FRICTION**2 / 2 * min(squares / len(y) - 1, 1.0)
        value, lp = log_density(geometry, density, y, x, gradient)
        if not value > -first_energy - DIVERGENT_ERROR - len(y):  # Noise may add that much.
            return first_lp, first_energy, FRICTION, True
        add_multiple(momentum, half, gradient)
    copy(point, x)
    return lp, dot(momentum, momentum) / 2 - value, friction, False
