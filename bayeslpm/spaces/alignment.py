"""Removing what the likelihood cannot see: rotation, reflection, translation, and boosts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

_STARTS, _MOST_ROUNDS, _MOST_VALUES = 6, 50, 70_000
_MOST_NODES = 2000  # That align a draw. They fix its motion to a fiftieth of one node's sd.


@dataclass(frozen=True)
class Motion:
    """The maps x -> x @ matrix + shift, one for each leading index."""

    matrix: np.ndarray
    shift: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        frames = [None] * (self.matrix.ndim == 3 and x.ndim == 4)  # A draw's waves move as one.
        moved = x @ self.matrix.astype(x.dtype)[..., *frames, :, :]
        moved += self.shift[..., *frames, None, :]
        return moved

    def undo(self, x: np.ndarray) -> np.ndarray:
        inverse = np.linalg.inv(self.matrix)
        return Motion(inverse, -(self.shift[..., None, :] @ inverse)[..., 0, :])(x)


def best_rotation(cross: np.ndarray, positive: int | None = None) -> np.ndarray:
    """The orthogonal Q that maximises tr(Q' cross), keeping the first `positive` axes apart."""
    rotation = np.zeros_like(cross)
    split = cross.shape[-1] if positive is None else positive
    for block in (slice(split), slice(split, None)):
        left, _, right = np.linalg.svd(cross[..., block, block])
        rotation[..., block, block] = left @ right
    return rotation


def procrustes(
    x: np.ndarray, reference: np.ndarray, translate: bool = True, positive: int | None = None
) -> Motion:
    centre, target = (translate * y.mean(axis=-2, keepdims=True) for y in (x, reference))
    rotation = best_rotation(x.mT @ (reference - target), positive)
    return Motion(rotation, (target - centre @ rotation)[..., 0, :])


def align(x: ArrayLike, reference: ArrayLike, *, translate: bool = True) -> np.ndarray:
    """Rotate, reflect and shift positions (..., node, dim) to be nearest to `reference`.

    Nothing is scaled, so every distance stays as it is.

    >>> lpm.align([[0, 0], [0, 2]], reference=[[5, 5], [7, 5]]).round(6)
    array([[5., 5.],
           [7., 5.]])
    """
    x, reference = np.asarray(x, dtype=np.float64), np.asarray(reference, dtype=np.float64)
    if reference.ndim != 2 or x.shape[-2:] != reference.shape:
        raise ValueError(
            f"Expected (..., node, dim) and (node, dim); got {x.shape}, {reference.shape}."
        )
    if not (np.isfinite(x).all() and np.isfinite(reference).all()):
        raise ValueError("Positions to align must be finite; drop the nodes that are not.")
    return procrustes(x, reference, translate)(x)


def canonical_map(second_moment: np.ndarray, positive: int) -> tuple[np.ndarray, np.ndarray]:
    """The map that keeps indefinite products and makes the second moments diagonal.

    Returns it with the signed eigenvalues, descending. Null directions are mapped to zero.
    """
    signs = np.where(np.arange(second_moment.shape[-1]) < positive, 1.0, -1.0)
    moments, axes = np.linalg.eigh(second_moment)
    roots = np.sqrt(np.where(moments > 1e-13 * moments[..., -1:], moments, 0))
    root, inverse = (
        (axes * scales[..., None, :]) @ axes.mT
        for scales in (roots, np.divide(1, roots, out=np.zeros_like(roots), where=roots > 0))
    )
    eigenvalues, vectors = np.linalg.eigh((root * signs) @ root)
    eigenvalues, vectors = eigenvalues[..., ::-1], vectors[..., ::-1]
    return inverse @ vectors * np.sqrt(np.abs(eigenvalues))[..., None, :], eigenvalues


def align_draws(draws: np.ndarray, translate: bool, positive: int) -> Motion:
    """Generalised Procrustes for (draw, node, dim): each draw is moved onto the mean of all."""
    dim, draws = draws.shape[-1], draws[:, :: -(-draws.shape[1] // _MOST_NODES)].astype(float)
    prior_map = np.eye(dim)
    if 0 < positive < dim:
        prior_map, _ = canonical_map(draws.mT @ draws / draws.shape[1], positive)
        draws = draws @ prior_map
    # Where a group of nodes has two mirror images, the mean depends on where it starts.
    sample = draws[
        :: max(1, len(draws) // 1000, min(len(draws) // 200, draws.size // _MOST_VALUES))
    ]
    means = (
        _mean_shape(sample, x, translate, positive) for x in sample[:: -(-len(sample) // _STARTS)]
    )
    reference = max(means, key=np.linalg.norm)
    for block in (slice(positive), slice(positive, None)):
        reference[:, block] = principal_axes(reference[:, block])
    motion = procrustes(draws, reference, translate, positive)
    return Motion(prior_map @ motion.matrix, motion.shift)


def _mean_shape(draws: np.ndarray, start: np.ndarray, translate: bool, positive: int) -> np.ndarray:
    """The centred mean of aligned draws. The larger it is, the nearer they lie to it."""
    mean, size = start - translate * start.mean(axis=0), 0.0
    for _ in range(_MOST_ROUNDS):
        mean = procrustes(draws, mean, translate, positive)(draws).mean(axis=0)
        size, before = float(np.linalg.norm(mean)), size
        if size - before <= 1e-5 * size:
            break
    return mean


def principal_axes(x: np.ndarray) -> np.ndarray:
    """Rotate about the origin so that the first coordinate varies most."""
    return x @ np.linalg.eigh(x.T @ x)[1][:, ::-1]
