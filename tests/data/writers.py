"""A network written in each format and shape, by code that shares none with the reader.

A writer takes a `Case` and returns the file's content, with the options that leave no doubt.
"""

import csv
import gzip
import io
import zipfile
from dataclasses import dataclass
from functools import partial

import networkx as nx
import numpy as np
import openpyxl
from scipy import sparse
from scipy.io import mmwrite


@dataclass
class Case:
    """`matrix` is square, and symmetric unless `directed`; or else it has a `second` side."""

    matrix: np.ndarray
    labels: list
    directed: bool
    rng: np.random.Generator
    second: list | None = None

    @property
    def columns(self):
        return self.second or self.labels

    def cells(self, zeros=False):
        """(row, column, weight) by place, in random order."""
        square, (height, width) = self.second is None, self.matrix.shape
        cells = [
            (i, j, self.matrix[i, j].item())
            for i in range(height)
            for j in range(width)
            if (zeros or self.matrix[i, j]) and (not square or (i != j if self.directed else i < j))
        ]
        return [cells[k] for k in self.rng.permutation(len(cells))]

    def ties(self, zeros=False):
        return [[self.labels[i], self.columns[j], w] for i, j, w in self.cells(zeros)]

    def graph(self):
        graph = nx.DiGraph() if self.directed else nx.Graph()
        graph.add_nodes_from(self.labels)
        graph.add_weighted_edges_from(self.ties())
        return graph


