"""Whether a network has two sides, and which node is on which."""

from typing import Any

import numpy as np
import pandas as pd

from bayeslpm.data.network import Network
from bayeslpm.data.reading.ties import Ties


def find_sides(
    network: Network, ties: Ties, bipartite: Any, directed: bool | None
) -> np.ndarray | None:
    """Whether each node is on the second side; None for a one-mode network."""
    pairs = ties.pairs
    if bipartite is None:
        if (stated := _stated_sides(network, pairs)) is None:
            if ties.directed is None and not directed:
                _refuse_separate_ends(network, pairs)
            return None
        both_ways = ties.directed and len(set(stated[pairs[:, 0]])) > 1
        bipartite, directed = True, both_ways if directed is None else directed
    if bipartite is False:
        return None
    if directed:
        raise ValueError(
            "Directed bipartite networks are not supported; pass directed=False, or "
            "bipartite=False to allow ties within a side."
        )
    side = _given_sides(network, pairs, bipartite)
    within = side[pairs[:, 0]] == side[pairs[:, 1]]
    if (tied := within & (np.nan_to_num(ties.weights) != 0)).any():
        raise ValueError(
            f"The edge {network.label_pairs(pairs[tied][:1])[0]!r} lies within one side of "
            "the bipartite network. Correct it or `bipartite`; if the sides share labels, give "
            "each a prefix."
        )
    if side.all() or not side.any():
        raise ValueError("One side of the bipartite network is empty; correct `bipartite`.")
    ties.pairs, ties.weights = pairs[~within], ties.weights[~within]
    ties.occasions = None if ties.occasions is None else ties.occasions[~within]
    return side


def _stated_sides(network: Network, pairs: np.ndarray) -> np.ndarray | None:
    """The sides that networkx's attribute "bipartite" gives, if it splits every edge."""
    if "bipartite" not in network.attribute_names:
        return None
    codes, sides = pd.factorize(network.attributes["bipartite"])
    splits = len(sides) == 2 and codes.min() == 0 and (np.diff(codes[pairs]) != 0).all()
    return codes == 1 if splits else None


def _refuse_separate_ends(network: Network, pairs: np.ndarray) -> None:
    """Stars and lone ties have separate ends by chance, but no other network does."""
    sources, targets = (np.bincount(end, minlength=network.n_nodes) for end in pairs.T)
    if (
        not (sources * targets).any()
        and ((sources[pairs[:, 0]] > 1) & (targets[pairs[:, 1]] > 1)).any()
    ):
        raise ValueError(
            "No source is ever a target, so they may be two kinds of node. Pass bipartite=True "
            "if they are, or bipartite=False."
        )


def _given_sides(network: Network, pairs: np.ndarray, bipartite: Any) -> np.ndarray:
    side = np.ones(network.n_nodes, dtype=bool)
    if bipartite is True and "bipartite" not in network.attribute_names:
        side[pairs[:, 0]] = False
        if not np.bincount(pairs.ravel(), minlength=network.n_nodes).all():
            raise ValueError("An isolate's side is unknown: give `bipartite` a node attribute.")
    elif bipartite is True or isinstance(bipartite, str):
        name = "bipartite" if bipartite is True else bipartite
        codes, _ = pd.factorize(network.attribute(name), sort=True)
        if codes.max() != 1:
            raise ValueError(f"`bipartite` needs two sides; the attribute has {codes.max() + 1}.")
        side = codes == 1
    else:
        side[network.locate(bipartite)] = False
    return side
