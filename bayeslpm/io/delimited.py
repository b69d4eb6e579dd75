"""Delimited text, as people save it: edge lists, adjacency matrices and node tables."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayeslpm.io import ties as sources
from bayeslpm.io.ties import NODE_NAMES, SOURCE_NAMES, TARGET_NAMES, Ties, Weight, find_column

# A mark that touches a word, as in "#python", begins a label and not a comment.
_COMMENT = re.compile(r'^[ \t]*"?(?:%|#(?![\w@])).*\n?', re.MULTILINE)
_SEPARATORS = ("\t", ";", ",", "|", " ")
_UNOBSERVED = ("NA", "NaN", "nan", "N/A", "#N/A")
_PROBED_LINES = 200


@dataclass
class Cells:
    """A table of stripped strings, without its comments, title and empty rows."""

    rows: pd.DataFrame
    separator: str
    notes: list[str]

    def numbers(self, column: pd.Series, what: str) -> pd.Series:
        """The column as numbers, with NaN for empty and unobserved cells."""
        column = column.mask(column.isin([*_UNOBSERVED, ""]))
        if self.separator != "," and column.str.contains(",").any():
            commas = column[column.str.contains(",", na=False)]
            if commas.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all():
                raise ValueError(
                    f"In {what}, {commas.iloc[0]!r} may have a decimal or a thousands comma. "
                    "Save it with a decimal point and no grouping."
                )
            column = column.str.replace(",", ".")
        try:
            return column.astype(np.float64)
        except ValueError as error:
            raise ValueError(f"Expected numbers in {what} ({error}).") from None


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?", cell))


def _fields(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    return [
        x.strip() for x in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    ]


def _find_separator(lines: list[str]) -> str:
    """The first separator that splits most lines."""
    for separator in _SEPARATORS:
        if sum(len(_fields(line, separator)) > 1 for line in lines) > len(lines) / 2:
            return separator
    return ","


def split(text: str, separator: str | None) -> Cells:
    lines = [x for x in _COMMENT.sub("", text).split("\n") if x.strip(' \t,;|"')]
    lines = lines[1:] if lines and lines[0].startswith("sep=") else lines
    if not lines:
        raise ValueError("The file has no rows of data.")
    separator = separator or _find_separator(lines[-_PROBED_LINES:])
    head = [_fields(line, separator) for line in lines[:_PROBED_LINES]]
    width = Counter(len(_fields(x, separator)) for x in lines[:-_PROBED_LINES:-1]).most_common(1)[
        0
    ][0]
    title = _title_rows(head, width)
    notes = [f"Skipped {title} title rows, beginning {lines[0][:40]!r}."] if title else []
    body = lines[title:]
    if len(head[title]) == width - 1 >= 2 and len(body) == width:  # R omits a matrix's corner.
        body[0] = f'""{separator}{body[0]}'
    try:
        rows = pd.read_csv(
            io.StringIO("\n".join(body)),
            sep=r"\s+" if separator == " " else separator,
            header=None,
            names=range(max(width, *map(len, head[title:]))),
            index_col=False,
            dtype=str,
            na_filter=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        raise ValueError(
            f"The rows differ in length ({str(error).strip()}); set `separator`."
        ) from None
    rows = rows.apply(lambda column: column.str.strip())
    rows = rows.loc[:, (rows != "").any()]
    return Cells(rows.set_axis(range(rows.shape[1]), axis=1), separator, notes)


def _names_both_ends(row: list[str]) -> bool:
    row = [x.lstrip("#") for x in row]
    return all(find_column(row, names) is not None for names in (SOURCE_NAMES, TARGET_NAMES))


def _title_rows(head: list[list[str]], width: int) -> int:
    for number, row in enumerate(head[:6]):
        if _names_both_ends(row) and len(row) >= width:
            return number
    for number, row in enumerate(head):
        filled = sum(map(bool, row))
        numeric = filled > 1 and all(map(_is_number, filter(None, row)))
        corner_omitted = len(row) == width - 1 and len(head) - number == min(width, _PROBED_LINES)
        if numeric or (filled >= min(2, width) and (len(row) == width or corner_omitted)):
            return number
    return 0


def read_ties(
    text: str,
    layout: str | None,
    header: bool | None,
    separator: str | None,
    weight: Weight,
    two_mode: bool,
) -> tuple[Ties, list[tuple[str, str]]]:
    """The ties, with labels as strings, and the pairs that are marked as unobserved."""
    cells = split(text, separator)
    if cells.rows.shape[1] < 2:
        raise ValueError("The rows have one column, and a tie needs two; set `separator`.")
    layout = layout or _find_layout(cells.rows, two_mode)
    ties = (
        _matrix(cells, header, two_mode)
        if layout == "matrix"
        else _edge_list(cells, header, weight)
    )
    if stated := re.match(r"\s*%\s*(sym|asym)\b", text):  # KONECT's first line.
        ties.directed = stated[1] == "asym"
    unobserved = [(ties.labels[i], ties.labels[j]) for i, j in ties.pairs[np.isnan(ties.weights)]]
    ties.notes[:0] = cells.notes + [f"Read {len(unobserved)} NA values as missing."] * bool(
        unobserved
    )
    return ties, unobserved  # type: ignore[return-value]


def _find_layout(rows: pd.DataFrame, two_mode: bool) -> str:
    height, width = rows.shape
    if _names_both_ends(list(rows.iloc[0])):
        return "edges"
    cornered = rows.iat[0, 0] == "" and (height == width or (two_mode and width > 3))
    if cornered or (
        height == width and set(rows.iloc[0, 1:]) == set(rows.iloc[1:, 0]) and width > 3
    ):
        return "matrix"
    if height - width in (0, 1):
        inner = rows.iloc[1:, 1:].to_numpy().ravel()
        numeric = all(_is_number(x) or x in ("", *_UNOBSERVED) for x in pd.unique(inner))
        square = rows.iloc[height - width :].to_numpy()
        hollow = all(x in ("0", "0.0", "", *_UNOBSERVED) for x in square.diagonal()[1:])
        if numeric and width > 3 and (hollow or width > 5):
            return "matrix"
        if (numeric and hollow and square[0, 0] in ("0", "0.0")) or (
            numeric and hollow and width > 2
        ):
            raise ValueError(
                'The table could be a matrix or an edge list. Pass layout="matrix" or "edges".'
            )
    if width > 5 and all(map(_is_number, rows.iloc[-1, 1:])):
        raise ValueError(
            f"The table has {height} rows and {width} columns: not a square matrix, and wide for "
            'an edge list. Pass layout="edges", or layout="matrix" with bipartite=True.'
        )
    return "edges"


def _matrix(cells: Cells, header: bool | None, two_mode: bool) -> Ties:
    rows = cells.rows
    top, left = list(rows.iloc[0]), list(rows.iloc[:, 0])
    worded = [not (_is_number(x) or x in ("", *_UNOBSERVED)) for x in (top[-1], left[-1])]
    repeated = (
        len(set(top[1:])) == len(top) - 1 > 2
        and set(top[1:]) == set(left[1:])
        and "0" not in np.diag(rows)[:1]
    )
    both = (
        (top[0] == "" and len(set(top)) == len(top) > 2 and rows.iat[1, 0] != "0")
        or repeated
        or all(worded)
    )
    has_header = (both or worded[0] or len(left) == len(top) + 1) if header is None else header
    has_names = (both and has_header) or worded[1]
    body = rows.iloc[int(has_header) :, int(has_names) :]
    columns = top[int(has_names) :] if has_header else None
    names = left[int(has_header) :] if has_names else None
    blank = (body == "").to_numpy() & ((np.eye(*body.shape) == 0) | two_mode)
    if blank.any():
        row, column = np.argwhere(blank)[0] + 1
        raise ValueError(
            f"Row {row}, column {column} of the matrix is empty. Write 0 for no tie, or NA."
        )
    values = (
        cells.numbers(pd.Series(body.to_numpy().ravel()), "the matrix")
        .to_numpy()
        .reshape(body.shape)
    )
    numbered = [str(k) for k in range(sum(body.shape))]
    if two_mode:
        return sources.from_two_mode(
            values, [*(names or numbered[: len(body)])], [*(columns or numbered[len(body) :])]
        )
    if names and columns and set(names) == set(columns):
        values = values[:, [columns.index(name) for name in names]]
    elif names and columns and set(names) & set(columns):
        odd = sorted(set(names) ^ set(columns))[0]
        raise ValueError(f"The label {odd!r} heads a row or a column of the matrix, but not both.")
    return sources.from_matrix(values, [*(names or columns or numbered[: len(body)])])


def _has_header(rows: pd.DataFrame) -> bool:
    first, rest = list(rows.iloc[0]), rows.iloc[1:_PROBED_LINES]
    if _names_both_ends(first):
        return True
    if all(map(_is_number, first[:2])) or rest.empty:
        return False
    for cell, (_, column) in zip(first, rest.items(), strict=True):
        if column.map(_is_number).all() and cell not in _UNOBSERVED:
            if not _is_number(cell):
                return True
            if column.name not in (0, 1):
                return False
    if rows.iloc[1:, :2].isin(first[:2]).any(axis=None):
        return False
    raise ValueError(
        f"The first row, {first}, could be a header or a tie. Pass header=True or False."
    )


def _edge_list(cells: Cells, header: bool | None, weight: Weight) -> Ties:
    rows = cells.rows
    if _has_header(rows) if header is None else header:
        names = [
            name.lstrip("#").strip() or f"column {k + 1}" for k, name in enumerate(rows.iloc[0])
        ]
        rows = rows.iloc[1:]
        rows = rows[(rows != list(cells.rows.iloc[0])).any(axis=1)]  # Joined files repeat it.
    else:
        names = ["source", "target", *(f"column {k + 1}" for k in range(2, rows.shape[1]))]
        if len(names) > 2 and rows[2].head(_PROBED_LINES).map(_is_number).any():
            names[2] = "weight"
    if len(set(names)) < len(names):
        raise ValueError(f"The header {names} repeats a name; rename a column.")
    frame = rows.set_axis(names, axis=1)
    named = [x for x in names if x != "column 1"] if len(names) > 2 else names  # R's row numbers.
    source, target = named[:2]
    if _names_both_ends(names):
        source, target = find_column(names, SOURCE_NAMES), find_column(names, TARGET_NAMES)
    if isinstance(weight, str):
        weight = find_column(names, (weight.lower(),)) or weight
    column = sources.weight_column(frame, source, target, weight)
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
        stated = frozenset(frame[kind].str.lower())
        ties.directed = {frozenset(["directed"]): True, frozenset(["undirected"]): False}.get(
            stated
        )
    return ties


def read_nodes(text: str, labels: set[str]) -> pd.DataFrame:
    """A node table, indexed by the column that holds most of the network's `labels`."""
    cells = split(text, None)
    rows = cells.rows
    named = [k for k, row in rows.head(6).iterrows() if find_column(row, NODE_NAMES) is not None]
    rows = (
        rows.loc[named[0] :]
        if named and not rows.loc[: named[0]].isin(labels).any(axis=None)
        else rows
    )
    preferred = find_column(rows.iloc[0], NODE_NAMES)
    key = max(rows, key=lambda k: (len(labels & set(rows[k])), rows[k].iloc[0] == preferred, -k))
    first = rows[key].iloc[0]
    if first in labels or _is_number(first):
        names = [f"column {k + 1}" for k in rows]
    else:
        names, rows = [x or f"column {k + 1}" for k, x in enumerate(rows.iloc[0])], rows.iloc[1:]
    columns = {}
    for k, name in enumerate(names):
        if k != key:
            column = rows[k].mask(rows[k] == "")
            filled = column[~column.isin(_UNOBSERVED)].dropna()
            numeric = (
                len(filled) and filled.map(_is_number).all() and not filled.str.match(r"0\d").any()
            )
            columns[name] = (
                _whole(cells.numbers(rows[k], f"the column {name!r}")) if numeric else column
            )
    return pd.DataFrame(columns, index=rows.index).set_axis(pd.Index(rows[key], name="node"))


def _whole(column: pd.Series) -> pd.Series:
    return (
        column.astype(np.int64)
        if (column % 1 == 0).all() and column.abs().max() < 2**53
        else column
    )
