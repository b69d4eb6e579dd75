"""Intervals must cover the truth as often as they claim."""

import networkx as nx
import numpy as np
import pytest
from scipy import stats

import bayeslpm as lpm
from bayeslpm.statistics import Statistics

SLOW = pytest.mark.slow


def assert_ninety_percent(covered):
    for name, hits in covered.items():
        print(f"{name}: {sum(hits)} of {len(hits)}")
    for hits in covered.values():
        assert stats.binomtest(int(sum(hits)), len(hits), 0.9).pvalue > 0.01


@pytest.mark.parametrize("count", [20, pytest.param(200, marks=SLOW)])
def test_the_default_posterior_is_calibrated(count):
    """The truth's rank among the draws must be uniform (Talts et al. 2018)."""
    prior, ranks = lpm.Model(nx.empty_graph(16)), []

    def quantities(x):
        z = x["position"]
        return (
            x["intercept"],
            x["position_variance"],
            np.linalg.norm(z[..., 0, :] - z[..., 1, :], axis=-1),
        )

    for seed in range(count):
        truth = prior.simulate(random_seed=seed)
        fit = prior.replace(truth.network).sample(random_seed=seed + 1000, progressbar=False)
        assert fit.converged
        true = quantities({**truth.parameters, "position": truth.positions})
        ranks.append([np.mean(x < y) for x, y in zip(quantities(fit.draws()), true, strict=True)])
    ranks = dict(zip(["intercept", "variance", "distance"], np.transpose(ranks), strict=True))
    assert_ninety_percent({name: abs(x - 0.5) < 0.45 for name, x in ranks.items()})
    print(levels := [stats.kstest(x, "uniform").pvalue for x in ranks.values()])
    assert min(levels) > 0.01


@SLOW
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


@SLOW
@pytest.mark.filterwarnings("ignore::bayeslpm.ConvergenceWarning")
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
