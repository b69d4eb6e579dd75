"""Cluster memberships, and undoing the label switching of a mixture's draws."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from bayeslpm.positions import Mixture
from bayeslpm.priors import Values

BY_CLUSTER = ("cluster_weight", "cluster_mean", "cluster_variance")


def memberships(law: Mixture, draws: Values) -> Iterator[np.ndarray]:
    """The (node, cluster) probabilities under each draw in turn."""
    for s, position in enumerate(draws["position"]):
        components = law.components({name: draws[name][s] for name in BY_CLUSTER})
        yield softmax(law.log_joint(position, *components), axis=1)


def relabel(law: Mixture, draws: Values) -> dict[str, np.ndarray]:
    """Order each draw's clusters to agree best with the mean memberships, largest first."""
    count = len(draws["position"])
    probabilities = [x.astype(np.float32) for x in memberships(law, draws)]
    reference: Any = max(
        probabilities, key=lambda x: np.sort(x.max(axis=0))[0] + x.max(axis=1).mean()
    )
    for _ in range(3):
        reference = reference[:, np.argsort(-reference.sum(axis=0))]
        orders = np.array([linear_sum_assignment(-reference.T @ x)[1] for x in probabilities])
        reference = sum(x[:, order] for x, order in zip(probabilities, orders, strict=True)) / count
    rows = np.arange(count)[:, None]
    return {name: draws[name][rows, orders] for name in BY_CLUSTER if draws[name].ndim > 1}
