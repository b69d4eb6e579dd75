"""Intervals must cover the truth as often as they claim."""

import networkx as nx
import numpy as np
import pytest
from scipy import stats

import bayeslpm as lpm
from bayeslpm.statistics import Statistics

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::bayeslpm.ConvergenceWarning")]


def assert_ninety_percent(covered):
    for name, hits in covered.items():
        print(f"{name}: {sum(hits)} of {len(hits)}")
    for hits in covered.values():
        assert stats.binomtest(int(sum(hits)), len(hits), 0.9).pvalue > 0.01


def test_posterior_intervals_cover_parameters_drawn_from_the_prior():
    prior, covered = (
        lpm.Model(nx.empty_graph(20)),
        {"intercept": [], "distance": [], "variance": []},
    )
    for seed in range(200):
        truth = prior.simulate(random_seed=seed)
        draws = (
            prior.replace(truth.network)
            .sample(400, chains=2, random_seed=seed + 1000, progressbar=False)
            .draws()
        )
        drawn, true = (
            {
                "intercept": x["intercept"],
                "variance": x["position_variance"],
                "distance": np.linalg.norm(
                    x["position"][..., 0, :] - x["position"][..., 1, :], axis=-1
                ),
            }
            for x in (draws, {**truth.parameters, "position": truth.positions})
        )
        for name, hits in covered.items():
            hits.append(0.05 < np.mean(drawn[name] < true[name]) < 0.95)
    assert_ninety_percent(covered)


def test_intervals_for_the_sparsity_exponent():
    link, covered = lpm.links.Gaussian(0.9), {"known link": [], "unknown link": []}
    for seed, p in enumerate(np.linspace(0.3, 0.8, 60).tolist()):
        network = lpm.simulate(
            400, link=link, positions=lpm.positions.Rectangular(p), random_seed=seed
        ).network
        for hits, given in zip(covered.values(), (link, None), strict=True):
            estimate = lpm.theory.estimate_sparsity(
                network, link=given, replicates=15, random_seed=seed + 1000
            )
            hits.append(estimate.lower <= p <= estimate.upper)
    assert_ninety_percent(covered)


def test_forecasts_from_the_first_half():
    law, covered = (
        lpm.positions.Rectangular(0.5),
        {"edges": [], "max_degree": [], "transitivity": []},
    )
    for seed in range(40):
        whole = lpm.simulate(
            100, link=lpm.links.Gaussian(length=2.0), positions=law, random_seed=seed
        )
        model = lpm.Model(whole.network.first(50), link=whole.link, positions=law)
        fit = model.sample(200, chains=2, random_seed=seed + 1000, progressbar=False)
        table = lpm.forecast(fit, 100, 80, random_seed=seed + 2000).summary()
        for name, hits in covered.items():
            hits.append(
                table.loc[name, "lower"]
                <= getattr(Statistics(whole.network), name)
                <= table.loc[name, "upper"]
            )
    assert_ninety_percent(covered)
