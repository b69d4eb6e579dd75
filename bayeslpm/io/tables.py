"""What a table of strings means: an edge list, an adjacency matrix or a node table."""

import re

import numpy as np
import pandas as pd

from bayeslpm.io import ties as sources
from bayeslpm.io.cells import (
    PROBED_LINES,
    UNOBSERVED,
    Cells,
    is_number,
    is_value,
    names_both_ends,
    split,
)
from bayeslpm.io.ties import NODE_NAMES, SOURCE_NAMES, TARGET_NAMES, Ties, Weight, find_column

_NO_TIE = ("0", "0.0", "", "FALSE", "False", *UNOBSERVED)
_EITHER_LAYOUT = (
    'The table could be a matrix or an edge list. Pass layout="matrix" or layout="edges".'
)


def read_ties(
    text: str,
    layout: str | None,
    header: bool | None,
    separator: str | None,
    weight: Weight,
    two_mode: bool,
) -> Ties:
    """The ties, with labels as strings. A pair that is marked as unobserved has weight NaN."""
    if re.match(r"\S+ \S+ \{", text):  # networkx writes each edge's attributes as a dictionary.
        text = re.sub(r"\{(?:.*'weight': ([^,}]+))?.*\}", lambda found: found[1] or "1", text)
    cells = split(text, separator)
    if cells.rows.shape[1] < 2:
        raise ValueError("The rows have one column, and a tie needs two; set `separator`.")
    if (layout or _find_layout(cells.rows, two_mode)) == "matrix":
        ties = _matrix(cells, header, two_mode)
    else:
        ties = _edge_list(cells, header, weight)
    if stated := re.match(r"\s*%\s*(sym|asym)\b", text):  # KONECT's first line.
        ties.directed = stated[1] == "asym"
    ties.notes[:0] = cells.notes
    return ties


def _find_layout(rows: pd.DataFrame, two_mode: bool) -> str:
    (height, width), top = rows.shape, list(rows.iloc[0])
    inner = rows.iloc[1:PROBED_LINES, 1:].to_numpy().ravel()
    if names_both_ends(top) or not all(map(is_value, pd.unique(inner))):
        return "edges"
    if width > 3 and set(top[1:]) == set(rows.iloc[1:, 0]) and height == width:
        return "matrix"
    if two_mode and width > 2:
        if width > 3 or top[0] == "":
            return "matrix"
        if set(inner) <= {"0", "1"}:
            raise ValueError(_EITHER_LAYOUT)
    if top[0] == "" and height == width:
        return "matrix"
    if height - width in (0, 1):
        hollow = all(x in _NO_TIE for x in np.diag(rows.iloc[height - width :])[1:])
        if width > 5 or (width > 3 and hollow):
            return "matrix"
        if hollow and (width > 2 or rows.iat[height - width, 0] in _NO_TIE):
            raise ValueError(_EITHER_LAYOUT)
    if width > 3 and (top[0] == "" or width > 5 or set(inner) <= {"0", "1"}):
        raise ValueError(
            f"The table has {height} rows and {width} columns: not a square matrix, and wide for "
            'an edge list. Pass layout="edges", or bipartite=True for a two-mode matrix.'
        )
    return "edges"


def _matrix(cells: Cells, header: bool | None, two_mode: bool) -> Ties:
    rows = cells.rows
    top, left = list(rows.iloc[0]), list(rows.iloc[:, 0])
    distinct = [len(set(x)) == len(x) > 2 for x in (top, left)]
    cornered = all(distinct) and (top[0] == "" or set(top[1:]) == set(left[1:]))
    # Under a worded heading, distinct numbers are labels too, as in "id,a,b" over "101,1,0".
    numbered = two_mode and not is_value(top[0]) and distinct[1] and not set(left[1:]) <= {"0", "1"}
    if header is None:
        header = cornered or not is_value(top[-1]) or (len(left) == len(top) + 1 and not two_mode)
    has_names = not is_value(left[-1]) or (header and (cornered or numbered))
    body = rows.iloc[int(header) :, int(has_names) :]
    columns, names = top[int(has_names) :] * header, left[int(header) :] * has_names
    blank = (body == "").to_numpy() & ((np.eye(*body.shape) == 0) | two_mode)
    if blank.any():
        row, column = np.argwhere(blank)[0] + 1
        raise ValueError(
            f"Row {row}, column {column} of the matrix is empty. Write 0 for no tie, or NA."
        )
    values = cells.numbers(pd.Series(body.to_numpy().ravel()), "the matrix")
    matrix = values.to_numpy().reshape(body.shape)
    counted = [str(k) for k in range(sum(body.shape))]
    if two_mode:
        first, second = names or counted[: len(body)], columns or counted[len(body) :]
        return sources.from_two_mode(matrix, [*first], [*second])
    # R writes the columns that belong to rows 1, 2, ... as V1, V2, ... or X1, X2, ...
    if names and columns and not all(re.fullmatch(r"[VX]\d+", x) for x in columns):
        if odd := sorted(set(names) ^ set(columns)):
            raise ValueError(
                f"The label {odd[0]!r} heads a row or a column of the matrix, but not both. "
                "Correct it, or pass bipartite=True for a two-mode matrix."
            )
        matrix = matrix[:, [columns.index(name) for name in names]]
    return sources.from_matrix(matrix, [*(names or columns or counted[: len(body)])])


