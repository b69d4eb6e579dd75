"""The labels that a table's cells stand for."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayeslpm.data.reading.numbers import UNOBSERVED, as_text
from bayeslpm.data.reading.options import Options
from bayeslpm.data.reading.table import Column, factorise

NOBODY = -1
_INTEGER = r"0|-?[1-9][0-9]{0,17}"
# How pandas writes an id from a column with gaps, and how R writes a round one.
_RESPELLED_INTEGER = r"-?[0-9]+\.0+|[1-9](?:\.[0-9]+)?e\+[01][0-9]"
# What surveys write for a partner who was not named.
_CODE = r"-\d\d?\d?|[-–—.?]"
# A spreadsheet's errors, and its display of a long id, which has lost digits.
_SPOILED = r"#[A-Z/0]+[!?]|#N/A|[1-9][.,][0-9]+E\+[0-9]+"


def encode(columns: Sequence[Column], absent: Iterable[str]) -> tuple[list[Hashable], np.ndarray]:
    """The labels in order of appearance, and each (row, column)'s number among them, or NOBODY."""
    first, *rest = values = [_whole(column.values) for column in columns]
    if len({x.dtype for x in values}) > 1:
        first, *rest = (x.astype(object) for x in values)
    numbers, labels = factorise(first.append(rest))
    present = ~(labels.isna() | np.asarray(as_text(labels).isin(list(absent))))
    respelled, labels = _unified(labels[present])
    numbers = np.append(respelled, NOBODY)[np.where(present, present.cumsum() - 1, NOBODY)][numbers]
    by_column = np.split(numbers, np.cumsum([len(x) for x in values])[:-1])
    first_seen = np.full(len(labels) + 1, np.inf)
    backwards = np.arange(len(columns[0].codes), dtype=np.int32)[::-1]
    for k, (column, own) in enumerate(zip(columns, by_column, strict=True)):
        rows = np.empty(len(own), dtype=np.int32)
        rows[column.codes[::-1]] = backwards  # The last assignment stands.
        np.minimum.at(first_seen, own, rows + k / len(columns))
    order = np.argsort(first_seen[:-1])
    ranks = np.full(len(labels) + 1, NOBODY, dtype=np.int32)
    ranks[order] = np.arange(len(order))
    codes = [ranks[own][column.codes] for column, own in zip(columns, by_column, strict=True)]
    return labels[order].tolist(), np.column_stack(codes)


def _whole(values: pd.Index) -> pd.Index:
    """Integers that pandas made floats, to hold a NaN among them, are integers again."""
    whole = values.dtype.kind == "f" and (values.dropna() % 1 == 0).all()
    return values.astype("Int64") if whole or values.dtype.kind == "i" else values


def _unified(labels: pd.Index) -> tuple[np.ndarray, pd.Index]:
    """One spelling for labels that are the same integer or text. Returns what `factorise` does."""
    if labels.inferred_type == "string":
        text = as_text(labels)
        odd = text[~text.str.fullmatch(_INTEGER)]
        if len(spoiled := odd[odd.str.fullmatch(_SPOILED)]):
            raise ValueError(
                f"The label {spoiled.iloc[0]!r} is a spreadsheet's error or rounding; correct it. "
                f'If it stands for nobody, pass missing_values=["{spoiled.iloc[0]}"].'
            )
        if 0 < len(odd) < len(text) and odd.str.fullmatch(_RESPELLED_INTEGER).all():
            text[odd.index] = [f"{float(x):.0f}" if "e" in x else x.partition(".")[0] for x in odd]
            return factorise(pd.Index(text))
        if not pc.all(pc.string_is_ascii(pa.array(text.array))).as_py():
            # No eye tells these apart: how an accent is stored, or which space was typed.
            seen = as_text(pc.utf8_normalize(pa.array(text.array), "NFC")).str.replace("\xa0", " ")
            return factorise(pd.Index(text.groupby(seen).transform("first")))
    if labels.inferred_type == "mixed-integer":  # One column may hold 7 and the other "7".
        return factorise(pd.Index(labels.to_series().groupby(labels.map(str)).transform("first")))
    return np.arange(len(labels)), labels


def markers_of_nobody(
    source: Column, target: Column, quotes_all_text: bool, has_weights: bool, options: Options
) -> list[str]:
    """What stands for a partner who was not named. NA may also be a node, as Namibia is."""
    if options.missing_values is not None:
        # Where there are weights, a code such as 9 is one of those, and node 9 is a node.
        return [x for x in options.codes if not (has_weights and re.fullmatch(r"-?[\d.]+", x))]
    codes = as_text(target.values).str.fullmatch(_CODE)
    if codes.any() and not as_text(source.values).str.fullmatch(_CODE).any():
        _ask_about(str(target.values[codes.to_numpy(bool)][0]))
    found = [x for end in (source, target) for x in end.cells(end.holds(UNOBSERVED))]
    if not found or quotes_all_text or (source.is_numeric and target.is_numeric):
        return list(set(found))
    for marker, count in Counter(found).items():
        if count > 1 and not source.holds([marker]).any():
            _ask_about(marker)
    return []


def _ask_about(marker: str) -> None:
    raise ValueError(
        f"{marker!r} may be a node, or may mean that nobody was named. Pass "
        f'missing_values=["{marker}"] for nobody, or missing_values=[] for a node.'
    )


def are_integers(labels: Iterable[str]) -> bool:
    return bool(as_text(list(labels)).str.fullmatch(_INTEGER).all())


def note_look_alikes(labels: Iterable[Hashable]) -> list[str]:
    """A note if two labels may be one node typed in two ways, or if one may be no node."""
    text = as_text([x for x in labels if isinstance(x, str)])
    if len(markers := text[text.isin(UNOBSERVED)]):
        return [f"Read {markers.iloc[0]!r} as a node; `missing_values` would make it nobody."]
    words = text[~text.str.contains(r"^[-\d]")]
    if len(words) == 1 and len(text) > 4:
        return [f"Kept {words.iloc[0]!r}, the only word among numbers."]
    keys = as_text(pc.utf8_normalize(pa.array(text.array), "NFKC")).str.lower()
    keys = keys.str.replace(r"^[0#]+|\.0?$| ", "", regex=True)
    if keys.equals(text) or not (twins := keys[keys.duplicated()]).size:
        return []
    first, second, *_ = sorted(text[keys == twins.iloc[0]])
    return [f"Kept {first!r} and {second!r} apart, though they may be the same."]
