"""Independent, brute-force versions of what the library computes."""

import networkx as nx
import numpy as np
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.distance import pdist, squareform

import bayeslpm as lpm


def distances(z):
    return squareform(pdist(z))


def position_error(estimate, truth):
    x, z = (np.asarray(a) - np.asarray(a).mean(axis=0) for a in (estimate, truth))
    return ((x @ orthogonal_procrustes(x, z)[0] - z) ** 2).sum(axis=1).mean()


def edge_set(network):
    kind = tuple if network.directed else frozenset
    return {kind(pair) for pair in network.label_pairs(network.edges)}


def attributed(n=30, directed=False, seed=0, **options):
    """A random network with counts on its ties, and a number and a category on its nodes."""
    rng = np.random.default_rng(seed)
    graph = nx.gnp_random_graph(n, 0.25, seed=seed, directed=directed)
    for node in graph:
        graph.nodes[node].update(age=rng.normal(), team="abc"[node % 3])
    for edge in graph.edges:
        graph.edges[edge]["weight"] = int(rng.integers(1, 5))
    return lpm.as_network(graph, **options)


def within_error(samples, expected, errors=4):
    samples = np.asarray(samples, dtype=float)
    return abs(samples.mean() - expected) < errors * samples.std(ddof=1) / np.sqrt(len(samples))
