"""The space of inner-product links, and its starting layout from the adjacency spectrum."""

from dataclasses import dataclass

import numpy as np

from bayeslpm.data.network import Network
from bayeslpm.data.spectral import signed_embedding
from bayeslpm.spaces.alignment import Motion, align_draws
from bayeslpm.spaces.space import Layouts, Space


@dataclass(frozen=True)
class InnerProduct(Space):
    """The last `negative` coordinates count against a tie. The origin matters."""

    negative: int = 0

    separation_name, metric = "inner product", False

    @property
    def signs(self) -> np.ndarray:
        return np.repeat([1.0, -1.0], [self.dim - self.negative, self.negative])

    def separation(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (first * second) @ self.signs

    def align(self, draws: np.ndarray) -> Motion:
        return align_draws(draws, False, self.dim - self.negative)

    def layouts(self, network: Network, reach: float) -> Layouts:
        adjacency, positive = network.adjacency(symmetric=True), self.dim - self.negative
        # The intercept takes the place of the leading eigenvector.
        layout = signed_embedding(adjacency, positive + 1, self.negative)[1][:, 1:]
        density = np.clip(network.density, 1e-6, 0.9)
        to_log_odds = 1 / np.sqrt(density * (1 - density))
        largest = np.linalg.norm(layout, axis=1).max() + 1e-9
        return lambda *_: layout * min(to_log_odds, 2.5 / largest) * reach
