"""A table that is a matrix: its labels, totals, diagonal and empty cells."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayeslpm.data.reading.numbers import is_number, is_value, read_numbers
from bayeslpm.data.reading.options import Options, plain
from bayeslpm.data.reading.ties import Ties, from_matrix, from_two_mode

type Labels = list[Hashable]


def is_total(label: Any) -> bool:
    return bool(re.fullmatch(r"(grand|row|col|column)?(totals?|sums?|all)", plain(label)))


def _is_worded(cells: Sequence[Any]) -> bool:
    return 2 * sum(not is_value(x) for x in cells) > len(cells)


def has_header(cells: np.ndarray, options: Options) -> bool:
    top, left = list(cells[0]), list(cells[:, 0])
    if _is_worded(top[1:]) or (len(left) != len(top) and not options.two_mode and top[0]):
        return _is_worded(top[1:]) or len(left) > len(top)
    if not is_number(top[0]):
        return len(set(top)) == len(top) and (not is_value(top[0]) or not top[0])
    # A symmetric matrix of distances begins alike along its top and down its side, too.
    alike = (
        top[1:] == left[1:]
        and all(map(str.isdecimal, top))
        and len(set(top[1:])) == len(top) - 1 > 2
    )
    if alike and (
        set(np.diff(list(map(int, top[1:])))) == {1} or set(cells[1:, 1:].ravel()) <= {"0", "1"}
    ):
        raise ValueError(
            "The first row of the matrix could be labels or ties. Pass header=True or False."
        )
    return False


def _has_row_names(cells: np.ndarray, columns: Labels, options: Options) -> bool:
    left, top = list(cells[:, 0]), list(map(str, columns))
    if _is_worded(left) or top[:1] == [""]:
        return True
    if not options.two_mode:
        return cells.shape[1] > len(left)
    # Under a worded heading, distinct numbers are labels too, as in "id,a,b" over "101,1,0".
    return (
        _is_worded(top[:1])
        and len(set(left)) == len(left)
        and not set(map(str, left)) <= {"0", "1"}
    )


def read(cells: np.ndarray, rows: Labels, columns: Labels, options: Options) -> Ties:
    """`rows` and `columns` are the labels, if known. The first column may hold the rows'."""
    notes: list[str] = []
    if not rows and _has_row_names(cells, columns, options):
        rows, columns, cells = list(cells[:, 0]), columns[1:], cells[:, 1:]
    if any(x and is_total(x[-1]) for x in (rows, columns)):
        cells, rows, columns = _without_totals(cells, rows, columns, options, notes)
    if options.two_mode and not _is_adjacency(cells, rows, columns):
        numbered: list[Hashable] = list(range(sum(cells.shape)))
        first, second = rows or numbered[: len(cells)], columns or numbered[len(cells) :]
        ties = from_two_mode(_numbers(cells, options, one_mode=False), first, second, options)
    else:
        if rows and columns:
            cells = cells[:, _match(rows, columns, cells)]
        matrix = _numbers(cells, options, one_mode=cells.shape[0] == cells.shape[1])
        ties = from_matrix(matrix, rows or columns or None, options)
    return replace(ties, notes=notes + ties.notes)


def _is_adjacency(cells: np.ndarray, rows: Labels, columns: Labels) -> bool:
    """A bipartite network may come as the whole, symmetric matrix of both sides."""
    return bool(rows) and rows == columns and bool((cells == cells.T).all())


def _match(rows: list[Hashable], columns: list[Hashable], cells: np.ndarray) -> list[int]:
    """The column of each row's node. R turns the name 101 into X101, and "A B" into A.B."""

    def as_r_would(label: Hashable) -> str:
        return re.sub(r"^X(?=[\d._])", "", re.sub(r"[^\w.]", ".", str(label))).casefold()

    for spell in (lambda label: label, str, as_r_would):
        places = {spell(label): k for k, label in enumerate(columns)}
        if len(places) == len(columns) == len(rows) and set(places) == set(map(spell, rows)):
            return [places[spell(label)] for label in rows]
    counted = [re.sub(r"^[VX]", "", str(label)) for label in columns]
    unnamed = any(counted == [str(k + base) for k in range(len(rows))] for base in (0, 1))
    # Numbered columns follow the rows, unless ties on the diagonal show them to be other nodes.
    if unnamed and len(set(map(str, cells.diagonal()))) == 1:
        return list(range(len(rows)))
    odd = sorted(set(map(str, rows)) ^ set(map(str, columns)))
    cause = (
        f"The label {odd[0]!r} heads a row or a column of the matrix, but not both"
        if odd
        else ("A label heads two rows or two columns of the matrix")
    )
    raise ValueError(f"{cause}. Correct it, or pass bipartite=True for a two-mode matrix.")


def _without_totals(
    cells: np.ndarray, rows: Labels, columns: Labels, options: Options, notes: list[str]
) -> tuple[np.ndarray, Labels, Labels]:
    """A last row or column that is called a total and adds up is dropped."""
    below, beside = (bool(x and is_total(x[-1])) for x in (rows, columns))
    height, width = cells.shape[0] - below, cells.shape[1] - beside
    totals = pd.DataFrame(cells).apply(pd.to_numeric, errors="coerce").fillna(0).to_numpy(float)
    body = totals[:height, :width]
    sums = [(totals[-1, :width], body.sum(0))] * below + [
        (totals[:height, -1], body.sum(1))
    ] * beside
    if all(np.allclose(*pair, rtol=1e-3) for pair in sums):
        notes.append("Dropped the totals.")
        return cells[:height, :width], rows[:height], columns[:width]
    if below and beside and not totals[-1, -1] and totals.max() <= 1:  # A node of that name.
        return cells, rows, columns
    raise ValueError(
        "The matrix has totals that its cells do not add up to; delete or rename them."
    )


def _numbers(cells: np.ndarray, options: Options, one_mode: bool) -> np.ndarray:
    if cells.dtype.kind in "biuf":
        return cells
    cells = cells.astype(object)
    if one_mode:  # A dash or a cross on the diagonal says nothing.
        np.fill_diagonal(cells, [x if is_value(x) and x != "" else "NA" for x in cells.diagonal()])
    codes, values = pd.factorize(cells.ravel(), use_na_sentinel=False)
    matrix = read_numbers(values, options, "the matrix")[codes].reshape(cells.shape)
    blank = (values == "")[codes].reshape(cells.shape)
    return _fill(matrix, blank, options, one_mode) if blank.any() else matrix


def _fill(matrix: np.ndarray, blank: np.ndarray, options: Options, one_mode: bool) -> np.ndarray:
    """Empty cells mirror the other triangle, or mean no tie where nothing else says that."""
    if one_mode and not options.directed:
        lower = np.tri(len(matrix), k=-1, dtype=bool)
        for half in (lower, lower.T):
            if blank[half].all():
                matrix, blank = np.where(half, matrix.T, matrix), np.where(half, blank.T, blank)
    if "" in options.codes or not blank.any():
        return matrix
    filled = matrix[~np.isnan(matrix) & (np.eye(*matrix.shape) * one_mode == 0)]
    if filled.all() and (len(set(filled)) == 1 or blank.sum() > len(filled)):
        return np.where(blank, 0, matrix)
    row, column = np.argwhere(blank)[0] + 1
    raise ValueError(
        f"Row {row}, column {column} of the matrix is empty. Write 0 for no tie, or pass "
        'missing_values=[""] if empty cells were not observed.'
    )
