"""Likelihoods and a position law, as a PyMC model and as a list of declared variables."""

from collections.abc import Hashable, Iterable, Iterator
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pymc as pm

from bayeslpm.components import Block, Role
from bayeslpm.data.network import Network, label_index
from bayeslpm.data.networks import stacked
from bayeslpm.likelihood import Likelihood
from bayeslpm.positions import Ball, PositionLaw
from bayeslpm.positions.node_law import NodeLaw
from bayeslpm.positions.sides import SIDES
from bayeslpm.priors import CONSTANT_INPUTS, INTERPRETED, Parameter, Values, is_fixed, typical
from bayeslpm.runtime.precision import double_precision
from bayeslpm.simulation import draw_network
from bayeslpm.spaces import Space


def coordinate(labels: Iterable[Hashable]) -> list[int] | list[str]:
    """Labels as nutpie and netCDF can hold them: all integers or all distinct strings."""
    nodes: list = list(labels)
    if label_index(nodes).dtype.kind == "i" or all(isinstance(label, str) for label in nodes):
        return nodes
    for text in (str, repr):
        if len(set(names := list(map(text, nodes)))) == len(nodes):
            return names
    return list(range(len(nodes)))


@dataclass(frozen=True, eq=False)
class Posterior:
    """The `likelihoods` share their nodes, their formula and their priors. Here there is one.

    With `flat`, their own parameters keep their support but lose their priors.
    """

    likelihoods: tuple[Likelihood, ...]
    law: PositionLaw
    flat: bool = False

    @property
    def likelihood(self) -> Likelihood:
        return self.likelihoods[0]

    @property
    def network(self) -> Network:
        """The ties that suggest where to start, and which nodes might jump."""
        return self.likelihood.network

    @cached_property
    def stacked(self) -> Network:
        """Every network that is modelled, side by side."""
        return stacked([x.network for x in self.likelihoods])

    @property
    def sites(self) -> Network:
        """A network with a node for each position."""
        return self.stacked if self.law.frames > 1 else self.network

    @property
    def n_dyads(self) -> int:
        return sum(x.network.n_dyads for x in self.likelihoods)

    @property
    def observed_names(self) -> list[str]:
        count = len(self.likelihoods)
        return [f"ties_{k}" for k in range(count)] if count > 1 else ["ties"]

    @property
    def keys(self) -> list[Hashable]:
        """The time or the layer of each likelihood."""
        return [None]

    def number(self, at: Hashable) -> int:
        """The likelihood of a time or a layer."""
        if at is not None:
            raise ValueError("`at` is for several networks, and this fit has one; leave it out.")
        return 0

    def local(self, values: Values) -> list[Values]:
        """What each likelihood reads of the model's values, or of its draws."""
        return [values]

    def weights(self, values: Values) -> list[Any]:
        """What each likelihood multiplies the positions by."""
        return [1.0] * len(self.likelihoods)

    def paired(self, values: Values) -> list[tuple[Likelihood, Values]]:
        return list(zip(self.likelihoods, self.local(values), strict=True))

    @property
    def space(self) -> Space:
        return self.likelihood.space

    @property
    def shape(self) -> tuple[int, int]:
        return self.likelihood.network.n_nodes, self.space.dim

    def shape_of(self, law: NodeLaw) -> tuple[int, ...]:
        sizes = dict(zip(("node", "dim"), self.shape, strict=True))
        return tuple(sizes.get(x, self.law.frames) for x in law.dims)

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
        blocks += likelihood.blocks
        return {block.name: block for block in blocks}

    def block(self, name: str) -> Block:
        """A variable that a prior brought along is a scalar."""
        return self.blocks.get(name, Block(name))

    def names(self, role: Role) -> list[str]:
        return [name for name, block in self.blocks.items() if block.role is role]

    @property
    def labels(self) -> dict[str, list]:
        """The coordinates of the dimensions that are not just numbered."""
        own = {"covariate": self.likelihood.covariate_names} | self.likelihood.family.labels
        return {"node": coordinate(self.likelihood.network.nodes), "side": SIDES} | own

    @property
    def parameters(self) -> dict[str, Parameter]:
        """Every parameter's number or prior, by name."""
        laws = {k: prior for law in self.node_laws for k, prior in law.parameters.items()}
        return self.likelihood.parameters | laws

    @property
    def sizes(self) -> dict[str, int]:
        """The length of each of the likelihoods' parameters that is a vector."""
        return {name: size for name, size in self.likelihood.sizes.items() if size}

    @cached_property
    def fixed(self) -> dict[str, np.ndarray]:
        sizes = self.sizes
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

    @property
    def _coords(self) -> dict[str, Any]:
        return {"node": self.labels["node"], "dim": range(self.space.dim)}

    def _variables(self, by_node: Values) -> dict[str, Any]:
        """Add the likelihoods' variables to the current model. Gives those that `local` reads."""
        self.likelihood.variables({x: by_node[x] for x in self.likelihood.effects}, may_create=True)
        return {}

    def _build(self, fused: bool, closed: bool) -> pm.Model:
        with pm.Model(coords=self._coords, model=None) as model:
            by_node = {x.name: x.create(self.shape_of(x), closed) for x in self.node_laws}
            earlier = len(model.free_RVs)
            parts = self.paired(by_node | self._variables(by_node))
            for name, (likelihood, given) in zip(self.observed_names, parts, strict=True):
                given = {x: given[x] for x in (*by_node, *likelihood.parameters) if x in given}
                if fused:
                    pm.Potential(name, likelihood(**given))
                else:
                    likelihood.observe(name, **given)
            if self.flat and (variables := model.free_RVs[earlier:]):
                pm.Potential("without_priors", -sum(pm.logp(x, x).sum() for x in variables))
        return model

    def draw_networks(self, values: Values, rng: np.random.Generator) -> Iterator[Network]:
        """One for each likelihood, with the same pairs missing."""
        yield draw_network(self.likelihood, values, rng)

    @double_precision
    def draw_prior(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Every variable, drawn from its prior."""
        (n, dim), values = self.shape, self.fixed | self.law.draw_values(rng, self.shape)
        if self.law.frames > 1:
            positions = self.law.draw(rng, self.shape_of(self.law), values)
        else:  # The order of arrival is unknown.
            positions = self.law.arrive(rng, 0.0, n, dim, values).positions
            positions = rng.permutation(positions) if self.law.sides is None else positions
        values[self.law.name] = positions
        for law in self.likelihood.node_laws:
            values |= law.draw_values(rng, (n,))
            values[law.name] = law.draw(rng, (n,), values)
        with pm.Model(coords=self._coords, model=None) as model:
            self._variables(values)
        variables = model.free_RVs + model.deterministics
        drawn = pm.draw(variables, random_seed=rng, mode=INTERPRETED) if variables else []
        return values | {variable.name: x for variable, x in zip(variables, drawn, strict=True)}
