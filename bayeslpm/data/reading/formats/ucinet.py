"""UCINET's data language, DL: a header of keywords, then matrices or lists."""

import re
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayeslpm.data.reading.numbers import read_numbers
from bayeslpm.data.reading.options import Options, choose
from bayeslpm.data.reading.ties import Ties, from_matrix, from_two_mode
from bayeslpm.runtime.limits import MAX_NODES, require_count, require_memory

_KEYWORD = re.compile(
    r"""(?ix) "[^"]*" | \b(?:
        (?P<size>n[rcm]?)\s*=?\s*(?P<count>\d+)\b | format\s*=?\s*(?P<format>\w+)
        | diagonal\s*=?\s*(?P<diagonal>present|absent)
        | (?:(?P<axis>row|col|column|matrix|level)\s+)?labels\s*(?P<how>embedded\s*:?|:)
        | (?P<data>data\s*:)
    )"""
)
_MATRICES = ("fullmatrix", "upperhalf", "lowerhalf")
_LISTS = ("edgelist1", "edgelist2", "nodelist1", "nodelist2")
_ABBREVIATIONS = {
    "fm": "fullmatrix",
    "uh": "upperhalf",
    "lh": "lowerhalf",
    "edgelist": "edgelist1",
    "nodelist": "nodelist1",
}
_ABBREVIATIONS |= {f"{x[0]}l{x[-1]}": x for x in _LISTS}
# UCINET writes a missing value as 1E38.
_MISSING = 1e37


@dataclass
class _Axis:
    size: int
    labels: list[str]
    embedded: bool

    def locate(self, names: list[str]) -> np.ndarray:
        """Embedded labels are numbered as they come, whatever their letter case."""
        if self.embedded:
            known = {x.casefold(): k for k, x in enumerate(self.labels)}
            for name in names:
                if known.setdefault(name.casefold(), len(known)) == len(self.labels):
                    self.labels.append(name)
        places = np.array(
            [known[x.casefold()] if self.embedded else int(x) - 1 for x in names], int
        )
        if ((places < 0) | (places >= self.size)).any():
            raise ValueError(
                f"The data name other nodes than the {self.size} that the header gives."
            )
        return places

    def names(self, first: int) -> list[str]:
        if self.labels and not self.embedded and len(self.labels) != self.size:
            raise ValueError(f"There are {len(self.labels)} labels for {self.size} nodes.")
        if self.labels:  # Embedded labels never name the isolates.
            return self.labels + [f"isolate {k + 1}" for k in range(self.size - len(self.labels))]
        return [str(first + k) for k in range(self.size)]


