"""The groups of nodes that might jump together. They depend on the network alone."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, leaves_list, linkage

_NO_TIE = 1e-15  # A similarity that is zero but for rounding.
# A large cluster can grow node by node. Keeping every stage would take quadratic memory.
_DISTINCT = 1.05
_MOST_LINKED = 10_000  # Nodes in the hierarchy, whose pairs then take 0.4 GB.
_STRANGERS = 500  # Partners for a group that has none: enough to stand for the whole layout.


class Groups(NamedTuple):
    """Group g has the `members` from `starts[g, 0]` and the `partners` from `starts[g, 1]`.

    A partner is listed once for each tie into the group. `sides` says which of the group's two
    parts a member is in. Members are shuffled, so that the first few stand for all.
    """

    starts: np.ndarray
    members: np.ndarray
    partners: np.ndarray
    sides: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts[:, 0])

    def sums(self, by_node: np.ndarray) -> np.ndarray:
        return np.add.reduceat(by_node[self.members], self.starts[:-1, 0])


def loosest_nodes(adjacency: sparse.csr_array) -> np.ndarray:
    """All nodes or, of very many, the isolates and those with the fewest ties around them."""
    degrees = np.diff(adjacency.indptr)
    around = degrees + adjacency @ degrees / degrees.clip(1)
    return np.sort(np.argsort(around, kind="stable")[: _MOST_LINKED + (degrees == 0).sum()])


def find_groups(adjacency: sparse.csr_array) -> Groups:
    """Each loose node, each cluster of a hierarchy of them, and each pair of its communities."""
    n, rng, nodes = adjacency.shape[0], np.random.default_rng(0), loosest_nodes(adjacency)
    parts = [(np.array([node]), np.array([], dtype=int)) for node in nodes]
    degrees = np.diff(adjacency.indptr)
    linked = nodes if len(nodes) <= _MOST_LINKED else nodes[degrees[nodes] > 0]
    if len(linked) > 1:
        among = adjacency[linked][:, linked]
        parts += [(linked[a], linked[b]) for a, b in _larger_groups(among, degrees[linked])]
    distinct = {np.sort(np.concatenate(x)).tobytes(): x for x in parts}
    parts = [x for x in distinct.values() if len(x[0]) + len(x[1]) < n]
    members = [rng.permutation(np.concatenate(x)) for x in parts]
    partners = [_partners(adjacency, x) for x in members]
    starts = np.cumsum(
        [(0, 0), *((len(a), len(b)) for a, b in zip(members, partners, strict=True))], axis=0
    )
    sides = np.concatenate(
        [np.isin(x, second, kind="table") for x, (_, second) in zip(members, parts, strict=True)]
    )
    return Groups(starts, np.concatenate(members), np.concatenate(partners), sides)


def _larger_groups(
    adjacency: sparse.csr_array, degrees: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    n = len(degrees)
    ties = sparse.triu(adjacency, 1).tocoo()
    first, second = ties.row.astype(np.int64), ties.col.astype(np.int64)
    # Average linkage, on ties as a multiple of what the degrees lead one to expect.
    distances = np.ones(n * (n - 1) // 2)
    distances[n * first - first * (first + 3) // 2 + second - 1] -= 1 / (
        degrees[first] * degrees[second]
    )
    tree = linkage(distances, "average")
    parts = _clusters(tree)
    for cut in (1 / (degrees.sum() + 1), _NO_TIE):  # Into communities, and into components.
        labels = fcluster(tree, 1 - cut, "distance")
        pieces = sorted(
            (np.flatnonzero(labels == k) for k in np.unique(labels)), key=len, reverse=True
        )
        parts += combinations(pieces[: int(np.sqrt(n))], 2)
    return parts


def _clusters(tree: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The two parts of each cluster that ties hold together, but for those that are like others."""
    order, children = leaves_list(tree).astype(np.int64), tree[:, :2].astype(int)
    sizes, starts = np.r_[np.ones(len(order)), tree[:, 3]].astype(int), np.argsort(order).tolist()
    parent_sizes = np.full(len(sizes), np.inf)
    parent_sizes[children] = np.where(tree[:, 2] < 1 - _NO_TIE, tree[:, 3], np.inf)[:, None]
    found = []
    for k, pair in enumerate(children, len(order)):
        starts.append(min(starts[x] for x in pair))
        distinct = max(sizes[k] / sizes[pair].max(), parent_sizes[k] / sizes[k]) > _DISTINCT
        if distinct and tree[k - len(order), 2] < 1 - _NO_TIE:
            left, right = (order[starts[x] : starts[x] + sizes[x]] for x in pair)
            found.append((left, right))
    return found


def _partners(adjacency: sparse.csr_array, members: np.ndarray) -> np.ndarray:
    """A group that has no tie to the rest takes evenly spaced strangers."""
    outside = np.ones(adjacency.shape[0], dtype=bool)
    outside[members] = False
    ends = np.concatenate(
        [adjacency.indices[adjacency.indptr[i] : adjacency.indptr[i + 1]] for i in members]
    )
    ends = ends[outside[ends]]
    if not len(ends):
        ends = np.flatnonzero(outside)[:: -(-outside.sum() // _STRANGERS)]
    return ends.astype(np.int32)
