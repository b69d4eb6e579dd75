"""Predicting held-out ties. Needs BAYESLPM_DATA."""

import os
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from common import public, run_parts, timed
from convergence import selected
from scipy import special

import bayeslpm as lpm
from bayeslpm.data.spectral import signed_embedding
from bayeslpm.statistics import auc


def split(network, seed):
    """Delete a tenth of the edges, and score them against as many random non-edges."""
    rng = np.random.default_rng(seed)
    deleted, kept = np.split(rng.permutation(network.edges), [network.n_edges // 10])
    pairs = np.concatenate([deleted, network.absent_pairs(len(deleted), rng)])
    return network.with_edges(kept), pairs, np.arange(len(pairs)) < len(deleted)


def tuned(network, seed):
    model = lpm.Model(network, dim=8, sociality=True)
    return timed(model.find_map, variances="predictive", random_seed=seed)


def scores(network, seed):
    training, pairs, tied = split(network, seed)
    labelled = network.label_pairs(pairs)
    fit, seconds = tuned(training, seed)
    adamic_adar = np.array([x for *_, x in nx.adamic_adar_index(training.to_networkx(), labelled)])
    values, z = signed_embedding(training.adjacency(), 8, 8)
    top = np.argsort(-np.abs(values))[:8]
    spectral = (z[pairs[:, 0]] * z[pairs[:, 1]])[:, top] @ np.sign(values[top])
    return [auc(tied, x) for x in (fit.predict(labelled), adamic_adar, spectral)] + [seconds]


def held_out():
    for name in selected(["power_grid", "jazz", "email_eu_core", "polblogs", "cora", "facebook"]):
        means = np.mean([scores(public(name), seed) for seed in (1, 2, 3)], axis=0).tolist()
        columns = ["bayeslpm", "Adamic-Adar", "spectral, d=8", "seconds"]
        yield {"network": name, **dict(zip(columns, means, strict=True))}


def node2vec(network, pairs):
    """Cosines, from ten walks of 80 steps at each node, with a window of 10."""
    from fastnode2vec import Graph, Node2Vec

    graph = Graph(network.label_pairs(network.edges), directed=False, weighted=False, verbose=False)
    model = Node2Vec(graph, dim=128, walk_length=80, window=10, workers=1, seed=1)
    model.train(epochs=10, verbose=False)
    return np.array([model.wv.similarity(*pair) for pair in pairs])


def splits():
    """Published halves. It needs `pip install fastnode2vec`."""
    folder = Path(os.environ["BAYESLPM_DATA"]) / "splits"
    for name in selected(["cora", "grqc", "facebook"]):
        training = lpm.read_network(folder / f"{name}.train.csv", directed=False)
        test = pd.read_csv(folder / f"{name}.test.csv").query("source != target")
        pairs, tied = list(zip(test.source, test.target, strict=True)), test.tie.to_numpy() > 0
        (fit, ours), (cosines, theirs) = tuned(training, 1), timed(node2vec, training, pairs)
        row = {"network": name, "bayeslpm": auc(tied, fit.predict(pairs)), "its seconds": ours}
        yield row | {"node2vec": auc(tied, cosines), "seconds": theirs}


def missing():
    """A tenth of all pairs unobserved: calibration in bins, and log loss against degrees alone."""
    flat = lpm.links.Custom(log_odds=lambda x, b: b + 0 * x, b=lpm.Prior("Normal", mu=0, sigma=3))
    models = {
        "degrees only": {"dim": 1, "link": flat, "sociality": True},
        "dim=2": {},
        "dim=8, sociality": {"dim": 8, "sociality": True},
    }
    for name in ("polbooks", "jazz"):
        network = public(name)
        pairs = np.random.default_rng(1).permutation(np.concatenate(list(network.dyad_blocks())))
        pairs = pairs[: len(pairs) // 10]
        y = network.values_at(pairs) > 0
        for label, options in models.items():
            fit = lpm.Model(network.hide(pairs), **options).sample(
                500, random_seed=1, progressbar=False
            )
            p = fit.predict(network.label_pairs(pairs))
            _, bins = np.unique(
                np.digitize(p, [0.01, 0.05, 0.1, 0.2, 0.4, 0.6]), return_inverse=True
            )
            gaps = np.bincount(bins, y - p) / np.sqrt(np.bincount(bins, p * (1 - p)))
            yield {
                "network": name,
                "model": label,
                "log loss": float(-(special.xlogy(y, p) + special.xlog1py(~y, -p)).mean()),
                "each bin's gap, in standard errors": gaps.round(1).tolist(),
            }


def enron():
    """The later fits are given the first one's variances. The exact one is also cut short."""
    training, pairs, tied = split(public("email_enron"), 1)

    def row(name, fit, seconds):
        score = auc(tied, fit.predict(training.label_pairs(pairs)))
        return {"fit": name, "seconds": seconds, "AUC": score, "converged": fit.converged}

    model = lpm.Model(training, sociality=True)
    default, seconds = timed(model.find_map, variances="predictive", random_seed=1)
    yield row("sampled, tuned", default, seconds)
    found = default.summary()["tuned"]
    model = model.replace(
        positions=lpm.positions.Gaussian(found["position_variance"]),
        sociality=found["sociality_variance"],
    )
    yield row("sampled, variances given", *timed(model.find_map, random_seed=1))
    options = {"approximate": False, "restarts": 1, "max_iterations": 80, "random_seed": 1}
    yield row("exact, variances given", *timed(model.find_map, **options))


if __name__ == "__main__":
    run_parts(held_out=held_out, splits=splits, missing=missing, enron=enron)
