"""Ties as a source lists them, before they are checked and merged."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse

from bayeslpm.limits import MAX_NODES, require_count
from bayeslpm.network import Network

SOURCE_NAMES = ("source", "from", "src", "sender", "ego", "fromnode", "node1", "tail")
TARGET_NAMES = ("target", "to", "dst", "receiver", "alter", "tonode", "node2", "head")
WEIGHT_NAMES = ("weight", "weights", "count", "value")
NODE_NAMES = ("node", "id", "vertex", "name", "label")

type Weight = str | bool | None


@dataclass
class Ties:
    """`pairs` index `labels`, and may repeat. `directed` is None if the source does not say."""

    labels: list[Hashable]
    pairs: np.ndarray
    weights: np.ndarray
    directed: bool | None
    attributes: pd.DataFrame | None = None
    notes: list[str] = field(default_factory=list)


def find_column(columns: Iterable[Any], names: tuple[str, ...]) -> Any:
    """The column called by the earliest of `names`, or None. "Source_ID" counts as "source"."""
    spelled = {re.sub(r"[\s_.]", "", str(column)).lower(): column for column in columns}
    wanted = (re.sub(r"[\s_.]", "", name) + ending for name in names for ending in ("", "id"))
    return next((spelled[name] for name in wanted if name in spelled), None)


def to_numbers(values: Iterable[Any], what: str) -> np.ndarray:
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{what} must be numbers ({error}). Correct them, or pass weight=False to ignore them."
        ) from None


def from_network(network: Network) -> Ties:
    return Ties(
        list(network.nodes),
        network.edges,
        network.weights,
        network.directed,
        network.attributes,
        list(network.notes),
    )


def from_graph(graph: nx.Graph, weight: Weight) -> Ties:
    numbers = {label: number for number, label in enumerate(graph)}
    edges = list(graph.edges(data=True))
    if isinstance(weight, str) and edges and not any(weight in data for *_, data in edges):
        raise ValueError(f"No edge has the attribute {weight!r}; correct `weight`.")
    key = weight if isinstance(weight, str) else "weight"
    values = [1 if weight is False else data.get(key, 1) for *_, data in edges]
    pairs = np.array([(numbers[u], numbers[v]) for u, v, _ in edges], dtype=np.int32)
    return Ties(
        list(graph),
        pairs.reshape(-1, 2),
        to_numbers(values, f"The edges' {key!r} values"),
        graph.is_directed(),
        pd.DataFrame([data for _, data in graph.nodes(data=True)]),
    )


def from_matrix(matrix: Any, labels: list[Hashable] | None = None) -> Ties:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"An adjacency matrix must be square; got shape {matrix.shape}. Give an edge list as "
            "a DataFrame, and a two-mode matrix with bipartite=True."
        )
    n = require_count("the number of nodes", matrix.shape[0], 0, MAX_NODES)
    if labels is not None and len(labels) != n:
        raise ValueError(f"`nodes` has {len(labels)} labels for a matrix of {n} rows.")
    entries = stored_entries(matrix)
    # Programs such as R leave the diagonal undefined.
    kept = (entries.row != entries.col) | ~np.isnan(entries.data)
    pairs, weights = np.column_stack(entries.coords)[kept], entries.data[kept]
    known = sparse.csr_array((np.nan_to_num(weights), pairs.T), shape=(n, n))
    return Ties(labels or list(range(n)), pairs, weights, (known != known.T).nnz > 0)


def from_two_mode(matrix: Any, rows: list[Hashable], columns: list[Hashable]) -> Ties:
    entries = stored_entries(matrix)
    pairs = np.column_stack([entries.row, entries.col + len(rows)])
    sides = pd.DataFrame({"bipartite": [0] * len(rows) + [1] * len(columns)})
    return Ties([*rows, *columns], pairs, entries.data, False, sides)


def stored_entries(matrix: Any) -> sparse.coo_array:
    if not sparse.issparse(matrix) and matrix.dtype.kind not in "biuf":
        matrix = to_numbers(matrix, "The entries of an adjacency matrix")
    entries = sparse.coo_array(matrix, copy=True).astype(np.float64)
    entries.sum_duplicates()
    entries.eliminate_zeros()
    return entries


def from_frame(frame: pd.DataFrame, weight: Weight, two_mode: bool) -> Ties:
    rows, columns = list(frame.index), list(frame.columns)
    if len(rows) == len(columns) and set(rows) == set(columns):
        return from_matrix(frame.loc[:, frame.index].to_numpy(), rows)
    source, target = find_column(columns, SOURCE_NAMES), find_column(columns, TARGET_NAMES)
    if source is None or target is None:
        if two_mode and not isinstance(frame.index, pd.RangeIndex):
            return from_two_mode(frame.to_numpy(), rows, columns)
        ends = [x for x in columns if x not in (weight, find_column(columns, WEIGHT_NAMES))]
        if len(ends) != 2:
            raise ValueError(
                f"Cannot tell the layout of a table with columns {columns[:6]}. Name an edge "
                "list's columns 'source' and 'target'; give a matrix the same row and column "
                "labels."
            )
        source, target = ends
    return from_edge_list(frame, source, target, weight)


def weight_column(frame: pd.DataFrame, weight: Weight) -> Any:
    if isinstance(weight, str):
        if weight not in frame:
            raise ValueError(f"There is no column {weight!r} among {list(frame.columns)}.")
        return weight
    return None if weight is False else find_column(frame.columns, WEIGHT_NAMES)


def from_edge_list(frame: pd.DataFrame, source: Any, target: Any, weight: Weight) -> Ties:
    ends = frame[[source, target]]
    if ends.dtypes.iloc[0] != ends.dtypes.iloc[1]:
        ends = ends.astype(object)
    codes, labels = pd.factorize(ends.to_numpy().ravel())
    if (codes < 0).any():
        row = frame.index[codes.argmin() // 2]
        raise ValueError(f"Row {row} of the edge list lacks a source or a target; fill or drop it.")
    column = weight_column(frame, weight)
    if column is None:
        weights = np.ones(len(frame))
    else:
        weights = to_numbers(frame[column], f"The values of column {column!r}")
    ignored = [x for x in frame.columns if x not in (source, target, column)]
    notes = (
        [f"Ignored the columns {ignored}; `weight` selects one."]
        if ignored and weight is None
        else []
    )
    return Ties(labels.tolist(), codes.reshape(-1, 2), weights, None, notes=notes)
