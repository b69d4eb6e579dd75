"""A number for each pair of a network's nodes, from a matrix or from a table."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslpm.data.network import Network, is_among, orient
from bayeslpm.data.reading.numbers import read_numbers
from bayeslpm.data.reading.options import Options
from bayeslpm.data.reading.ties import stored_entries

_ENDS = ["source", "target"]


def pair_values(data: Any, network: Network, column: Hashable, what: str) -> Network:
    """The non-zero values, as the weights of a network on the same nodes.

    A table with several columns of values must have `column`. A value may be NaN only where the
    network's own pair is missing. `what` names the values in messages.
    """
    table = _as_table(data, network)
    if table is None:
        pairs, values = _from_matrix(data, network, what)
    else:
        pairs, values = _from_table(table, network, column, what)
    bare = Network(network.nodes, pairs[:0].astype(np.int32), np.empty(0))
    entries = bare.with_edges(pairs, values)
    if table is None and network.triangular:
        mirrored = entries.values_at(entries.edges[:, ::-1])
        remedy = "An undirected pair has one value: symmetrise it, or make the network directed."
        unequal = ~np.isclose(entries.weights, mirrored, atol=0, equal_nan=True)
        _refuse(network, entries.edges[unequal], f"{what} is asymmetric", remedy)
        upper = entries.edges[:, 0] < entries.edges[:, 1]
        entries = bare.with_edges(entries.edges[upper], entries.weights[upper])
    excused = np.isnan(entries.weights)
    excused &= is_among(network.keys(entries.edges), network.keys(network.missing))
    wrong = entries.edges[~(np.isfinite(entries.weights) | excused)]
    _refuse(network, wrong, f"{what} is not finite", "Fill it in, or mark the pair as `missing`.")
    return entries


def _refuse(network: Network, pairs: np.ndarray, cause: str, remedy: str) -> None:
    if len(pairs):
        raise ValueError(f"{cause} at the pair {network.label_pairs(pairs[:1])[0]!r}. {remedy}")


def _as_table(data: Any, network: Network) -> pd.DataFrame | None:
    """With the columns `_ENDS`; None for a matrix."""
    if isinstance(data, Network):
        pairs = data.label_pairs(np.concatenate([data.edges, data.missing]))
        values = np.append(data.weights, np.full(len(data.missing), np.nan))
        table = pd.DataFrame(pairs, columns=_ENDS, dtype=object).assign(value=values)
        mirrored = table.rename(columns=dict(zip(_ENDS, _ENDS[::-1], strict=True)))
        return table if data.directed else pd.concat([table, mirrored])
    shapes = [(network.n_nodes,) * 2, tuple(map(len, network.ends))]
    if isinstance(data, list | tuple) and np.array(data[:1], object).shape == (1, 3):
        listed = (len(data), 3) not in shapes
        return pd.DataFrame(data, columns=[*_ENDS, "value"], dtype=object) if listed else None
    if not isinstance(data, pd.DataFrame) or data.columns.isin(network.index).all():
        return None
    names = {x: str(x).strip().lower() for x in data if str(x).strip().lower() in _ENDS}
    if sorted(names.values()) == _ENDS:
        return data.rename(columns=names)
    return data.set_axis([*_ENDS, data.columns[2]], axis=1) if data.shape[1] == 3 else None


def _from_matrix(data: Any, network: Network, what: str) -> tuple[np.ndarray, np.ndarray]:
    rows = columns = np.arange(network.n_nodes, dtype=np.int32)
    matrix = data if sparse.issparse(data) else np.asarray(data)
    if isinstance(data, pd.DataFrame):
        rows, columns = network.locate(data.index), network.locate(data.columns)
    elif network.bipartite and matrix.shape == tuple(map(len, network.ends)):
        rows, columns = network.ends
    covered = all(map(np.all, map(np.isin, network.ends, (rows, columns))))
    if matrix.shape != (len(rows), len(columns)) or not covered:
        raise ValueError(
            f"{what} has shape {matrix.shape}, but needs a row and a column for each of the "
            f"{network.n_nodes} nodes. Give a table as a DataFrame, with `source` and `target`."
        )
    stored = stored_entries(matrix)
    pairs = np.column_stack([rows[stored.row], columns[stored.col]])
    possible = network.is_dyad(pairs)
    if network.side is not None:
        possible &= ~network.side[pairs[:, 0]]
    return pairs[possible], stored.data[possible]


def _from_table(
    table: pd.DataFrame, network: Network, column: Hashable, what: str
) -> tuple[np.ndarray, np.ndarray]:
    others = [x for x in table if x not in _ENDS]
    if column not in others and len(others) != 1:
        raise ValueError(
            f"{what} comes from a table with the columns {others}. Name it after the one to use, "
            "or keep that one alone."
        )
    cells = table[column if column in others else others[0]].infer_objects()
    numeric = pd.api.types.is_numeric_dtype(cells)
    values = (
        cells.to_numpy(float, na_value=np.nan)
        if numeric
        else read_numbers(cells.to_numpy(), Options(), what)
    )
    pairs = np.column_stack([network.locate(table[x]) for x in _ENDS])
    possible = network.is_dyad(pairs)
    pairs, values = orient(pairs[possible], network.directed, network.side), values[possible]
    keys, first, groups = np.unique(network.keys(pairs), return_index=True, return_inverse=True)
    unequal = ~np.isclose(values, values[first][groups], atol=0, equal_nan=True)
    _refuse(network, pairs[unequal], f"{what} has two values", "Keep one of them.")
    n, one_way = network.n_nodes, not is_among(network.keys(pairs[:, ::-1]), keys).any()
    # Equal values would say who outranks whom. Others are more likely half of a symmetric table.
    if network.directed and one_way and len(keys) == n * (n - 1) // 2 and np.ptp(values):
        raise ValueError(
            f"{what} lists every pair in one direction only, and the network is directed. List "
            "both directions, with 0 where that is meant."
        )
    first = first[values[first] != 0]
    return pairs[first], values[first]
