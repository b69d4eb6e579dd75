"""Sampling pairs with a chance that falls with distance, without visiting every pair.

Each node walks a k-d tree. A box whose pairs are all unlikely is crossed by exponential skips at
the rate of its likeliest pair, and the pairs hit are then thinned to their own chance.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from bayeslpm.data.network import Network
from bayeslpm.kernel.envelope import squared_distances, step_of
from bayeslpm.likelihood.curve import LinkCurve
from bayeslpm.runtime.compiling import jit

_LEAF = 8


class PairSample(NamedTuple):
    """The partners of `rows[r]` are `entries[starts[r]:starts[r + 1]]`, each with its chance."""

    rows: np.ndarray
    starts: np.ndarray
    entries: np.ndarray
    chances: np.ndarray

    @property
    def pairs(self) -> np.ndarray:
        return np.column_stack([np.repeat(self.rows, np.diff(self.starts)), self.entries])


def spatial_order(points: np.ndarray) -> np.ndarray:
    """An order in which each half, quarter, and so on is a box of a balanced k-d tree."""
    return KDTree(points, leafsize=_LEAF // 2, compact_nodes=True).indices


def odds_envelope(curve: LinkCurve, shift: float = 0.0) -> np.ndarray:
    """For each step of squared distance, the largest odds from there outwards.

    `shift` is added to the log odds.
    """
    log_odds = np.nan_to_num(
        curve.log_odds(np.sqrt(squared_distances())) + shift, nan=-np.inf, neginf=-np.inf
    )
    return np.maximum.accumulate(np.exp(log_odds.clip(max=100))[::-1])[::-1].copy()


class PairSampler:
    """Draws each dyad independently, with odds `envelope` · exp(the two nodes' effects)."""

    def __init__(
        self,
        network: Network,
        position: np.ndarray,
        envelope: np.ndarray,
        effects: tuple[np.ndarray, np.ndarray] | None = None,
        excluded: sparse.csr_array | None = None,
    ) -> None:
        n, (rows, columns) = network.n_nodes, network.ends
        position = np.ascontiguousarray(position, dtype=np.float64)
        columns = columns[spatial_order(position[columns])]
        self.rows = rows[spatial_order(position[rows])] if network.bipartite else columns
        sending, receiving = np.exp(np.zeros((2, n)) if effects is None else effects)
        points, pulls = position[columns], receiving[columns]
        excluded = sparse.csr_array((n, n)) if excluded is None else excluded
        self._arguments = (
            (self.rows, position, sending, columns, points, pulls),
            _boxes(points, pulls),
            (excluded.indptr.astype(np.int64), excluded.indices.astype(np.int32)),
            envelope,
            network.triangular,
        )

    def sample(self, rng: np.random.Generator, rows: slice) -> PairSample:
        low, high, _ = rows.indices(len(self.rows))
        return PairSample(self.rows[rows], *_walk(rng, low, high, *self._arguments))

    def expected_size(self, rng: np.random.Generator) -> float:
        """A rough count of the pairs in a whole sample, from a few rows."""
        probes = range(0, len(self.rows), max(1, len(self.rows) // 64))
        sizes = [len(self.sample(rng, slice(r, r + 1)).entries) for r in probes]
        return float(np.mean(sizes) * len(self.rows))

    def blocks(self, rng: np.random.Generator) -> list[tuple[np.random.Generator, slice]]:
        """Independent pieces of one sample."""
        size = min(1 << 15, max(256, -(-len(self.rows) // 8)))
        pieces = [slice(low, low + size) for low in range(0, len(self.rows), size)]
        return list(zip(rng.spawn(len(pieces)), pieces, strict=True))


@jit
def _boxes(points: np.ndarray, pulls: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Box b has children 2b and 2b + 1. Each has a span of points, corners, and a largest pull."""
    leaves, dim = 1, points.shape[1]
    while leaves * _LEAF < len(points):
        leaves *= 2
    spans = np.zeros((2 * leaves, 2), dtype=np.int64)
    spans[1, 1] = len(points)
    for box in range(1, leaves):
        low, high = spans[box]
        spans[2 * box, 0], spans[2 * box + 1, 1] = low, high
        spans[2 * box, 1] = spans[2 * box + 1, 0] = (low + high) // 2
    corners, strongest = np.empty((2 * leaves, dim, 2)), np.empty(2 * leaves)
    for box in range(1, 2 * leaves):
        low, high = spans[box]
        strongest[box] = pulls[low:high].max()
        for k in range(dim):
            corners[box, k, 0] = points[low:high, k].min()
            corners[box, k, 1] = points[low:high, k].max()
    return spans, corners, strongest


@jit
def _walk(
    rng: np.random.Generator,
    first_row: int,
    last_row: int,
    nodes: tuple[np.ndarray, ...],
    boxes: tuple[np.ndarray, ...],
    excluded: tuple[np.ndarray, ...],
    envelope: np.ndarray,
    triangular: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows, position, sending, columns, points, pulls = nodes
    spans, corners, strongest = boxes
    starts = np.zeros(last_row - first_row + 1, dtype=np.int64)
    entries, chances, count = np.empty(0, dtype=np.int32), np.empty(0), 0
    barred, stack = np.full(len(position), -1, dtype=np.int32), np.empty(128, dtype=np.int64)
    found, found_chances = np.empty(len(columns), dtype=np.int32), np.empty(len(columns))
    wait = rng.exponential()
    for r in range(first_row, last_row):
        i, size = rows[r], 0
        barred[i] = i
        for j in excluded[1][excluded[0][i] : excluded[0][i + 1]]:
            barred[j] = i
        stack[0], depth = 1, 1
        while depth:
            depth -= 1
            box = stack[depth]
            slot, end = max(spans[box, 0], r + 1 if triangular else 0), spans[box, 1]
            if slot >= end:
                continue
            nearest = 0.0
            for k in range(points.shape[1]):
                x = position[i, k]
                nearest += max(corners[box, k, 0] - x, x - corners[box, k, 1], 0.0) ** 2
            rate = envelope[step_of(nearest)] * sending[i] * strongest[box]
            if rate * (end - slot) > 2 and 2 * box < len(spans):
                stack[depth], stack[depth + 1] = 2 * box + 1, 2 * box
                depth += 2
                continue
            while slot < end:
                if rate < 0.5:
                    if wait >= rate * (end - slot):
                        wait -= rate * (end - slot)
                        break
                    slot = min(slot + int(wait / rate), end - 1)
                    wait = rng.exponential()
                squared = 0.0
                for k in range(points.shape[1]):
                    squared += (position[i, k] - points[slot, k]) ** 2
                odds = envelope[step_of(squared)] * sending[i] * pulls[slot]
                chance, hit = odds / (1 + odds), -np.expm1(-rate) if rate < 0.5 else 1.0
                if rng.random() * hit < chance and barred[columns[slot]] != i:
                    found[size], found_chances[size] = columns[slot], chance
                    size += 1
                slot += 1
        if count + size > len(entries):
            entries = np.concatenate((entries, np.empty(count + size, dtype=np.int32)))
            chances = np.concatenate((chances, np.empty(count + size)))
        for e in range(size):
            entries[count + e], chances[count + e] = found[e], found_chances[e]
        count += size
        starts[r - first_row + 1] = count
    return starts, entries[:count].copy(), chances[:count].copy()
