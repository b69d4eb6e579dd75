"""A table of cells, from a file or a DataFrame, and what its columns look like."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayeslpm.data.reading.numbers import UNOBSERVED, as_text, is_value, read_numbers
from bayeslpm.data.reading.options import Options, place_of, plain

PROBED_ROWS = 200
_SAMPLED_ROWS = 50_000
_DATE = r"\d{1,4}([-/.])(\d\d?|[A-Za-z]{3})\1\d{1,4}([ T].*)?|\d\d?:\d\d(:[\d.]+)?"
_OCCASIONS = "t|ts|day|week|month|year|wave|period|round|layer|(date)?time|date|timestamp"
_OCCASION_WORDS = r"(?i:relation|.*[ _.-](time|date|timestamp))|.*[a-z](Time|Date|Timestamp)"
# Years, dates written as 20240131, and Unix times in seconds or milliseconds since 1980.
_TIME_RANGES = [(1800, 2100), (1800_00_00, 2100_00_00), (3e8, 4e9), (3e11, 4e12)]


def factorise(cells: pd.Index | pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, pd.Index]:
    """Each cell's number among the distinct values, and those, NaN included."""
    if isinstance(cells, pd.Index):
        if not isinstance(cells.array, pd.arrays.ArrowStringArray) or cells.hasnans:
            codes, values = pd.factorize(cells, use_na_sentinel=False)
            return codes.astype(np.int32), values
        cells = pa.array(cells.array)
    if _are_small_integers(cells):  # As in most long lists. They need no hashing.
        codes, numbers = _used(np.asarray(cells.cast(pa.int32())))
        return codes, pd.Index(as_text(pa.array(numbers).cast(pa.string())))
    encoded = pc.dictionary_encode(cells)
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    return encoded.indices.to_numpy(), pd.Index(as_text(encoded.dictionary))


def _are_small_integers(text: pa.Array | pa.ChunkedArray) -> bool:
    """Whether they have no leading zeros, and a table with a place for each is about as long."""
    if not pc.all(pc.ascii_is_decimal(text)).as_py():
        return False
    lengths = pc.binary_length(text)
    padded = pc.any(pc.and_(pc.starts_with(text, "0"), pc.greater(lengths, 1))).as_py()
    return not padded and 10 ** pc.max(lengths).as_py() <= min(10 * len(text), 10**9)


