"""The sum over one node's pairs, for moves that leave most nodes where they are.

A `work` table holds every node as a column of a strip. A column that is cleared does not count.
"""

from typing import NamedTuple

import numpy as np

from bayeslpm.kernel.lanes import WIDEST
from bayeslpm.kernel.loops import UPPER_TRIANGLE, PairTable
from bayeslpm.kernel.pointers import call
from bayeslpm.kernel.strip import PADDING
from bayeslpm.runtime.compiling import inlined


class Rows(NamedTuple):
    """A table's listed pairs from both of their ends, as in a `PairTable`.

    Node i lies in the column `slots[i]`. `spans[i]` has the address of its strip, and the first
    and the last column of the nodes that it pairs with.
    """

    starts: np.ndarray
    entries: np.ndarray
    values: np.ndarray
    slots: np.ndarray
    spans: np.ndarray


def whole_rows(table: PairTable, strips: list[int]) -> Rows:
    """The `strips` sum from a pair's first node and, between two sides, from its second."""
    first, second = np.repeat(table.rows, np.diff(table.starts)), table.columns[table.entries]
    if table.chunks[0] & UPPER_TRIANGLE:
        n, mirrored = len(table.rows), table.values[::-1]
        slots, spans = np.arange(n), np.tile([strips[0], 0, n], (n, 1))
    else:
        n, mirrored = len(table.rows) + len(table.columns), table.values
        slots, spans = np.empty(n, np.int64), np.empty((n, 3), np.int64)
        start = -(-len(table.columns) // WIDEST) * WIDEST  # A strip reads whole vectors.
        slots[table.columns], slots[table.rows] = (
            np.arange(len(table.columns)),
            start + np.arange(len(table.rows)),
        )
        spans[table.rows] = strips[0], 0, len(table.columns)
        spans[table.columns] = strips[1], start, start + len(table.rows)
    owners, entries = np.r_[first, second], np.r_[second, first]
    order = np.argsort(owners, kind="stable")
    values = np.ascontiguousarray(np.concatenate([table.values, mirrored], axis=2)[:, :, order])
    return Rows(
        np.searchsorted(owners[order], np.arange(n + 1)),
        slots[entries[order]],
        values,
        slots,
        spans,
    )


def side_by_side(parts: list[Rows]) -> Rows:
    """Several networks' rows as one, in which node i of part k has the number k · n + i."""
    width = -(-(parts[0].slots.max() + 1) // WIDEST) * WIDEST + PADDING
    firsts = np.cumsum([0, *(len(x.entries) for x in parts)])
    return Rows(
        np.concatenate([*(x.starts[:-1] + firsts[k] for k, x in enumerate(parts)), firsts[-1:]]),
        np.concatenate([x.entries + k * width for k, x in enumerate(parts)]),
        np.concatenate([x.values for x in parts], axis=2),
        np.concatenate([x.slots + k * width for k, x in enumerate(parts)]),
        np.concatenate([x.spans + k * width * np.array([0, 1, 1]) for k, x in enumerate(parts)]),
    )


def work_table(rows: Rows, n_features: int, single: bool) -> np.ndarray:
    directions, per_tie, _ = rows.values.shape
    shape = n_features + directions * per_tie, rows.slots.max() + 1 + PADDING
    return np.zeros(shape, np.float32 if single else np.float64)


@inlined
def set_column(
    rows: Rows, work: np.ndarray, features: np.ndarray, node: int, weight: float
) -> None:
    """With a `weight` of one the node counts, and with zero it is like padding."""
    (directions, per_tie, _), width, slot = rows.values.shape, features.shape[1], rows.slots[node]
    for k in range(width):
        work[k, slot] = weight * features[node, k]
    for way in range(directions):
        work[width + way * per_tie, slot] = weight


@inlined
def row_sum(rows: Rows, work: np.ndarray, scalars: np.ndarray, node: int) -> float:
    """The log-likelihood of the pairs of `node`, whose features begin `scalars`.

    The last of `scalars` receives the sum. It is not finite if the strip overflows.
    """
    directions, per_tie, _ = rows.values.shape
    width, low, high = len(work) - directions * per_tie, rows.starts[node], rows.starts[node + 1]
    for way in range(directions):
        weights = width + way * per_tie
        for e in range(np.uint64(low), np.uint64(high)):
            slot = np.uint64(rows.entries[e])
            counts = work[weights, slot]
            for k in range(1, per_tie):
                work[weights + k, slot] = counts * rows.values[way, k, e]
            if not rows.values[way, 0, e]:
                work[weights, slot] = -0.0 if counts else 0.0  # The sign says what to put back.
    scalars[-1], total = 0.0, scalars.ctypes.data + 8 * (len(scalars) - 1)
    strip, start, stop = rows.spans[node, 0], rows.spans[node, 1], rows.spans[node, 2]
    call(0, strip, (scalars, work, total, 0, work.shape[1], start, stop))
    for way in range(directions):
        weights = width + way * per_tie
        for e in range(np.uint64(low), np.uint64(high)):
            if not rows.values[way, 0, e]:
                work[weights, rows.entries[e]] = np.signbit(work[weights, rows.entries[e]])
    return scalars[-1]
