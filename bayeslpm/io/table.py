"""A table of cells, from a file or a DataFrame, and its columns."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeslpm.io.numbers import UNOBSERVED, as_text, is_value, read_numbers
from bayeslpm.io.options import Options, place_of, plain

PROBED_ROWS = 200
_SAMPLED_ROWS = 100_000
_DATE = r"\d{1,4}([-/.])(\d\d?|[A-Za-z]{3})\1\d{1,4}([ T].*)?|\d\d?:\d\d(:[\d.]+)?"
_OCCASIONS = "t|ts|day|week|month|year|wave|period|round|layer|relation|.*(time|date|timestamp)"
# Years, dates written as 20240131, and Unix times in seconds or milliseconds since 1980.
_TIME_RANGES = [(1800, 2100), (1800_00_00, 2100_00_00), (3e8, 4e9), (3e11, 4e12)]


@dataclass
class Table:
    """The columns of `rows` are numbered by their place in the source. `names` are its header."""

    rows: pd.DataFrame
    names: dict[int, Hashable] | None
    notes: list[str] = field(default_factory=list)
    separator: str | None = None
    quotes_all_text: bool = False

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        places = pd.RangeIndex(frame.shape[1])
        # That is how pandas names a column without a heading.
        names = ["" if str(x).startswith("Unnamed: ") else x for x in frame.columns]
        header = None if frame.columns.equals(places) else dict(enumerate(names))
        return cls(frame.set_axis(places, axis=1), header)

    def probe(self, rows: int = PROBED_ROWS) -> np.ndarray:
        """The first rows, below the header if that has been found."""
        return self.rows.iloc[:rows].to_numpy(dtype=object)

    def with_header(self) -> Self:
        """The first row becomes the names."""
        names = self.probe(1)[0]
        return replace(
            self, rows=self.rows.iloc[1:], names=dict(zip(self.rows, names, strict=True))
        )

    @cached_property
    def columns(self) -> dict[int, "Column"]:
        return {k: Column(k, (self.names or {}).get(k, ""), x) for k, x in self.rows.items()}

    def column(self, wanted: Any, option: str) -> "Column":
        """By name, or by place among all of the source's columns, the empty ones too."""
        names = [(self.names or {}).get(k, k) for k in range(max(self.columns) + 1)]
        if (place := place_of(wanted, names, option)) not in self.columns:
            raise ValueError(f"The column {wanted!r} is empty; correct `{option}`.")
        return self.columns[place]


@dataclass(eq=False)
class Column:
    """Work on a column is done once for each of its distinct `values`, which `codes` index."""

    place: int
    name: Hashable
    cells: pd.Series

    @cached_property
    def _factorised(self) -> tuple[np.ndarray, pd.Index]:
        if not isinstance(self.cells.dtype, pd.CategoricalDtype) or self.cells.hasnans:
            codes, values = pd.factorize(self.cells, use_na_sentinel=False)
            return codes.astype(np.int32), values
        codes, values = self.cells.cat.codes.to_numpy(), self.cells.cat.categories
        used = np.zeros(len(values), dtype=bool)
        used[codes] = True
        return (used.cumsum(dtype=np.int32) - 1)[codes], values[used]

    @property
    def codes(self) -> np.ndarray:
        return self._factorised[0]

    @property
    def values(self) -> pd.Index:
        return self._factorised[1]

    @property
    def option(self) -> str:
        """How an option names this column."""
        return f'"{self.name}"' if isinstance(self.name, str) and self.name else str(self.place)

    @cached_property
    def sample(self) -> np.ndarray:
        """Evenly spaced cells, as text."""
        codes = self.codes[:: 1 + len(self.codes) // _SAMPLED_ROWS]
        return as_text(self.values[codes]).str.replace(r"\.0$", "", regex=True).to_numpy(object)

    @cached_property
    def labels(self) -> set[str]:
        return set(self.sample) - {"", *UNOBSERVED}

    @cached_property
    def is_numeric(self) -> bool:
        """Whether most cells are numbers, or true and false."""
        cells = [x for x in self.sample[:PROBED_ROWS] if x not in ("", *UNOBSERVED)]
        return 2 * sum(map(is_value, cells)) > len(cells)

    @cached_property
    def plain_numbers(self) -> np.ndarray:
        """Enough to judge the column by: those of the sampled values that are plain numbers."""
        return pd.to_numeric(pd.Series(list(self.labels)), errors="coerce").dropna().to_numpy(float)

    @property
    def has_blanks(self) -> bool:
        return bool(self.values.hasnans or "" in self.values)

    @property
    def counts_rows(self) -> bool:
        """Whether the cells are 0, 1, 2, ... or 1, 2, 3, ..."""
        first = self.cells.iloc[:PROBED_ROWS].astype(str).tolist()
        counting = ([str(k + base) for k in range(len(first))] for base in (0, 1))
        return len(first) > 2 and first in counting

    @property
    def says_when(self) -> bool:
        """Whether its name or its dates show that the column gives each row's time or layer."""
        dates = [re.fullmatch(_DATE, x) for x in self.sample[:PROBED_ROWS]]
        return bool(re.fullmatch(_OCCASIONS, plain(self.name))) or (bool(dates) and all(dates))

    @property
    def may_say_when(self) -> bool:
        x = self.plain_numbers
        in_range = any(((low <= x) & (x <= high)).all() for low, high in _TIME_RANGES)
        return self.says_when or (len(x) > 0 and in_range)

    def numbers(self, options: Options, remedy: str = "") -> np.ndarray:
        """The distinct values as numbers."""
        return read_numbers(self.values, options, f"the column {self.option}", remedy)