def _has_header(rows: pd.DataFrame) -> bool:
    first, rest = list(rows.iloc[0]), rows.iloc[1:PROBED_LINES]
    if names_both_ends(first):
        return True
    numeric = [column.map(is_number).all() for _, column in rest.items()]
    if rest.empty or rows.iloc[1:, :2].isin(first[:2]).any(axis=None):
        return False
    if first[:2] == ["0", "1"] and not any(numeric[:2]):  # pandas' default names.
        return True
    if any(x and not is_value(cell) for cell, x in zip(first, numeric, strict=True)):
        return True
    if any(numeric) or all(map(is_number, first[:2])):
        return False
    raise ValueError(
        f"The first row, {first}, could be a header or a tie. Pass header=True or False."
    )


def _column_names(row: pd.Series) -> list[str]:
    return [name.lstrip("#").strip() or f"column {k + 1}" for k, name in enumerate(row)]


def _edge_list(cells: Cells, header: bool | None, weight: Weight) -> Ties:
    rows = cells.rows
    if _has_header(rows) if header is None else header:
        names = _column_names(rows.iloc[0])
        rows = rows[(rows != list(rows.iloc[0])).any(axis=1)]  # Joined files repeat the header.
    else:
        names = ["source", "target", *(f"column {k + 1}" for k in range(2, rows.shape[1]))]
        if len(names) > 2 and rows[2].head(PROBED_LINES).map(is_number).any():
            names[2] = "weight"
    if len(set(names)) < len(names):
        raise ValueError(f"The header {names} repeats a name; rename a column.")
    frame = rows.set_axis(names, axis=1)
    if isinstance(weight, str):
        weight = find_column(names, (weight.lower(),)) or weight
    column = sources.weight_column(frame, weight)
    if names_both_ends(names):
        source, target = find_column(names, SOURCE_NAMES), find_column(names, TARGET_NAMES)
    else:
        others = [
            x for x in names if x != column and x.lower() not in ("column 1", "id", "edge_id")
        ]
        source, target = (others if len(others) > 1 else names)[:2]
    if column is not None:
        if (frame[column] == "").any():
            pair = tuple(frame.loc[frame[column] == "", [source, target]].iloc[0])
            raise ValueError(
                f"The pair {pair} has no {column!r}. Fill it in, or pass weight=False."
            )
        frame[column] = cells.numbers(frame[column], f"the column {column!r}")
    frame[[source, target]] = frame[[source, target]].replace("", None)
    ties = sources.from_edge_list(frame, source, target, weight)
    if (kind := find_column(names, ("type",))) is not None:  # Gephi's column.
        stated = "/".join(frame[kind].str.lower().unique())
        ties.directed = {"directed": True, "undirected": False}.get(stated)
    return ties


def read_nodes(text: str, labels: set[str]) -> pd.DataFrame:
    """A node table, indexed by the column that holds the network's `labels`."""
    listed = labels <= {line.strip().strip('"') for line in text.split("\n")}
    # A plain list must not be split at the spaces or commas in its names.
    cells = split(text, "\x1f" if listed else None)
    rows = cells.rows
    named = [k for k, row in rows.head(6).iterrows() if find_column(row, NODE_NAMES) is not None]
    if named and not rows.loc[: named[0]].isin(labels).any(axis=None):
        rows = rows.loc[named[0] :]
    key = _label_column(rows, labels)
    first = rows[key].iloc[0]
    if first in labels or is_number(first):
        names = [f"column {k + 1}" for k in rows]
    elif rows.shape[1] == 1 and not named:
        raise ValueError(
            f'In the node list, {first!r} could be a header or an isolate. Head it "id".'
        )
    else:
        names, rows = _column_names(rows.iloc[0]), rows.iloc[1:]
    columns = {name: _attribute(cells, rows[k], name) for k, name in enumerate(names) if k != key}
    return pd.DataFrame(columns, index=rows.index).set_axis(pd.Index(rows[key], name="node"))


def _label_column(rows: pd.DataFrame, labels: set[str]) -> int:
    """The one with most labels; then one with a name such as "id"; then not bare row numbers."""
    preferred = find_column(rows.iloc[0], NODE_NAMES)
    merits = {
        k: (len(labels & set(column)), column.iloc[0] == preferred, column.iloc[0] != "")
        for k, column in rows.items()
    }
    best, *equals = [k for k, merit in merits.items() if merit == max(merits.values())]
    if merits[best][0] and any((rows[k] != rows[best]).iloc[1:].any() for k in equals):
        raise ValueError(
            'Several columns of the node table hold the labels. Head the right one "id".'
        )
    return best


def _attribute(cells: Cells, column: pd.Series, name: str) -> pd.Series:
    """Numbers where every value is one, unless a leading zero shows that they are codes."""
    known = column[~column.isin(["", *UNOBSERVED])]
    if known.empty or not known.map(is_number).all() or known.str.match(r"0\d").any():
        return known.reindex(column.index)
    numbers = cells.numbers(column, f"the column {name!r}")
    whole = (numbers % 1 == 0).all() and numbers.abs().max() < 2**53
    return numbers.astype(np.int64) if whole else numbers
