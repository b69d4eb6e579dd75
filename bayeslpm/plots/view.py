"""A fit as seen in two dimensions, at one time or in one layer."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayeslpm.data.network import Network
from bayeslpm.fit import Fit


@dataclass(frozen=True)
class View:
    """`at` is None for a single network, and for several whose nodes stand still, pooled."""

    fit: Fit
    at: Hashable = None
    dims: tuple[int, int] | None = None
    estimate: str = "mean"

    def __post_init__(self) -> None:
        self.fit.require_positions()
        dim, dims = self.fit.model.dim, self.dims
        if dims is not None and dim > 1 and (len(dims) != 2 or not all(0 <= k < dim for k in dims)):
            raise ValueError(f"`dims` must be two coordinates from 0 to {dim - 1}; got {dims}.")
        if self.estimate not in ("mean", "mkl"):
            raise ValueError(f'`estimate` must be "mean" or "mkl"; got {self.estimate!r}.')

    @property
    def is_line(self) -> bool:
        """One coordinate is drawn against its rank."""
        return self.fit.model.dim == 1

    @cached_property
    def network(self) -> Network:
        """With the values that the model reads."""
        network = self.fit.network_at(self.at)
        return network.with_edges(network.edges, self.fit.model.family.response(network.weights))

    @cached_property
    def nodes(self) -> pd.DataFrame:
        return self.fit.nodes_at(self.at)

    @cached_property
    def present(self) -> np.ndarray:
        data = self.fit.networks
        everyone = np.ones(self.network.n_nodes, bool)
        return everyone if data is None or self.at is None else ~data.absent[data.number(self.at)]

    @cached_property
    def _axes(self) -> tuple[np.ndarray, list[str]]:
        dim = self.fit.model.dim
        positive, negative = self.fit.model.link.signature(dim)
        if self.is_line:
            return np.ones((1, 2)), ["z1", "rank"]
        if self.dims is None and dim > 2 and not (positive and negative):
            axes = np.linalg.eigh(np.cov(self.fit.positions.to_numpy().T))[1][:, :-3:-1]
            return axes, [f"principal axis {k} of {dim}" for k in (1, 2)]
        dims = self.dims or (0, positive if positive and negative else 1)
        return np.eye(dim)[:, list(dims)], [f"z{k + 1}" for k in dims]

    @property
    def names(self) -> list[str]:
        return self._axes[1]

    def project(self, position: np.ndarray) -> np.ndarray:
        """From (..., node, dim) to the plane."""
        points = position @ self._axes[0]
        if self.is_line:
            mean = self.fit.positions.to_numpy().reshape(-1, self.network.n_nodes).mean(axis=0)
            points[..., 1] = mean.argsort().argsort()
        return points

    def at_time(self, position: np.ndarray) -> np.ndarray:
        """Of (draw, time, node, dim) paths, this time's. Positions that stand still are kept."""
        return (
            position[:, self.fit.model.posterior.number(self.at)]
            if position.ndim == 4
            else position
        )

    @cached_property
    def points(self) -> np.ndarray:
        if self.estimate == "mkl":
            return self.project(self.fit.mkl_positions(self.at).to_numpy())
        return self.project(self.nodes.iloc[:, : self.fit.model.dim].to_numpy())

    def draws(self, at_most: int | None = None) -> np.ndarray:
        """As (draw, node, 2)."""
        draws = self.fit.draws(at_most or self.fit.affordable_draws)
        return self.project(self.at_time(draws["position"]))
