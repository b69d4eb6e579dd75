"""Covariates: terms `coefficient · x_ij` added to the predictor.

Coefficients are on the scale of your data. Their default prior is Normal(0, 3 / sd(x)), and the
link's default priors hold at the covariates' means, so neither a covariate's zero nor its unit
changes any prediction.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayeslpm.data.network import Network
from bayeslpm.data.networks import Member, key_name
from bayeslpm.data.pair_values import pair_values
from bayeslpm.data.reading.numbers import refuse_mistyped_numbers
from bayeslpm.priors import Parameter

__all__ = [
    "AbsDiff",
    "Covariate",
    "Dyadic",
    "Match",
    "Offset",
    "Previous",
    "Receiver",
    "Sender",
    "Sum",
]


@dataclass(frozen=True)
class Covariate:
    """The base of covariates made from a node attribute a: x_ij = `combine(a_i, a_j)`.

    `prior` is a `Prior` for the coefficient, or a number that fixes it. With `center=False`,
    x = 0 takes the place of the mean, and rms(x) that of sd(x), as in latentnet.
    """

    attribute: Hashable
    prior: Parameter | None = None
    center: bool = field(default=True, kw_only=True, repr=False)

    needs_direction: ClassVar[bool] = False
    by_pair: ClassVar[bool] = False
    saved_as: ClassVar[str] = "fields"

    def combine(self, first: TensorVariable, second: TensorVariable) -> TensorVariable:
        raise NotImplementedError

    @property
    def name(self) -> str:
        return f"{type(self).__name__.lower()}_{self.attribute}"

    def encode(self, values: pd.Series) -> dict[str, np.ndarray]:
        """Numbers as they are; categories as an indicator for each level after the first."""
        if pd.api.types.is_numeric_dtype(values):
            return {self.name: values.to_numpy(dtype=np.float64)}
        if not isinstance(values.dtype, pd.CategoricalDtype):
            refuse_mistyped_numbers(values)
        return self._indicators(values, 1)

    def _indicators(self, values: pd.Series, first: int) -> dict[str, np.ndarray]:
        numeric = pd.api.types.is_numeric_dtype(values)
        ordered = numeric or isinstance(values.dtype, pd.CategoricalDtype)
        levels = values.drop_duplicates().sort_values(key=None if ordered else _as_text)
        if not 2 <= len(levels) <= 50:
            raise ValueError(
                f"{self.attribute!r} has {len(levels)} categories, and {self.name} takes 2 to 50. "
                "Use it as a number, or group the categories."
            )
        shown = {x: int(x) if isinstance(x, float) and x % 1 == 0 else x for x in levels}
        return {
            f"{self.name}_{shown[x]}": (values == x).to_numpy(dtype=float)
            for x in levels.iloc[first:]
        }

    def known_at(self, network: Network) -> np.ndarray:
        """The nodes whose attribute is read."""
        return np.arange(network.n_nodes)

    def columns(self, network: Network) -> dict[str, np.ndarray]:
        """A number at each node, for each coefficient that this covariate brings."""
        if self.needs_direction and network.triangular:
            raise ValueError(f"{self.name} needs a directed or bipartite network; use Sum here.")
        nodes = self.known_at(network)
        encoded = self.encode(network.attribute(self.attribute, nodes).infer_objects())
        return {name: np.bincount(nodes, x, network.n_nodes) for name, x in encoded.items()}


def _as_text(values: pd.Series) -> pd.Series:
    return values.map(str)


@dataclass(frozen=True)
class _Additive(Covariate):
    """With `factor`, numbers are codes: each level after the first gets a coefficient.

    In a bipartite network, the attribute may be missing on a side that is not read, or on the whole
    of one side.
    """

    factor: bool = field(default=False, kw_only=True, repr=False)

    reads: ClassVar[tuple[int, ...]] = (0, 1)

    def encode(self, values: pd.Series) -> dict[str, np.ndarray]:
        return self._indicators(values, 1) if self.factor else super().encode(values)

    def known_at(self, network: Network) -> np.ndarray:
        if network.bipartite and self.attribute in network.attribute_names:
            lacking = network.attributes[self.attribute].isna().to_numpy()
            for end, other in ((0, 1), (1, 0)):
                there = lacking[network.ends[other]]
                if end in self.reads and (there.all() if other in self.reads else there.any()):
                    return network.ends[end]
        return super().known_at(network)


class AbsDiff(Covariate):
    """x_ij = |a_i - a_j|, for a numeric attribute."""

    def combine(self, first: TensorVariable, second: TensorVariable) -> TensorVariable:
        return pt.abs(first - second)

    def encode(self, values: pd.Series) -> dict[str, np.ndarray]:
        if not pd.api.types.is_numeric_dtype(values):
            refuse_mistyped_numbers(values)
            raise ValueError(f"AbsDiff needs numbers, and {self.attribute!r} is not; use Match.")
        return super().encode(values)


@dataclass(frozen=True)
class Match(Covariate):
    """x_ij = 1 if a_i = a_j, and 0 otherwise.

    With `by_level`, each level that two nodes share has a coefficient of its own.
    """

    by_level: bool = field(default=False, kw_only=True, repr=False)

    def combine(self, first: TensorVariable, second: TensorVariable) -> TensorVariable:
        return first * second if self.by_level else pt.eq(first, second).astype("float64")

    def encode(self, values: pd.Series) -> dict[str, np.ndarray]:
        if self.by_level:
            return {name: x for name, x in self._indicators(values, 0).items() if x.sum() > 1}
        return {self.name: pd.factorize(values)[0].astype(np.float64)}

    def columns(self, network: Network) -> dict[str, np.ndarray]:
        columns, ends = super().columns(network), network.ends
        if self.by_level:
            columns = {k: x for k, x in columns.items() if all(x[end].any() for end in ends)}
        if not columns:
            raise ValueError(f"No pair of nodes shares a level of {self.attribute!r}; drop it.")
        return columns


class Sum(_Additive):
    """x_ij = a_i + a_j. Categories get a coefficient for each level after the first.

    `factor=True` reads numbers as categories.
    """

    def combine(self, first: TensorVariable, second: TensorVariable) -> TensorVariable:
        return first + second


class Sender(_Additive):
    """x_ij = a_i, for the tie from i to j (from the first side, if bipartite). See `Sum`."""

    needs_direction, reads = True, (0,)

    def combine(self, first: TensorVariable, second: TensorVariable) -> TensorVariable:
        return first


class Receiver(_Additive):
    """x_ij = a_j, for the tie from i to j (to the second side, if bipartite). See `Sum`."""

    needs_direction, reads = True, (1,)

    def combine(self, first: TensorVariable, second: TensorVariable) -> TensorVariable:
        return second


@dataclass(frozen=True, eq=False)
class Dyadic:
    """x_ij from a matrix or a table.

    A matrix is dense or sparse in the order of the nodes, or a labelled DataFrame; a bipartite
    network also takes its first side by its second. A table has `source`, `target` and a column of
    values, which is `name` if there are several; a pair that it does not list has 0. A value may
    be NaN at a pair that is missing. For several networks, a dict may give each time or layer its
    own. `prior` and `center` are as in `Covariate`.
    """

    matrix: Any
    name: str = "dyadic"
    prior: Parameter | None = None
    center: bool = field(default=True, kw_only=True, repr=False)

    by_pair: ClassVar[bool] = True
    saved_as: ClassVar[str] = "matrix"

    def entries(self, network: Network) -> Network:
        """The non-zero values, as the weights of a network on the same nodes."""
        matrix, what = self.matrix, f"The covariate {self.name!r}"
        if isinstance(matrix, Mapping):
            if not isinstance(network, Member):
                raise ValueError(
                    f"{what} is a dict, which is for several networks; pass one entry."
                )
            keys = {key_name(x): x for x in matrix}
            if (name := key_name(network.key)) not in keys:
                raise ValueError(f"{what} has no entry for {name}; it has {list(keys)}. Add one.")
            matrix = matrix[keys[name]]
        return pair_values(matrix, network, self.name, what)


@dataclass(frozen=True)
class Previous:
    """x_ij = the pair's value in the wave before. `prior` and `center` are as in `Covariate`.

    The first wave then serves only as this covariate, and so does any pair's first value after one
    that is missing.
    """

    prior: Parameter | None = None
    center: bool = field(default=True, kw_only=True, repr=False)

    name: ClassVar[str] = "previous"
    needs_waves: ClassVar[str] = "Previous() needs at least two waves; see as_networks."
    by_pair: ClassVar[bool] = True
    saved_as: ClassVar[str] = "fields"

    def entries(self, network: Network) -> Network:
        if not isinstance(network, Member) or (before := network.before) is None:
            raise ValueError(self.needs_waves)
        values = np.append(before.weights, np.full(len(before.missing), np.nan))
        bare = Network(before.nodes, before.edges[:0], values[:0])
        return bare.with_edges(np.concatenate([before.edges, before.missing]), values)


type AnyCovariate = Covariate | Dyadic | Previous


def Offset(x: Any, name: str = "offset") -> Covariate | Dyadic:
    """A term whose coefficient is 1, such as the log of a count's exposure.

    `x` is what `Dyadic` takes, or a covariate such as `Sum("log_population")`.
    """
    if isinstance(x, str):
        raise ValueError(f"Say how {x!r} enters the offset, as in Offset(Sum({x!r})).")
    return replace(x, prior=1.0) if isinstance(x, Covariate | Dyadic) else Dyadic(x, name, 1.0)
