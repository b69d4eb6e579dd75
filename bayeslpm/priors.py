"""Priors, and the rule that every parameter is a number, a prior, or left to a default."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.tensor import TensorVariable

from bayeslpm.parallel import ProcessSetting

# For graphs that run once or on whole arrays, compiling would take longer than running.
INTERPRETED = Mode(linker="py", optimizer=None)
# Graphs are built in double precision, whatever floatX the user has chosen for other models.
double_precision = ProcessSetting(lambda: pytensor.config.change_flags(floatX="float64"))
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


def is_fixed(parameter: Any) -> bool:
    return isinstance(parameter, Real | np.ndarray | tuple | list)


def create(name: str, parameter: Parameter, dims: str | None = None) -> TensorVariable:
    """Add a parameter to the current PyMC model."""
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


def typical(parameter: Parameter) -> np.ndarray:
    """A fixed value, or the centre of a prior."""
    if is_fixed(parameter):
        return np.asarray(parameter, dtype=np.float64)
    try:
        return np.median(draw(parameter, np.random.default_rng(0), 101), axis=0)
    except NotImplementedError:  # An improper prior has no draws.
        return np.asarray(1.0)


@dataclass(frozen=True)
class Scale:
    """Where the predictor lies and how much it varies. Default priors follow it."""

    centre: float = 0.0
    unit: float = 1.0


def parameter(
    default: float | None = None,
    *,
    low: float = -np.inf,
    high: float = np.inf,
    closed: bool = False,
) -> Any:
    """Declare a component's field as a parameter in (low, high], or [low, high] if closed."""
    return field(default=default, metadata={"range": (low, high, closed)})


@dataclass(frozen=True, repr=False)
class Component:
    """A link, family or position law: an immutable description with named parameters."""

    prefix: ClassVar[str] = ""

    def __post_init__(self) -> None:
        for item in fields(self):
            if "range" in item.metadata:
                self._check(item.name, getattr(self, item.name), *item.metadata["range"])

    def _check(self, name: str, value: Any, low: float, high: float, closed: bool) -> None:
        owner = f"`{name}` of {type(self).__name__}"
        if value is None:
            return
        if is_fixed(value):
            values = np.asarray(value, dtype=np.float64)
        elif not isinstance(value, VariableFactory):
            raise TypeError(f"{owner} must be a number or a Prior; got {value!r}.")
        elif np.isinf([low, high]).all():
            return
        else:
            try:
                values, closed = draw(value, np.random.default_rng(0), 200), True
            except NotImplementedError:
                return
        inside = (
            np.isfinite(values) & (values <= high) & ((values > low) | closed & (values == low))
        )
        if not inside.all():
            interval = f"{'[' if closed else '('}{low:g}, {high:g}]"
            raise ValueError(f"{owner} must lie in {interval}; {value!r} does not stay there.")

    def defaults(self, scale: Scale) -> dict[str, Parameter]:
        """The priors of the parameters that were left out."""
        return {}

    def with_defaults(self, scale: Scale) -> Self:
        unset = {k: v for k, v in self.defaults(scale).items() if getattr(self, k) is None}
        return replace(self, **unset) if unset else self

    @property
    def parameters(self) -> dict[str, Parameter]:
        """Each parameter, under the name it has in the model."""
        declared = {f.name: getattr(self, f.name) for f in fields(self) if "range" in f.metadata}
        defaults = self.defaults(Scale()) if any(v is None for v in declared.values()) else {}
        return {self.prefix + k: defaults[k] if v is None else v for k, v in declared.items()}

    def fixed_values(self, purpose: str) -> dict[str, np.ndarray]:
        """The parameters, for a purpose that needs every one to be a number."""
        for name, value in self.parameters.items():
            if not is_fixed(value):
                raise ValueError(f"{purpose} needs a number for `{name}`; {self!r} leaves it free.")
        return {name: np.asarray(v, dtype=np.float64) for name, v in self.parameters.items()}

    def __repr__(self) -> str:
        given = [(f.name, getattr(self, f.name)) for f in fields(self)]
        arguments = ", ".join(f"{name}={show(value)}" for name, value in given if value is not None)
        return f"{type(self).__name__}({arguments})"
