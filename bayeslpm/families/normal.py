"""Values on a continuous scale, alone or correlated with their reverse."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayeslpm.components import Scale, parameter
from bayeslpm.data.network import Network
from bayeslpm.families.family import REVERSE_ETA, REVERSE_OBSERVED, REVERSE_Y, Family, Ties
from bayeslpm.priors import Parameter, Prior, Values


@dataclass(frozen=True, repr=False)
class Normal(Family):
    """y ~ Normal(eta, sigma). A pair that is neither listed nor missing has y = 0."""

    sigma: Parameter | None = parameter(low=0)

    equation = "Normal(eta_ij, sigma)"
    linear = True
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

    def distribution(self, eta: TensorVariable, values: Values) -> TensorVariable:
        return pm.Normal.dist(eta, values["sigma"])

    def accepts(self, weights: np.ndarray) -> np.ndarray:
        return np.isfinite(weights)

    def scale(self, network: Network) -> Scale:
        mean = network.weights.sum() / network.n_dyads
        squares = ((network.weights - mean) ** 2).sum()
        squares += (network.n_dyads - network.n_edges) * mean**2
        return Scale(float(mean), float(np.sqrt(squares / network.n_dyads)) or 1.0)

    def with_reciprocity(self, reciprocity: Parameter | None) -> Family:
        return ReciprocalNormal(self.sigma, reciprocity)


@dataclass(frozen=True, repr=False)
class ReciprocalNormal(Normal):
    """The two errors of a pair have the correlation `reciprocity`, as in Hoff (2005)."""

    reciprocity: Parameter | None = parameter(low=-1, high=1)

    equation = "Normal(eta_ij, sigma), with the correlation reciprocity to y_ji"
    dependent, drawn_from = True, "eta"

    def defaults(self, scale: Scale) -> dict[str, Parameter]:
        return super().defaults(scale) | {"reciprocity": Prior("Uniform", lower=-1, upper=1)}

    def log_pair_kernel(
        self, etas: Ties, ys: Ties, observed: Ties, values: Values
    ) -> TensorVariable:
        sigma, correlation, both = values["sigma"], values["reciprocity"], observed[0] * observed[1]
        a, b = (seen * (y - eta) for eta, y, seen in zip(etas, ys, observed, strict=True))
        left = 1 - pt.sqr(correlation)
        squares = (a * a + b * b - 2 * correlation * a * b) * pt.switch(both, 1 / left, 1.0)
        widths = (observed[0] + observed[1]) * pt.log(sigma * np.sqrt(2 * np.pi))
        return -(squares / pt.sqr(sigma) + both * pt.log(left)) / 2 - widths

    def mean(self, eta: TensorVariable, values: Values) -> TensorVariable:
        error = values[REVERSE_OBSERVED] * (values[REVERSE_Y] - values[REVERSE_ETA])
        return eta + values["reciprocity"] * error

    def distribution(self, eta: TensorVariable, values: Values) -> TensorVariable:
        left = 1 - values[REVERSE_OBSERVED] * pt.sqr(values["reciprocity"])
        return pm.Normal.dist(self.mean(eta, values), values["sigma"] * pt.sqrt(left))

    def draw(self, rng: np.random.Generator, mean: np.ndarray, values: Values) -> np.ndarray:
        (a, b), correlation = rng.standard_normal(mean.shape), values["reciprocity"]
        errors = [a, correlation * a + np.sqrt(1 - correlation**2) * b]
        return mean + values["sigma"] * np.array(errors)
