"""An unbiased estimate of the sum over pairs, in near-linear time and at the strips' full speed.

Nodes lie in tiles, which are the leaves of a k-d tree: box b has the children 2b and 2b + 1. Each
tile of rows walks down the tree of columns. It enters a box with a chance that falls with the gap
between them, and weighs what it finds by the inverse. Near tiles are so summed exactly. Listed
pairs always count, each in a column of its own.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import carray, types

from bayeslpm.kernel.envelope import step_of
from bayeslpm.kernel.lanes import WIDEST
from bayeslpm.kernel.loops import DELEGATED, PairTable, strip_table
from bayeslpm.kernel.pointers import address_table, call, pointer
from bayeslpm.runtime.compiling import c_function, inlined

TILE = 16  # Gathering a tile then costs a tenth of summing its pairs with another.
# The entries of `state`. Unless it is `KEPT`, each call draws its own sample, of `PAIRS` pairs.
SEED, KEPT, PAIRS = range(3)
_NO_NODES = np.zeros(0, np.int32)


class Tiles(NamedTuple):
    """A slot of `rows` or `columns` holds a node, or -1. If they are equal, a pair counts once.

    The listed pairs of row slot r are `starts[r]:starts[r + 1]`. `partners` are column slots, and
    `values` is (entry, direction, value). A box is entered with the odds
    `envelope` at the gap · `pulls` of the row tile · `pulls` of the box. In `pulls` and in
    `corners`, the tiles of rows come after the boxes.
    """

    rows: np.ndarray
    columns: np.ndarray
    starts: np.ndarray
    partners: np.ndarray
    values: np.ndarray
    envelope: np.ndarray
    pulls: np.ndarray
    corners: np.ndarray
    state: np.ndarray


class TiledTable(PairTable):
    """Stands in for a table of pairs, and keeps its `tiles` alive. One thread may use it."""

    tiles: Tiles
    _addresses: np.ndarray

    @classmethod
    def of(cls, tiles: Tiles) -> "TiledTable":
        addresses = address_table(tiles)
        delegate = np.array([_tile_function().address, addresses.ctypes.data])
        chunks = np.array([DELEGATED, 0, 0])
        table = cls(_NO_NODES, _NO_NODES, delegate, _NO_NODES, np.zeros((0, 0, 0)), chunks)
        table.tiles, table._addresses = tiles, addresses
        return table


@inlined
def _uniform(count: Any) -> float:
    """SplitMix64 (Steele, Lea and Flood 2014). A sample is repeated by repeating the count."""
    x = np.uint64(count) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((x ^ (x >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@inlined
def _measure_boxes(tiles: Tiles, features: np.ndarray) -> None:
    corners, leaves = tiles.corners, (len(tiles.corners) - len(tiles.rows) // TILE) // 2
    for box in range(len(corners) - 1, 0, -1):
        nodes, first = tiles.rows, (box - 2 * leaves) * TILE
        if box < 2 * leaves:
            nodes, first = tiles.columns, (box - leaves) * TILE
        for k in range(corners.shape[1]):
            low, high = 1e100, -1e100
            if box < leaves:
                low = min(corners[2 * box, k, 0], corners[2 * box + 1, k, 0])
                high = max(corners[2 * box, k, 1], corners[2 * box + 1, k, 1])
            elif first < len(nodes):
                for slot in range(first, first + TILE):
                    x = features[nodes[slot if nodes[slot] >= 0 else first], k]
                    low, high = min(low, x), max(high, x)
            corners[box, k, 0], corners[box, k, 1] = low, high


@inlined
def _choose(
    tiles: Tiles, row: int, least: int, stack: np.ndarray, chosen: np.ndarray, weights: np.ndarray
) -> int:
    """Sample the tiles of columns from `least` on, which is itself certain. Gives their number."""
    corners, pulls = tiles.corners, tiles.pulls
    leaves = (len(corners) - len(tiles.rows) // TILE) // 2
    own, count, depth = 2 * leaves + row, 0, 1
    stack[0, 0], stack[0, 1], stack[0, 2] = 1, leaves, 1.0
    while depth:
        depth -= 1
        box, width, chance = np.int64(stack[depth, 0]), np.int64(stack[depth, 1]), stack[depth, 2]
        first, gap = box * width - leaves, 0.0
        if first + width <= least or first * TILE >= len(tiles.columns):
            continue
        for k in range(corners.shape[1]):
            below = corners[box, k, 0] - corners[own, k, 1]
            gap += max(below, corners[own, k, 0] - corners[box, k, 1], 0.0) ** 2
        odds = tiles.envelope[step_of(gap)] * pulls[own] * pulls[box]
        if odds < chance and first > least:
            if _uniform(tiles.state[SEED] + 2 * leaves * row + box) * chance >= odds:
                continue
            chance = odds
        if width == 1:
            chosen[count], weights[first], count = first, 1 / chance, count + 1
            continue
        for child in (2 * box + 1, 2 * box):
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = child, width // 2, chance
            depth += 1
    return count


@inlined
def _sum_tiles(
    strip: int,
    tiles: Tiles,
    features: np.ndarray,
    scalars: np.ndarray,
    by_node: np.ndarray,
    sums: np.ndarray,
    precision: Any,
) -> None:
    rows, columns, starts, partners, values = tiles[:5]
    (_, directions, per_tie), width, n_free = values.shape, features.shape[1], by_node.shape[1]
    n_inputs, n_tiles, u = width + directions * per_tie, len(columns) // TILE, np.uint64
    triangle, first_sum = rows.ctypes.data == columns.ctypes.data, len(sums) - n_free
    # By tile: each feature, then whether the slot has a node, then each slope.
    stored = np.zeros((n_tiles, width + 1 + n_free, TILE), precision)
    for slot in range(len(columns)):
        if columns[slot] >= 0:
            stored[slot // TILE, width, slot % TILE] = 1
            for k in range(width):
                stored[slot // TILE, k, slot % TILE] = features[columns[slot], k]
    nowhere = 2 * len(columns) + WIDEST
    work = strip_table(n_inputs + n_free, nowhere).view(precision)
    outputs = work.ctypes.data + n_inputs * work.strides[0]
    stack, chosen = np.empty((64, 3)), np.empty(n_tiles, np.int64)
    # Tiles that were not chosen have their place past the end of every row.
    weights, places = np.zeros(n_tiles), np.full(n_tiles, nowhere)
    # A listed partner's place in `stored`; its column in a chosen tile, and that one's weight.
    homes, doubles = np.empty(len(columns), np.uint64), np.empty(len(columns), np.uint64)
    hidden, flat, pairs = np.empty(len(columns), precision), stored.reshape(-1), np.int64(0)

    for row in range(len(rows) // TILE):
        count = _choose(tiles, row, row if triangle else -1, stack, chosen, weights)
        for c in range(count):
            tile, at = chosen[c], u(c * TILE)
            places[tile] = at
            for k in range(width):
                for lane in range(TILE):
                    work[k, at + u(lane)] = stored[tile, k, lane]
            for way in range(directions):
                for lane in range(TILE):
                    weight = precision(weights[tile]) * stored[tile, width, lane]
                    work[width + way * per_tie, at + u(lane)] = weight
        for slot in range(row * TILE, (row + 1) * TILE):
            if rows[slot] < 0:
                break
            for k in range(n_inputs if triangle else 0):  # The row's own tile comes first.
                work[k, slot % TILE] = 0
            for k in range(width):
                scalars[k] = features[rows[slot], k]
            # Each loop over the listed pairs does one thing, which makes them twice as fast.
            low, size, end = u(starts[slot]), u(starts[slot + 1] - starts[slot]), u(count * TILE)
            for e in range(size):
                home, seat = u(partners[low + e]) // u(TILE), u(partners[low + e]) % u(TILE)
                homes[e] = home * u(stored.shape[1] * TILE) + seat
                doubles[e] = u(places[home]) + seat
                hidden[e] = work[width, doubles[e]]
            for k in range(width):
                for e in range(size):
                    work[k, end + e] = flat[homes[e] + u(k * TILE)]
            for way in range(directions):
                for e in range(size):
                    work[width + way * per_tie, doubles[e]] = 0
                for k in range(per_tie):
                    for e in range(size):
                        work[width + way * per_tie + k, end + e] = values[low + e, way, k]
            for k in range(n_inputs):
                for lane in range(WIDEST):
                    work[k, end + size + u(lane)] = 0
            call(0, strip, (scalars, work, sums, outputs, work.shape[1], 0, end + size))
            pairs += np.int64(end + size)
            for way in range(directions):
                for e in range(size):
                    work[width + way * per_tie, doubles[e]] = hidden[e]
            for k in range(n_free):
                for e in range(size):
                    flat[homes[e] + u((width + 1 + k) * TILE)] += work[n_inputs + k, end + e]
                    work[n_inputs + k, end + e] = 0
            for k in range(n_free):
                by_node[rows[slot], k] += sums[first_sum + k]
                sums[first_sum + k] = 0.0
        for c in range(count):
            tile, at = chosen[c], u(c * TILE)
            places[tile] = nowhere
            for k in range(n_free):
                for lane in range(TILE):
                    stored[tile, width + 1 + k, lane] += work[n_inputs + k, at + u(lane)]
                    work[n_inputs + k, at + u(lane)] = 0

    tiles.state[PAIRS] = pairs
    for slot in range(len(columns)):
        for k in range(n_free if columns[slot] >= 0 else 0):
            by_node[columns[slot], k] += stored[slot // TILE, width + 1 + k, slot % TILE]


def _add_tiles(data: Any, strip: int, single: int, arrays: Any) -> int:
    """`arrays` is an address table: the features, the scalars, and the results by node and not."""
    at, given = carray(data, (9, 4), np.int64), carray(arrays, (4, 3), np.int64)
    tiles = Tiles(
        carray(pointer(at[0, 0]), at[0, 1], np.int32),
        carray(pointer(at[1, 0]), at[1, 1], np.int32),
        carray(pointer(at[2, 0]), at[2, 1], np.int64),
        carray(pointer(at[3, 0]), at[3, 1], np.int32),
        carray(pointer(at[4, 0]), (at[4, 1], at[4, 2], at[4, 3]), np.float64),
        carray(pointer(at[5, 0]), at[5, 1], np.float64),
        carray(pointer(at[6, 0]), at[6, 1], np.float64),
        carray(pointer(at[7, 0]), (at[7, 1], at[7, 2], at[7, 3]), np.float64),
        carray(pointer(at[8, 0]), at[8, 1], np.int64),
    )
    features = carray(pointer(given[0, 0]), (given[0, 1], given[0, 2]), np.float64)
    scalars = carray(pointer(given[1, 0]), given[1, 1], np.float64)
    by_node = carray(pointer(given[2, 0]), (given[2, 1], given[2, 2]), np.float64)
    sums = carray(pointer(given[3, 0]), given[3, 1], np.float64)
    if not (tiles.state[KEPT] and tiles.state[PAIRS]):
        tiles.state[SEED] += len(tiles.corners) * len(tiles.rows)
        _measure_boxes(tiles, features)
    if single:
        _sum_tiles(strip, tiles, features, scalars, by_node, sums, np.float32)
    else:
        _sum_tiles(strip, tiles, features, scalars, by_node, sums, np.float64)
    return 0


@cache
def _tile_function() -> Any:
    signature = types.int64(types.voidptr, types.int64, types.int64, types.voidptr)
    return c_function(signature, _add_tiles)
