"""The space of a model without positions."""

import numpy as np

from bayeslpm.data.network import Network
from bayeslpm.spaces.alignment import Motion
from bayeslpm.spaces.space import Layouts, Space


class NoSpace(Space):
    """Its points have no coordinates."""

    separation_name, metric = "distance", False

    def separation(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (first - second).sum(axis=-1)

    def align(self, draws: np.ndarray) -> Motion:
        return Motion(np.zeros((len(draws), 0, 0)), np.zeros((len(draws), 0)))

    def layouts(self, network: Network, reach: float) -> Layouts:
        return lambda *_: np.zeros((network.n_nodes, 0))
