"""Labels, attributes and model components as JSON. Only the types listed here are ever built."""

import datetime
import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from decimal import Decimal
from fractions import Fraction
from typing import Any, NoReturn
from uuid import UUID

import numpy as np
import pandas as pd

from bayeslpm import covariates, families, links, positions
from bayeslpm.priors import Prior, VariableFactory

_CONTAINERS = {kind.__name__: kind for kind in (tuple, frozenset, set)}
_FROM_TEXT: dict[type, Callable[[str], Any]] = {
    pd.Timestamp: pd.Timestamp,
    pd.Timedelta: pd.Timedelta,
    **{kind: kind.fromisoformat for kind in (datetime.datetime, datetime.date, datetime.time)},
    **{kind: kind for kind in (Decimal, Fraction, UUID, complex)},
}
_COMPONENTS = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (links, families, positions, covariates)
    for name in module.__all__
}
_NAMES = {kind: name for name, kind in _COMPONENTS.items()}


@dataclass(frozen=True)
class ForeignPrior:
    """Stands in for another library's prior. A loaded fit needs its draws only."""

    description: str

    def create_variable(self, name: str) -> NoReturn:
        raise NotImplementedError(
            f"The prior {self.description} of `{name}` was not saved; rebuild the Model."
        )

    def __repr__(self) -> str:
        return self.description


def saved_as(component: Any) -> str:
    """How a component says that it is saved. One from outside the package is code."""
    return component.saved_as if type(component) in _NAMES else "code"


def encode(x: Any, outside: Callable[[Any], Any] | None = None) -> Any:
    """`outside` gives the JSON of code or a matrix that is kept or supplied elsewhere."""

    def each(items: Any) -> list[Any]:
        return [encode(item, outside) for item in items]

    x = x.item() if isinstance(x, np.generic) else x
    if x is None or x is pd.NA or x is pd.NaT:
        return None
    if isinstance(x, float) and not math.isfinite(x):
        return {"float": str(x)}  # JSON has no such numbers.
    if isinstance(x, bool | int | float | str):
        return x
    if isinstance(x, list):
        return each(x)
    if isinstance(x, np.ndarray):
        return {"array": encode(x.tolist())}
    if isinstance(x, bytes):
        return {"bytes": x.hex()}
    if isinstance(x, dict):
        return {"dict": [each(item) for item in x.items()]}
    for name, kind in _CONTAINERS.items():
        if isinstance(x, kind):
            return {name: each(x)}
    if type(x) in _FROM_TEXT:
        return {type(x).__name__: str(x)}
    if isinstance(x, pd.Interval):
        return {"interval": each([x.left, x.right, x.closed])}
    if isinstance(x, pd.Period):
        return {"period": [str(x), x.freqstr]}
    if isinstance(x, Prior):
        return {"prior": [x.distribution, encode(x.arguments)]}
    if isinstance(x, VariableFactory):
        return {"foreign_prior": repr(x)}
    if outside and hasattr(x, "saved_as"):
        if saved_as(x) != "fields":
            return {"outside": outside(x)}
        return {_NAMES[type(x)]: {f.name: encode(getattr(x, f.name), outside) for f in fields(x)}}
    raise TypeError(
        f"Cannot save {x!r}: a {type(x).__name__} would need pickle. Use numbers, strings, dates "
        "or tuples of them for labels and attributes."
    )


def decode(x: Any, outside: Callable[[Any], Any] | None = None) -> Any:
    if isinstance(x, list):
        return [decode(item, outside) for item in x]
    if not isinstance(x, dict):
        return x
    ((tag, content),) = x.items()
    if tag in _COMPONENTS:
        return _COMPONENTS[tag](**{name: decode(value, outside) for name, value in content.items()})
    if tag == "outside" and outside:
        return outside(content)
    builders: dict[str, Callable[[Any], Any]] = {
        **_CONTAINERS,
        **{kind.__name__: parse for kind, parse in _FROM_TEXT.items()},
        "array": np.array,
        "float": float,
        "bytes": bytes.fromhex,
        "dict": dict,
        "interval": lambda parts: pd.Interval(*parts),
        "period": lambda parts: pd.Period(*parts),
        "prior": lambda parts: Prior(parts[0], **parts[1]),
        "foreign_prior": ForeignPrior,
    }
    return builders[tag](decode(content, outside))


def encode_table(table: pd.DataFrame) -> list[dict[str, Any]]:
    return [
        {
            "name": encode(name),
            "dtype": str(column.dtype),
            "categories": encode([column.cat.categories.tolist(), column.cat.ordered])
            if column.dtype == "category"
            else None,
            "values": encode(column.tolist()),
        }
        for name, column in table.items()
    ]


def decode_table(columns: list[dict[str, Any]]) -> pd.DataFrame | None:
    def series(column: dict[str, Any]) -> pd.Series:
        categories = decode(column["categories"])
        dtype = pd.CategoricalDtype(*categories) if categories else column["dtype"]
        return pd.Series(decode(column["values"]), dtype=dtype)

    return pd.DataFrame({decode(x["name"]): series(x) for x in columns}) if columns else None
