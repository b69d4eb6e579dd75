"""Covariates as one term, with their priors and the values from which they are measured."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import reduce
from operator import add
from typing import Any, cast

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.stats import rankdata

from bayeslpm.components import Block, Scale
from bayeslpm.covariates import AnyCovariate, Covariate, Dyadic, Match
from bayeslpm.data.network import Network
from bayeslpm.data.networks import Member, stacked
from bayeslpm.links import Link
from bayeslpm.priors import INTERPRETED, Parameter, Prior, Values, is_fixed, show
from bayeslpm.terms import Node, Term, new_value

type Combine = Callable[[TensorVariable, TensorVariable], TensorVariable]

COEFFICIENT, OFFSET = "coefficient", "covariate_offset"
SIDE = object()  # The key of a new node's side, among its attributes.
# Pairs of an attribute's levels are tabulated, so more levels than this are pooled by rank.
_MOST_LEVELS = 1000


class Regression(Term):
    """Under default priors, no covariate's zero or unit matters. `link` is as the user gave it.

    A link's default priors hold for a pair whose covariates are at their means. If its intercept
    adds to eta, that only moves the intercept's prior, by -coefficient · `anchors`. Under other
    links the covariates are measured from `origins`, by adding `OFFSET` to eta. An intercept that
    the user gave is eta at zero. Means and spreads are taken over all of the `networks`.
    """

    def __init__(
        self,
        covariates: Sequence[AnyCovariate],
        networks: Sequence[Network],
        link: Link,
        scale: Scale,
    ) -> None:
        by_node = cast(list[Covariate], [c for c in covariates if not c.by_pair])
        by_pair = cast(list[Dyadic], [c for c in covariates if c.by_pair])
        everyone = stacked(networks) if by_node else networks[0]
        self._by_node = [
            (name, x.reshape(len(networks), -1), c)
            for c in by_node
            for name, x in c.columns(everyone).items()
        ]
        self._by_pair = [(c.name, {x: c.entries(x) for x in networks}, c) for c in by_pair]
        self.names = [name for name, *_ in self._by_node + self._by_pair]
        self.covariates = [c for *_, c in self._by_node + self._by_pair]
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise ValueError(f"The covariate {repeated[0]!r} appears twice; drop or rename one.")
        parts = [
            list(map(_attribute_table, networks, [c.combine] * len(x), x))
            for _, x, c in self._by_node
        ]
        parts += [list(map(_dyadic_table, x, x.values())) for _, x, _ in self._by_pair]
        tables = [(np.hstack([x for x, _ in own]), np.hstack([x for _, x in own])) for own in parts]
        for name, (x, _) in zip(self.names, tables, strict=True):
            if not np.abs(x).max() < 1e100:
                raise ValueError(
                    f"The covariate {name!r} is too large to compute with; rescale it."
                )
        # Pooled levels would hide a covariate's extremes.
        exact = [len(np.unique(x)) <= _MOST_LEVELS for _, x, _ in self._by_node]
        self._ranges = np.array([(x.min(), x.max()) for x, _ in tables]) if all(exact) else None
        self.means = np.array([np.average(x, weights=counts) for x, counts in tables])
        centres = self.means * [c.center for c in self.covariates]
        spreads = [_spread(*table, centre) for table, centre in zip(tables, centres, strict=True)]
        self.default_sigmas = 3 * scale.unit / np.array(spreads)
        self.priors: dict[str, Parameter] = {
            name: Prior("Normal", mu=0, sigma=float(sigma)) if c.prior is None else c.prior
            for name, c, sigma in zip(self.names, self.covariates, self.default_sigmas, strict=True)
        }
        self.by_default = np.array([c.prior is None for c in self.covariates], dtype=bool)
        self.is_centred = not link.has_given_intercept and any(c.center for c in self.covariates)
        self.anchors = centres * (self.is_centred and link.has_additive_intercept)
        self.origins = centres * self.is_centred - self.anchors
        self.has_offset = bool(self.names) and not link.has_additive_intercept

    @property
    def equation(self) -> str:  # type: ignore[override]
        """One line for each covariate."""
        columns = zip(self.priors.items(), self.origins, strict=True)
        return "\n".join(
            f"{show(prior) if is_fixed(prior) else f'coefficient[{name}]'} * "
            + (f"({name} - {show(origin)})" if origin else name)
            for (name, prior), origin in columns
        )

    @property
    def free(self) -> list[int]:
        return [k for k, prior in enumerate(self.priors.values()) if not is_fixed(prior)]

    @property
    def parts(self) -> dict[str, int]:
        """Coefficients that are PyMC variables of their own, as their priors may differ in kind."""
        return {} if self.by_default.all() else {f"{COEFFICIENT}_{k}": k for k in self.free}

    def blocks(self, scale: Scale) -> list[Block]:
        parts = [Block(name, part_of=COEFFICIENT) for name in self.parts]
        return [*parts, Block(COEFFICIENT, dims=("covariate",))]

    def node_data(self, network: Network) -> dict[str, np.ndarray]:
        number = network.number if isinstance(network, Member) else 0
        return {f"covariate {name}": x[number] for name, x, _ in self._by_node}

    def new_node_data(self, network: Network, attributes: Mapping[Hashable, Any]) -> list[float]:
        """Coded as the fitted nodes' columns are."""
        encoded: dict[str, Any] = {}
        for covariate in {c for *_, c in self._by_node}:
            name, nodes = covariate.attribute, covariate.known_at(network)
            known, fitted = network.attributes[name].iloc[nodes], covariate.columns(network)
            if network.side is not None and attributes[SIDE] not in network.side[nodes]:
                encoded |= dict.fromkeys(fitted, np.zeros(1))
                continue
            value = new_value(network, attributes, name)
            categorical = (
                isinstance(known.dtype, pd.CategoricalDtype) and value in known.cat.categories
            )
            columns = covariate.encode(
                pd.Series([*known, value], dtype=known.dtype if categorical else None)
            )
            if not isinstance(covariate, Match) and list(columns) != list(fitted):
                raise ValueError(f"The new node's {name!r} is a category never fitted.")
            encoded |= columns
        return [encoded[name][-1] for name, *_ in self._by_node]

    def pair_data(self, network: Network) -> dict[str, Network]:
        return {
            f"covariate {name}": known.get(network) or c.entries(network)
            for name, known, c in self._by_pair
        }

    def columns(self, first: Node, second: Node, values: Values) -> list[TensorVariable]:
        """x_ij for each covariate."""
        keys = [f"covariate {name}" for name in self.names]
        by_node = zip(keys, self._by_node, strict=False)
        columns = [c.combine(first[key], second[key]) for key, (*_, c) in by_node]
        return columns + [values[key] for key in keys[len(columns) :]]

    def eta(self, first: Node, second: Node, values: Values) -> TensorVariable:
        terms = map(pt.mul, values[COEFFICIENT], self.columns(first, second, values))
        return reduce(add, [*terms, *([values[OFFSET]] if self.has_offset else [])])

    def typical_value(self, values: Values) -> float:
        return float(values[COEFFICIENT] @ (self.means - self.origins))

    def upper_bound(self, values: Values) -> float:
        if self._ranges is None:
            return np.inf
        effects = values[COEFFICIENT] * (self._ranges.T - self.origins)
        return float(effects.max(axis=0).sum())

    def refuse_collinear(self, columns: np.ndarray, with_constant: bool) -> None:
        """`columns` is (covariate, pair)."""
        basis = [np.ones(columns.shape[1])] if with_constant else []
        labels = ["the intercept"] if with_constant else []
        for name, column in ((self.names[k], columns[k]) for k in self.free):
            # Rounding in a large mean must neither hide a small spread nor pass for one.
            varies = np.ptp(column) > 1e-13 * np.abs(column).max()
            column = column - column.mean() * (with_constant and varies)
            column = column / (np.abs(column).max() or 1)
            others = np.array(basis).reshape(-1, len(column)).T
            weights = np.linalg.lstsq(others, column)[0]
            if np.abs(column - others @ weights).max() < 1e-9:
                used = [label for label, w in zip(labels, weights, strict=True) if abs(w) > 1e-7]
                cause = (
                    f"is collinear with {' and '.join(used)}" if used else "is zero for every pair"
                )
                raise ValueError(f"The covariate {name!r} {cause}. Drop it.")
            basis.append(column)
            labels.append(repr(name))


