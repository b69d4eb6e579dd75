"""The space of distance links, and its starting layouts by geodesic MDS."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bayeslpm.data.network import Network
from bayeslpm.data.walks import hops_from, neighbour_medians, shared_partners
from bayeslpm.spaces.alignment import Motion, align_draws
from bayeslpm.spaces.space import SAFEST, Layouts, Space

_PIVOTS = 80
# Past this mean degree nearly every tie closes a triangle, and counting them is slow.
_DENSE_DEGREE = 200
_COMPONENTS_LAID_OUT = 30
_SHORT_CUTS = 0.75  # Ties that shorten geodesics by less than this factor do not fold a layout.


class Euclidean(Space):
    """Rotations, reflections and translations change nothing."""

    separation_name, metric = "distance", True

    def separation(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        gaps = first - second
        return np.sqrt(np.einsum("...k,...k->...", gaps, gaps))

    def align(self, draws: np.ndarray) -> Motion:
        return align_draws(draws, True, self.dim)

    def layouts(self, network: Network, reach: float) -> Layouts:
        return _GeodesicLayouts(network, self.dim, reach)


class _GeodesicLayouts:
    """Attempts differ in their pivots, and in the ties that they trust."""

    def __init__(self, network: Network, dim: int, reach: float) -> None:
        self.network, self.dim, self.reach = network, dim, reach
        self.adjacency = network.adjacency(symmetric=True)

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

    @cached_property
    def has_short_cuts(self) -> bool:
        """Without them all ties serve better, as the backbone leaves out a layout's sparse edge."""
        hub = int(self.network.degrees.argmax())
        direct, around = (
            hops_from(x.indptr, x.indices, hub) for x in (self.adjacency, self.backbone)
        )
        return bool(direct[around > 0].sum() < _SHORT_CUTS * around[around > 0].sum())

    def __call__(self, attempt: int, rng: np.random.Generator) -> np.ndarray:
        attempt = int(not self.has_short_cuts) if attempt == SAFEST else attempt
        graph, dim = self.adjacency if attempt % 2 else self.backbone, self.dim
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
            layout[unplaced] = neighbour_medians(
                self.adjacency.indptr, self.adjacency.indices, layout
            )[unplaced]
        return layout


def _components(graph: sparse.csr_array) -> np.ndarray:
    return connected_components(graph, connection="strong")[1]  # Symmetric: no transpose needed.
