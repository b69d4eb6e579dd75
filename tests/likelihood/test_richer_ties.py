"""Reciprocity, ordered levels, extra zeros and data by pair, beside independent answers."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from helpers import attributed, distances, within_error
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from test_likelihood import assert_fused_equals_plain

import bayeslpm as lpm
from bayeslpm import links, positions
from bayeslpm.covariates import AbsDiff, Dyadic, Match, Offset, Receiver, Sender, Sum
from bayeslpm.families import Binomial, Normal, Ordinal, ZeroInflated
from bayeslpm.inference.density import Density
from bayeslpm.statistics import Statistics

MISSING = [(0, 1), (1, 0), (5, 2), (9, 29)]
TRIALS = 4 + np.arange(900).reshape(30, 30) % 3


def one_pair(forward, backward, etas=(0.0, 0.0), missing=None, **options):
    """Two nodes, with these values and predictors."""
    network = lpm.as_network(
        np.array([[0, forward], [backward, 0]]), directed=True, missing=missing
    )
    offset = Offset(np.array([[0, etas[0]], [etas[1], 0]]))
    return lpm.Model(network, 0, link=links.Logistic(0.0), covariates=[offset], **options)


def mean_of(model):
    values = model.posterior.fixed | {"position": np.zeros((2, 0)), "coefficient": np.ones(1)}
    return model.likelihood.pointwise(
        "mean", model.likelihood.arrays_at(values), np.array([[0, 1]])
    )


def test_the_values_of_a_reciprocal_pair():
    options = {"etas": (0.3, -0.5), "reciprocity": 1.2}
    both, half = one_pair(1, 1, **options), one_pair(0, 1, missing=[(0, 1)], **options)
    assert np.exp(both.log_likelihood()) == pytest.approx(0.479020, abs=1e-6)
    assert mean_of(both) == pytest.approx(0.716894, abs=1e-6)
    assert mean_of(half) == pytest.approx(0.817574, abs=1e-6)
    assert np.exp(half.log_likelihood()) == pytest.approx(0.479020 / 0.817574, abs=1e-5)


def test_a_normal_pair_is_bivariate():
    options = {"etas": (0.3, -0.5), "reciprocity": 0.6, "family": Normal(2.0)}
    law = stats.multivariate_normal([0.3, -0.5], [[4, 2.4], [2.4, 4]])
    assert one_pair(1.5, -2, **options).log_likelihood() == pytest.approx(law.logpdf([1.5, -2]))
    half = one_pair(0, -2, missing=[(0, 1)], **options)
    assert half.log_likelihood() == pytest.approx(stats.norm.logpdf(-2, -0.5, 2))
    assert mean_of(half) == pytest.approx(0.3 + 0.6 * -1.5)


@pytest.mark.parametrize(("levels", "absorbed"), [((0, 1, 2, 3), -1.0), ((-1, 0, 1, 5), 0.5)])
def test_the_values_of_ordered_levels(levels, absorbed):
    """At eta = 0.4, with cut-points -1, 0.5 and 2."""
    options = {"etas": (0.4 - absorbed, 0), "missing": [(1, 0)], "family": Ordinal(levels, 1.5)}
    found = [np.exp(one_pair(y, 0, **options).log_likelihood()) for y in levels]
    np.testing.assert_allclose(found, [0.197816, 0.327163, 0.307039, 0.167982], atol=1e-6)
    assert mean_of(one_pair(0, 0, **options)) == pytest.approx(np.dot(found, levels))


def test_the_values_of_extra_zeros():
    options = {"etas": (np.log(2), 0), "missing": [(1, 0)], "family": ZeroInflated("poisson", 0.3)}
    found = [np.exp(one_pair(y, 0, **options).log_likelihood()) for y in (0, 3)]
    np.testing.assert_allclose(found, [0.394735, 0.126313], atol=1e-6)


def signed():
    network = attributed(directed=True, missing=MISSING)
    return network.with_edges(network.edges, np.where(network.weights > 2, -1, network.weights))


ADDITIONS = {
    "no positions": {"dim": 0, "link": "gaussian", "covariates": [], "sociality": False},
    "reciprocity": {"reciprocity": True, "sociality": "correlated"},
    "normal reciprocity": {"reciprocity": True, "family": "normal", "sociality": "shared"},
    "ordinal": {"family": "ordinal", "sociality": "sender", "positions": positions.Mixture()},
    "signed": {"data": signed(), "family": Ordinal(), "dim": 0, "sociality": "receiver"},
    "extra zeros": {"family": ZeroInflated("negative binomial"), "link": "logistic squared"},
    "trials": {"family": ZeroInflated(Binomial(TRIALS))},
}


def with_addition(name):
    terms = [Match("team", by_level=True), Sender("age"), Offset(TRIALS / 10)]
    options = {"data": attributed(directed=True, missing=MISSING), "covariates": terms}
    return lpm.Model(**options | ADDITIONS[name])


@pytest.mark.parametrize("name", ADDITIONS)
def test_fused_equals_plain(name):
    assert_fused_equals_plain(with_addition(name), (1, 5))


@pytest.mark.filterwarnings("ignore::bayeslpm.ConvergenceWarning")
@pytest.mark.parametrize("name", ADDITIONS)
def test_each_addition_works_with_everything(name, tmp_path):
    model, brief = with_addition(name), {"tune": 20, "chains": 2, "progressbar": False}
    fits = {x: model.sample(15, method=x, random_seed=1, **brief) for x in ("nuts", "langevin")}
    fits["map"], fit = model.find_map(restarts=1, random_seed=1), fits["nuts"]
    assert np.isfinite(lpm.coefficient_table(fits).xs("estimate", axis=1, level=1)).all(axis=None)
    fit.save(tmp_path / "fit.nc")
    loaded = lpm.load(tmp_path / "fit.nc")
    assert repr(loaded.model) == repr(model) and loaded.nodes.equals(fit.nodes)
    np.testing.assert_allclose(loaded.predict(MISSING), fit.predict(MISSING))
    assert (
        len(fit.top_ties(3)) == 3 and model.adopt(fit.idata).summary().shape == fit.summary().shape
    )
    assert lpm.posterior_predictive_check(fit, 3).summary()["p"].notna().all()
    model.family.check(model.simulate(random_seed=1).network)
    assert np.isfinite(fit.pointwise_log_likelihood()["log_likelihood"]["ties"]).all()


@pytest.mark.parametrize(
    ("options", "outcomes"),
    [
        ({"reciprocity": 1.2}, list(itertools.product([0, 1], repeat=2))),
        ({"family": Ordinal((-1, 0, 2), 0.8)}, [(-1, 0), (0, 0), (2, -1), (2, 2)]),
        ({"family": ZeroInflated(Binomial(np.array([[0, 2], [1, 0]])), 0.3)}, [(0, 0), (2, 1)]),
    ],
    ids=["reciprocity", "ordinal", "trials"],
)
def test_simulated_pairs_have_their_likelihood(options, outcomes):
    model, etas = one_pair(0, 0, (0.3, -0.5), **options), np.tile([[0.3], [-0.5]], 20_000)
    values = model.posterior.fixed | {"trials": np.array([[2], [1]])}
    drawn = model.family.draw(np.random.default_rng(0), etas, values)
    for outcome in outcomes:
        chance = np.exp(one_pair(*outcome, (0.3, -0.5), **options).log_likelihood())
        assert within_error((outcome == drawn.T).all(axis=1), chance)


def test_correlated_effects_are_bivariate_normal():
    model, rng = (
        lpm.Model(attributed(directed=True), 0, sociality="correlated"),
        np.random.default_rng(0),
    )
    density, effects = Density(model.to_pymc(), True), rng.normal(size=(2, 2, 30))
    fixed = {"sender_variance": 2.0, "receiver_variance": 0.5, "sociality_correlation": 0.7}
    values = [fixed | {"sender": a, "receiver": b, "intercept": -1.0} for a, b in effects]
    priors = [
        density(density.to_point(x))[0]
        - model.log_likelihood(sender=x["sender"], receiver=x["receiver"], intercept=-1.0)
        for x in values
    ]
    law = stats.multivariate_normal(cov=[[2, 0.7], [0.7, 0.5]])
    assert np.diff(priors) == pytest.approx(np.diff(law.logpdf(effects.mT).sum(axis=1)))


def two_sides():
    graph = nx.davis_southern_women_graph()
    nx.set_node_attributes(graph, {x: len(x) % 3 for x in graph.graph["top"]}, "rank")
    return lpm.as_network(graph, bipartite=True)


def test_each_side_has_its_own_variances():
    network, rng = two_sides(), np.random.default_rng(0)
    model = lpm.Model(network, sociality=True, link=links.Logistic(1.0))
    density, side = Density(model.to_pymc(), True), network.side.astype(int)
    variances = {
        "position_variance": np.array([1.0, 9.0]),
        "sociality_variance": np.array([4.0, 0.3]),
    }
    found, expected = [], []
    for z, effect in zip(rng.normal(size=(2, 32, 2)), rng.normal(size=(2, 32)), strict=True):
        point = density.to_point(variances | {"position": z, "sociality": effect})
        found.append(density(point)[0] - model.log_likelihood(z, sociality=effect))
        expected.append(
            stats.norm.logpdf(z.T, 0, variances["position_variance"][side] ** 0.5).sum()
            + stats.norm.logpdf(effect, 0, variances["sociality_variance"][side] ** 0.5).sum()
        )
    assert np.diff(found) == pytest.approx(np.diff(expected))
    assert "side" not in model.replace(by_side=False).to_pymc().coords


def test_a_bipartite_fit_reads_an_attribute_of_one_side():
    fit = lpm.Model(two_sides(), covariates=[Sum("rank", factor=True)]).sample(
        random_seed=1, progressbar=False
    )
    assert fit.converged
    assert {"position_variance[second]", "coefficient[sum_rank_2]"} <= set(fit.summary().index)
    assert len(fit.place(["Flora Price"]).expected) == 18
    assert len(fit.place(["E1"], attributes={"rank": 1}).expected) == 14
    with pytest.raises(ValueError, match="new node's 'rank'"):
        fit.place(["E1"])
    with pytest.raises(ValueError, match="no finite value for 'rank'"):
        lpm.Model(two_sides(), covariates=[Receiver("rank")])
    checked = lpm.posterior_predictive_check(fit, 5).observed
    assert checked["first_side_degree"].sum() == 18 and checked["second_side_degree"].sum() == 14


@given(st.integers(2, 7), st.integers(2, 7), st.integers(0, 100))
def test_four_cycles_and_balance_are_counted(first, second, seed):
    graph = nx.bipartite.random_graph(first, second, 0.6, seed=seed)
    cycles = sum(len(x) == 4 for x in nx.simple_cycles(graph, 4))
    assert Statistics(lpm.as_network(graph, bipartite=True)).four_cycles == cycles
    signs = np.triu(np.random.default_rng(seed).choice([-1, 1], (first + 1,) * 2), 1)
    products = [
        signs[i, j] * signs[j, k] * signs[i, k]
        for i, j, k in itertools.combinations(range(first + 1), 3)
    ]
    balance = Statistics(lpm.as_network(signs + signs.T)).balance
    assert balance == pytest.approx(np.mean(np.array(products) > 0))


def columns(model):
    pairs = model.network.observed_dyads()
    return pairs, dict(
        zip(model.likelihood.covariate_names, model.likelihood.covariate_values(pairs), strict=True)
    )


def test_levels_get_their_own_coefficients():
    table = pd.DataFrame({"office": [10.0, 2, 2, 10, 10, 7, 2, 10]})
    network = lpm.as_network(nx.cycle_graph(8, nx.DiGraph), nodes=table)
    terms = [Match("office", by_level=True), Sender("office", factor=True)]
    pairs, found = columns(lpm.Model(network, 0, covariates=terms))
    first, second = table["office"].to_numpy()[pairs.T]
    assert list(found) == [
        "match_office_2",
        "match_office_10",
        "sender_office_7",
        "sender_office_10",
    ]
    np.testing.assert_array_equal(found["match_office_2"], (first == 2) & (second == 2))
    np.testing.assert_array_equal(found["sender_office_10"], first == 10)


@given(st.booleans(), st.integers(0, 100))
def test_a_table_gives_what_its_matrix_does(directed, seed):
    rng, network = np.random.default_rng(seed), attributed(8, directed)
    matrix = distances(rng.normal(size=(8, 2))).round(1) + directed * rng.integers(2, size=(8, 8))
    rows = [(i, j, matrix[i, j]) for i, j in rng.permutation(list(np.ndindex(8, 8))).tolist()]
    table = pd.DataFrame(rows, columns=["Source", "target", "km"]).assign(note=1)
    expected = Dyadic(matrix).entries(network)
    for data in (table, table.iloc[:, :3].set_axis(list("abc"), axis=1), rows):
        found = Dyadic(data, "km").entries(network)
        assert (found.edges == expected.edges).all() and (found.weights == expected.weights).all()


def test_a_covariate_may_be_missing_where_its_pair_is():
    matrix = np.random.default_rng(0).normal(size=(30, 30))
    network, gaps = attributed(directed=True, missing=MISSING), matrix.copy()
    gaps[5, 2] = np.nan
    full, model = (lpm.Model(network, 0, covariates=[Dyadic(x)]) for x in (matrix, gaps))
    fit = model.find_map(random_seed=1)
    assert fit.summary().equals(full.find_map(random_seed=1).summary())
    assert np.isnan(fit.predict([(5, 2), (2, 5)])).tolist() == [True, False]
    assert lpm.posterior_predictive_check(fit, 3).replicated["edges"].all()
    with pytest.raises(ValueError, match=r"no value at \(5, 2\)"):
        model.replace(reciprocity=True)


@pytest.mark.parametrize(
    ("directed", "options", "message"),
    [
        (False, {"reciprocity": True}, "needs a directed network"),
        (True, {"reciprocity": True, "family": "poisson"}, "Bernoulli or the Normal"),
        (False, {"sociality": "sender"}, "needs a directed network"),
        (True, {"sociality": "both"}, "must be True, a variance or one of"),
        (True, {"link": "probit"}, "must be one of"),
        (True, {"family": Ordinal((0, 1, 2))}, "among its `levels`"),
        (True, {"family": Ordinal((1, 2, 3, 4))}, "not listed has the value 0"),
        (True, {"family": Binomial(TRIALS - 3)}, "from zero to `trials`"),
        (False, {"covariates": [Dyadic([(0, 1, 2), (1, 0, 3)])]}, "two values at the pair"),
        (
            True,
            {"covariates": [Dyadic([(i, j, j) for i in range(30) for j in range(i)])]},
            "one direction",
        ),
        (False, {"covariates": [Dyadic([(0, 1, np.nan)])]}, "not finite at the pair"),
    ],
)
def test_what_cannot_combine_is_refused(directed, options, message):
    with pytest.raises(ValueError, match=message):
        lpm.Model(attributed(directed=directed), **options)


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_without_positions_the_model_is_a_regression(family):
    glm = pytest.importorskip("statsmodels.api")
    network, exposure = attributed(60), distances(np.random.default_rng(0).normal(size=(60, 2))) / 3
    model = lpm.Model(
        network, 0, family=family, covariates=[AbsDiff("age"), Match("team"), Offset(exposure)]
    )
    pairs, table = network.observed_dyads(), network.attributes
    (a, b), (c, d) = table["age"].to_numpy()[pairs.T], table["team"].to_numpy()[pairs.T]
    kind = glm.families.Poisson() if family == "poisson" else glm.families.Binomial()
    y = network.values_at(pairs).clip(max=None if family == "poisson" else 1)
    x = np.column_stack([np.ones(len(y)), abs(a - b), c == d])
    expected = glm.GLM(y, x, kind, offset=exposure[*pairs.T]).fit()
    fits = {"mle": model.restricted_mle(), "bayes": model.sample(random_seed=1, progressbar=False)}
    assert all(x.converged for x in fits.values())
    found = lpm.coefficient_table(fits).loc[["intercept", "absdiff_age", "match_team"]]
    np.testing.assert_allclose(found["mle", "estimate"], expected.params, atol=1e-3)
    assert (abs(found["bayes", "estimate"] - expected.params) < 0.12 * expected.bse).all()
    np.testing.assert_allclose(found["bayes", "sd"], expected.bse, rtol=0.07)


def test_the_printed_model_has_a_line_for_each_term():
    lines = repr(with_addition("reciprocity")).splitlines()
    assert "         + coefficient[match_team_a] * match_team_a" in lines
    assert {"         + 1 * offset", "         + sender_i + receiver_j"} <= set(lines)
    assert "z_i" not in repr(with_addition("signed"))


def test_a_node_is_placed_under_reciprocity_and_correlated_effects():
    model = lpm.Model(attributed(directed=True), reciprocity=2.0, sociality="correlated")
    fit = model.find_map(restarts=1, random_seed=1)
    placed = fit.place([0, 1, 2], incoming=[0, 1], unobserved=[3], random_seed=1)
    assert np.isfinite(placed.draws).all() and 0 < placed.expected[3] < 1


def test_a_rare_level_survives_being_held_out():
    network = signed().with_edges(signed().edges, np.r_[9, signed().weights[1:]])
    models = lpm.Model(network, family="ordinal").variants(dim=[0])
    assert np.isfinite(lpm.compare(models, folds=2, method="map", random_seed=1)["elpd"]).all()
