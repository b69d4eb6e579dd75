"""A covariate's zero and unit, the nodes' labels and order, and the data's unit do not matter."""

import networkx as nx
import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from helpers import attributed
from hypothesis import given, settings
from hypothesis import strategies as st

import bayeslpm as lpm
from bayeslpm import covariates, families, links, positions
from bayeslpm.inference.density import Density

QUIET = {"progressbar": False, "random_seed": 1}
N = 30
NETWORK = attributed(N, directed=True, missing=[(0, 1), (5, 2)])
MATRIX = np.random.default_rng(0).gamma(2, size=(N, N))
LINKS = [
    links.Logistic(),
    links.LogisticSquared(),
    links.Gaussian(),
    links.Polynomial(),
    links.Scaled(links.Logistic(), 0.5),
    links.Custom(log_odds=lambda x, b: b - pt.log1p(x), b=lpm.Prior("Normal", mu=0, sigma=3)),
    links.Bilinear(),
    links.Krein(1, 1),
]
FAMILIES = ["poisson", "negative binomial", "normal", families.Binomial(4)]
SEEDS, SHIFTS = st.integers(0, 10**6), st.floats(-1e4, 1e4)
UNITS = st.floats(-8, 8).map(lambda x: 10**x)


def with_covariates(shift=0.0, factor=1.0, order=range(N), label=int, **options):
    """A model whose numeric covariates are `factor` * (x + `shift`)."""
    graph, order = NETWORK.to_networkx(), [label(k) for k in order]
    nx.set_node_attributes(graph, dict(factor * (NETWORK.attributes["age"] + shift)), "age")
    missing = [(label(u), label(v)) for u, v in NETWORK.label_pairs(NETWORK.missing)]
    network = lpm.as_network(nx.relabel_nodes(graph, label), missing=missing, order=order)
    labels = list(map(label, range(N)))
    matrix = covariates.Dyadic(pd.DataFrame(factor * (MATRIX + shift), labels, labels))
    terms = [covariates.Receiver("age"), covariates.AbsDiff("age"), matrix]
    return lpm.Model(network, covariates=[covariates.Match("team"), *terms], **options)


def assert_same_posterior(first, second, translate, seed, pairs=lambda x: x, unit=1):
    """At points that `translate` matches, predictions agree, and so do ratios of densities."""
    densities = [Density(x.to_pymc(), compiled=False) for x in (first, second)]
    points = np.random.default_rng(seed).normal(0, 0.2, (3, densities[0].size))
    draws = densities[0].to_draws(points)
    both = [draws, translate(dict(draws))]
    logp = [[f(x)[0] for x in f.to_points(y)] for f, y in zip(densities, both, strict=True)]
    np.testing.assert_allclose(*np.diff(logp), rtol=1e-6)
    dyads = first.network.observed_dyads()
    means = [
        model.likelihood.pointwise("mean", model.likelihood.arrays(model.posterior.fixed | x), at)
        for model, x, at in zip((first, second), both, (dyads, pairs(dyads)), strict=True)
    ]
    np.testing.assert_allclose(unit * means[0], means[1], rtol=1e-6)


@pytest.mark.parametrize(
    "options", [{"link": x} for x in LINKS] + [{"family": x} for x in FAMILIES], ids=str
)
@settings(max_examples=5)
@given(SHIFTS, UNITS, st.sampled_from([-1, 1]), SEEDS)
def test_shifting_and_rescaling_covariates(options, shift, unit, sign, seed):
    first, second = with_covariates(**options), with_covariates(shift, sign * unit, **options)

    def translate(draws):
        if first.link.has_additive_intercept:
            draws["intercept"] = draws["intercept"] - shift * draws["coefficient"] @ [0, 1, 0, 1]
        return draws | {"coefficient": draws["coefficient"] / [1, sign * unit, unit, sign * unit]}

    assert_same_posterior(first, second, translate, seed)


@settings(max_examples=10)
@given(st.permutations(range(N)), st.sampled_from([int, str, lambda k: -k]), SEEDS)
def test_relabelling_and_reordering_nodes(order, label, seed):
    first, second = (
        with_covariates(**x, sociality=True) for x in ({}, {"order": order, "label": label})
    )

    def translate(draws):
        return draws | {x: draws[x][:, order] for x in ("position", "sender", "receiver")}

    assert_same_posterior(first, second, translate, seed, lambda x: np.argsort(order)[x])


