"""GraphML, GML, Pajek and Matrix Market, through networkx's and SciPy's readers."""

import io
import re
import shlex

import networkx as nx
from scipy.io import mmread

from bayeslpm.io import ties as sources
from bayeslpm.io.ties import Ties, Weight
from bayeslpm.limits import MAX_NODES, require_count, require_memory

_GML_START = re.compile(r"^\s*graph\s*\[", re.MULTILINE)


def find_format(text: str) -> str | None:
    """The format that the text announces, or None for delimited text."""
    start = text[:20_000]
    announced = {
        "graphml": "<graphml" in start and start.lstrip().startswith("<"),
        "mtx": start.lstrip().lower().startswith("%%matrixmarket"),
        "pajek": re.search(r"(?im)^\s*\*vertices\s+\d", start),
        "gml": _GML_START.search(start),
    }
    return next((name for name, found in announced.items() if found), None)


def _from_graph(graph: nx.Graph, weight: Weight) -> Ties:
    if weight is None:
        keys = {key for *_, data in graph.edges(data=True) for key in data}
        weight = sources.find_column(sorted(keys), sources.WEIGHT_NAMES)
    ties = sources.from_graph(graph, weight)
    ties.labels = list(map(str, ties.labels))
    return ties


def _use_labels(ties: Ties) -> Ties:
    """Name the nodes by their "label" attribute, if every node has its own."""
    table = ties.attributes
    if (
        table is not None
        and "label" in table
        and table["label"].astype(str).nunique() == len(table)
    ):
        ties.labels = list(map(str, table.pop("label")))
    return ties


def read_graphml(text: str, weight: Weight, two_mode: bool) -> Ties:
    return _from_graph(nx.parse_graphml(text.lstrip()), weight)


def read_gml(text: str, weight: Weight, two_mode: bool) -> Ties:
    # networkx refuses repeated edges unless the file declares them, and all but ASCII.
    text = _GML_START.sub("graph [ multigraph 1\n", text, count=1)
    graph = nx.parse_gml(text.encode("ascii", "xmlcharrefreplace").decode(), label=None)
    return _use_labels(_from_graph(graph, weight))


def read_pajek(text: str, weight: Weight, two_mode: bool) -> Ties:
    """networkx needs every vertex listed and reads one section of ties, so each goes in alone."""
    text = re.sub(r"(?m)^\s*%.*$", "", text)
    _, *parts = re.split(r"(?m)^\s*\*(\w+)(.*)$", text)
    sections = [
        (name.lower(), rest.split(), [x.strip() for x in body.split("\n") if x.strip()])
        for name, rest, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    ]
    _, sizes, listed = next(x for x in sections if x[0] == "vertices")
    n = require_count("the number of vertices", int(sizes[0]), 1, MAX_NODES)
    require_memory(1000 * n, "Reading the vertices", "Check the count after *Vertices.")
    entries = [shlex.split(line) for line in listed]
    labels = {entry[0]: entry[1] for entry in entries if len(entry) > 1}
    vertices = [f"*vertices {n}", *(f"{k} {k}" for k in range(1, n + 1))]
    filled = [(name, lines) for name, _, lines in sections if lines and name != "vertices"]
    graph = nx.MultiDiGraph() if any("arcs" in name for name, _ in filled) else nx.MultiGraph()
    graph.add_nodes_from((str(k), {"label": labels.get(str(k), k)}) for k in range(1, n + 1))
    for name, lines in filled:
        if name in ("arcslist", "edgeslist"):
            lines = [f"{x.split()[0]} {other}" for x in lines for other in x.split()[1:]]
        elif name not in ("arcs", "edges"):
            raise ValueError(f"Pajek's *{name} section is not supported; save *Arcs or *Edges.")
        part = nx.parse_pajek([*vertices, f"*{name.removesuffix('list')}", *lines])
        graph.add_edges_from((part.to_directed() if graph.is_directed() else part).edges(data=True))
    if len(graph) > n:
        raise ValueError(f"a tie names vertex {list(graph)[n]}, but *Vertices is {n}.")
    if len(sizes) > 1:
        nx.set_node_attributes(graph, {x: int(int(x) > int(sizes[1])) for x in graph}, "bipartite")
    return _use_labels(_from_graph(graph, weight))


def read_matrix_market(text: str, weight: Weight, two_mode: bool) -> Ties:
    matrix = mmread(io.StringIO(text.lstrip()), spmatrix=False)
    rows, total = (
        matrix.shape[0],
        require_count("the matrix's size", sum(matrix.shape), 2, MAX_NODES),
    )
    labels: list = [str(k + 1) for k in range(total if two_mode else rows)]
    if two_mode:
        return sources.from_two_mode(matrix, labels[:rows], labels[rows:])
    return sources.from_matrix(matrix, labels)


READERS = {"graphml": read_graphml, "gml": read_gml, "pajek": read_pajek, "mtx": read_matrix_market}
