"""Variances that predict held-out ties best. They are no estimates, and can be far from any."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from bayeslpm.inference.optimise.optimiser import LONGEST_SAMPLED_ROUND, Optimiser
from bayeslpm.inference.starts import Starts
from bayeslpm.inference.target import Target
from bayeslpm.kernel.loops import sum_pairs
from bayeslpm.statistics import auc

# A tenth changes the network little. With under 20 ties, their AUC would be mostly noise.
_HELD_OUT_SHARE, _FEWEST_HELD_OUT = 0.1, 20
_EM_ROUNDS = 12  # EM that has not settled by then is collapsing.
_TRIAL_FACTOR = 2.5  # Held-out ties cannot tell closer variances apart.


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


def can_tune(target: Target) -> bool:
    likelihood = target.likelihood
    enough_ties = likelihood.network.n_edges * _HELD_OUT_SHARE >= _FEWEST_HELD_OUT
    return enough_ties and likelihood.family.sparse


def tuned(optimiser: Optimiser, point: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A point with the tuned hyperparameters."""
    indices = optimiser.target.hyperparameters
    point = laplace_em(optimiser, point, rng, _EM_ROUNDS)
    point[indices] = _by_holding_out(optimiser, point[indices], rng)
    return point


def laplace_em(
    optimiser: Optimiser,
    point: np.ndarray,
    rng: np.random.Generator,
    rounds: int,
    names: list[str] | None = None,
) -> np.ndarray:
    """Alternate between the nodes' mode and the hyperparameters that explain it and its spread."""
    target = optimiser.target
    nodal, hyperparameters = target.nodal, target.indices(*(names or target.hyperparameter_names))
    signs = rng.choice([-1, 1], nodal.shape)
    for number in range(rounds):
        run, precision = optimiser.step(point, rng)
        point, offset = run.point.copy(), np.zeros_like(point)
        # Two mirrored points have exactly the second moments that a normal prior needs.
        offset[nodal] = signs * precision**-0.5
        point[hyperparameters] = _best_hyperparameters(target, point, offset, hyperparameters)
        if number and np.abs(point - run.point).max() < 0.02:
            break
    return point


def _best_hyperparameters(
    target: Target, point: np.ndarray, offset: np.ndarray, hyperparameters: np.ndarray
) -> np.ndarray:
    trial = point.copy()

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        trial[hyperparameters] = values
        (a, slope_a), (b, slope_b) = (
            target.prior(trial + offset),
            target.prior(trial - offset),
        )
        return min(-(a + b) / target.n, 1e30), -(slope_a + slope_b)[hyperparameters] / target.n

    options = {"maxiter": 30, "gtol": 1e-3, "ftol": 1e-12}
    return minimize(loss, point[hyperparameters], jac=True, method="L-BFGS-B", options=options).x


def _by_holding_out(
    optimiser: Optimiser, hyperparameters: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Refit without some ties, and step each variance while that predicts them better."""
    target, likelihood, blocks = (
        optimiser.target,
        optimiser.target.likelihood,
        optimiser.target.posterior.blocks,
    )
    network = likelihood.network
    held = rng.random(network.n_edges) < _HELD_OUT_SHARE
    remaining = network.with_edges(network.edges[~held], network.weights[~held])
    tables = [likelihood.design.exact_table(remaining)]
    training = replace(
        optimiser, tables=tables, budget=min(optimiser.budget, LONGEST_SAMPLED_ROUND)
    )
    variances = [
        blocks[x] for x in target.hyperparameter_names if target.posterior.block(x).variance_of
    ]

    scored = np.concatenate([network.edges[held], network.absent_pairs(20_000, rng)])
    tied = np.arange(len(scored)) < held.sum()

    def trial(point: np.ndarray) -> _Trial:
        point = training.ascend(point, rng).point
        arrays, table = (
            likelihood.arrays_at(*target.posterior.local(target.values(point))),
            training.tables_at(point, rng)[0],
        )
        untied = table.values.copy()
        untied[:, :2] *= untied[:, 1:2] == 0
        kernel = likelihood.formula.gradient(())
        sums, _ = sum_pairs(kernel, table.reweighted(untied), arrays[0][0], arrays[1][0])
        means = likelihood.pointwise("mean", arrays, scored)[0]
        log_share = np.log(means[tied] + 1e-300).mean() - np.log(1e-300 - sums[0])
        return _Trial(point, log_share, auc(tied, means))

    # A start that had seen the held-out ties would favour the hyperparameters that forget it least.
    starts = Starts(target.posterior, remaining)
    point = target.point(starts.values(0, rng))
    point[target.hyperparameters] = hyperparameters
    indices = target.indices(*(x.name for x in variances))
    # EM may have collapsed, and nothing improves near a collapse, so begin well away from one.
    floors = [
        3 * starts.reach**2 if blocks[x.variance_of or x.name].moves else 1.0
        for x in variances
        for _ in target.indices(x.name)
    ]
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
    return best.point[target.hyperparameters]
