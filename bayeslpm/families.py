"""Families: how a dyad's value is distributed, given its predictor eta."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayeslpm.components import Component, Scale, parameter
from bayeslpm.data.network import Network
from bayeslpm.priors import Parameter, Prior, Values
from bayeslpm.runtime.limits import require_count

__all__ = ["Bernoulli", "Binomial", "Family", "NegativeBinomial", "Normal", "Poisson"]

REVERSE_ETA = "reverse_eta"

type Ties = Sequence[TensorVariable]


class Family(Component):
    """The base of all families. log P(y | eta) is `log_kernel` plus `log_constant`.

    A subclass writes `log_kernel`, `mean` and `draw`. In each, `values` holds the parameters and
    the pair's data, by name.
    """

    equation: ClassVar[str] = "a family(eta_ij)"
    logistic: ClassVar[bool] = False
    """Whether y is Bernoulli(expit(eta)), which has faster sums and simulation."""
    drawn_from: ClassVar[str] = "mean"
    """What `draw` is given: "mean" or "eta"."""
    dependent: ClassVar[bool] = False
    """Whether a directed pair's two ties depend on each other, by `log_pair_kernel`. Then `mean`
    finds the other's eta in `values["reverse_eta"]`, and `draw` works by (direction, pair)."""
    valid: ClassVar[str] = "a whole number, zero or more"
    sparse: ClassVar[bool] = True
    """Whether a very low predictor means no tie."""
    dtype: ClassVar[type] = np.int64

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

    def observe(self, name: str, eta: TensorVariable, values: Values, **data: Any) -> Any:
        """Add the dyads to the current PyMC model, as an ordinary observed variable."""
        raise ValueError(f"{self!r} has no plain form; use the fused likelihood.")

    def accepts(self, weights: np.ndarray) -> np.ndarray:
        return (weights >= 0) & (weights % 1 == 0)

    def response(self, weights: np.ndarray) -> np.ndarray:
        """The values y that the weights stand for."""
        return weights

    def extremes(self, y: np.ndarray) -> np.ndarray:
        """1 where y gets ever likelier as eta rises, -1 where it does as eta falls, and else 0."""
        return -1.0 * (y == 0) * self.sparse

    def scale(self, network: Network) -> Scale:
        return Scale()

    def check(self, network: Network) -> None:
        if self.dependent and not network.directed:
            raise ValueError(f"{self!r} needs a directed network.")
        invalid = ~self.accepts(network.weights)
        if invalid.any():
            pair = network.label_pairs(network.edges[invalid][:1])[0]
            raise ValueError(
                f"The pair {pair!r} has weight {network.weights[invalid][0]:g}, but {self!r} needs "
                f"{self.valid}. Correct it, or choose another `family`."
            )


class Bernoulli(Family):
    """y ~ Bernoulli(expit(eta)). Any positive weight is a tie."""

    equation = "Bernoulli(expit(eta_ij))"
    valid = "weights of zero or more"
    logistic = True

    def log_kernel(self, eta: TensorVariable, y: TensorVariable, values: Values) -> TensorVariable:
        return -pt.softplus(pt.switch(y, -eta, eta))

    def mean(self, eta: TensorVariable, values: Values) -> TensorVariable:
        return pt.sigmoid(eta)

    def draw(self, rng: np.random.Generator, mean: np.ndarray, values: Values) -> np.ndarray:
        return rng.random(mean.shape) < mean

    def observe(self, name: str, eta: TensorVariable, values: Values, **data: Any) -> Any:
        return pm.Bernoulli(name, logit_p=eta, **data)

    def accepts(self, weights: np.ndarray) -> np.ndarray:
        return weights >= 0

    def response(self, weights: np.ndarray) -> np.ndarray:
        return (weights > 0).astype(np.float64)

    def extremes(self, y: np.ndarray) -> np.ndarray:
        return super().extremes(y) + (y == 1)


@dataclass(frozen=True, repr=False)
class Binomial(Family):
    """y ~ Binomial(trials, expit(eta))."""

    trials: int

    equation = "Binomial(trials, expit(eta_ij))"
    valid = "a whole number from zero to `trials`"

    def __post_init__(self) -> None:
        require_count("trials", self.trials)

    def log_kernel(self, eta: TensorVariable, y: TensorVariable, values: Values) -> TensorVariable:
        failures = self.trials - y
        log_p, log_q = (
            -pt.softplus(pt.switch(y, -eta, 0)),
            -pt.softplus(pt.switch(failures, eta, 0)),
        )
        return y * log_p + failures * log_q

    def log_constant(self, y: TensorVariable, values: Values) -> TensorVariable:
        top = np.float64(self.trials + 1)
        return pt.gammaln(top) - pt.gammaln(y + 1) - pt.gammaln(top - y)

    def mean(self, eta: TensorVariable, values: Values) -> TensorVariable:
        return self.trials * pt.sigmoid(eta)

    def draw(self, rng: np.random.Generator, mean: np.ndarray, values: Values) -> np.ndarray:
        return rng.binomial(self.trials, mean / self.trials)

    def observe(self, name: str, eta: TensorVariable, values: Values, **data: Any) -> Any:
        return pm.Binomial(name, self.trials, logit_p=eta, **data)

    def accepts(self, weights: np.ndarray) -> np.ndarray:
        return super().accepts(weights) & (weights <= self.trials)

    def extremes(self, y: np.ndarray) -> np.ndarray:
        return super().extremes(y) + (y == self.trials)


