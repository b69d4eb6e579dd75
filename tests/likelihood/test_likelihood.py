import networkx as nx
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import attributed, distances
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special, stats

import bayeslpm as lpm
from bayeslpm import covariates, families, links
from bayeslpm.inference.density import Density
from bayeslpm.kernel.loops import sum_pairs
from bayeslpm.likelihood.sampled_pairs import SampledPairs

BETA, POSITIVE = lpm.Prior("Beta", alpha=2, beta=2), lpm.Prior("Gamma", alpha=4, beta=4)
LINKS = {
    "logistic": links.Logistic(),
    "squared": links.LogisticSquared(),
    "gaussian": links.Gaussian(length=POSITIVE),
    "polynomial": links.Polynomial(length=POSITIVE),
    "custom": links.Custom(probability=lambda x, top: top * pt.exp(-x), top=BETA),
    "scaled": links.Scaled(links.Logistic(), 0.3),
    "bilinear": links.Bilinear(),
}


def assert_fused_equals_plain(model, spreads=(1.0,), **fixed):
    fused, plain = (Density(model.to_pymc(fused=x), compiled=x) for x in (True, False))
    for spread in spreads:
        point = np.random.default_rng(1).normal(0, 0.5, fused.size)
        point[fused.slices.get("position", slice(0))] *= spread
        for name, value in fixed.items():
            point[fused.slices[name]] = value
        (value, gradient), (expected, slope) = fused(point), plain(point)
        assert np.isfinite(expected)
        assert value == pytest.approx(expected, rel=1e-9)
        np.testing.assert_allclose(gradient, slope, rtol=1e-9, atol=1e-12 * np.abs(slope).max())


@pytest.mark.parametrize("dim", [1, 2, 3, 8])
@pytest.mark.parametrize("name", LINKS)
def test_fused_equals_plain_for_every_link(name, dim):
    assert_fused_equals_plain(lpm.Model(attributed(), dim, link=LINKS[name]), (0.01, 1, 5, 300))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("logistic", {"intercept": 35}),
        ("logistic", {"intercept": -900}),
        ("logistic", {"intercept": 900}),
        ("gaussian", {"tau": 14}),
    ],
)
def test_fused_equals_plain_near_certainty(name, values):
    assert_fused_equals_plain(lpm.Model(attributed(), link=LINKS[name]), (1e-3, 1), **values)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("name", ["logistic", "gaussian"])
def test_fused_equals_plain_on_rows_of_several_blocks(name, directed):
    graph = nx.fast_gnp_random_graph(1301, 0.02, seed=1, directed=directed)
    missing = [(0, 1300), (3, 4), (700, 1213), (1299, 1300)]
    graph.remove_edges_from(missing)
    assert_fused_equals_plain(lpm.Model(lpm.as_network(graph, missing=missing), link=LINKS[name]))


def test_fused_equals_plain_for_krein():
    assert_fused_equals_plain(lpm.Model(attributed(), link=links.Krein(2, 1)))


FAMILIES = ["bernoulli", families.Binomial(4), "poisson", "negative binomial", "normal"]


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_fused_equals_plain_with_every_option(family):
    rng = np.random.default_rng(0)
    terms = [covariates.AbsDiff("age"), covariates.Match("team"), covariates.Sender("team")]
    terms += [covariates.Receiver("age"), covariates.Dyadic(rng.normal(size=(30, 30)), "dense")]
    terms += [covariates.Dyadic(sparse.random_array((30, 30), density=0.1, rng=rng), "sparse")]
    network = attributed(directed=True, missing=[(0, 1), (5, 2), (9, 29)])
    law = lpm.positions.Mixture(2)
    assert_fused_equals_plain(
        lpm.Model(network, family=family, covariates=terms, sociality=True, positions=law)
    )


def test_fused_equals_plain_when_bipartite():
    graph = nx.davis_southern_women_graph()
    nx.set_node_attributes(graph, {node: len(node) for node in graph}, "size")
    network = lpm.as_network(graph, bipartite=True, missing=[("E1", "Flora Price")])
    assert network.n_dyads == 18 * 14 - 1
    assert_fused_equals_plain(
        lpm.Model(network, sociality=True, covariates=[covariates.Sum("size")])
    )


@pytest.mark.parametrize(
    "formula",
    [
        lambda x, b: b - pt.erf(x) - pt.gammaln(x + 1),
        lambda x, b: b - (x * pt.constant([0.5, 1.5]) ** 2).sum(),
    ],
)
def test_a_link_that_cannot_be_vectorised_still_works(formula):
    assert_fused_equals_plain(
        lpm.Model(attributed(), link=links.Custom(log_odds=formula, b=POSITIVE))
    )


@pytest.mark.parametrize(
    ("link", "formula"),
    [
        (links.Logistic(0.7), lambda x: special.expit(0.7 - x)),
        (links.LogisticSquared(0.7), lambda x: special.expit(0.7 - x**2)),
        (links.Gaussian(0.8, 2), lambda x: 0.8 * np.exp(-((x / 2) ** 2))),
        (links.Polynomial(1.3, 1.7, 2), lambda x: (1.3 + (x / 2) ** 2) ** -1.7),
        (links.Scaled(links.Gaussian(0.8, 2), 0.3), lambda x: 0.24 * np.exp(-((x / 2) ** 2))),
    ],
)
def test_links_match_their_formulas(link, formula):
    network, z = attributed(), np.random.default_rng(0).normal(size=(30, 2))
    terms = stats.bernoulli.logpmf(network.adjacency().toarray(), formula(distances(z)))
    assert lpm.Model(network, link=link).log_likelihood(z) == pytest.approx(
        np.triu(terms, 1).sum(), rel=1e-12
    )