def table(rows, separator=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n", **options).writerows(rows)
    return text.getvalue()


def workbook(**sheets):
    book, content = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def zipped(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(f"data/{name}.csv", text)
    return content.getvalue()


HEADER = ["Source", "Target", "Weight"]
ENDS = {"source": 0, "target": 1, "weight": 2}
ENDS_SECOND = {"source": 1, "target": 2, "weight": 3}


def edge_list(case, header=HEADER, separator=",", before="", **options):
    settled = ENDS | {"header": bool(header)}
    return before + table([header] * bool(header) + case.ties(), separator, **options), settled


def with_first_column(case, header, value):
    rows = [[value(k, case.rng), *tie] for k, tie in enumerate(case.ties())]
    return table([header] * bool(header) + rows), ENDS_SECOND | {"header": bool(header)}


def contacts(case, header, step):
    """A row for each unit of weight, in order of time."""
    pairs = [tie[:2] for tie in case.ties() for _ in range(int(tie[2]))]
    rows = [
        [step * (k // 2 + 1), *pairs[j]] for k, j in enumerate(case.rng.permutation(len(pairs)))
    ]
    return table([header] * bool(header) + rows, "\t"), {
        "source": 1,
        "target": 2,
        "header": bool(header),
    }


def timestamps(case):
    pairs = [tie[:2] for tie in case.ties()]
    return table([[*x, 1_500_000_000 + 97 * k] for k, x in enumerate(pairs)], " "), {
        "weight": False,
        "header": False,
        "layout": "edges",
    }


def with_zeros(case):
    return table([["a", "b", "met"], *case.ties(zeros=True)]), ENDS | {"header": True}


def counted(case):
    rows = [tie[:2] for tie in case.ties()]
    return table([[len(case.labels), len(rows)], *rows], " "), {"header": True, "layout": "edges"}


def european(case):
    spelled = [[u, v, f"{w:,}".translate(str.maketrans(",.", ".,"))] for u, v, w in case.ties()]
    return table([HEADER, *spelled], ";"), {"decimal": ","}


def grouped(case):
    return table([HEADER, *([u, v, f"{w:,}"] for u, v, w in case.ties())]), {"decimal": "."}


def line_breaks(case):
    texts = ['one\n\n"two"', "# three\n", "", "4,5\n6,7"]
    rows = [[*tie, texts[k % 4]] for k, tie in enumerate(case.ties())]
    return table([[*HEADER, "text"], *rows]), ENDS


def adjacency_list(case):
    lines = nx.generate_adjlist(nx.relabel_nodes(case.graph(), str), "\t")
    return "\n".join(lines), {"layout": "adjacency", "header": False, "separator": "\t"}


def matrix(case, corner="", header=True, names=True, change=None, heading=str, shuffle=False):
    cells = case.matrix.astype(object)
    order = case.rng.permutation(cells.shape[1]) if shuffle else range(cells.shape[1])
    cells = (change(cells) if change else cells)[:, order]
    rows = [[label] * names + list(row) for label, row in zip(case.labels, cells, strict=True)]
    top = [corner] * (names and corner is not None) + [heading(case.columns[j]) for j in order]
    return table([top] * header + rows), {"layout": "matrix", "header": header}


def with_totals(case):
    rows = [[x, *row, sum(row)] for x, row in zip(case.labels, case.matrix.tolist(), strict=True)]
    last = ["Total", *case.matrix.sum(axis=0), case.matrix.sum()]
    return table([["", *case.columns, "Total"], *rows, last]), {"layout": "matrix"}


def diagonal(mark):
    return lambda cells: np.where(np.eye(len(cells)), mark, cells)


def lower_half(mark):
    return lambda cells: np.where(np.tri(len(cells), k=-1), mark, cells)


def by_networkx(case, write):
    write(case.graph(), content := io.BytesIO())
    return content.getvalue(), {}


def by_scipy(case, banner):
    mmwrite(content := io.BytesIO(), sparse.coo_array(case.matrix))
    return content.getvalue().replace(b"%%", banner, 1), {}


def pajek(case, section):
    labels, shift = case.labels + (case.second or []), len(case.labels) * bool(case.second)
    lines = [f"*Vertices {len(labels)} {shift or ''}"]
    lines += [f'{k} "{x}" 0.1 0.2 0.5' for k, x in enumerate(labels, 1)]
    if section == "matrix":
        return "\n".join([*lines, "*Matrix", table(case.matrix.tolist(), " ")]), {}
    lines.append("*Arcs" if case.directed else "*Edges")
    return "\n".join(lines + [f"{i + 1} {j + 1 + shift} {w}" for i, j, w in case.cells()]), {}


def dl(case, layout, embedded=False):
    def quoted(labels):
        return [f'"{x}"' for x in labels]

    rows, columns, (height, width) = quoted(case.labels), quoted(case.columns), case.matrix.shape
    lines = [f"DL NR={height}, NC={width}" if case.second else f"dl n = {height}"]
    lines.append(f"format = {layout}{'' if layout.endswith(('x', 'f')) else 1 + bool(case.second)}")
    if embedded:
        lines.append("labels embedded")
    else:
        lines += (
            ["row labels:", *rows, "col labels:", *columns]
            if case.second
            else ["labels:", ",".join(rows)]
        )
        rows, columns = (list(map(str, range(1, size + 1))) for size in (height, width))
    lines.append("data:")
    if layout == "edgelist":
        lines += [
            f"{rows[i]} {columns[j]} {case.matrix[i, j]}" for i, j in np.argwhere(case.matrix)
        ]
    elif layout == "nodelist":
        lines += [
            " ".join([x, *np.compress(y, columns)]) for x, y in zip(rows, case.matrix, strict=True)
        ]
    else:
        lines += [" ".join(columns)] * embedded
        for i, row in enumerate(case.matrix.tolist()):
            kept = row[: i + 1] if layout == "lowerhalf" else row
            lines.append(" ".join([rows[i]] * embedded + list(map(str, kept))))
    return "\n".join(lines), {}


def konect(case):
    kind = "bip" if case.second else "asym" if case.directed else "sym"
    rows = [[i + 1, j + 1, w, 1_500_000_000] for i, j, w in case.cells()]
    return f"% {kind} weighted\n% 1 2 3\n" + table(rows, " "), {}


def as_r(label):
    return ("X" if str(label)[0].isdigit() else "") + str(label).replace(" ", ".")


# Beside each writer stands what it cannot hold.
WRITERS = {
    "edge list": (edge_list, "isolates"),
    "no header": (partial(edge_list, header=None, separator=" "), "isolates"),
    "no header, commas": (partial(edge_list, header=None), "isolates"),
    "unknown header": (partial(edge_list, header=["who", "whom", "count"]), "isolates"),
    "title": (partial(edge_list, separator=";", before="Our survey;;\nof 2020\n\n"), "isolates"),
    "quoted": (partial(edge_list, quoting=csv.QUOTE_ALL, separator="\t"), "isolates"),
    "commented header": (partial(edge_list, header=["# source", " target", " weight"]), "isolates"),
    "row numbers": (partial(with_first_column, header=None, value=lambda k, _: k + 1), "isolates"),
    "R's row numbers": (
        partial(with_first_column, header=["", "V1", "V2", "value"], value=lambda k, _: k + 1),
        "isolates",
    ),
    "dates": (
        partial(
            with_first_column,
            header=["on", "a", "b", "count"],
            value=lambda k, _: f"2020-01-{k % 28 + 1:02}",
        ),
        "isolates",
    ),
    "contacts": (partial(contacts, header=None, step=20), "isolates fractions"),
    "named contacts": (partial(contacts, header=["time", "a", "b"], step=1), "isolates fractions"),
    "timestamps": (timestamps, "isolates weights"),
    "listed zeros": (with_zeros, ""),
    "count line": (counted, "isolates weights labels two-mode"),
    "decimal commas": (european, "isolates"),
    "thousands": (grouped, "isolates"),
    "line breaks": (line_breaks, "isolates"),
    "adjacency list": (adjacency_list, "weights two-mode"),
    "matrix": (matrix, ""),
    "worded corner": (partial(matrix, corner="id"), ""),
    "no corner": (partial(matrix, corner=None), "two-mode"),
    "header only": (partial(matrix, names=False), "two-mode"),
    "row names only": (partial(matrix, header=False), "two-mode"),
    "bare matrix": (
        lambda case: (table(case.matrix.tolist(), " "), {"layout": "matrix", "header": False}),
        "labels from-0",
    ),
    "R's columns": (partial(matrix, heading=as_r, shuffle=True), "two-mode"),
    "dashes": (partial(matrix, change=diagonal("-")), "two-mode"),
    "upper triangle": (partial(matrix, change=lower_half(0)), "direction two-mode"),
    "blank triangle": (partial(matrix, change=lower_half("")), "direction two-mode"),
    "totals": (with_totals, ""),
    "workbook": (
        lambda case: (workbook(ties=[["Title"], [], HEADER, *case.ties()], empty=[]), {}),
        "isolates",
    ),
    "zip": (lambda case: (zipped(ties=edge_list(case)[0]), {}), "isolates"),
    "gzip": (lambda case: (gzip.compress(matrix(case)[0].encode()), {"layout": "matrix"}), ""),
    "GraphML": (partial(by_networkx, write=nx.write_graphml), "two-mode"),
    "GEXF": (partial(by_networkx, write=nx.write_gexf), "two-mode"),
    "GML": (partial(by_networkx, write=nx.write_gml), "two-mode"),
    "networkx's Pajek": (partial(by_networkx, write=nx.write_pajek), "two-mode"),
    "Pajek": (partial(pajek, section="ties"), ""),
    "Pajek's matrix": (partial(pajek, section="matrix"), ""),
    "Matrix Market": (partial(by_scipy, banner=b"%"), "labels two-mode"),
    "DL matrix": (partial(dl, layout="fullmatrix"), ""),
    "DL embedded": (partial(dl, layout="fullmatrix", embedded=True), ""),
    "DL half": (partial(dl, layout="lowerhalf", embedded=True), "direction two-mode"),
    "DL edges": (partial(dl, layout="edgelist"), ""),
    "DL embedded edges": (partial(dl, layout="edgelist", embedded=True), "isolates"),
    "DL nodes": (partial(dl, layout="nodelist", embedded=True), "weights isolates"),
    "KONECT": (konect, "isolates labels two-mode"),
}
