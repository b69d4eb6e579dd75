"""Delimited text, as people save it, split into a table of strings. Arrow parses the quoting."""

import csv
import io
import re
from collections import Counter, deque
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bayeslpm.io.numbers import is_number
from bayeslpm.io.options import NODE_NAMES, find_column, names_both_ends
from bayeslpm.io.table import PROBED_ROWS, Table
from bayeslpm.limits import require_memory

# A mark that touches a word, as in "#python", begins a label and not a comment.
_COMMENT = r"(?:%|#(?:$|[\s!-/:-?\[-^`{-~]))"
_SEPARATORS = ("\t", ";", ",", "|", " ")

type Record = list[str]


def split(data: bytes, separator: str | None, titled: bool = True) -> Table:
    """The rows of UTF-8 text, without its comments, its empty rows and, if `titled`, its title."""
    separator = {"\\t": "\t", "tab": "\t", None: None}.get(separator, separator)
    if separator is not None and (
        len(separator) != 1 or separator in '"\n' or not separator.isascii()
    ):
        raise ValueError(f'`separator` must be one character, or "tab"; got {separator!r}.')
    stream, comment = io.BytesIO(data), ""
    while _is_preamble(line := stream.readline().decode()):
        comment = line.strip().lstrip("#%") if line.strip(' \t,;|"\n') else comment
    lines = [line, *map(bytes.decode, islice(stream, PROBED_ROWS))]
    start = stream.tell() - sum(len(x.encode()) for x in lines)
    if not line:
        raise ValueError("The file has no rows of data.")
    try:
        separator = separator or _find_separator(lines)
        head = _records(lines, separator)
    except csv.Error as error:
        raise ValueError(f"The rows cannot be split ({error}); set `separator`.") from None
    records, whole = list(head.values()), stream.tell() == len(data)
    width = Counter(map(len, records[::-1])).most_common(1)[0][0]
    title = _title_rows(records, width, whole) if titled else 0
    top, records = records[title : title + 1], records[title:]
    if _lacks_corner(records, width, whole):
        top = [["", *top[0]]]
    elif not title and _is_commented_header(comment, separator, records[0]):
        top = [*_records([comment], separator).values(), *top]
    start += sum(len(x.encode()) for x in lines[: list(head)[title]])
    rows, notes = _without_comments(_parse(_tidied(data, start, separator), separator, width, top))
    notes += [f"Skipped {title} title rows, beginning {line[:40].strip()!r}."] * bool(title)
    # R quotes every string, which sets its missing value apart from a node called NA.
    quoted = all(f'"{x}"' in "".join(lines[:6]) for x in top[0]) and b'"NA"' not in data
    return Table(rows, None, notes, separator, quoted)


def _is_preamble(line: str) -> bool:
    blank = line and not line.strip(' \t,;|"\n')
    return bool(blank or line.startswith("sep=") or re.match(rf'[ \t]*"?{_COMMENT}', line))


def _records(lines: list[str], separator: str) -> dict[int, Record]:
    """The rows that hold data, by the number of the line on which each ends."""
    lines = [" ".join(x.split()) for x in lines] if separator == " " else lines
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = {}
    for row in reader:
        rows[reader.line_num] = [x.strip() for x in row]
    return {
        k: row for k, row in rows.items() if any(row) and not re.match(_COMMENT, row[0])
    } or rows


def _find_separator(lines: list[str]) -> str:
    """One that splits a header into known names, or else the first that splits most rows."""
    tables = {x: list(_records(lines, x).values()) for x in _SEPARATORS}
    shares = {x: np.mean([len(row) > 1 for row in rows]) for x, rows in tables.items()}
    named = [x for x, rows in tables.items() if any(map(names_both_ends, rows[:6]))]
    chosen = [*named, *(x for x in shares if shares[x] > 0.5), max(shares, key=shares.__getitem__)][
        0
    ]
    rows, by_blanks = tables[chosen][1:], tables[" "][1:]
    # Editors mix spaces into tabs; and in "a b 1,5" the comma separates nothing.
    mixed = chosen == "\t" and any(len(x) == 1 for x in rows) and len(set(map(len, by_blanks))) == 1
    misled = not named and _shares_labels(by_blanks) and not _shares_labels(rows)
    return " " if mixed or (misled and len(rows[0]) < len(by_blanks[0])) else chosen


def _shares_labels(rows: list[Record]) -> bool:
    return not {row[0] for row in rows if row}.isdisjoint(row[1] for row in rows if row[1:])


def _is_commented_header(comment: str, separator: str, first: Record) -> bool:
    def is_header(row: Record) -> bool:
        return names_both_ends(row) or find_column(row[:1], NODE_NAMES) is not None

    rows = list(_records([comment], separator).values())
    return any(len(row) == len(first) and is_header(row) for row in rows) and not is_header(first)


def _lacks_corner(rows: list[Record], width: int, whole: bool) -> bool:
    """R's write.table gives no heading to its column of row names."""
    names = [row[0] for row in rows[1:]]
    if not (len(rows[0]) == width - 1 >= 2 and len(set(names)) == len(names)):
        return False
    if names_both_ends(rows[0]):
        # Row numbers only ever rise, and a list's sources seldom do.
        return all(map(str.isdecimal, names)) and names == sorted(names, key=int)
    square = len(rows) == width or not whole
    counted = names == [str(k + 1) for k in range(len(names))]
    worded = not any(map(is_number, [*rows[0], *names])) and all(map(is_number, rows[-1][1:]))
    even = all(len(row) == width for row in rows[1:])
    return even and (counted or (square and set(names) <= set(rows[0])) or (worded and width > 3))


