from collections import Counter

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayeslpm as lpm
from bayeslpm.checks import holding_out
from bayeslpm.statistics import Statistics, auc

QUIET = {"progressbar": False, "random_seed": 1}


def counted(counts):
    return {value: count for value, count in enumerate(counts) if count}


@given(st.integers(2, 90), st.floats(0, 0.3), st.integers(0, 1000), st.booleans())
def test_statistics_equal_networkx(n, p, seed, directed):
    graph = nx.gnp_random_graph(n, p, seed=seed, directed=directed)
    ours, plain = Statistics(lpm.as_network(graph)), graph.to_undirected()
    assert ours.triangles == sum(nx.triangles(plain).values()) // 3
    assert ours.transitivity == pytest.approx(nx.transitivity(plain))
    assert ours.components == nx.number_connected_components(plain)
    assert ours.degree.tolist() == nx.degree_histogram(graph)
    assert counted(ours.shared_partners) == Counter(
        len(nx.common_neighbors(plain, *e)) for e in plain.edges
    )
    lengths = Counter(
        x for _, row in nx.all_pairs_shortest_path_length(graph) for x in row.values()
    )
    lengths[0] = n * n - lengths.total()
    assert counted(ours.geodesics()) == +lengths
    if directed and graph.edges:
        assert ours.reciprocity == pytest.approx(nx.overall_reciprocity(graph))
        assert counted(ours.in_degree) == Counter(dict(graph.in_degree).values())


def test_hubs_are_flagged_and_sociality_mends_them(karate_fit):
    check = lpm.posterior_predictive_check(
        karate_fit, statistics={"own": lambda x: x.degrees[11]}, random_seed=1
    )
    assert check.verdict("max_degree") == "hubs are underpredicted: try sociality"
    assert check.verdict("edges") == "ok" and check.summary().loc["own", "observed"] == 1
    assert check.distribution("geodesics").loc["unreachable", "mean"] > 0
    social = karate_fit.model.replace(sociality=True).sample(**QUIET)
    mended = lpm.posterior_predictive_check(social, random_seed=1)
    print(check, mended, sep="\n")
    assert mended.verdict("max_degree") == "ok"


def test_checks_pass_on_data_from_the_model_with_pairs_missing():
    truth = lpm.simulate(
        70, link=lpm.links.Logistic(1.0), positions=lpm.positions.Gaussian(2.0), random_seed=3
    )
    hidden = [(i, j) for i in range(70) for j in range(i) if (i + j) % 3 == 0]
    network = lpm.as_network(truth.network, missing=hidden)
    check = lpm.posterior_predictive_check(lpm.Model(network).sample(**QUIET), random_seed=1)
    assert check.passed
    assert check.replicated["edges"].mean() == pytest.approx(network.n_edges, rel=0.03)


def test_a_star_heavy_network_is_flagged_by_a_plug_in_check():
    fit = lpm.Model(nx.barabasi_albert_graph(150, 2, seed=1)).find_map(random_seed=1)
    check = lpm.posterior_predictive_check(fit, random_seed=1)
    assert (
        check.kind == "plug-in"
        and "sociality" in check.verdict("max_degree")
        and "sociality" in check.verdict("degree")
    )


@pytest.mark.parametrize("method", ["map", pytest.param("nuts", marks=pytest.mark.slow)])
def test_compare_finds_the_dimension(method):
    truth = lpm.simulate(
        150, link=lpm.links.Logistic(1.0), positions=lpm.positions.Gaussian(4.0), random_seed=1
    )
    table = lpm.compare(
        lpm.Model(truth.network).variants(dim=[1, 2, 3, 4]), method=method, random_seed=1
    )
    print(table.to_string())
    assert (
        table.index[-1] == "dim=1"
        and table.loc["dim=1", "elpd_diff"] < -4 * table.loc["dim=1", "se_diff"]
    )
    assert table.loc["dim=2", "tied"] and table.loc["dim=2", "calibration"] < 0.15


def test_sampling_absent_pairs_gives_the_same_score(monkeypatch):
    link = lpm.links.Logistic(-1.5)
    models = {
        "m": lpm.Model(
            lpm.simulate(
                600, link=link, positions=lpm.positions.Gaussian(2.0), random_seed=1
            ).network
        )
    }
    options = {"method": "map", "folds": 3, "restarts": 1, "random_seed": 1}
    full = lpm.compare(models, **options).iloc[0]
    monkeypatch.setattr(holding_out, "_MOST_DYADS_SCORED", 0)
    sampled = lpm.compare(models, **options).iloc[0]
    assert sampled["elpd"] != full["elpd"]
    assert sampled["elpd"] == pytest.approx(full["elpd"], rel=0.01)


