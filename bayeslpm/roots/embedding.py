"""The truncated, weighted, signed spectral embedding of an adjacency matrix."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslpm.data.network import Network
from bayeslpm.data.reading.convert import as_network
from bayeslpm.data.spectral import extreme_eigenpairs, signed_embedding
from bayeslpm.roots.distribution import GraphRootDistribution
from bayeslpm.runtime.limits import require_count

MOST_DIMENSIONS = 256


@dataclass(frozen=True, eq=False, repr=False)
class Embedding:
    """The `positive` and `negative` coordinates by node, and their adjacency `eigenvalues`.

    Eigenvalues larger in size than `threshold` stand out from the noise.
    """

    network: Network
    eigenvalues: np.ndarray
    positive: pd.DataFrame
    negative: pd.DataFrame
    threshold: float

    @property
    def coordinates(self) -> pd.DataFrame:
        return pd.concat([self.positive, self.negative], axis=1)

    @property
    def distribution(self) -> GraphRootDistribution:
        """The estimate: the empirical distribution of the rows."""
        return GraphRootDistribution.from_points(self.positive, self.negative)

    def place(self, ties: Iterable[Hashable]) -> pd.Series:
        """The coordinates of a new node with ties to these nodes, by least squares."""
        return self.coordinates.iloc[np.unique(self.network.locate(ties))].sum() / self.eigenvalues

    def spectrum(self, extra: int = 8) -> np.ndarray:
        """The kept eigenvalues and up to `extra` more from each end, descending."""
        adjacency, most = self.network.adjacency(), self.network.n_nodes
        high, low = (
            _beyond(sign * adjacency, min(part.shape[1] + extra, most), 0)
            for sign, part in ((1, self.positive), (-1, self.negative))
        )
        return np.concatenate([high, -low[::-1]])

    def __repr__(self) -> str:
        sizes = f"{self.positive.shape[1]} positive and {self.negative.shape[1]} negative"
        return f"Embedding of {self.network.n_nodes:,} nodes in {sizes} dimensions"


def embed(network: Any, positive: int | None = None, negative: int | None = None) -> Embedding:
    """Columns sqrt(|eigenvalue|) · eigenvector, from both ends of the adjacency spectrum.

    A part whose size is not given keeps the eigenvalues beyond 1 + 2 sqrt(max k (1 - k / (n - 1))),
    over the degrees k, and at least one positive one. Every non-zero weight counts as a tie.

    >>> lpm.roots.embed(nx.complete_bipartite_graph(20, 20))
    Embedding of 40 nodes in 1 positive and 1 negative dimensions
    """
    network = as_network(network)
    if network.directed:
        raise ValueError("The embedding needs an undirected network: as_network(directed=False).")
    if len(network.missing) or not network.n_edges:
        raise ValueError("The embedding needs a fully observed network with at least one edge.")
    adjacency, degrees, n = network.adjacency(), network.degrees, network.n_nodes
    threshold = float(1 + 2 * np.sqrt((degrees * (1 - degrees / (n - 1))).max()))
    positive = max(1, _count_beyond(adjacency, threshold)) if positive is None else positive
    negative = _count_beyond(-adjacency, threshold) if negative is None else negative
    sizes = require_count("positive", positive, 0), require_count("negative", negative, 0)
    require_count("positive + negative", sum(sizes), 1, min(n, MOST_DIMENSIONS))
    values, columns = signed_embedding(adjacency, *sizes)
    real = values * np.repeat([1, -1], sizes) > 1e-9 * np.abs(values).max()
    if not real.all():
        raise ValueError(
            f"Too many dimensions: of the {positive} positive and {negative} negative eigenvalues "
            f"asked for, the network has {real[:positive].sum()} and {real[positive:].sum()}."
        )
    x, y = (
        pd.DataFrame(part, network.index, [f"{letter}{k + 1}" for k in range(part.shape[1])])
        for letter, part in zip("xy", np.hsplit(columns, [positive]), strict=True)
    )
    return Embedding(network, values, x, y, threshold)


def _beyond(matrix: sparse.csr_array, count: int, threshold: float) -> np.ndarray:
    values, _ = extreme_eigenpairs(matrix, count, tol=1e-3)
    return values[values > threshold + 1e-9]


def _count_beyond(matrix: sparse.csr_array, threshold: float) -> int:
    count, most = 2, min(matrix.shape[0], MOST_DIMENSIONS // 2)
    while (found := len(_beyond(matrix, count, threshold))) == count < most:
        count = min(2 * count, most)
    return found
