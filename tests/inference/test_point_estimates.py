import itertools

import networkx as nx
import numpy as np
import pytest
from helpers import distances, position_error

import bayeslpm as lpm
from bayeslpm import links, positions
from bayeslpm.covariates import Match
from bayeslpm.inference import reflections
from bayeslpm.inference.optimise.optimiser import SampledOptimiser
from bayeslpm.inference.target import Target


@pytest.mark.filterwarnings("ignore::bayeslpm.ConvergenceWarning")
@pytest.mark.parametrize("dim", [2, 8])
@pytest.mark.parametrize("name", ["karate", "dolphins"])
def test_map_does_not_collapse(name, dim, request):
    network = (
        nx.karate_club_graph() if name == "karate" else request.getfixturevalue("public")(name)
    )
    model = lpm.Model(network, dim)
    mode, draws = model.find_map(random_seed=1), model.sample(500, random_seed=2, progressbar=False)
    ratio = mode.draws()["position_variance"][0] / draws.draws()["position_variance"].mean()
    print(name, dim, ratio)
    assert mode.converged
    assert 0.8 < ratio < 1.25
    assert mode.positions.var().mean() > 0.5


def weak(seed):
    options = {"link": links.Logistic(-2), "positions": positions.Gaussian(4)}
    return lpm.simulate(300, **options, random_seed=seed).network


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.slow
def test_the_variance_of_a_weak_network_is_its_posterior_mean(seed):
    model = lpm.Model(weak(seed))
    mode, exact = model.find_map(random_seed=1), model.sample(progressbar=False, random_seed=1)
    draws = exact.draws()["position_variance"]
    assert mode.converged and exact.converged and not mode.is_tuned
    assert abs(mode.draws()["position_variance"][0] - draws.mean()) < draws.std()


def test_the_variance_of_a_weak_network_is_near_the_truth():
    """Its posterior sd is about a fifth. Tuning for prediction gives 301 here."""
    fit = lpm.Model(weak(2)).find_map(restarts=1, random_seed=1)
    assert fit.converged and 2.5 < fit.summary().loc["position_variance", "estimate"] < 6


def test_the_variance_follows_a_tight_prior():
    law = positions.Gaussian(lpm.Prior("LogNormal", mu=0, sigma=0.01))
    fit = lpm.Model(weak(1), positions=law).find_map(restarts=1, random_seed=1)
    assert fit.summary().loc["position_variance", "estimate"] == pytest.approx(1, abs=0.02)


def test_tuned_variances_are_labelled_and_never_believed(tmp_path):
    lpm.Model(weak(1)).find_map(variances="predictive", restarts=1, random_seed=1).save(
        tmp_path / "fit.nc"
    )
    fit = lpm.load(tmp_path / "fit.nc")
    row = fit.summary().loc["position_variance"]
    assert fit.is_tuned and np.isnan(row["estimate"]) and row["tuned"] > 0
    assert "not estimates" in repr(fit) and "tuned" in fit.plot().get_title()
    for use in (
        lambda: lpm.forecast(fit, 600),
        lambda: fit.place([0]),
        fit.approximate_uncertainty,
    ):
        with pytest.raises(ValueError, match="tuned for prediction"):
            use()
    with pytest.raises(ValueError, match='"posterior" or "predictive"'):
        fit.model.find_map(variances="best")


def test_no_small_step_improves_the_mode(karate, karate_map):
    values = {name: x[0] for name, x in karate_map.draws().items()}

    def height(z):
        return (
            karate.log_likelihood(z, intercept=values["intercept"])
            - (z**2).sum() / 2 / values["position_variance"]
        )

    steps = np.random.default_rng(0).normal(0, 0.01, (20, 34, 2))
    assert max(height(values["position"] + step) for step in steps) < height(values["position"])
    assert list(karate_map.summary().columns) == ["estimate"]
    assert "sd" not in karate_map.nodes


def test_an_unfinished_search_says_so(karate):
    with pytest.warns(lpm.ConvergenceWarning, match="max_iterations"):
        assert not karate.find_map(max_iterations=1, random_seed=1).converged


def test_the_restricted_mle_reaches_the_boundary_and_has_no_prior():
    graph = nx.disjoint_union(nx.karate_club_graph(), nx.empty_graph(1))
    narrow = links.Logistic(lpm.Prior("Normal", mu=-5, sigma=0.01))
    fit = lpm.Model(graph, link=narrow).restricted_mle(3.0, random_seed=1)
    norms = np.linalg.norm(fit.positions, axis=1)
    assert fit.converged and fit.method == "restricted_mle"
    assert norms.max() <= 3 + 1e-12 and norms[-1] == pytest.approx(3, abs=1e-3)
    # With no prior, the intercept's score equation makes the expected edges the observed ones.
    assert fit.predict(itertools.combinations(graph, 2)).sum() == pytest.approx(78, abs=0.1)


def with_clubs(graph):
    nx.set_node_attributes(graph, {node: node % 2 for node in graph}, "club")
    return graph


@pytest.mark.parametrize(
    ("graph", "options", "culprit"),
    [
        (nx.empty_graph(8), {}, "intercept"),
        (nx.complete_graph(8), {}, "intercept"),
        (nx.empty_graph(8), {"link": links.Gaussian()}, "tau"),
        (with_clubs(nx.cycle_graph(10)), {"covariates": [Match("club")]}, "match_club"),
    ],
)
def test_a_restricted_mle_that_does_not_exist_is_not_converged(graph, options, culprit):
    with pytest.warns(lpm.ConvergenceWarning, match=f"No maximum exists.*{culprit}"):
        assert not lpm.Model(graph, **options).restricted_mle(3.0, random_seed=1).converged


