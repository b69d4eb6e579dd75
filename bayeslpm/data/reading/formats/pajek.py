"""Pajek's networks, and its project files, which hold several with partitions and vectors."""

import csv
import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bayeslpm.data.reading.numbers import is_value, read_numbers
from bayeslpm.data.reading.options import Options, choose
from bayeslpm.data.reading.ties import Ties, from_matrix, from_two_mode, note_codes
from bayeslpm.runtime.limits import MAX_NODES, require_count, require_memory

_TIE_SECTIONS = ("arcs", "edges", "arcslist", "edgeslist", "matrix")
_OBJECTS = ("network", "partition", "vector", "permutation", "cluster", "hierarchy")

type Section = tuple[str, list[list[str]]]


@dataclass
class _Object:
    """A network, a partition or a vector. A network's sections of ties are kept by relation."""

    kind: str
    name: str
    sizes: list[int] = field(default_factory=list)
    vertices: list[list[str]] = field(default_factory=list)
    relations: dict[str, list[Section]] = field(default_factory=dict)
    relation_names: dict[str, str] = field(default_factory=dict)


def _words(text: str) -> list[list[str]]:
    lines = (x.strip().replace("\t", " ") for x in text.split("\n"))
    rows = (next(csv.reader([x], delimiter=" ", skipinitialspace=True)) for x in lines)
    return [row for row in rows if row and not row[0].startswith("%")]


def _objects(text: str) -> list[_Object]:
    _, *parts = re.split(r"(?m)^[ \t]*\*(\w+)(.*)$", text)
    objects: list[_Object] = []
    for kind, rest, body in zip(map(str.lower, parts[::3]), parts[1::3], parts[2::3], strict=True):
        if kind == "vertices" and (not objects or objects[-1].sizes):
            objects.append(_Object("network", ""))
        if kind == "vertices":
            objects[-1].sizes = [int(x) for x in rest.split()[:2] if x.isdecimal()]
            objects[-1].vertices = _words(body)
        elif kind in _TIE_SECTIONS:
            _add_section(objects[-1], kind, rest, _words(body))
        elif kind in _OBJECTS:
            objects.append(_Object(kind, rest.strip().strip('"')))
        else:
            raise ValueError(f"The section *{kind} is unknown; ties go under *Arcs or *Edges.")
    if not set(map(str.lower, parts[::3])) & set(_TIE_SECTIONS):
        raise ValueError("There is no section of ties. Add *Arcs or *Edges, even if it is empty.")
    return objects


def _add_section(network: _Object, kind: str, heading: str, rows: list[list[str]]) -> None:
    """A relation is numbered in the section's heading, as `:1 "name"`, or on each row, as `1:`."""
    numbered = re.match(r'\s*:\s*(\d+)\s*"?([^"]*)', heading)
    usual, grouped = numbered[1] if numbered else "", dict[str, list[list[str]]]()
    if numbered and numbered[2].strip():
        network.relation_names[usual] = numbered[2].strip()
    for row in rows:
        own = row[0].endswith(":")
        grouped.setdefault(row[0][:-1] if own else usual, []).append(row[own:])
    for relation, lines in grouped.items():
        network.relations.setdefault(relation, []).append((kind, lines))


def read(text: str, options: Options) -> Ties:
    objects = _objects(text)
    networks = [x for x in objects if x.kind == "network" and x.sizes]
    choices = [
        (network, relation) for network in networks for relation in network.relations or [""]
    ]
    names = []
    for network, relation in choices:
        own = network.relation_names.get(relation, relation) if len(network.relations) > 1 else ""
        names.append(": ".join(filter(None, [network.name * (len(networks) > 1 or not own), own])))
    network, relation = choices[
        choose([x or k for k, x in enumerate(names)], options.network, "networks")
    ]
    n = require_count("the number of vertices", network.sizes[0], 1, MAX_NODES)
    require_memory(300 * n, "Reading the vertices", "Check the count after *Vertices.")
    ties = _ties(network.relations.get(relation, []), network.sizes, options)
    labels, attributes = _labels(network), pd.DataFrame(index=range(n))
    ties.labels = [*labels] if len(set(labels)) == n else [str(k + 1) for k in range(n)]
    if len(set(labels)) < n:
        attributes["label"] = labels
    if 0 < network.sizes[-1] < n:
        attributes["bipartite"] = (np.arange(n) >= network.sizes[1]).astype(int)
    # A partition has only its length to say which vertices it describes.
    if all(_labels(x) == labels for x in networks if x.sizes[0] == n):
        for x in objects:
            if x.kind in ("partition", "vector") and x.sizes[:1] == [n]:
                attributes[x.name or x.kind] = pd.to_numeric([y for row in x.vertices for y in row])
    ties.attributes = attributes
    return ties


def _labels(network: _Object) -> list[str]:
    named = {row[0]: row[1] for row in network.vertices if len(row) > 1}
    return [named.get(number, number) for number in map(str, range(1, network.sizes[0] + 1))]


def _ties(sections: list[Section], sizes: list[int], options: Options) -> Ties:
    n, kinds = sizes[0], [kind for kind, _ in sections]
    if "matrix" in kinds:
        if len(kinds) > 1:
            raise ValueError("A *Matrix shares its relation with other ties; number the relations.")
        shape = (sizes[1], n - sizes[1]) if 0 < sizes[-1] < n else (n, n)
        cells = read_numbers([x for row in sections[0][1] for x in row], options, "*Matrix")
        if cells.size != shape[0] * shape[1]:
            raise ValueError(
                f"*Matrix has {cells.size:,} values, and needs {shape[0]} by {shape[1]}."
            )
        if shape[0] == n:
            return from_matrix(cells.reshape(shape), None, options)
        return from_two_mode(cells.reshape(shape), range(shape[0]), range(shape[0], n), options)
    directed, rows = any(kind.startswith("arcs") for kind in kinds), []
    for kind, lines in sections:
        if kind.endswith("list"):
            own = [(line[0], other, "1") for line in lines for other in line[1:]]
        else:  # What follows the ends is a weight, or else a colour or a span of time.
            own = [(u, v, w if is_value(w) else "1") for u, v, w, *_ in ([*x, "1"] for x in lines)]
        rows += own + [(v, u, w) for u, v, w in own if directed and kind.startswith("edges")]
    pairs = np.abs(np.array([row[:2] for row in rows], dtype=np.int64).reshape(-1, 2))
    if len(outside := pairs[(pairs < 1) | (pairs > n)]):
        raise ValueError(f"A tie names vertex {outside[0]}, but *Vertices is {n}.")
    weights = read_numbers(
        ["1" if options.weight is False else row[2] for row in rows], options, "the weights"
    )
    return Ties([], (pairs - 1).astype(np.int32), weights, directed, notes=note_codes(weights))