class Poisson(Family):
    """y ~ Poisson(exp(eta))."""

    equation = "Poisson(exp(eta_ij))"

    def log_kernel(self, eta: TensorVariable, y: TensorVariable, values: Values) -> TensorVariable:
        return y * pt.switch(y, eta, 0) - pt.exp(eta)

    def log_constant(self, y: TensorVariable, values: Values) -> TensorVariable:
        return -pt.gammaln(y + 1)

    def mean(self, eta: TensorVariable, values: Values) -> TensorVariable:
        return pt.exp(eta)

    def draw(self, rng: np.random.Generator, mean: np.ndarray, values: Values) -> np.ndarray:
        return rng.poisson(mean)

    def observe(self, name: str, eta: TensorVariable, values: Values, **data: Any) -> Any:
        return pm.Poisson(name, self.mean(eta, values), **data)


@dataclass(frozen=True, repr=False)
class NegativeBinomial(Poisson):
    """Counts with mean mu = exp(eta) and variance mu + mu² / alpha."""

    alpha: Parameter | None = parameter(low=0)

    equation = "NegativeBinomial(exp(eta_ij), alpha)"

    def defaults(self, scale: Scale) -> dict[str, Parameter]:
        return {"alpha": Prior("LogNormal", mu=1, sigma=1.5)}

    def log_kernel(self, eta: TensorVariable, y: TensorVariable, values: Values) -> TensorVariable:
        log_odds = eta - pt.log(values["alpha"])
        return y * pt.switch(y, log_odds, 0) - (y + values["alpha"]) * pt.softplus(log_odds)

    def log_constant(self, y: TensorVariable, values: Values) -> TensorVariable:
        return pt.gammaln(y + values["alpha"]) - pt.gammaln(values["alpha"]) - pt.gammaln(y + 1)

    def draw(self, rng: np.random.Generator, mean: np.ndarray, values: Values) -> np.ndarray:
        return rng.poisson(rng.gamma(values["alpha"], mean / values["alpha"]))

    def observe(self, name: str, eta: TensorVariable, values: Values, **data: Any) -> Any:
        return pm.NegativeBinomial(name, mu=self.mean(eta, values), alpha=values["alpha"], **data)


@dataclass(frozen=True, repr=False)
class Normal(Family):
    """y ~ Normal(eta, sigma). A pair that is neither listed nor missing has y = 0."""

    sigma: Parameter | None = parameter(low=0)

    equation = "Normal(eta_ij, sigma)"
    sparse = False
    dtype = np.float64

    def defaults(self, scale: Scale) -> dict[str, Parameter]:
        return {"sigma": Prior("LogNormal", mu=np.log(scale.unit / 2), sigma=1.5)}

    def log_kernel(self, eta: TensorVariable, y: TensorVariable, values: Values) -> TensorVariable:
        sigma = values["sigma"]
        return -0.5 * pt.sqr((y - eta) / sigma) - pt.log(sigma * np.sqrt(2 * np.pi))

    def mean(self, eta: TensorVariable, values: Values) -> TensorVariable:
        return eta

    def draw(self, rng: np.random.Generator, mean: np.ndarray, values: Values) -> np.ndarray:
        return rng.normal(mean, values["sigma"])

    def observe(self, name: str, eta: TensorVariable, values: Values, **data: Any) -> Any:
        return pm.Normal(name, eta, values["sigma"], **data)

    def accepts(self, weights: np.ndarray) -> np.ndarray:
        return np.isfinite(weights)

    def scale(self, network: Network) -> Scale:
        mean = network.weights.sum() / network.n_dyads
        squares = ((network.weights - mean) ** 2).sum()
        squares += (network.n_dyads - network.n_edges) * mean**2
        return Scale(float(mean), float(np.sqrt(squares / network.n_dyads)) or 1.0)


def as_family(family: Family | str) -> Family:
    """A family, or the one that a name such as "poisson" stands for."""
    if isinstance(family, Family):
        return family
    named = {kind.__name__.lower(): kind for kind in (Bernoulli, Poisson, NegativeBinomial, Normal)}
    name = "".join(filter(str.isalpha, str(family))).lower()
    if name not in named:
        raise ValueError(
            f"`family` must be one of {list(named)}, or an object such as "
            f"families.Binomial(trials=5); got {family!r}."
        )
    return named[name]()
