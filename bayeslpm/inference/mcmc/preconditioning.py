"""Fitting a `Geometry` to warm-up draws.

The mean square of the gradient along a direction is the mean curvature there. That is what limits
the step, it needs few draws, and it is the same in every frame and nearly so in every mode.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.sparse import diags_array
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import LinearOperator, cg

from bayeslpm.components import Block, Role
from bayeslpm.inference.curvature import inverse_root, negative_hessian, prior_precision
from bayeslpm.inference.mcmc.geometry import (
    Geometry,
    apply_shear,
    from_model,
    log_density,
    pull_back,
)
from bayeslpm.inference.target import Target
from bayeslpm.kernel.program import CDensity
from bayeslpm.runtime.limits import WORKING_VALUES

type _Shear = tuple[np.ndarray, np.ndarray, np.ndarray]
type Near = Callable[[np.ndarray], CDensity]

_POINTS = 128  # That a fit reads, which gives each scale to 6%. Hessians vary less, and use fewer.
# A mode is stiffer along its ties than across them, and only the mean of the two is measured.
_MODE_CURVATURE = 0.6
_PIN = 0.7  # A pin is a little tighter than a unit step, so that the scale does the moving.
_POWER_ITERATIONS = 20  # Enough to lift a mode out of a million others that are half as stiff.


def points_for(target: Target) -> int:
    return int(np.clip(WORKING_VALUES // target.density.size, _POINTS // 8, _POINTS))


def _evenly(points: np.ndarray, count: int) -> np.ndarray:
    return points[np.unique(np.linspace(0, len(points) - 1, count).astype(int))]


def fit_geometry(
    target: Target, near: Near, points: np.ndarray, thermal: bool = True, smooth: bool = True
) -> Geometry:
    """`points` are (draw, size) vectors that are typical of the density, which is `near` each.

    Unless they are `thermal`, their nodes were shaken one by one, which no slow mode feels.
    Without `smooth`, those modes are left as they are.
    """
    most = points_for(target)
    points = typical = _evenly(points, most)
    (blocks, count), moving = _blocks(target), _indices(target, lambda x: x.moves)
    layout, effects = target.nodal[:, : target.paths[0].size], target.effects.ravel()
    gradients = np.array([near(x)(x)[1] for x in points])
    shear = np.ascontiguousarray(layout.T), effects, _shear(target, points, gradients, thermal)
    points = points.copy() if len(shear[2]) else points
    for x, gradient in zip(points, gradients, strict=True):
        pull_back(*shear, x, gradient)
        apply_shear(*shear, x, -1.0)
    members = blocks == np.arange(count)[:, None]
    log_norms = np.log(np.square(points) @ members.T) / 2
    scales = np.exp(log_norms - log_norms.mean(axis=0)) @ members + (blocks == count)
    gradients *= scales

    precision, one_tie = _precision(target, gradients)
    modes, stretch = np.zeros((0, target.n)), np.zeros((0, layout.shape[1]))
    if smooth and target.dim:
        pull = (
            None
            if thermal
            else prior_precision(target, typical[-1])[:, : layout.shape[1] : target.dim]
        )
        modes, stretch = _slow_modes(
            target, precision[target.paths[..., 0]], gradients[:, target.paths], one_tie, pull
        )

    # How far a unit step of u moves each block's log norm.
    spread = precision**-0.5
    radial = points / scales * spread
    radial[:, layout] += modes.T @ ((stretch - 1) * (modes @ radial[:, layout]))
    steps = np.sqrt((np.square(radial) @ members.T).mean(axis=0))
    widths = _PIN * steps / np.exp(2 * log_norms.mean(axis=0))

    scalars, few = np.flatnonzero(blocks == count), _evenly(points, -(-most // 32))
    shared = np.r_[scalars, len(blocks) + np.arange(count)]
    drag = np.zeros((len(effects), len(shared)))
    if len(effects):
        slopes = [partial(_sheared, shear, near(x)) for x in few]
        follow = partial(_following, slopes, few, effects, precision[effects])
        for column in np.flatnonzero(np.isin(scalars, target.shared)):
            drag[:, column] = follow(np.eye(1, len(blocks), scalars[column]))
        for block in np.unique(blocks[moving]):
            drag[:, len(scalars) + block] = follow(few * members[block])
    geometry = Geometry(
        blocks,
        np.column_stack([log_norms.mean(axis=0), widths, members.sum(axis=1)]),
        spread,
        shear[0],
        modes,
        stretch,
        shared,
        points[:, scalars].mean(axis=0),
        np.array([np.eye(len(shared))] * 2),
        effects,
        drag,
        shear[2],
    )
    return _whitened(target, geometry, near, _evenly(typical, most // 8))


def _indices(target: Target, wanted: Callable[[Block], bool]) -> np.ndarray:
    return target.indices(*(x for x in target.density.slices if wanted(target.posterior.block(x))))


def _blocks(target: Target) -> tuple[np.ndarray, int]:
    """A block for each variance of variables by node, and their number, which the scalars get."""
    blocks, count = np.full(target.density.size, -1), 0
    for law in (x for x in target.posterior.node_laws if x.name in target.density.slices):
        own, parts = target.indices(law.name).reshape(target.n, -1), np.zeros(1, int)
        if law.sides is not None:
            parts = law.sides[:, None]
        elif law is target.posterior.law:  # The persistence gives each frequency its own variance.
            own, parts = target.paths, np.frexp(np.arange(target.paths.shape[1]))[1][:, None]
        blocks[own] = count + parts
        count += 1 + int(parts.max())
    blocks[_indices(target, lambda x: x.moves and x.role is not Role.NODE)] = 0
    return np.where(blocks < 0, count, blocks), count


def _precision(target: Target, gradients: np.ndarray) -> tuple[np.ndarray, float]:
    """Of each entry, and what a node's position has for a single tie."""
    precision, ties = (
        np.square(gradients).mean(axis=0) + 1e-12,
        1 + target.network.degrees,
    )
    by_node = precision[target.paths].sum(axis=2) / max(target.dim, 1)
    # A node that is alone now would otherwise move so fast that its next encounter diverges.
    one_tie = 2 * np.median(by_node[:, 0] / ties)
    precision[target.paths] = by_node.clip(min(one_tie, np.median(by_node[:, 0])))[..., None]
    # Among many nodes and few points, some gradient is small by chance. Degrees count as 4 points.
    for column in target.nodal.T:
        usual = np.median(precision[column] / ties) * ties
        precision[column] = precision[column].clip(usual * 4 / (4 + len(gradients)))
    others = _indices(target, lambda x: x.moves and x.role is not Role.NODE)
    precision[others] = precision[others].max(initial=0)  # Their labels may switch.
    return precision, one_tie


