"""A mixture whose number of clusters is inferred."""

import itertools

import networkx as nx
import numpy as np
import pytest
from scipy import special

import bayeslpm as lpm
from bayeslpm import links, positions

QUIET = {"progressbar": False, "random_seed": 1}


@pytest.mark.filterwarnings("ignore:dim=1 gives")
def test_without_data_the_count_has_its_prior():
    """A cluster is empty with the chance B(a, 9a + n) / B(a, 9a), for the concentration a."""
    network = lpm.as_network(
        nx.empty_graph(6), missing=list(itertools.combinations(range(6), 2))[1:]
    )
    law = positions.Mixture(concentration=0.1, mean_variance=1.0)
    fit = lpm.Model(network, 1, link=links.Logistic(-60), positions=law).sample(**QUIET)
    count, empty = fit.cluster_count(), special.beta(0.1, 6.9) / special.beta(0.1, 0.9)
    assert fit.converged and count.sum() == pytest.approx(1)
    assert count @ count.index == pytest.approx(10 * (1 - empty), abs=0.15)
    rng = np.random.default_rng(0)
    drawn = [fit.model.positions.draw_values(rng, (6, 1))["cluster_weight"] for _ in range(60)]
    assert np.square(drawn).sum(axis=1).mean() == pytest.approx(1.1 / 2, abs=0.08)


@pytest.mark.slow
def test_three_separate_clusters_are_counted():
    graph = nx.planted_partition_graph(3, 15, 0.7, 0.02, seed=1)
    fit = lpm.Model(graph, positions=positions.Mixture()).sample(**QUIET)
    assert fit.converged and fit.cluster_count().idxmax() == fit.nodes["cluster"].nunique() == 3
    assert "cluster_weight[2]" in fit.summary().index
    assert "cluster_weight[9]" not in fit.summary().index


def test_what_has_no_count_says_so(karate_fit, karate_map):
    with pytest.raises(ValueError, match="Mixture"):
        karate_fit.cluster_count()
    with pytest.raises(ValueError, match="sample"):
        karate_map.cluster_count()
    with pytest.raises(ValueError, match="number of clusters"):
        lpm.simulate(20, positions=positions.Mixture())
