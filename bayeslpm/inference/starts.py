"""Where searches and chains begin. Each component says where its own variables do."""

from functools import cached_property

import numpy as np

from bayeslpm.data.network import Network
from bayeslpm.data.walks import neighbour_medians
from bayeslpm.inference.posterior import Posterior
from bayeslpm.likelihood import LinkCurve
from bayeslpm.priors import typical
from bayeslpm.spaces.space import Layouts

FIRST_SHAKEN = 4  # Earlier attempts try the space's own layouts, which are most often right.


def shaking(layout: np.ndarray, rng: np.random.Generator) -> float:
    """The sd of noise that can lead to another mode."""
    return rng.uniform(0.1, 0.6) * (layout.std() if layout.size else 0)


class Starts:
    """Attempts differ in the space's layout and in added noise. Ties are about `reach` long."""

    def __init__(self, posterior: Posterior, network: Network) -> None:
        self.posterior, likelihood = posterior, posterior.likelihood
        if network.density > 0.5 and np.ptp(network.weights) > 0:
            # Geodesics say nothing when nearly every pair has a value.
            strong = network.weights > np.quantile(network.weights, 0.75)
            network = network.with_edges(network.edges[strong]) if strong.any() else network
        if (positive := network.weights > 0).any() and not positive.all():
            network = network.with_edges(network.edges[positive])  # Foes are not near each other.
        self.network, self.adjacency = network, network.adjacency(symmetric=True)
        self.typical = {name: typical(x) for name, x in posterior.parameters.items()}
        self.reach = likelihood.position_scale.unit
        if posterior.space.metric and likelihood.family.sparse:
            self.reach *= LinkCurve(likelihood.link, self.typical).reach

    @cached_property
    def _layouts(self) -> Layouts:
        return self.posterior.space.layouts(self.network, self.reach)

    def layout(self, attempt: int, rng: np.random.Generator) -> np.ndarray:
        layout = self._layouts(attempt, rng)
        noise = 0.05 * self.reach if attempt < FIRST_SHAKEN else shaking(layout, rng)
        least = 1e-3 * self.posterior.likelihood.position_scale.unit
        return layout + rng.normal(0, noise + least, layout.shape)

    def values(
        self, attempt: int, rng: np.random.Generator, layout: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """Natural values for the variables of the model, around `layout` if there is one."""
        layout = self.layout(attempt, rng) if layout is None else layout
        values = self.typical | self.posterior.law.start(layout, rng)
        values |= self.posterior.likelihood.start(self.network, rng)
        return values | self.posterior.fixed

    def regroup(self, layout: np.ndarray) -> np.ndarray:
        """Move each node among its neighbours, which frees one stranded on the wrong side."""
        return neighbour_medians(self.adjacency.indptr, self.adjacency.indices, layout)
