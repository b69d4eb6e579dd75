"""The log density around a point: its curvature, and the way uphill."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.sparse.linalg import LinearOperator

from bayeslpm.inference.density import Density
from bayeslpm.inference.labels import BY_CLUSTER
from bayeslpm.inference.posterior import Posterior
from bayeslpm.inference.starts import Starts
from bayeslpm.inference.waves import waves
from bayeslpm.interrupts import checkpoint
from bayeslpm.likelihood.caching import LOCK
from bayeslpm.likelihood.likelihood import NO_SOFTENING
from bayeslpm.likelihood.loops import LISTED_ONLY, PairTable
from bayeslpm.priors import Values

# Past this many dyads, Python's overhead is small beside the kernel's time.
_LARGEST_COMPILED = 3_000_000
_STEP = 1e-5


@dataclass(frozen=True)
class Climb:
    point: np.ndarray
    start_value: float
    value: float
    cut_short: bool

    @property
    def gain(self) -> float:
        return self.value - self.start_value


class Landscape:
    """The vector has three parts: `nodal` values, their priors' `scales`, and `shared` ones."""

    def __init__(self, posterior: Posterior, closed: bool) -> None:
        self.posterior, self.likelihood, self.closed = posterior, posterior.likelihood, closed
        compiled = self.likelihood.network.n_dyads <= _LARGEST_COMPILED
        self.density = density = Density(
            posterior.to_pymc(closed=closed), compiled, posterior.units
        )
        nodal = ["position", *self.likelihood.effects]
        self.scale_names = [name for name in density.slices if posterior.is_scale(name)]
        self.steady_scales = [name for name in self.scale_names if name not in BY_CLUSTER]
        self.nodal = np.column_stack([self.indices(x).reshape(self.n, -1) for x in nodal])
        self.scales = self.indices(*self.scale_names)
        self.shared = self.indices(
            *(x for x in density.slices if x not in nodal + self.scale_names)
        )
        self.prior = density.with_data(layout=[LISTED_ONLY, 0, 0])

    def __reduce__(self) -> tuple[type, tuple[Posterior, bool]]:
        return Landscape, (self.posterior, self.closed)  # Addresses mean nothing elsewhere.

    @property
    def n(self) -> int:
        return self.likelihood.network.n_nodes

    @property
    def moves_freely(self) -> bool:
        """Whether the vector holds plain positions, of which the likelihood sees only distances."""
        return self.likelihood.link.translates and not self.posterior.law.bounded

    @property
    def can_fold(self) -> bool:
        """In more than three dimensions a layout has room to unfold, so modes seldom differ."""
        return self.likelihood.link.translates and self.likelihood.dim <= 3

    @property
    def climbs_side_by_side(self) -> bool:
        """Smaller climbs hold the interpreter's lock; larger ones spread over threads already."""
        return self.density.compiled and self.likelihood.network.n_dyads > 100_000

    @cached_property
    def compiled_density(self) -> Density:
        """For sums over few pairs, where Python's overhead would show at any size."""
        with LOCK:
            if self.density.compiled:
                return self.density
            return Density(self.density.model, True, self.posterior.units)

    @cached_property
    def starts(self) -> Starts:
        return Starts(self.posterior, self.likelihood.network)

    @property
    def rough(self) -> float:
        """The softening used while searching."""
        return 0.03 * self.starts.reach

    def indices(self, *names: str) -> np.ndarray:
        return np.r_[(*(self.density.slices[name] for name in names), slice(0))].astype(np.int64)

    def values(self, point: np.ndarray) -> dict[str, np.ndarray]:
        """Every parameter's natural value, the fixed ones too."""
        return self.posterior.fixed | self.density.to_values(point)

    def objective(self, softening: float = 0, table: PairTable | None = None) -> Density:
        """The density without Jacobians. `softening` rounds off the kink at distance zero."""
        tables = {} if table is None else table._asdict()
        return self.density.with_data(jacobian=0, softening=softening**2 + NO_SOFTENING, **tables)

    def precision(self, point: np.ndarray, table: PairTable | None = None) -> np.ndarray:
        """The (node, feature) precision of each nodal value, with all others held fixed."""
        values, dim = self.values(point), self.likelihood.dim
        information = (
            self.likelihood.information(values, table) * self.density.units[self.nodal] ** 2
        )
        # Averaging over coordinates makes it the same in every frame.
        information[:, :dim] = information[:, :dim].mean(axis=1, keepdims=True)
        if self.posterior.law.bounded:
            stretch = values["position"].var() / (point[self.nodal[:, :dim]].var() + 1e-12)
            information[:, :dim] *= stretch
        return information + self.prior_precision(point)

    def prior_precision(self, point: np.ndarray) -> np.ndarray:
        """The priors' part of `precision`, kept positive where a prior is flat or bimodal."""
        moved = point.copy()
        moved[self.nodal] += _STEP
        prior = (self.prior(point)[1] - self.prior(moved)[1])[self.nodal] / _STEP
        return np.maximum(prior, 0.1 / (np.mean(point[self.nodal] ** 2, axis=0) + 0.1))

    def climb(
        self,
        density: Density,
        point: np.ndarray,
        precision: np.ndarray,
        iterations: int,
    ) -> Climb:
        """L-BFGS with the scales held fixed, in coordinates that even out the curvature."""
        nodal, shared, dim = self.nodal, self.shared, self.likelihood.dim
        start_value, gradient = density(point)
        if not np.isfinite(start_value):
            raise ValueError(
                "The log density is not finite at the start: a prior has invalid arguments, or the "
                "link gives probability 0 to a tie or 1 to an absent one. Keep it strictly between."
            )
        spread = precision**-0.5
        whiten = inverse_root(curvature(density, point, gradient, shared))
        bends = self._waves(point, precision)
        ends = np.cumsum([nodal.size, len(shared)])

        def move(step: np.ndarray) -> np.ndarray:
            own, common, bent = np.split(step, ends)
            change = spread * own.reshape(nodal.shape)
            if bends is not None:
                change[:, :dim] += bends @ bent.reshape(-1, dim)
            moved = point.copy()
            moved[nodal] += change
            moved[shared] += whiten @ common
            return moved

        def loss(step: np.ndarray) -> tuple[float, np.ndarray]:
            checkpoint()
            value, gradient = density(move(step))
            by_node = gradient[nodal]
            parts = [(spread * by_node).ravel(), gradient[shared] @ whiten]
            if bends is not None:
                parts.append((bends.T @ by_node[:, :dim]).ravel())
            # A finite wall makes the line search step back; an infinite one ends it.
            return min(start_value - value, 1e3 + abs(start_value)), -np.concatenate(parts)

        size = ends[-1] + (0 if bends is None else bends.shape[1] * dim)
        options = {"maxiter": iterations, "ftol": 1e-7, "gtol": 1e-5, "maxcor": 8}
        result = minimize(loss, np.zeros(size), jac=True, method="L-BFGS-B", options=options)
        return Climb(
            move(result.x), start_value, start_value - float(result.fun), result.nit >= iterations
        )

    def _waves(self, point: np.ndarray, precision: np.ndarray) -> LinearOperator | None:
        ties = self.likelihood.network.edges
        if self.n < 1000 or not (self.likelihood.link.translates and len(ties)):
            return None
        return waves(self.layout(point), precision[:, 0], ties)

    def with_layout(self, point: np.ndarray, layout: np.ndarray) -> np.ndarray:
        """`point`, with other unconstrained positions."""
        moved = point.copy()
        moved[self.nodal[:, : self.likelihood.dim]] = layout
        return moved

    def layout(self, point: np.ndarray) -> np.ndarray:
        return point[self.nodal[:, : self.likelihood.dim]]

    def point(self, values: Values) -> np.ndarray:
        return self.density.to_point(values)


def curvature(
    density: Density, point: np.ndarray, gradient: np.ndarray, indices: np.ndarray
) -> np.ndarray:
    """Minus the Hessian among a few coordinates, by differences of the gradient."""
    rows = []
    for index in indices:
        step = _STEP
        for _ in range(4):  # A coefficient of a large covariate needs a smaller step.
            moved = point.copy()
            moved[index] += step
            value, slope = density(moved)
            change = (gradient - slope)[indices]
            if np.isfinite(value) and abs(gradient[index] - slope[index]) * step < 1:
                break
            step /= 1e3
        rows.append(change / step)
    matrix = np.array(rows).reshape(len(indices), len(indices))
    return (matrix + matrix.T) / 2


def inverse_root(matrix: np.ndarray) -> np.ndarray:
    """W with W W' equal to the inverse of `matrix`, made positive definite where it is not."""
    scales = (np.abs(np.diag(matrix)) + 1e-8) ** -0.5
    eigenvalues, vectors = np.linalg.eigh(matrix * scales * scales[:, None])
    return scales[:, None] * (vectors / np.sqrt(np.abs(eigenvalues) + 1e-7)) @ vectors.T
