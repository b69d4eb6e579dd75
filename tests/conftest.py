import json
import os
import signal
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import networkx as nx
import pytest
from hypothesis import HealthCheck, settings

import bayeslpm as lpm

matplotlib.use("Agg")
settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("BAYESLPM_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("BAYESLPM_DATA does not name the folder of public networks")
    return Path(folder)


@pytest.fixture(scope="session")
def public(data):
    def read(name, directed=False, **options):
        nodes = data / "networks" / f"{name}.nodes.csv"
        path = data / "networks" / f"{name}.edges.csv"
        return lpm.read_network(
            path, directed=directed, nodes=nodes if nodes.exists() else None, **options
        )

    return read


@pytest.fixture(scope="session")
def reference(data):
    return lambda name: json.loads((data / "reference" / f"{name}.json").read_text())


@pytest.fixture(scope="session")
def karate():
    return lpm.Model(nx.karate_club_graph())


@pytest.fixture(scope="session")
def karate_fit(karate):
    return karate.sample(random_seed=1, progressbar=False)


@pytest.fixture(scope="session")
def karate_map(karate):
    return karate.find_map(random_seed=1)


def pytest_configure():
    """A shell's background job ignores Ctrl-C, and the tests that press it would never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
