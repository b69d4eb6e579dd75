"""Delimited text, as people save it, split into a table of strings."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayeslpm.io.ties import SOURCE_NAMES, TARGET_NAMES, find_column

UNOBSERVED = ("NA", "NaN", "nan", "N/A", "n/a", "#N/A")
PROBED_LINES = 200
# A mark that touches a word, as in "#python", begins a label and not a comment.
_COMMENT = re.compile(r'[ \t]*"?(?:%|#(?![\w@]))')
_SEPARATORS = ("\t", ";", ",", "|", " ")
_TRUTHS = {"TRUE": "1", "True": "1", "FALSE": "0", "False": "0"}


@dataclass
class Cells:
    """A table of stripped strings, without its comments, title and empty rows."""

    rows: pd.DataFrame
    separator: str
    notes: list[str]

    def numbers(self, column: pd.Series, what: str) -> pd.Series:
        """The column as numbers, with NaN for empty and unobserved cells."""
        column = column.mask(column.isin([*UNOBSERVED, ""]), "nan").replace(_TRUTHS)
        if self.separator != "," and len(commas := column[column.str.contains(",")]):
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


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?", cell))


def is_value(cell: str) -> bool:
    """Whether a cell could be an entry of a matrix."""
    return is_number(cell) or cell in ("", *UNOBSERVED, *_TRUTHS)


def names_both_ends(row: list[str]) -> bool:
    row = [x.lstrip("#") for x in row]
    return all(find_column(row, names) is not None for names in (SOURCE_NAMES, TARGET_NAMES))


def _fields(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    return [x.strip() for x in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _find_separator(lines: list[str]) -> str:
    """The one that splits a header into known names, or else the first that splits most lines."""
    for separator in _SEPARATORS:
        if any(names_both_ends(_fields(line, separator)) for line in lines[:6]):
            return separator
    last = lines[-PROBED_LINES:]
    for separator in _SEPARATORS:
        if sum(len(_fields(line, separator)) > 1 for line in last) > len(last) / 2:
            return separator
    return ","


def split(text: str, separator: str | None) -> Cells:
    separator = {"\\t": "\t", "tab": "\t", None: None}.get(separator, separator)
    if separator is not None and len(separator) != 1:
        raise ValueError(f'`separator` must be one character, or "tab"; got {separator!r}.')
    filled = (x for x in text.split("\n") if x.strip(' \t,;|"'))
    lines: list[str] = []
    comments = []
    for line in filled:
        if not (_COMMENT.match(line) or (not lines and line.startswith("sep="))):
            lines.append(line)
        elif lines:
            comments.append(line)
    if not lines:
        raise ValueError("The file has no rows of data.")
    notes = [f"Skipped {len(comments)} comments, such as {x[:40]!r}." for x in comments[:1]]

    separator = separator or _find_separator(lines)
    head = [_fields(line, separator) for line in lines[:PROBED_LINES]]
    widths = Counter(len(_fields(line, separator)) for line in lines[:-PROBED_LINES:-1])
    width = widths.most_common(1)[0][0]
    if title := _title_rows(head, width, len(lines)):
        notes.append(f"Skipped {title} title rows, beginning {lines[0][:40]!r}.")
    head, lines = head[title:], lines[title:]
    if _lacks_corner(head, width, len(lines)):
        lines[0] = f'""{separator}{lines[0]}'
    try:
        rows = pd.read_csv(
            io.StringIO("\n".join(lines)),
            sep=r"\s+" if separator == " " else separator,
            header=None,
            names=range(max(width, *map(len, head))),
            index_col=False,
            dtype=str,
            na_filter=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        cause = str(error).strip()
        raise ValueError(f"The rows differ in length ({cause}); set `separator`.") from None
    rows = rows.apply(lambda column: column.str.strip())
    rows = rows.loc[:, (rows != "").any()]
    return Cells(rows.set_axis(range(rows.shape[1]), axis=1), separator, notes)


def _lacks_corner(rows: list[list[str]], width: int, height: int) -> bool:
    """R's write.table gives no heading to its column of row names."""
    names = [row[0] for row in rows[1:]]
    if not (len(rows[0]) == width - 1 >= 2 and len(set(names)) == len(names)):
        return False
    if names_both_ends(rows[0]):
        # Row numbers only ever rise, and a list's sources seldom do.
        return all(map(str.isdigit, names)) and names == sorted(names, key=int)
    return names == [str(k + 1) for k in range(len(names))] or (
        height == width and set(names) <= set(rows[0])
    )


def _title_rows(head: list[list[str]], width: int, height: int) -> int:
    for number, row in enumerate(head[:6]):
        if names_both_ends(row) and len(row) >= width - 1:
            return number
    for number, row in enumerate(head):
        filled = list(filter(None, row))
        later = {cell for other in head[number + 1 :] for cell in other[:2]}
        is_tie = len(filled) > 1 and (all(map(is_number, filled)) or bool(later & set(filled[:2])))
        fits = len(row) == width or _lacks_corner(head[number:], width, height - number)
        if is_tie or (fits and len(filled) >= min(2, width)):
            return number
    return 0
