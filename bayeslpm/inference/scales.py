"""The scales of the priors on positions and node effects, under which the mode is then found.

Their joint mode with the positions is useless: every node at one point, with variance zero.

| Network | Scales |
|---|---|
| small | posterior means, from a short run of NUTS |
| nodes well determined | Laplace-EM |
| nodes weakly determined | those that best predict held-out ties |
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from bayeslpm.inference.ascent import Ascent
from bayeslpm.inference.landscape import Landscape
from bayeslpm.inference.nuts import Tuning, run_nuts, warm_up
from bayeslpm.inference.starts import Starts
from bayeslpm.likelihood.op import sum_pairs
from bayeslpm.prediction import auc

_MOST_DYADS_SAMPLED = 10_000
_WELL_DETERMINED = 0.05
_HELD_OUT_SHARE, _FEWEST_HELD_OUT = 0.1, 20
_EM_ROUNDS, _TRIAL_ITERATIONS, _TRIAL_FACTOR = 12, 60, 2.5


class _Trial(NamedTuple):
    """`log_share` is the mean log share of the expected new ties that falls on a held-out one."""

    point: np.ndarray
    log_share: float
    auc: float

    def beats(self, other: "_Trial", steps: int) -> bool:
        """Ranking comes first, as a few long ties can sway the log score. Later steps need more."""
        if abs(self.auc - other.auc) > 0.002:
            return self.auc > other.auc
        return self.log_share > other.log_share + 0.002 * (1 + steps) ** 2


def choose_scales(
    ascent: Ascent, point: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, str]:
    """A point with the chosen scales, and the name of the method."""
    landscape, likelihood = ascent.landscape, ascent.landscape.likelihood
    if not len(landscape.scales):
        return point, "fixed"
    if likelihood.network.n_dyads <= _MOST_DYADS_SAMPLED and not landscape.posterior.law.bounded:
        return _by_sampling(landscape, ascent.ascend(point, rng).point, rng), "posterior mean"
    point, uncertain_share = laplace_em(ascent, point, rng, _EM_ROUNDS)
    enough_ties = likelihood.network.n_edges * _HELD_OUT_SHARE >= _FEWEST_HELD_OUT
    if uncertain_share < _WELL_DETERMINED or not (enough_ties and likelihood.family.sparse):
        return point, "Laplace-EM"
    point[landscape.scales] = _by_holding_out(ascent, point[landscape.scales], rng)
    return point, "held-out ties"


def _by_sampling(landscape: Landscape, point: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    point = warm_up(landscape, point, 1, rng)[0]
    points = run_nuts(landscape, point, Tuning(80, 0.8, masses=True), 300, rng)["point"]
    point = points[-1].copy()
    # A mixture's parameters belong to the frame and the labels of their own draw.
    steady = landscape.indices(*landscape.steady_scales)
    point[steady] = points[:, steady].mean(axis=0)
    return point


def laplace_em(
    ascent: Ascent,
    point: np.ndarray,
    rng: np.random.Generator,
    rounds: int,
    names: list[str] | None = None,
) -> tuple[np.ndarray, float]:
    """Alternate between the nodes' mode and the scales that explain it, its uncertainty included.

    Also returns the largest share of a nodal variance that is uncertainty.
    """
    landscape = ascent.landscape
    nodal, scales = landscape.nodal, landscape.indices(*(names or landscape.scale_names))
    signs = rng.choice([-1, 1], nodal.shape)
    for number in range(rounds):
        climb, precision = ascent.step(point, rng)
        point, offset = climb.point.copy(), np.zeros_like(point)
        # Two mirrored points have exactly the second moments that a normal prior needs.
        offset[nodal] = signs * precision**-0.5
        point[scales] = _best_scales(landscape, point, offset, scales)
        if number and np.abs(point - climb.point).max() < 0.02:
            break
    variance = np.mean(1 / precision, axis=0)
    return point, float(np.max(variance / (variance + np.mean(point[nodal] ** 2, axis=0))))


def _best_scales(
    landscape: Landscape, point: np.ndarray, offset: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    trial = point.copy()

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        trial[scales] = values
        (a, slope_a), (b, slope_b) = (
            landscape.prior(trial + offset),
            landscape.prior(trial - offset),
        )
        return min(-(a + b) / landscape.n, 1e30), -(slope_a + slope_b)[scales] / landscape.n

    options = {"maxiter": 30, "gtol": 1e-3, "ftol": 1e-12}
    return minimize(loss, point[scales], jac=True, method="L-BFGS-B", options=options).x


def _by_holding_out(ascent: Ascent, scales: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Refit without some ties, and step each variance while that predicts them better."""
    landscape, likelihood, pairs = ascent.landscape, ascent.landscape.likelihood, ascent.pairs
    network, ties = likelihood.network, np.flatnonzero(pairs.values[1])
    held = rng.random(len(ties)) < _HELD_OUT_SHARE
    values = pairs.values.copy()
    values[1, ties[held]] = 0
    training = replace(ascent, pairs=pairs._replace(values=values))
    training.budget = min(ascent.budget, _TRIAL_ITERATIONS)
    variances = [x for x in landscape.steady_scales if x.endswith("_variance")]

    scored = np.concatenate([network.edges[held], network.absent_pairs(20_000, rng)])
    tied = np.arange(len(scored)) < held.sum()

    def trial(point: np.ndarray) -> _Trial:
        point = training.ascend(point, rng).point
        arrays = likelihood.arrays({k: x[None] for k, x in landscape.values(point).items()})
        table = training.table(point, rng)
        untied = table.values.copy()
        untied[:2] *= untied[1] == 0
        strips, n_free = likelihood.formula.gradient(()), likelihood.formula.n_free
        sums, _ = sum_pairs(
            strips, arrays[0][0], n_free, arrays[1][0], table._replace(values=untied)
        )
        means = likelihood.pointwise("mean", arrays, scored)[0]
        log_share = np.log(means[tied] + 1e-300).mean() - np.log(1e-300 - sums[0])
        return _Trial(point, log_share, auc(tied, means))

    # A start that had seen the held-out ties would favour the scales that forget it least.
    starts = Starts(landscape.posterior, network.with_edges(network.edges[~held]))
    point = landscape.point(starts.values(0, rng))
    point[landscape.scales] = scales
    indices = landscape.indices(*variances)
    # EM may have collapsed, and nothing improves near a collapse, so begin well away from one.
    floors = [3 * starts.reach**2 if x == "position_variance" else 1.0 for x in variances]
    point[indices] = np.maximum(point[indices], np.log(floors))
    best = trial(training.ascend(point, rng).point)
    for index in indices[::-1]:
        for direction in (1, -1):
            steps = 0
            while steps < 5:
                moved = best.point.copy()
                moved[index] += direction * np.log(_TRIAL_FACTOR)
                if not (tried := trial(moved)).beats(best, steps):
                    break
                best, steps = tried, steps + 1
            if steps:
                break
    return best.point[landscape.scales]
