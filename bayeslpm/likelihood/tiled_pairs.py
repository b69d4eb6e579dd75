"""Laying a network out in tiles, so that the kernel can skip most pairs that lie far apart."""

import numpy as np

from bayeslpm.kernel.tiles import TILE, TiledTable, Tiles
from bayeslpm.likelihood.curve import LinkCurve
from bayeslpm.likelihood.likelihood import Likelihood
from bayeslpm.likelihood.pair_sampler import odds_envelope
from bayeslpm.priors import Values
from bayeslpm.runtime.compiling import jit


class TiledPairs:
    """Tables whose gradient is unbiased anywhere, and which are quick near a given point."""

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood, table = likelihood, likelihood.table
        self._first = np.repeat(table.rows, np.diff(table.starts))
        self._second = table.columns[table.entries]
        self._values = np.ascontiguousarray(table.values.transpose(2, 0, 1))

    def envelope(self, values: Values) -> tuple[np.ndarray, float]:
        """The odds of a tie by distance, and the length over which they fall by a third."""
        curve = LinkCurve(self.likelihood.link, values)
        return odds_envelope(curve, self.likelihood.mean_covariate_effect(values)), curve.reach

    def table(
        self,
        values: Values,
        envelope: tuple[np.ndarray, float],
        fineness: float,
        rng: np.random.Generator,
        kept: bool = False,
    ) -> TiledTable:
        """A tile is sampled at `fineness` times the most ties that a node could expect there.

        Each sum draws a fresh sample, unless the first is `kept`.
        """
        network, position, (odds, reach) = self.likelihood.network, values["position"], envelope
        effects = self.likelihood.by_end(values)
        activity = np.zeros(len(position)) if effects is None else np.maximum(*effects)
        # A hub draws far tiles in, so hubs should share a tile.
        places = np.vstack([position.T, *[reach * activity] * (effects is not None)])
        columns = _tiled(network.ends[1], places)
        rows = _tiled(network.ends[0], places) if network.bipartite else columns
        by_slot = np.append(np.exp(activity.clip(-50, 50)), 0)
        row_pulls, level = (by_slot[x].reshape(-1, TILE).max(axis=1) for x in (rows, columns))
        levels = [np.pad(level, (0, _leaves(len(level)) - len(level)))]
        while len(levels[0]) > 1:
            levels.insert(0, levels[0].reshape(-1, 2).sum(axis=1))
        pulls = np.concatenate([[0], *levels, fineness * TILE * row_pulls])
        slots = np.empty(network.n_nodes + 1, np.int32)
        slots[rows], slots[columns] = np.arange(len(rows)), np.arange(len(columns))
        listed = _by_slot(
            slots, self._first, self._second, self._values, len(rows), not network.bipartite
        )
        corners = np.empty((len(pulls), position.shape[1], 2))
        state = np.array([rng.integers(2**62), kept, 0])
        return TiledTable.of(Tiles(rows, columns, *listed, odds, pulls, corners, state))


def _leaves(tiles: int) -> int:
    return 1 << (tiles - 1).bit_length()


def _tiled(nodes: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The nodes in the order of a k-d tree whose leaves are tiles. -1 fills up the last."""
    length = -(-len(nodes) // TILE) * TILE
    order, size = np.asarray(nodes), _leaves(length // TILE) * TILE
    points = places[:, order].astype(np.float32)
    while size > TILE:
        _split(points, order := order.copy(), size)
        size //= 2
    return np.pad(order, (0, length - len(nodes)), constant_values=-1)


def _split(points: np.ndarray, order: np.ndarray, size: int) -> None:
    """In place, halve each run of `size` points across its widest axis. The last may be short."""
    whole = len(order) // size * size
    for low, high, length in ((0, whole, size), (whole, len(order), len(order) - whole)):
        if high > low and length > size // 2:
            runs = points[:, low:high].reshape(len(points), -1, length)
            starts = np.arange(0, high - low, length)
            flat = points[:, low:high]
            widths = np.maximum.reduceat(flat, starts, 1) - np.minimum.reduceat(flat, starts, 1)
            keys = runs[widths.argmax(axis=0), np.arange(len(starts))]
            moved = (np.argpartition(keys, size // 2, axis=1) + (low + starts)[:, None]).ravel()
            points[:, low:high], order[low:high] = points.take(moved, axis=1), order.take(moved)


@jit
def _by_slot(
    slots: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    values: np.ndarray,
    n_rows: int,
    triangle: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A counting sort of the listed pairs by their row. In a triangle, that is the earlier slot."""
    starts, (_, directions, per_tie) = np.zeros(n_rows + 2, np.int64), values.shape
    partners, sorted_values = np.empty(len(first), np.int32), np.empty(values.shape)
    for e in range(len(first)):
        a, b = slots[first[e]], slots[second[e]]
        starts[(min(a, b) if triangle else a) + 2] += 1
    for r in range(2, len(starts)):
        starts[r] += starts[r - 1]
    for e in range(len(first)):
        a, b = slots[first[e]], slots[second[e]]
        turned = triangle and b < a
        row = b if turned else a
        at = starts[row + 1]
        partners[at], starts[row + 1] = a + b - row, at + 1
        for way in range(directions):
            for k in range(per_tie):
                sorted_values[at, way, k] = values[e, directions - 1 - way if turned else way, k]
    return starts[:-1], partners, sorted_values
