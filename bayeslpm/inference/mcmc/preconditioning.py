"""Fitting a `Geometry` to warm-up draws.

The mean square of the gradient along a direction is the mean curvature there. That is what limits
the step, it needs few draws, and it is the same in every frame and nearly so in every mode.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse import diags_array
from scipy.sparse.linalg import LinearOperator, cg

from bayeslpm.components import Role
from bayeslpm.inference.curvature import inverse_root, negative_hessian
from bayeslpm.inference.density import Density
from bayeslpm.inference.mcmc.geometry import Geometry, from_model, log_density
from bayeslpm.inference.target import Target
from bayeslpm.kernel.program import CDensity

POINTS = 128  # That a fit reads, which gives each scale to 6%. Hessians vary less, and use fewer.
# A mode is stiffer along its ties than across them, and only the mean of the two is measured.
_MODE_CURVATURE = 0.6
_PIN = 0.7  # A pin is a little tighter than a unit step, so that the scale does the moving.


def _evenly(points: np.ndarray, count: int) -> np.ndarray:
    return points[np.unique(np.linspace(0, len(points) - 1, count).astype(int))]


def fit_geometry(target: Target, density: Density, points: np.ndarray) -> Geometry:
    """`points` are (draw, size) vectors that are typical of `density`."""
    function, points = density.c_function(threads=True), _evenly(points, POINTS)
    blocks, layout = _blocks(target), target.nodal[:, : target.dim]
    count, effects = len(target.posterior.node_laws), target.nodal[:, target.dim :].ravel()
    members = blocks == np.arange(count)[:, None]
    log_norms = np.log(np.square(points) @ members.T) / 2
    scales = np.exp(log_norms - log_norms.mean(axis=0)) @ members + (blocks == count)
    gradients = np.array([function(x)[1] for x in points]) * scales

    precision = np.square(gradients).mean(axis=0) + 1e-12
    by_node = precision[layout].mean(axis=1)
    # A node that is alone now would otherwise move so fast that its next encounter diverges.
    one_tie = 2 * np.median(by_node / (1 + target.likelihood.network.degrees))
    precision[layout] = by_node.clip(min(one_tie, np.median(by_node)))[:, None]
    others = np.setdiff1d(np.flatnonzero(members[0]), layout)
    precision[others] = precision[others].max(initial=0)  # Their labels may switch.
    modes, stretch = _slow_modes(target, precision[layout[:, 0]], gradients[:, layout], one_tie)

    # How far a unit step of u moves each block's log norm.
    spread = precision**-0.5
    radial = points / scales * spread
    radial[:, layout] += modes.T @ ((stretch[:, None] - 1) * (modes @ radial[:, layout]))
    steps = np.sqrt((np.square(radial) @ members.T).mean(axis=0))
    widths = _PIN * steps / np.exp(2 * log_norms.mean(axis=0))

    scalars, few = np.flatnonzero(blocks == count), _evenly(points, POINTS // 32)
    shared = np.r_[scalars, density.size + np.arange(count)]
    drag = np.zeros((len(effects), len(shared)))
    if len(effects):
        follow = partial(_following, function, few, effects, precision[effects])
        for column in np.flatnonzero(np.isin(scalars, target.shared)):
            drag[:, column] = follow(np.eye(1, density.size, scalars[column]))
        drag[:, len(scalars)] = follow(few * members[0])
    geometry = Geometry(
        blocks,
        np.column_stack([log_norms.mean(axis=0), widths, members.sum(axis=1)]),
        spread,
        np.ascontiguousarray(layout.T),
        modes,
        stretch,
        shared,
        points[:, scalars].mean(axis=0),
        np.array([np.eye(len(shared))] * 2),
        effects,
        drag,
    )
    return _whitened(geometry, function, _evenly(points, POINTS // 8))


def _blocks(target: Target) -> np.ndarray:
    posterior, declared = target.posterior, map(target.posterior.block, target.density.slices)
    position, *effects = posterior.names(Role.NODE)
    blocks = np.full(target.density.size, 1 + len(effects))
    blocks[target.indices(position, *(x.name for x in declared if x.moves))] = 0
    for number, name in enumerate(effects, 1):
        blocks[target.indices(name)] = number
    return blocks


def _slow_modes(
    target: Target, precision: np.ndarray, gradients: np.ndarray, one_tie: float
) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal patterns over the nodes, and the factor that stretches each.

    Ties act as springs, so the soft patterns are the smooth ones. `gradients` say how soft.
    """
    modes = np.linalg.qr(target.smooth_patterns * np.sqrt(precision)[:, None])[0].T
    moves = modes / np.sqrt(precision)
    curvature = np.square(moves @ gradients).mean(axis=(0, 2))
    curvature = curvature.clip(one_tie / 2 * np.square(moves).max(axis=1))
    slow = curvature < _MODE_CURVATURE
    return np.ascontiguousarray(modes[slow]), np.sqrt(_MODE_CURVATURE / curvature[slow])


def _following(
    density: CDensity,
    points: np.ndarray,
    effects: np.ndarray,
    precision: np.ndarray,
    directions: np.ndarray,
) -> np.ndarray:
    """How the effects' conditional mode moves when `points` move along `directions`."""
    gradients = np.array([density(x)[1] for x in points])

    def pull(directions: np.ndarray) -> np.ndarray:
        step = 1e-6 / (np.abs(directions).max() + 1e-100)
        moved = np.array([density(x)[1] for x in points + step * directions])
        return (moved - gradients)[:, effects].mean(axis=0) / step

    def stiffness(change: np.ndarray) -> np.ndarray:
        return -pull(np.bincount(effects, change.ravel(), points.shape[1]))

    hessian = LinearOperator((len(effects),) * 2, stiffness, dtype=float)
    change, _ = cg(hessian, pull(directions), rtol=1e-3, maxiter=12, M=diags_array(1 / precision))
    return np.nan_to_num(change, posinf=0, neginf=0)


def in_coordinates(
    geometry: Geometry, density: CDensity
) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
    """The log density of y, with its gradient."""

    def evaluate(y: np.ndarray) -> tuple[float, np.ndarray]:
        x, gradient = np.zeros(len(geometry.blocks)), np.zeros(len(y))
        value, _ = log_density(geometry, (density.function, density.data), y, x, gradient)
        density.raise_errors()
        return value, gradient

    return evaluate


def _whitened(geometry: Geometry, density: CDensity, points: np.ndarray) -> Geometry:
    """With unit curvature among the scalars and the scales, when the nodes' u are held fixed."""
    evaluate, noise = in_coordinates(geometry, density), np.zeros(len(geometry.pins))
    images = (from_model(geometry, x, noise) for x in points)
    hessians = [negative_hessian(evaluate, y, evaluate(y)[1], geometry.shared) for y in images]
    root = inverse_root(np.mean(hessians, axis=0))
    return geometry._replace(whitening=np.array([root, np.linalg.inv(root)]))
