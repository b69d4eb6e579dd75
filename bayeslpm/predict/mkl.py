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

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        checkpoint()
        nodal[:], parameters[moving] = (
            unit * x[: nodal.size].reshape(nodal.shape),
            unit * x[nodal.size :],
        )
        sums, by_node = sum_pairs(kernel, table, features, parameters)
        return -sums[0], -unit * np.r_[by_node[:, : formula.n_free].ravel(), sums[1:][moving]]

    # From the means, which may have an isolate in the crowd, and from a draw, which has it outside.
    first = np.r_[nodal.ravel(), parameters[moving]]
    nodal[:, :dim] = evaluate.draws["position"][-1]
    results = [
        minimize(loss, x / unit, jac=True, method="L-BFGS-B", options={"ftol": 1e-11})
        for x in (first, np.r_[nodal.ravel(), parameters[moving]])
    ]
    loss(min(results, key=lambda x: x.fun).x)
    positive = likelihood.link.signature(dim)[0]
    return procrustes(nodal[:, :dim], means["position"], likelihood.space.metric, positive)(
        nodal[:, :dim]
    )


def _expected_data(evaluate: Evaluator) -> PairTable:
    """Each dyad's possible values, weighted by their chances; or its mean, where that is enough."""
    likelihood, family = evaluate.likelihood, evaluate.likelihood.family
    if family.dependent or not (family.support or family.linear):
        raise ValueError(
            f"Minimum KL positions are not defined here for {family!r}; use the means."
        )
    pairs = likelihood.network.observed_dyads()
    values = np.repeat(likelihood.design.tie_values(pairs)[..., None], len(family.support) or 1, 2)
    for k, level in enumerate(family.support):
        values[1, :, k] = y = np.full(len(pairs), float(level))
        values[0, :, k] = np.exp(log_predictive(evaluate, pairs, y, np.nan * y))
    if not family.support:
        values[1, :, 0] = expected_values(evaluate, pairs)
    first, second = np.repeat(pairs, values.shape[2], axis=0).T
    columns = np.zeros((likelihood.design.directions, len(values), len(first)))
    columns[0], rows = values.reshape(len(values), -1), np.unique(first).astype(np.int32)
    starts = np.append(np.searchsorted(first, rows), len(first))
    return listed_table(rows, starts, second.astype(np.int32), columns)
