"""A network and its covariates, laid out as the arrays that the pair loops read."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from bayeslpm.covariates import Covariate, Dyadic
from bayeslpm.families import Family
from bayeslpm.likelihood.formula import Combine
from bayeslpm.likelihood.loops import EVERY_PAIR, LISTED_ONLY, UPPER_TRIANGLE, PairTable
from bayeslpm.network import Network, is_among, orient, pairs_from_keys

_PAIRS_IN_A_CHUNK = 400_000
_MAX_CHUNKS = 16


class Design:
    """Covariate columns come in the formula's order: node attributes, then dyadic matrices."""

    def __init__(
        self, network: Network, family: Family, covariates: Sequence[Covariate | Dyadic]
    ) -> None:
        self.network, self.family = network, family
        self.names: list[str] = []
        self.terms: list[Covariate | Dyadic] = []
        self.combines: list[Combine] = []
        self.dyadic: list[Network] = []
        attributes: list[np.ndarray] = []
        for covariate in sorted(covariates, key=lambda c: isinstance(c, Dyadic)):
            if isinstance(covariate, Dyadic):
                names = [covariate.name]
                self.dyadic.append(covariate.entries(network))
            elif isinstance(covariate, Covariate):
                columns = covariate.columns(network)
                names = list(columns)
                attributes += columns.values()
                self.combines += [covariate.combine] * len(names)
            else:
                raise TypeError(f"{covariate!r} is not a covariate, such as Match('group').")
            self.names += names
            self.terms += [covariate] * len(names)
        for name, count in Counter(self.names).items():
            if count > 1:
                raise ValueError(f"The covariate {name!r} appears twice; drop or rename one.")
        self.attributes = np.array(attributes).reshape(-1, network.n_nodes).T.copy()

    def pair_values(self, pairs: np.ndarray, y: np.ndarray | float = 0.0) -> np.ndarray:
        """The weight, y and dyadic covariates of each pair."""
        values = np.ones((2 + len(self.dyadic), len(pairs)))
        values[1] = y
        for row, matrix in enumerate(self.dyadic, start=2):
            values[row] = matrix.values_at(pairs)
        return values

    def response(self, pairs: np.ndarray) -> np.ndarray:
        return self.family.response(self.network.values_at(pairs))

    def exact_table(self) -> PairTable:
        network = self.network
        rows, columns = network.ends
        skipped = network.keys(network.missing)
        if network.directed:
            skipped = np.union1d(skipped, network.keys(np.column_stack([rows, rows])))
        listed = [network.keys(x.edges) for x in (network, *self.dyadic)]
        keys = np.unique(np.concatenate([skipped, *listed]))
        pairs = pairs_from_keys(keys, network.n_nodes)
        values = self.pair_values(pairs, self.response(pairs))
        values[0] = ~is_among(keys, skipped)
        lengths = len(columns) - np.arange(len(rows)) * network.triangular
        return PairTable(
            rows.copy(),
            columns.copy(),
            np.append(np.searchsorted(pairs[:, 0], rows), len(pairs)),
            np.searchsorted(columns, pairs[:, 1]).astype(np.int32),
            values,
            _layout(UPPER_TRIANGLE if network.triangular else EVERY_PAIR, lengths, _MAX_CHUNKS),
        )

    def table_leaving(self, group: np.ndarray) -> PairTable:
        """The observed dyads that have exactly one end in `group`."""
        network = self.network
        pairs = network.observed(np.concatenate([network.dyads_of(node) for node in group]))
        inside = np.isin(pairs, group)
        pairs, inside = (x[inside[:, 0] != inside[:, 1]] for x in (pairs, inside))
        values = self.pair_values(pairs, self.response(pairs))
        if network.triangular:  # Long rows run faster.
            pairs = np.where(inside[:, :1], pairs, pairs[:, ::-1])
        starts = np.flatnonzero(np.diff(pairs[:, 0], prepend=-1, append=-1))
        rows, entries = (x.astype(np.int32) for x in (pairs[starts[:-1], 0], pairs[:, 1]))
        return listed_table(rows, starts if len(pairs) else np.zeros(1, int), entries, values)


def listed_table(
    rows: np.ndarray, starts: np.ndarray, entries: np.ndarray, values: np.ndarray
) -> PairTable:
    """A table in which only the listed pairs count."""
    # Each chunk costs a pass over the nodes, which matters when there are few pairs to a node.
    layout = _layout(LISTED_ONLY, np.diff(starts), 4)
    return PairTable(rows, rows, starts, entries, values, layout)


def _layout(kind: int, lengths: np.ndarray, max_chunks: int) -> np.ndarray:
    """Split the rows into chunks of equal work. The split never depends on the machine."""
    work = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    chunks = min(max_chunks, 2 ** int(np.log2(max(work[-1] / _PAIRS_IN_A_CHUNK, 1))))
    inner = np.searchsorted(work, np.arange(1, chunks) * work[-1] / chunks)
    return np.array([kind, 0, *inner, len(lengths)], dtype=np.int64)


def probe_pairs(design: Design) -> np.ndarray:
    """Dyads that represent all of them, and show each covariate's rare values."""
    network = design.network
    if network.n_dyads + len(network.missing) <= 200_000:
        return network.observed_dyads()
    rng = np.random.default_rng(0)
    uniform = np.column_stack([rng.choice(end, 200_000) for end in network.ends])
    rare = [matrix.edges[:50_000] for matrix in design.dyadic]
    for column in design.attributes.T:
        rows, columns = network.ends
        columns = columns[np.argsort(column[columns], kind="stable")]
        nearest = np.searchsorted(column[columns], column[rows])
        rare.append(np.column_stack([rows, columns.take(nearest, mode="clip")]))
    pairs = np.concatenate([uniform, *rare])
    return orient(pairs[network.is_dyad(pairs)], network.directed, network.side)


def refuse_collinear(names: list[str], columns: np.ndarray, with_constant: bool) -> None:
    """`columns` has one row for each name."""
    basis = [np.ones(columns.shape[1])] if with_constant else []
    labels = ["the intercept"] if with_constant else []
    for name, column in zip(names, columns, strict=True):
        if not np.abs(column).max() < 1e100:
            raise ValueError(f"The covariate {name!r} is too large to compute with; rescale it.")
        # Rounding in a large mean must neither hide a small spread nor pass for one.
        varies = np.ptp(column) > 1e-13 * np.abs(column).max()
        column = column - column.mean() * (with_constant and varies)
        column = column / (np.abs(column).max() or 1)
        others = np.array(basis).reshape(-1, len(column)).T
        weights = np.linalg.lstsq(others, column)[0]
        if np.abs(column - others @ weights).max() < 1e-9:
            used = [label for label, w in zip(labels, weights, strict=True) if abs(w) > 1e-7]
            cause = f"is collinear with {' and '.join(used)}" if used else "is zero for every pair"
            raise ValueError(f"The covariate {name!r} {cause}. Drop it.")
        basis.append(column)
        labels.append(repr(name))
