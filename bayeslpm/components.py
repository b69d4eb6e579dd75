"""What links, families, terms and laws have in common: parameters, and what they declare of them.

Inference, diagnostics and storage read these declarations, and never a name or a class.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from enum import Enum, auto
from typing import Any, ClassVar, Self

import numpy as np

from bayeslpm.priors import Parameter, VariableFactory, draw, is_fixed, show


class Role(Enum):
    NODE = auto()
    """It has a value for each node."""
    HYPERPARAMETER = auto()
    """It belongs to the prior of such values. Their joint mode is degenerate."""
    GLOBAL = auto()


@dataclass(frozen=True)
class Block:
    """A variable of a model.

    Attributes
    ----------
    moves : Whether its rows are points of the latent space, which alignment moves.
    switches : Whether the labels along its first dimension are arbitrary.
    unit : Its size under the data's unit.
    variance_of : The block whose variance it is.
    part_of : The block that repeats its values, and stands for it in summaries.
    spare : Whether its labels switch among more entries than the data need.
    """

    name: str
    role: Role = Role.GLOBAL
    dims: tuple[str, ...] = ()
    moves: bool = False
    switches: bool = False
    unit: float = 1.0
    variance_of: str | None = None
    part_of: str | None = None
    spare: bool = False


@dataclass(frozen=True)
class Scale:
    """Where a quantity lies and how much it varies. Default priors follow it."""

    centre: float = 0.0
    unit: float = 1.0


def parameter(
    default: Any = None,
    *,
    low: float = -np.inf,
    high: float = np.inf,
    closed: bool = False,
    size: int | None = None,
) -> Any:
    """Declare a component's field as a parameter in (low, high], or [low, high] if closed.

    Users give it a number or a prior. With a `size` it is a vector, whose entries share the prior.
    """
    return field(default=default, metadata={"range": (low, high, closed), "size": size})


def by_name[T](given: Any, base: type[T], kinds: Sequence[type[T]], option: str) -> T:
    """`given` itself, or the one of `kinds` that it names, however it is spelt."""
    if isinstance(given, base):
        return given
    named = {kind.__name__.lower(): kind for kind in kinds}
    if not isinstance(given, str):
        example = f"{option.replace('y', 'ie')}s.{kinds[0].__name__}()"
        raise TypeError(
            f"`{option}` must be a {option} such as {example}, or a name; got {given!r}."
        )
    if (name := "".join(filter(str.isalpha, given)).lower()) not in named:
        raise ValueError(f"`{option}` must be one of {list(named)}, or an object; got {given!r}.")
    return named[name]()


@dataclass(frozen=True, repr=False)
class Component:
    """A link, family, term or law: an immutable description with named parameters."""

    prefix: ClassVar[str] = ""
    saved_as: ClassVar[str] = "fields"
    """Or "code", which a file cannot hold, so that it is passed to `load` again."""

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

    @property
    def sizes(self) -> dict[str, int]:
        """The length of each parameter that is a vector."""
        return {
            self.prefix + f.name: f.metadata["size"] for f in fields(self) if f.metadata.get("size")
        }

    def blocks(self, scale: Scale) -> list[Block]:
        """The component's variables, fixed ones too."""
        return [
            Block(name, dims=(f"{name}_index",) * (name in self.sizes)) for name in self.parameters
        ]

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
