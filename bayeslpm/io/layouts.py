"""Whether a table is an edge list or a matrix, and whether its first row is a header."""

from dataclasses import replace
from itertools import compress, product
from typing import Any

import numpy as np
import pandas as pd

from bayeslpm.io import edge_lists, matrices
from bayeslpm.io.numbers import UNOBSERVED, is_number, is_value
from bayeslpm.io.options import Options, names_both_ends, plain
from bayeslpm.io.table import PROBED_ROWS, Table
from bayeslpm.io.ties import Ties

_NO_TIE = ("0", "0.0", "", "false", "-", "–", "—", ".", "x", "none", *map(str.lower, UNOBSERVED))
_EITHER = 'The table could be a matrix or an edge list. Pass layout="matrix" or layout="edges".'


def from_text(table: Table, options: Options) -> Ties:
    options = replace(options, separator=table.separator)
    if table.rows.shape[1] < 2:
        raise ValueError("The rows have one column, and a tie needs two; set `separator`.")
    grid, header = table.probe(), options.header
    if _is_matrix(grid, len(table.rows), options):
        header = matrices.has_header(table, options) if header is None else header
        return matrices.from_table(table.with_header() if header else table, options)
    if header is None and (nodes := _count_line(table)):
        ties = edge_lists.from_table(replace(table, rows=_without_first(table.rows)), options)
        ties.notes.append(f"Skipped the first row, which counts {nodes:,} nodes and their ties.")
        return ties
    header = _has_header(table, options) if header is None else header
    return edge_lists.from_table(
        _without_repeats(table.with_header()) if header else table, options
    )


def from_frame(frame: pd.DataFrame, options: Options) -> Ties:
    table, (height, width) = Table.of(frame), frame.shape
    same = height == width and set(frame.index) == set(frame.columns)
    names = [] if table.names is None else list(table.names.values())
    labelled = same or not frame.index.equals(pd.RangeIndex(height))
    grid = np.array([names, *table.probe()] if names else table.probe(), dtype=object)
    if labelled and names:
        grid = np.column_stack([pd.Index(["index"]).append(frame.index[:PROBED_ROWS]), grid])
    if width < 2:
        raise ValueError("The table has one column, and a tie needs two.")
    if (same and options.layout is None and options.source is None) or (
        len(grid) and _is_matrix(grid, height + bool(names), options)
    ):
        return matrices.from_table(table, options, list(frame.index) if labelled else None)
    return edge_lists.from_table(table, options)


def _is_matrix(grid: np.ndarray, height: int, options: Options) -> bool:
    """`grid` holds the first of the table's `height` rows, with any header among them."""
    if options.layout or options.source is not None or options.chooses_weight:
        return options.layout == "matrix"
    top, left, width = list(map(str, grid[0])), list(map(str, grid[:, 0])), grid.shape[1]
    if names_both_ends(top) or len(grid) < 2:
        return False
    shared = len(set(top[1:]) & set(left[1:])) * (not is_number(top[0]))
    if abs(height - width) <= 1 and shared >= max(min(width, len(grid)) - 2, 2 + bool(top[0])):
        return True
    inner = grid[1:, 1:PROBED_ROWS]
    if not all(2 * sum(_is_entry(x) for x in column) > len(column) for column in inner.T):
        return False
    binary = all(str(x) in ("1", "1.0", "True", "TRUE") or _is_no_tie(x) for x in inner.ravel())
    if options.two_mode and width > 2:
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


def _without_first(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.iloc[1:].loc[:, lambda x: (x != "").any()]


def _count_line(table: Table) -> int:
    """The number of nodes, if the first row gives that and the number of ties; or else 0."""
    first, length = list(filter(None, table.probe(1)[0])), len(table.rows) - 1
    if (
        not all(map(str.isdecimal, first))
        or int(first[-1]) not in (length, length / 2)
        or length < 3
    ):
        return 0
    nodes, count = int(first[0]), int(first[-1])
    labels = set().union(
        *(table.rows[k].iloc[1:].unique().tolist() for k in table.rows.columns[:2])
    )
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
    first, below = list(table.probe(1)[0]), _without_repeats(table.with_header()).rows
    chosen = {plain(x) for x in (options.source, options.target, options.weight)}
    if names_both_ends(first) or any(plain(x) in chosen and not is_value(x) for x in first):
        return True
    if below.empty:
        return False
    probed = Table(below.iloc[:PROBED_ROWS], None).columns.values()
    typed = [column.is_numeric or column.says_when for column in probed]
    if not first[0] or (first[:2] == ["0", "1"] and not any(typed[:2])):  # As pandas writes them.
        return True
    worded = [not (is_value(x) or x[0].isdigit()) for x in compress(first, typed) if x]
    if below.iloc[:, :2].isin(first[:2]).any(axis=None) or (worded and not any(worded)):
        return False
    if worded and all(worded):
        return True
    raise ValueError(
        f"The first row, {first[:8]}, could be a header or a tie. Pass header=True or False."
    )


def _without_repeats(table: Table) -> Table:
    """Files that were joined repeat their header."""
    same = np.logical_and.reduce([table.rows[k] == name for k, name in (table.names or {}).items()])
    worded = not any(map(is_number, (table.names or {}).values()))
    return replace(table, rows=table.rows[~same]) if worded and same.any() else table
