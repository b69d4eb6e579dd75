"""Descriptive statistics of a network, equal to networkx's and far quicker."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bayeslpm.data.network import Network, is_among
from bayeslpm.data.walks import geodesic_counts, shared_partners

_GEODESIC_WORK = 500_000_000


class Statistics:
    """Triangles, shared partners and components ignore direction. Arrays count by value."""

    def __init__(self, network: Network) -> None:
        self.network = network

    @cached_property
    def _undirected(self) -> sparse.csr_array:
        return self.network.adjacency(symmetric=True)

    @property
    def edges(self) -> int:
        return self.network.n_edges

    @property
    def mean_degree(self) -> float:
        return float(self.network.degrees.mean())

    @property
    def max_degree(self) -> int:
        return int(self.network.degrees.max())

    @property
    def isolates(self) -> int:
        return int((self.network.degrees == 0).sum())

    @property
    def degree(self) -> np.ndarray:
        return np.bincount(self.network.degrees)

    @property
    def first_side_degree(self) -> np.ndarray:
        return np.bincount(self.network.degrees[self.network.ends[0]])

    @property
    def second_side_degree(self) -> np.ndarray:
        return np.bincount(self.network.degrees[self.network.ends[1]])

    @property
    def four_cycles(self) -> int:
        """Of a bipartite network: each is two nodes of one side with two partners in common."""
        squares = self.network.degrees.astype(np.int64) ** 2
        side, middle = sorted(self.network.ends, key=lambda x: -squares[x].sum())
        ties, total = self._undirected[side], 0.0
        for rows in np.array_split(np.arange(len(side)), 1 + squares[middle].sum() // 10**7):
            shared = (ties[rows] @ ties.T).data
            total += shared @ (shared - 1)
        degrees = self.network.degrees[side].astype(np.int64)
        return int(total - degrees @ (degrees - 1)) // 4

    @property
    def out_degree(self) -> np.ndarray:
        return np.bincount(np.bincount(self.network.edges[:, 0], minlength=self.network.n_nodes))

    @property
    def in_degree(self) -> np.ndarray:
        return np.bincount(np.bincount(self.network.edges[:, 1], minlength=self.network.n_nodes))

    @cached_property
    def shared_partners(self) -> np.ndarray:
        counts = shared_partners(self._undirected.indptr, self._undirected.indices)
        return np.bincount(counts, minlength=1) // 2

    @property
    def triangles(self) -> int:
        return int(self.shared_partners @ np.arange(len(self.shared_partners))) // 3

    @property
    def transitivity(self) -> float:
        degrees = np.diff(self._undirected.indptr).astype(np.int64)
        return 6 * self.triangles / max(int(degrees @ (degrees - 1)), 1)

    @property
    def reciprocity(self) -> float:
        network = self.network
        mutual = is_among(network.keys(network.edges[:, ::-1]), network.keys(network.edges))
        return mutual.sum() / max(network.n_edges, 1)

    @property
    def reverse_correlation(self) -> float:
        """Between a directed pair's two values, with zero for any that is not listed."""
        network, mean_square = self.network, self.total_weight**2 / self.network.n_dyads
        products = network.weights @ network.values_at(network.edges[:, ::-1])
        return float((products - mean_square) / max(self.squared_weight - mean_square, 1e-300))

    @property
    def balance(self) -> float:
        """The share of triangles with an even number of negative sides, each side by its sum."""
        network = self.network
        signs = sparse.csr_array((network.weights, network.edges.T), shape=self._undirected.shape)
        signs = (signs + signs.T).sign()
        signed, count = ((x @ x * x).sum() for x in (signs, abs(signs)))
        return float(1 + signed / max(count, 1)) / 2

    @property
    def components(self) -> int:
        return connected_components(self._undirected, connection="strong", return_labels=False)

    @property
    def total_weight(self) -> float:
        return float(self.network.weights.sum())

    @property
    def squared_weight(self) -> float:
        return float(self.network.weights @ self.network.weights)

    def geodesics(self, n_sources: int | None = None) -> np.ndarray:
        """Ordered pairs at each distance; entry 0 counts the unreachable ones."""
        n = self.network.n_nodes
        sources = np.random.default_rng(0).permutation(n)[:n_sources]
        graph = self.network.adjacency() if self.network.directed else self._undirected
        counts = geodesic_counts(graph.indptr, graph.indices, sources)
        counts[0] = len(sources) * n - counts.sum()
        return counts[: max(1, len(np.trim_zeros(counts, "b")))]

    @property
    def affordable_sources(self) -> int:
        """All nodes, or as many as keep the geodesics of a large network quick."""
        return max(64, _GEODESIC_WORK // 10 // (self.network.n_edges + self.network.n_nodes))


def overlap(first: Network, second: Network) -> tuple[int, int, int]:
    """The positive ties of both, of the first alone and of the second alone, among shared dyads."""
    a, b = (
        x.keys(other.observed(x.edges[x.weights > 0]))
        for x, other in ((first, second), (second, first))
    )
    both = int(is_among(a, b).sum())
    return both, len(a) - both, len(b) - both


def auc(tied: np.ndarray, scores: np.ndarray) -> float:
    """The chance that a tied pair scores above an untied one, with equal scores counting half."""
    ties, others = int(tied.sum()), int((~tied).sum())
    if not (ties and others):
        return np.nan
    return float((pd.Series(scores).rank()[tied].sum() - ties * (ties + 1) / 2) / (ties * others))
