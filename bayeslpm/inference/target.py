"""What samplers and searches work on: the log density, and where each kind of variable lies."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from pytensor.graph.traversal import ancestors

from bayeslpm.components import Role
from bayeslpm.data.spectral import smooth_patterns
from bayeslpm.inference.density import Density
from bayeslpm.inference.posterior import Posterior
from bayeslpm.inference.starts import Starts
from bayeslpm.kernel.loops import PairTable
from bayeslpm.likelihood.design import without_pairs
from bayeslpm.likelihood.likelihood import NO_SOFTENING
from bayeslpm.priors import Values

type Tables = Sequence[PairTable]

# Past this many dyads, Python's overhead is small beside the kernel's time.
_LARGEST_COMPILED = 3_000_000


class Target:
    """The vector's indices are `nodal`, as (node, feature), `hyperparameters`, or `shared`.

    A node's features are its `paths`, as (node, frame, dim), and then its `effects`. Where nodes
    move, the first frame is their mean position, and the others are their cosines over time.
    """

    def __init__(self, posterior: Posterior, closed: bool) -> None:
        self.posterior, self.likelihood, self.closed = posterior, posterior.likelihood, closed
        (self.n, self.dim), model = posterior.shape, posterior.to_pymc(closed=closed)
        self.tables = [likelihood.table for likelihood in posterior.likelihoods]
        self.n_dyads = posterior.n_dyads
        units = {name: block.unit for name, block in posterior.blocks.items()}
        self.density = density = Density(model, self.n_dyads <= _LARGEST_COMPILED, units)
        self.prior = density.varied(tables=list(map(without_pairs, self.tables)))
        nodal = posterior.names(Role.NODE)
        # A hyperparameter's own prior may bring further variables.
        declared = [model[x] for x in posterior.names(Role.HYPERPARAMETER) if x in density.slices]
        above = {variable.name for variable in ancestors(declared)}
        self.hyperparameter_names = [name for name in density.slices if name in above]
        self.network, law = posterior.network, posterior.law
        paths = self.indices(*[law.name] * bool(self.dim)).reshape(law.frames, self.n, self.dim)
        self.paths = np.ascontiguousarray(paths.swapaxes(0, 1))
        effects = self.likelihood.effects
        self.effects = self.indices(*effects).reshape(len(effects), self.n).T
        self.nodal = np.hstack([*paths, self.effects])
        self.hyperparameters = self.indices(*self.hyperparameter_names)
        self.shared = self.indices(
            *(x for x in density.slices if x not in above and x not in nodal)
        )

    def __reduce__(self) -> tuple[type, tuple[Posterior, bool]]:
        return Target, (self.posterior, self.closed)  # Addresses mean nothing elsewhere.

    @property
    def switching_names(self) -> list[str]:
        """The hyperparameters that belong to the frame and the labels of one layout."""
        return [name for name in self.hyperparameter_names if self.posterior.block(name).switches]

    @property
    def invariant(self) -> np.ndarray:
        """The indices of the other hyperparameters, which any layout can take over."""
        return np.setdiff1d(self.hyperparameters, self.indices(*self.switching_names))

    @property
    def drifts(self) -> bool:
        """Whether the law holds a layout in place by nothing but a weak pull to the origin."""
        moving = [x for x in self.posterior.blocks.values() if x.moves]
        return len(moving) == 1 and not self.posterior.law.bounded

    @property
    def can_fold(self) -> bool:
        """In more than three dimensions a layout has room to unfold, so modes seldom differ."""
        return self.posterior.space.metric and self.dim <= 3

    @property
    def gradient_cost(self) -> int:
        """In dyads, with what the prior and the change of variables cost."""
        return self.n_dyads + (60 * self.n + 2000) * len(self.tables)

    @property
    def kernel_dominates(self) -> bool:
        """Whether the sum over pairs takes longer than a step of SciPy's optimiser."""
        return self.n_dyads > 100_000

    @property
    def searches_side_by_side(self) -> bool:
        """Smaller searches hold the interpreter's lock; larger ones spread over threads already."""
        return self.density.compiled and self.kernel_dominates

    @cached_property
    def starts(self) -> Starts:
        return Starts(self.posterior, self.network)

    @cached_property
    def smooth_patterns(self) -> np.ndarray:
        return smooth_patterns(self.starts.adjacency)

    def indices(self, *names: str) -> np.ndarray:
        return np.r_[(*(self.density.slices[name] for name in names), slice(0))].astype(np.int64)

    def point(self, values: Values) -> np.ndarray:
        return self.density.to_point(values)

    def values(self, point: np.ndarray) -> dict[str, np.ndarray]:
        """Every parameter's natural value, the fixed ones too."""
        return self.posterior.fixed | self.density.to_values(point)

    def layout(self, point: np.ndarray) -> np.ndarray:
        """The unconstrained positions."""
        return point[self.nodal[:, : self.dim]]

    def with_layout(self, point: np.ndarray, layout: np.ndarray) -> np.ndarray:
        moved = point.copy()
        moved[self.nodal[:, : self.dim]] = layout
        return moved

    def objective(self, softness: float = 0, tables: Tables | None = None) -> Density:
        """Without Jacobians if `closed`. `softness` rounds off the kink at distance zero."""
        softening = (0.03 * softness * self.starts.reach) ** 2 + NO_SOFTENING
        return self.density.varied(
            jacobian=float(not self.closed), softening=softening, tables=tables
        )
