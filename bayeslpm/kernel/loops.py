"""The loops that feed pairs of nodes to a strip. They know nothing about the formula.

A node is a row of `features`, of which the first `n_free` are parameters. A strip's scalars are
the first node's features, then the shared parameters. Its columns are the second node's
features, then the pair's own values. Those are its weight in the sum, y, and any data by pair;
in a directed network, the same again for the reverse tie.
"""

from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numba import carray, types

from bayeslpm.kernel.lanes import WIDEST
from bayeslpm.kernel.pointers import address_table, call, pointer
from bayeslpm.kernel.strip import PADDING
from bayeslpm.runtime.compiling import c_function, inlined, jit
from bayeslpm.runtime.parallel import cores_allowed, thread_map

# Flags. Unless a table of whole rows is WEIGHTED, every weight in it is one.
EVERY_PAIR, UPPER_TRIANGLE, LISTED_ONLY, WEIGHTED = 0, 1, 2, 4
DELEGATED = 8  # To another loop. `starts` holds its address, and that of its data.
_BATCH = 256
_TABLE_TYPES = (np.int32, np.int32, np.int64, np.int32, np.float64, np.int64)


class PairTable(NamedTuple):
    """Which pairs count, and the values of those that are not plain zeros of weight one.

    The entries of `rows[r]` are `starts[r]:starts[r + 1]`; `entries` index into `columns`.
    `values` is (direction, value, entry). A tie of weight zero has y = 0.
    """

    rows: np.ndarray
    columns: np.ndarray
    starts: np.ndarray
    entries: np.ndarray
    values: np.ndarray
    chunks: np.ndarray
    """Which pairs count, then the row at which each chunk of work starts, then the last's end."""

    def reweighted(self, values: np.ndarray) -> "PairTable":
        return self._replace(
            values=values, chunks=np.append(self.chunks[0] | WEIGHTED, self.chunks[1:])
        )


class Kernel(NamedTuple):
    """Strips' addresses, in the order in which they are tried; `single` may be 0, for none."""

    single: int
    fast: int
    careful: int
    n_free: int


def describe(kernel: Kernel, table: PairTable) -> np.ndarray:
    """What `chunk_function` reads. The caller keeps the table's arrays alive."""
    assert all(
        x.flags.c_contiguous and x.dtype == kind
        for x, kind in zip(table, _TABLE_TYPES, strict=True)
    )
    return np.vstack([address_table(table), kernel])


@inlined
def strip_table(n_rows: int, length: int) -> np.ndarray:
    """A strip's columns and outputs. Long rows 4 KiB apart would fight over the cache."""
    length += PADDING
    return np.zeros((n_rows, length + (48 - length) % (512 if length > 256 else 32)))


@inlined
def _put(
    doubles: np.ndarray, singles: np.ndarray, single: bool, row: int, at: Any, x: float
) -> None:
    if single:
        singles[row, at] = x
    else:
        doubles[row, at] = x


@inlined
def _sum_rows(
    strip: int,
    single: bool,
    features: np.ndarray,
    scalars: np.ndarray,
    table: PairTable,
    chunk: int,
    by_node: np.ndarray,
    sums: np.ndarray,
    n_free: int,
) -> None:
    """Run along whole rows, with the listed values written in for each. The strip clears them."""
    rows, columns, starts, entries, values, chunks = table
    (directions, per_tie, _), n_features = values.shape, features.shape[1]
    n_inputs, triangle = n_features + directions * per_tie, chunks[0] & UPPER_TRIANGLE
    first_row, last_row = chunks[chunk + 1], chunks[chunk + 2]
    work = strip_table(n_inputs + n_free, len(columns))
    singles = carray(pointer(work.ctypes.data), work.shape, np.float32)
    outputs = work.ctypes.data + n_inputs * work.shape[1] * (4 if single else 8)
    for j in range(first_row if triangle else 0, len(columns)):
        for k in range(n_features):
            _put(work, singles, single, k, j, features[columns[j], k])
        for way in range(directions):
            _put(work, singles, single, n_features + way * per_tie, j, 1.0)
    reweighted = chunks[0] & WEIGHTED
    first_sum, start = len(sums) - n_free, 0
    for r in range(first_row, last_row):
        i, low, high = rows[r], np.uint64(starts[r]), np.uint64(starts[r + 1])
        for k in range(n_features):
            scalars[k] = features[i, k]
        for way in range(directions):
            for k in range(0 if reweighted else 1, per_tie):
                row = n_features + way * per_tie + k
                given = values[way, k]
                for e in range(low, high):
                    _put(work, singles, single, row, np.uint32(entries[e]), given[e])
        if triangle:  # Columns left behind turn into padding, so that vectors stay aligned.
            for k in range(n_inputs):
                _put(work, singles, single, k, r, 0.0)
            start = r + 1 - (r + 1) % WIDEST
        call(0, strip, (scalars, work, sums, outputs, work.shape[1], start, len(columns)))
        for way in range(directions if reweighted else 0):
            for e in range(low, high):
                _put(work, singles, single, n_features + way * per_tie, np.uint32(entries[e]), 1.0)
        for k in range(n_free):
            by_node[i, k] += sums[first_sum + k]
            sums[first_sum + k] = 0.0
    for j in range(len(columns)):
        for k in range(n_free):
            by_node[columns[j], k] += singles[n_inputs + k, j] if single else work[n_inputs + k, j]


