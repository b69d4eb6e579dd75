"""The likeliest pairs among those that have no observed tie."""

from collections.abc import Iterable

import numpy as np

from bayeslpm.data.network import orient, pairs_from_keys
from bayeslpm.likelihood.evaluator import Evaluator
from bayeslpm.likelihood.sampled_pairs import budgeted_sampler, can_approximate
from bayeslpm.predict.averages import expected_values
from bayeslpm.runtime.parallel import thread_map

# A search places nodes to about this much of eta's unit, so finer differences are noise.
_RESOLUTION = 0.002
MOST_RANKED = 2e9  # Pairs times draws, which take about ten seconds.
_SCREENS = 8  # A pair that half of the draws put on their shortlist is then missed once in 256.


def likeliest(evaluate: Evaluator, k: int, node: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The k pairs without an observed tie that have the largest expected values, and those."""
    likelihood = evaluate.likelihood
    network, best, floor = likelihood.network, likelihood.network.edges[:0], -np.inf
    adjacency = network.adjacency(symmetric=True)
    rarity = 1 / np.log(2 + network.degrees)

    def merits(pairs: np.ndarray) -> np.ndarray:
        if evaluate.count > 1:
            return expected_values(evaluate, pairs)
        eta = evaluate("eta", pairs)[0] - likelihood.scale.centre
        return np.round(eta / likelihood.scale.unit / _RESOLUTION)

    blocks: Iterable[np.ndarray] = network.dyad_blocks()
    if node is not None:
        blocks = [network.dyads_of(node)]
    elif network.n_dyads * evaluate.count > MOST_RANKED and can_approximate(likelihood):
        blocks = [_shortlist(evaluate, 10 * k + network.n_nodes)]
    for block in blocks:
        values = merits(block)
        new = np.flatnonzero(values >= floor)
        new = new[network.values_at(block[new]) == 0]
        pairs, scores = np.concatenate([best, block[new]]), np.append(merits(best), values[new])
        floor = np.partition(scores, -k)[-k] if len(scores) >= k else floor
        pairs, scores = pairs[scores >= floor], scores[scores >= floor]
        # A mode puts alike nodes on one spot. Adamic and Adar's index then tells them apart.
        shared = (adjacency[pairs[:, 0]] * adjacency[pairs[:, 1]]) @ rarity
        best = pairs[np.lexsort((-network.degrees[pairs].prod(axis=1), -shared, -scores))[:k]]
    return best, expected_values(evaluate, best)


def _shortlist(evaluate: Evaluator, length: int) -> np.ndarray:
    """The pairs without a tie that are among the `length` likeliest of any of a few draws."""
    likelihood, rng = evaluate.likelihood, np.random.default_rng(0)
    network, keys = likelihood.network, []
    ties = network.adjacency()

    def screen(draw: int) -> np.ndarray:
        values = {name: x[draw] for name, x in evaluate.draws.items()}
        arrays = likelihood.arrays_at(values)
        sampler = budgeted_sampler(likelihood, values, rng, 1000, ties)

        def top(pairs: np.ndarray) -> np.ndarray:
            eta = likelihood.pointwise("eta", arrays, pairs)[0]
            return pairs[np.argpartition(-eta, min(length, len(eta) - 1))[:length]]

        blocks = thread_map(lambda x: top(sampler.sample(*x).pairs), sampler.blocks(rng))
        return orient(top(np.concatenate(list(blocks))), network.directed, network.side)

    for draw in np.unique(np.linspace(0, evaluate.count - 1, _SCREENS).astype(int)):
        keys.append(network.keys(screen(draw)))
    return pairs_from_keys(np.unique(np.concatenate(keys)), network.n_nodes)
