"""The prior of a variable that has a value for each node."""

from typing import Any, ClassVar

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
        distribution = self.distribution(self.variables(shape), shape)
        model = pm.modelcontext(None)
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

    def _at(self, values: Values, shape: tuple[int, ...]) -> TensorVariable:
        own = {block.name for block in self.blocks(Scale())} - {self.name}
        return self.distribution(
            {name: pt.constant(np.float64(values[name])) for name in own}, shape
        )

    @double_precision
    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], values: Values) -> np.ndarray:
        """Independent nodes."""
        return pm.draw(self._at(values, shape), random_seed=rng, mode=INTERPRETED)

    @double_precision
    def log_density(self, values: Values, shape: tuple[int, ...]) -> Any:
        """A function from an array of that shape to the log density of each of its rows."""
        x = pt.tensor(shape=shape)
        logp = pm.logp(self._at(values, shape), x).reshape((shape[0], -1)).sum(axis=1)
        return pytensor.function([x], logp, mode=INTERPRETED)
