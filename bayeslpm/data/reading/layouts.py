"""Whether a table is an edge list or a matrix, and whether its first row is a header."""

from dataclasses import replace
from itertools import compress, product
from typing import Any

import numpy as np
import pandas as pd

from bayeslpm.data.reading import edge_lists, matrices
from bayeslpm.data.reading.numbers import UNOBSERVED, is_number, is_value
from bayeslpm.data.reading.options import Options, names_both_ends, plain
from bayeslpm.data.reading.table import PROBED_ROWS, Table, header_of
from bayeslpm.data.reading.ties import Ties

_NO_TIE = ("0", "0.0", "", "false", "-", "–", "—", ".", "x", "none", *map(str.lower, UNOBSERVED))
_EITHER = 'The table could be a matrix or an edge list. Pass layout="matrix" or layout="edges".'


def from_text(table: Table, options: Options) -> Ties:
    options, header = replace(options, separator=table.separator), options.header
    if len(table.columns) < 2:
        raise ValueError("The rows have one column, and a tie needs two; set `separator`.")
    if _is_matrix(table.cells(slice(PROBED_ROWS)), len(table), options):
        cells = table.cells()
        header = matrices.has_header(cells, options) if header is None else header
        ties = matrices.read(cells[int(header) :], [], list(cells[0]) * header, options)
        return replace(ties, notes=table.notes + ties.notes)
    if header is None and (nodes := _count_line(table)):
        table.notes.append(f"Skipped the first row, which counts {nodes:,} nodes and their ties.")
        table, header = table.rows(slice(1, None)), False
    if header or (header is None and _has_header(table, options)):
        table = table.with_header()
    return edge_lists.read(table, options)


def from_frame(frame: pd.DataFrame, options: Options) -> Ties:
    if (
        options.source is None
        and frame.index.name is not None
        and not set(frame.index) & set(frame.columns)
        and not options.two_mode
        and options.layout != "matrix"
    ):
        frame = frame.reset_index(allow_duplicates=True)  # A named index is a column too.
    names, (height, width) = header_of(frame), frame.shape
    if width < 2:
        raise ValueError("The table has one column, and a tie needs two.")
    same = height == width and set(frame.index) == set(frame.columns)
    # Three unnamed columns may as well be a short edge list, unless the diagonal is empty.
    same = same and (bool(names) or width > 3 or all(map(_is_no_tie, np.diag(frame))))
    labelled = same or not frame.index.equals(pd.RangeIndex(height))
    head = frame.head(PROBED_ROWS)
    grid = pd.DataFrame([names] * bool(names) + head.to_numpy(object).tolist())
    if labelled and names:
        grid.insert(0, "index", ["index", *head.index])
    if (same and options.layout is None and options.source is None) or (
        height and _is_matrix(grid.to_numpy(object), height + bool(names), options)
    ):
        columns = list(frame.columns) if same else names
        return matrices.read(frame.to_numpy(), list(frame.index) * labelled, columns, options)
    table = Table.of(frame)
    if height and not names and names_both_ends(table.row(0)):
        table = table.with_header()
    first = [str(x) for x in names[:2] if x != ""]
    if (
        options.source is None
        and not names_both_ends(names)
        and any(x.holds(first).any() for x in table.columns[:2])
    ):
        raise ValueError(
            f"The columns' names {first} occur as nodes, so a tie may have been taken for the "
            "header. Read the file with header=None; or pass source=0, target=1."
        )
    return edge_lists.read(table, options)


def _is_matrix(grid: np.ndarray, height: int, options: Options) -> bool:
    """`grid` holds the first of the table's `height` rows, with any header among them."""
    if options.by is not None:
        return False
    if options.layout or options.source is not None or options.chooses_weight:
        return options.layout == "matrix"
    top, left, width = list(map(str, grid[0])), list(map(str, grid[:, 0])), grid.shape[1]
    if names_both_ends(top) or len(grid) < 2:
        return False
    shared = len(set(top[1:]) & set(left[1:])) * (not is_number(top[0]))
    if abs(height - width) <= 1 and shared >= max(min(width, len(grid)) - 2, 2 + bool(top[0])):
        return True
    _refuse_misplaced_labels(grid)
    inner = grid[1:, 1:PROBED_ROWS]
    if not all(2 * sum(_is_entry(x) for x in column) > len(column) for column in inner.T):
        return False
    binary = all(str(x) in ("1", "1.0", "True", "TRUE") or _is_no_tie(x) for x in inner.ravel())
    if options.two_mode and width > 2:
        # A list has a partner in every row, and begins with repeated ends or with row numbers.
        listed = len(set(left)) < len(left) or (top[0] == "index" and all(map(is_number, left[1:])))
        if listed and not binary and 4 * sum(map(_is_no_tie, grid[:, 1])) < len(left):
            raise ValueError(_EITHER)
        if width > 3 or not top[0] or not any(map(is_value, left[1:])):
            return True
        if binary:
            raise ValueError(_EITHER)
    for header, labels in product((0, 1), repeat=2):
        if height - header == width - labels > 1 and _is_square_matrix(grid[header:, labels:], top):
            return True
    named_rows = not any(map(is_value, left[1:])) and len(set(left)) == len(left)
    if (width > 3 and (not top[0] or width > 5 or binary)) or (width > 2 and named_rows):
        if any(map(matrices.is_total, (top[-1], left[-1]))):
            return True
        raise ValueError(
            f"The table has {height} rows and {width} columns: no square matrix, and unlike an "
            'edge list. Pass bipartite=True for a two-mode matrix, layout="edges" for a tie to a '
            'row, or layout="adjacency" for a node and its partners to a row.'
        )
    return False