def _shear(target: Target, points: np.ndarray, gradients: np.ndarray, thermal: bool) -> np.ndarray:
    """The slopes that leave each node's outward pull uncorrelated with those on its effects."""
    layout, effects = target.paths[:, 0], target.effects
    if (
        target.can_fold
        or target.paths.shape[1] > 1
        or not (thermal and target.posterior.space.metric and effects.size)
    ):
        return np.zeros((0, 1))
    norms, pulls = np.linalg.norm(points[:, layout], axis=2), gradients[:, effects]
    outward = (gradients[:, layout] * points[:, layout]).sum(axis=2) / norms
    squares = np.einsum("sne,snf->nef", pulls, pulls)
    squares *= 1 + np.eye(effects.shape[1]) * 4 / len(points)  # Shrinks the slopes of few points.
    slopes = np.linalg.pinv(squares) @ np.einsum("sne,sn->ne", pulls, outward)[..., None]
    return np.column_stack([norms.mean(axis=0), -slopes[..., 0]])


def _sheared(shear: _Shear, density: CDensity, point: np.ndarray) -> np.ndarray:
    """The gradient at a point, both before the shear."""
    apply_shear(*shear, point := point.copy(), 1.0)
    pull_back(*shear, point, gradient := density(point)[1])
    return gradient


