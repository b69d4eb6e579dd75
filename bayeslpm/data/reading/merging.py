"""From listed ties to a network's sorted edges: self-loops, repeats and the two directions."""

from dataclasses import replace

import numpy as np

from bayeslpm.data.network import Network, is_among, orient, pairs_from_keys
from bayeslpm.data.reading.ties import Ties


def merge(network: Network, ties: Ties, directed: bool | None) -> Network:
    """`network`, whose nodes `ties.pairs` index, with its edges and missing pairs."""
    notes, pairs, weights = list(ties.notes), ties.pairs, ties.weights
    directed = ties.directed if directed is None else directed
    loops, unknown, zeros = pairs[:, 0] == pairs[:, 1], np.isnan(weights), weights == 0
    listed, as_arcs = ~(loops | unknown | zeros), directed and ties.directed is not False
    keys, totals = _totals(
        network.keys(pairs) if as_arcs else _paired_keys(network, pairs), weights, listed
    )
    counts = {
        "Dropped {} self-loops.": loops.sum(),
        "Dropped {} pairs of weight zero.": np.sum(zeros & ~loops),
        "Merged {} repeated edges, adding their weights.": listed.sum() - len(keys),
    }
    if not as_arcs:
        echoes, unequal = _join_directions(keys, totals, stated=directed is not None)
        counts["Merged {} edges listed in both directions."] = echoes * (ties.directed is not False)
        counts["Added the two unequal directions of {} pairs."] = unequal
    notes += [text.format(f"{count:,}") for text, count in counts.items() if count]
    if directed is None:
        notes.append("Direction is not stated: read as undirected. `directed` settles it.")
    if not totals.all():
        keys, totals = keys[totals != 0], totals[totals != 0]
    edges, missing = pairs_from_keys(keys, network.n_nodes), pairs[unknown & ~loops]
    network = replace(network, directed=bool(directed), edges=edges, weights=totals)
    if directed and not as_arcs:
        edges, missing = (np.concatenate([x, x[:, ::-1]]) for x in (edges, missing))
        network = network.with_edges(edges, np.tile(totals, 2))
    if len(missing):  # A pair that another row gives a value is not missing.
        missing, observed = (
            orient(x, network.directed, network.side) for x in (missing, pairs[~unknown])
        )
        network = network.hide(
            missing[~is_among(network.keys(missing), np.sort(network.keys(observed)))]
        )
    return replace(network, notes=(*notes,))


def _paired_keys(network: Network, pairs: np.ndarray) -> np.ndarray:
    """Numbers that sort a pair's two directions side by side. The last bit tells them apart."""
    oriented = orient(pairs, False, network.side)
    keys = network.keys(oriented)
    keys <<= 1
    keys += oriented[:, 0] != pairs[:, 0]
    return keys


def _join_directions(keys: np.ndarray, totals: np.ndarray, stated: bool) -> tuple[int, int]:
    """In place: keys lose their last bit, and a pair's second entry joins its first and is zero.

    Returns how many pairs had equal values both ways, and how many unequal ones.
    """
    keys >>= 1
    mutual = np.flatnonzero(keys[1:] == keys[:-1])
    unequal = mutual[totals[mutual] != totals[mutual + 1]]
    if not stated and len(mutual) and (len(unequal) or 2 * len(mutual) < len(keys)):
        raise ValueError(
            "The data do not say whether ties have a direction, and some pairs differ "
            "between their two directions. Pass directed=True or directed=False."
        )
    totals[unequal] += totals[unequal + 1]
    totals[mutual + 1] = 0
    return len(mutual) - len(unequal), len(unequal)


def _sorting_order(keys: np.ndarray) -> np.ndarray:
    """`np.argsort`, by way of `np.sort` (far quicker) where key and place fit one word."""
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 64:
        return np.argsort(keys, kind="stable")
    packed = keys.view(np.uint64) << bits
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    packed &= (1 << bits) - 1
    return packed.view(np.int64)


def _totals(
    keys: np.ndarray, weights: np.ndarray, listed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys in order, and the sum of the `listed` weights at each."""
    keys = keys if listed.all() else keys[listed]
    ones = bool((weights == 1).all())
    weights = np.broadcast_to(1.0, len(keys)) if ones else weights[listed][_sorting_order(keys)]
    keys.sort()
    repeats = np.flatnonzero(keys[1:] == keys[:-1]) + 1
    keys, totals = np.delete(keys, repeats), np.delete(weights, repeats)
    # Each repeat belongs to the last distinct key before it.
    np.add.at(totals, repeats - np.arange(1, len(repeats) + 1), weights[repeats])
    return keys, totals
