"""`as_network`: one set of rules for ties, wherever they come from."""

import warnings
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse

from bayeslpm.data.network import Network, Pairs, no_pairs
from bayeslpm.data.reading import layouts, node_tables
from bayeslpm.data.reading import ties as sources
from bayeslpm.data.reading.labels import note_look_alikes
from bayeslpm.data.reading.merging import merge
from bayeslpm.data.reading.numbers import UNOBSERVED
from bayeslpm.data.reading.options import Choice, Options, Weight, choose
from bayeslpm.data.reading.sides import find_sides
from bayeslpm.data.reading.ties import Ties

type Nodes = pd.DataFrame | Iterable[Hashable] | None
type Selection = str | Iterable[Hashable] | None


class ReadingNote(UserWarning):
    """Something was merged, dropped or assumed while reading a network."""


def as_network(
    data: Any,
    *,
    directed: bool | None = None,
    nodes: Nodes = None,
    missing: Pairs | None = None,
    bipartite: Selection | bool = None,
    weight: Weight = None,
    order: Selection = None,
    source: Choice = None,
    target: Choice = None,
    missing_values: Any = None,
    network: Choice = None,
    layout: str | None = None,
    decimal: str | None = None,
) -> Network:
    """Make a `Network` from a networkx graph, an adjacency matrix or a DataFrame.

    Where the data leave a doubt, the error names it and the option that settles it. Whatever was
    merged, dropped or assumed is given in a `ReadingNote` warning and in `network.notes`.

    >>> edges = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"]})
    >>> lpm.as_network(edges, directed=True, nodes=["a", "b", "c", "d"])
    Network: directed, 4 nodes, 2 edges

    Parameters
    ----------
    data : A networkx graph, a SciPy or NumPy matrix, an edge list or a labelled matrix.
    directed : By default, what the graph says, or whether the matrix is asymmetric.
    nodes : Labels, or a table of attributes by label. It may add isolates.
    missing : Pairs of labels that were not observed.
    bipartite : A node attribute with two values (the lower is the first side), or the labels
        of the first side. True uses the attribute "bipartite", a two-mode matrix's rows, or an
        edge list's sources. By default that attribute is obeyed if it splits every edge.
    weight : The edge attribute or column with the weights, or False for none.
    order : The labels in order of arrival, or the attribute to sort them by.
    source, target : The columns that hold a tie's ends, by name or by position from 0.
    missing_values : Codes that mean "not observed", besides NA and NaN.
    network : Which of several to read, by name or by position from 0. In memory, several are a
        dict, a list, or an array of (network, row, column).
    layout : "edges", "matrix", or "adjacency" for a node and all its partners in each row.
    decimal : "." or ",", for numbers such as 1,250 that could be read either way.
    """
    given = (directed, nodes, missing, bipartite, weight, order, missing_values)
    options = Options(
        directed,
        bipartite is True,
        weight,
        source,
        target,
        missing_values,
        network,
        layout,
        decimal=decimal,
    )
    data = _one_of(data, network)
    if isinstance(data, Network):
        if all(x is None for x in given):
            return data
        if bipartite is None:
            bipartite = data.bipartite and [data.nodes[i] for i in data.ends[0]]
    ties, table = ties_and_nodes(data, nodes, options)
    result = assemble(
        ties, table, missing, bipartite, order, options, typed=isinstance(data, pd.DataFrame)
    )
    if result.notes:
        warnings.warn(" ".join(result.notes), ReadingNote, stacklevel=2)
    return replace(result, notes=data.notes + result.notes) if isinstance(data, Network) else result


def ties_and_nodes(data: Any, nodes: Nodes, options: Options) -> tuple[Ties, pd.DataFrame | None]:
    """What an object lists, and `nodes` as a table by label."""
    if isinstance(nodes, str | PathLike):
        raise TypeError("`nodes` must be labels or a DataFrame; `read_network` takes a file.")
    if isinstance(data, np.ndarray) or sparse.issparse(data):
        table = None if nodes is None else node_tables.from_object(nodes, ())
        return _from_array(data, table, options), table
    ties = _from_object(data, options)
    return ties, None if nodes is None else node_tables.from_object(nodes, ties.labels)


def _one_of(data: Any, wanted: Choice) -> Any:
    if isinstance(data, Mapping):
        return list(data.values())[choose(list(data), wanted, "networks")]
    if getattr(data, "ndim", 0) == 3 or (isinstance(data, list | tuple) and wanted is not None):
        return data[choose(range(len(data)), wanted, "networks")]
    if wanted is not None:
        raise ValueError("The data hold one network; leave `network` out.")
    return data