def _used(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Small numbers, renumbered without gaps; and which of them occur."""
    used = np.zeros(numbers.max(initial=0) + 1, dtype=bool)
    used[numbers] = True
    return numbers.astype(np.int32, copy=False) if used.all() else (
        used.cumsum(dtype=np.int32) - 1
    )[numbers], np.flatnonzero(used)


@dataclass(eq=False)
class Column:
    """Work on a column is done once for each of its distinct `values`, which `codes` index."""

    place: int
    codes: np.ndarray
    values: pd.Index
    name: Hashable = ""

    def cells(self, rows: Any = slice(None)) -> np.ndarray:
        codes = self.codes[rows]
        few = len(codes) < len(self.values)
        return self.values[codes].to_numpy(object) if few else self.values.to_numpy(object)[codes]

    def rows(self, kept: Any) -> Self:
        codes, used = _used(self.codes[kept])
        return replace(self, codes=codes, values=self.values[used])

    def holds(self, texts: Iterable[str]) -> np.ndarray:
        """Whether each row's cell is one of `texts`."""
        found = np.asarray(as_text(self.values).isin(list(texts)) & ~self.values.isna())
        return found[self.codes] if found.any() else np.zeros(len(self.codes), dtype=bool)

    @property
    def option(self) -> str:
        """How an option names this column."""
        return f'"{self.name}"' if isinstance(self.name, str) and self.name else str(self.place)

    @cached_property
    def head(self) -> list[str]:
        return list(as_text(self.cells(slice(PROBED_ROWS))))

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
        cells = [x for x in self.head if x not in ("", *UNOBSERVED)]
        return 2 * sum(map(is_value, cells)) > len(cells)

    @cached_property
    def plain_numbers(self) -> np.ndarray:
        """Enough to judge the column by: those of the sampled values that are plain numbers."""
        return pd.to_numeric(pd.Series(list(self.labels)), errors="coerce").dropna().to_numpy(float)

    @property
    def has_blanks(self) -> bool:
        return bool(self.values.hasnans or self.holds([""]).any())

    @property
    def counts_rows(self) -> bool:
        """Whether the cells are 0, 1, 2, ... or 1, 2, 3, ..."""
        counting = ([str(k + base) for k in range(len(self.head))] for base in (0, 1))
        return len(self.head) > 2 and self.head in counting

    @property
    def says_when(self) -> bool:
        """Whether its name or its dates show that the column gives each row's time or layer."""
        dated = bool(self.head) and all(re.fullmatch(_DATE, x) for x in self.head)
        named = re.fullmatch(_OCCASION_WORDS, str(self.name))
        return dated or self.counts_occasions or bool(named)

    @property
    def counts_occasions(self) -> bool:
        """Whether its name leaves no doubt of that, so that a zero in it is no absent tie."""
        return bool(re.fullmatch(_OCCASIONS, plain(self.name)))

    @property
    def may_say_when(self) -> bool:
        x = self.plain_numbers
        in_range = any(((low <= x) & (x <= high)).all() for low, high in _TIME_RANGES)
        return self.says_when or (len(x) > 0 and in_range)

    def numbers(self, options: Options, remedy: str = "") -> np.ndarray:
        """Each row's number."""
        return read_numbers(self.values, options, f"the column {self.option}", remedy)[self.codes]


@dataclass
class Table:
    """With `has_header`, its columns have names. Wholly empty columns are left out."""

    columns: list[Column]
    has_header: bool = False
    notes: list[str] = field(default_factory=list)
    separator: str | None = None
    quotes_all_text: bool = False

    def __len__(self) -> int:
        return len(self.columns[0].codes)

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        names, columns = header_of(frame), []
        for k, (_, cells) in enumerate(frame.items()):
            if cells.dtype == object and not cells.map(pd.api.types.is_hashable).all():
                cells = cells.map(
                    lambda x: (
                        ";".join(map(str, x)) if np.iterable(x) and not isinstance(x, str) else x
                    )
                )
            codes, values = factorise(pd.Index(cells, tupleize_cols=False))
            values = (
                pd.Index(np.asarray(values), tupleize_cols=False)
                if cells.dtype == "category"
                else values
            )
            columns.append(Column(k, codes, values, names[k] if names else ""))
        return cls(columns, has_header=bool(names))

    def cells(self, rows: Any = slice(None)) -> np.ndarray:
        return np.column_stack([column.cells(rows) for column in self.columns])

    def row(self, number: int) -> list[Any]:
        return self.cells([number])[0].tolist()

    def rows(self, kept: Any) -> Self:
        return replace(self, columns=[x.rows(kept) for x in self.columns]).without_empty_columns()

    def without_empty_columns(self) -> Self:
        filled = [x for x in self.columns if x.name != "" or list(x.values[:2]) != [""]]
        return replace(self, columns=filled or self.columns)

    def repeats_first_row(self) -> np.ndarray:
        """The first row, and any copies of it if it has words: joined files repeat their header."""
        repeats = np.logical_and.reduce([x.codes == x.codes[0] for x in self.columns])
        repeats[1:] &= not any(map(is_value, filter(None, self.row(0))))
        return repeats

    def with_header(self) -> Self:
        """The first row becomes the names."""
        named = [replace(x, name=name) for x, name in zip(self.columns, self.row(0), strict=True)]
        repeats = self.repeats_first_row()
        kept = ~repeats if repeats[1:].any() else slice(1, None)
        return replace(self, columns=named, has_header=True).rows(kept)

    def column(self, wanted: Any, option: str) -> Column:
        """By name, or by place among all of the source's columns, the empty ones too."""
        by_place = {column.place: column for column in self.columns}
        names = [by_place[k].name or k if k in by_place else k for k in range(max(by_place) + 1)]
        if (place := place_of(wanted, names, option)) not in by_place:
            raise ValueError(f"The column {wanted!r} is empty; correct `{option}`.")
        return by_place[place]


def header_of(frame: pd.DataFrame) -> list[Hashable]:
    """The columns' names, without those that pandas made up."""
    if frame.columns.equals(pd.RangeIndex(frame.shape[1])):
        return []
    return ["" if str(name).startswith("Unnamed: ") else name for name in frame.columns]
