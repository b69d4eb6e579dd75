"""One run of SciPy's L-BFGS, in coordinates that even out the curvature."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from bayeslpm.inference.curvature import inverse_root, negative_hessian
from bayeslpm.inference.density import Density
from bayeslpm.inference.optimise.multilevel import coarse_basis
from bayeslpm.inference.target import Target
from bayeslpm.runtime.interrupts import checkpoint


@dataclass(frozen=True)
class Run:
    point: np.ndarray
    start_value: float
    value: float
    cut_short: bool

    @property
    def gain(self) -> float:
        return self.value - self.start_value


def maximise(
    target: Target, density: Density, point: np.ndarray, precision: np.ndarray, iterations: int
) -> Run:
    """The hyperparameters stay as they are. `precision` is the nodes'."""
    nodal, shared, dim, ties = (
        target.nodal,
        target.shared,
        target.dim,
        target.network.edges,
    )
    start_value, exact = density(point)[0], density.varied(single=False)
    if not np.isfinite(start_value):
        raise ValueError(
            "The log density is not finite at the start: a prior has invalid arguments, or the "
            "link gives probability 0 to a tie or 1 to an absent one. Keep it strictly between."
        )
    spread = precision**-0.5
    whiten = inverse_root(negative_hessian(exact, point, exact(point)[1], shared))
    wide = target.n >= 1000 and target.posterior.space.metric and len(ties)
    coarse = coarse_basis(target.layout(point), precision[:, 0], ties) if wide else None
    ends = np.cumsum([nodal.size, len(shared)])

    def move(step: np.ndarray) -> np.ndarray:
        own, common, smooth = np.split(step, ends)
        change = spread * own.reshape(nodal.shape)
        if coarse is not None:
            change[:, :dim] += coarse @ smooth.reshape(-1, dim)
        moved = point.copy()
        moved[nodal] += change
        moved[shared] += whiten @ common
        return moved

    def loss(step: np.ndarray) -> tuple[float, np.ndarray]:
        checkpoint()
        value, gradient = density(move(step))
        by_node = gradient[nodal]
        parts = [(spread * by_node).ravel(), gradient[shared] @ whiten]
        if coarse is not None:
            parts.append((coarse.T @ by_node[:, :dim]).ravel())
        # A finite wall makes the line search step back; an infinite one ends it.
        return min(start_value - value, 1e3 + abs(start_value)), -np.concatenate(parts)

    size = ends[-1] + (0 if coarse is None else coarse.shape[1] * dim)
    options = {"maxiter": iterations, "ftol": 1e-7, "gtol": 1e-5, "maxcor": 8}
    result = minimize(loss, np.zeros(size), jac=True, method="L-BFGS-B", options=options)
    return Run(
        move(result.x), start_value, start_value - float(result.fun), result.nit >= iterations
    )
