"""Predictions averaged over draws, without ever holding an n × n array."""

import numpy as np
from scipy.special import logsumexp

from bayeslpm.likelihood.evaluator import Evaluator
from bayeslpm.runtime.parallel import thread_map

_VALUES_AT_ONCE = 2_000_000


def _average(evaluate: Evaluator, pairs: np.ndarray, y: np.ndarray | None) -> np.ndarray:
    def block(rows: np.ndarray) -> np.ndarray:
        if y is None:
            return evaluate("mean", pairs[rows]).mean(axis=0)
        values = evaluate("log_probability", pairs[rows], y[rows])
        return logsumexp(values, axis=0) - np.log(len(values))

    order = np.argsort(pairs[:, 0], kind="stable")
    blocks = np.array_split(order, 1 + len(pairs) * evaluate.count // _VALUES_AT_ONCE)
    result = np.empty(len(pairs))
    result[order] = np.concatenate(list(thread_map(block, blocks)))
    return result


def expected_values(evaluate: Evaluator, pairs: np.ndarray) -> np.ndarray:
    """The posterior mean of each pair's expected value."""
    return _average(evaluate, pairs, None)


def log_predictive(evaluate: Evaluator, pairs: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The log of the posterior mean of P(y) at each pair."""
    return _average(evaluate, pairs, y)
