"""A likelihood's quantities at chosen pairs under many draws, in bounded memory."""

import numpy as np

from bayeslpm.likelihood.likelihood import Likelihood
from bayeslpm.priors import Values

_MOST_COPIED = 30_000_000  # Values of the draws. Past this, each call copies its own nodes' alone.


class Evaluator:
    """`draws` has every parameter, as (draw, ...)."""

    def __init__(self, likelihood: Likelihood, draws: Values) -> None:
        self.likelihood, self.draws, self.count = likelihood, draws, len(draws["position"])
        size = self.count * likelihood.network.n_nodes * len(likelihood.formula.first)
        self._arrays = likelihood.arrays(draws) if size <= _MOST_COPIED else None

    def __call__(
        self,
        quantity: str,
        pairs: np.ndarray,
        y: np.ndarray | float = 0.0,
        reverse_y: np.ndarray | None = None,
    ) -> np.ndarray:
        """As `Likelihood.pointwise`."""
        if self._arrays:
            return self.likelihood.pointwise(quantity, self._arrays, pairs, y, None, reverse_y)
        nodes, rows = np.unique(pairs, return_inverse=True)
        arrays = self.likelihood.arrays(self.draws, nodes)
        return self.likelihood.pointwise(quantity, arrays, pairs, y, rows.reshape(-1, 2), reverse_y)
