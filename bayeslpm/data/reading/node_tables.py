"""A table of nodes and their attributes, joined to the network by label."""

import re
from collections.abc import Collection, Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayeslpm.data.reading.cells import split
from bayeslpm.data.reading.matrices import is_total
from bayeslpm.data.reading.numbers import UNOBSERVED, is_number, number_share, read_numbers
from bayeslpm.data.reading.options import NODE_NAMES, Options, find_column


def from_text(data: bytes, labels: set[str], options: Options) -> pd.DataFrame:
    """Indexed by the column that holds the network's `labels`."""
    listed = labels <= {line.strip().strip('"') for line in data.decode().split("\n")}
    # A plain list must not be split at the spaces or commas in its names.
    table = split(data, "\x1f" if listed else options.separator)
    rows, options = (
        pd.DataFrame(table.cells(), dtype=object),
        replace(options, separator=table.separator),
    )
    named = [k for k, row in rows.head(6).iterrows() if find_column(row, NODE_NAMES) is not None]
    if named and not rows.loc[: named[0]].isin(labels).any(axis=None):
        rows = rows.loc[named[0] :]
    key = _label_column(rows, labels)
    first, names = rows[key].iloc[0], [f"column {k + 1}" for k in range(rows.shape[1])]
    if rows.shape[1] == 1 and not (named or first in labels or is_number(first)):
        raise ValueError(
            f'In the node list, {first!r} could be a header or an isolate. Head it "id".'
        )
    if not (first in labels or is_number(first)):
        names = [x.lstrip("#").strip() or y for x, y in zip(rows.iloc[0], names, strict=True)]
        rows = rows[(rows != rows.iloc[0]).any(axis=1)]
    if len(set(names)) < len(names):
        raise ValueError(f"The node table's header {names} repeats a name; rename a column.")
    if len(rows) and is_total(last := rows[key].iloc[-1]) and last not in labels:
        rows = rows.iloc[:-1]
    if len(unnamed := rows[rows[key] == ""]):
        raise ValueError(f"The node {list(unnamed.iloc[0])} has no label; fill it in or delete it.")
    columns = {
        x: _attribute(rows[k], x, options) for k, x in zip(rows, names, strict=True) if k != key
    }
    return pd.DataFrame(columns, index=rows.index).set_axis(pd.Index(rows[key], name="node"))


def _label_column(rows: pd.DataFrame, labels: set[str]) -> int:
    """The one with most labels, which count double in a headed column of distinct values;
    then one with a name such as "id"; then not bare row numbers."""
    preferred = find_column(rows.iloc[0], NODE_NAMES)
    merits = {
        k: (
            len(labels & set(column)) * (1 + (column.iloc[0] != "" and column.is_unique)),
            column.iloc[0] == preferred,
            column.iloc[0] != "",
        )
        for k, column in rows.items()
    }
    best, *equals = [k for k, merit in merits.items() if merit == max(merits.values())]
    if merits[best][0] and any((rows[k] != rows[best]).iloc[1:].any() for k in equals):
        raise ValueError(
            'Several columns of the node table hold the labels. Head the right one "id".'
        )
    return best


def _attribute(column: pd.Series, name: str, options: Options) -> pd.Series:
    """Numbers where every value is one, unless a leading zero shows that they are codes."""
    # A tie's code of 9 says nothing about an age of 9.
    options = replace(options, missing_values=[x for x in options.codes if not is_number(x)])
    known = column[~column.isin(["", *UNOBSERVED, *options.codes])]
    if number_share(known) < 1 or any(re.match(r"0\d", x) for x in known.unique()):
        return known.reindex(column.index).infer_objects()
    numbers = pd.Series(read_numbers(column, options, f"the attribute {name!r}"), column.index)
    whole = (numbers % 1 == 0).all() and numbers.abs().max() < 2**53
    return numbers.astype(np.int64) if whole else numbers


def from_object(nodes: Any, labels: Collection[Hashable]) -> pd.DataFrame:
    """A list of labels, or a DataFrame that has them as its index or in a column."""
    if not isinstance(nodes, pd.DataFrame):
        return pd.DataFrame(index=pd.Index(list(nodes), dtype=object, tupleize_cols=False))
    if nodes.index.name is not None or not pd.api.types.is_integer_dtype(nodes.index):
        return nodes
    named, wanted = find_column(nodes.columns, NODE_NAMES), set(labels)
    if named is not None and wanted <= set(nodes[named]):
        return nodes.set_index(named)
    holding = [x for x in nodes if wanted and wanted <= set(nodes[x]) and nodes[x].is_unique]
    if wanted <= set(nodes.index):
        if rivals := [x for x in holding if (nodes[x] != nodes.index).any()]:
            raise ValueError(
                f"The node table's row numbers and its column {rivals[0]!r} both hold the labels. "
                f'Pass nodes.set_index({rivals[0]!r}), or nodes.rename_axis("node").'
            )
        return nodes
    key = holding[0] if len(holding) == 1 else named
    return nodes if key is None else nodes.set_index(key)
