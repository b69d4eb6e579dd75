"""Compiled walks over a sparse adjacency matrix, given as its CSR index arrays."""

import numpy as np

from bayeslpm.runtime.compiling import jit


@jit
def hops_from(starts: np.ndarray, neighbours: np.ndarray, source: int) -> np.ndarray:
    """The geodesic distance to each node, or -1 where there is no path."""
    hops = np.full(len(starts) - 1, -1, dtype=np.int32)
    queue = np.empty(len(hops), dtype=np.int32)
    hops[source], queue[0], head, tail = 0, source, 0, 1
    while head < tail < len(hops):
        node = queue[head]
        head += 1
        for other in neighbours[starts[node] : starts[node + 1]]:
            if hops[other] < 0:
                hops[other], queue[tail] = hops[node] + 1, other
                tail += 1
    return hops


@jit
def geodesic_counts(starts: np.ndarray, neighbours: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """How many (source, node) pairs lie at each distance. Each bit of a word follows one source."""
    n = len(starts) - 1
    counts = np.zeros(n + 1, dtype=np.int64)
    for first in range(0, len(sources), 64):
        seen, arriving = np.zeros(n, dtype=np.uint64), np.zeros(n, dtype=np.uint64)
        for bit, source in enumerate(sources[first : first + 64]):
            arriving[source] = np.uint64(1) << np.uint64(bit)
        for hops in range(n):
            frontier = arriving & ~seen
            seen |= frontier
            arriving[:] = 0
            for i in np.flatnonzero(frontier):
                bits = word = frontier[i]
                while bits:
                    counts[hops] += 1
                    bits &= bits - np.uint64(1)
                for j in neighbours[starts[i] : starts[i + 1]]:
                    arriving[np.uint32(j)] |= word
            if not frontier.any():
                break
    return counts


@jit
def shared_partners(starts: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """For each stored entry (i, j) of a symmetric matrix, the neighbours that i and j share."""
    counts = np.zeros(len(neighbours), dtype=np.int32)
    marked = np.zeros(len(starts) - 1, dtype=np.uint8)
    for i in range(len(marked)):
        own = neighbours[starts[i] : starts[i + 1]]
        for j in own:
            marked[j] = 1
        for slot, j in enumerate(own):
            theirs = neighbours[starts[j] : starts[j + 1]]
            # Walk the shorter list, once for both entries: hubs would cost degree² otherwise.
            if len(theirs) < len(own) or (len(theirs) == len(own) and j < i):
                shared = 0
                for k in theirs:
                    shared += marked[np.uint32(k)]
                counts[starts[i] + slot] = counts[starts[j] + np.searchsorted(theirs, i)] = shared
        for j in own:
            marked[j] = 0
    return counts


@jit
def neighbour_medians(starts: np.ndarray, neighbours: np.ndarray, layout: np.ndarray) -> np.ndarray:
    """Each node moved to the median of its neighbours that have a place (are not NaN)."""
    moved, around = layout.copy(), np.empty(len(layout))
    for i in range(len(layout)):
        for k in range(layout.shape[1]):
            count = 0
            for slot in range(starts[i], starts[i + 1]):
                around[count] = layout[neighbours[slot], k]
                count += around[count] == around[count]
            if count:
                moved[i, k] = np.median(around[:count])
    return moved
