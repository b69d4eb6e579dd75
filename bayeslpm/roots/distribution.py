"""A graph root distribution, held as weighted points, and the networks that it generates."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayeslpm.data.network import Network, blank_network
from bayeslpm.runtime.limits import require_count, require_memory
from bayeslpm.runtime.parallel import Seed
from bayeslpm.spaces.alignment import canonical_map

type Graphon = Callable[[np.ndarray, np.ndarray], ArrayLike]

MOST_SAMPLED_NODES = 200_000
_NEGLIGIBLE = 1e-10


class Truncation(NamedTuple):
    """What was lost: the sum of the dropped |eigenvalues|, the graphon's root mean square error,
    and the share of pairs whose product leaves [0, 1] and is clipped."""

    eigenvalue_mass: float
    rms_error: float
    clipped_share: float


class Sample(NamedTuple):
    """A sampled `network`, and each node's latent point (or its place in [0, 1] on a graphon)."""

    network: Network
    latent: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class GraphRootDistribution:
    """Points z = (x, y) with `weights`; the first `n_positive` columns are x.

    Make one with a `from_` method.

    >>> blocks, shares = [[0.1, 0.6], [0.6, 0.3]], [0.3, 0.7]
    >>> lpm.roots.GraphRootDistribution.from_block_model(blocks, shares).eigenvalues.round(4)
    array([ 0.4093, -0.1693])
    """

    points: np.ndarray
    weights: np.ndarray
    n_positive: int
    truncation: Truncation | None = None

    @classmethod
    def from_points(
        cls,
        positive: ArrayLike,
        negative: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> GraphRootDistribution:
        """Rows of x and of y. Products outside [0, 1] are clipped when they serve as chances."""
        x = _as_rows(positive)
        y = x[:, :0] if negative is None else _as_rows(negative)
        if len(x) != len(y) or not (np.isfinite(x).all() and np.isfinite(y).all()):
            raise ValueError(
                f"Both parts need a finite row for each point; got {x.shape}, {y.shape}."
            )
        return cls(np.hstack([x, y]), _shares(weights, len(x)), x.shape[1])

    @classmethod
    def from_block_model(
        cls, probabilities: ArrayLike, weights: ArrayLike | None = None
    ) -> GraphRootDistribution:
        """A stochastic block model: a point for each block, weighted by its share of nodes."""
        matrix = _checked(np.asarray(probabilities, dtype=np.float64), "The block matrix")
        return cls._decompose(matrix, _shares(weights, len(matrix)), None, None)

    @classmethod
    def from_degree_corrected(
        cls, probabilities: ArrayLike, activities: ArrayLike, weights: ArrayLike | None = None
    ) -> GraphRootDistribution:
        """A block's point times an activity theta, drawn uniformly from `activities`."""
        blocks, theta = cls.from_block_model(probabilities, weights), np.ravel(np.array(activities))
        if not (theta.min() >= 0 and theta.max() ** 2 * np.max(np.array(probabilities)) <= 1):
            raise ValueError("`activities` must keep every theta_i · theta_j · B within [0, 1].")
        points = np.concatenate([np.outer(theta, point) for point in blocks.points])
        return cls(
            points, np.repeat(blocks.weights / len(theta), len(theta)), blocks.n_positive
        ).canonical()

    @classmethod
    def from_mixed_membership(
        cls,
        probabilities: ArrayLike,
        concentration: ArrayLike = 1.0,
        *,
        size: int = 2000,
        random_seed: Seed = 0,
    ) -> GraphRootDistribution:
        """Dirichlet mixtures of the blocks' points, represented by `size` draws."""
        blocks, rng = cls.from_block_model(probabilities), np.random.default_rng(random_seed)
        concentration = np.broadcast_to(concentration, len(blocks.points))
        points = rng.dirichlet(concentration, require_count("size", size, 1, 10**7)) @ blocks.points
        return cls(points, _shares(None, size), blocks.n_positive).canonical()

    @classmethod
    def from_graphon(
        cls,
        graphon: Graphon,
        positive: int | None = None,
        negative: int | None = None,
        *,
        resolution: int = 1000,
    ) -> GraphRootDistribution:
        """Decompose W(s, t) on a grid of midpoints; see `truncation` for what that loses.

        A part whose size is not given keeps the eigenvalues above a thousandth of the largest.
        """
        grid = (np.arange(require_count("resolution", resolution, 2, 5000)) + 0.5) / resolution
        return cls._decompose(
            _on_grid(graphon, grid), _shares(None, resolution), positive, negative, 1e-3
        )

    @classmethod
    def _decompose(
        cls,
        matrix: np.ndarray,
        weights: np.ndarray,
        positive: int | None,
        negative: int | None,
        threshold: float = _NEGLIGIBLE,
    ) -> GraphRootDistribution:
        root = np.sqrt(weights)[:, None]
        values, vectors = np.linalg.eigh(root * matrix * root.T)
        kept, largest = [], np.abs(values).max()
        for name, count, sign in (("positive", positive, 1), ("negative", negative, -1)):
            available = int((sign * values > _NEGLIGIBLE * largest).sum())
            count = int((sign * values > threshold * largest).sum()) if count is None else count
            kept.append(np.argsort(-sign * values)[: require_count(name, count, 0, available)])
        columns = np.concatenate(kept)
        roots = cls(
            vectors[:, columns] * np.sqrt(np.abs(values[columns])) / root, weights, len(kept[0])
        )
        products, dropped = (
            (roots.points * roots.signs) @ roots.points.T,
            np.delete(values, columns),
        )
        clipped = weights @ (np.abs(products - 0.5) > 0.5 + 1e-9) @ weights
        lost = Truncation(*map(float, (np.abs(dropped).sum(), np.linalg.norm(dropped), clipped)))
        return replace(roots, truncation=lost)

    @property
    def positive(self) -> np.ndarray:
        return self.points[:, : self.n_positive]

    @property
    def negative(self) -> np.ndarray:
        return self.points[:, self.n_positive :]

    @property
    def signs(self) -> np.ndarray:
        return np.where(np.arange(self.points.shape[1]) < self.n_positive, 1.0, -1.0)

    @property
    def eigenvalues(self) -> np.ndarray:
        """The graphon's: the positive ones, then the negative, each by falling size."""
        canonical = self.canonical()
        return canonical.signs * (canonical.weights @ canonical.points**2)

    def canonical(self) -> GraphRootDistribution:
        """The same graphon, in orthogonal coordinates with second moments |eigenvalues|."""
        matrix, values = canonical_map(
            (self.points.T * self.weights) @ self.points, self.n_positive
        )
        floor = _NEGLIGIBLE * np.abs(values).max(initial=0)
        above, below = np.flatnonzero(values > floor), np.flatnonzero(values < -floor)[::-1]
        points = self.points @ matrix[:, np.concatenate([above, below])]
        return replace(self, points=points, n_positive=len(above))

    def _quantile(self, s: ArrayLike) -> np.ndarray:
        return self.points.take(np.searchsorted(self.weights.cumsum(), s, "right"), 0, mode="clip")

    def graphon(self, s: ArrayLike, t: ArrayLike) -> np.ndarray:
        """W(s, t): the points laid along [0, 1] by weight, and their products clipped to [0, 1]."""
        return ((self._quantile(s) * self._quantile(t)) @ self.signs).clip(0, 1)

    def sample(self, n: int, *, sparsity: float = 1.0, random_seed: Seed = None) -> Sample:
        """A network of n nodes, with every probability multiplied by `sparsity`."""
        network, places = _sample(self.graphon, n, sparsity, random_seed)
        return Sample(network, self._quantile(places))

    def __repr__(self) -> str:
        sizes = f"{self.n_positive} positive and {self.negative.shape[1]} negative dimensions"
        return f"GraphRootDistribution: {len(self.points):,} points in {sizes}"


def sample_graphon(
    graphon: Graphon, n: int, *, sparsity: float = 1.0, random_seed: Seed = None
) -> Sample:
    """A network with P(i ~ j) = sparsity · W(s_i, s_j), for s_i uniform on [0, 1].

    >>> lpm.roots.sample_graphon(np.minimum, 50, random_seed=1).network.n_nodes
    50
    """
    _on_grid(graphon, (np.arange(300) + 0.5) / 300)
    return _sample(graphon, n, sparsity, random_seed)


def _sample(graphon: Graphon, n: int, sparsity: float, seed: Seed) -> Sample:
    if not 0 < sparsity <= 1:
        raise ValueError(f"`sparsity` must lie in (0, 1]; got {sparsity}.")
    rng, network = (
        np.random.default_rng(seed),
        blank_network(require_count("n", n, 2, MOST_SAMPLED_NODES)),
    )
    places = rng.random(n)
    density = sparsity * np.mean(np.asarray(graphon(places, places[::-1])))
    require_memory(80 * density * network.n_dyads, "The network", "Lower `n` or `sparsity`.")
    edges = []
    for i in range(n - 1):
        later = n - 1 - i
        partners = (
            i + 1 + rng.choice(later, rng.binomial(later, sparsity), replace=False, shuffle=False)
        )
        chances = graphon(np.full(len(partners), places[i]), places[partners])
        partners = partners[rng.random(len(partners)) < np.asarray(chances)]
        edges.append(np.column_stack([np.full(len(partners), i), partners]))
    return Sample(network.with_edges(np.concatenate(edges)), places)


def _on_grid(graphon: Graphon, grid: np.ndarray) -> np.ndarray:
    s, t = np.meshgrid(grid, grid, indexing="ij")
    return _checked(np.broadcast_to(np.asarray(graphon(s, t), dtype=float), s.shape), "The graphon")


def _checked(matrix: np.ndarray, what: str) -> np.ndarray:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{what} must be square; got shape {matrix.shape}.")
    outside = ~(np.abs(matrix - 0.5) <= 0.5 + 1e-12)
    if outside.any():
        raise ValueError(f"{what} must stay within [0, 1], but reaches {matrix[outside][0]:.4g}.")
    if not np.allclose(matrix, matrix.T):
        raise ValueError(f"{what} must be symmetric: these models have undirected ties.")
    return matrix


def _as_rows(points: ArrayLike) -> np.ndarray:
    rows = np.array(points, dtype=np.float64, ndmin=1)
    return rows[:, None] if rows.ndim == 1 else rows


def _shares(weights: ArrayLike | None, count: int) -> np.ndarray:
    shares = np.ones(count) if weights is None else np.asarray(weights, dtype=np.float64)
    if shares.shape != (count,) or not (np.isfinite(shares) & (shares > 0)).all():
        raise ValueError(f"`weights` must be {count} positive numbers; got {weights!r}.")
    return shares / shares.sum()
