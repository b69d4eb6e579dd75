"""Clusters: a mixture of Gaussians, its memberships, and the undoing of its label switching."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.cluster.vq import kmeans, vq
from scipy.optimize import linear_sum_assignment
from scipy.special import log_softmax, softmax

from bayeslpm.components import Block, Role, Scale, parameter
from bayeslpm.positions.law import PositionLaw, scattered
from bayeslpm.priors import Parameter, Prior, Values, create
from bayeslpm.runtime.limits import require_count

_BY_CLUSTER = ("cluster_weight", "cluster_mean", "cluster_variance")
_MOST_NODES = 2000  # That clusters are matched by. A cluster of 1% has twenty of them.
MOST_CLUSTERS = 10  # If their number is inferred.
_PIN = 20  # The total's Gamma shape, which makes a rarity below zero a chance of 10^-8.


@dataclass(frozen=True, repr=False)
class Mixture(PositionLaw):
    """k Gaussian clusters, with each node's label summed out.

    z_i ~ sum_g weight_g · Normal(mean_g, variance_g · I), where mean_g ~ Normal(0,
    mean_variance · I) and weight ~ Dirichlet(concentration). Without `k`, the number of clusters is
    inferred: see `Fit.cluster_count`.
    """

    k: int | None = None
    variance: Parameter | None = parameter(low=0)
    mean_variance: Parameter | None = parameter(low=0)
    concentration: Parameter | None = parameter(low=0)

    prefix = "cluster_"

    def __post_init__(self) -> None:
        if self.k is not None:
            require_count("k", self.k, 2, 100)
        super().__post_init__()

    @property
    def size(self) -> int:
        if self.k is None:
            raise ValueError("Simulating needs the number of clusters, as in Mixture(3).")
        return self.k

    def for_nodes(self, side: np.ndarray | None) -> PositionLaw:
        arguments = None, self.variance, self.mean_variance, self.concentration
        return self if self.k else SparseMixture(*arguments)

    def defaults(self, scale: Scale) -> dict[str, Parameter]:
        variance = Prior("InverseGamma", alpha=2, beta=scale.unit**2)
        concentration = 3.0 if self.k else Prior("Gamma", alpha=2, beta=100)
        return {
            "variance": variance,
            "mean_variance": 9 * scale.unit**2,
            "concentration": concentration,
        }

    @staticmethod
    def log_joint(z: Any, log_weight: Any, mean: Any, variance: Any, xp: Any = np) -> Any:
        """log P(z, cluster), with clusters on the last axis. `xp` is NumPy or PyTensor."""
        squared = xp.square(z[..., None, :] - mean).sum(axis=-1)
        return log_weight - (squared / variance + z.shape[-1] * xp.log(2 * np.pi * variance)) / 2

    def variables(self, shape: tuple[int, ...]) -> dict[str, TensorVariable]:
        pm.modelcontext(None).add_coord("cluster", range(self.size))
        values = {
            name: create(name, prior, "cluster" if name in _BY_CLUSTER else None)
            for name, prior in self.parameters.items()
        }
        values |= self._weights(values["cluster_concentration"])
        spread = pt.sqrt(values["cluster_mean_variance"])
        return values | {
            "cluster_mean": pm.Normal("cluster_mean", 0, spread, dims=("cluster", "dim"))
        }

    def _weights(self, concentration: TensorVariable) -> dict[str, TensorVariable]:
        weight = pm.Dirichlet("cluster_weight", concentration * np.ones(self.size), dims="cluster")
        return {"cluster_weight": weight}

    def _by_cluster(self, values: Values, xp: Any = np) -> tuple[Any, Any, Any]:
        """The log weights, the means and the variances."""
        return xp.log(values["cluster_weight"]), values["cluster_mean"], values["cluster_variance"]

    def distribution(self, values: Values, shape: tuple[int, ...]) -> TensorVariable:
        def random(*arrays: np.ndarray, rng: Any, size: Any) -> np.ndarray:
            log_weight, mean, variance = (x.reshape(self.size, -1) for x in arrays)
            labels = rng.choice(self.size, shape[0], p=softmax(log_weight.ravel()))
            return rng.normal(mean[labels], np.sqrt(variance)[labels])

        log_weight, mean, variance = self._by_cluster(values, pt)
        return pm.CustomDist.dist(
            log_weight,
            mean,
            variance * np.ones(self.size),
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
        found, _ = kmeans(
            layout, min(self.size, len(layout)), iter=5, thresh=1e-4 * layout.std(), rng=rng
        )
        means = np.resize(found, (self.size, layout.shape[1]))  # k-means drops empty clusters.
        labels, errors = vq(layout, means)
        counts = np.bincount(labels, minlength=self.size) + 1
        return {
            "position": layout,
            "cluster_mean": means,
            "cluster_weight": counts / counts.sum(),
            "cluster_variance": np.mean(errors**2) / layout.shape[1] + layout.var() / 30,
        }

    def memberships(self, draws: Values) -> Iterator[np.ndarray]:
        for position, *by_cluster in zip(draws[self.name], *self._by_cluster(draws), strict=True):
            yield softmax(self.log_joint(position, *by_cluster), axis=1)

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
        names = (x.name for x in self.blocks(Scale()) if x.switches)
        return {name: draws[name][rows, orders] for name in names if draws[name].ndim > 1}


class SparseMixture(Mixture):
    """More clusters than are needed, of which a small concentration leaves the spare ones empty.

    It is the sparse finite mixture of Malsiner-Walli, Frühwirth-Schnatter and Grün (2016). An empty
    cluster's weight can be too small for a double, so the variable is its `rarity`:
    1 - log(weight · total). The total is of no interest, and is held near one.
    """

    size = MOST_CLUSTERS

    def _weights(self, concentration: TensorVariable) -> dict[str, TensorVariable]:
        size = self.size

        def logp(rarity: TensorVariable, concentration: TensorVariable) -> TensorVariable:
            log_total = pt.logsumexp(1 - rarity, axis=-1, keepdims=True)
            shared = pt.gammaln(size * concentration) + _PIN * (log_total - pt.exp(log_total))
            own = concentration * (1 - rarity - log_total) - pt.gammaln(concentration)
            return own + shared / size

        def random(concentration: np.ndarray, rng: Any, size: Any) -> np.ndarray:
            logs = np.log(rng.gamma(1 + concentration, size=size))
            logs -= rng.exponential(1 / concentration, size)
            return 1 - log_softmax(logs) - np.log(rng.gamma(_PIN, 1 / _PIN))

        rarity = pm.CustomDist(
            "cluster_rarity",
            concentration,
            logp=logp,
            random=random,
            support_point=lambda rv, size, _: pt.full(size, 1 + np.log(self.size)),
            default_transform=pm.distributions.transforms.log,
            dims="cluster",
        )
        weight = pm.Deterministic("cluster_weight", pt.special.softmax(-rarity, -1), dims="cluster")
        return {"cluster_rarity": rarity, "cluster_weight": weight}

    def _by_cluster(self, values: Values, xp: Any = np) -> tuple[Any, Any, Any]:
        rarity = values["cluster_rarity"]
        log_weight = -rarity - xp.log(xp.exp(-rarity).sum(axis=-1, keepdims=True))
        return log_weight, values["cluster_mean"], values["cluster_variance"]

    def blocks(self, scale: Scale) -> list[Block]:
        rarity = Block("cluster_rarity", Role.HYPERPARAMETER, ("cluster",), switches=True)
        blocks = [*super().blocks(scale), replace(rarity, part_of="cluster_weight")]
        return [replace(x, spare=x.switches) for x in blocks]

    def start(self, layout: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        values = super().start(layout, rng)
        return values | {"cluster_rarity": 1 - np.log(values["cluster_weight"])}

    def shown(self, posterior: Values) -> dict[str, Any]:
        """The clusters that hold half of a node or more, on average."""
        sizes = np.mean(posterior["cluster_weight"].values, (0, 1)) * posterior[self.name].shape[2]
        return {"cluster": np.flatnonzero(sizes >= 0.5)}

    def __repr__(self) -> str:
        return super().__repr__().removeprefix("Sparse")
