"""Delimited text, as people save it, split into a table of strings. Arrow parses the quoting."""

import csv
import io
import re
from collections import Counter, deque
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bayeslpm.data.reading.numbers import is_number
from bayeslpm.data.reading.options import NODE_NAMES, find_column, names_both_ends
from bayeslpm.data.reading.table import PROBED_ROWS, Column, Table, factorise
from bayeslpm.runtime.limits import require_memory
from bayeslpm.runtime.parallel import thread_map

# A mark that touches a word, as in "#python", begins a label and not a comment.
_COMMENT = r"(?:%|#(?:$|[\s!-/:-?\[-^`{-~]))"
_SEPARATORS = ("\t", ";", ",", "|", " ")
_PADDING = {b"\t": b" ", b"  ": b" ", b" \n": b"\n", b"\n ": b"\n"}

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
    # R quotes every string, which sets its missing value apart from a node called NA.
    quoted = all(f'"{x}"' in "".join(lines[:6]) for x in top[0]) and b'"NA"' not in data
    texts, is_even = _parse(_tidied(data, start, separator), separator, width, top, b'"' in data)
    del data, stream
    columns = list(thread_map(lambda k: _column(k, texts.pop(k), is_even), list(texts)))
    pa.default_memory_pool().release_unused()
    notes = [f"Skipped {title} title rows, beginning {line[:40].strip()!r}."] * bool(title)
    return _without_comments(Table(columns, False, notes, separator, quoted))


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
    if separator != " " and b'"' in data and b' "' in data:
        pattern = b'(^|%b) +(?=")' % re.escape(separator.encode())
        return memoryview(re.sub(pattern, rb"\1", data[start:], flags=re.MULTILINE))
    if separator != " " or not _has_padding(data):
        return memoryview(data)[start:]
    parts = (b"\n" + data[start:] + b"\n").split(b'"')
    for k in range(0, len(parts), 2):  # Those outside quotes.
        for old, new in _PADDING.items():
            while old in parts[k]:
                parts[k] = parts[k].replace(old, new)
    return memoryview(b'"'.join(parts))


def _has_padding(data: bytes) -> bool:
    blank = np.frombuffer(data, np.uint8) <= ord(" ")
    return b"\t" in data or data.endswith(b" ") or bool((blank[1:] & blank[:-1]).any())


def _parse(
    text: memoryview, separator: str, width: int, top: list[Record], has_quotes: bool
) -> tuple[dict[int, tuple[pa.Array, pa.ChunkedArray]], np.ndarray]:
    """Each column's cells in the uneven rows and in the even ones; and which rows are even.

    Rows are even if they have `width` cells and do not belong to `top`, which comes before `text`.
    """
    uneven, names = dict(enumerate(top)), list(map(str, range(width)))

    def keep(row: pyarrow.csv.InvalidRow) -> str:
        if row.number is None:
            return "error"
        uneven[len(top) + row.number - 1] = next(csv.reader([row.text], delimiter=separator))
        return "skip"

    for threads in (True, False):  # Only a single thread knows where an uneven row belongs.
        try:
            even = pyarrow.csv.read_csv(
                pa.BufferReader(text if len(text) else b"\n"),
                pyarrow.csv.ReadOptions(
                    use_threads=threads, block_size=1 << 22, column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator, newlines_in_values=has_quotes, invalid_row_handler=keep
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), check_utf8=False
                ),
                pa.system_memory_pool(),  # Arrow's own would hold on to what is freed.
            ).columns
            break
        except pa.ArrowInvalid as error:
            if not threads:
                raise ValueError(f"The rows cannot be split ({error}); check the quotes.") from None
    is_even = np.ones(len(even[0]) + len(uneven), dtype=bool)
    is_even[list(uneven)] = False
    widest = max(width, *map(len, uneven.values()))
    require_memory(
        12 * (widest - width) * len(is_even),
        "A table as wide as its longest row",
        "List one tie a row.",
    )
    if has_quotes and any(pc.any(pc.match_substring(x, "\n")).as_py() for x in even) | any(
        "\n" in "".join(x) for x in uneven.values()
    ):
        _check_quotes(text, separator)
    even += [pa.repeat("", is_even.sum()) for _ in range(widest - width)]
    rows = (row + [""] * (widest - len(row)) for row in uneven.values())
    return dict(enumerate(zip(map(pa.array, zip(*rows, strict=True)), even, strict=True))), is_even


def _column(place: int, parts: tuple[pa.Array, pa.ChunkedArray], is_even: np.ndarray) -> Column:
    """Each distinct text is stripped, and stored once."""
    (extra, extra_values), (main, values) = map(factorise, parts)
    del parts
    stripped = values.str.strip()
    if not stripped.equals(values):
        numbers, values = factorise(stripped)
        main = numbers[main]
    # The few uneven rows are looked up among the many values, which are not hashed again.
    numbers, extra_values = factorise(extra_values.str.strip())
    known = np.flatnonzero(values.isin(extra_values))
    new = extra_values.difference(values[known])
    places = np.append(known, len(values) + np.arange(len(new)))
    codes = np.empty(len(is_even), dtype=np.int32)
    codes[~is_even] = places[values[known].append(new).get_indexer(extra_values)][numbers[extra]]
    codes[is_even] = main
    return Column(place, codes, values.append(new))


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


def _without_comments(table: Table) -> Table:
    first = table.columns[0]
    # A spreadsheet's error, such as #N/A, has a letter after its mark, and so is no comment.
    marked = np.asarray(pc.match_substring_regex(pa.array(first.values.array), f"^{_COMMENT}"))
    comments = marked[first.codes] if marked.any() else np.zeros(len(table), dtype=bool)
    dropped = comments | np.logical_and.reduce([column.holds([""]) for column in table.columns])
    for text in first.cells(np.flatnonzero(comments)[:1]):
        table.notes.append(f"Skipped {comments.sum()} comments, such as {text[:40]!r}.")
    return table.rows(~dropped) if dropped.any() else table.without_empty_columns()
