"""Sharing a draw's jumps among groups and planes, by what warm-up showed."""

import numpy as np
from scipy.optimize import brentq

from bayeslpm.inference.mcmc.groups import Groups, loosest_nodes
from bayeslpm.inference.mcmc.jumps import ACCEPTED, PASSED, TRIED, Schedule, moves_centre
from bayeslpm.inference.mcmc.planes import KINDS, possible_kinds
from bayeslpm.inference.target import Target

_SHORTEST = 4  # In a node's conditional sds. One NUTS draw goes about half as far.
SLOW = 3  # An excess autocorrelation time. So slow a group should jump once in 1 + SLOW draws.
_EXPLORING = 0.15  # The share of that budget which goes to all groups, whatever their record.
_NEAR_MISS = 0.1  # About this share of the tries that the likelihood passes are accepted.


def autocorrelation_times(target: Target, traces: np.ndarray, draws: int) -> np.ndarray:
    """In draws, for each node's distances: from the variance among halves of (chain, draw) traces.

    It is at most half of `draws`, which says that the node never mixed. It is one for a node that
    cannot jump.
    """
    length, space = max(traces.shape[1] // 2, 1), target.posterior.space
    nodes, times = loosest_nodes(target.starts.adjacency), np.ones(target.n)

    def halves(chosen: np.ndarray) -> np.ndarray:
        layouts = traces[:, -2 * length :, target.nodal[chosen, : target.dim]]
        return layouts.reshape(2 * len(traces), length, len(chosen), target.dim)

    own = halves(nodes)
    shares = []
    for anchor in np.unique(np.linspace(0, target.n - 1, 15).astype(int)):
        series = space.separation(own, halves(anchor[None]))
        shares.append(series.mean(axis=1).var(axis=0) / (series.var(axis=(0, 1)) + 1e-300))
    # A node that wanders spoils a distance of every other, which the median forgives.
    times[nodes] += (draws / 2 * (np.median(shares, axis=0) - 1 / length)).clip(0)
    return times


def schedule(
    target: Target,
    groups: Groups,
    spread: np.ndarray,
    counts: np.ndarray,
    times: np.ndarray,
    work: float,
) -> Schedule:
    """`counts` are the tries and the acceptances so far, and `work` is the most to spend, in dyads.

    `spread` has the nodes' conditional sds, and `times` their autocorrelation times.
    """
    sizes, promise = groups.sizes, counts[ACCEPTED] + _NEAR_MISS * counts[PASSED]
    shares = possible_kinds(sizes, target.dim) * (promise + 1 / KINDS) / (counts[TRIED] + 1)
    shares /= shares.sum(axis=1, keepdims=True)

    # Costs are in dyads: of the plane, of the rows, which have no gradient, and of the prior.
    (tried, rows, passed, accepted), slowness = counts.sum(axis=2), groups.sums(times) / sizes
    row = (target.n / 2 + 75) * target.likelihood.design.directions * len(target.tables)
    prior = 500 + 10 * target.n * target.paths.shape[1] * moves_centre(sizes, target.n)
    costs = 100 + 20 * sizes + (row * (rows + 2) + prior * passed) / (tried + 1)
    budget = work * min(times.max() / (1 + SLOW), 1)
    rates = ((slowness - 1) / SLOW).clip(0, 1) / (1 + SLOW)
    wanted = costs * rates * tried / (accepted + _NEAR_MISS)
    # A slow group makes its neighbours look slow too, and the larger is more often the cause.
    weights = slowness * np.sqrt(sizes) * promise.sum(axis=1).clip(max=1)
    spent = _shared_out((1 - _EXPLORING) * budget, weights, wanted)
    spent += _EXPLORING * budget * slowness / slowness.sum()
    return Schedule(shares * (spent / costs)[:, None], _SHORTEST**2 * groups.sums(spread**2))


def _shared_out(budget: float, weights: np.ndarray, most: np.ndarray) -> np.ndarray:
    """In proportion to `weights`, but to each no more than its `most`."""
    most = most * (weights > 0)
    if most.sum() <= budget:
        return most
    highest = 2 * np.max(most[weights > 0] / weights[weights > 0])
    level = brentq(lambda x: np.minimum(most, x * weights).sum() - budget, 0, highest)
    return np.minimum(most, level * weights)
