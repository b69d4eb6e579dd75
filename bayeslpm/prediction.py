"""Predictions averaged over draws, without ever holding an n × n array."""

from functools import partial

import numpy as np
from scipy.special import logsumexp
from scipy.stats import rankdata

from bayeslpm.likelihood import Likelihood
from bayeslpm.parallel import thread_map

type Arrays = tuple[np.ndarray, np.ndarray]

_VALUES_AT_ONCE = 2_000_000


def _average(
    likelihood: Likelihood, arrays: Arrays, pairs: np.ndarray, y: np.ndarray | None
) -> np.ndarray:
    def block(rows: np.ndarray) -> np.ndarray:
        if y is None:
            return likelihood.pointwise("mean", arrays, pairs[rows]).mean(axis=0)
        values = likelihood.pointwise("log_probability", arrays, pairs[rows], y[rows])
        return logsumexp(values, axis=0) - np.log(len(values))

    order = np.argsort(pairs[:, 0], kind="stable")
    blocks = np.array_split(order, 1 + len(pairs) * len(arrays[0]) // _VALUES_AT_ONCE)
    result = np.empty(len(pairs))
    result[order] = np.concatenate(list(thread_map(block, blocks)))
    return result


def expected_values(likelihood: Likelihood, arrays: Arrays, pairs: np.ndarray) -> np.ndarray:
    """The posterior mean of each pair's expected value."""
    return _average(likelihood, arrays, pairs, None)


def log_predictive(
    likelihood: Likelihood, arrays: Arrays, pairs: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """The log of the posterior mean of P(y) at each pair."""
    return _average(likelihood, arrays, pairs, y)


def likeliest(
    likelihood: Likelihood, arrays: Arrays, k: int, node: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The k pairs without an observed tie that have the largest expected values."""
    network, score = likelihood.network, partial(expected_values, likelihood, arrays)
    blocks = network.dyad_blocks() if node is None else [network.dyads_of(node)]
    best, scores = network.edges[:0], np.empty(0)
    for pairs in blocks:
        values = score(pairs)
        contenders = np.flatnonzero(values >= (scores[-1] if len(scores) == k else -np.inf))
        contenders = contenders[network.values_at(pairs[contenders]) == 0]
        best, scores = (
            np.concatenate([best, pairs[contenders]]),
            np.append(scores, values[contenders]),
        )
        top = np.argsort(-scores, kind="stable")[:k]
        best, scores = best[top], scores[top]
    return best, scores


def auc(tied: np.ndarray, scores: np.ndarray) -> float:
    """The chance that a tied pair scores above an untied one, with equal scores counting half."""
    ties, others = int(tied.sum()), int((~tied).sum())
    if not (ties and others):
        return np.nan
    return float((rankdata(scores)[tied].sum() - ties * (ties + 1) / 2) / (ties * others))
