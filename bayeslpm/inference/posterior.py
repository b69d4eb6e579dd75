"""Likelihoods and a position law, as a PyMC model and as a list of declared variables."""

from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pymc as pm

from bayeslpm.components import Block, Role
from bayeslpm.data.network import Network
from bayeslpm.likelihood import Likelihood
from bayeslpm.positions import Ball, PositionLaw
from bayeslpm.positions.node_law import NodeLaw
from bayeslpm.positions.sides import SIDES
from bayeslpm.priors import CONSTANT_INPUTS, INTERPRETED, Parameter, is_fixed, typical
from bayeslpm.runtime.precision import double_precision
from bayeslpm.spaces import Space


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
    """The `likelihoods` share their nodes, their space and their variables by node.

    With `flat`, their own parameters keep their support but lose their priors.
    """

    likelihoods: tuple[Likelihood, ...]
    law: PositionLaw
    flat: bool = False

    @property
    def likelihood(self) -> Likelihood:
        """The first, whose network suggests where to start and which nodes might jump."""
        return self.likelihoods[0]

    @property
    def space(self) -> Space:
        return self.likelihood.space

    @property
    def shape(self) -> tuple[int, int]:
        return self.likelihood.network.n_nodes, self.space.dim

    @property
    def node_laws(self) -> list[NodeLaw]:
        """In the order of a node's features."""
        return [self.law, *self.likelihood.node_laws]

    @cached_property
    def blocks(self) -> dict[str, Block]:
        """What the components declare, fixed parameters too."""
        likelihood = self.likelihood
        blocks = self.law.blocks(likelihood.position_scale)
        blocks += [x for law in likelihood.node_laws for x in law.blocks(likelihood.scale)]
        blocks += [x for own in self.likelihoods for x in own.blocks]
        return {block.name: block for block in blocks}

    def block(self, name: str) -> Block:
        """A variable that a prior brought along is a scalar."""
        return self.blocks.get(name, Block(name))

    def names(self, role: Role) -> list[str]:
        return [name for name, block in self.blocks.items() if block.role is role]

    @property
    def labels(self) -> dict[str, list]:
        """The coordinates of the dimensions that are not just numbered."""
        covariates = {f"covariate{x.suffix}": x.covariate_names for x in self.likelihoods}
        own = {k + x.suffix: y for x in self.likelihoods for k, y in x.family.labels.items()}
        return {"node": node_coordinate(self.likelihood.network), "side": SIDES} | covariates | own

    @property
    def parameters(self) -> dict[str, Parameter]:
        """Every parameter's number or prior, by name."""
        own = {k + x.suffix: prior for x in self.likelihoods for k, prior in x.parameters.items()}
        return own | {k: prior for law in self.node_laws for k, prior in law.parameters.items()}

    @property
    def fixed(self) -> dict[str, np.ndarray]:
        sizes = {
            k + x.suffix: size for x in self.likelihoods for k, size in x.sizes.items() if size
        }
        values = {name: typical(x) for name, x in self.parameters.items() if is_fixed(x)}
        return {name: np.broadcast_to(x, sizes.get(name, x.shape)) for name, x in values.items()}

    def restricted(self, radius: float) -> Self:
        """The posterior whose mode is the restricted MLE."""
        return replace(self, law=Ball(radius) if self.space.dim else self.law, flat=True)

    @double_precision
    def to_pymc(self, fused: bool = True, closed: bool = False) -> pm.Model:
        context = copy_context()
        context.run(CONSTANT_INPUTS.set, not fused)
        return context.run(self._build, fused, closed)

    def _build(self, fused: bool, closed: bool) -> pm.Model:
        coords = {"node": self.labels["node"], "dim": range(self.space.dim)}
        with pm.Model(coords=coords, model=None) as model:
            by_node = {x.name: x.create(self.shape[: len(x.dims)], closed) for x in self.node_laws}
            earlier = len(model.free_RVs)
            for likelihood in self.likelihoods:
                if fused:
                    pm.Potential(f"ties{likelihood.suffix}", likelihood(**by_node))
                else:
                    likelihood.observe(f"ties{likelihood.suffix}", **by_node)
            if self.flat and (variables := model.free_RVs[earlier:]):
                pm.Potential("without_priors", -sum(pm.logp(x, x).sum() for x in variables))
        return model

    @double_precision
    def draw_prior(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Every variable, drawn from its prior."""
        (n, dim), values = self.shape, self.fixed | self.law.draw_values(rng, self.shape)
        positions = self.law.arrive(rng, 0.0, n, dim, values).positions
        # The order of arrival is unknown.
        values[self.law.name] = rng.permutation(positions) if self.law.sides is None else positions
        for law in self.likelihood.node_laws:
            values |= law.draw_values(rng, (n,))
            values[law.name] = law.draw(rng, (n,), values)
        with pm.Model(model=None) as model:
            for likelihood in self.likelihoods:
                likelihood.variables({x: values[x] for x in likelihood.effects}, may_create=True)
        variables = model.free_RVs + model.deterministics
        drawn = pm.draw(variables, random_seed=rng, mode=INTERPRETED) if variables else []
        return values | {variable.name: x for variable, x in zip(variables, drawn, strict=True)}
