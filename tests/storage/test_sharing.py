"""Saving, plots, the report and the command line."""

import csv
import datetime
import json
import signal
import subprocess
import sys

import arviz as az
import networkx as nx
import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest

import bayeslpm as lpm
from bayeslpm import report

AWKWARD = [
    "<script>alert(1)</script>",
    "$x_1$",
    "$\\broken{$",
    "=1+1",
    -5,
    (1, "a"),
    "Müller",
    "007",
    2.5,
]


@pytest.fixture(scope="module")
def awkward_fit():
    graph = nx.relabel_nodes(nx.karate_club_graph(), dict(enumerate(AWKWARD)))
    for k, node in enumerate(graph):
        graph.nodes[node].update(kind=AWKWARD[k % 3], born=datetime.date(2000, 1, 1 + k % 9))
    nx.set_node_attributes(graph, {node: pd.Interval(0, 1.5) for node in graph}, "band")
    return lpm.Model(lpm.as_network(graph, missing=[("007", -5)])).sample(
        random_seed=1, progressbar=False
    )


def pixels(ax):
    ax.figure.canvas.draw()
    return np.array(ax.figure.canvas.buffer_rgba())


def test_a_loaded_fit_behaves_as_the_original(awkward_fit, tmp_path):
    awkward_fit.save(tmp_path / "fit.nc")
    loaded, pairs = lpm.load(tmp_path / "fit.nc"), [((1, "a"), -5), ("=1+1", 33)]
    loaded.save(tmp_path / "fit.nc")
    assert loaded.network.nodes == awkward_fit.network.nodes
    assert repr(loaded.model) == repr(awkward_fit.model) and loaded.idata.identical(
        awkward_fit.idata
    )
    pd.testing.assert_frame_equal(loaded.network.attributes, awkward_fit.network.attributes)
    assert (loaded.predict(pairs) == awkward_fit.predict(pairs)).all()
    assert (pixels(loaded.plot(color="kind")) == pixels(awkward_fit.plot(color="kind"))).all()
    checks = [
        lpm.posterior_predictive_check(x, 10, random_seed=1).summary()
        for x in (loaded, awkward_fit)
    ]
    pd.testing.assert_frame_equal(*checks)
    assert (
        "intercept" in az.summary(az.from_netcdf(tmp_path / "fit.nc"), var_names="intercept").index
    )


def test_every_component_is_saved_and_a_custom_link_is_checked(tmp_path):
    def link(rate):
        return lpm.links.Custom(
            log_odds=lambda x, b: b - rate * pt.log1p(x), b=lpm.Prior("Normal", mu=0, sigma=3)
        )

    network = lpm.as_network(nx.davis_southern_women_graph(), bipartite=True)
    terms = [lpm.covariates.Dyadic(np.random.default_rng(0).normal(size=(18, 14)), "noise")]
    model = lpm.Model(
        network,
        link=link(2),
        covariates=terms,
        sociality=True,
        positions=lpm.positions.Mixture(2),
        family="poisson",
    )
    fit, path, pairs = (
        model.find_map(restarts=2, random_seed=1),
        tmp_path / "fit.nc",
        [("E3", "Flora Price")],
    )
    fit.save(path)
    loaded = lpm.load(path, link=link(2))
    assert loaded.predict(pairs) == fit.predict(pairs) and repr(loaded.model) == repr(model)
    pd.testing.assert_frame_equal(loaded.nodes, fit.nodes)
    with pytest.raises(ValueError, match="Pass that link"):
        lpm.load(path)
    with pytest.raises(ValueError, match="other probabilities"):
        lpm.load(path, link=link(3))


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files as POSIX does")
@pytest.mark.parametrize("killed", [False, True])
def test_a_full_disk_or_a_kill_leaves_the_earlier_file(killed, karate_fit, tmp_path):
    path = tmp_path / "fit.nc"
    karate_fit.save(path)
    before = path.read_bytes()
    script = f"""
import resource, signal, sys, pytest, bayeslpm as lpm
fit = lpm.load(sys.argv[1])
signal.signal(signal.SIGXFSZ, signal.SIG_DFL if {killed} else signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
with pytest.raises(OSError, match="fit.nc.*earlier file is unchanged"):
    fit.save(sys.argv[1])
assert fit.converged and len(fit.nodes) == 34
"""
    code = subprocess.run([sys.executable, "-B", "-c", script, path]).returncode
    assert code == (-signal.SIGXFSZ if killed else 0)
    assert path.read_bytes() == before
    assert killed or list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("place", [0.1, 0.4, 0.7, 0.95])
def test_a_zeroed_stretch_is_caught(place, karate_fit, tmp_path):
    karate_fit.save(path := tmp_path / "fit.nc")
    content = bytearray(path.read_bytes())
    start = int(place * len(content))
    content[start : start + 50_000] = bytes(50_000)
    path.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        lpm.load(path)


@pytest.mark.filterwarnings("ignore::bayeslpm.ConvergenceWarning")
def test_the_saved_json_is_strict(tmp_path):
    graph, sizes = nx.path_graph(6), [np.nan, np.inf, -np.inf, 1.0, 2.0, 3.0]
    nx.set_node_attributes(graph, dict(enumerate(sizes)), "size")
    lpm.Model(graph).sample(5, progressbar=False, random_seed=1).save(path := tmp_path / "fit.nc")
    tree = az.from_netcdf(path)
    for text in (tree.attrs["diagnostics"], tree["network"].attrs["description"]):
        json.loads(text, parse_constant=pytest.fail)
    np.testing.assert_array_equal(lpm.load(path).network.attributes["size"], sizes)


def test_the_users_own_attributes_survive_to_networkx(karate_map):
    graph = nx.karate_club_graph()
    nx.set_node_attributes(graph, "PhD", "degree")
    own = lpm.Fit(lpm.Model(graph), karate_map.idata).to_networkx().nodes[0]
    assert (own["degree"], own["fit_degree"]) == ("PhD", 16)


def test_truncated_and_foreign_files_are_explained(karate_map, tmp_path):
    path = tmp_path / "fit.nc"
    karate_map.save(path)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(ValueError, match="truncated"):
        lpm.load(path)
    karate_map.idata.to_netcdf(path)
    with pytest.raises(ValueError, match="not written by"):
        lpm.load(path)


def test_labels_stay_text(awkward_fit, tmp_path):
    awkward_fit.to_csv(tmp_path / "positions.csv")
    with open(tmp_path / "positions.csv", encoding="utf-8") as file:
        written = [row[0] for row in csv.reader(file)][1:10]
    assert written == [str(x).replace("=1+1", "'=1+1") for x in AWKWARD]
    page = report.render(
        awkward_fit, lpm.posterior_predictive_check(awkward_fit, 10), "<b>", "kind"
    )
    assert "<b></" not in page and "&lt;script&gt;" in page
    assert not any(text.get_parse_math() for text in awkward_fit.plot().texts)
    assert awkward_fit.to_networkx().nodes[(1, "a")]["z1"] == awkward_fit.positions["z1"].iloc[5]
