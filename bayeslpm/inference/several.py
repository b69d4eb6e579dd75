"""The posterior of several networks on the same nodes: waves in time, or layers."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayeslpm.components import Block
from bayeslpm.covariates import Previous
from bayeslpm.data.network import Network, is_among
from bayeslpm.data.networks import LAYER, TIME, Member, Networks, moment, pooled
from bayeslpm.families import Family, as_family
from bayeslpm.inference.posterior import Posterior, coordinate
from bayeslpm.likelihood import Likelihood
from bayeslpm.likelihood.differences import SHIFT, Differences, Shift
from bayeslpm.links import INTERCEPT
from bayeslpm.positions import PositionLaw
from bayeslpm.priors import Parameter, Values
from bayeslpm.simulation import draw_network

_FEWEST_FORECASTS = 400  # A point estimate's one draw is repeated, as each moves on differently.


def _responses(network: Network, family: Family) -> Network:
    return network.with_edges(network.edges, family.response(network.weights))


def likelihoods_of(networks: Networks, **options: Any) -> tuple[Likelihood, ...]:
    """One for each network that is modelled. `options` are those of `Likelihood`."""
    items, family = list(networks.items()), as_family(options["family"])
    lagged = any(isinstance(x, Previous) for x in options["covariates"])
    if lagged and (networks.kind != TIME or len(networks) < 2):
        raise ValueError(Previous.needs_waves)
    members = []
    for number, (key, network) in enumerate(items[lagged:]):
        before = None
        if lagged:
            before, unknown = _responses(items[number][1], family), items[number][1].missing
            both = network.directed and (options["reciprocity"] or family.dependent)
            network = network.hide(np.r_[unknown, unknown[:, ::-1]] if both else unknown)
        members.append(Member.of(network, number, key, before))
    options["covariates"] = (*options["covariates"], Shift())
    first = Likelihood(members[0], **options, others=members[1:])
    return first, *map(first.on, members[1:])


@dataclass(frozen=True, eq=False)
class SeveralPosterior(Posterior):
    """`networks` are those that the likelihoods model, without a wave that is only a covariate."""

    networks: Networks = field(kw_only=True)
    differences: Differences = field(kw_only=True)
    last_observed: Network = field(kw_only=True)

    @classmethod
    def of(
        cls, likelihoods: tuple[Likelihood, ...], law: PositionLaw, data: Networks, **priors: Any
    ) -> Self:
        networks = data.select(list(data)[-len(likelihoods) :])
        networks, first = networks.with_networks(x.network for x in likelihoods), likelihoods[0]
        weighted = data.kind == LAYER and first.dim > 0
        differences = Differences(data.kind, len(likelihoods), weighted, **priors)
        return cls(
            likelihoods,
            law,
            networks=networks,
            differences=differences.with_defaults(first.scale),
            last_observed=list(data.values())[-1],
        )

    @cached_property
    def network(self) -> Network:
        return pooled(list(self.networks.values()))

    @cached_property
    def blocks(self) -> dict[str, Block]:
        return super().blocks | {x.name: x for x in self.differences.blocks(self.likelihood.scale)}

    @property
    def labels(self) -> dict[str, list]:
        numbered = all(isinstance(x, int) for x in self.networks)
        keys = self.networks if numbered else self.networks.names
        return super().labels | {self.networks.kind: coordinate(keys)}

    @property
    def parameters(self) -> dict[str, Parameter]:
        shared = {name: x for name, x in super().parameters.items() if name != SHIFT}
        return shared | self.differences.parameters

    @property
    def sizes(self) -> dict[str, int]:
        return super().sizes | self.differences.sizes

    @property
    def _coords(self) -> dict[str, Any]:
        return super()._coords | {self.networks.kind: self.labels[self.networks.kind]}

    def _variables(self, by_node: Values) -> dict[str, Any]:
        likelihood = self.likelihood
        shared, _ = likelihood.variables({x: by_node[x] for x in likelihood.effects}, True)
        additive = likelihood.link.has_additive_intercept
        return self.differences.variables(shared[INTERCEPT] if additive else 0.0)

    def weights(self, values: Values) -> list[Any]:
        weights = (self.differences.weight(values, k) for k in range(len(self.likelihoods)))
        return [1.0 if x is None else x if self.space.metric else x**0.5 for x in weights]

    def local(self, values: Values) -> list[Values]:
        position, count = values[self.law.name], len(self.likelihoods)
        if self.law.frames == 1:
            positions = [
                position if isinstance(x, float) and x == 1 else position * x[..., None, None]
                for x in self.weights(values)
            ]
        elif isinstance(position, TensorVariable):  # Each slice's gradient would be a whole array.
            positions = [x[0] for x in pt.split(position, [1] * count, n_splits=count)]
        else:
            positions = list(np.moveaxis(position, -3, 0))
        if self.differences.vary:
            shifts = self.differences.shifts(values)
            own = [{SHIFT: shifts[..., k]} for k in range(count)]
        elif isinstance(position, TensorVariable):
            own = [{}] * count
        else:
            own = [{SHIFT: np.zeros(position.shape[: -len(self.law.dims)])}] * count
        return [{**values, self.law.name: x, **y} for x, y in zip(positions, own, strict=True)]

    @property
    def keys(self) -> list[Hashable]:
        return list(self.networks)

    def number(self, at: Hashable) -> int:
        if at is None and len(self.networks) == 1:
            return 0
        if at not in self.networks:
            kind, keys = self.networks.kind, self.labels[self.networks.kind]
            later = ", or for a prediction a later one" * (kind == TIME)
            raise ValueError(
                f"`at` must be a {kind} that is modelled, of {keys}{later}; got {at!r}."
            )
        return self.networks.number(at)

    def is_later(self, key: Hashable) -> bool:
        return self.networks.kind == TIME and self._moment(key) > self.networks.times[-1]

    def _moment(self, key: Hashable) -> float:
        """Waves that have only names are numbered, and "next" follows the last."""
        key, first = self.networks.as_key(key), next(iter(self.networks))
        if key == "next" and key not in self.networks:
            times = self.networks.times
            return times[-1] + (np.median(np.diff(times)) if len(times) > 1 else 1)
        if moment(first) is None:
            return -np.inf
        same_kind = isinstance(key, int | float | np.number) == isinstance(first, int | float)
        return -np.inf if (time := moment(key)) is None or not same_kind else time

    def forecast(self, key: Hashable, draws: Values) -> tuple[Likelihood, Values]:
        """A wave that follows the last, and its draws. `draws` are in the frame of the law.

        Its nodes have their last attributes.
        """
        last, rng = self.last_observed, np.random.default_rng(0)
        count = len(draws[self.law.name])
        if count < _FEWEST_FORECASTS and self.shape[0] * _FEWEST_FORECASTS < 10**7:
            draws = {k: np.repeat(x, -(-_FEWEST_FORECASTS // count), 0) for k, x in draws.items()}
        position = self.law.later(draws, self._moment(key), rng)
        shift = self.differences.later_shift(draws, len(position), rng)
        blank = Member.of(
            last.with_edges(last.edges[:0]),
            len(self.networks) - 1,
            self.networks.as_key(key),
            _responses(last, self.likelihood.family),
        )
        return self.likelihood.on(blank), {**draws, self.law.name: position, SHIFT: shift}

    def draw_networks(self, values: Values, rng: np.random.Generator) -> Iterator[Network]:
        """Each in turn, with the same pairs missing. `Previous` reads the one drawn before."""
        drawn = None
        for likelihood, own in self.paired(values):
            member = likelihood.network
            assert isinstance(member, Member)
            if drawn is not None and (before := member.before) is not None:
                # Pairs that were observed but not modelled keep their values.
                given = before.edges[is_among(before.keys(before.edges), drawn.keys(drawn.missing))]
                weights = np.r_[drawn.weights, before.values_at(given)]
                before = before.with_edges(np.r_[drawn.edges, given], weights)
                likelihood = likelihood.on(Member.of(member, member.number, member.key, before))
            yield (drawn := draw_network(likelihood, own, rng))
