"""What differs among several networks on the same nodes: intercepts, and weights on distance."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.linalg import helmert

from bayeslpm.components import Block, Component, Scale, parameter
from bayeslpm.priors import Parameter, Prior, Values, as_input, create, draw, is_fixed
from bayeslpm.terms import Node, Term

SHIFT, INTERCEPTS, SD = "intercept_shift", "intercepts", "intercept_sd"
WEIGHT, WEIGHTS = "distance_weight", "distance_weights"
_CONTRAST = "intercept_contrast"


@dataclass(frozen=True, repr=False)
class Shift(Term):
    """How far one network's intercept lies from the average."""

    intercept_shift: Parameter = parameter(0.0)

    equation = ""

    def eta(self, first: Node, second: Node, values: Values) -> TensorVariable:
        return values[SHIFT]

    def upper_bound(self, values: Values) -> float:
        return float(values[SHIFT])

    typical_value = upper_bound


@dataclass(frozen=True, repr=False)
class Differences(Component):
    """Among `count` networks, along the dimension `kind`. Unless `weighted`, every weight is one.

    Intercepts are normal about their average, which is the link's own. Its prior and theirs are
    then independent, as a common mean's would not be when there are few.
    """

    kind: str
    count: int
    weighted: bool
    intercept_sd: Parameter | None = parameter(low=0, closed=True)
    distance_weight: Parameter | None = parameter(low=0)

    def defaults(self, scale: Scale) -> dict[str, Parameter]:
        return {
            SD: Prior("LogNormal", mu=float(np.log(0.5 * scale.unit)), sigma=0.75),
            WEIGHT: Prior("LogNormal", mu=0, sigma=0.5),
        }

    @property
    def parameters(self) -> dict[str, Parameter]:
        used = [SD, WEIGHT][: (self.count > 1) * (1 + self.weighted)]
        return {name: x for name, x in super().parameters.items() if name in used}

    @property
    def sizes(self) -> dict[str, int]:
        return {WEIGHT: self.count - 1} if WEIGHT in self.parameters else {}

    @property
    def vary(self) -> bool:
        """Whether the intercepts do."""
        return bool(self.parameters.get(SD, 0))

    @property
    def sentences(self) -> list[str]:
        shifted = f"Each {self.kind} adds its own Normal(0, {SD}) to eta; they sum to zero."
        weighted = f"Each {self.kind} after the first multiplies distances by its own {WEIGHT}."
        return [shifted] * self.vary + [weighted] * (WEIGHT in self.parameters)

    def blocks(self, scale: Scale) -> list[Block]:
        return [
            Block(SD),
            Block(_CONTRAST, dims=(f"{_CONTRAST}_index",), unit=scale.unit, part_of=INTERCEPTS),
            Block(INTERCEPTS, dims=(self.kind,)),
            Block(WEIGHT, dims=(f"{WEIGHT}_index",), part_of=WEIGHTS),
            Block(WEIGHTS, dims=(self.kind,)),
        ]

    def variables(self, average: Any) -> dict[str, TensorVariable]:
        """Add them to the current model, which has the dimension `kind`."""
        model, values = pm.modelcontext(None), {}
        if self.vary:
            model.add_coord(dims := f"{_CONTRAST}_index", range(self.count - 1))
            sd = create(SD, self.parameters[SD])
            values[_CONTRAST] = contrast = pm.Normal(_CONTRAST, 0, sd, dims=dims)
            pm.Deterministic(
                INTERCEPTS, average + self.shifts({_CONTRAST: contrast}), dims=self.kind
            )
        if (prior := self.parameters.get(WEIGHT)) is not None:
            values[WEIGHT] = weights = create(WEIGHT, prior, size=self.count - 1)
            if not is_fixed(prior):
                pm.Deterministic(WEIGHTS, pt.concatenate([as_input([1]), weights]), dims=self.kind)
        return values

    def shifts(self, values: Values) -> Any:
        """Each network's intercept less the average, on the last axis."""
        return (values[_CONTRAST][..., None] * helmert(self.count)).sum(axis=-2)

    def weight(self, values: Values, number: int) -> Any:
        """None where it is one."""
        return values[WEIGHT][..., number - 1] if number and self.weighted else None

    def later_shift(self, draws: Values, size: int, rng: np.random.Generator) -> np.ndarray:
        """Of a further network, whose distance from the average has both of their errors."""
        sd = draws[SD] if SD in self.parameters else draw(super().parameters[SD], rng, size)
        return rng.normal(0, sd * np.sqrt(1 + 1 / self.count))
