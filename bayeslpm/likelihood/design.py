"""A network and the data of its terms, laid out as the arrays that the pair loops read."""

from collections.abc import Sequence

import numpy as np

from bayeslpm.data.network import Network, is_among, orient, pairs_from_keys
from bayeslpm.families import Family
from bayeslpm.kernel.loops import EVERY_PAIR, LISTED_ONLY, UPPER_TRIANGLE, WEIGHTED, PairTable
from bayeslpm.terms import Term

_PAIRS_IN_A_CHUNK = 400_000
_MAX_CHUNKS = 16
PROBED_PAIRS = 200_000


class Design:
    """A directed network's pairs are visited once each, with both `directions`."""

    def __init__(
        self, network: Network, family: Family, terms: Sequence[Term], has_positions: bool
    ) -> None:
        self.network, self.family, self.directions = network, family, 1 + network.directed
        self.node_data = {k: x for term in terms for k, x in term.node_data(network).items()}
        self.node_data |= {} if has_positions else {"": np.zeros(network.n_nodes)}  # One, at least.
        self.pair_data = family.pair_data(network)
        self.pair_data |= {k: x for term in terms for k, x in term.pair_data(network).items()}
        self.attributes = np.array([*self.node_data.values()]).reshape(-1, network.n_nodes).T.copy()
        if family.dependent:
            self._require_data_at_half_missing_pairs()

    def _require_data_at_half_missing_pairs(self) -> None:
        network = self.network
        needed = network.observed(network.missing[:, ::-1])[:, ::-1]
        for name, x in self.data_at(needed).items():
            if np.isnan(x).any():
                pair = network.label_pairs(needed[np.isnan(x)][:1])[0]
                raise ValueError(
                    f"The {name} has no value at {pair!r}, on which its observed reverse depends "
                    "under reciprocity. Fill it in, or mark the reverse as missing too."
                )

    def response(self, pairs: np.ndarray) -> np.ndarray:
        return self.family.response(self.network.values_at(pairs))

    def data_at(self, pairs: np.ndarray) -> dict[str, np.ndarray]:
        return {name: entries.values_at(pairs) for name, entries in self.pair_data.items()}

    def tie_values(self, pairs: np.ndarray, y: np.ndarray | float = 0.0) -> np.ndarray:
        """A weight of one, y and the data, as (value, pair)."""
        return np.array(np.broadcast_arrays(np.ones(len(pairs)), y, *self.data_at(pairs).values()))

    def observed_values(self, pairs: np.ndarray, network: Network | None = None) -> np.ndarray:
        """`tie_values` as observed, in the design's network or another: zero weight if missing."""
        network = network or self.network
        values = self.tie_values(pairs, self.family.response(network.values_at(pairs)))
        values[0] = ~is_among(network.keys(pairs), network.keys(network.missing))
        return values

    def reverse_values(self, quantity: str, pairs: np.ndarray, y: np.ndarray | None) -> np.ndarray:
        """`tie_values` of the reverses that a dependent tie is given: `y`, where that is not NaN.

        By default they are the observed reverses, but the mean of an observed tie is given none.
        """
        if y is not None:
            values = self.tie_values(pairs[:, ::-1], np.nan_to_num(y))
            values[0] = ~np.isnan(y)
            return values
        values = self.observed_values(pairs[:, ::-1])
        if quantity == "mean":
            values[0] *= 1 - self.observed_values(pairs)[0]
        return values

    def _both_ways(self, pairs: np.ndarray, network: Network | None = None) -> np.ndarray:
        ways = (pairs, pairs[:, ::-1])[: self.directions]
        return np.nan_to_num(np.array([self.observed_values(x, network) for x in ways]), copy=False)

    def exact_table(self, network: Network | None = None) -> PairTable:
        """Every pair, with the ties of the design's network or of another on the same nodes."""
        network = network or self.network
        rows, columns = network.ends
        listed = np.concatenate(
            [network.missing, *(x.edges for x in (network, *self.pair_data.values()))]
        )
        keys = np.unique(network.keys(orient(listed, False, network.side)))
        pairs = pairs_from_keys(keys, network.n_nodes)
        lengths = len(columns) - np.arange(len(rows)) * (not network.bipartite)
        kind = EVERY_PAIR if network.bipartite else UPPER_TRIANGLE
        return PairTable(
            rows.copy(),
            columns.copy(),
            np.append(np.searchsorted(pairs[:, 0], rows), len(pairs)),
            np.searchsorted(columns, pairs[:, 1]).astype(np.int32),
            self._both_ways(pairs, network),
            _chunks(kind | WEIGHTED * bool(len(network.missing)), lengths, _MAX_CHUNKS),
        )

    def probe_pairs(self) -> np.ndarray:
        """Dyads that represent all of them, and show the rare values of the data."""
        network = self.network
        if network.n_dyads + len(network.missing) <= PROBED_PAIRS:
            return network.observed_dyads()
        rng, (rows, columns) = np.random.default_rng(0), network.ends
        parts = [np.column_stack([rng.choice(end, PROBED_PAIRS) for end in network.ends])]
        parts += [entries.edges[: PROBED_PAIRS // 4] for entries in self.pair_data.values()]
        for column in self.node_data.values():
            ranked = columns[np.argsort(column[columns], kind="stable")]
            nearest = np.searchsorted(column[ranked], column[rows])
            parts.append(np.column_stack([rows, ranked.take(nearest, mode="clip")]))
        pairs = np.concatenate(parts)
        return network.observed(
            orient(pairs[network.is_dyad(pairs)], network.directed, network.side)
        )


def listed_table(
    rows: np.ndarray, starts: np.ndarray, entries: np.ndarray, values: np.ndarray
) -> PairTable:
    """A table in which only the listed pairs count."""
    # Each chunk costs a pass over the nodes, which matters when there are few pairs to a node.
    return PairTable(rows, rows, starts, entries, values, _chunks(LISTED_ONLY, np.diff(starts), 4))


def without_pairs(table: PairTable) -> PairTable:
    return table._replace(chunks=np.array([LISTED_ONLY, 0]))


def _chunks(kind: int, lengths: np.ndarray, most: int) -> np.ndarray:
    """Split the rows into chunks of equal work. The split never depends on the machine."""
    work = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    count = min(most, 2 ** int(np.log2(max(work[-1] / _PAIRS_IN_A_CHUNK, 1))))
    inner = np.searchsorted(work, np.arange(1, count) * work[-1] / count)
    return np.array([kind, 0, *inner, len(lengths)], dtype=np.int64)
