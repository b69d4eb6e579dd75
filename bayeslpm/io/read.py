"""`read_network`: from a file to a `Network`."""

import gzip
import re
import unicodedata
import warnings
import zlib
from os import PathLike
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx
import numpy as np
import pandas as pd

from bayeslpm.io import formats, tables
from bayeslpm.io.convert import Nodes, Selection, as_network
from bayeslpm.io.ties import Weight
from bayeslpm.network import Network, Pairs, listed_pairs

MOST_CHARACTERS = 1_000_000_000
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")

type File = str | PathLike[str]


class ReadingNote(UserWarning):
    """Something was merged, dropped or assumed while reading a file."""


def read_network(
    path: File,
    *,
    directed: bool | None = None,
    nodes: File | Nodes = None,
    missing: Pairs | None = None,
    bipartite: Selection | bool = None,
    weight: Weight = None,
    order: Selection = None,
    layout: str | None = None,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str = "utf-8-sig",
) -> Network:
    """Read an edge list, a matrix, or a GraphML, GML, Pajek or Matrix Market file, gzipped or not.

    Labels stay as written, and are integers if all of them are plain integers. Whatever was merged,
    dropped or assumed is given in a warning and in `network.notes`.

    >>> _ = Path("ties.csv").write_text("Source;Target\\nMüller;007\\n007;NA\\n", encoding="utf-8")
    >>> lpm.read_network("ties.csv", directed=False).nodes
    ('Müller', '007', 'NA')

    Parameters
    ----------
    directed, missing, bipartite, weight, order : As in `as_network`.
    nodes : A file or DataFrame of node attributes, which may add isolates.
    layout : "edges" or "matrix", for delimited text that could be either.
    header : Whether the first row names the columns.
    separator : The character between columns; a space stands for any run of blanks.
    """
    if layout not in (None, "edges", "matrix"):
        raise ValueError(f'`layout` must be "edges" or "matrix"; got {layout!r}.')
    text = _read_text(path, encoding)
    if bipartite is None and re.match(r"\s*%\s*bip\b", text):
        raise ValueError(f"{path} numbers its two sides separately; give each side a prefix.")
    if kind := formats.find_format(text):
        try:
            ties = formats.READERS[kind](text, weight, bipartite is True)
        except (nx.NetworkXError, ParseError, ValueError, KeyError, IndexError) as error:
            raise ValueError(f"{path} could not be read as {kind}: {error}") from None
    else:
        ties = tables.read_ties(text, layout, header, separator, weight, bipartite is True)

    written = set(map(str, ties.labels))
    ties.notes += _look_alikes(written)
    table = None
    if isinstance(nodes, str | PathLike):
        nodes = table = tables.read_nodes(_read_text(nodes, encoding), written)
        added = [label for label in table.index if label not in written]
        ties.notes += [
            f"The node table adds {len(added)} isolates, such as {x!r}." for x in added[-1:]
        ]
        written |= set(added)
    elif nodes is not None and not isinstance(nodes, pd.DataFrame):
        nodes = list(nodes)
    if all(map(_PLAIN_INTEGER.fullmatch, written)):
        ties.labels = [int(str(label)) for label in ties.labels]
        nodes = nodes if table is None else table.set_axis(table.index.astype(int))
    unknown = ties.pairs[np.isnan(ties.weights)].tolist()
    unobserved = [(ties.labels[i], ties.labels[j]) for i, j in unknown if i != j]
    ties.notes += [f"Read {len(unobserved)} NA values as missing."] * bool(unobserved)
    network = as_network(
        ties,
        directed=directed,
        nodes=nodes,  # type: ignore[arg-type]
        missing=unobserved + listed_pairs(missing),
        bipartite=bipartite,
        weight=weight,
        order=order,
    )
    if network.notes:
        warnings.warn(f"{Path(path).name}: {' '.join(network.notes)}", ReadingNote, stacklevel=2)
    return network


def _look_alikes(labels: set[str]) -> list[str]:
    """A note if two labels may be one node, typed in two ways."""
    if twice := sorted(x for x in labels if x.endswith(".0") and x[:-2] in labels):
        raise ValueError(
            f"Both {twice[0]} and {twice[0][:-2]} are labels. Save the ids as integers."
        )
    seen: dict[str, str] = {}
    for label in sorted(x for x in labels if not x.isdigit()):
        other = seen.setdefault(unicodedata.normalize("NFKC", label).casefold(), label)
        if other != label:
            return [f"Kept {other!r} and {label!r} apart; they differ only in case or encoding."]
    return []


def _read_text(path: File, encoding: str) -> str:
    opener: Any = gzip.open if Path(path).suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding) as file:
            pieces = []
            while piece := file.read(MOST_CHARACTERS // 100):
                pieces.append(piece)
                if len(pieces) > 100:
                    raise ValueError(f"{path} is over 1 GB of text; load it as a sparse matrix.")
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or name its "
            '`encoding`, such as "cp1252" or "utf-16".'
        ) from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is not a whole gzip file ({error}); copy it again.") from None
    except LookupError:
        raise ValueError(f"There is no `encoding` called {encoding!r}.") from None
    return "".join(pieces)