def _slow_modes(
    target: Target,
    precision: np.ndarray,
    gradients: np.ndarray,
    one_tie: float,
    pull: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal patterns over the nodes, and the factor that stretches each.

    Ties act as springs, so the soft patterns are the smooth ones. `gradients` say how soft.
    With the prior's `pull` on each node, they are at least as stiff as that and the springs.
    Arrays are by node and frame, and each frame has its own factors.
    """
    modes = np.linalg.qr(target.smooth_patterns * np.sqrt(precision[:, :1]))[0].T
    curvatures = []
    for frame in range(precision.shape[1]):
        moves = modes / np.sqrt(precision[:, frame])
        curvature = np.square(moves @ gradients[:, :, frame]).mean(axis=(0, 2))
        if pull is not None:
            springs = one_tie / 2 * (laplacian(target.starts.adjacency) @ moves.T).T
            curvature = curvature.clip((moves * (springs + pull[:, frame] * moves)).sum(axis=1))
        curvatures.append(curvature.clip(one_tie / 2 * np.square(moves).max(axis=1)))
    shares = np.transpose(curvatures).clip(max=_MODE_CURVATURE) / _MODE_CURVATURE
    slow = shares.min(axis=1) < 1
    return np.ascontiguousarray(modes[slow]), np.repeat(shares[slow] ** -0.5, target.dim, axis=1)


def _following(
    gradients_at: Sequence[Callable[[np.ndarray], np.ndarray]],
    points: np.ndarray,
    effects: np.ndarray,
    precision: np.ndarray,
    directions: np.ndarray,
) -> np.ndarray:
    """How the effects' conditional mode moves when `points` move along `directions`."""

    def slopes(points: np.ndarray) -> np.ndarray:
        return np.array([gradient(x) for gradient, x in zip(gradients_at, points, strict=True)])

    gradients = slopes(points)

    def pull(directions: np.ndarray) -> np.ndarray:
        step = 1e-6 / (np.abs(directions).max() + 1e-100)
        return (slopes(points + step * directions) - gradients)[:, effects].mean(axis=0) / step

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


def highest_frequency(geometry: Geometry, density: CDensity, point: np.ndarray) -> float:
    """The root of the largest curvature, by power iteration.

    Differences are taken over one sd, as a kink is infinitely stiff but does no harm.
    """
    evaluate = in_coordinates(geometry, density)
    y = from_model(geometry, point, np.zeros(len(geometry.pins)))
    pull, (_, gradient) = np.random.default_rng(0).standard_normal(len(y)), evaluate(y)
    for _ in range(_POWER_ITERATIONS):
        pull = gradient - evaluate(y + pull / (np.linalg.norm(pull) + 1e-300))[1]
    return float(np.linalg.norm(pull) ** 0.5)


def _whitened(target: Target, geometry: Geometry, near: Near, points: np.ndarray) -> Geometry:
    """With unit curvature among the scalars and the scales, when the nodes' u are held fixed."""

    def hessian(x: np.ndarray) -> np.ndarray:
        evaluate = in_coordinates(geometry, near(x))
        y = from_model(geometry, x, np.zeros(len(geometry.pins)))
        return negative_hessian(evaluate, y, evaluate(y)[1], geometry.shared)

    mean = np.mean(list(map(hessian, points)), axis=0)
    for name in target.density.slices:  # A spare entry may come to be as stiff as any other.
        own = np.flatnonzero(np.isin(geometry.shared, target.indices(name)))
        if target.posterior.block(name).spare and len(own):
            mean[own, own] = mean[own, own].max()
    root = inverse_root(mean)
    return geometry._replace(whitening=np.array([root, np.linalg.inv(root)]))