@pytest.mark.parametrize(
    ("graph", "options"),
    [
        (nx.empty_graph(8), {"link": links.Logistic(0.0)}),
        (nx.complete_graph(8), {"family": "poisson"}),
        (nx.karate_club_graph(), {"covariates": [Match("club")]}),
    ],
)
def test_a_restricted_mle_that_exists_converges(graph, options):
    assert lpm.Model(graph, **options).restricted_mle(3.0, random_seed=1).converged


def found_and_ideal(n, link, law, seed):
    """The restricted MLE from our starts and from the truth, and the position error of each."""
    truth = lpm.simulate(n, link=link, positions=law, random_seed=seed)
    model = lpm.Model(truth.network, link=link, positions=law)
    fits = [model.restricted_mle(start=x, random_seed=seed) for x in (None, truth.positions)]
    assert all(fit.converged for fit in fits)
    return fits, [position_error(fit.positions, truth.positions) for fit in fits]


RECTANGULAR = links.Polynomial(1.1, 2), positions.Rectangular(0.5)
LOGISTIC = links.Logistic(1.0), positions.Ball(15.0)


def test_the_restricted_mle_climbs_as_high_as_a_start_at_the_truth():
    (found, ideal), _ = found_and_ideal(400, *RECTANGULAR, 0)
    assert found.diagnostics["logp"] > ideal.diagnostics["logp"] - 0.5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "seed"),
    [*itertools.product([RECTANGULAR], range(10)), *itertools.product([LOGISTIC], range(5))],
)
def test_the_restricted_mle_is_as_accurate_as_a_start_at_the_truth(model, seed):
    _, (found, ideal) = found_and_ideal(2000, *model, seed)
    print(model, seed, found, ideal)
    assert found < 1.1 * ideal


def test_sampled_pairs_find_the_exact_mode():
    link = links.Polynomial(1.1, 2, 5.3)
    truth = lpm.simulate(1200, link=link, positions=positions.Rectangular(1.0), random_seed=1)
    model = lpm.Model(truth.network, link=link)
    sampled, exact = (
        model.find_map(approximate=x, restarts=1, random_seed=1) for x in (True, False)
    )
    assert position_error(sampled.positions, truth.positions) < 1.1 * position_error(
        exact.positions, truth.positions
    )
    assert "sampled" in repr(sampled) and sampled.diagnostics["logp_error"] > 0
    np.testing.assert_allclose(
        sampled.approximate_uncertainty().median(),
        exact.approximate_uncertainty().median(),
        rtol=0.1,
    )


@pytest.mark.filterwarnings("ignore::bayeslpm.ConvergenceWarning")
def test_approximate_uncertainty_is_close_to_nuts():
    truth = lpm.simulate(
        150, link=links.Logistic(2), positions=positions.Gaussian(2.0), random_seed=1
    )
    model = lpm.Model(truth.network)
    exact = model.sample(300, random_seed=1, progressbar=False).nodes["sd"]
    assert 0.75 < (model.find_map(random_seed=1).approximate_uncertainty() / exact).median() < 1.1


def test_more_coordinates_than_dyads_warns_but_fits():
    with pytest.warns(UserWarning, match="60 coordinates for 45 dyads"):
        model = lpm.Model(nx.path_graph(10), 6)
    assert np.isfinite(model.find_map(random_seed=1).positions).all(axis=None)


def test_a_dense_random_graph_predicts_one_half():
    fit = lpm.Model(nx.gnp_random_graph(200, 0.5, seed=1), 3).find_map(random_seed=1)
    assert fit.predict(itertools.combinations(range(200), 2)).mean() == pytest.approx(0.5, abs=0.02)


def test_mirroring_a_group_keeps_its_own_distances_and_moves_nobody_else():
    adjacency, rng = lpm.as_network(nx.barbell_graph(6, 1)).adjacency(), np.random.default_rng(0)
    layout, group = rng.normal(size=(13, 2)), np.arange(6)
    assert any(set(group) <= set(x) and len(x) < 8 for x in reflections.groups(adjacency, rng))
    images = list(reflections.mirror_images(adjacency, layout, group))
    assert len(images) == 2
    for image in images:
        np.testing.assert_allclose(distances(image[:6]), distances(layout[:6]), atol=1e-12)
        assert (image[6:] == layout[6:]).all() and not np.allclose(image, layout)


def test_a_wide_bend_is_undone_in_a_few_steps():
    link, law = lpm.links.Gaussian(0.9, 5.4), lpm.positions.Rectangular(1.0)
    truth = lpm.simulate(4000, link=link, positions=law, random_seed=1)
    z, rng = truth.positions, np.random.default_rng(0)
    model = lpm.Model(truth.network, link=link, positions=lpm.positions.Gaussian(1e5))
    target = Target(model.posterior, closed=True)
    bent = z + np.column_stack([0 * z[:, 0], 15 * np.cos(z[:, 0] / 30)])
    optimiser = SampledOptimiser(target, target.tables, 100)
    climb, _ = optimiser.step(target.point({"position": bent}), rng, iterations=20)
    assert position_error(target.layout(climb.point), z) < 3 < position_error(bent, z) / 10
