"""A law whose variance differs between the two sides of a bipartite network."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from bayeslpm.components import Block, Scale
from bayeslpm.positions.node_law import NodeLaw
from bayeslpm.priors import Values, as_input, create

SIDES = ["first", "second"]


@dataclass(frozen=True, repr=False, eq=False)
class BySide(NodeLaw):
    """Comes before a law that has a `variance`. Each side's has that prior."""

    sides: Any = None

    @property
    def _variance(self) -> str:
        return f"{self.prefix}variance"

    def on_side(self, side: Any) -> Self:
        return replace(self, sides=side)

    def variables(self, shape: tuple[int, ...]) -> dict[str, TensorVariable]:
        pm.modelcontext(None).add_coord("side", SIDES)
        return {name: create(name, x, "side") for name, x in self.parameters.items()}

    def distribution(self, values: Values, shape: tuple[int, ...]) -> TensorVariable:
        second, variance = self.sides, values[self._variance]
        if isinstance(second, np.ndarray):
            second = as_input(second.reshape(-1, *[1] * (len(shape) - 1)))
        own = (1 - second) * variance[0] + second * variance[1]
        return super().distribution({**values, self._variance: own}, shape)

    def blocks(self, scale: Scale) -> list[Block]:
        return [replace(x, dims=("side",)) if x.variance_of else x for x in super().blocks(scale)]

    def __repr__(self) -> str:
        return f"Normal(0, {self._variance}[the side of i])"
