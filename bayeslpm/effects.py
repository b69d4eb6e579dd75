"""Node effects: a random number for each node, added to eta at one end of its ties or at both."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayeslpm.components import Block, Scale, parameter
from bayeslpm.data.network import Network
from bayeslpm.positions.node_law import NodeLaw
from bayeslpm.positions.sides import BySide
from bayeslpm.priors import Parameter, Prior, Values, variance_prior
from bayeslpm.terms import Node, Term

KINDS = ("sender", "receiver", "shared", "correlated")
_CORRELATION = "sociality_correlation"


@dataclass(frozen=True, repr=False)
class NormalEffects(NodeLaw):
    """A number at each node, from Normal(0, variance)."""

    name: str
    variance: Parameter | None = parameter(low=0)

    @property
    def prefix(self) -> str:  # type: ignore[override]
        return f"{self.name}_"

    def defaults(self, scale: Scale) -> dict[str, Parameter]:
        return {"variance": variance_prior(scale.unit, 0.0)}

    def distribution(self, values: Values, shape: tuple[int, ...]) -> TensorVariable:
        return pm.Normal.dist(0, pt.sqrt(values[f"{self.name}_variance"]), shape=shape)

    def blocks(self, scale: Scale) -> list[Block]:
        own, variance, *others = super().blocks(scale)
        return [own, replace(variance, variance_of=self.name), *others]

    def for_nodes(self, side: np.ndarray | None) -> NodeLaw:
        own = side is not None and isinstance(self.variance, Prior)
        return _EffectsBySide(self.name, self.variance, side) if own else self

    def __repr__(self) -> str:
        return f"Normal(0, {self.name}_variance)"


@dataclass(frozen=True, repr=False, eq=False)
class _EffectsBySide(BySide, NormalEffects):
    pass


@dataclass(frozen=True, repr=False)
class _CorrelatedEffects(NormalEffects):
    """Receiver effects given the sender effects, with which they are bivariate normal."""

    given, given_parameters = ("sender",), ("sender_variance",)

    @property
    def parameters(self) -> dict[str, Parameter]:
        return super().parameters | {_CORRELATION: Prior("Uniform", lower=-1, upper=1)}

    def distribution(self, values: Values, shape: tuple[int, ...]) -> TensorVariable:
        correlation, sd = values[_CORRELATION], pt.sqrt(values["receiver_variance"])
        mean = correlation * sd / pt.sqrt(values["sender_variance"]) * values["sender"]
        return pm.Normal.dist(mean, sd * pt.sqrt(1 - pt.sqr(correlation)), shape=shape)

    def __repr__(self) -> str:
        return f"{super().__repr__()}, with the correlation {_CORRELATION} to sender_i"


@dataclass(frozen=True, repr=False)
class NodeEffects(Term):
    """`ends` names the effect at a tie's start and that at its end. Either may be None."""

    laws: tuple[NodeLaw, ...]
    ends: tuple[str | None, str | None]

    @property
    def equation(self) -> str:  # type: ignore[override]
        return " + ".join(
            f"{name}_{node}" for name, node in zip(self.ends, "ij", strict=True) if name
        )

    @property
    def node_laws(self) -> tuple[NodeLaw, ...]:
        return self.laws

    def eta(self, first: Node, second: Node, values: Values) -> TensorVariable:
        effects = [
            node[name] for node, name in zip((first, second), self.ends, strict=True) if name
        ]
        return sum(effects[1:], effects[0])

    def by_end(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        start, end = (values[x] if x else 0 * values[self.laws[0].name] for x in self.ends)
        return start, end

    def start(self, network: Network, scale: Scale, rng: np.random.Generator) -> dict[str, Any]:
        activity = np.log(network.degrees + 1) * scale.unit / 2
        values = {
            name: x + activity - activity.mean()
            for name, x in super().start(network, scale, rng).items()
        }
        return values | {
            f"{name}_variance": x.var() + 0.2 * scale.unit**2 for name, x in values.items()
        }


def node_effects(network: Network, sociality: Any, scale: Scale, by_side: bool) -> list[Term]:
    """The term that `Model`'s option `sociality` stands for, if any."""
    if not sociality:
        return []
    kind = sociality.lower() if isinstance(sociality, str) else None
    if kind not in (None, *KINDS):
        raise ValueError(
            f"`sociality` must be True, a variance or one of {KINDS}; got {sociality!r}."
        )
    if kind not in (None, "shared") and not network.directed:
        raise ValueError(f'sociality="{kind}" needs a directed network; use sociality=True here.')
    ends = {
        "sender": ("sender", None),
        "receiver": (None, "receiver"),
        "shared": ("sociality", "sociality"),
    }.get(kind or ("" if network.directed else "shared"), ("sender", "receiver"))
    variance = None if isinstance(sociality, bool | np.bool_ | str) else sociality
    laws = [NormalEffects(name, variance) for name in dict.fromkeys(ends) if name]
    if kind == "correlated":
        laws[1] = _CorrelatedEffects("receiver")
    side = network.side if by_side else None
    return [NodeEffects(tuple(x.with_defaults(scale).for_nodes(side) for x in laws), ends)]
