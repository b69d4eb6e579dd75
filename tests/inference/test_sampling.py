import itertools
from functools import partial

import arviz as az
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from helpers import attributed, distances

import bayeslpm as lpm
from bayeslpm import Prior, covariates, links, positions
from bayeslpm.inference.diagnostics import diagnose
from bayeslpm.inference.mcmc import sampling

QUIET = {"progressbar": False, "random_seed": 1}


def latentnet_model(saved):
    graph = nx.empty_graph(saved["n"], nx.DiGraph if saved["directed"] else nx.Graph)
    graph.add_edges_from(saved["edges"])
    prior, terms = saved["prior"], []
    variance = Prior(
        "InverseGamma", alpha=prior["inverse_gamma_shape"], beta=prior["inverse_gamma_scale"]
    )
    law = positions.Gaussian(variance)
    if "Z_pK" in prior:
        law = positions.Mixture(3, variance, prior["Z_mean_var"], prior["Z_pK"])
    if saved["covariates"]:
        nx.set_node_attributes(graph, dict(enumerate(saved["covariates"]["wealth"])), "wealth")
        terms = [
            covariates.AbsDiff("wealth", Prior("Normal", mu=0, sigma=prior["beta_var"][1] ** 0.5))
        ]
    link = links.Logistic(Prior("Normal", mu=0, sigma=prior["beta_var"][0] ** 0.5))
    return lpm.Model(graph, link=link, positions=law, covariates=terms)


REFERENCES = ["karate", "samplike", "flomarriage", "samplike_G3"]