def test_tiny_log_likelihoods_keep_their_digits():
    z = np.random.default_rng(0).normal(size=(12, 2))
    for graph, sign in ((nx.empty_graph(12), -1), (nx.complete_graph(12), 1)):
        expected = -np.triu(np.logaddexp(0, -sign * (sign * 60 - distances(z))), 1).sum()
        assert lpm.Model(graph).log_likelihood(z, intercept=sign * 60) == pytest.approx(
            expected, rel=1e-12, abs=0
        )


@pytest.mark.parametrize("name", LINKS)
def test_coincident_points_are_finite(name):
    density = Density(lpm.Model(attributed(), link=LINKS[name]).to_pymc(), compiled=False)
    value, gradient = density(np.zeros(density.size))
    assert np.isfinite(value)
    assert not density.split(gradient)["position"].any()


def test_certain_ties_give_zero_or_minus_infinity_but_never_nan():
    for link in (links.Gaussian(1.0), links.Scaled(links.Gaussian(0.9), 5.0)):
        assert lpm.Model(nx.complete_graph(5), link=link).log_likelihood(
            np.zeros((5, 2))
        ) == pytest.approx(0)
        assert lpm.Model(nx.path_graph(5), link=link).log_likelihood(np.zeros((5, 2))) < -400


def test_each_dyad_counts_once():
    for graph, dyads in ((nx.path_graph(4), 6), (nx.path_graph(4, nx.DiGraph), 12)):
        assert lpm.Model(graph, 1).log_likelihood(np.zeros((4, 1)), intercept=0) == pytest.approx(
            dyads * np.log(0.5)
        )


@given(st.integers(5, 40), st.integers(0, 10**6), st.floats(-5, 5))
def test_rigid_motions_and_relabelling_change_nothing(n, seed, intercept):
    rng, graph = np.random.default_rng(seed), nx.gnp_random_graph(n, 0.3, seed=seed)
    z, order = rng.normal(0, 3, (n, 2)), rng.permutation(n)
    moved = z[order] @ stats.ortho_group.rvs(2, random_state=rng) + rng.normal(size=2)
    shuffled = lpm.Model(lpm.as_network(graph, order=order.tolist()))
    assert shuffled.log_likelihood(moved, intercept=intercept) == pytest.approx(
        lpm.Model(graph).log_likelihood(z, intercept=intercept), rel=1e-10
    )


@pytest.mark.parametrize("directed", [False, True])
def test_sampled_pairs_estimate_the_likelihood_without_bias(directed):
    rng = np.random.default_rng(0)
    blank = lpm.as_network(nx.empty_graph(1200), directed=directed)
    model = lpm.Model(
        blank, link=links.Polynomial(1.1, 2), positions=lpm.positions.Gaussian(60.0), sociality=0.3
    )
    truth = model.simulate(random_seed=0)
    likelihood, values = (
        model.replace(truth.network).likelihood,
        {**truth.parameters, "position": truth.positions},
    )
    features, parameters = likelihood.arrays({k: np.asarray(x)[None] for k, x in values.items()})

    def total(table):
        return sum_pairs(likelihood.formula.gradient(()), table, features[0], parameters[0])[0][0]

    sampler = SampledPairs(likelihood, likelihood.table)
    tables = [sampler.table(values, rng) for _ in range(20)]
    assert len(tables[0].entries) < blank.n_dyads / 4
    assert stats.ttest_1samp(list(map(total, tables)), total(likelihood.table)).pvalue > 0.001


def test_the_likelihood_is_a_building_block():
    graph, z = nx.karate_club_graph(), np.random.default_rng(0).normal(size=(34, 2))
    with pm.Model() as model:
        pm.Potential("ties", lpm.Likelihood(graph)(pm.Flat("z", shape=(34, 2))))
    expected = lpm.Model(graph).log_likelihood(z, intercept=0.4) + stats.norm.logpdf(0.4, 0, 3)
    assert model.compile_logp()({"z": z, "intercept": 0.4}) == pytest.approx(expected)
    with pytest.raises(ValueError, match="shape"):
        lpm.Likelihood(graph)(pt.zeros((33, 2)), intercept=0)


def test_huge_counts_and_covariates_stay_finite():
    graph = attributed().to_networkx()
    graph.add_edge(0, 1, weight=1e6)
    nx.set_node_attributes(graph, {node: 1e4 + node for node in graph}, "year")
    model = lpm.Model(graph, family="poisson", covariates=[covariates.Sum("year")])
    density = Density(model.to_pymc(), compiled=False)
    assert np.isfinite(density(density.to_point(model.to_pymc().initial_point()))[0])


def test_a_large_bipartite_network_counts_only_pairs_across_its_sides():
    network = lpm.as_network(sparse.eye_array(6439, 12_651), bipartite=True)
    value = lpm.Model(network, 1).log_likelihood(np.zeros((19_090, 1)), intercept=0)
    assert value == pytest.approx(6439 * 12_651 * np.log(0.5))
