"""`as_networks` and `read_networks`: the rules for one network, with a time or a layer to a tie."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayeslpm.data.networks import LAYER, TIME, Networks
from bayeslpm.data.reading import node_tables, read
from bayeslpm.data.reading.convert import Nodes, ReadingNote, Selection, ties_and_nodes
from bayeslpm.data.reading.occasions import Occasions, Rows
from bayeslpm.data.reading.options import Choice, Options, Undecided

_OPTIONS = ("directed", "weight", "source", "target", "missing_values", "layout", "decimal")


def as_networks(
    data: Any,
    *,
    time: Choice | bool = None,
    layer: Choice | bool = None,
    nodes: Nodes = None,
    missing: Rows = None,
    absent: Rows = None,
    bipartite: Selection | bool = None,
    order: Selection = None,
    **options: Any,
) -> Networks:
    """Make `Networks` from a table with a column of times or layers, or from several networks.

    Other `options` are those of `as_network`. An attribute changes with time if the graphs say so,
    if `nodes` has a row for each node and time, or if it has columns such as `age_1` and `age_2`.

    >>> table = pd.DataFrame({"source": list("abb"), "target": list("bca"), "wave": [1, 1, 2]})
    >>> list(lpm.as_networks(table, time="wave", directed=True))
    [1, 2]

    Parameters
    ----------
    data : A DataFrame of ties; or a dict, a list or a (network, row, column) array of networks.
    time, layer : One of them: the table's column, or True for the others. Times are numbers or
        dates, and a list's are 0, 1, 2 and so on.
    missing : (source, target, key) rows that were not observed.
    absent : (node, key) rows, where all of that node's pairs are missing. By default, those that
        a graph, a labelled matrix or a node table by time leaves out.

    Returns
    -------
    A mapping from each time or layer to a `Network`.
    """
    if isinstance(data, Networks) and absent is None:
        absent = [(data.nodes[i], list(data)[k]) for k, i in np.argwhere(data.absent)]
    kind, given = _settled(time, layer, bipartite, options, _OPTIONS)
    if (is_table := isinstance(data, pd.DataFrame)) == (given.by is None):
        raise ValueError(
            f"`{kind}` names a column for a table, and is True for a dict or an array."
        )
    if is_table:
        ties, table = ties_and_nodes(data, nodes, given)
        column = data.get(given.by)
        ranked = column is not None and column.dtype == "category" and column.cat.ordered
        occasions = Occasions.of_column(
            kind, ties, list(column.unique().sort_values()) if ranked else []
        )
    else:
        occasions, table = _from_several(data, kind, nodes, given)
    return _noted(occasions.split(table, missing, absent, bipartite, order, given, is_table))


def read_networks(
    path: read.File,
    *,
    time: Choice | bool = None,
    layer: Choice | bool = None,
    nodes: read.File | Nodes = None,
    missing: Rows = None,
    absent: Rows = None,
    bipartite: Selection | bool = None,
    order: Selection = None,
    encoding: str = "utf-8-sig",
    **options: Any,
) -> Networks:
    """Read a table with a column of times or layers, or a file that holds several networks.

    For the second, such as a DL file, a Pajek project or a workbook with a sheet for each, pass
    `time=True` or `layer=True`. The rest is as in `as_networks` and `read_network`.

    >>> _ = Path("waves.csv").write_text("source,target,year\\na,b,2020\\nb,c,2023\\n")
    >>> list(lpm.read_networks("waves.csv", time="year", directed=False))
    [2020, 2023]
    """
    kind, given = _settled(time, layer, bipartite, options, (*_OPTIONS, "header", "separator"))
    with read.explaining_memory(path):
        occasions = _from_file(Path(path), kind, given, encoding)
        table, numbered = read.label(occasions.ties, nodes, given, encoding)
        networks = occasions.split(table, missing, absent, bipartite, order, given, not numbered)
    return _noted(networks)


def _settled(
    time: Any, layer: Any, bipartite: Any, options: dict[str, Any], known: tuple[str, ...]
) -> tuple[str, Options]:
    chosen = [(k, x) for k, x in ((TIME, time), (LAYER, layer)) if x is not None and x is not False]
    if len(chosen) != 1:
        raise ValueError("Give one of `time` and `layer`: a table's column, or True.")
    if unknown := options.keys() - set(known):
        raise TypeError(f"There is no option {unknown.pop()!r}; the others are {known}.")
    ((kind, by),) = chosen
    return kind, Options(**options, two_mode=bipartite is True, by=None if by is True else by)


def _from_several(
    data: Any, kind: str, nodes: Nodes, options: Options
) -> tuple[Occasions, pd.DataFrame | None]:
    if not (isinstance(data, Mapping | list | tuple) or getattr(data, "ndim", 0) == 3):
        raise TypeError(
            f"Expected a DataFrame, a dict, a list or a 3-D array; got {type(data).__name__}. "
            "Use `read_networks` for a file."
        )
    named = dict(data.items() if isinstance(data, Mapping) else enumerate(data))
    nodes = nodes if nodes is None or isinstance(nodes, pd.DataFrame) else list(nodes)
    # Only a matrix needs the labels, and each of them once.
    labels = None if nodes is None else node_tables.from_object(nodes, ()).index.unique()
    sources = [ties_and_nodes(x, labels, options)[0] for x in named.values()]
    occasions = Occasions.of_parts(kind, list(named), sources)
    return occasions, None if nodes is None else node_tables.from_object(
        nodes, occasions.ties.labels
    )


def _from_file(path: Path, kind: str, options: Options, encoding: str) -> Occasions:
    try:
        ties = read.read_ties(path, options, encoding)
    except Undecided as several:
        if options.by is not None or not several.names:
            raise ValueError(f"{several} A column of times or layers needs one table.") from None
        numbers, names = range(len(several.names)), list(map(_stem, map(str, several.names)))
        sources = [read.read_ties(path, replace(options, network=k), encoding) for k in numbers]
        return Occasions.of_parts(
            kind, names if len(set(names)) == len(names) else numbers, sources
        )
    if ties.occasions is None:
        raise ValueError(f"{path.name} holds one network; name its column in `{kind}`.")
    return Occasions.of_column(kind, ties)


def _stem(name: str) -> str:
    """A member of an archive, without its folder and its ending."""
    return Path(name).stem if Path(name).suffix[1:].isalpha() else name


def _noted(networks: Networks) -> Networks:
    if networks.notes:
        warnings.warn(" ".join(networks.notes), ReadingNote, stacklevel=3)
    return networks
