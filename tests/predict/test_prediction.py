import itertools

import arviz as az
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from helpers import attributed
from scipy import special

import bayeslpm as lpm
from bayeslpm import covariates, positions

QUIET = {"progressbar": False, "random_seed": 1}


def test_predictions_average_over_draws(karate_fit):
    assert karate_fit.predict(itertools.combinations(range(34), 2)).sum() == pytest.approx(
        78, abs=2
    )
    draws = karate_fit.draws()
    gaps = np.linalg.norm(draws["position"][:, 3] - draws["position"][:, 30], axis=1)
    expected = special.expit(draws["intercept"] - gaps).mean()
    assert karate_fit.predict([(3, 30), (30, 3)]) == pytest.approx([expected] * 2)


def test_new_nodes_are_placed_as_exact_integration_would(karate_map):
    placed = karate_map.place([0, 1, 2], unobserved=[3], random_seed=1)
    values = {name: x[0] for name, x in karate_map.draws().items()}
    grid = np.stack(np.meshgrid(*[np.linspace(-9, 9, 181)] * 2), axis=-1).reshape(-1, 2)
    p = special.expit(
        values["intercept"] - np.linalg.norm(grid[:, None] - values["position"], axis=-1)
    )
    weights = (
        p[:, :3].prod(axis=1)
        * (1 - p[:, 4:]).prod(axis=1)
        * np.exp(-(grid**2).sum(axis=1) / 2 / values["position_variance"])
    )
    weights /= weights.sum()
    np.testing.assert_allclose(placed.position, weights @ grid, atol=0.2)
    np.testing.assert_allclose(placed.sd, np.sqrt(weights @ (grid - weights @ grid) ** 2), rtol=0.2)
    np.testing.assert_allclose(placed.expected, weights @ p, atol=0.03)


def test_a_twin_is_placed_near_its_original(karate_fit):
    placed = karate_fit.place(list(nx.karate_club_graph()[33]), random_seed=1)
    assert np.linalg.norm(placed.position - karate_fit.positions.loc[33]) < 0.7


def test_top_ties_match_brute_force(karate_fit):
    absent = list(nx.non_edges(nx.karate_club_graph()))
    scores = pd.Series(karate_fit.predict(absent), absent).sort_values(ascending=False)
    for k, node, wanted in [(5, None, scores), (3, 9, scores[[9 in x for x in scores.index]])]:
        found = karate_fit.top_ties(k, node, draws=10**6)["expected"]
        assert found.tolist() == pytest.approx(wanted.head(k).tolist())


def test_a_point_estimate_ranks_coincident_pairs_by_shared_partners():
    """Two hubs and their followers: the mode puts all of one kind on one spot."""
    graph = nx.complete_bipartite_graph(2, 12)
    graph.add_edges_from([(20, 2), (20, 3), (20, 4), (21, 2), (21, 3)])
    model = lpm.Model(lpm.as_network(graph, bipartite=False), positions=positions.Gaussian(1e-6))
    fit = lpm.Fit(model, model.find_map(random_seed=1).idata.copy(deep=True))
    fit.idata["posterior"]["position"][:] = np.random.default_rng(0).normal(0, 1e-9, (16, 2))
    top = fit.top_ties(4)
    assert list(zip(top["source"], top["target"], strict=True))[:2] == [(0, 1), (2, 3)]
    assert top["expected"].tolist() == pytest.approx(fit.predict(top))


def test_pointwise_log_likelihood_sums_to_the_whole(karate, karate_fit):
    tree, draws = karate_fit.pointwise_log_likelihood(), karate_fit.draws()
    total = karate.log_likelihood(draws["position"][0], intercept=draws["intercept"][0])
    assert tree["log_likelihood"]["ties"][0, 0].sum() == pytest.approx(total)
    assert -230 < az.loo(tree).elpd < total + 30


def test_a_new_node_brings_its_attributes_and_both_directions():
    network = attributed(directed=True)
    terms = [covariates.Sender("age", 3.0), covariates.Receiver("age", 0.0)]
    fit = lpm.Model(network, covariates=terms).find_map(restarts=1, random_seed=1)
    old, young = (
        fit.place(pd.Series({1: 1}), incoming=[2], attributes={"age": x}, random_seed=1)
        for x in (1.0, -3)
    )
    assert old.expected.mean() > 5 * young.expected.mean()
    assert old.expected_incoming.corr(network.attributes["age"], method="spearman") > 0.5
    for options, message in [
        ({"attributes": {"age": np.nan}}, "'age'"),
        ({"unobserved": [1]}, "both"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit.place([1], **options)
