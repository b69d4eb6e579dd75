"""What every family provides."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from pytensor.tensor import TensorVariable

from bayeslpm.components import Component, Scale
from bayeslpm.data.network import Network
from bayeslpm.priors import Parameter, Values

REVERSE_ETA, REVERSE_Y, REVERSE_OBSERVED = "reverse_eta", "reverse_y", "reverse_observed"

type Ties = Sequence[TensorVariable]


class Family(Component):
    """The base of all families. log P(y | eta) is `log_kernel` plus `log_constant`.

    A subclass writes `log_kernel`, `mean` and `draw`. In each, `values` holds the parameters and
    the pair's data, by name.
    """

    equation: ClassVar[str] = "a family(eta_ij)"
    binary: ClassVar[bool] = False
    logistic: ClassVar[bool] = False
    """Whether y is Bernoulli(expit(eta)), which has faster sums and simulation."""
    drawn_from: ClassVar[str] = "mean"
    """What `draw` is given: "mean" or "eta"."""
    dependent: ClassVar[bool] = False
    """Whether a directed pair's two ties depend on each other, by `log_pair_kernel`. Then `mean`
    finds the other's eta in `values["reverse_eta"]`, and `draw` works by (direction, pair). Where
    `values["reverse_observed"]` is one, the mean is wanted given `values["reverse_y"]`."""
    linear: ClassVar[bool] = False
    """Whether `log_kernel` is linear in y, so that its mean is its value at y's mean."""
    support: ClassVar[tuple[int, ...]] = ()
    """The values of y, if they are few."""
    valid: ClassVar[str] = "a whole number, zero or more"
    sparse: ClassVar[bool] = True
    """Whether a very low predictor means no tie."""
    dtype: ClassVar[type] = np.int64

    def for_network(self, network: Network) -> Self:
        """The family, with whatever it leaves to the data filled in."""
        return self

    def with_reciprocity(self, reciprocity: Parameter | None) -> Family:
        """The family in which a pair's two ties depend on each other."""
        raise ValueError(f"`reciprocity` needs the Bernoulli or the Normal family; got {self!r}.")

    @property
    def labels(self) -> dict[str, list]:
        """The coordinates of the dimensions of what is `derived`."""
        return {}

    def derived(self, values: Values) -> dict[str, TensorVariable]:
        """Functions of the parameters to record with them. Each has its block."""
        return {}

    def statistics(self, network: Network) -> dict[str, float]:
        """What predictive checks should compare, beside the usual."""
        return {}

    def log_kernel(self, eta: TensorVariable, y: TensorVariable, values: Values) -> TensorVariable:
        raise NotImplementedError

    def log_pair_kernel(
        self, etas: Ties, ys: Ties, observed: Ties, values: Values
    ) -> TensorVariable:
        """`log_kernel` of both ties together, summed over any that has `observed` zero."""
        raise NotImplementedError

    def pair_data(self, network: Network) -> dict[str, Network]:
        """Values by pair, each as the weights of a network on the same nodes."""
        return {}

    def log_constant(self, y: TensorVariable, values: Values) -> TensorVariable | None:
        """The part of the log probability that is free of eta and vanishes at y = 0."""
        return None

    def mean(self, eta: TensorVariable, values: Values) -> TensorVariable:
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, mean: np.ndarray, values: Values) -> np.ndarray:
        raise NotImplementedError

    def distribution(self, eta: TensorVariable, values: Values) -> TensorVariable:
        """The dyads as a PyMC `.dist`, for the plain model."""
        raise ValueError(f"{self!r} has no plain form; use the fused likelihood.")

    def accepts(self, weights: np.ndarray) -> np.ndarray:
        return (weights >= 0) & (weights % 1 == 0)

    def invalid(self, network: Network) -> np.ndarray:
        """Which ties have a value that the family cannot give."""
        return ~self.accepts(network.weights)

    def response(self, weights: np.ndarray) -> np.ndarray:
        """The values y that the weights stand for."""
        return weights

    def extremes(self, y: np.ndarray, values: Values) -> np.ndarray:
        """1 where y gets ever likelier as eta rises, -1 where it does as eta falls, and else 0."""
        return -1.0 * (y == 0) * self.sparse

    def scale(self, network: Network) -> Scale:
        return Scale()

    def check(self, network: Network) -> None:
        if self.dependent and not network.directed:
            raise ValueError(
                "`reciprocity`, and any family that pairs ties, needs a directed network."
            )
        if (invalid := self.invalid(network)).any():
            pair = network.label_pairs(network.edges[invalid][:1])[0]
            raise ValueError(
                f"The pair {pair!r} has weight {network.weights[invalid][0]:g}, but {self!r} needs "
                f"{self.valid}. Correct it, or choose another `family`."
            )
