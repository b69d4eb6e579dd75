"""What the user has said about the data, and the names by which a table says it itself."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

END_NAMES = (
    ("source", "target"),
    ("from", "to"),
    ("src", "dst"),
    ("sender", "receiver"),
    ("ego", "alter"),
    ("fromnode", "tonode"),
    ("node1", "node2"),
    ("vertex1", "vertex2"),
    ("tail", "head"),
)
SOURCE_NAMES, TARGET_NAMES = zip(*END_NAMES, strict=True)
WEIGHT_NAMES = ("weight", "weights", "count", "value", "freq", "frequency", "strength")
NODE_NAMES = ("node", "id", "vertex", "name", "label", "index")
LAYOUTS = ("edges", "matrix", "adjacency")
READ_SEVERAL = "or take all by read_networks or as_networks, with time=True or layer=True"

type Weight = str | int | bool | None
type Choice = str | int | None


@dataclass(frozen=True)
class Options:
    """The arguments of `read_network` that say which ties a source holds."""

    directed: bool | None = None
    two_mode: bool = False
    weight: Weight = None
    source: Choice = None
    target: Choice = None
    missing_values: Any = None
    network: Choice = None
    layout: str | None = None
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    by: Choice = None
    """The column that gives each tie's time or layer."""

    def __post_init__(self) -> None:
        if self.layout not in (None, *LAYOUTS):
            raise ValueError(f"`layout` must be one of {list(LAYOUTS)}; got {self.layout!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f'`decimal` must be "." or ","; got {self.decimal!r}.')
        if (self.source is None) != (self.target is None):
            raise ValueError("Give both `source` and `target`, or neither.")

    @property
    def codes(self) -> list[str]:
        """`missing_values`, as text."""
        given = [] if self.missing_values is None else self.missing_values
        listed = isinstance(given, Iterable) and not isinstance(given, str)
        codes = given if listed else [given]
        return [str(x).removesuffix(".0") if isinstance(x, float) else str(x) for x in codes]

    @property
    def chooses_weight(self) -> bool:
        return not (self.weight is None or isinstance(self.weight, bool))


def plain(name: Any) -> str:
    return re.sub(r"[\s_.#-]", "", str(name)).lower()


def find_column(columns: Iterable[Any], names: Iterable[str]) -> Any:
    """The column called by the earliest of `names`, or None. "Source_ID" counts as "source"."""
    spelled = {plain(column): column for column in columns}
    wanted = (name + ending for name in names for ending in ("", "id"))
    return next((spelled[name] for name in wanted if name in spelled), None)


def names_both_ends(row: Sequence[Any]) -> bool:
    return all(find_column(row, names) is not None for names in (SOURCE_NAMES, TARGET_NAMES))


def place_of(wanted: Any, names: Sequence[Hashable], option: str) -> int:
    """The place of a name, in any letter case, or else the place that a number gives."""
    if isinstance(wanted, str):
        for spell in (str, plain):
            if (spelled := list(map(spell, names))).count(spell(wanted)) == 1:
                return spelled.index(spell(wanted))
    if str(wanted).isdecimal() and int(wanted) < len(names):
        return int(wanted)
    raise ValueError(
        f"`{option}` must be one of {list(names)[:20]}, or a position from 0; got {wanted!r}."
    )


class Undecided(ValueError):
    """A source holds several networks, which have these `names`."""

    def __init__(self, message: str, names: Sequence[Hashable] = ()) -> None:
        super().__init__(message)
        self.names = names


def choose(names: Sequence[Hashable], wanted: Choice, what: str) -> int:
    """The place of the network to read, among several in one source."""
    if wanted is not None:
        return place_of(wanted, names, "network")
    if len(names) != 1:
        remedy = f' Choose one, as in network="{names[0]}", {READ_SEVERAL}.' if names else ""
        raise Undecided(f"There are {len(names)} {what}: {list(names)[:20]}.{remedy}", names)
    return 0
