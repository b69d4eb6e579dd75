"""Distances between graph root distributions, and the estimator's rate."""

from itertools import permutations, product
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from bayeslpm.roots.distribution import GraphRootDistribution
from bayeslpm.roots.embedding import Embedding, embed
from bayeslpm.runtime.limits import require_count, require_memory
from bayeslpm.spaces.alignment import best_rotation

_COARSE_POINTS, _MOST_BLOCKS = 150, 6


class _Match(NamedTuple):
    cost: float
    rotation: np.ndarray
    coupling: np.ndarray


def _canonical(x: Any) -> GraphRootDistribution:
    if not isinstance(x, GraphRootDistribution):
        x = (x if isinstance(x, Embedding) else embed(x)).distribution
    return x.canonical()


def _padded(x: GraphRootDistribution, positive: int, negative: int) -> GraphRootDistribution:
    parts = zip((x.positive, x.negative), (positive, negative), strict=True)
    points = np.hstack([np.pad(part, [(0, 0), (0, size - part.shape[1])]) for part, size in parts])
    # Fixing signs by skewness makes the search the same in whatever frame the points came.
    points = points * np.where(x.weights @ points**3 < 0, -1, 1)
    return GraphRootDistribution(points, x.weights, positive)


def _coarse(x: GraphRootDistribution) -> GraphRootDistribution:
    if len(x.points) <= _COARSE_POINTS:
        return x
    rows = np.random.default_rng(0).choice(len(x.points), _COARSE_POINTS, p=x.weights)
    return GraphRootDistribution.from_points(x.positive[rows], x.negative[rows])


def _alternate(
    a: GraphRootDistribution, b: GraphRootDistribution, rotation: np.ndarray, rounds: int
) -> _Match:
    """Optimal transport given the rotation, then reweighted Procrustes given the transport."""
    import ot

    best = _Match(np.inf, rotation, np.empty(0))
    for _ in range(rounds):
        costs = cdist(a.points, b.points @ rotation)
        coupling = ot.emd(a.weights, b.weights, costs, numItermax=10**9)
        i, j = np.nonzero(coupling)
        cost, previous = float(coupling[i, j] @ costs[i, j]), best.cost
        best = _Match(cost, rotation, coupling) if cost < previous else best
        if cost >= previous * (1 - 1e-5):
            break
        for _ in range(10):
            gaps = np.linalg.norm(a.points[i] - b.points[j] @ rotation, axis=1)
            weights = coupling[i, j] / (gaps + 1e-12)
            rotation = best_rotation((b.points[j].T * weights) @ a.points[i], a.n_positive)
    return best


def _match(a: GraphRootDistribution, b: GraphRootDistribution, starts: int) -> _Match:
    size = 60 * len(a.points) * len(b.points)
    require_memory(size, "Optimal transport", "Compare samples of the points.")
    positive, negative = (
        max(a.n_positive, b.n_positive),
        max(a.negative.shape[1], b.negative.shape[1]),
    )
    a, b, dim = _padded(a, positive, negative), _padded(b, positive, negative), positive + negative
    flips = product([1.0, -1.0], repeat=min(dim, 4))
    rotations = [np.diag([*signs, *[1.0] * (dim - len(signs))]) for signs in flips]
    noise = np.random.default_rng(0).standard_normal((require_count("starts", starts, 0), dim, dim))
    rotations += list(best_rotation(noise, positive))
    rough = _coarse(a), _coarse(b)
    best = min((_alternate(*rough, x, 30) for x in rotations), key=lambda match: match.cost)
    return _alternate(a, b, best.rotation, 6)


def wasserstein(first: Any, second: Any, *, starts: int = 8) -> float:
    """An upper bound on the orthogonal Wasserstein distance, inf E |Z1 - Q Z2|.

    Each argument is a distribution, an embedding, or a network to embed. Both are put in canonical
    form, and Q turns the positive and the negative part separately. The search starts from every
    flip of the leading signs and from `starts` random rotations, and may miss the best Q.

    >>> constant = lpm.roots.GraphRootDistribution.from_block_model
    >>> round(lpm.roots.wasserstein(constant([[1]]), constant([[0.81]])), 6)
    0.1
    """
    pair = _canonical(first), _canonical(second)
    # Searching in a fixed order makes the result symmetric.
    a, b = sorted(pair, key=lambda x: (len(x.points), _mean_norm(x)))
    return _match(a, b, starts).cost


def _mean_norm(x: GraphRootDistribution) -> float:
    return float(x.weights @ np.linalg.norm(x.points, axis=1))


def cut_bound(first: Any, second: Any) -> float:
    """(E|Z1| + E|Z2|) · `wasserstein`: an upper bound on the cut distance of the two graphons."""
    a, b = _canonical(first), _canonical(second)
    return (_mean_norm(a) + _mean_norm(b)) * wasserstein(a, b)


def cut_distance(first: GraphRootDistribution, second: GraphRootDistribution) -> float:
    """The cut distance of two step graphons with up to six blocks: min max |∫_{S×T} W1 - W2|.

    The maximum over S and T is exact. The minimum runs over overlays that lay the blocks side by
    side in any order, and the Wasserstein coupling, so the result is an upper bound.
    """
    a, b = sorted(
        (first.canonical(), second.canonical()), key=lambda x: (len(x.points), _mean_norm(x))
    )
    require_count("the number of blocks", len(b.points), 1, _MOST_BLOCKS)
    overlays = [_match(a, b, 8).coupling]
    for order in map(list, permutations(range(len(b.points)))):
        ends_a, ends_b = a.weights.cumsum()[:, None], b.weights[order].cumsum()
        shared = np.minimum(ends_a, ends_b) - np.maximum(
            ends_a - a.weights[:, None], ends_b - b.weights[order]
        )
        overlays.append(shared.clip(0)[:, np.argsort(order)])
    left, right = (((x.points * x.signs) @ x.points.T).clip(0, 1) for x in (a, b))

    def cut_norm(overlay: np.ndarray) -> float:
        i, j = np.nonzero(overlay > 1e-14)
        gap = (left[np.ix_(i, i)] - right[np.ix_(j, j)]) * np.outer(overlay[i, j], overlay[i, j])
        sums = (np.arange(2 ** len(i))[:, None] >> np.arange(len(i)) & 1) @ gap
        return float(max(sums.clip(0).sum(axis=1).max(), (-sums).clip(0).sum(axis=1).max()))

    return min(map(cut_norm, overlays))


def error_rate(n: int, k: int, decay: float, gap: float) -> float:
    """The order of the embedding's error with k dimensions; the constant is unknown.

    For eigenvalues of order j^-a (`decay`) with gaps of order at least j^-b (`gap`), it is
    n^(-(a-1)/(4b)) + k^(b+1/2) / sqrt(n) + n^(-1/k) + k^(-(a-1)/2).
    """
    require_count("n", n)
    require_count("k", k)
    if not 1 < decay <= gap:
        raise ValueError(f"The rate needs 1 < decay ≤ gap; got {decay} and {gap}.")
    estimation = n ** (-(decay - 1) / (4 * gap)) + k ** (gap + 0.5) / n**0.5
    return estimation + n ** (-1 / k) + k ** (-(decay - 1) / 2)
