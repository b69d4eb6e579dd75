"""A likelihood and its priors, as a PyMC model."""

from contextvars import copy_context
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayeslpm import priors
from bayeslpm.likelihood import Likelihood
from bayeslpm.likelihood.approximate import SampledPairs
from bayeslpm.network import Network
from bayeslpm.positions import Ball, PositionLaw
from bayeslpm.priors import (
    CONSTANT_INPUTS,
    Parameter,
    Values,
    create,
    double_precision,
    is_fixed,
    typical,
)


def node_coordinate(network: Network) -> list[int] | list[str]:
    """Labels as nutpie and netCDF can hold them: all integers or all distinct strings."""
    nodes: list = list(network.nodes)
    if network.index.dtype.kind == "i" or all(isinstance(label, str) for label in nodes):
        return nodes
    for text in (str, repr):
        if len(set(names := list(map(text, nodes)))) == len(nodes):
            return names
    return list(range(len(nodes)))


@dataclass(frozen=True, eq=False)
class Posterior:
    """With `flat`, the likelihood's parameters keep their support but lose their priors."""

    likelihood: Likelihood
    law: PositionLaw
    effect_variance: Parameter
    flat: bool = False

    @property
    def parameters(self) -> dict[str, Parameter]:
        """Every scalar parameter's number or prior, by name."""
        variances = {f"{name}_variance": self.effect_variance for name in self.likelihood.effects}
        return self.likelihood.parameters | self.law.parameters | variances

    @property
    def fixed(self) -> dict[str, np.ndarray]:
        return {name: typical(x) for name, x in self.parameters.items() if is_fixed(x)}

    @property
    def units(self) -> dict[str, float]:
        """The unit that the data give to each variable that has one."""
        likelihood = self.likelihood
        lengths = dict.fromkeys(["position", "cluster_mean"], likelihood.position_scale.unit)
        additive = ["intercept"] * likelihood.link.has_additive_intercept
        return lengths | dict.fromkeys([*likelihood.effects, *additive], likelihood.scale.unit)

    def restricted(self, radius: float) -> Self:
        """The posterior whose mode is the restricted MLE."""
        return replace(self, law=Ball(radius), flat=True)

    @double_precision
    def to_pymc(self, fused: bool = True, closed: bool = False) -> pm.Model:
        context = copy_context()
        context.run(CONSTANT_INPUTS.set, not fused)
        return context.run(self._build, fused, closed)

    def _build(self, fused: bool, closed: bool) -> pm.Model:
        likelihood = self.likelihood
        coords = {"node": node_coordinate(likelihood.network), "dim": range(likelihood.dim)}
        with pm.Model(coords=coords, model=None) as model:
            position = self.law.create(likelihood.network.n_nodes, likelihood.dim, closed)
            effects = {name: self._effect(name) for name in likelihood.effects}
            earlier = len(model.free_RVs)
            if fused:
                pm.Potential("ties", likelihood(position, **effects))
            else:
                likelihood.observe("ties", position, **effects)
            if self.flat and (variables := model.free_RVs[earlier:]):
                pm.Potential("without_priors", -sum(pm.logp(x, x).sum() for x in variables))
        return model

    def _effect(self, name: str) -> TensorVariable:
        variance = create(f"{name}_variance", self.effect_variance)
        return pm.Normal(name, 0, pt.sqrt(variance), dims="node")

    def is_scale(self, name: str) -> bool:
        """Whether a variable belongs to the prior of the positions or of the node effects.

        Their joint mode is degenerate, so optimisation treats them apart.
        """
        owners = ["position_", "cluster_", *(f"{x}_variance" for x in self.likelihood.effects)]
        own = name in self.likelihood.parameters or (self.law.bounded and "position_" in name)
        return name.startswith(tuple(owners)) and not own

    def laplace_spread(self, values: Values, sampled: bool) -> np.ndarray:
        """Each node's standard deviation a coordinate, were everything else known."""
        likelihood, table = self.likelihood, self.likelihood.table
        if sampled:
            table = SampledPairs(likelihood, table).table(values, np.random.default_rng(0))
        information = likelihood.information(values, table)[:, : likelihood.dim].mean(axis=1)
        variance = values.get("cluster_variance", values.get("position_variance"))
        variance = values["position"].var() if variance is None else np.mean(variance)
        return (information + 1 / variance) ** -0.5

    def draw_prior(self, rng: np.random.Generator) -> Values:
        """Positions, effects and parameters, drawn from their priors."""
        likelihood, n = self.likelihood, self.likelihood.network.n_nodes
        own = self.law.parameters
        values = {k: priors.draw(x, rng) for k, x in self.parameters.items() if k not in own}
        values |= self.law.draw_values(rng, likelihood.dim)
        values["position"] = self.law.arrive(rng, 0.0, n, likelihood.dim, values).positions
        if self.law.bounded:  # The order of arrival is unknown.
            values["position"] = rng.permutation(values["position"])
        for name in likelihood.effects:
            values[name] = rng.normal(0, np.sqrt(values[f"{name}_variance"]), n)
        if likelihood.coefficients:
            coefficients = likelihood.coefficients.values()
            values["coefficient"] = np.array([priors.draw(x, rng) for x in coefficients])
        return likelihood.anchored(values)
