"""Loops over vectors. Unlike array expressions, they compile quickly and allocate nothing."""

import numpy as np

from bayeslpm.runtime.compiling import reordered


@reordered
def dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@reordered
def add_multiple(total: np.ndarray, factor: float, x: np.ndarray) -> None:
    for k in range(len(total)):
        total[k] += factor * x[k]


@reordered
def copy(target: np.ndarray, source: np.ndarray) -> None:
    for k in range(min(len(target), len(source))):
        target[k] = source[k]
