"""The prior of a variable that has a value for each node."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import collect_default_updates, reseed_rngs
from pytensor.tensor import TensorVariable

from bayeslpm.components import Block, Component, Role, Scale
from bayeslpm.kernel.caching import LOCK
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

    def _inputs(self, values: Values, without: tuple[str, ...] = ()) -> dict[str, np.ndarray]:
        """What `distribution` reads of `values`."""
        own = {block.name for block in self.blocks(Scale())} - {self.name}
        names = own.union(self.given, self.given_parameters).difference(without)
        return {name: np.array(values[name], np.float64) for name in sorted(names)}

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], values: Values) -> np.ndarray:
        """Independent nodes."""
        inputs, seed = self._inputs(values), int(rng.integers(2**30))
        with LOCK:  # The functions hold state.
            function, generators = _drawing(_Graph.of(self, shape, inputs))
            reseed_rngs(generators, seed)
            return function(*inputs.values())

    def log_density(self, values: Values, shape: tuple[int, ...]) -> Callable[..., np.ndarray]:
        """A function from an array of that shape to the log density of each of its rows.

        The variables that are `given` are its further arguments.
        """
        inputs = self._inputs(values, self.given)
        graph = _Graph.of(self, shape, inputs | dict.fromkeys(self.given, np.zeros(shape[0])))

        def evaluate(x: np.ndarray, *given: np.ndarray) -> np.ndarray:
            with LOCK:
                return _weighing(graph)(x, *inputs.values(), *given)

        return evaluate


@dataclass(frozen=True)
class _Graph:
    """A law's graph takes far longer to build than to run, so it is kept for other values."""

    law: NodeLaw = field(compare=False)  # It may hold arrays, so its identity stands for it.
    identity: int
    shape: tuple[int, ...]
    input_shapes: tuple[tuple[str, tuple[int, ...]], ...]

    @classmethod
    def of(cls, law: NodeLaw, shape: tuple[int, ...], inputs: Values) -> Self:
        return cls(law, id(law), shape, tuple((name, x.shape) for name, x in inputs.items()))

    def build(self) -> tuple[list[TensorVariable], TensorVariable]:
        inputs = {name: pt.tensor(name, shape=shape) for name, shape in self.input_shapes}
        return list(inputs.values()), self.law.distribution(inputs, self.shape)


@lru_cache(16)
@double_precision
def _drawing(graph: _Graph) -> tuple[Any, list[Any]]:
    inputs, variable = graph.build()
    generators = list(collect_default_updates(inputs=inputs, outputs=[variable]))
    return pm.compile(inputs, variable, mode=INTERPRETED, on_unused_input="ignore"), generators


@lru_cache(16)
@double_precision
def _weighing(graph: _Graph) -> Any:
    (inputs, variable), x = graph.build(), pt.tensor(shape=graph.shape)
    logp = pm.logp(variable, x).reshape((graph.shape[0], -1)).sum(axis=1)
    return pytensor.function([x, *inputs], logp, mode=INTERPRETED, on_unused_input="ignore")
