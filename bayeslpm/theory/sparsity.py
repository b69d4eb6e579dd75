"""Estimating the sparsity exponent p from how edges grew as the nodes arrived."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special
from scipy.interpolate import PchipInterpolator
from scipy.optimize import brentq

from bayeslpm import links
from bayeslpm.data.network import Network
from bayeslpm.data.reading.convert import as_network
from bayeslpm.positions import Rectangular
from bayeslpm.runtime.limits import require_count, require_share
from bayeslpm.runtime.parallel import Seed
from bayeslpm.simulation import simulate
from bayeslpm.statistics import Statistics
from bayeslpm.theory.edges import expected_edges


class SparsityEstimate(NamedTuple):
    """`p` and its interval. `uncorrected` is 2 - log2(edges / edges of the first half)."""

    p: float
    lower: float
    upper: float
    uncorrected: float


def estimate_sparsity(
    data: Any,
    dim: int = 2,
    *,
    link: links.DistanceLink | None = None,
    ci_prob: float = 0.9,
    replicates: int = 100,
    random_seed: Seed = None,
) -> SparsityEstimate:
    """Estimate a rectangular model's p from a network whose nodes are in order of arrival.

    It inverts the exact ratio of expected edges at n and n / 2, which removes the boundary's bias.
    The interval comes from `replicates` simulated networks. Without a `link`, a Gaussian one is
    matched to the network's edges and transitivity.

    >>> link, law = lpm.links.Gaussian(tau=0.9), lpm.positions.Rectangular(p=0.5)
    >>> network = lpm.simulate(1000, link=link, positions=law, random_seed=1).network
    >>> abs(lpm.theory.estimate_sparsity(network, link=link, replicates=10).p - 0.5) < 0.2
    True
    """
    network, rng = as_network(data), np.random.default_rng(random_seed)
    n, half = network.n_nodes, network.n_nodes // 2
    if not network.triangular or len(network.missing) or network.first(half).n_edges < 5:
        raise ValueError(
            "Estimating p needs an undirected, fully observed network with at least 5 edges among "
            "the first half of its nodes. Check the arrival `order`."
        )
    tau = float(np.clip(Statistics(network).transitivity * 3 ** (dim / 2), 0.05, 1))
    tau = max(tau, min(1.0, 1.2 * network.density))

    def link_at(p: float) -> links.DistanceLink:
        def surplus(log_length: float) -> float:
            trial = links.Gaussian(tau, float(np.exp(log_length)))
            return (
                np.log(
                    expected_edges(n, dim, link=trial, positions=Rectangular(p)) / network.n_edges
                )
                + 1e-3
            )

        return link or links.Gaussian(tau, float(np.exp(brentq(surplus, -8, 14, xtol=1e-3))))

    def log_ratio(p: float) -> float:
        used, law = link_at(p), Rectangular(p)
        whole, first = (expected_edges(m, dim, link=used, positions=law) for m in (n, half))
        return np.log2(whole / first)

    grid = np.linspace(0, 1, 7).tolist()
    ratios = PchipInterpolator(grid, list(map(log_ratio, grid)))
    fine = np.linspace(1, 0, 1001)

    def invert(value: float) -> float:
        return float(np.interp(value, ratios(fine), fine))

    observed = _log_ratio(network)
    p = invert(observed)
    used, count = link_at(p), require_count("replicates", replicates, 2)
    simulated = [
        _log_ratio(simulate(n, dim, link=used, positions=Rectangular(p), random_seed=rng).network)
        for _ in range(count)
    ]
    margin = special.stdtrit(count - 1, (1 + require_share("ci_prob", ci_prob)) / 2) * np.std(
        simulated, ddof=1
    )
    return SparsityEstimate(p, invert(observed + margin), invert(observed - margin), 2 - observed)


def _log_ratio(network: Network) -> float:
    early = int((network.edges[:, 1] < network.n_nodes // 2).sum())
    return float(np.log2(max(network.n_edges, 1) / max(early, 1)))
