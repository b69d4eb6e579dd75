"""`as_network`: one set of rules for ties, wherever they come from."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import replace
from os import PathLike
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse

from bayeslpm.io import ties as sources
from bayeslpm.io.ties import Ties, Weight
from bayeslpm.network import (
    Network,
    Pairs,
    is_among,
    listed_pairs,
    no_pairs,
    orient,
    pairs_from_keys,
)

type Nodes = pd.DataFrame | Iterable[Hashable] | None
type Selection = str | Iterable[Hashable] | None


def as_network(
    data: Any,
    *,
    directed: bool | None = None,
    nodes: Nodes = None,
    missing: Pairs | None = None,
    bipartite: Selection | bool = None,
    weight: Weight = None,
    order: Selection = None,
) -> Network:
    """Make a `Network` from a networkx graph, an adjacency matrix or a DataFrame.

    Self-loops and zero weights are dropped, and repeated edges add up. `network.notes` says so.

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
    weight : The edge attribute or column with the weights ("weight" by default), or False.
    order : The labels in order of arrival, or the attribute to sort them by.
    """
    if isinstance(data, Network):
        if all(x is None for x in (directed, nodes, missing, bipartite, weight, order)):
            return data
        unobserved = data.label_pairs(data.missing)
        if directed and not data.directed:
            unobserved += [(v, u) for u, v in unobserved]
        missing = [*unobserved, *listed_pairs(missing)]
        if bipartite is None:
            bipartite = data.bipartite and [data.nodes[i] for i in data.ends[0]]
    if isinstance(data, np.ndarray) or sparse.issparse(data):
        table = None if nodes is None else _node_table(nodes, None)
        ties = _read_matrix(data, table, bipartite is True)
    else:
        ties = _read(data, weight, bipartite is True)
        table = None if nodes is None else _node_table(nodes, ties.labels)
    network = _label(ties, table)
    if order is not None:
        network = _reorder(network, order)
    pairs = network.locate(ties.labels)[ties.pairs]
    if bipartite is None and (side := _stated_sides(network, pairs[ties.weights != 0])) is not None:
        both_ways = ties.directed and np.ptp(side[pairs[:, 0]].astype(int)) > 0
        bipartite, directed = True, both_ways if directed is None else directed
    if bipartite is not None and bipartite is not False:
        if directed:
            raise ValueError(
                "Directed bipartite networks are not supported; pass directed=False, or "
                "bipartite=False to allow ties within a side."
            )
        network, directed = replace(network, side=_sides(network, pairs, bipartite)), False
    network = _merge(network, pairs, ties, directed)
    if missing is not None:
        network = replace(network.hide(network.locate_pairs(missing)), notes=network.notes)
    unusable = ~np.isfinite(network.weights)
    if unusable.any():
        raise ValueError(
            f"The pair {network.label_pairs(network.edges[unusable])[0]!r} has a NaN or infinite "
            "value. List unobserved pairs in `missing`."
        )
    if weight is False:
        network = replace(network, weights=np.ones(network.n_edges))
    return network


def _read_matrix(data: Any, table: pd.DataFrame | None, two_mode: bool) -> Ties:
    labels = None if table is None else list(table.index)
    if labels is not None and set(labels) == set(range(len(labels))):
        labels = sorted(labels)  # Row numbers are labels too: join on them.
    if two_mode and data.ndim == 2:
        labels = labels or list(range(sum(data.shape)))
        return sources.from_two_mode(data, labels[: data.shape[0]], labels[data.shape[0] :])
    return sources.from_matrix(data, labels)


def _read(data: Any, weight: Weight, two_mode: bool) -> Ties:
    if isinstance(data, Ties):
        return data
    if isinstance(data, Network):
        return sources.from_network(data)
    if isinstance(data, nx.Graph):
        return sources.from_graph(data, weight)
    if isinstance(data, pd.DataFrame):
        return sources.from_frame(data, weight, two_mode)
    remedy = "Use `read_network` for a file." if isinstance(data, str | PathLike) else ""
    raise TypeError(
        "Expected a networkx graph, a NumPy or SciPy matrix or a DataFrame; "
        f"got {type(data).__name__}. {remedy}"
    )


def _node_table(nodes: Any, labels: list[Hashable] | None) -> pd.DataFrame:
    if isinstance(nodes, str | PathLike):
        raise TypeError("`nodes` must be labels or a DataFrame; `read_network` takes a file.")
    if not isinstance(nodes, pd.DataFrame):
        return pd.DataFrame(index=pd.Index(list(nodes), dtype=object, tupleize_cols=False))
    column = sources.find_column(nodes.columns, sources.NODE_NAMES)
    numbered = nodes.index.name is None and pd.api.types.is_integer_dtype(nodes.index)
    return nodes if column is None or not numbered else _join_key(nodes, column, labels)


def _join_key(nodes: pd.DataFrame, column: Any, labels: list[Hashable] | None) -> pd.DataFrame:
    """Index by `column`, unless only the row numbers hold the network's labels."""
    if (
        labels is not None
        and not set(labels) <= set(nodes[column])
        and set(labels) <= set(nodes.index)
    ):
        return nodes
    return nodes.set_index(column)