@pytest.mark.parametrize("most_scored", [10**6, 0])
def test_a_pairs_two_ties_are_held_out_together(most_scored, monkeypatch):
    monkeypatch.setattr(holding_out, "_MOST_DYADS_SCORED", most_scored)
    graph, hidden = nx.gnp_random_graph(150, 0.02, seed=1, directed=True), []
    replace = lpm.Model.replace

    def watched(model, network, **options):
        hidden.append(set(network.label_pairs(network.missing)))
        return replace(model, network, **options)

    monkeypatch.setattr(lpm.Model, "replace", watched)
    model = lpm.Model(graph, positions=lpm.positions.Gaussian(1.0))
    table = lpm.compare({"m": model}, folds=3, method="map", restarts=1, random_seed=1)
    assert all(fold == {(v, u) for u, v in fold} for fold in hidden) and len(hidden) == 3
    assert set(graph.edges) <= set.union(*hidden) and not set.intersection(*hidden)
    assert (sum(map(len, hidden)) == 150 * 149) == bool(most_scored)
    assert table.attrs["method"] == "map" and "3 folds by map" in table.to_string()


def test_a_model_that_never_converged_is_not_ranked(karate, monkeypatch):
    find_map = lpm.Model.find_map
    monkeypatch.setattr(
        lpm.Model,
        "find_map",
        lambda model, **x: find_map(model, max_iterations=3 if model.dim == 2 else 2000, **x),
    )
    models = karate.replace(positions=lpm.positions.Gaussian(1.0)).variants(dim=[2, 1])
    with pytest.warns(lpm.ConvergenceWarning, match=r"No fold converged for \['dim=2'\]") as caught:
        table = lpm.compare(models, folds=2, method="map", random_seed=1)
    assert table["tied"].to_dict() == {"dim=1": True, "dim=2": False} and len(caught) == 1
    assert list(table.index) == ["dim=1", "dim=2"] and table["elpd_diff"].iloc[0] == 0


def test_compare_refuses_different_data(karate):
    with pytest.raises(ValueError, match="other data"):
        lpm.compare({"ties": karate, "counts": karate.replace(family="poisson")})


def test_auc_matches_brute_force():
    rng = np.random.default_rng(0)
    tied, scores = rng.random(200) < 0.3, rng.integers(9, size=200)
    gaps = np.subtract.outer(scores[tied], scores[~tied])
    assert auc(tied, scores) == pytest.approx((np.sign(gaps).mean() + 1) / 2)


@pytest.mark.filterwarnings("ignore::bayeslpm.ConvergenceWarning")
def test_a_forecast_covers_the_grown_network():
    options = {"link": lpm.links.Gaussian(0.9, 2.0), "positions": lpm.positions.Rectangular(0.5)}
    whole = lpm.simulate(120, **options, random_seed=1).network
    fit = lpm.Model(whole.first(60), **options).sample(300, **QUIET)
    forecast = lpm.forecast(fit, 120, random_seed=1)
    table = forecast.summary(0.99)
    assert forecast.degree_distribution()["mean"].sum() == pytest.approx(120)
    for name in ("edges", "transitivity"):
        assert (
            table.loc[name, "lower"] < getattr(Statistics(whole), name) < table.loc[name, "upper"]
        )
    assert table.loc["edges", "upper"] < 1.7 * table.loc["edges", "lower"]


@pytest.mark.filterwarnings("ignore::bayeslpm.ConvergenceWarning")
@pytest.mark.slow
def test_a_dask_cluster_gives_the_serial_results(karate, karate_map):
    distributed = pytest.importorskip("distributed")
    jobs = [
        lambda x: karate.sample(40, executor=x, **QUIET).draws()["position"],
        lambda x: karate.find_map(executor=x, random_seed=1).positions.to_numpy(),
        lambda x: lpm.compare({"m": karate}, folds=2, method="map", executor=x, random_seed=1)[
            "elpd"
        ],
        lambda x: lpm.simulate_many(3, 30, executor=x, random_seed=1)[2].network.edges,
        lambda x: lpm.posterior_predictive_check(
            karate_map, 30, executor=x, random_seed=1
        ).replicated["degree"],
    ]
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        for job in jobs:
            np.testing.assert_array_equal(job(client.get_executor()), job(None))


def test_too_few_replicates_never_pass_an_extreme_value():
    check = lpm.PredictiveCheck("posterior", {"edges": np.array(1e9)}, {"edges": np.zeros(50)})
    assert not check.passed and "`replicates`" in check.verdict("edges")


def test_an_interval_in_percent_is_explained():
    check = lpm.PredictiveCheck("prior", {"edges": np.array(3.0)}, {"edges": np.arange(9.0)})
    with pytest.raises(ValueError, match="`ci_prob` must lie between 0 and 1; got 95"):
        check.summary(ci_prob=95)