@inlined
def _sum_listed(
    strip: int,
    features: np.ndarray,
    scalars: np.ndarray,
    table: PairTable,
    chunk: int,
    by_node: np.ndarray,
    sums: np.ndarray,
    n_free: int,
) -> None:
    """Gather only the listed pairs of each row. Here `entries` are nodes."""
    rows, _, starts, entries, values, chunks = table
    (directions, per_tie, _), n_features = values.shape, features.shape[1]
    n_inputs, first_sum = n_features + directions * per_tie, len(sums) - n_free
    work = strip_table(n_inputs + n_free, _BATCH)
    outputs = work.ctypes.data + n_inputs * work.shape[1] * 8
    for r in range(chunks[chunk + 1], chunks[chunk + 2]):
        for k in range(n_features):
            scalars[k] = features[rows[r], k]
        for low in range(starts[r], starts[r + 1], _BATCH):
            size, first = np.uint64(min(_BATCH, starts[r + 1] - low)), np.uint64(low)
            for k in range(n_features):
                for e in range(size):
                    work[k, e] = features[np.uint32(entries[first + e]), k]
            for way in range(directions):
                for k in range(per_tie):
                    for e in range(size):
                        work[n_features + way * per_tie + k, e] = values[way, k, first + e]
                for e in range(WIDEST):
                    work[n_features + way * per_tie, np.int64(size) + e] = 0.0
            call(0, strip, (scalars, work, sums, outputs, work.shape[1], 0, size))
            for k in range(n_free):
                for e in range(size):
                    by_node[np.uint32(entries[first + e]), k] += work[n_inputs + k, e]
                    work[n_inputs + k, e] = 0.0
        for k in range(n_free):
            by_node[rows[r], k] += sums[first_sum + k]
            sums[first_sum + k] = 0.0


def _add_chunk(
    job: Any, chunk: int, n: int, n_features: int, n_parameters: int, a: Any, b: Any, c: Any, d: Any
) -> int:
    """Add a chunk's sums to `c` (the value, then one for each parameter) and `d` (node, feature).

    `a` holds the features and `b` the parameters. In extreme tails a fast strip overflows, or its
    terms all but cancel, and the chunk is redone with the next.
    """
    at, features = carray(job, (7, 4), np.int64), carray(a, (n, n_features), np.float64)
    table = PairTable(
        carray(pointer(at[0, 0]), at[0, 1], np.int32),
        carray(pointer(at[1, 0]), at[1, 1], np.int32),
        carray(pointer(at[2, 0]), at[2, 1], np.int64),
        carray(pointer(at[3, 0]), at[3, 1], np.int32),
        carray(pointer(at[4, 0]), (at[4, 1], at[4, 2], at[4, 3]), np.float64),
        carray(pointer(at[5, 0]), at[5, 1], np.int64),
    )
    n_free, only_listed = at[6, 3], table.chunks[0] & LISTED_ONLY
    listed = table.starts[table.chunks[chunk + 2]] - table.starts[table.chunks[chunk + 1]]
    scalars, parameters = np.zeros(n_features + n_parameters), carray(b, n_parameters, np.float64)
    for k in range(n_parameters):
        scalars[n_features + k] = parameters[k]
    for attempt in range(2 if only_listed else int(at[6, 0] == 0), 3):
        strip, by_node, sums = (
            at[6, attempt],
            np.zeros((n, n_free)),
            np.zeros(1 + n_parameters + n_free),
        )
        if table.chunks[0] & DELEGATED:
            arrays = np.empty((4, 3), np.int64)
            arrays[0, 0], arrays[0, 1], arrays[0, 2] = features.ctypes.data, n, n_features
            arrays[1, 0], arrays[1, 1] = scalars.ctypes.data, len(scalars)
            arrays[2, 0], arrays[2, 1], arrays[2, 2] = by_node.ctypes.data, n, n_free
            arrays[3, 0], arrays[3, 1] = sums.ctypes.data, len(sums)
            call(0, table.starts[0], (table.starts[1], strip, np.int64(attempt == 0), arrays))
        elif only_listed:
            _sum_listed(strip, features, scalars, table, chunk, by_node, sums, n_free)
        else:
            _sum_rows(strip, attempt == 0, features, scalars, table, chunk, by_node, sums, n_free)
        everything = 0.0
        for k in range(len(sums)):
            everything += sums[k]
        for i in range(n):
            for k in range(n_free):
                everything += by_node[i, k]
        if attempt == 2 or (np.isfinite(everything) and abs(sums[0]) >= 1e-6 * listed):
            totals, slopes = (
                carray(c, 1 + n_parameters, np.float64),
                carray(d, (n, n_features), np.float64),
            )
            for k in range(len(totals)):
                totals[k] += sums[k]
            for i in range(n):
                for k in range(n_free):
                    slopes[i, k] += by_node[i, k]
            break
    return 0


