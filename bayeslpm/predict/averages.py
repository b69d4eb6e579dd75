"""Predictions averaged over draws, without ever holding an n × n array."""

from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp

from bayeslpm.likelihood.evaluator import Evaluator
from bayeslpm.runtime.parallel import thread_map

_VALUES_AT_ONCE = 2_000_000


def _in_blocks(
    evaluate: Evaluator, pairs: np.ndarray, average: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """`average` is given the numbers of some of the pairs."""
    order = np.argsort(pairs[:, 0], kind="stable")
    blocks = np.array_split(order, 1 + len(pairs) * evaluate.count // _VALUES_AT_ONCE)
    result = np.empty(len(pairs))
    result[order] = np.concatenate(list(thread_map(average, blocks)))
    return result


def expected_values(evaluate: Evaluator, pairs: np.ndarray) -> np.ndarray:
    """The posterior mean of each pair's expected value."""
    return _in_blocks(evaluate, pairs, lambda rows: evaluate("mean", pairs[rows]).mean(axis=0))


def log_predictive(
    evaluate: Evaluator, pairs: np.ndarray, y: np.ndarray, reverse_y: np.ndarray
) -> np.ndarray:
    """The log of the posterior mean of P(y) at each pair.

    Where `reverse_y` is not NaN, it is half of that for both ties together.
    """

    def average(rows: np.ndarray) -> np.ndarray:
        values = evaluate("log_probability", pairs[rows], y[rows])
        if (both := ~np.isnan(reverse_y[rows])).any():
            own = rows[both]
            values[:, both] += evaluate("log_probability", pairs[own, ::-1], reverse_y[own], y[own])
        return (logsumexp(values, axis=0) - np.log(len(values))) / (1 + both)

    return _in_blocks(evaluate, pairs, average)