def _refuse_misplaced_labels(grid: np.ndarray) -> None:
    rows, columns = grid[:3], grid.T[[0, 1, -1]]
    words = [
        [{str(x) for x in line if not _is_entry(x)} for line in lines] for lines in (rows, columns)
    ]
    alike = max(len(row & column) for row, column in product(*words))
    if alike >= max(4, min(grid.shape) - 3) and sum(map(_is_entry, grid[-1])) >= alike:
        raise ValueError(
            "The table looks like a matrix with further rows or columns. Keep only its cells, with "
            'labels in the first row and column; or pass layout="edges" if it lists ties.'
        )


def _is_no_tie(cell: Any) -> bool:
    return str(cell).lower() in _NO_TIE


def _is_entry(cell: Any) -> bool:
    return is_value(cell) or _is_no_tie(cell)


def _is_square_matrix(body: np.ndarray, top: list[str]) -> bool:
    """A few rows of numbers may be an edge list, unless their diagonal or symmetry says no."""
    size, text = min(body.shape), body[:, : len(body)].astype(str)
    if not all(_is_entry(x) for x in (body[0, 1], body[1, 0])):
        return False
    hollow = all(map(_is_no_tie, text.diagonal()))
    likely = hollow or (size > 2 and ((text == text.T).all() or np.isin(text, ["0", "1"]).all()))
    if (likely and (len(top) > 3 or not top[0])) or (
        size == len(top) > 5 and all(map(is_number, top)) and (text != "").all()
    ):
        return True
    if likely or (size == len(top) > 3 and all(map(is_number, top))):
        raise ValueError(_EITHER)
    return False


def _count_line(table: Table) -> int:
    """The number of nodes, if the first row gives that and the number of ties; or else 0."""
    first, length = list(filter(None, table.row(0))), len(table) - 1
    if (
        length < 3
        or not all(map(str.isdecimal, first))
        or int(first[-1]) not in (length, length / 2)
    ):
        return 0
    nodes, count = int(first[0]), int(first[-1])
    labels = {x for column in table.columns[:2] for x in column.rows(slice(1, None)).values}
    if not all(map(str.isdecimal, labels)) or nodes - max(map(int, labels)) not in (0, 1):
        return 0
    if nodes == len(labels) and count > max(map(int, labels)) + 1:
        return nodes
    raise ValueError(
        f"The first row, {first}, could be a tie or could count the nodes and the ties. "
        "Pass header=True to skip it, or header=False."
    )


def _has_header(table: Table, options: Options) -> bool:
    """A header has words over columns of numbers or dates, and no cell that names a node."""
    first = table.row(0)
    chosen = {plain(x) for x in (options.source, options.target, options.weight)}
    if names_both_ends(first) or any(plain(x) in chosen and not is_value(x) for x in first):
        return True
    if len(table) < 2 and (len(first) < 3 or is_value(first[2])):
        return False
    below = replace(table, columns=[replace(x, name=x.place) for x in table.columns])
    below = below.rows(~table.repeats_first_row())
    typed = [column.is_numeric or column.says_when for column in below.columns]
    if not first[0] or (first[:2] == ["0", "1"] and not any(typed[:2])):  # As pandas writes them.
        return True
    worded = [not (is_value(x) or x[0].isdigit()) for x in compress(first, typed) if x]
    numbered = first == list(map(str, range(len(first)))) and len(table) > 3
    if any(x.holds(first[:2]).any() for x in below.columns[:2]) or (
        worded and not any(worded) and not numbered
    ):
        return False
    if worded and all(worded):
        return True
    raise ValueError(
        f"The first row, {first[:8]}, could be a header or a tie. Pass header=True or False."
    )
