"""Predictions averaged over draws, without ever holding an n × n array."""

import numpy as np
from scipy.special import logsumexp

from bayeslpm.likelihood import Likelihood
from bayeslpm.runtime.parallel import thread_map

type Arrays = tuple[np.ndarray, np.ndarray]

_VALUES_AT_ONCE = 2_000_000
# A search places nodes to about this much of eta's unit, so finer differences are noise.
_RESOLUTION = 0.002


def _average(
    likelihood: Likelihood, arrays: Arrays, pairs: np.ndarray, y: np.ndarray | None
) -> np.ndarray:
    def block(rows: np.ndarray) -> np.ndarray:
        if y is None:
            return likelihood.pointwise("mean", arrays, pairs[rows]).mean(axis=0)
        values = likelihood.pointwise("log_probability", arrays, pairs[rows], y[rows])
        return logsumexp(values, axis=0) - np.log(len(values))

    order = np.argsort(pairs[:, 0], kind="stable")
    blocks = np.array_split(order, 1 + len(pairs) * len(arrays[0]) // _VALUES_AT_ONCE)
    result = np.empty(len(pairs))
    result[order] = np.concatenate(list(thread_map(block, blocks)))
    return result


def expected_values(likelihood: Likelihood, arrays: Arrays, pairs: np.ndarray) -> np.ndarray:
    """The posterior mean of each pair's expected value."""
    return _average(likelihood, arrays, pairs, None)


def log_predictive(
    likelihood: Likelihood, arrays: Arrays, pairs: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """The log of the posterior mean of P(y) at each pair."""
    return _average(likelihood, arrays, pairs, y)


def likeliest(
    likelihood: Likelihood, arrays: Arrays, k: int, node: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The k pairs without an observed tie that have the largest expected values, and those."""
    network, best, floor = likelihood.network, likelihood.network.edges[:0], -np.inf
    adjacency = network.adjacency(symmetric=True)
    rarity = 1 / np.log(2 + network.degrees)

    def merits(pairs: np.ndarray) -> np.ndarray:
        if len(arrays[0]) > 1:
            return expected_values(likelihood, arrays, pairs)
        eta = likelihood.pointwise("eta", arrays, pairs)[0] - likelihood.scale.centre
        return np.round(eta / likelihood.scale.unit / _RESOLUTION)

    for block in network.dyad_blocks() if node is None else [network.dyads_of(node)]:
        values = merits(block)
        new = np.flatnonzero(values >= floor)
        new = new[network.values_at(block[new]) == 0]
        pairs, scores = np.concatenate([best, block[new]]), np.append(merits(best), values[new])
        floor = np.partition(scores, -k)[-k] if len(scores) >= k else floor
        pairs, scores = pairs[scores >= floor], scores[scores >= floor]
        # A mode puts alike nodes on one spot. Adamic and Adar's index then tells them apart.
        shared = (adjacency[pairs[:, 0]] * adjacency[pairs[:, 1]]) @ rarity
        best = pairs[np.lexsort((-network.degrees[pairs].prod(axis=1), -shared, -scores))[:k]]
    return best, expected_values(likelihood, arrays, best)