@cache
def chunk_function() -> Any:
    signature = types.int64(types.voidptr, *[types.int64] * 4, *[types.voidptr] * 4)
    return c_function(signature, _add_chunk)


def add_chunks(
    job: int, count: int, features: int, parameters: int, sums: np.ndarray, by_node: np.ndarray
) -> None:
    """Add up the chunks in order, so that the result is the same on any number of threads."""
    add, sizes = chunk_function().ctypes, (*by_node.shape, len(sums) - 1)

    def run(batch: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        parts = [(np.zeros_like(sums), np.zeros_like(by_node)) for _ in batch]
        for chunk, part in zip(batch.tolist(), parts, strict=True):
            add(job, chunk, *sizes, features, parameters, *(x.ctypes.data for x in part))
        return parts

    batches = np.array_split(np.arange(count), max(1, min(count, cores_allowed())))
    for more_sums, more_by_node in chain.from_iterable(thread_map(run, batches)):
        sums += more_sums
        by_node += more_by_node


def sum_pairs(
    kernel: Kernel, table: PairTable, features: np.ndarray, parameters: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The sums (the value, then one for each parameter), and those by (node, feature)."""
    job, features, parameters = (
        describe(kernel, table),
        *map(np.ascontiguousarray, (features, parameters)),
    )
    sums, by_node = np.zeros(1 + len(parameters)), np.zeros(features.shape)
    add_chunks(
        job.ctypes.data,
        len(table.chunks) - 2,
        features.ctypes.data,
        parameters.ctypes.data,
        sums,
        by_node,
    )
    return sums, by_node


@jit
def map_pairs(
    strip: int, features: np.ndarray, parameters: np.ndarray, pairs: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """A strip's one output at each pair, for each draw of `features` and `parameters`."""
    n_draws, _, n_features = features.shape
    result, n_inputs = np.zeros((n_draws, len(pairs))), n_features + len(values)
    work, scalars = strip_table(n_inputs + 1, _BATCH), np.zeros(n_features + parameters.shape[1])
    outputs = work.ctypes.data + n_inputs * work.shape[1] * 8
    for draw in range(n_draws):
        for k in range(parameters.shape[1]):
            scalars[n_features + k] = parameters[draw, k]
        low = 0
        while low < len(pairs):
            i, size = pairs[low, 0], 0
            while size < _BATCH and low + size < len(pairs) and pairs[low + size, 0] == i:
                for k in range(n_features):
                    work[k, size] = features[draw, np.uint32(pairs[low + size, 1]), k]
                for k in range(len(values)):
                    work[n_features + k, size] = values[k, low + size]
                work[n_inputs, size] = 0.0
                size += 1
            for k in range(n_features):
                scalars[k] = features[draw, i, k]
            call(0, strip, (scalars, work, 0, outputs, work.shape[1], 0, size))
            for e in range(size):
                result[draw, low + e] = work[n_inputs, e]
            low += size
    return result
