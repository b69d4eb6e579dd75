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
    seen, arriving, frontier = (
        np.empty(n, np.uint64),
        np.empty(n, np.uint64),
        np.empty(n, np.uint64),
    )
    for first in range(0, len(sources), 64):
        for i in range(n):
            seen[i] = arriving[i] = 0
        for bit in range(min(64, len(sources) - first)):
            arriving[sources[first + bit]] = np.uint64(1) << np.uint64(bit)
        for hops in range(n):
            before = counts[hops]
            for i in range(n):
                frontier[i] = arriving[i] & ~seen[i]
                seen[i], arriving[i] = seen[i] | arriving[i], 0
            for i in range(n):
                bits = word = frontier[i]
                while bits:
                    counts[hops] += 1
                    bits &= bits - np.uint64(1)
                for slot in range(starts[i], starts[i + 1] if word else 0):
                    arriving[np.uint32(neighbours[slot])] |= word
            if counts[hops] == before:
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
                shared = before = 0
                for k in theirs:
                    before += k < i
                    shared += marked[np.uint32(k)]
                counts[starts[i] + slot] = counts[starts[j] + before] = shared
        for j in own:
            marked[j] = 0
    return counts


def neighbour_medians(starts: np.ndarray, neighbours: np.ndarray, layout: np.ndarray) -> np.ndarray:
    """Each node moved to the median of its neighbours that have a place (are not NaN).

    The adjacency matrix must be symmetric.
    """
    placed, moved = ~np.isnan(layout[:, 0]), layout.T.copy()
    counts = np.diff(np.append(0, placed[neighbours].cumsum())[starts])
    for x, medians in zip(layout.T.copy(), moved, strict=True):
        order = np.argsort(x)[: placed.sum()]
        _sweep_medians(starts, neighbours, x, order, counts + 1, medians)
    return moved.T.copy()


@jit
def _sweep_medians(
    starts: np.ndarray,
    neighbours: np.ndarray,
    x: np.ndarray,
    order: np.ndarray,
    lead: np.ndarray,
    medians: np.ndarray,
) -> None:
    """Nodes pass in rising order. `lead` is how many more neighbours lie ahead than behind."""
    for k in range(len(order)):
        j = order[k]
        for slot in range(starts[j], starts[j + 1]):
            i = neighbours[slot]
            lead[i] -= 2
            if lead[i] == 0 or lead[i] == 1:
                medians[i] = x[j]
            elif lead[i] == -1:
                medians[i] = (medians[i] + x[j]) / 2
