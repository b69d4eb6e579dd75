"""Smooth deformations of a layout, as extra directions for the optimiser.

Moving nodes one by one bends a large layout only by diffusion. Hat functions on nested grids
bend it at every wavelength in a few steps, as in a multilevel preconditioner.
"""

from itertools import product

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from bayeslpm.likelihood.design import PROBED_PAIRS
from bayeslpm.spaces.alignment import principal_axes

_MOST_AXES = 3  # A grid's size is exponential in its axes.
_NODES_IN_A_CELL = 16  # Finer patterns are about as stiff as single nodes.
# A grid helps if its hats are this much softer than their nodes are one by one.
_SOFT = 0.3


def coarse_basis(
    layout: np.ndarray, precision: np.ndarray, ties: np.ndarray
) -> LinearOperator | None:
    """(node, hat function) displacements, each scaled to about unit curvature."""
    n = len(layout)
    ties = ties[:: 1 + len(ties) // PROBED_PAIRS]
    lengths = np.linalg.norm(layout[ties[:, 0]] - layout[ties[:, 1]], axis=1)
    first, second = ties[lengths <= np.quantile(lengths, 0.9)].T  # Long ties barely pull.
    places = layout if layout.shape[1] < _MOST_AXES else principal_axes(layout)[:, :_MOST_AXES]
    low, high = np.quantile(places, [0.001, 0.999], axis=0)
    places, axes = ((places - low) / (high - low + 1e-300)).clip(0, 1), places.shape[1]
    finest = int(np.log2(n / _NODES_IN_A_CELL) / axes)
    on_nodes = _hat_functions(places, 2**finest)
    corners = np.indices([2**finest + 1] * axes).reshape(axes, -1).T / 2**finest
    strain = on_nodes[first] - on_nodes[second]
    strain = strain.T @ strain * (precision.sum() / len(first) / 2)
    weight = on_nodes.T @ sparse.diags_array(precision) @ on_nodes
    levels = []
    for depth in range(finest + 1):
        hats = _hat_functions(corners, 2**depth)
        stiffness, alone = ((hats * (x @ hats)).sum(axis=0) for x in (strain, weight))
        if (softness := stiffness.sum() / alone.sum()) < _SOFT:
            stiffness = np.maximum(stiffness, softness * alone) + precision.mean()
            levels.append(hats @ sparse.diags_array(stiffness**-0.5))
    if not levels:
        return None
    return aslinearoperator(on_nodes) @ aslinearoperator(sparse.hstack(levels, format="csr"))


def _hat_functions(places: np.ndarray, cells: int) -> sparse.csr_array:
    """Multilinear interpolation onto `places` in the unit cube, from the corners of a grid."""
    n, axes = places.shape
    cell = np.minimum(places * cells, cells - 1).astype(np.int64)
    inside, offsets = places * cells - cell, np.array(list(product((0, 1), repeat=axes)))
    weights = np.where(offsets, inside[:, None], 1 - inside[:, None]).prod(axis=2)
    corners = (cell[:, None] + offsets) @ (cells + 1) ** np.arange(axes)[::-1]
    entries = weights.ravel(), corners.ravel(), np.arange(n + 1) * len(offsets)
    return sparse.csr_array(entries, shape=(n, (cells + 1) ** axes))