def _words(text: str) -> list[str]:
    return [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|([^\s,]+)', text)]


def read(text: str, options: Options) -> Ties:
    settings, labels, embedded, data = _header(text)
    layout = _ABBREVIATIONS.get(layout := settings.get("format", "fullmatrix"), layout)
    if layout not in _MATRICES + _LISTS:
        raise ValueError(f"The format {layout} is not read; export a full matrix or an edge list.")
    height, width = (
        require_count("N, NR or NC", int(settings.get(x, settings.get("n", 0))), 1, MAX_NODES)
        for x in ("nr", "nc")
    )
    require_memory(200 * (height + width), "Reading the nodes", "Check the sizes in the header.")
    rows, columns = (
        _Axis(size, [*labels.get(axis, labels.get("", []))], bool(embedded & {axis, ""}))
        for axis, size in (("row", height), ("col", width))
    )
    # UCINET may write NR and NC for a square matrix too, with the same labels for both.
    two_mode = layout.endswith("2") or height != width or options.two_mode
    columns = rows if layout in _LISTS and not two_mode else columns
    count = require_count("NM", int(settings.get("nm", 1)), 1, len(data) + 1)
    chosen = choose(
        labels.get("lev") or labels.get("mat") or range(count), options.network, "matrices"
    )
    if layout in _LISTS:
        matrix = _lists(data, layout, rows, columns, count, options)[chosen]
    else:
        diagonal = settings.get("diagonal") != "absent"
        matrix = _matrices(_words(data), layout, diagonal, rows, columns, count, options)[chosen]
    first, second = rows.names(1), columns.names(height + 1)
    if two_mode or (rows.labels and columns.labels and set(first).isdisjoint(second)):
        return from_two_mode(matrix, first, second, options)
    if rows.labels and columns.labels and first != second:
        if set(first) != set(second):
            raise ValueError("The rows' and the columns' labels differ in part; correct them.")
        places = {name: k for k, name in enumerate(second)}
        matrix = matrix[:, [places[name] for name in first]]
    return from_matrix(matrix, second if columns.labels and not rows.labels else first, options)


def _header(text: str) -> tuple[dict[str, str], dict[str, list[str]], set[str], str]:
    """The settings, the labels by axis, the axes whose labels are embedded, and the data."""
    settings, labels, embedded = dict[str, str](), dict[str, list[str]](), set[str]()
    listing, since = None, 0
    for found in (x for x in _KEYWORD.finditer(text) if x.lastgroup):
        if listing is not None:
            if found["size"] and "=" not in found[0]:  # A label, such as N1.
                continue
            labels[listing], listing = _words(text[since : found.start()]), None
        if found["data"]:
            return settings, labels, embedded, text[found.end() :]
        if found["how"] == ":":
            listing, since = (found["axis"] or "").lower()[:3], found.end()
        elif found["how"]:
            embedded.add((found["axis"] or "").lower()[:3])
        else:
            kind = found.lastgroup or ""
            settings[(found["size"] or kind).lower()] = found[kind].lower()
    raise ValueError("The header does not end in DATA:.")


def _numbers(words: list[str], options: Options) -> np.ndarray:
    numbers = read_numbers(words, options, "the data")
    return np.where(numbers >= _MISSING, np.nan, numbers)


def _matrices(
    words: list[str],
    layout: str,
    diagonal: bool,
    rows: _Axis,
    columns: _Axis,
    count: int,
    options: Options,
) -> np.ndarray:
    """Rows may wrap, so only the count of the values says where each ends."""
    half, size = layout != "fullmatrix", rows.size * columns.size
    cells = ((size + rows.size) // 2 if half else size) - rows.size * (not diagonal)
    length = cells + rows.embedded * rows.size + columns.embedded * columns.size
    if len(words) != count * length:
        raise ValueError(
            f"The data have {len(words):,} entries, and the header implies {count * length:,}."
        )
    i, j = np.indices((rows.size, columns.size), sparse=True)
    given = {"upperhalf": i <= j, "lowerhalf": i >= j}.get(layout, True) & ((i != j) | diagonal)
    matrices = np.zeros((count, *given.shape))
    for matrix, block in zip(
        matrices, np.array(words, dtype=object).reshape(count, -1), strict=True
    ):
        down, across = np.arange(rows.size), np.arange(columns.size)
        if columns.embedded:
            across, block = columns.locate(list(block[: columns.size])), block[columns.size :]
        if rows.embedded:
            starts = down + np.append(0, given.sum(axis=1).cumsum()[:-1])
            down, block = rows.locate(list(block[starts])), np.delete(block, starts)
        matrix[given] = _numbers(list(block), options)
        matrix[np.ix_(down, across)] = np.where(given, matrix, matrix.T) if half else matrix.copy()
    return matrices


def _lists(
    data: str, layout: str, rows: _Axis, columns: _Axis, count: int, options: Options
) -> list[sparse.csr_array]:
    blocks, matrices = re.split(r"(?m)^\s*[!|]\s*$", data.rstrip().rstrip("!|")), []
    if len(blocks) != count:
        raise ValueError(f"The data have {len(blocks)} lists, parted by !, and NM is {count}.")
    for block in blocks:
        lines = list(filter(None, map(_words, block.split("\n"))))
        if rows is columns:  # Nodes are numbered in the order of reading.
            rows.locate([x for line in lines for x in (line if layout[0] == "n" else line[:2])])
        rows.locate([line[0] for line in lines])
        if layout.startswith("nodelist"):
            ties = [(line[0], other, "1") for line in lines for other in line[1:]]
        else:
            ties = [(line[0], line[1], [*line, "1"][2]) for line in lines if len(line) > 1]
        first, second, values = ([tie[k] for tie in ties] for k in range(3))
        entries = _numbers(values, options), (rows.locate(first), columns.locate(second))
        matrices.append(sparse.csr_array(entries, shape=(rows.size, columns.size)))
    return matrices