@pytest.mark.parametrize("tempering", [None, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", REFERENCES)
def test_the_posterior_agrees_with_latentnet(name, tempering, reference):
    saved = reference(name)
    fit = latentnet_model(saved).sample(4000, target_accept=0.9, tempering=tempering, **QUIET)
    assert fit.converged
    posterior = fit.idata["posterior"]
    ours = {x: posterior[x].values for x in ("intercept", "position_variance") if x in posterior}
    if "coefficient" in posterior:
        ours["absdiff_wealth"] = posterior["coefficient"].values[..., 0]
    for key, draws in ours.items():
        theirs = saved["posterior"][key]
        print(name, key, draws.mean(), draws.std(), theirs["mean"], theirs["sd"])
        for statistic, value in (("mean", draws.mean()), ("sd", draws.std())):
            error = np.hypot(az.mcse(draws, method=statistic), theirs[f"mcse_{statistic}"])
            assert abs(value - theirs[statistic]) < 3.5 * error
    pairs = list(itertools.combinations(range(saved["n"]), 2))
    gap = np.abs(
        fit.predict(pairs) - np.array(saved["edge_probability"])[tuple(zip(*pairs, strict=True))]
    ).max()
    print(name, "largest gap in edge probability", gap)
    assert gap < 0.03
    if "clustering" in saved:
        groups = saved["clustering"]["known_group"]
        assert (
            len(set(zip(groups, fit.nodes["cluster"], strict=True)))
            == fit.nodes["cluster"].nunique()
            == 3
        )
        assert fit.memberships().max(axis=1).min() > 0.7
        np.testing.assert_allclose(
            fit.coclustering(), saved["clustering"]["coclustering"], atol=0.05
        )
        centres = fit.positions.groupby(fit.nodes["cluster"]).mean()
        np.testing.assert_allclose(
            posterior["cluster_mean"].mean(["chain", "draw"]), centres, atol=0.7
        )


def test_the_default_fit_is_converged_aligned_and_ready_for_arviz(karate_fit):
    assert karate_fit.converged
    assert 0 < karate_fit.diagnostics["jumps_accepted"] < karate_fit.diagnostics["jumps_tried"]
    assert az.rhat(karate_fit.idata, var_names="position")["position"].max() < 1.05
    assert karate_fit.idata["posterior"]["position"].dims == ("chain", "draw", "node", "dim")
    assert list(karate_fit.summary().index) == ["position_variance", "intercept"]
    aligned, raw = (karate_fit.draws(5, aligned=x)["position"] for x in (True, False))
    np.testing.assert_allclose(list(map(distances, aligned)), list(map(distances, raw)), atol=1e-9)
    assert karate_fit.positions.std().min() > 0.5


def test_arviz_reads_the_samplers_statistics(karate, karate_fit):
    statistics = karate_fit.idata["sample_stats"]
    _, found = az.diagnose(karate_fit.idata, var_names="intercept", return_diagnostics=True)
    assert found["divergent"]["n_divergent"] == karate_fit.diagnostics["divergences"]
    assert found["treedepth"]["n_max"] == 0 and az.bfmi(karate_fit.idata)["energy"].min() > 0.5
    assert statistics["acceptance_rate"].mean() == pytest.approx(0.8, abs=0.07)
    assert np.ptp(statistics["step_size"].values) == 0
    assert (statistics["n_steps"] >= 2 ** statistics["tree_depth"] - 1).all()
    adopted = karate.adopt(karate_fit.idata)
    np.testing.assert_allclose(statistics["lp"], adopted.idata["sample_stats"]["lp"], atol=1e-3)


def test_tempering_is_used_where_a_plain_round_fails(monkeypatch):
    """Four nodes on a line that all ask for one distance. Each of their orders is a mode."""
    monkeypatch.setattr(sampling, "Sampler", partial(sampling.Sampler, jumping=False))
    options = {"link": links.Logistic(5.0), "family": lpm.families.Normal(0.25)}
    model = lpm.Model(3 - 3 * np.eye(4), 1, positions=positions.Gaussian(4.0), **options)
    with pytest.warns(lpm.ConvergenceWarning, match="Do not rely on.*the map"):
        model.sample(max_draws=2000, tempering=False, **QUIET)
    fit = model.sample(**QUIET)
    report = fit.diagnostics
    assert fit.converged and all(report["trusted"].values()) and min(report["round_trips"]) > 0
    assert report["rounds"][0]["rungs"] == 1 < len(report["inverse_temperatures"])
    assert report["draws"] == report["rounds"][-1]["draws"]
    z = fit.idata["posterior"]["position"].values[..., 0]
    for node in range(4):
        outermost = np.isin(z.argsort().argsort()[..., node], [0, 3]).astype(float)
        assert abs(outermost.mean() - 0.5) < 4 * az.mcse(outermost)


def test_without_data_the_sampler_returns_the_prior():
    pairs = list(itertools.combinations(range(12), 2))
    network = lpm.as_network(nx.empty_graph(12), missing=pairs[1:])
    with pytest.warns(UserWarning, match="coordinates"):
        model = lpm.Model(
            network, link=links.Logistic(Prior("Normal", mu=-60, sigma=1)), sociality=True
        )
    draws = model.sample(2000, **QUIET).draws()
    for name, centre in (("position_variance", 1), ("sociality_variance", 0)):
        assert np.log(draws[name]).mean() == pytest.approx(centre, abs=0.12)
        assert np.log(draws[name]).std() == pytest.approx(1.25, abs=0.1)


@pytest.mark.filterwarnings("ignore::bayeslpm.ConvergenceWarning")
def test_the_seed_decides_everything(karate):
    one, two = (karate.sample(50, cores=cores, **QUIET).idata for cores in (1, 2))
    assert one.identical(two)
    assert karate.find_map(random_seed=3, cores=1).idata.identical(
        karate.find_map(random_seed=3, cores=2).idata
    )


def test_a_short_run_is_flagged_with_names_and_a_remedy():
    with pytest.warns(
        lpm.ConvergenceWarning, match=r"(?s)disagree on where.*'[A-Z]\w+'.*Leave out `draws`"
    ):
        assert not lpm.Model(nx.les_miserables_graph()).sample(40, **QUIET).converged


def test_each_kind_of_disagreement_is_caught():
    rng = np.random.default_rng(0)
    position = rng.normal(0, 3, (60, 2)) + rng.normal(0, 0.2, (4, 500, 60, 2))
    network, (logp, b) = lpm.as_network(nx.path_graph(60)), rng.normal(size=(2, 4, 500))

    def judged(b=b, local=None, divergent=0):
        space = links.Logistic().space(2)
        return diagnose(network, position, space, logp, {"b": b}, local or {}, divergent)

    assert not judged().problems
    assert "diverged" in judged(divergent=0.01).problems[0]
    effects = rng.normal(size=(4, 500, 60))
    effects[0, :, 7] += 2
    assert judged(local={"effects": effects}).trusted == {
        "parameters": True,
        "effects": False,
        "map": True,
    }
    # Each chain makes one long visit to each tail, which leaves R-hat and the bulk as they are.
    tails = b.clip(-1.5, 1.5)
    tails[:, 100:113], tails[:, 350:363] = 3 + b[:, :13] / 10, 3 + b[:, 13:26] / 10
    assert az.ess(tails) > 400 and az.rhat(tails) < 1.01 and not judged(tails).trusted["parameters"]
    position[0, :, 41] += 2
    assert judged().unstable == [41]


def test_a_failure_says_what_the_chains_agree_on(karate, karate_fit):
    """One stray node spoils the map alone, and a shuffle of all spoils more."""
    idata = karate_fit.idata.copy(deep=True)
    position = idata["posterior"]["position"].values
    position[0, :, 11] += 100
    position[1:, :, 11] += 50
    with pytest.warns(
        lpm.ConvergenceWarning, match="agree on the parameters.*Do not rely on the map"
    ):
        karate.adopt(idata)
    position[0] = position[0, :, ::-1]
    with pytest.warns(lpm.ConvergenceWarning, match="Do not rely on the map or the predictions"):
        assert not karate.adopt(idata).diagnostics["trusted"]["predictions"]


def test_sampling_goes_on_until_its_budget_and_keeps_only_the_last_round(karate, monkeypatch):
    monkeypatch.setattr("bayeslpm.inference.diagnostics.MIN_ESS", 10**9)
    with pytest.warns(lpm.ConvergenceWarning, match="`max_draws` above 8,000"):
        fit = karate.sample(max_draws=8000, chains=2, tempering=False, **QUIET)
    assert [x["draws"] for x in fit.diagnostics["rounds"]] == [1000, 4000, 8000]
    assert (fit.diagnostics["draws"], fit.diagnostics["thinning"]) == (8000, 4)
    assert fit.idata["posterior"].sizes["draw"] == fit.diagnostics["draws_kept"] == 2000


def test_a_budget_that_the_rungs_do_not_divide_still_ends(karate, monkeypatch):
    monkeypatch.setattr("bayeslpm.inference.diagnostics.MIN_ESS", 10**9)
    with pytest.warns(lpm.ConvergenceWarning):
        fit = karate.sample(max_draws=7919, chains=2, tempering=True, **QUIET)
    last = fit.diagnostics["rounds"][-1]
    assert last["rungs"] > 1 and last["draws"] * last["rungs"] <= 7919


def test_isolates_and_odd_labels():
    graph = nx.Graph([((0, 1), "b"), ("b", 3)])
    graph.add_node("lone")
    fit = lpm.Model(graph, 1).sample(**QUIET)
    assert fit.nodes["isolate"].to_dict() == {(0, 1): False, "b": False, 3: False, "lone": True}
    assert np.isfinite(fit.nodes[["z1", "sd"]]).all(axis=None)
    pairs = list(itertools.permutations(graph, 2))
    assert fit.predict(pairs) == pytest.approx([fit.predict([pair[::-1]])[0] for pair in pairs])


@pytest.mark.parametrize(
    "graph",
    [
        nx.empty_graph(8),
        nx.complete_graph(8),
        nx.star_graph(5),
        nx.gnp_random_graph(60, 0.15, seed=1),
    ],
)
def test_structureless_graphs_mix(graph):
    model = lpm.Model(graph)
    assert model.sample(**QUIET).converged
    assert np.isfinite(model.find_map(random_seed=1).positions).all(axis=None)


def test_sender_and_receiver_are_not_swapped():
    blank = lpm.as_network(
        nx.empty_graph(60, nx.DiGraph), nodes=pd.DataFrame({"x": np.linspace(-1, 1, 60)})
    )
    terms = [covariates.Sender("x", 1.5), covariates.Receiver("x", 0.0)]
    network = (
        lpm.Model(
            blank, link=links.Logistic(0.5), positions=positions.Gaussian(1.0), covariates=terms
        )
        .simulate(random_seed=1)
        .network
    )
    assert (network.edges[:, 0] >= 30).mean() > 0.65
    fit = lpm.Model(
        network, covariates=[covariates.Sender("x"), covariates.Receiver("x")]
    ).find_map(random_seed=1)
    assert fit.summary()["estimate"][
        ["coefficient[sender_x]", "coefficient[receiver_x]"]
    ].tolist() == pytest.approx([1.5, 0], abs=0.35)


SLOW = pytest.mark.slow


@pytest.mark.filterwarnings("ignore::bayeslpm.ConvergenceWarning")
@pytest.mark.parametrize(
    ("true", "free"),
    [
        pytest.param(lpm.families.Bernoulli(), "bernoulli", marks=SLOW),
        pytest.param(lpm.families.Binomial(5), lpm.families.Binomial(5), marks=SLOW),
        pytest.param(lpm.families.Poisson(), "poisson", marks=SLOW),
        (lpm.families.NegativeBinomial(2.0), "negative binomial"),
        pytest.param(lpm.families.Normal(0.7), "normal", marks=SLOW),
    ],
    ids=str,
)
def test_parameters_are_recovered_with_every_option(true, free):
    blank = attributed(50, directed=True, missing=[(i, i + 1) for i in range(40)])
    matrix = np.random.default_rng(0).normal(size=(50, 50))

    def terms(*values):
        a, b, c = values or [None] * 3
        return [
            covariates.AbsDiff("age", a),
            covariates.Match("team", b),
            covariates.Dyadic(matrix, prior=c),
        ]

    law = positions.Mixture(2, 0.5, 3.0)
    truth = lpm.Model(
        blank,
        link=links.Logistic(1.0),
        family=true,
        covariates=terms(-0.5, 1.0, 0.3),
        sociality=0.3,
        positions=law,
    ).simulate(random_seed=2)
    model = lpm.Model(
        truth.network,
        family=free,
        covariates=terms(),
        sociality=True,
        positions=positions.Mixture(2),
    )
    draws, mode = (
        model.sample(300, chains=2, **QUIET).draws(),
        model.find_map(restarts=2, random_seed=1).draws(),
    )
    for name in ["intercept", "coefficient", "sender_variance", *model.family.parameters]:
        assert (
            np.abs(draws[name].mean(axis=0) - truth.parameters[name])
            < 3.5 * draws[name].std(axis=0)
        ).all()
    np.testing.assert_allclose(mode["coefficient"][0], [-0.5, 1.0, 0.3], atol=0.35)
    assert np.corrcoef(draws["sender"].mean(axis=0), truth.parameters["sender"])[0, 1] > 0.5


@pytest.mark.filterwarnings("ignore::bayeslpm.ConvergenceWarning")
@pytest.mark.parametrize(
    ("law", "dim"),
    [
        (positions.Ball(3.0), 2),
        (positions.Rectangular(0.5), 2),
        pytest.param(positions.HalfLine(), 1, marks=SLOW),
    ],
    ids=str,
)
def test_bounded_laws_hold_in_the_models_frame(law, dim):
    link = links.Gaussian(0.9, 2.0 if dim == 2 else 9.0)  # Long enough to leave no gap.
    truth = lpm.simulate(80, dim, link=link, positions=law, random_seed=1)
    model = lpm.Model(truth.network, dim, link=link, positions=law)
    for fit in (model.sample(300, chains=2, **QUIET), model.find_map(random_seed=1)):
        draws = fit.draws(20, aligned=False)
        for s, z in enumerate(draws["position"]):
            inside = z.mean(axis=0) + (z - z.mean(axis=0)) * (1 - 1e-9)
            log_density = law.log_density({k: x[s] for k, x in draws.items()}, z.shape)
            assert np.isfinite(log_density(inside)).all()
        assert (
            np.corrcoef(distances(fit.positions).ravel(), distances(truth.positions).ravel())[0, 1]
            > 0.9
        )


def test_a_small_coefficient_keeps_its_digits():
    graph = nx.karate_club_graph()
    nx.set_node_attributes(graph, {node: 1e7 * k for node, k in graph.degree}, "wealth")
    fit = lpm.Model(graph, covariates=[covariates.Sum("wealth")]).sample(**QUIET)
    row, draws = fit.summary().loc["coefficient[sum_wealth]"], fit.draws()["coefficient"]
    assert [row["mean"], row["sd"]] == pytest.approx([draws.mean(), draws.std()], rel=0.05, abs=0)
    assert f"{row['mean']:.6e}" in repr(fit.summary())


def test_a_fit_points_out_separate_components(karate_map):
    graph = nx.disjoint_union_all([nx.path_graph(2), nx.karate_club_graph(), nx.cycle_graph(3)])
    fit = lpm.Model(graph).find_map(random_seed=1)
    assert "3 separate components" in repr(fit) and "component" not in repr(karate_map)
    assert fit.nodes["component"].tolist() == [2] * 2 + [0] * 34 + [1] * 3


@SLOW
@pytest.mark.parametrize(
    ("true", "free", "name"),
    [
        (links.Scaled(links.Gaussian(0.9, 2), 0.5), links.Scaled(links.Gaussian(0.9, 2)), "s"),
        (links.Bilinear(-1.0), links.Bilinear(), "intercept"),
    ],
)
def test_other_links_are_recovered(true, free, name):
    truth = lpm.simulate(80, link=true, positions=positions.Gaussian(1.0), random_seed=1)
    model = lpm.Model(truth.network, link=free)
    fit, mode = model.sample(**QUIET), model.find_map(random_seed=1)
    draws = fit.draws()[name]
    assert fit.converged and mode.converged
    assert abs(draws.mean() - truth.parameters[name]) < 3 * draws.std()
    assert fit.idata["alignment"]["shift"].any() == true.space(2).metric
