"""Fits under other settings, limits and damaged caches."""

import ast
import os
import re
import shutil
import subprocess
import sys
import threading
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from threadpoolctl import threadpool_info

import bayeslpm as lpm
from bayeslpm.runtime import environment
from bayeslpm.runtime.limits import require_memory
from bayeslpm.runtime.parallel import using_cores

PACKAGE = Path(lpm.__file__).parent
LOG_LIKELIHOOD = """
import bayeslpm as lpm, networkx as nx, numpy as np
from scipy.spatial.distance import pdist, squareform
graph, z = nx.karate_club_graph(), np.random.default_rng(0).normal(size=(34, 2))
eta, y = 0.1 - pdist(z), squareform(nx.to_numpy_array(graph, weight=None))
found = lpm.Model(graph).log_likelihood(z, intercept=0.1)
assert abs(found - (y * eta - np.logaddexp(0, eta)).sum()) < 1e-9
"""
FIT = f"""{LOG_LIKELIHOOD}
model = lpm.Model(graph, covariates=[lpm.covariates.Match("club")])
assert model.sample(random_seed=1, progressbar=False).converged
"""


def run(script, folder, **variables):
    subprocess.run(
        [sys.executable, "-c", script], cwd=folder, env=os.environ | variables, check=True
    )


@pytest.mark.parametrize(
    "script", [LOG_LIKELIHOOD, pytest.param(FIT, marks=pytest.mark.slow)], ids=["kernel", "fit"]
)
def test_truncated_cache_files_are_replaced(script, tmp_path):
    caches = {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}", "NUMBA_CACHE_DIR": str(tmp_path)}
    run(script, tmp_path, **caches)
    for kind in ("nbc", "nbi"):
        files = list(tmp_path.rglob(f"*.{kind}"))
        for path in files:
            path.write_bytes(path.read_bytes()[:40])
        run(script, tmp_path, **caches)
        assert max(path.stat().st_size for path in files) > 40


def test_a_fit_needs_neither_pytensors_cache_nor_its_default_precision(karate_fit, tmp_path):
    script = f"{FIT}import pytensor\nassert pytensor.config.floatX == 'float32'"
    run(script, tmp_path, PYTENSOR_FLAGS="numba__cache=False,floatX=float32")


@pytest.mark.parametrize(
    "script", [LOG_LIKELIHOOD, pytest.param(FIT, marks=pytest.mark.slow)], ids=["kernel", "fit"]
)
def test_nothing_needs_to_be_writable_but_the_temporary_folder(script, tmp_path):
    copy = shutil.copytree(
        PACKAGE, tmp_path / "bayeslpm", ignore=shutil.ignore_patterns("__pycache__")
    )
    # Files where folders should be stop even the superuser.
    for folder in [copy, *(x for x in copy.rglob("*") if x.is_dir())]:
        (folder / "__pycache__").touch()
    home = str(copy / "__pycache__" / "home")
    run(script, tmp_path, HOME=home, XDG_CACHE_HOME=home, NUMBA_CACHE_DIR="", PYTENSOR_FLAGS="")


def test_the_vector_width_follows_the_target_and_not_the_host(tmp_path):
    host = "import llvmlite.binding as llvm\n"
    host += "llvm.get_host_cpu_features = lambda: llvm.FeatureMap(avx512f={})\n"
    script = "from bayeslpm.kernel.lanes import DOUBLE\nassert DOUBLE.width == {}"
    for wide_host in (False, True):
        features = "+avx512f" * (not wide_host)
        run(
            host.format(wide_host) + script.format(4 if wide_host else 8),
            tmp_path,
            NUMBA_CPU_NAME="generic",
            NUMBA_CPU_FEATURES=features,
        )


def test_overlapping_fits_give_blas_its_threads_back():
    def threads():
        return {x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas"}

    entered, leave = threading.Event(), threading.Event()

    def second():
        with using_cores(1):
            entered.set()
            leave.wait()

    if (before := threads()) == {1}:
        pytest.skip("BLAS has one thread to begin with")
    with using_cores(1):
        (thread := threading.Thread(target=second)).start()
        entered.wait()
    during = threads()
    leave.set()
    thread.join()
    assert (during, threads()) == ({1}, before)


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step",
            {
                "job/step/cpu.max": "max 100000",
                "job/step/memory.max": "max",
                "job/cpu.max": "50000 100000",
                "job/memory.max": "900000000",
                "job/memory.current": "500000000",
                "job/memory.stat": "anon 400000000\ninactive_file 100000000\n",
            },
        ),
        (
            "4:memory:/docker/1f\n3:cpu,cpuacct:/docker/1f",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "50000\n",
                "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
                "memory/memory.limit_in_bytes": "900000000",
                "memory/memory.usage_in_bytes": "500000000",
                "memory/memory.stat": "inactive_file 100000000\n",
            },
        ),
    ],
    ids=["version 2", "version 1"],
)
def test_limits_follow_a_containers_quota(membership, files, tmp_path, monkeypatch):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(environment, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(environment, "_CGROUPS", tmp_path)
    monkeypatch.setattr(environment, "_cpu_quota", environment._cpu_quota.__wrapped__)
    assert environment.available_cores() == 1
    with pytest.raises(MemoryError, match=r"0\.5 GB is available"):
        require_memory(6e8, "It", "")


def test_every_imported_library_is_declared():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    declared = {re.match(r"[\w-]+", x)[0] for x in project["dependencies"]}
    imported = set()
    for node in (
        x for path in PACKAGE.rglob("*.py") for x in ast.walk(ast.parse(path.read_bytes()))
    ):
        if isinstance(node, ast.Import | ast.ImportFrom):
            imported.add((getattr(node, "module", None) or node.names[0].name).split(".")[0])
    owners = packages_distributions()
    libraries = imported - sys.stdlib_module_names - {"bayeslpm"}
    assert {owners[x][0].lower().replace("_", "-") for x in libraries} <= declared
