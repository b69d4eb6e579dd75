"""The prior of a variable that has a value for each node."""

from typing import Any, ClassVar, Self

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayeslpm.components import Block, Component, Role, Scale
from bayeslpm.priors import INTERPRETED, Values, create, is_fixed, typical
from bayeslpm.runtime.precision import double_precision


class NodeLaw(Component):
    """A law is written once, as `distribution`. Its draws and its density derive from that."""

    name: str
    dims: ClassVar[tuple[str, ...]] = ("node",)
    given: ClassVar[tuple[str, ...]] = ()
    """The earlier variables by node that `distribution` reads, beside their `given_parameters`."""
    given_parameters: ClassVar[tuple[str, ...]] = ()
    sides: Any = None
    """Whether each node is on the second side, if the law differs by side."""

    def for_nodes(self, side: np.ndarray | None) -> "NodeLaw":
        """The law as it is fitted, to nodes on these sides if they are to differ."""
        return self

    def on_side(self, side: Any) -> Self:
        """The law of nodes that are all on one side: 0 or 1."""
        return self

    def distribution(self, values: Values, shape: tuple[int, ...]) -> TensorVariable:
        """A PyMC `.dist` of independent nodes. `values` has the parameters, by name."""
        raise ValueError(f"{self!r} can be simulated but not fitted; choose another law.")

    def variables(self, shape: tuple[int, ...]) -> dict[str, TensorVariable]:
        """Add the law's parameters to the current PyMC model."""
        return {
            name: create(name, x, size=self.sizes.get(name)) for name, x in self.parameters.items()
        }

    def transform(self, shape: tuple[int, ...], closed: bool) -> dict[str, Any]:
        """Options for PyMC, if the variable needs a transform of its own."""
        return {}

    def create(self, shape: tuple[int, ...], closed: bool = False) -> TensorVariable:
        """Add the variable and its parameters to the current model.

        With `closed`, the model serves a search for the mode, which may touch a boundary.
        """
        model = pm.modelcontext(None)
        earlier = {name: model[name] for name in self.given + self.given_parameters}
        distribution = self.distribution(self.variables(shape) | earlier, shape)
        return model.register_rv(
            distribution, self.name, dims=self.dims, **self.transform(shape, closed)
        )

    def blocks(self, scale: Scale) -> list[Block]:
        own = Block(self.name, Role.NODE, self.dims, moves="dim" in self.dims, unit=scale.unit)
        return [own, *(Block(x.name, Role.HYPERPARAMETER, x.dims) for x in super().blocks(scale))]

    @double_precision
    def draw_values(
        self, rng: np.random.Generator, shape: tuple[int, ...]
    ) -> dict[str, np.ndarray]:
        """The law's parameters, drawn from their priors."""
        with pm.Model(coords={"dim": range(shape[-1])}, model=None) as model:
            variables = self.variables(shape)
        if not model.free_RVs:
            return {name: typical(x) for name, x in self.parameters.items() if is_fixed(x)}
        drawn = pm.draw(list(variables.values()), random_seed=rng, mode=INTERPRETED)
        return dict(zip(variables, drawn, strict=True))

    def _at(self, values: Values, shape: tuple[int, ...], **inputs: Any) -> TensorVariable:
        own = {block.name for block in self.blocks(Scale())} - {self.name}
        names = own.union(self.given, self.given_parameters) - set(inputs)
        return self.distribution(
            {x: pt.constant(np.float64(values[x])) for x in names} | inputs, shape
        )

    @double_precision
    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], values: Values) -> np.ndarray:
        """Independent nodes."""
        return pm.draw(self._at(values, shape), random_seed=rng, mode=INTERPRETED)

    @double_precision
    def log_density(self, values: Values, shape: tuple[int, ...]) -> Any:
        """A function from an array of that shape to the log density of each of its rows.

        The variables that are `given` are its further arguments.
        """
        x, given = pt.tensor(shape=shape), {k: pt.tensor(k, shape=shape[:1]) for k in self.given}
        logp = pm.logp(self._at(values, shape, **given), x).reshape((shape[0], -1)).sum(axis=1)
        return pytensor.function([x, *given.values()], logp, mode=INTERPRETED)
