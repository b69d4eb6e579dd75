"""Mirroring a group of nodes: the move that leads from one mode of a distance model to another.

A tightly knit group keeps its inner distances when it is mirrored, so both images are modes. No
small step leads from one to the other, as the group would have to pass through itself.
"""

from collections.abc import Iterator

import networkx as nx
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

MOST_NODES = 600
_RESOLUTIONS = (0.5, 1, 2, 4)
_FRINGES = (2, 4, 8, 16)
_MOST_LEAVING, _LARGEST_LOOSE = 30, 40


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


def loose_groups(adjacency: sparse.csr_array, rng: np.random.Generator) -> list[np.ndarray]:
    """The nodes and small groups that few ties hold in place."""
    degrees = np.diff(adjacency.indptr)
    loose = np.flatnonzero(degrees <= _MOST_LEAVING)
    found = [loose[x] for x in groups(adjacency[loose][:, loose], rng)] if len(loose) else []
    for most in _FRINGES:
        found += _pieces(adjacency, np.flatnonzero(degrees <= most))
    found = [x for x in found if 1 < len(x) <= min(_LARGEST_LOOSE, len(degrees) / 2)]
    found = [x for x in found if degrees[x].sum() - adjacency[x][:, x].nnz <= _MOST_LEAVING]
    return [*found, *loose[:, None]]


def groups_around(adjacency: sparse.csr_array, nodes: list[int]) -> list[np.ndarray]:
    """Each of `nodes` alone, and those that are tied to each other together."""
    members = np.sort(np.array(nodes, dtype=np.int64))
    among = adjacency[members][:, members]
    pairs = members[np.column_stack(sparse.triu(among).nonzero())]
    return [*members[:, None], *pairs[: len(members)], *_pieces(adjacency, members)]


def _pieces(adjacency: sparse.csr_array, nodes: np.ndarray) -> list[np.ndarray]:
    """The components that `nodes` form among themselves, if small enough to move as one."""
    count, labels = connected_components(adjacency[nodes][:, nodes])
    pieces = (nodes[labels == k] for k in range(count))
    return [x for x in pieces if 1 < len(x) <= min(_LARGEST_LOOSE, adjacency.shape[0] / 2)]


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