def _title_rows(head: list[Record], width: int, whole: bool) -> int:
    for number, row in enumerate(head[:10]):
        if names_both_ends(row) and len(row) >= width - 1:
            return number
    for number, row in enumerate(head):
        filled = list(filter(None, row))
        later = {cell for other in head[number + 1 :] for cell in other[:2]}
        is_tie = len(filled) > 1 and (all(map(is_number, filled)) or bool(later & set(filled[:2])))
        fits = len(row) == width or _lacks_corner(head[number:], width, whole)
        if is_tie or (fits and len(filled) >= min(2, width)):
            return number
    return 0


def _tidied(data: bytes, start: int, separator: str) -> memoryview:
    """The text from `start`, without the blanks that Arrow would take for cells or their text."""
    if separator != " " and data.find(b' "', start) >= 0:
        pattern = b'(^|%b) +(?=")' % re.escape(separator.encode())
        return memoryview(re.sub(pattern, rb"\1", data[start:], flags=re.MULTILINE))
    padding = {b"\t": b" ", b"  ": b" ", b" \n": b"\n", b"\n ": b"\n"}
    if separator != " " or not any(x in data for x in padding):
        return memoryview(data)[start:]
    parts = (b"\n" + data[start:] + b"\n").split(b'"')
    for k in range(0, len(parts), 2):  # Those outside quotes.
        for old, new in padding.items():
            while old in parts[k]:
                parts[k] = parts[k].replace(old, new)
    return memoryview(b'"'.join(parts))


def _parse(text: memoryview, separator: str, width: int, top: list[Record]) -> pd.DataFrame:
    """`top`, then the rows of `text`, as categories. Short rows end in empty cells."""
    uneven = dict(enumerate(top))

    def keep(row: pyarrow.csv.InvalidRow) -> str:
        uneven[len(top) + row.number - 1] = next(csv.reader([row.text], delimiter=separator))
        return "skip"

    names = list(map(str, range(width)))
    try:
        even = pyarrow.csv.read_csv(
            pa.BufferReader(text if len(text) else b"\n"),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=1 << 24, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=keep
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            pa.system_memory_pool(),
        ).columns
    except pa.ArrowInvalid as error:
        raise ValueError(f"The rows cannot be split ({error}); check the quotes.") from None
    is_even = np.ones(len(even[0]) + len(uneven), dtype=bool)
    is_even[list(uneven)] = False
    widest = max(width, *map(len, uneven.values()))
    require_memory(
        8 * widest * len(is_even), "A table as wide as its longest row", "List one tie a row."
    )
    columns = {}
    for k in range(widest):
        extra = pa.array([row[k] if k < len(row) else "" for row in uneven.values()], pa.string())
        main = even.pop(0).chunks if even else [pa.repeat("", is_even.sum())]
        columns[k] = _categories(pa.chunked_array([extra, *main]), is_even)
    if any(x.categories.str.contains("\n").any() for x in columns.values()):
        _check_quotes(text, separator)
    return pd.DataFrame(columns, copy=False)


def _categories(cells: pa.ChunkedArray, is_even: np.ndarray) -> pd.Categorical:
    """`cells` holds the uneven rows first. Each distinct text is stripped and stored once."""
    encoded = pc.dictionary_encode(cells, memory_pool=pa.system_memory_pool()).combine_chunks()
    stripped = pc.dictionary_encode(pc.utf8_trim_whitespace(encoded.dictionary))
    found, codes = stripped.indices.to_numpy()[encoded.indices], np.empty(len(is_even), np.int32)
    codes[~is_even], codes[is_even] = np.split(found, [len(is_even) - is_even.sum()])
    return pd.Categorical.from_codes(
        codes, pd.Index(pd.arrays.ArrowStringArray(stripped.dictionary))
    )


def _check_quotes(text: memoryview, separator: str) -> None:
    """A stray quote would swallow the rows after it, and Arrow lets that pass."""
    lines = io.TextIOWrapper(io.BytesIO(text), "utf-8")
    reader = csv.reader(lines, delimiter=separator, strict=True)
    try:
        deque(reader, maxlen=0)
    except csv.Error:
        raise ValueError(
            f"A quote opens a cell and is not properly closed by row {reader.line_num + 1} of the "
            "table. Close it or remove it."
        ) from None


def _without_comments(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    filled = {k: (column != "").to_numpy() for k, column in rows.items()}
    first = rows[0].cat
    # A spreadsheet's error, such as #N/A, has a letter after its mark, and so is no comment.
    comments = np.asarray(first.categories.str.match(_COMMENT), dtype=bool)[first.codes]
    kept = np.logical_or.reduce(list(filled.values())) & ~comments
    notes = [
        f"Skipped {comments.sum()} comments, such as {x[:40]!r}." for x in rows[0][comments][:1]
    ]
    rows = rows[[k for k in rows if filled[k][kept].any()]]
    return rows if kept.all() else rows[kept].reset_index(drop=True), notes
