"""Everything that the documentation shows must run."""

import doctest
import importlib
import inspect
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import networkx as nx
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest

import bayeslpm as lpm

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES = ["bayeslpm"] + [
    x.name for x in pkgutil.walk_packages(lpm.__path__, "bayeslpm.") if "__main__" not in x.name
]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.examples
@pytest.mark.parametrize(
    "page", [x for x in PAGES if blocks(x, "python") + blocks(x, "sh")], ids=lambda x: x.name
)
def test_pages(page, tmp_path):
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, command in (("python", [sys.executable, "-c"]), ("sh", ["bash", "-ec"])):
        script = "\n".join(blocks(page, language))
        subprocess.run([*command, script], cwd=tmp_path, env=os.environ | path, check=True)


@pytest.mark.examples
def test_the_readmes_first_command(tmp_path):
    subprocess.run([sys.executable, ROOT / "examples" / "karate.py"], cwd=tmp_path, check=True)
    assert "intercept" in (tmp_path / "results" / "karate.txt").read_text()
    assert (tmp_path / "results" / "karate.png").exists()


@pytest.mark.examples
def test_the_readmes_picture(tmp_path):
    subprocess.run([sys.executable, ROOT / "examples" / "airports.py"], cwd=tmp_path, check=True)
    assert (tmp_path / "results" / "airports.png").exists()


@pytest.mark.examples
def test_the_reference_builds(tmp_path):
    subprocess.run([sys.executable, ROOT / "docs" / "build_api.py"], cwd=tmp_path, check=True)
    assert "restricted_mle" in (tmp_path / "build" / "api" / "bayeslpm.html").read_text()


@pytest.mark.examples
def test_docstrings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"lpm": lpm, "nx": nx, "np": np, "pd": pd, "pm": pm, "pt": pt, "Path": Path}
    results = [doctest.testmod(importlib.import_module(x), globs=dict(names)) for x in MODULES]
    assert sum(x.attempted for x in results) > 40
    assert not any(x.failed for x in results)


@pytest.mark.examples
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda x: x.stem)
def test_notebooks(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=1200)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not [x.text for x in outputs if "ConvergenceWarning" in x.get("text", "")]


def test_every_public_name_has_its_own_docstring():
    public = [getattr(lpm, name) for name in lpm.__all__]
    public += [
        getattr(x, name)
        for x in public
        if inspect.ismodule(x)
        for name in getattr(x, "__all__", [])
    ]
    assert not [x for x in public if not x.__doc__ or x.__doc__.startswith(f"{x.__name__}(")]
