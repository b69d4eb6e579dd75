"""Ties that are present or absent, alone or with their reverse."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayeslpm.components import Scale, parameter
from bayeslpm.families.family import REVERSE_ETA, REVERSE_OBSERVED, REVERSE_Y, Family, Ties
from bayeslpm.priors import Parameter, Prior, Values


class Bernoulli(Family):
    """y ~ Bernoulli(expit(eta)). Any positive weight is a tie."""

    equation = "Bernoulli(expit(eta_ij))"
    valid = "weights of zero or more"
    binary = logistic = True
    support = (0, 1)

    def log_kernel(self, eta: TensorVariable, y: TensorVariable, values: Values) -> TensorVariable:
        return -pt.softplus(pt.switch(y, -eta, eta))

    def mean(self, eta: TensorVariable, values: Values) -> TensorVariable:
        return pt.sigmoid(eta)

    def draw(self, rng: np.random.Generator, mean: np.ndarray, values: Values) -> np.ndarray:
        return rng.random(mean.shape) < mean

    def distribution(self, eta: TensorVariable, values: Values) -> TensorVariable:
        return pm.Bernoulli.dist(logit_p=eta)

    def accepts(self, weights: np.ndarray) -> np.ndarray:
        return weights >= 0

    def response(self, weights: np.ndarray) -> np.ndarray:
        return (weights > 0).astype(np.float64)

    def extremes(self, y: np.ndarray, values: Values) -> np.ndarray:
        return super().extremes(y, values) + (y == 1)

    def with_reciprocity(self, reciprocity: Parameter | None) -> Family:
        return ReciprocalBernoulli(reciprocity)


@dataclass(frozen=True, repr=False)
class ReciprocalBernoulli(Bernoulli):
    """P(y_ij, y_ji) ∝ exp(y_ij eta_ij + y_ji eta_ji + reciprocity · y_ij y_ji).

    It is the pair of Holland and Leinhardt (1981): a tie's log odds rise by `reciprocity` if its
    reverse is present.
    """

    reciprocity: Parameter | None = parameter()

    equation = "Bernoulli(expit(eta_ij + reciprocity * y_ji)), given y_ji"
    logistic, dependent, drawn_from = False, True, "eta"

    def defaults(self, scale: Scale) -> dict[str, Parameter]:
        return {"reciprocity": Prior("Normal", mu=0, sigma=3)}

    def log_pair_kernel(
        self, etas: Ties, ys: Ties, observed: Ties, values: Values
    ) -> TensorVariable:
        # The odds of each tie's absence and presence, scaled so that the larger is one.
        odds = list(map(_scaled_odds, etas))
        gain = pt.exp(values["reciprocity"])
        ruled_out = [
            (seen * y * x[0], seen * (1 - y) * x[1])
            for x, y, seen in zip(odds, ys, observed, strict=True)
        ]
        left = [(x[0] - out[0], x[1] - out[1]) for x, out in zip(odds, ruled_out, strict=True)]

        def total(no: Any, yes: Any, no_reverse: Any, reverse: Any) -> TensorVariable:
            return no * (no_reverse + reverse) + yes * (no_reverse + gain * reverse)

        # Summing what the data rule out, and not subtracting it, keeps small odds exact.
        others = total(*ruled_out[0], *odds[1])
        others += total(*left[0], *ruled_out[1])
        return -pt.log1p(others / total(*left[0], *left[1]))

    def _log_odds(self, eta: TensorVariable, values: Values) -> TensorVariable:
        other, gain = values[REVERSE_ETA], values["reciprocity"]
        marginal = pt.softplus(other + gain) - pt.softplus(other)
        return eta + pt.switch(values[REVERSE_OBSERVED], gain * values[REVERSE_Y], marginal)

    def mean(self, eta: TensorVariable, values: Values) -> TensorVariable:
        return pt.sigmoid(self._log_odds(eta, values))

    def distribution(self, eta: TensorVariable, values: Values) -> TensorVariable:
        return pm.Bernoulli.dist(logit_p=self._log_odds(eta, values))

    def draw(self, rng: np.random.Generator, mean: np.ndarray, values: Values) -> np.ndarray:
        (eta, other), gain, noise = mean, values["reciprocity"], rng.logistic(size=mean.shape)
        first = noise[0] < eta + np.logaddexp(0, other + gain) - np.logaddexp(0, other)
        return np.array([first, noise[1] < other + gain * first])


def _scaled_odds(eta: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    smaller = pt.exp(pt.switch(eta > 0, -eta, eta))
    return pt.switch(eta > 0, smaller, 1.0), pt.switch(eta > 0, 1.0, smaller)
