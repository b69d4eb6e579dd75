"""Clusters: a mixture of Gaussians, its memberships, and the undoing of its label switching."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.cluster.vq import kmeans, vq
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from bayeslpm.components import Block, Role, Scale, parameter
from bayeslpm.positions.law import PositionLaw, scattered
from bayeslpm.priors import Parameter, Prior, Values, create
from bayeslpm.runtime.limits import require_count

_BY_CLUSTER = ("cluster_weight", "cluster_mean", "cluster_variance")
_MOST_NODES = 2000  # That clusters are matched by. A cluster of 1% has twenty of them.


@dataclass(frozen=True, repr=False)
class Mixture(PositionLaw):
    """k Gaussian clusters, with each node's label summed out.

    z_i ~ sum_g weight_g · Normal(mean_g, variance_g · I), where mean_g ~ Normal(0,
    mean_variance · I) and weight ~ Dirichlet(concentration).
    """

    k: int
    variance: Parameter | None = parameter(low=0)
    mean_variance: Parameter | None = parameter(low=0)
    concentration: Parameter = parameter(3.0, low=0)

    prefix = "cluster_"

    def __post_init__(self) -> None:
        require_count("k", self.k, 2, 100)
        super().__post_init__()

    def defaults(self, scale: Scale) -> dict[str, Parameter]:
        variance = Prior("InverseGamma", alpha=2, beta=scale.unit**2)
        return {"variance": variance, "mean_variance": 9 * scale.unit**2}

    @staticmethod
    def log_joint(z: Any, weight: Any, mean: Any, variance: Any, xp: Any = np) -> Any:
        """log P(z, cluster), with clusters on the last axis. `xp` is NumPy or PyTensor."""
        squared = xp.square(z[..., None, :] - mean).sum(axis=-1)
        return (
            xp.log(weight) - (squared / variance + z.shape[-1] * xp.log(2 * np.pi * variance)) / 2
        )

    def variables(self, shape: tuple[int, ...]) -> dict[str, TensorVariable]:
        pm.modelcontext(None).add_coord("cluster", range(self.k))
        values = {
            name: create(name, prior, "cluster" if name in _BY_CLUSTER else None)
            for name, prior in self.parameters.items()
        }
        concentration, spread = (
            values["cluster_concentration"],
            pt.sqrt(values["cluster_mean_variance"]),
        )
        return values | {
            "cluster_weight": pm.Dirichlet(
                "cluster_weight", concentration * np.ones(self.k), dims="cluster"
            ),
            "cluster_mean": pm.Normal("cluster_mean", 0, spread, dims=("cluster", "dim")),
        }

    def distribution(self, values: Values, shape: tuple[int, ...]) -> TensorVariable:
        def random(*arrays: np.ndarray, rng: Any, size: Any) -> np.ndarray:
            weight, mean, variance = (x.reshape(self.k, -1) for x in arrays)
            labels = rng.choice(self.k, shape[0], p=weight.ravel())
            return rng.normal(mean[labels], np.sqrt(variance)[labels])

        weight, mean, variance = (values[name] for name in _BY_CLUSTER)
        return pm.CustomDist.dist(
            weight,
            mean,
            variance * np.ones(self.k),
            logp=lambda z, w, m, v: pt.logsumexp(self.log_joint(z, w, m, v, pt), axis=-1),
            random=random,
            support_point=lambda *inputs: 2 * pt.sqrt(inputs[-1].mean()) * scattered(*shape),
            signature="(k),(k,d),(k)->(d)",
            shape=shape,
        )

    def blocks(self, scale: Scale) -> list[Block]:
        role, cluster = Role.HYPERPARAMETER, ("cluster",)
        return [
            super().blocks(scale)[0],
            Block("cluster_variance", role, cluster, switches=True),
            Block("cluster_mean_variance", role, variance_of="cluster_mean"),
            Block("cluster_concentration", role),
            Block("cluster_weight", role, cluster, switches=True),
            Block(
                "cluster_mean", role, (*cluster, "dim"), moves=True, switches=True, unit=scale.unit
            ),
        ]

    def start(self, layout: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        found, _ = kmeans(layout, self.k, iter=5, thresh=1e-4 * layout.std(), rng=rng)
        means = np.resize(found, (self.k, layout.shape[1]))  # k-means drops empty clusters.
        labels, errors = vq(layout, means)
        counts = np.bincount(labels, minlength=self.k) + 1
        return {
            "position": layout,
            "cluster_mean": means,
            "cluster_weight": counts / counts.sum(),
            "cluster_variance": np.mean(errors**2) / layout.shape[1] + layout.var() / 30,
        }

    def memberships(self, draws: Values) -> Iterator[np.ndarray]:
        for s, position in enumerate(draws[self.name]):
            yield softmax(self.log_joint(position, *(draws[x][s] for x in _BY_CLUSTER)), axis=1)

    def node_columns(self, draws: Callable[[], Values]) -> dict[str, np.ndarray]:
        return {"cluster": np.argmax(sum(self.memberships(draws())), axis=1)}

    def relabel(self, draws: Values) -> dict[str, np.ndarray]:
        """Order each draw's clusters to agree best with the mean memberships, largest first."""
        count = len(draws["position"])
        some = draws[self.name][:, :: -(-draws[self.name].shape[1] // _MOST_NODES)]
        probabilities = [x.astype(np.float32) for x in self.memberships({**draws, self.name: some})]
        reference: Any = max(
            probabilities, key=lambda x: np.sort(x.max(axis=0))[0] + x.max(axis=1).mean()
        )
        for _ in range(3):
            reference = reference[:, np.argsort(-reference.sum(axis=0))]
            orders = np.array([linear_sum_assignment(-reference.T @ x)[1] for x in probabilities])
            reference = (
                sum(x[:, order] for x, order in zip(probabilities, orders, strict=True)) / count
            )
        rows = np.arange(count)[:, None]
        return {name: draws[name][rows, orders] for name in _BY_CLUSTER if draws[name].ndim > 1}
