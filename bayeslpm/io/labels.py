"""The labels that a table's cells stand for."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import pandas as pd

from bayeslpm.io.numbers import UNOBSERVED, as_text
from bayeslpm.io.options import Options
from bayeslpm.io.table import Column

NOBODY = -1
_INTEGER = r"0|-?[1-9][0-9]{0,17}"
# How pandas writes an id from a column with gaps, and how R writes a round one.
_RESPELLED_INTEGER = r"-?[0-9]+\.0+|[1-9](?:\.[0-9]+)?e\+[01][0-9]"
# A spreadsheet's errors, and its display of a long id, which has lost digits.
_SPOILED = r"#[A-Z/0]+[!?]|#N/A|[1-9][.,][0-9]+E\+[0-9]+"


def encode(columns: Sequence[Column], absent: Iterable[str]) -> tuple[list[Hashable], np.ndarray]:
    """The labels in order of appearance, and each (row, column)'s number among them, or NOBODY."""
    values = [_whole(column.values) for column in columns]
    joined = values[0].append(values[1:]) if len({x.dtype for x in values}) == 1 else None
    joined = (
        pd.Index([x for part in values for x in part], dtype=object, tupleize_cols=False)
        if joined is None
        else joined
    )
    joined = joined.where(~np.asarray(as_text(joined).isin(list(absent))))
    numbers, labels = pd.factorize(_unified(joined))
    ends = np.cumsum([len(x) for x in values])
    first_seen, codes = np.full(len(labels) + 1, np.iinfo(np.int64).max), []
    for k, (column, own) in enumerate(zip(columns, np.split(numbers, ends), strict=False)):
        codes.append(own.astype(np.int32)[column.codes])
        np.minimum.at(
            first_seen, codes[-1], np.arange(k, len(columns) * len(column.codes), len(columns))
        )
    order = np.argsort(first_seen[:-1])
    ranks = np.append(np.argsort(order), NOBODY).astype(np.int32)
    return labels[order].tolist(), np.column_stack([ranks[x] for x in codes])


def _whole(values: pd.Index) -> pd.Index:
    """Integers that pandas made floats, to hold a NaN among them, are integers again."""
    whole = values.dtype.kind == "f" and (values.dropna() % 1 == 0).all()
    return values.astype("Int64") if whole or values.dtype.kind == "i" else values


def _unified(labels: pd.Index) -> pd.Index:
    """One spelling for each integer, if all labels are integers."""
    if labels.inferred_type != "string":
        return labels
    text = as_text(labels).where(~labels.isna(), "0")
    if len(spoiled := text[text.str.fullmatch(_SPOILED)]):
        raise ValueError(
            f"The label {spoiled.iloc[0]!r} is a spreadsheet's error or rounding; correct it. If "
            f'it stands for nobody, pass missing_values=["{spoiled.iloc[0]}"].'
        )
    others = ~text.str.fullmatch(_INTEGER).to_numpy(bool)
    if (
        not 0 < others.sum() < labels.notna().sum()
        or not text[others].str.fullmatch(_RESPELLED_INTEGER).all()
    ):
        return labels
    text[others] = [f"{float(x):.0f}" if "e" in x else x.partition(".")[0] for x in text[others]]
    return pd.Index(text.where(~labels.isna()))


def markers_of_nobody(
    source: Column, target: Column, quotes_all_text: bool, has_weights: bool, options: Options
) -> list[str]:
    """What stands for a partner who was not named. NA may also be a node, as Namibia is."""
    if options.missing_values is not None:
        # Where there are weights, a code such as 9 is one of those, and node 9 is a node.
        return [x for x in options.codes if not (has_weights and re.fullmatch(r"-?[\d.]+", x))]
    found = [x for x in UNOBSERVED if x in target.values or x in source.values]
    if not found or quotes_all_text or (source.is_numeric and target.is_numeric):
        return found
    for marker in found:
        if marker not in source.values and (target.cells == marker).sum() > 1:
            raise ValueError(
                f"{marker!r} may be a node, or may mean that nobody was named. Pass "
                f'missing_values=["{marker}"] for nobody, or missing_values=[] for a node.'
            )
    return []


def are_integers(labels: Iterable[str]) -> bool:
    return bool(as_text(list(labels)).str.fullmatch(_INTEGER).all())


def note_look_alikes(labels: Iterable[Hashable]) -> list[str]:
    """A note if two labels may be one node typed in two ways, or if one may be no node."""
    seen: dict[str, str] = {}
    for label in (x for x in labels if isinstance(x, str)):
        if label in UNOBSERVED:
            return [f"Read {label!r} as a node; `missing_values` would make it nobody."]
        key = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).lstrip("0#")
        if (other := seen.setdefault(key.removesuffix(".0"), label)) != label:
            first, second = sorted([other, label])
            return [f"Kept {first!r} and {second!r} apart, though they may be one node."]
    return []
