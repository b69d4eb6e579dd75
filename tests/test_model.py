import inspect
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import attributed
from hypothesis import assume, given
from hypothesis import strategies as st

import bayeslpm as lpm
from bayeslpm import covariates, links

KARATE = nx.karate_club_graph()


def with_attribute(**columns):
    graph = nx.path_graph(6)
    for name, values in columns.items():
        nx.set_node_attributes(graph, dict(enumerate(values)), name)
    return graph


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: lpm.Model(nx.path_graph(10), 10), "`dim`.*n=10"),
        (lambda: lpm.Model(KARATE, -1), "`dim`"),
        (lambda: lpm.Model(KARATE, 2.5), "`dim`"),
        (lambda: lpm.Model(nx.empty_graph(1)), "no observed pair"),
        (lambda: lpm.Model(KARATE, family="gamma"), "`family`"),
        (
            lambda: lpm.Model(nx.Graph([(0, 1, {"weight": -1}), (1, 2)]), 1),
            r"\(0, 1\) has weight -1",
        ),
        (
            lambda: lpm.Model(nx.Graph([(0, 1, {"weight": 1.5}), (1, 2)]), 1, family="poisson"),
            r"\(0, 1\).*whole",
        ),
        (lambda: lpm.Model(KARATE, family=lpm.families.Binomial(3)), "`trials`"),
        (
            lambda: lpm.Model(KARATE, link=links.Custom(probability=lambda x: 2 * pt.exp(-x))),
            r"\[0, 1\]",
        ),
        (lambda: lpm.Model(KARATE, link=links.Scaled(links.Gaussian())), "told apart"),
        (lambda: lpm.Model(KARATE, positions=lpm.positions.HalfLine()), "dim=1"),
        (lambda: lpm.Model(KARATE).restricted_mle(), "`radius`"),
        (lambda: lpm.Model(KARATE).sample(0), "`draws`"),
        (lambda: links.Gaussian(tau=1.2), "`tau`"),
        (lambda: links.Gaussian(tau=lpm.Prior("Normal", mu=0, sigma=1)), "`tau`"),
        (lambda: links.Polynomial(c=0.5), "`c`"),
        (lambda: lpm.Prior("Nrmal"), "PyMC distribution"),
        (lambda: lpm.Prior("Normal", sd=1), "arguments"),
        (
            lambda: lpm.Model(with_attribute(a=[1, 2, 3]), covariates=[covariates.Sum("a")]),
            "Node 3.*'a'",
        ),
        (
            lambda: lpm.Model(
                with_attribute(a=range(6), b=range(3, 15, 2)),
                covariates=[covariates.Sum("a"), covariates.Sum("b")],
            ),
            "'sum_b' is collinear with.*'sum_a'",
        ),
        (
            lambda: lpm.Model(with_attribute(a="x" * 6), covariates=[covariates.Match("a")]),
            "the intercept",
        ),
        (lambda: lpm.Model(KARATE, covariates=[covariates.Sender("club")]), "directed"),
        (lambda: lpm.Model(KARATE, covariates=[covariates.AbsDiff("club")]), "use Match"),
        (lambda: lpm.Model(KARATE, covariates=[covariates.Dyadic(np.tri(34))]), "asymmetric"),
        (lambda: lpm.Model(KARATE, covariates=[covariates.Dyadic(np.eye(3))]), "shape"),
    ],
)
def test_bad_models_are_explained(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize("cell", ["#DIV/0!", "1,250.5", "12 kg"])
def test_numbers_with_a_bad_cell_never_become_categories(cell):
    graph = with_attribute(a=["1.5", "2", cell, "4", "5", "7"])
    with pytest.raises(ValueError, match=f"looks numeric, but has the cell '{cell}'"):
        lpm.Model(graph, covariates=[covariates.Sum("a")])
    codes = lpm.Model(with_attribute(a="121323"), covariates=[covariates.Sum("a")])
    assert codes.likelihood.covariate_names == ["sum_a_2", "sum_a_3"]


def test_printing_shows_the_equation_and_every_prior():
    text = repr(lpm.Model(attributed(), sociality=True, covariates=[covariates.Match("team")]))
    for part in (
        "|z_i - z_j|",
        "intercept ~",
        "position_variance ~",
        "sociality_variance ~",
        "coefficient[match_team] ~",
        "30 nodes",
    ):
        assert part in text


def test_default_coefficient_priors_follow_the_scale():
    small, large = (
        lpm.Model(
            with_attribute(a=unit * np.arange(6.0)), covariates=[covariates.AbsDiff("a")]
        ).likelihood.coefficients["absdiff_a"]
        for unit in (1, 1000)
    )
    assert small.arguments["sigma"] == pytest.approx(1000 * large.arguments["sigma"])


def test_covariates_means_and_spreads_match_brute_force():
    rng, missing = np.random.default_rng(0), [(0, 1), (4, 2), (7, 1500)]
    for n, tolerance in [(40, 1e-9), (1600, 1e-3)]:
        a, x = rng.gamma(2, size=n), np.add.outer(*[rng.random(n) * (rng.random(n) < 0.1)] * 2)
        table = pd.DataFrame({"a": a, "b": a // 1})
        network = lpm.as_network(nx.empty_graph(n), nodes=table, missing=missing[: 2 + (n > 40)])
        terms = [covariates.AbsDiff("a"), covariates.Sum("a"), covariates.Match("b")]
        found = lpm.Likelihood(network, covariates=[*terms, covariates.Dyadic(x)]).regression
        i, j = network.observed_dyads().T
        columns = np.array([abs(a[i] - a[j]), a[i] + a[j], a[i] // 1 == a[j] // 1, x[i, j]])
        np.testing.assert_allclose(found.means, columns.mean(axis=1), rtol=tolerance)
        np.testing.assert_allclose(
            3 / found.default_sigmas, columns.std(axis=1), rtol=5 * tolerance
        )


CHOICES = {
    "data": [
        attributed(directed=True),
        lpm.as_network(
            840 * attributed(directed=True, seed=1).adjacency(), nodes=attributed().attributes
        ),
    ],
    "dim": [None, 3],
    "link": [None, links.Bilinear(), links.Gaussian(), links.Krein(2, 1), links.Logistic(0.5)],
    "positions": [None, lpm.positions.Mixture(2), lpm.positions.Ball()],
    "family": ["bernoulli", "normal", lpm.families.NegativeBinomial()],
    "covariates": [(), [covariates.Sum("age")], [covariates.Match("team", 1.0)]],
    "sociality": [False, True, 0.5, "correlated"],
    "reciprocity": [False, False, True],
    "by_side": [True, False],
}
ARGUMENTS = st.fixed_dictionaries({name: st.sampled_from(x) for name, x in CHOICES.items()})


def test_the_choices_cover_every_argument():
    assert [*CHOICES, "intercept_sd", "distance_weight"] == list(
        inspect.signature(lpm.Model).parameters
    )


@pytest.mark.parametrize("name", CHOICES)
@given(before=ARGUMENTS, after=ARGUMENTS)
def test_replace_builds_the_model_afresh(name, before, after):
    for options in (before, before | {name: after[name]}):
        assume(isinstance(options["family"], str) or not options["reciprocity"])
    replaced, fresh = (
        lpm.Model(**before).replace(**{name: after[name]}),
        lpm.Model(**before | {name: after[name]}),
    )
    assert repr(replaced) == repr(fresh) and replaced.options == fresh.options
    assert replaced.posterior.parameters == fresh.posterior.parameters


def test_replace_keeps_several_networks_and_their_priors():
    layers = lpm.as_networks([KARATE, KARATE], layer=True)
    options = {"intercept_sd": 0.2, "distance_weight": 2.0}
    assert repr(lpm.Model(layers, **options).replace(dim=3)) == repr(
        lpm.Model(layers, 3, **options)
    )
    with pytest.raises(ValueError, match="for several networks"):
        lpm.Model(layers, **options).replace(KARATE)


def test_variants_are_the_models_that_they_name():
    with pytest.raises(ValueError, match=r"Krein.*2 coordinates, but `dim` is 1"):
        lpm.Model(KARATE, link=links.Krein(1, 1)).variants(dim=[1, 2, 3])
    assert lpm.Model(KARATE, link=links.Krein(2, 1)).replace(link=None).dim == 2
    alike = [links.Custom(log_odds=lambda x: -x), links.Custom(log_odds=lambda x: -2 * x)]
    assert [x.link for x in lpm.Model(KARATE).variants(link=alike).values()] == alike


def test_the_plain_model_works_with_pymc_tools():
    class Foreign:
        def create_variable(self, name):
            return pm.Normal(name, -40, 0.1)

    with lpm.Model(KARATE, link=links.Logistic(Foreign())).to_pymc(fused=False):
        prior = pm.sample_prior_predictive(
            3, random_seed=1, compile_kwargs={"mode": "FAST_COMPILE"}
        )
    assert prior["prior_predictive"]["ties"].shape == (1, 3, 561)
    assert not prior["prior_predictive"]["ties"].any()


def test_what_cannot_fit_is_refused():
    model = lpm.Model(
        lpm.simulate(
            30_000,
            link=links.Gaussian(0.9),
            positions=lpm.positions.Rectangular(1.0),
            random_seed=0,
        ).network
    )
    with pytest.raises(ValueError, match="find_map"):
        model.sample(method="nuts")
    with pytest.raises(MemoryError, match=r"GB.*fewer `draws`"):
        lpm.Model(KARATE).sample(10**10)


UNDER_A_CAP = """
import resource, psutil, pytest, numpy as np, bayeslpm as lpm
from scipy import sparse
ring = lpm.Model(sparse.eye_array(15_000, k=1) + sparse.eye_array(15_000, k=-1))
cloud = lpm.roots.GraphRootDistribution.from_points(np.full(20_000, 0.5))
cap = psutil.Process().memory_info().vms + 10**9
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for job in (
    ring.sample,
    lambda: ring.to_pymc(fused=False),
    lambda: lpm.simulate(40_000_000),
    lambda: cloud.sample(100_000),
    lambda: lpm.roots.wasserstein(cloud, cloud),
):
    with pytest.raises(MemoryError, match="needs about"):
        job()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the cap from Linux")
def test_large_jobs_are_refused_under_a_memory_cap():
    assert subprocess.run([sys.executable, "-c", UNDER_A_CAP]).returncode == 0
