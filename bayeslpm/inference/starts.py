"""Starting layouts: geodesic MDS for distance links, the spectral embedding for inner products."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import logit

from bayeslpm.graph import hops_from, neighbour_medians, shared_partners
from bayeslpm.inference.posterior import Posterior
from bayeslpm.likelihood import LinkCurve
from bayeslpm.likelihood.formula import coefficient_name
from bayeslpm.network import Network
from bayeslpm.priors import typical
from bayeslpm.spectral import signed_embedding

_PIVOTS = 80
# Past this mean degree nearly every tie closes a triangle, and counting them is slow.
_DENSE_DEGREE = 200
_COMPONENTS_LAID_OUT = 30


class Starts:
    """Attempts differ in their pivots, in the ties that they trust and in added noise."""

    def __init__(self, posterior: Posterior, network: Network) -> None:
        self.posterior, self.likelihood = posterior, posterior.likelihood
        if network.density > 0.5 and np.ptp(network.weights) > 0:
            # Geodesics say nothing when nearly every pair has a value.
            strong = network.weights > np.quantile(network.weights, 0.75)
            network = network.with_edges(network.edges[strong]) if strong.any() else network
        self.network, self.adjacency = network, network.adjacency(symmetric=True)
        self.typical = {name: typical(x) for name, x in posterior.parameters.items()}
        likelihood, link = self.likelihood, self.likelihood.link
        priors = zip(
            likelihood.coefficients.values(), likelihood.regression.by_default, strict=True
        )
        coefficients = np.array([0.0 if default else typical(x) for x, default in priors])
        self.typical |= {coefficient_name(k): x for k, x in enumerate(coefficients)}
        self.typical["coefficient"] = coefficients
        self.reach = likelihood.position_scale.unit
        if link.translates and likelihood.family.sparse:
            self.reach *= LinkCurve(link, self.typical).reach

    @cached_property
    def backbone(self) -> sparse.csr_array:
        """The ties that close a triangle, if they span the network. The rest include the rare
        long ties, whose short cuts fold a layout."""
        if self.network.degrees.mean() > _DENSE_DEGREE:
            return self.adjacency
        backbone = self.adjacency.copy()
        backbone.data = shared_partners(backbone.indptr, backbone.indices) > 0
        backbone.eliminate_zeros()
        spans = [np.bincount(_components(x)).max() for x in (backbone, self.adjacency)]
        return backbone if spans[0] > 0.8 * spans[1] else self.adjacency

    def values(
        self, attempt: int, rng: np.random.Generator, layout: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """Natural values for the variables of the model, around `layout` if there is one."""
        likelihood = self.likelihood
        if layout is None:
            layout = (
                self._geodesic(attempt, rng) if likelihood.link.translates else self._spectral()
            )
            noise = 0.05 * self.reach if attempt < 4 else rng.uniform(0.1, 0.6) * layout.std()
            layout = layout + rng.normal(
                0, noise + 1e-3 * likelihood.position_scale.unit, layout.shape
            )
        values = self.typical | self.posterior.law.start(layout, rng)
        activity = np.log(self.network.degrees + 1) / 2
        for name in likelihood.effects:
            effects = activity - activity.mean() + rng.normal(0, 0.05, len(activity))
            values[name] = effects * likelihood.scale.unit
            values[f"{name}_variance"] = values[name].var() + 0.2 * likelihood.scale.unit**2
        if not likelihood.link.translates and likelihood.family.sparse:
            values["intercept"] = logit(np.clip(self.network.density, 1e-6, 0.99))
        return likelihood.anchored(values) | self.posterior.fixed

    def regroup(self, layout: np.ndarray) -> np.ndarray:
        """Move each node among its neighbours, which frees one stranded on the wrong side."""
        return neighbour_medians(self.adjacency.indptr, self.adjacency.indices, layout)

    def _geodesic(self, attempt: int, rng: np.random.Generator) -> np.ndarray:
        graph, dim = self.adjacency if attempt % 2 else self.backbone, self.likelihood.dim
        labels = _components(self.adjacency)
        sizes = np.bincount(labels)
        layout = rng.normal(0, 0.3, (len(labels), dim))
        for rank, label in enumerate(np.argsort(-sizes, kind="stable")[:_COMPONENTS_LAID_OUT]):
            if sizes[label] > 3:
                members = labels == label
                used = self.adjacency if rank else graph
                layout[members] = self._lay_out(used, members, dim, rng)[members]
        centres = rng.standard_normal((len(sizes), dim))
        centres *= (2 + 2 * np.sqrt(dim) * layout.std()) / np.linalg.norm(centres, axis=1)[:, None]
        centres[sizes.argmax()] = 0
        layout += centres[labels]
        first, second = self.network.edges[:: max(1, self.network.n_edges // 100_000)].T
        lengths = np.linalg.norm(layout[first] - layout[second], axis=1)
        return layout * self.reach / (np.mean(lengths) + 1e-2 if len(lengths) else 1)

    def _lay_out(
        self, graph: sparse.csr_array, members: np.ndarray, dim: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Pivot MDS of one component. Members that `graph` does not reach join their neighbours."""
        if graph is self.adjacency:
            core = np.flatnonzero(members)
        else:
            pieces = _components(graph)
            core = np.flatnonzero(pieces == np.bincount(pieces[members]).argmax())
        pivots = rng.choice(
            core, min(_PIVOTS, max(4, 3 * len(core) // 4), len(core)), replace=False
        )
        squares = np.empty((len(pivots), len(core)))
        for row, pivot in zip(squares, pivots, strict=True):
            row[:] = hops_from(graph.indptr, graph.indices, pivot)[core]
        squares **= 2
        squares -= squares.mean(axis=0)
        squares -= squares.mean(axis=1, keepdims=True)
        strengths, axes = np.linalg.eigh(squares @ squares.T)
        strengths, axes = strengths[::-1][:dim].clip(1e-12), axes[:, ::-1][:, :dim]
        scales = (len(core) / len(pivots) / strengths / 4) ** 0.25
        layout = np.full((len(members), dim), np.nan)
        layout[core] = np.pad(squares.T @ axes * scales, [(0, 0), (0, dim - len(scales))])
        while (unplaced := np.isnan(layout[:, 0]) & members).any():
            layout[unplaced] = self.regroup(layout)[unplaced]
        return layout

    def _spectral(self) -> np.ndarray:
        positive, negative = self.likelihood.link.signature(self.likelihood.dim)
        # The intercept takes the place of the leading eigenvector.
        layout = signed_embedding(self.adjacency, positive + 1, negative)[1][:, 1:]
        density = np.clip(self.network.density, 1e-6, 0.9)
        to_log_odds = 1 / np.sqrt(density * (1 - density))
        largest = np.linalg.norm(layout, axis=1).max() + 1e-9
        return layout * min(to_log_odds, 2.5 / largest) * self.reach


def _components(graph: sparse.csr_array) -> np.ndarray:
    return connected_components(graph, connection="strong")[1]  # Symmetric: no transpose needed.
