"""The working tree beside the first release: `python benchmarks/release.py [part ...]`."""

import ctypes
import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from common import best_time, run_parts, timed
from scipy.special import expit

import bayeslpm as lpm

RELEASE, HERE = "2ad509f", Path(__file__).resolve().parent
CASES = [
    "default",
    "LogisticSquared",
    "Gaussian",
    "Polynomial",
    "Custom",
    "Bilinear",
    "extras",
    "directed",
]


@contextmanager
def versions():
    """The folder to import each version from."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE, "bayeslpm"], cwd=HERE.parent)
        subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
        yield {"release": folder, "now": str(HERE.parent)}


def in_version(folder, script, **environment):
    environment = os.environ | {"PYTHONPATH": folder} | environment
    output = subprocess.check_output([sys.executable, "-c", script], cwd=HERE, env=environment)
    return json.loads(output.splitlines()[-1])


def model_for(case, n):
    """A model, and the values that its network is drawn from, alike in both versions."""
    rng = np.random.default_rng(11)
    z = rng.normal(0, 1 if case == "Bilinear" else 2, (n, 2))
    x, top = np.linalg.norm(z[:, None] - z, axis=-1), lpm.Prior("Beta", alpha=2, beta=2)
    custom = lpm.links.Custom(probability=lambda x, top: top * pt.exp(-x), top=top)
    link, values, chance = {
        "LogisticSquared": (lpm.links.LogisticSquared(), {"intercept": 1.0}, expit(1 - x**2)),
        "Gaussian": (lpm.links.Gaussian(), {"tau": 0.8}, 0.8 * np.exp(-(x**2))),
        "Polynomial": (lpm.links.Polynomial(), {"c": 1.2, "q": 1.5}, (1.2 + x**2) ** -1.5),
        "Custom": (custom, {"top": 0.8}, 0.8 * np.exp(-x)),
        "Bilinear": (lpm.links.Bilinear(), {"intercept": -2.0}, expit(z @ z.T - 2)),
    }.get(case, (lpm.links.Logistic(), {"intercept": 1.0}, expit(1 - x)))
    ties = (rng.random((n, n)) < chance) & ~np.eye(n, dtype=bool)
    ties = ties if case == "directed" else np.triu(ties) | np.triu(ties).T
    table = pd.DataFrame({"age": rng.normal(size=n), "team": np.arange(n) % 4})
    terms = [lpm.covariates.AbsDiff("age"), lpm.covariates.Match("team")]
    options = {"sociality": True, "covariates": terms} if case == "extras" else {}
    network = lpm.as_network(ties.astype(float), nodes=table)
    return lpm.Model(network, link=link, **options), values | {"position": z}


def nanoseconds(case, n):
    """For a dyad, through the C function that this version's sampler would call."""
    model, values = model_for(case, n)
    if lpm.__file__.startswith(str(HERE.parent)):
        from bayeslpm.inference.curvature import fastest_precision, node_precision
        from bayeslpm.inference.target import Target
        from bayeslpm.kernel.program import C_FUNCTION

        target = Target(model.posterior, closed=False)
        point = target.point(values)
        density = fastest_precision(target, target.density, point, node_precision(target, point))
        owner = density.c_function()
        function, data = C_FUNCTION(owner.function), owner.data
    else:
        from bayeslpm.inference.density import Density

        owner = Density(model.to_pymc(), compiled=True)
        point = owner.to_point(values)
        function, data = owner.as_c_function(), owner.data_address
    slope, value = np.empty_like(point), ctypes.c_double()
    arguments = len(point), point.ctypes.data, slope.ctypes.data, ctypes.addressof(value), data
    assert function(*arguments) == 0
    return 1e9 * best_time(lambda: function(*arguments), 0.05) / model.network.n_dyads


def gradient():
    jobs = [(case, n) for case in CASES for n in (1000, 3000)]
    script = "import json, os, release; os.sched_setaffinity(0, [0]); "
    script += f"print(json.dumps([release.nanoseconds(*job) for job in {jobs}]))"
    with versions() as folders:
        before, after = (in_version(folder, script) for folder in folders.values())
    for (case, n), old, new in zip(jobs, before, after, strict=True):
        yield {"model": case, "n": n, "release, ns a dyad": old, "now": new, "ratio": old / new}


FIRST_FIT = """
import networkx as nx, bayeslpm as lpm
fit = lpm.Model(nx.karate_club_graph(), dim=2).sample(random_seed=1, progressbar=False)
fit.summary(), fit.plot(color="club"), lpm.posterior_predictive_check(fit)
print(0)
"""
PLAIN_FIT = """
import arviz as az, common, networkx as nx, pymc as pm, bayeslpm as lpm
model = common.plain_model(lpm.as_network(nx.karate_club_graph()), "indexed")
idata = pm.sample(chains=4, model=model, random_seed=1, progressbar=False)
az.summary(idata, var_names="intercept")
print(0)
"""
FURTHER_FITS = """
import json, networkx as nx, bayeslpm as lpm
from common import timed
def fit(**options):
    lpm.Model(nx.karate_club_graph(), **options).sample(200, random_seed=1, progressbar=False)
fit()
terms = [lpm.covariates.Match("club")]
changes = [{"sociality": True}, {"covariates": terms}, {"family": "poisson"}]
print(json.dumps([timed(fit, **x)[1] - timed(fit, **x)[1] for x in changes]))
"""


def compiling():
    """From empty caches: the README's example as a whole process, and then what a change adds."""
    with versions() as folders:
        for name, folder in [*folders.items(), ("plain PyMC", folders["now"])]:
            with tempfile.TemporaryDirectory() as cache:
                empty = {
                    "NUMBA_CACHE_DIR": cache,
                    "PYTENSOR_FLAGS": f"base_compiledir={cache}",
                    "MPLBACKEND": "Agg",
                }
                _, seconds = timed(
                    in_version, folder, FIRST_FIT if name in folders else PLAIN_FIT, **empty
                )
                further = in_version(folder, FURTHER_FITS, **empty) if name in folders else [""] * 3
            names = ["", "first run, s", "+ sociality", "+ a covariate", "Poisson"]
            yield dict(zip(names, [name, seconds, *further], strict=True))


if __name__ == "__main__":
    run_parts(gradient=gradient, compiling=compiling)
