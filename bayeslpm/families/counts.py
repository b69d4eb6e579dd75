"""Counts: of successes, of events, and of either with extra zeros."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Number
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import special

from bayeslpm.components import Scale, by_name, parameter
from bayeslpm.data.network import Network
from bayeslpm.data.pair_values import pair_values
from bayeslpm.families.family import Family
from bayeslpm.priors import Parameter, Prior, Values
from bayeslpm.runtime.limits import require_count


@dataclass(frozen=True, repr=False)
class Binomial(Family):
    """y ~ Binomial(trials, expit(eta)).

    `trials` is one number, or one for each pair: a matrix or a table, as for `covariates.Dyadic`.
    A pair with no trials says nothing.
    """

    trials: Any

    equation = "Binomial(trials, expit(eta_ij))"
    valid = "a whole number from zero to `trials`"
    drawn_from, linear = "eta", True

    def __post_init__(self) -> None:
        if not self.by_pair:
            require_count("trials", self.trials)

    @property
    def by_pair(self) -> bool:
        return not (self.trials is None or isinstance(self.trials, Number | str))

    @property
    def saved_as(self) -> str:  # type: ignore[override]
        return "matrix" if self.by_pair else "fields"

    def entries(self, network: Network) -> Network:
        entries = pair_values(self.trials, network, "trials", "`trials`")
        if not super().accepts(np.nan_to_num(entries.weights)).all():
            raise ValueError("`trials` must be whole numbers, zero or more; correct them.")
        return entries

    def pair_data(self, network: Network) -> dict[str, Network]:
        return {"trials": self.entries(network)} if self.by_pair else {}

    def _trials(self, values: Values) -> Any:
        return values["trials"] if self.by_pair else self.trials

    def log_kernel(self, eta: TensorVariable, y: TensorVariable, values: Values) -> TensorVariable:
        trials, likely = self._trials(values), eta > 0
        # Each outcome of the less likely kind costs |eta|. With none, eta may be infinite.
        surprises, size = pt.switch(likely, trials - y, y), pt.switch(likely, eta, -eta)
        return -surprises * pt.switch(surprises, size, 0) - trials * pt.log1p(pt.exp(-size))

    def log_constant(self, y: TensorVariable, values: Values) -> TensorVariable:
        top = self._trials(values) + np.float64(1)
        return pt.gammaln(top) - pt.gammaln(y + 1) - pt.gammaln(top - y)

    def mean(self, eta: TensorVariable, values: Values) -> TensorVariable:
        return self._trials(values) * pt.sigmoid(eta)

    def draw(self, rng: np.random.Generator, mean: np.ndarray, values: Values) -> np.ndarray:
        return rng.binomial(np.int64(self._trials(values)), special.expit(mean))

    def distribution(self, eta: TensorVariable, values: Values) -> TensorVariable:
        return pm.Binomial.dist(self._trials(values), logit_p=eta)

    def invalid(self, network: Network) -> np.ndarray:
        most = self.entries(network).values_at(network.edges) if self.by_pair else self.trials
        return super().invalid(network) | (network.weights > most)

    def extremes(self, y: np.ndarray, values: Values) -> np.ndarray:
        return super().extremes(y, values) + (y == self._trials(values))

    def __repr__(self) -> str:
        return "Binomial(trials by pair)" if self.by_pair else super().__repr__()


def _poisson(rng: np.random.Generator, rate: np.ndarray) -> np.ndarray:
    """A wide prior can give rates past the largest integer, which are held there."""
    return rng.poisson(np.minimum(rate, 1e18))


class Poisson(Family):
    """y ~ Poisson(exp(eta))."""

    equation = "Poisson(exp(eta_ij))"
    linear = True

    def log_kernel(self, eta: TensorVariable, y: TensorVariable, values: Values) -> TensorVariable:
        return y * pt.switch(y, eta, 0) - pt.exp(eta)

    def log_constant(self, y: TensorVariable, values: Values) -> TensorVariable:
        return -pt.gammaln(y + 1)

    def mean(self, eta: TensorVariable, values: Values) -> TensorVariable:
        return pt.exp(eta)

    def draw(self, rng: np.random.Generator, mean: np.ndarray, values: Values) -> np.ndarray:
        return _poisson(rng, mean)

    def distribution(self, eta: TensorVariable, values: Values) -> TensorVariable:
        return pm.Poisson.dist(self.mean(eta, values))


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
        return _poisson(rng, rng.gamma(values["alpha"], mean / values["alpha"]))

    def distribution(self, eta: TensorVariable, values: Values) -> TensorVariable:
        return pm.NegativeBinomial.dist(mu=self.mean(eta, values), alpha=values["alpha"])


@dataclass(frozen=True, repr=False)
class ZeroInflated(Family):
    """With the chance `zero_probability` a pair is 0, and otherwise it follows `family`.

    That is `Poisson`, `NegativeBinomial` or `Binomial`, or the name of one of the first two.
    """

    family: Any = "poisson"
    zero_probability: Parameter | None = parameter(low=0, high=1, closed=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["family"] = by_name(self.family, Family, (Poisson, NegativeBinomial), "family")
        if not isinstance(self.family, Poisson | Binomial):
            raise ValueError(
                f"ZeroInflated needs Poisson, NegativeBinomial or Binomial; got {self.family!r}."
            )

    @property
    def equation(self) -> str:  # type: ignore[override]
        return f"0 with zero_probability, and otherwise {self.family.equation}"

    @property
    def valid(self) -> str:  # type: ignore[override]
        return self.family.valid

    @property
    def drawn_from(self) -> str:  # type: ignore[override]
        return self.family.drawn_from

    def defaults(self, scale: Scale) -> dict[str, Parameter]:
        return {"zero_probability": Prior("Beta", alpha=1, beta=1)}

    def with_defaults(self, scale: Scale) -> Self:
        return replace(super().with_defaults(scale), family=self.family.with_defaults(scale))

    @property
    def parameters(self) -> dict[str, Parameter]:
        return self.family.parameters | super().parameters

    def pair_data(self, network: Network) -> dict[str, Network]:
        return self.family.pair_data(network)

    def log_kernel(self, eta: TensorVariable, y: TensorVariable, values: Values) -> TensorVariable:
        own, chance = self.family.log_kernel(eta, y, values), values["zero_probability"]
        zero = pt.log(chance + (1 - chance) * pt.exp(pt.switch(y, 0.0, own)))
        return pt.switch(y, own + pt.log1p(-chance), zero)

    def log_constant(self, y: TensorVariable, values: Values) -> TensorVariable:
        return self.family.log_constant(y, values)

    def mean(self, eta: TensorVariable, values: Values) -> TensorVariable:
        return (1 - values["zero_probability"]) * self.family.mean(eta, values)

    def draw(self, rng: np.random.Generator, mean: np.ndarray, values: Values) -> np.ndarray:
        kept = 1 - values["zero_probability"]
        given = mean / max(kept, 1e-300) if self.drawn_from == "mean" else mean
        return self.family.draw(rng, given, values) * (rng.random(mean.shape) < kept)

    def distribution(self, eta: TensorVariable, values: Values) -> TensorVariable:
        chance = values["zero_probability"]
        parts = [pm.DiracDelta.dist(0), self.family.distribution(eta, values)]
        return pm.Mixture.dist(pt.stack([chance, 1 - chance]), parts)

    def invalid(self, network: Network) -> np.ndarray:
        return self.family.invalid(network)

    def extremes(self, y: np.ndarray, values: Values) -> np.ndarray:
        return self.family.extremes(y, values)
