"""Default `sample()` on real networks, judged on every pairwise distance by ArviZ."""

import networkx as nx
import numpy as np
from arviz_stats.base import array_stats
from common import public, run_parts, timed

import bayeslpm as lpm


def judge(name, network, seed, rows=None):
    fit, seconds = timed(lpm.Model(network).sample, random_seed=seed, progressbar=False)
    z = np.moveaxis(fit.idata["posterior"]["position"].values, 2, 0)
    rhats = (
        array_stats.rhat(np.linalg.norm(z[i + 1 :] - z[i], axis=-1))
        for i in range(rows or len(z) - 1)
    )
    return {
        "network": name,
        "seed": seed,
        "seconds": seconds,
        "draws a chain": fit.diagnostics["draws"],
        "converged": fit.converged,
        "parameters' R-hat": float(fit.summary(round_to=4)["r_hat"].max()),
        "distances' R-hat": float(max(map(np.max, rhats))),
    }


def small():
    networks = {
        "karate": nx.karate_club_graph(),
        "dolphins": public("dolphins"),
        "polbooks": public("polbooks"),
        "Les Misérables": nx.les_miserables_graph(),
        "random": nx.gnp_random_graph(100, 0.08, seed=7),
    }
    return (judge(name, network, seed) for name, network in networks.items() for seed in (1, 2, 3))


def jazz():
    return (judge("jazz", public("jazz"), seed) for seed in (1, 2, 3))


def sparse():
    truth = lpm.simulate(
        2000, link=lpm.links.Logistic(1.0), positions=lpm.positions.Gaussian(112.0), random_seed=3
    )
    yield judge(f"n=2000, mean degree {truth.network.degrees.mean():.1f}", truth.network, 1, rows=5)


if __name__ == "__main__":
    run_parts(small=small, jazz=jazz, sparse=sparse)