def _spread(values: np.ndarray, counts: np.ndarray, centre: float) -> float:
    """The root mean square about `centre`; for a constant, its size."""
    spread = np.sqrt(np.average((values - centre) ** 2, weights=counts))
    return spread if spread > 1e-13 * abs(centre) else abs(centre) or 1.0


def _attribute_table(
    network: Network, combine: Combine, column: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The values that a covariate of node attributes takes, and how many dyads have each."""
    levels, codes = np.unique(column, return_inverse=True)
    if len(levels) > _MOST_LEVELS:
        bins = (rankdata(column) - 0.5) * _MOST_LEVELS // len(column)
        _, codes = np.unique(bins, return_inverse=True)
        levels = np.bincount(codes, column) / np.bincount(codes)
    rows, columns = (np.bincount(codes[end], minlength=len(levels)) for end in network.ends)
    counts = np.outer(rows, columns) - np.diag(rows) * (not network.bipartite)
    for pairs in [network.missing, network.missing[:, ::-1]][: 1 + network.triangular]:
        np.subtract.at(counts, tuple(codes[pairs].T), 1)
    first, second = (pt.constant(levels[end]) for end in np.nonzero(counts))
    return combine(first, second).eval(mode=INTERPRETED), counts[counts > 0]


def _dyadic_table(network: Network, entries: Network) -> tuple[np.ndarray, np.ndarray]:
    values = entries.values_at(network.observed(entries.edges))
    return np.append(values, 0), np.append(np.ones(len(values)), network.n_dyads - len(values))
