"""The observed network: labelled nodes and a sorted list of ties."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bayeslpm.runtime.limits import require_count

if TYPE_CHECKING:
    import networkx as nx

type Pairs = Iterable[tuple[Hashable, Hashable]]


def no_pairs() -> np.ndarray:
    return np.empty((0, 2), dtype=np.int32)


def pair_keys(pairs: np.ndarray, n: int) -> np.ndarray:
    """One integer for each row of `pairs`, which sorts as the rows do."""
    keys = pairs[:, 0].astype(np.int64)
    keys *= n
    keys += pairs[:, 1]
    return keys


def pairs_from_keys(keys: np.ndarray, n: int) -> np.ndarray:
    pairs = np.empty((len(keys), 2), dtype=np.int32)
    np.divmod(keys, max(n, 1), out=(pairs[:, 0], pairs[:, 1]), casting="unsafe")
    return pairs


def is_among(keys: np.ndarray, sorted_keys: np.ndarray) -> np.ndarray:
    if not len(sorted_keys):
        return np.zeros(len(keys), dtype=bool)
    return sorted_keys.take(np.searchsorted(sorted_keys, keys), mode="clip") == keys


def orient(pairs: np.ndarray, directed: bool, side: np.ndarray | None) -> np.ndarray:
    """Write each dyad one way: as given, from the first side, or from the smaller index."""
    if directed:
        return pairs
    flipped = pairs[:, 0] > pairs[:, 1] if side is None else side[pairs[:, 0]]
    return np.where(flipped[:, None], pairs[:, ::-1], pairs)


def listed_rows(
    rows: pd.DataFrame | Iterable[Any] | None, columns: tuple[str, ...], noun: str
) -> list[Any]:
    """From any iterable or table. A table that has the `columns` may have others too."""
    if isinstance(rows, pd.DataFrame):
        named = set(columns) <= set(rows.columns)
        rows = (rows[list(columns)] if named else rows).itertuples(index=False)
    listed = [] if rows is None else list(rows)
    for row in listed:
        if isinstance(row, str) or not hasattr(row, "__len__") or len(row) != len(columns):
            raise ValueError(f"Expected a list of ({', '.join(columns)}) {noun}; found {row!r}.")
    return listed


def label_index(labels: Iterable[Hashable]) -> pd.Index:
    """An index that keeps tuples whole and never turns an integer label into a float."""
    labels = list(labels)
    mixed = len(set(map(type, labels))) > 1
    return pd.Index(labels, name="node", tupleize_cols=False, dtype=object if mixed else None)


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """An immutable network in O(nodes + edges) memory. Make one with `as_network`.

    >>> network = lpm.as_network(nx.path_graph("abc"))
    >>> network.nodes, network.n_edges, network.directed
    (('a', 'b', 'c'), 2, False)

    Attributes
    ----------
    nodes : The labels, in the order that every array follows.
    edges : Sorted (edge, 2) indices into `nodes`.
    weights : One non-zero value for each edge.
    missing : Sorted indices of the pairs that were not observed.
    side : In a bipartite network, whether each node is on the second side.
    notes : What was merged, dropped or assumed while reading the data.
    """

    nodes: tuple[Hashable, ...]
    edges: np.ndarray
    weights: np.ndarray
    directed: bool = False
    missing: np.ndarray = field(default_factory=no_pairs)
    side: np.ndarray | None = None
    _attributes: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for array in (self.edges, self.weights, self.missing, self.side):
            if array is not None:
                array.flags.writeable = False

    @property
    def n_nodes(self) -> int:
        return len(self.nodes)

    @property
    def n_edges(self) -> int:
        return len(self.edges)

    @property
    def bipartite(self) -> bool:
        return self.side is not None

    @property
    def kind(self) -> str:
        return "bipartite" if self.bipartite else "directed" if self.directed else "undirected"

    @property
    def triangular(self) -> bool:
        """Whether the dyads are the pairs i < j."""
        return not (self.directed or self.bipartite)

    @property
    def n_dyads(self) -> int:
        """The number of pairs that could have a tie and were observed."""
        rows, columns = map(len, self.ends)
        possible = rows * (columns if self.bipartite else columns - 1)
        return possible // (2 if self.triangular else 1) - len(self.missing)

    @property
    def density(self) -> float:
        return self.n_edges / max(self.n_dyads, 1)

    @property
    def attributes(self) -> pd.DataFrame:
        """A copy of the node attributes, by label."""
        if self._attributes is None:
            return pd.DataFrame(index=self.index)
        return self._attributes.set_axis(self.index).copy()

    @property
    def attribute_names(self) -> list[Hashable]:
        return [] if self._attributes is None else list(self._attributes)

    def attribute(self, name: Hashable, among: np.ndarray | slice = slice(None)) -> pd.Series:
        """A node attribute that every node has, or every one `among` these."""
        attributes = self.attributes
        if name not in attributes:
            raise ValueError(f"The nodes have no attribute {name!r}; they have {list(attributes)}.")
        column = attributes[name].iloc[among]
        if (lacking := column.isna() | column.isin([np.inf, -np.inf])).any():
            node = column.index.tolist()[lacking.argmax()]
            raise ValueError(f"Node {node!r} has no finite value for {name!r}; fill it in.")
        return column

    @cached_property
    def index(self) -> pd.Index:
        return label_index(self.nodes)

    @cached_property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """The nodes that can be the first end of a dyad, and those that can be the second."""
        everyone = np.arange(self.n_nodes, dtype=np.int32)
        if self.side is None:
            return everyone, everyone
        return everyone[~self.side], everyone[self.side]

    @cached_property
    def degrees(self) -> np.ndarray:
        """Ties at each node, in and out together."""
        return np.bincount(self.edges.ravel(), minlength=self.n_nodes)

    @cached_property
    def components(self) -> np.ndarray:
        """Each node's component, whatever the ties' direction, numbered from the largest."""
        _, labels = connected_components(self.adjacency(), directed=False)
        return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]

    @cached_property
    def _numbers(self) -> dict[Hashable, int]:
        return {label: number for number, label in enumerate(self.nodes)}

    def locate(self, labels: Iterable[Hashable]) -> np.ndarray:
        """The index of each label."""
        if isinstance(labels, str):
            raise ValueError(f"Expected a list of labels, such as [{labels!r}].")
        try:
            return np.array([self._numbers[label] for label in labels], dtype=np.int32)
        except KeyError as error:
            raise ValueError(
                f"{error.args[0]!r} is not a node; the labels look like {self.nodes[:3]!r}."
            ) from None

    def locate_pairs(self, pairs: Pairs) -> np.ndarray:
        """The indices of pairs of labels, oriented as `edges` is."""
        rows = listed_rows(pairs, ("source", "target"), "pairs")
        found = self.locate(label for row in rows for label in row).reshape(-1, 2)
        impossible = ~self.is_dyad(found)
        if impossible.any():
            reason = "lies within one side" if self.bipartite else "joins a node to itself"
            raise ValueError(f"The pair {rows[impossible.argmax()]!r} {reason}: leave it out.")
        return orient(found, self.directed, self.side)

    def is_dyad(self, pairs: np.ndarray) -> np.ndarray:
        ends = pairs if self.side is None else self.side[pairs]
        return ends[:, 0] != ends[:, 1]

    def label_pairs(self, pairs: np.ndarray) -> list[tuple[Hashable, Hashable]]:
        return [(self.nodes[i], self.nodes[j]) for i, j in pairs.tolist()]

    def keys(self, pairs: np.ndarray) -> np.ndarray:
        return pair_keys(pairs, self.n_nodes)

    def values_at(self, pairs: np.ndarray) -> np.ndarray:
        """The weight of each oriented pair, zero where there is no tie."""
        keys, edge_keys = self.keys(pairs), self.keys(self.edges)
        tied = is_among(keys, edge_keys)
        values = np.zeros(len(pairs))
        values[tied] = self.weights[np.searchsorted(edge_keys, keys[tied])]
        return values

    def dyad_blocks(self, size: int = 1 << 20) -> Iterator[np.ndarray]:
        """Every possible dyad, missing ones too, in sorted blocks of about `size`."""
        rows, columns = self.ends
        step = max(1, size // len(columns))
        for start in range(0, len(rows), step):
            first = rows[start : start + step, None]
            i, j = np.nonzero(first < columns if self.triangular else first != columns)
            yield np.column_stack([first[i, 0], columns[j]])

    def dyads_of(self, node: int) -> np.ndarray:
        """Every possible dyad that has `node` at one end."""
        pairs = np.column_stack([np.full(self.n_nodes, node), np.arange(self.n_nodes)])
        pairs = orient(pairs[self.is_dyad(pairs)], self.directed, self.side)
        return np.concatenate([pairs, pairs[:, ::-1]]) if self.directed else pairs

    def observed(self, pairs: np.ndarray) -> np.ndarray:
        """Those of `pairs` that are not missing."""
        return pairs[~is_among(self.keys(pairs), self.keys(self.missing))]

    def observed_dyads(self) -> np.ndarray:
        """Every dyad that is not missing, sorted. It takes O(n²) memory."""
        return self.observed(np.concatenate(list(self.dyad_blocks())))

    def absent_pairs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """A uniform sample, without repeats, of up to `count` observed pairs that have no tie."""
        pairs = np.column_stack([rng.choice(end, 3 * count + 100) for end in self.ends])
        pairs = orient(pairs[self.is_dyad(pairs)], self.directed, self.side)
        pairs = self.observed(pairs_from_keys(np.unique(self.keys(pairs)), self.n_nodes))
        return rng.permutation(pairs[self.values_at(pairs) == 0])[:count]

    def adjacency(self, *, symmetric: bool = False) -> sparse.csr_array:
        """The 0/1 adjacency matrix; with `symmetric`, a tie either way counts."""
        shape = (self.n_nodes, self.n_nodes)
        matrix = sparse.csr_array((np.ones(self.n_edges, dtype=bool), self.edges.T), shape=shape)
        if symmetric or not self.directed:
            matrix = matrix + matrix.T
        return matrix.astype(np.float64)

    def with_edges(self, edges: np.ndarray, weights: np.ndarray | None = None) -> Network:
        """The same nodes and missing pairs, with other oriented ties."""
        keys = self.keys(edges)
        order = np.argsort(keys)
        order = order[~is_among(keys[order], self.keys(self.missing))]
        weights = np.ones(len(order)) if weights is None else weights[order].astype(np.float64)
        return replace(self, edges=edges[order].astype(np.int32), weights=weights, notes=())

    def hide(self, pairs: np.ndarray) -> Network:
        """The same network with the oriented `pairs` unobserved too."""
        keys = np.union1d(self.keys(self.missing), self.keys(pairs))
        hidden = replace(self, missing=pairs_from_keys(keys, self.n_nodes))
        return hidden.with_edges(self.edges, self.weights)

    def first(self, m: int) -> Network:
        """The network among the first `m` nodes."""
        require_count("m", m, 0, self.n_nodes)
        kept = self.edges.max(axis=1) < m
        return Network(
            self.nodes[:m],
            self.edges[kept],
            self.weights[kept],
            self.directed,
            self.missing[self.missing.max(axis=1) < m],
            None if self.side is None else self.side[:m],
            None if self._attributes is None else self._attributes.iloc[:m],
        )

    def to_networkx(self) -> nx.Graph:
        """A networkx graph with the weights, the node attributes, and any sides as `bipartite`."""
        import networkx as nx

        graph = nx.DiGraph() if self.directed else nx.Graph()
        graph.add_nodes_from(self.nodes)
        if self.side is not None:
            sides = zip(self.nodes, self.side.astype(int).tolist(), strict=True)
            nx.set_node_attributes(graph, dict(sides), "bipartite")
        for name, column in self.attributes.items():
            nx.set_node_attributes(graph, column.dropna().to_dict(), name)
        ties = zip(self.label_pairs(self.edges), self.weights.tolist(), strict=True)
        graph.add_weighted_edges_from((u, v, weight) for (u, v), weight in ties)
        return graph

    def __repr__(self) -> str:
        missing = f", {len(self.missing):,} missing pairs" if len(self.missing) else ""
        head = f"Network: {self.kind}, {self.n_nodes:,} nodes, {self.n_edges:,} edges{missing}"
        return "\n  ".join([head, *self.notes])


def blank_network(n: int) -> Network:
    """Nodes 0..n-1 with no ties."""
    return Network(tuple(range(n)), no_pairs(), np.empty(0))