def _label(ties: Ties, table: pd.DataFrame | None) -> Network:
    """The nodes and their attributes, with no ties yet."""
    labels = ties.labels if table is None else list(table.index)
    for listed in (ties.labels, labels):
        if len(set(listed)) < len(listed):
            label = Counter(listed).most_common(1)[0][0]
            raise ValueError(f"The label {label!r} names more than one node; make labels unique.")
    network = Network(tuple(labels), no_pairs(), np.empty(0), _attributes=ties.attributes)
    if table is None:
        return network
    known = set(labels)
    absent = [label for label in ties.labels if label not in known]
    if absent:
        raise ValueError(
            f"`nodes` lacks {len(absent)} of the network's nodes, such as {absent[0]!r}; its "
            f"labels look like {labels[:3]!r}. Add them, or make the labels agree."
        )
    attributes = table.reset_index(drop=True)
    if ties.attributes is not None:
        own = ties.attributes.set_axis(network.locate(ties.labels)).reindex(attributes.index)
        attributes = attributes.join(own.drop(columns=table.columns, errors="ignore"))
    return replace(network, _attributes=attributes)


def attribute(network: Network, name: Hashable) -> pd.Series:
    """A node attribute that every node has."""
    attributes = network.attributes
    if name not in attributes:
        raise ValueError(f"The nodes have no attribute {name!r}; they have {list(attributes)}.")
    column = attributes[name]
    lacking = column.isna() | column.isin([np.inf, -np.inf])
    if lacking.any():
        node = network.nodes[lacking.argmax()]
        raise ValueError(f"Node {node!r} has no finite value for {name!r}; fill it in.")
    return column


def _reorder(network: Network, order: str | Iterable[Hashable]) -> Network:
    if isinstance(order, str):
        ranked = attribute(network, order).argsort(kind="stable").to_numpy()
    else:
        ranked = network.locate(order)
    if not np.array_equal(np.sort(ranked), np.arange(network.n_nodes)):
        raise ValueError(f"`order` must list each of the {network.n_nodes} nodes exactly once.")
    nodes = tuple(network.nodes[i] for i in ranked)
    return replace(network, nodes=nodes, _attributes=network.attributes.iloc[ranked])


def _stated_sides(network: Network, pairs: np.ndarray) -> np.ndarray | None:
    """The sides that networkx's attribute "bipartite" gives, if it splits every edge."""
    if "bipartite" not in (attributes := network.attributes):
        return None
    codes, sides = pd.factorize(attributes["bipartite"])
    splits = len(sides) == 2 and codes.min() == 0 and (np.diff(codes[pairs]) != 0).all()
    return codes == 1 if splits else None


def _sides(network: Network, pairs: np.ndarray, bipartite: Any) -> np.ndarray:
    side = np.ones(network.n_nodes, dtype=bool)
    if bipartite is True and "bipartite" not in network.attributes:
        side[pairs[:, 0]] = False
        if len(np.unique(pairs)) < network.n_nodes:
            raise ValueError("An isolate's side is unknown: give `bipartite` a node attribute.")
    elif bipartite is True or isinstance(bipartite, str):
        codes, _ = pd.factorize(
            attribute(network, "bipartite" if bipartite is True else bipartite), sort=True
        )
        if codes.max() != 1:
            raise ValueError(f"`bipartite` needs two sides; the attribute has {codes.max() + 1}.")
        side = codes == 1
    else:
        side[network.locate(bipartite)] = False
    within = side[pairs[:, 0]] == side[pairs[:, 1]]
    if within.any():
        raise ValueError(
            f"The edge {network.label_pairs(pairs[within][:1])[0]!r} lies within one side of "
            "the bipartite network. Correct it or `bipartite`; if the sides are numbered "
            "separately, give each a prefix."
        )
    if side.all() or not side.any():
        raise ValueError("One side of the bipartite network is empty; correct `bipartite`.")
    return side


def _merge(network: Network, pairs: np.ndarray, ties: Ties, directed: bool | None) -> Network:
    notes, n = list(ties.notes), network.n_nodes

    def note(count: int, text: str) -> None:
        if count:
            notes.append(text.format(f"{count:,}"))

    loops, zeros = pairs[:, 0] == pairs[:, 1], ties.weights == 0
    note(loops.sum(), "Dropped {} self-loops.")
    note((zeros & ~loops).sum(), "Dropped {} pairs of weight zero.")
    pairs, weights = pairs[~(loops | zeros)], ties.weights[~(loops | zeros)]
    keys, copies = np.unique(network.keys(pairs), return_inverse=True)
    note(len(pairs) - len(keys), "Merged {} repeated edges, adding their weights.")
    pairs, weights = pairs_from_keys(keys, n), np.bincount(copies, weights, len(keys))

    reverse = network.keys(pairs[:, ::-1])
    mutual = is_among(reverse, keys)
    echoed = mutual & (weights.take(np.searchsorted(keys, reverse), mode="clip") == weights)
    if directed is None:
        directed = ties.directed
    if directed is None:
        if mutual.any() and not echoed.all():
            raise ValueError(
                "The data do not say whether ties have a direction, and some pairs differ "
                "between their two directions. Pass directed=True or directed=False."
            )
        notes.append("Direction is not stated: read as undirected. `directed` settles it.")
    if directed and ties.directed is False:
        pairs = np.concatenate([pairs, pairs[~mutual, ::-1]])
        weights = np.concatenate([weights, weights[~mutual]])
    elif not directed:
        if ties.directed is not False:
            note(echoed.sum() // 2, "Merged {} edges listed in both directions.")
        note((mutual & ~echoed).sum() // 2, "Added the two unequal directions of {} pairs.")
        oriented = network.keys(orient(pairs, False, network.side))
        keys, copies = np.unique(oriented, return_inverse=True)
        pairs = pairs_from_keys(keys, n)
        weights = np.bincount(copies, np.where(echoed, weights / 2, weights), len(keys))
    merged = replace(network, directed=bool(directed))
    return replace(merged.with_edges(pairs[weights != 0], weights[weights != 0]), notes=(*notes,))
