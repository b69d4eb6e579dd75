"""The field's file formats, each recognised by how it begins."""

import re
from collections.abc import Callable
from dataclasses import replace
from xml.etree.ElementTree import ParseError

import networkx as nx

from bayeslpm.data.reading.files import Part, refuse_other_formats
from bayeslpm.data.reading.formats import delimited, graphs, matrix_market, pajek, ucinet
from bayeslpm.data.reading.options import Options, Undecided
from bayeslpm.data.reading.ties import Ties
from bayeslpm.runtime.limits import require_memory

# Their parsers make Python objects for every tie.
_MEMORY_FOR_A_BYTE = 40
_FORMATS: dict[str, tuple[str, Callable[[str, Options], Ties]]] = {
    "GraphML": (r"\A\s*(<[\s\S]*?)?<graphml\b", graphs.read_graphml),
    "GEXF": (r"\A\s*(<[\s\S]*?)?<gexf\b", graphs.read_gexf),
    "Matrix Market": (r"(?i)\A\s*%+\s?matrixmarket", matrix_market.read),
    "Pajek": (r"(?im)^\s*\*vertices\s+\d", pajek.read),
    "UCINET DL": (r"(?i)\A\s*dl[\s,]+(n[rcm]?\b|format|title|data\b)", ucinet.read),
    "GML": (graphs.GML_START, graphs.read_gml),
}


def read(part: Part, options: Options) -> Ties:
    contents = [part.read()]
    start = contents[0][:20_000].decode(errors="ignore")
    found = [name for name, (pattern, _) in _FORMATS.items() if re.search(pattern, start)]
    if part.separator or not found:
        refuse_other_formats(part.name, start)
        # Popped, so that the text is freed as soon as it has been split.
        return delimited.read(
            contents.pop, start, replace(options, separator=part.separator or options.separator)
        )
    if options.source is not None:
        raise ValueError(f"A {found[0]} file has no columns; leave out `source` and `target`.")
    if options.by is not None:
        raise ValueError(f"A {found[0]} file has no columns; pass time=True or layer=True.")
    require_memory(
        _MEMORY_FOR_A_BYTE * len(contents[0]), f"Reading {part.name}", "Save it as an edge list."
    )
    try:
        return _FORMATS[found[0]][1](contents.pop().decode(), options)
    except Undecided as error:
        raise Undecided(f"{part.name}, read as {found[0]}: {error}", error.names) from None
    except (
        nx.NetworkXError,
        ParseError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
    ) as error:
        raise ValueError(f"{part.name}, read as {found[0]}: {error}") from None