def _from_array(data: Any, table: pd.DataFrame | None, options: Options) -> Ties:
    if np.ma.isMaskedArray(data):
        data = np.ma.filled(data.astype(float), np.nan)
    if options.source is not None or options.layout not in (None, "matrix"):
        return layouts.from_frame(pd.DataFrame(data), options)
    labels = None if table is None else list(table.index)
    if labels is not None and set(labels) == set(range(len(labels))):
        labels = sorted(labels)  # Row numbers are labels too: join on them.
    if options.two_mode and data.ndim == 2:
        labels, height = labels or list(range(sum(data.shape))), data.shape[0]
        if len(labels) != sum(data.shape):
            raise ValueError(f"`nodes` has {len(labels)} labels for {data.shape} rows and columns.")
        return sources.from_two_mode(data, labels[:height], labels[height:], options)
    return sources.from_matrix(data, labels, options)


def _from_object(data: Any, options: Options) -> Ties:
    if isinstance(data, pd.DataFrame):
        return layouts.from_frame(data, options)
    if options.source is not None:
        raise ValueError("`source` and `target` are for a table's columns; leave them out.")
    if isinstance(data, Network):
        return sources.from_network(data, options)
    if isinstance(data, nx.Graph):
        return sources.from_graph(data, options)
    remedy = "Use `read_network` for a file." if isinstance(data, str | PathLike) else ""
    raise TypeError(
        "Expected a networkx graph, a NumPy or SciPy matrix or a DataFrame; "
        f"got {type(data).__name__}. {remedy}"
    )


def assemble(
    ties: Ties,
    table: pd.DataFrame | None,
    missing: Pairs | None,
    bipartite: Selection | bool,
    order: Selection,
    options: Options,
    typed: bool,
) -> Network:
    """Join the node `table`, find the sides and merge the ties. `typed` labels may have slips."""
    return with_ties(framed(ties, table, bipartite, order, options, typed), ties, missing, options)


def framed(
    ties: Ties,
    table: pd.DataFrame | None,
    bipartite: Selection | bool,
    order: Selection,
    options: Options,
    typed: bool,
) -> Network:
    """The nodes, their attributes and their sides. `ties.pairs` then index those nodes."""
    network = _with_nodes(ties, table)
    if order is not None:
        network = _reorder(network, order)
    if table is not None or order is not None:
        ties.pairs = network.locate(ties.labels)[ties.pairs]
    ties.notes += note_look_alikes(network.nodes) if typed else []
    for _, column in [] if table is None else table.items():
        if pd.api.types.is_string_dtype(column.dropna()) and column.nunique() < len(column):
            ties.notes += note_look_alikes(set(column.dropna()) - set(UNOBSERVED))
    return replace(network, side=find_sides(network, ties, bipartite, options.directed))


def with_ties(network: Network, ties: Ties, missing: Pairs | None, options: Options) -> Network:
    network = merge(network, ties, False if network.bipartite else options.directed)
    if missing is not None:
        network = replace(network.hide(network.locate_pairs(missing)), notes=network.notes)
    if (unusable := np.isinf(network.weights)).any():
        raise ValueError(
            f"The pair {network.label_pairs(network.edges[unusable])[0]!r} has an infinite "
            "value. Correct it, or list the pair in `missing`."
        )
    return (
        replace(network, weights=np.ones(network.n_edges)) if options.weight is False else network
    )


def require_unique(labels: Sequence[Hashable]) -> None:
    if len(set(labels)) < len(labels):
        label = Counter(labels).most_common(1)[0][0]
        raise ValueError(f"The label {label!r} names more than one node; make labels unique.")


def _with_nodes(ties: Ties, table: pd.DataFrame | None) -> Network:
    """The nodes and their attributes, with no ties yet."""
    labels = ties.labels if table is None else list(table.index)
    for listed in [ties.labels] if table is None else [ties.labels, labels]:
        require_unique(listed)
    network = Network(tuple(labels), no_pairs(), np.empty(0), _attributes=ties.attributes)
    if table is None:
        return network
    known = set(labels)
    if absent := [label for label in ties.labels if label not in known]:
        raise ValueError(
            f"`nodes` lacks {len(absent)} of the network's nodes, such as {absent[0]!r}; its "
            f"labels look like {labels[:3]!r}. Add them, or make the labels agree."
        )
    attributes = table.reset_index(drop=True)
    if ties.attributes is not None:
        own = ties.attributes.set_axis(network.locate(ties.labels)).reindex(attributes.index)
        attributes = attributes.join(own.drop(columns=table.columns, errors="ignore"))
    return replace(network, _attributes=attributes)


def _reorder(network: Network, order: str | Iterable[Hashable]) -> Network:
    if isinstance(order, str):
        ranked = network.attribute(order).argsort(kind="stable").to_numpy()
    else:
        ranked = network.locate(order)
    if not np.array_equal(np.sort(ranked), np.arange(network.n_nodes)):
        raise ValueError(f"`order` must list each of the {network.n_nodes} nodes exactly once.")
    nodes = tuple(network.nodes[i] for i in ranked)
    return replace(network, nodes=nodes, _attributes=network.attributes.iloc[ranked])
