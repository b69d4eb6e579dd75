"""Priors, and the rule that every parameter is a number, a prior, or left to a default."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from contextvars import ContextVar
from numbers import Real
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.tensor import TensorVariable

from bayeslpm.runtime.precision import double_precision

# For graphs that run once or on whole arrays, compiling would take longer than running.
INTERPRETED = Mode(linker="py", optimizer=None)
# PyMC's predictive sampling takes every run-time input for data that changed since the fit.
CONSTANT_INPUTS: ContextVar[bool] = ContextVar("constant_inputs", default=False)


@runtime_checkable
class VariableFactory(Protocol):
    def create_variable(self, name: str) -> TensorVariable: ...


type Parameter = float | VariableFactory
type Values = Mapping[str, Any]


def as_input(value: Any) -> TensorVariable:
    """A number as a run-time input, so that compiled code serves every value of it."""
    array = np.asarray(value, dtype=np.float64)
    return (
        pt.constant(array) if CONSTANT_INPUTS.get() else pytensor.shared(array, shape=array.shape)
    )


def as_data(name: str | None, array: np.ndarray) -> TensorVariable:
    """Data as a run-time input of any size, so that compiled code serves every network."""
    return pytensor.shared(array, name=name, borrow=True)


def is_fixed(parameter: Any) -> bool:
    return isinstance(parameter, Real | np.ndarray | tuple | list)


def create(
    name: str, parameter: Parameter, dims: str | None = None, size: int | None = None
) -> TensorVariable:
    """Add a parameter to the current PyMC model. With a `size`, it has a dimension of its own."""
    if size and is_fixed(parameter):
        return as_input(np.broadcast_to(np.array(parameter), size))
    if size:
        pm.modelcontext(None).add_coord(dims := f"{name}_index", range(size))
    if isinstance(parameter, Prior):
        return parameter.create_variable(name, dims)
    if isinstance(parameter, VariableFactory):
        return parameter.create_variable(name)
    return as_input(parameter)


class Prior:
    """A PyMC distribution by name. Its arguments are numbers or other priors.

    >>> lpm.Prior("Normal", mu=0, sigma=3)
    Prior("Normal", mu=0, sigma=3)
    """

    def __init__(self, distribution: str, **arguments: Any) -> None:
        self.distribution, self.arguments = distribution, arguments
        kind: Any = getattr(pm, distribution, None)
        if pm.Continuous not in getattr(kind, "__mro__", ()):
            raise ValueError(
                f"{distribution!r} is not a continuous PyMC distribution, such as 'Normal'."
            )
        known = set(inspect.signature(kind.dist).parameters) - {"args", "kwargs"}
        if unknown := set(arguments) - known:
            raise ValueError(
                f"{distribution} has the arguments {sorted(known)}, not {unknown.pop()!r}."
            )
        try:
            self._distribution()
        except (TypeError, ValueError) as error:
            raise ValueError(f"{self!r} does not have PyMC's arguments: {error}") from None

    def _distribution(self) -> TensorVariable:
        arguments = {
            key: value._distribution() if isinstance(value, Prior) else value
            for key, value in self.arguments.items()
            if isinstance(value, Prior) or is_fixed(value)
        }
        return getattr(pm, self.distribution).dist(**arguments)

    def create_variable(self, name: str, dims: str | None = None) -> TensorVariable:
        """Add the variable to the current PyMC model."""
        arguments = {key: create(f"{name}_{key}", value) for key, value in self.arguments.items()}
        return getattr(pm, self.distribution)(name, **arguments, dims=dims)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prior) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        arguments = "".join(f", {key}={show(value)}" for key, value in self.arguments.items())
        return f'Prior("{self.distribution}"{arguments})'


def show(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, Real) else getattr(value, "__name__", repr(value))


@double_precision
def draw(parameter: Parameter, rng: np.random.Generator, size: int | None = None) -> np.ndarray:
    """Draws from a parameter's prior; a fixed parameter is repeated."""
    if is_fixed(parameter):
        values = np.array([parameter] * (size or 1), dtype=np.float64)
    else:
        with pm.Model(model=None):
            variable = create("parameter", parameter)
        values = np.array(pm.draw(variable, size or 1, random_seed=rng, mode=INTERPRETED), ndmin=1)
    return values if size else values[0]


def variance_prior(unit: float, log_median: float) -> Prior:
    return Prior("LogNormal", mu=float(log_median + 2 * np.log(unit)), sigma=1.25)


def typical(parameter: Parameter) -> np.ndarray:
    """A fixed value, or the centre of a prior."""
    if is_fixed(parameter):
        return np.asarray(parameter, dtype=np.float64)
    try:
        return np.median(draw(parameter, np.random.default_rng(0), 101), axis=0)
    except NotImplementedError:  # An improper prior has no draws.
        return np.asarray(1.0)
