"""The loops that feed pairs of nodes to a strip. They know nothing about the formula.

A node is a row of `features`, of which the first `n_free` are parameters. A strip's scalars are
the first node's features, then the shared parameters. Its columns are the second node's
features, then the pair's own values: its weight in the sum, y, and any dyadic covariates.
"""

from typing import NamedTuple

import numpy as np

from bayeslpm.compiling import jit
from bayeslpm.likelihood.lanes import WIDTH
from bayeslpm.likelihood.strip import PADDING, run_strip

EVERY_PAIR, UPPER_TRIANGLE, LISTED_ONLY = range(3)
_BATCH = 256


class PairTable(NamedTuple):
    """Which pairs count, and the values of those that are not plain zeros of weight one.

    The entries of `rows[r]` are `starts[r]:starts[r + 1]`; `entries` index into `columns`. A
    pair of weight zero has y = 0.
    """

    rows: np.ndarray
    columns: np.ndarray
    starts: np.ndarray
    entries: np.ndarray
    values: np.ndarray
    layout: np.ndarray
    """Which pairs count, then the row at which each chunk of work starts, then the last's end."""


@jit
def _scalars(n_features: int, parameters: np.ndarray) -> np.ndarray:
    scalars = np.empty(n_features + len(parameters))
    for k in range(len(parameters)):
        scalars[n_features + k] = parameters[k]
    return scalars