def in_unit(unit, **options):
    network = NETWORK.with_edges(NETWORK.edges, unit * NETWORK.weights)
    return lpm.Model(network, family="normal", covariates=[covariates.Sum("age")], **options)


@pytest.mark.parametrize(
    ("link", "power", "law"),
    [
        (links.Logistic(), 1, positions.Gaussian()),
        (links.LogisticSquared(), 1 / 2, positions.Gaussian()),
        (links.LogisticSquared(), 1 / 2, positions.Ball()),
        (links.Bilinear(), 1 / 2, positions.Mixture(2)),
        (links.Krein(1, 1), 1 / 2, positions.Gaussian()),
    ],
    ids=str,
)
@settings(max_examples=5)
@given(unit=UNITS, seed=SEEDS)
def test_changing_the_unit_of_normal_data(link, power, law, unit, seed):
    first, second = (in_unit(x, link=link, positions=law, sociality=True) for x in (1, unit))

    def translate(draws):
        lengths = {x: power if x.startswith(("position", "cluster")) else 1 for x in draws}
        powers = {x: p * (1 + x.endswith("variance")) for x, p in lengths.items()}
        return {x: y * unit ** (powers[x] * (x != "cluster_weight")) for x, y in draws.items()}

    assert_same_posterior(first, second, translate, seed, unit=unit)


def karate_with(attribute, **options):
    graph = nx.karate_club_graph()
    nx.set_node_attributes(graph, {node: attribute(k) for node, k in graph.degree}, "a")
    return lpm.Model(graph, covariates=[covariates.Sum("a")], **options)


def all_predictions(fit):
    return fit.predict(fit.network.label_pairs(fit.network.observed_dyads()))


METHODS = {
    "nuts": lambda model: model.sample(**QUIET),
    "map": lambda model: model.find_map(random_seed=1),
    "sampled map": lambda model: model.find_map(approximate=True, random_seed=1),
    "restricted mle": lambda model: model.restricted_mle(3.0, random_seed=1),
}


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_the_same_effect_far_from_zero(method):
    attributes, law = [lambda k: k, lambda k: 1e6 * (k + 2000)], positions.Gaussian(2.0)
    near, far = (METHODS[method](karate_with(x, positions=law)) for x in attributes)
    assert near.converged and far.converged
    slopes = [fit.draws()["coefficient"][:, 0] * unit for fit, unit in ((near, 1), (far, 1e6))]
    assert slopes[0].mean() == pytest.approx(slopes[1].mean(), abs=0.01) and slopes[0].mean() > 0.2
    intercept = far.draws()["intercept"] + 4000 * slopes[1]
    assert intercept.mean() == pytest.approx(near.draws()["intercept"].mean(), abs=0.1)
    assert np.abs(all_predictions(near) - all_predictions(far)).mean() < 0.005


@pytest.mark.parametrize("method", ["nuts", "map"])
def test_every_method_fits_normal_data_in_any_unit(method):
    blank = lpm.Model(
        nx.empty_graph(25), link=links.Logistic(3.0), positions=positions.Gaussian(1.0)
    )
    network = blank.replace(family=families.Normal(0.5)).simulate(random_seed=1).network
    predictions = []
    for unit in (1, 1e-7, 1e7):
        scaled = network.with_edges(network.edges, unit * network.weights)
        fit = METHODS[method](lpm.Model(scaled, family="normal"))
        assert fit.converged
        predictions.append(all_predictions(fit) / unit)
    assert np.ptp(predictions, axis=0).mean() < 0.02


def test_an_intercept_that_the_user_gives_is_eta_at_zero():
    model = karate_with(
        lambda k: k + 40, link=links.Logistic(lpm.Prior("Normal", mu=1, sigma=0.01))
    )
    assert model.find_map(random_seed=1).draws()["intercept"][0] == pytest.approx(1, abs=0.03)
    assert "means" not in repr(model) and "at the covariates' means" in repr(
        model.replace(link=None)
    )


def test_prior_draws_do_not_depend_on_a_covariates_zero():
    near, far = (karate_with(x).simulate(random_seed=1) for x in (lambda k: k, lambda k: k + 1e3))
    np.testing.assert_array_equal(near.network.edges, far.network.edges)
