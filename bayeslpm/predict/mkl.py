"""The one layout whose predictions are nearest to the posterior's, in Kullback-Leibler divergence.

It is the estimate of Shortreed, Handcock and Hoff (2006), which latentnet draws.
"""

import numpy as np
from scipy.optimize import minimize

from bayeslpm.kernel.loops import PairTable, sum_pairs
from bayeslpm.likelihood.design import listed_table
from bayeslpm.likelihood.evaluator import Evaluator
from bayeslpm.links import INTERCEPT
from bayeslpm.predict.averages import expected_values, log_predictive
from bayeslpm.runtime.interrupts import checkpoint
from bayeslpm.spaces.alignment import procrustes

_TOLERANCE = 1e-8  # Of a step's gain, as a share of the log-likelihood.
MOST_DYADS = 4_000_000  # Each is averaged over the draws, and then visited at every step.


def mkl_positions(evaluate: Evaluator) -> np.ndarray:
    """Node effects and the intercept move too. Other parameters stay at their means."""
    likelihood, dim = evaluate.likelihood, evaluate.likelihood.dim
    if likelihood.network.n_dyads > MOST_DYADS:
        raise ValueError(f"Minimum KL positions take up to {MOST_DYADS:,} dyads; use the means.")
    means = {name: x.mean(axis=0, dtype=float) for name, x in evaluate.draws.items()}
    (features,), (parameters,) = likelihood.arrays_at(means)
    formula, table = likelihood.formula, _expected_data(evaluate)
    free = [INTERCEPT] * (
        likelihood.link.has_additive_intercept and likelihood.link.has_free_intercept
    )
    kernel = formula.gradient(free)
    kernel = kernel._replace(fast=kernel.careful)  # Only that one takes any weights.
    moving = np.array([name in free for name, x in formula.parameters.items() for _ in x])
    unit, nodal = likelihood.position_scale.unit, features[:, : formula.n_free]
    parameters[0] = (1e-3 * unit) ** 2  # Alike nodes meet on one spot.
    # In units of the curvature, hubs and lone nodes settle equally fast.
    information = likelihood.information(means)
    information[:, :dim] = information[:, :dim].mean(axis=1, keepdims=True)
    curvatures = np.r_[information.ravel(), [information.sum() / 2] * moving.sum()]
    steps = (curvatures + 0.1 / unit**2) ** -0.5

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        checkpoint()
        x = scaled * steps
        nodal[:], parameters[moving] = x[: nodal.size].reshape(nodal.shape), x[nodal.size :]
        sums, by_node = sum_pairs(kernel, table, features, parameters)
        return -sums[0], -steps * np.r_[by_node[:, : formula.n_free].ravel(), sums[1:][moving]]

    # The means of a loose node may lie in a crowd that it cannot get through. A draw does not.
    loose = likelihood.network.degrees < 2
    nodal[loose, :dim] = evaluate.draws["position"][-1, loose]
    start, options = np.r_[nodal.ravel(), parameters[moving]] / steps, {"ftol": _TOLERANCE}
    loss(minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x)
    layout, positive = nodal[:, :dim], likelihood.link.signature(dim)[0]
    return procrustes(layout, means["position"], likelihood.space.metric, positive)(layout)


def _expected_data(evaluate: Evaluator) -> PairTable:
    """Each dyad's possible values, weighted by their chances; or its mean, where that is enough."""
    likelihood, family = evaluate.likelihood, evaluate.likelihood.family
    if family.dependent or not (family.support or family.linear):
        raise ValueError(
            f"Minimum KL positions are not defined here for {family!r}; use the means."
        )
    pairs = likelihood.network.observed_dyads()
    values = np.repeat(likelihood.design.tie_values(pairs)[..., None], len(family.support) or 1, 2)
    if family.support:
        values[1] = family.support
        for k, y in enumerate(values[1, :, 1:].T, 1):
            chances = (
                expected_values(evaluate, pairs)
                if family.binary
                else np.exp(log_predictive(evaluate, pairs, y, np.nan * y))
            )
            values[0, :, k] = chances
        values[0, :, 0] = (1 - values[0, :, 1:].sum(axis=1)).clip(0)
    else:
        values[1, :, 0] = expected_values(evaluate, pairs)
    first, second = np.repeat(pairs, values.shape[2], axis=0).T
    columns = np.zeros((likelihood.design.directions, len(values), len(first)))
    columns[0], rows = values.reshape(len(values), -1), np.unique(first).astype(np.int32)
    starts = np.append(np.searchsorted(first, rows), len(first))
    return listed_table(rows, starts, second.astype(np.int32), columns)
