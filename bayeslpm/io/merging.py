"""From listed ties to a network's sorted edges: self-loops, repeats and the two directions."""

from dataclasses import replace

import numpy as np

from bayeslpm.io.ties import Ties
from bayeslpm.network import Network, is_among, orient, pairs_from_keys


def merge(network: Network, ties: Ties, directed: bool | None) -> Network:
    """`network`, whose nodes `ties.pairs` index, with its edges and missing pairs."""
    notes, pairs, weights = list(ties.notes), ties.pairs, ties.weights

    def note(count: int, text: str) -> None:
        if count:
            notes.append(text.format(f"{count:,}"))

    loops, unknown = pairs[:, 0] == pairs[:, 1], np.isnan(weights)
    listed = ~(loops | unknown | (weights == 0))
    note(loops.sum(), "Dropped {} self-loops.")
    note(np.sum((weights == 0) & ~loops), "Dropped {} pairs of weight zero.")
    keys, totals = _totals(_keys(network, pairs)[listed], weights, listed)
    note(listed.sum() - len(keys), "Merged {} repeated edges, adding their weights.")

    mutual = np.flatnonzero(keys[1:] >> 1 == keys[:-1] >> 1)
    echoed = totals[mutual] == totals[mutual + 1]
    if (directed := ties.directed if directed is None else directed) is None:
        if len(mutual) and 2 * echoed.sum() < len(keys):
            raise ValueError(
                "The data do not say whether ties have a direction, and some pairs differ "
                "between their two directions. Pass directed=True or directed=False."
            )
        notes.append("Direction is not stated: read as undirected. `directed` settles it.")
    network = replace(network, directed=bool(directed))
    if directed and ties.directed is not False:
        edges = pairs_from_keys(keys >> 1, network.n_nodes)
        edges = np.where(keys[:, None] & 1, edges[:, ::-1], edges)
    else:
        if ties.directed is not False:
            note(echoed.sum(), "Merged {} edges listed in both directions.")
        note(np.sum(~echoed), "Added the two unequal directions of {} pairs.")
        totals[mutual[~echoed]] += totals[mutual[~echoed] + 1]
        totals[mutual + 1] = 0
        keys >>= 1
        edges = pairs_from_keys(keys, network.n_nodes)
    del keys
    if not totals.all():
        edges, totals = edges[totals != 0], totals[totals != 0]
    missing = pairs[unknown & ~loops]
    if directed and ties.directed is False:
        edges, missing = (np.concatenate([x, x[:, ::-1]]) for x in (edges, missing))
        totals = np.tile(totals, 2)
    network = (
        network.with_edges(edges, totals)
        if directed
        else replace(network, edges=edges, weights=totals)
    )
    if len(missing):  # A pair that another row gives a value is not missing.
        missing, observed = (
            orient(x, network.directed, network.side) for x in (missing, pairs[~unknown])
        )
        network = network.hide(
            missing[~is_among(network.keys(missing), np.sort(network.keys(observed)))]
        )
    return replace(network, notes=(*notes,))


def _keys(network: Network, pairs: np.ndarray) -> np.ndarray:
    """Numbers that sort a pair's two directions side by side. The last bit tells them apart."""
    oriented = orient(pairs, False, network.side)
    keys = network.keys(oriented)
    keys <<= 1
    keys += oriented[:, 0] != pairs[:, 0]
    return keys


def _totals(
    keys: np.ndarray, weights: np.ndarray, listed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys in order, and the sum of the `listed` weights at each."""
    weights = np.ones(len(keys)) if (weights == 1).all() else weights[listed][np.argsort(keys)]
    keys.sort()
    repeats = np.flatnonzero(keys[1:] == keys[:-1]) + 1
    np.add.at(weights, np.searchsorted(keys, keys[repeats]), weights[repeats])
    return np.delete(keys, repeats), np.delete(weights, repeats)
