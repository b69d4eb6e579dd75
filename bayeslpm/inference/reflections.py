"""Mirroring a group of nodes: the move that leads from one mode of a distance model to another.

A tightly knit group keeps its inner distances when it is mirrored, so both images are modes. No
small step leads from one to the other, as the group would have to pass through itself.
"""

from collections.abc import Iterator

import networkx as nx
import numpy as np
from scipy import sparse

MOST_NODES = 600  # Past this, reflecting every community takes several times the rest of a search.
_RESOLUTIONS = (0.5, 1, 2, 4)  # Louvain's, from unions of communities down to their parts.


def groups(adjacency: sparse.csr_array, rng: np.random.Generator) -> list[np.ndarray]:
    """Communities at several resolutions, largest first."""
    graph, found = nx.from_scipy_sparse_array(adjacency), set()
    for resolution in _RESOLUTIONS:
        seed = int(rng.integers(2**32))
        found |= set(
            map(
                frozenset, nx.community.louvain_communities(graph, resolution=resolution, seed=seed)
            )
        )
    members = sorted(
        (sorted(x) for x in found if 1 < len(x) < len(graph)), key=lambda x: (-len(x), x)
    )
    return [np.array(x) for x in members]


def mirror_images(
    adjacency: sparse.csr_array, layout: np.ndarray, group: np.ndarray
) -> Iterator[np.ndarray]:
    """The layout with `group` flipped where it stands, and flipped across its ties to the rest."""
    inside = np.isin(np.arange(len(layout)), group)
    own, other = adjacency[group].nonzero()
    leaving = ~inside[other]
    if not leaving.any():
        return
    near, far = layout[group[own[leaving]]], layout[other[leaving]]
    centre = layout[group].mean(axis=0)
    for points in (np.array([centre, far.mean(axis=0)]), np.concatenate([near, far])):
        origin = points.mean(axis=0)
        normal = np.linalg.eigh((points - origin).T @ (points - origin))[1][:, 0]
        mirrored = layout.copy()
        mirrored[group] -= 2 * np.outer((layout[group] - origin) @ normal, normal)
        yield mirrored
