"""The likeliest pairs among those that have no observed tie."""

from collections.abc import Iterable

import numpy as np
from scipy.spatial import KDTree

from bayeslpm.data.network import orient, pairs_from_keys
from bayeslpm.likelihood.evaluator import Evaluator
from bayeslpm.likelihood.sampled_pairs import budgeted_sampler, can_approximate
from bayeslpm.predict.averages import expected_values
from bayeslpm.runtime.parallel import thread_map

# A search places nodes to about this much of eta's unit, so finer differences are noise.
_RESOLUTION = 0.002
MOST_RANKED = 2e9  # Pairs times draws, which take about ten seconds.
_MOST_NEAREST = 60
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


def likeliest_by_node(evaluate: Evaluator, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each node's k likeliest partners without an observed tie from it, and the expected values.

    Both are (node, k), with -1 where there are fewer. In a large network, the candidates are the
    nodes that lie nearest on average, and the hubs.
    """
    network, n = evaluate.likelihood.network, evaluate.likelihood.network.n_nodes
    partners, values = np.full((n, k), -1, np.int32), np.zeros((n, k))
    mean, sides = evaluate.draws["position"].mean(axis=0), network.ends
    everyone = n * n * evaluate.count <= MOST_RANKED / 20
    for own, others in [sides, sides[::-1]][: 1 + network.bipartite]:
        tree, hubs = KDTree(mean[others]), others[np.argsort(-network.degrees[others])[:k]]
        count = min(int(np.median(network.degrees)) + 3 * k, len(others), _MOST_NEAREST)
        for nodes in np.array_split(
            own, 1 + len(own) * (len(others) if everyone else count) // 10**6
        ):
            near = others if everyone else others[tree.query(mean[nodes], range(1, count + 1))[1]]
            near = np.broadcast_to(near, (len(nodes), near.shape[-1]))
            near = np.sort(np.hstack([near, np.broadcast_to(hubs, (len(nodes), len(hubs)))]))
            pairs = np.column_stack([np.repeat(nodes, near.shape[1]), near.ravel()])
            fresh = network.is_dyad(pairs) & (np.diff(near, prepend=-1) > 0).ravel()
            pairs = orient(pairs, network.directed, network.side)
            fresh &= network.values_at(pairs) == 0
            scores, pairs = np.full(near.size, -np.inf), pairs[fresh]
            scores[fresh] = np.nan_to_num(expected_values(evaluate, pairs), nan=-np.inf)
            best = np.argsort(-scores.reshape(near.shape), kind="stable")[:, :k]
            top, width = np.take_along_axis(scores.reshape(near.shape), best, 1), best.shape[1]
            found = top > -np.finfo(float).max
            partners[nodes, :width] = np.where(found, np.take_along_axis(near, best, 1), -1)
            values[nodes, :width] = np.where(found, top, 0)
    return partners, values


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
            return pairs[np.argpartition(-eta, length)[:length]] if len(eta) > length else pairs

        blocks = thread_map(lambda x: top(sampler.sample(*x).pairs), sampler.blocks(rng))
        return orient(top(np.concatenate(list(blocks))), network.directed, network.side)

    for draw in np.unique(np.linspace(0, evaluate.count - 1, _SCREENS).astype(int)):
        keys.append(network.keys(screen(draw)))
    return pairs_from_keys(np.unique(np.concatenate(keys)), network.n_nodes)
