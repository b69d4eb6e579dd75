"""Covariates: terms `coefficient · x_ij` added to the predictor.

Coefficients are on the scale of your data. Their default prior is Normal(0, 3 / sd(x)), and the
link's default priors hold at the covariates' means, so neither a covariate's zero nor its unit
changes any prediction.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import sparse

from bayeslpm.data.network import Network
from bayeslpm.data.reading.numbers import refuse_mistyped_numbers
from bayeslpm.data.reading.ties import stored_entries
from bayeslpm.priors import Parameter

__all__ = ["AbsDiff", "Covariate", "Dyadic", "Match", "Receiver", "Sender", "Sum"]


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

    @staticmethod
    def combine(first: TensorVariable, second: TensorVariable) -> TensorVariable:
        raise NotImplementedError

    @property
    def name(self) -> str:
        return f"{type(self).__name__.lower()}_{self.attribute}"

    def encode(self, values: pd.Series) -> dict[str, np.ndarray]:
        """Numbers as they are; categories as an indicator for each level after the first."""
        if pd.api.types.is_numeric_dtype(values):
            return {self.name: values.to_numpy(dtype=np.float64)}
        ordered = isinstance(values.dtype, pd.CategoricalDtype)
        if not ordered:
            refuse_mistyped_numbers(values)
        levels = values.drop_duplicates().sort_values(key=None if ordered else _as_text)
        if not 2 <= len(levels) <= 50:
            raise ValueError(
                f"{self.attribute!r} has {len(levels)} categories, and {self.name} takes 2 to 50. "
                "Convert it to numbers, or group the categories."
            )
        return {f"{self.name}_{x}": (values == x).to_numpy(dtype=float) for x in levels.iloc[1:]}

    def columns(self, network: Network) -> dict[str, np.ndarray]:
        """A number at each node, for each coefficient that this covariate brings."""
        if self.needs_direction and network.triangular:
            raise ValueError(f"{self.name} needs a directed or bipartite network; use Sum here.")
        return self.encode(network.attribute(self.attribute).infer_objects())


def _as_text(values: pd.Series) -> pd.Series:
    return values.map(str)


class AbsDiff(Covariate):
    """x_ij = |a_i - a_j|, for a numeric attribute."""

    @staticmethod
    def combine(first: TensorVariable, second: TensorVariable) -> TensorVariable:
        return pt.abs(first - second)

    def encode(self, values: pd.Series) -> dict[str, np.ndarray]:
        if not pd.api.types.is_numeric_dtype(values):
            refuse_mistyped_numbers(values)
            raise ValueError(f"AbsDiff needs numbers, and {self.attribute!r} is not; use Match.")
        return super().encode(values)


class Match(Covariate):
    """x_ij = 1 if a_i = a_j, and 0 otherwise."""

    @staticmethod
    def combine(first: TensorVariable, second: TensorVariable) -> TensorVariable:
        return pt.eq(first, second).astype("float64")

    def encode(self, values: pd.Series) -> dict[str, np.ndarray]:
        return {self.name: pd.factorize(values)[0].astype(np.float64)}


class Sum(Covariate):
    """x_ij = a_i + a_j. Categories get a coefficient for each level after the first."""

    @staticmethod
    def combine(first: TensorVariable, second: TensorVariable) -> TensorVariable:
        return first + second


class Sender(Covariate):
    """x_ij = a_i, for the tie from i to j (from the first side, if bipartite)."""

    needs_direction = True

    @staticmethod
    def combine(first: TensorVariable, second: TensorVariable) -> TensorVariable:
        return first


class Receiver(Covariate):
    """x_ij = a_j, for the tie from i to j (to the second side, if bipartite)."""

    needs_direction = True

    @staticmethod
    def combine(first: TensorVariable, second: TensorVariable) -> TensorVariable:
        return second


@dataclass(frozen=True, eq=False)
class Dyadic:
    """x_ij from a matrix: dense or sparse in the order of the nodes, or a labelled DataFrame.

    A bipartite network also takes a matrix of its first side by its second. `prior` and `center`
    are as in `Covariate`.
    """

    matrix: Any
    name: str = "dyadic"
    prior: Parameter | None = None
    center: bool = field(default=True, kw_only=True, repr=False)

    by_pair: ClassVar[bool] = True
    saved_as: ClassVar[str] = "matrix"

    def entries(self, network: Network) -> Network:
        """The non-zero values, as the weights of a network on the same nodes."""
        rows = columns = np.arange(network.n_nodes, dtype=np.int32)
        matrix = self.matrix if sparse.issparse(self.matrix) else np.asarray(self.matrix)
        if isinstance(self.matrix, pd.DataFrame):
            rows, columns = network.locate(self.matrix.index), network.locate(self.matrix.columns)
        elif network.bipartite and matrix.shape == tuple(map(len, network.ends)):
            rows, columns = network.ends
        covered = all(map(np.all, map(np.isin, network.ends, (rows, columns))))
        if matrix.shape != (len(rows), len(columns)) or not covered:
            raise ValueError(
                f"The covariate {self.name!r} has shape {matrix.shape}, but needs a row and a "
                f"column for each of the {network.n_nodes} nodes."
            )
        stored = stored_entries(matrix)
        pairs = np.column_stack([rows[stored.row], columns[stored.col]])
        possible = network.is_dyad(pairs)
        if network.side is not None:
            possible &= ~network.side[pairs[:, 0]]
        bare = Network(network.nodes, pairs[:0], np.empty(0))
        entries = bare.with_edges(pairs[possible], stored.data[possible])
        self._refuse(entries, ~np.isfinite(entries.weights), "is not finite", "Fill it in.")
        if not network.triangular:
            return entries
        self._refuse(
            entries,
            ~np.isclose(entries.weights, entries.values_at(entries.edges[:, ::-1]), atol=0),
            "is asymmetric",
            "An undirected pair has one value: symmetrise it, or make the network directed.",
        )
        upper = entries.edges[:, 0] < entries.edges[:, 1]
        return bare.with_edges(entries.edges[upper], entries.weights[upper])

    def _refuse(self, entries: Network, wrong: np.ndarray, cause: str, remedy: str) -> None:
        if wrong.any():
            pair = entries.label_pairs(entries.edges[wrong][:1])[0]
            raise ValueError(f"The covariate {self.name!r} {cause} at the pair {pair!r}. {remedy}")