@jit
def _tables(n_inputs: int, n_outputs: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """A strip's columns and outputs. Rows a multiple of 4 KiB apart would fight over the cache."""
    length += PADDING
    both = np.zeros((n_inputs + n_outputs, length + (56 - length) % 512))
    return both[:n_inputs], both[n_inputs:]


@jit
def _sum_rows(
    strip: int,
    features: np.ndarray,
    parameters: np.ndarray,
    table: PairTable,
    chunk: int,
    n_free: int,
    by_node: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Run along whole rows, with the listed values written in for each. The strip clears them."""
    rows, columns, starts, entries, values, layout = table
    n_features, n_columns = features.shape[1], len(columns)
    first_row, last_row = layout[chunk + 1], layout[chunk + 2]
    triangle = layout[0] == UPPER_TRIANGLE
    work, outputs = _tables(n_features + len(values), n_free, n_columns)
    for j in range(first_row if triangle else 0, n_columns):
        for k in range(n_features):
            work[k, j] = features[columns[j], k]
        work[n_features, j] = 1.0
    reweighted = 0
    for e in range(np.uint64(starts[first_row]), np.uint64(starts[last_row])):
        reweighted += values[0, e] != 1
    written = range(0 if reweighted else 1, len(values))
    scalars, first_sum, start = _scalars(n_features, parameters), len(sums) - n_free, 0
    for r in range(first_row, last_row):
        i, low, high = rows[r], np.uint64(starts[r]), np.uint64(starts[r + 1])
        for k in range(n_features):
            scalars[k] = features[i, k]
        for k in written:
            for e in range(low, high):
                work[n_features + k, np.uint32(entries[e])] = values[k, e]
        if triangle:  # Columns left behind turn into padding, so that vectors stay aligned.
            for k in range(n_features + 1):
                work[k, r] = 0.0
            start = r + 1 - (r + 1) % WIDTH
        run_strip(strip, scalars, work, sums, outputs, start, n_columns)
        if reweighted:
            for e in range(low, high):
                work[n_features, np.uint32(entries[e])] = 1.0
        for k in range(n_free):
            by_node[i, k] += sums[first_sum + k]
            sums[first_sum + k] = 0.0
    for j in range(n_columns):
        for k in range(n_free):
            by_node[columns[j], k] += outputs[k, j]


@jit
def _sum_listed(
    strip: int,
    features: np.ndarray,
    parameters: np.ndarray,
    table: PairTable,
    chunk: int,
    n_free: int,
    by_node: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Gather only the listed pairs of each row. Here `entries` are nodes."""
    rows, _, starts, entries, values, layout = table
    n_features = features.shape[1]
    work, outputs = _tables(n_features + len(values), n_free, _BATCH)
    scalars, first_sum = _scalars(n_features, parameters), len(sums) - n_free
    for r in range(layout[chunk + 1], layout[chunk + 2]):
        for k in range(n_features):
            scalars[k] = features[rows[r], k]
        for low in range(starts[r], starts[r + 1], _BATCH):
            size, first = np.uint64(min(_BATCH, starts[r + 1] - low)), np.uint64(low)
            for k in range(n_features):
                for e in range(size):
                    work[k, e] = features[np.uint32(entries[first + e]), k]
            for k in range(values.shape[0]):
                for e in range(size):
                    work[n_features + k, e] = values[k, first + e]
            for e in range(WIDTH):
                work[n_features, np.int64(size) + e] = 0.0
            run_strip(strip, scalars, work, sums, outputs, 0, size)
            for k in range(n_free):
                for e in range(size):
                    by_node[np.uint32(entries[first + e]), k] += outputs[k, e]
                    outputs[k, e] = 0.0
        for k in range(n_free):
            by_node[rows[r], k] += sums[first_sum + k]
            sums[first_sum + k] = 0.0


@jit
def sum_chunk(
    fast: int,
    careful: int,
    features: np.ndarray,
    n_free: int,
    parameters: np.ndarray,
    table: PairTable,
    chunk: int,
) -> tuple[np.ndarray, np.ndarray]:
    """One chunk's sums: (the value, then one for each parameter), and (node, feature).

    In extreme tails the fast strip overflows, or its terms all but cancel. The chunk is then
    redone with the careful one.
    """
    listed = table.starts[table.layout[chunk + 2]] - table.starts[table.layout[chunk + 1]]
    for strip in (fast, careful):
        by_node = np.zeros(features.shape)
        sums = np.zeros(1 + len(parameters) + n_free)
        if table.layout[0] == LISTED_ONLY:
            _sum_listed(careful, features, parameters, table, chunk, n_free, by_node, sums)
            break
        _sum_rows(strip, features, parameters, table, chunk, n_free, by_node, sums)
        finite = np.isfinite(sums.sum() + by_node.sum())
        if strip == careful or (finite and abs(sums[0]) >= 1e-6 * listed):
            break
    return sums[: 1 + len(parameters)], by_node


@jit
def map_pairs(
    strip: int, features: np.ndarray, parameters: np.ndarray, pairs: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """A strip's one output at each pair, for each draw of `features` and `parameters`."""
    n_draws, _, n_features = features.shape
    result = np.empty((n_draws, len(pairs)))
    work = np.zeros((n_features + values.shape[0], _BATCH + PADDING))
    outputs, sums = np.zeros((1, _BATCH + PADDING)), np.zeros(1)
    for draw in range(n_draws):
        scalars, low = _scalars(n_features, parameters[draw]), 0
        while low < len(pairs):
            i, size = pairs[low, 0], 0
            while size < _BATCH and low + size < len(pairs) and pairs[low + size, 0] == i:
                for k in range(n_features):
                    work[k, size] = features[draw, np.uint32(pairs[low + size, 1]), k]
                for k in range(values.shape[0]):
                    work[n_features + k, size] = values[k, low + size]
                outputs[0, size] = 0.0
                size += 1
            for k in range(n_features):
                scalars[k] = features[draw, i, k]
            run_strip(strip, scalars, work, sums, outputs, 0, size)
            for e in range(size):
                result[draw, low + e] = outputs[0, e]
            low += size
    return result


@jit
def map_columns(strip: int, scalars: np.ndarray, columns: np.ndarray, n_outputs: int) -> np.ndarray:
    """A strip's outputs along a table that has `PADDING` spare columns."""
    outputs = np.zeros((n_outputs, columns.shape[1]))
    run_strip(strip, scalars, columns, np.zeros(1), outputs, 0, columns.shape[1] - PADDING)
    return outputs[:, :-PADDING]
