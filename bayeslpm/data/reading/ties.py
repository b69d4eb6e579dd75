"""Ties as a source lists them, before they are checked and merged."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse

from bayeslpm.data.network import Network
from bayeslpm.data.reading.numbers import read_numbers
from bayeslpm.data.reading.options import WEIGHT_NAMES, Options, find_column
from bayeslpm.runtime.limits import MAX_NODES, require_count

_MOST_CODES = 10


@dataclass
class Ties:
    """`pairs` index `labels`, and may repeat. A pair that was not observed has weight NaN.

    `directed` is None if the source does not say.
    """

    labels: list[Hashable]
    pairs: np.ndarray
    weights: np.ndarray
    directed: bool | None
    attributes: pd.DataFrame | None = None
    notes: list[str] = field(default_factory=list)
    lists_nodes: bool = True
    """Whether the source names its nodes, and not only the ends of its ties."""
    occasions: pd.Categorical | None = None
    """Each pair's time or layer."""


def from_network(network: Network, options: Options) -> Ties:
    pairs = np.concatenate([network.edges, network.missing])
    weights = np.append(read_numbers(network.weights, options, ""), [np.nan] * len(network.missing))
    return Ties(list(network.nodes), pairs, weights, network.directed, network.attributes)


def from_graph(graph: nx.Graph, options: Options, names: Sequence[str] = ("weight",)) -> Ties:
    """Unless the options name the attribute that holds the weights, it has one of `names`."""
    numbers = {label: number for number, label in enumerate(graph)}
    edges = list(graph.edges(data=True))
    keys = {key for *_, data in edges for key in data}
    key = options.weight if options.chooses_weight else find_column(sorted(keys, key=str), names)
    if options.chooses_weight and edges and key not in keys:
        raise ValueError(f"No edge has the attribute {key!r}; correct `weight`.")
    values = pd.Series([1 if options.weight is False else data.get(key, 1) for *_, data in edges])
    pairs = np.array([(numbers[u], numbers[v]) for u, v, _ in edges], dtype=np.int32)
    return Ties(
        list(graph),
        pairs.reshape(-1, 2),
        read_numbers(values, options, f"the edges' {key!r}", " Or pass weight=False."),
        graph.is_directed(),
        pd.DataFrame([data for _, data in graph.nodes(data=True)]),
    )


def from_parsed_graph(graph: nx.Graph, options: Options) -> Ties:
    """A file's graph. Its labels are text, and its weights may have any of the usual names."""
    ties = from_graph(graph, options, WEIGHT_NAMES)
    return replace(ties, labels=list(map(str, ties.labels)))


def stored_entries(matrix: Any) -> sparse.coo_array:
    if not sparse.issparse(matrix) and matrix.dtype.kind not in "biuf":
        matrix = read_numbers(matrix.ravel(), Options(), "the matrix").reshape(matrix.shape)
    entries = sparse.coo_array(matrix, copy=True).astype(np.float64)
    entries.sum_duplicates()
    entries.eliminate_zeros()
    return entries


def _entries(matrix: Any, options: Options) -> tuple[np.ndarray, np.ndarray]:
    if any(float(x) == 0 for x in options.codes if x.replace(".", "").isdecimal()):
        raise ValueError("In a matrix, 0 means no tie; leave it out of `missing_values`.")
    entries = stored_entries(matrix)
    return np.column_stack(entries.coords), read_numbers(entries.data, options, "the matrix")


def from_matrix(matrix: Any, labels: Sequence[Hashable] | None, options: Options) -> Ties:
    """An adjacency matrix. It is directed if the two cells of some pair are known to differ."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"An adjacency matrix must be square; got shape {matrix.shape}. Give an edge list as "
            "a DataFrame, and a two-mode matrix with bipartite=True."
        )
    n = require_count("the number of nodes", matrix.shape[0], 0, MAX_NODES)
    if labels is not None and len(labels) != n:
        raise ValueError(f"`nodes` has {len(labels)} labels for a matrix of {n} rows.")
    pairs, weights = _entries(matrix, options)
    unknown = np.isnan(weights)
    known, gaps = (
        sparse.csr_array((values, pairs[rows].T), shape=(n, n))
        for rows, values in ((~unknown, weights[~unknown]), (unknown, np.ones(unknown.sum())))
    )
    differs = known != known.T
    asymmetric = differs.nnz > int(differs.multiply(gaps + gaps.T).count_nonzero())
    above = np.sign(np.diff(pairs[~unknown]).ravel())
    triangular = np.count_nonzero(above) > 1 and abs(above.sum()) == np.count_nonzero(above)
    if options.directed is None and (triangular or (not asymmetric and (gaps != gaps.T).nnz)):
        shape = "has ties on one side of its diagonal only"
        raise ValueError(
            f"The matrix {shape if triangular else 'is symmetric but for its missing cells'}, so "
            "it does not say whether ties have a direction. Pass directed=True or directed=False."
        )
    directed = asymmetric if options.directed is None else options.directed
    kept = ~unknown | (pairs[:, 0] != pairs[:, 1])  # R leaves the diagonal undefined.
    if not directed and unknown.any():  # A pair's other cell answers for it, if that is in use.
        rows, columns = pairs[unknown].T
        in_use_alone = triangular & (np.sign(columns - rows) == np.sign(above.sum()))
        kept[unknown] &= (gaps[columns, rows] > 0) | in_use_alone
    names = list(range(n) if labels is None else labels)
    return Ties(
        names, pairs[kept], weights[kept], directed or asymmetric, notes=note_codes(weights)
    )


def from_two_mode(
    matrix: Any, rows: Sequence[Hashable], columns: Sequence[Hashable], options: Options
) -> Ties:
    pairs, weights = _entries(matrix, options)
    ties = between(rows, columns, pairs, weights)
    ties.notes += note_codes(weights)
    return ties


def between(
    rows: Sequence[Hashable], columns: Sequence[Hashable], pairs: np.ndarray, weights: np.ndarray
) -> Ties:
    """Ties from one side to another, with `pairs` that index each side's own labels."""
    labels, notes = [*rows, *columns], []
    if not set(rows).isdisjoint(columns):
        labels = [*(f"row {x}" for x in rows), *(f"column {x}" for x in columns)]
        notes = ["Both sides use the same labels, so they got the prefixes 'row' and 'column'."]
    sides = pd.DataFrame({"bipartite": np.repeat([0, 1], [len(rows), len(columns)])})
    return Ties(labels, pairs + np.array([0, len(rows)], pairs.dtype), weights, False, sides, notes)


def note_codes(weights: np.ndarray) -> list[str]:
    """A note if the values are a few whole numbers with gaps between them, as codes are."""
    levels = np.sort(pd.unique(weights))
    levels = levels[np.isfinite(levels) & (levels != 0)]
    # Counts and ratings rise from one by small steps.
    plain = len(levels) < 2 or (levels[0] > 0 and np.diff(levels).max() <= 2)
    if plain or len(levels) > _MOST_CODES or (levels % 1).any():
        return []
    *first, last = (f"{x:.0f}" for x in levels)
    return [f"The values are {', '.join(first)} and {last}; list any codes in `missing_values`."]
