"""What the benchmarks share: timing, tables, data, and the models that one would write by hand."""

import os
import platform
import re
import resource
import subprocess
import sys
import time
import timeit
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

import bayeslpm as lpm

warnings.simplefilter("ignore", lpm.ReadingNote)
warnings.simplefilter("ignore", lpm.ConvergenceWarning)


def run_parts(**parts):
    """Run the parts named on the command line, or all, and print each one's rows as a table."""
    info = Path("/proc/cpuinfo")
    cpu = (
        re.search(r"model name\s*: (.*)", info.read_text())[1]
        if info.exists()
        else platform.processor()
    )
    print(f"{cpu}, {os.cpu_count()} cores")
    for name in sys.argv[1:] or parts:
        print(f"\n## {name}")
        for number, row in enumerate(parts[name]()):
            if not number:
                print(f"| {' | '.join(row)} |\n{'|---' * len(row)}|")
            cells = [f"{x:.4g}" if isinstance(x, float) else str(x) for x in row.values()]
            print(f"| {' | '.join(cells)} |", flush=True)


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return result, time.perf_counter() - start


def best_time(function, budget=0.15):
    function()
    number = max(1, int(budget / timed(function)[1]))
    return min(timeit.repeat(function, number=number, repeat=5)) / number


def in_own_process(module, call):
    """The value that `call` returns, and the peak memory of its process in GB."""
    script = (
        f"import json, common, {module}; print(json.dumps([{module}.{call}, common.peak_gb()]))"
    )
    output = subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parent,
        check=True,
        stdout=subprocess.PIPE,
    )
    return pd.io.json.ujson_loads(output.stdout.splitlines()[-1])


def peak_gb():
    status = Path("/proc/self/status")
    if status.exists():  # On Linux, getrusage also counts the parent.
        return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def public(name, directed=False, **options):
    folder = Path(os.environ["BAYESLPM_DATA"]) / "networks"
    nodes = folder / f"{name}.nodes.csv"
    return lpm.read_network(
        folder / f"{name}.edges.csv",
        directed=directed,
        nodes=nodes if nodes.exists() else None,
        **options,
    )


def standard(n, seed=11):
    """z ~ N(0, 4 I) and logit p = 1 - distance."""
    return lpm.simulate(
        n, link=lpm.links.Logistic(1.0), positions=lpm.positions.Gaussian(4.0), random_seed=seed
    )


def degree_twenty(n, link="gaussian", seed=5):
    links = {
        "gaussian": lpm.links.Gaussian(0.9, 5.4),
        "polynomial": lpm.links.Polynomial(1.1, 2, 5.4),
    }
    return lpm.simulate(
        n, link=links[link], positions=lpm.positions.Rectangular(1.0), random_seed=seed
    )


def position_error(fit, truth):
    return float(
        ((lpm.align(fit.positions, truth.positions) - truth.positions) ** 2).sum(axis=1).mean()
    )


PLAIN_LINKS = {
    "Logistic": lambda squared: {"logit_p": pm.Normal("intercept", 0, 3) - pt.sqrt(squared)},
    "LogisticSquared": lambda squared: {"logit_p": pm.Normal("intercept", 0, 3) - squared},
    "Gaussian": lambda squared: {"p": pm.Beta("tau", 2, 2) * pt.exp(-squared)},
    "Polynomial": lambda squared: {"p": (pm.Pareto("c", 3, 1) + squared) ** -pm.Gamma("q", 4, 2)},
    "Custom": lambda squared: {"p": pm.Beta("top", 2, 2) * pt.exp(-pt.sqrt(squared))},
}


def plain_model(network, form, link="Logistic", extras=False):
    """Distances from indexed pairs or the Gram matrix. `extras` adds effects and covariates."""
    n, (i, j) = network.n_nodes, np.triu_indices(network.n_nodes, 1)
    with pm.Model() as model:
        z = pm.Normal(
            "position", 0, pt.sqrt(pm.LogNormal("position_variance", 1, 1.25)), shape=(n, 2)
        )
        if form == "indexed":
            squared = ((z[i] - z[j]) ** 2).sum(axis=1)
        else:
            norms = (z**2).sum(axis=1)
            squared = (norms[:, None] + norms - 2 * z @ z.T)[i, j]
        chance = PLAIN_LINKS[link](squared)
        if extras:
            effect = pm.Normal(
                "sociality", 0, pt.sqrt(pm.LogNormal("sociality_variance", 0, 1.25)), shape=n
            )
            age, team = (network.attributes[x].to_numpy() for x in ("age", "team"))
            slope = pm.Normal("coefficient", 0, 3, shape=2)
            chance["logit_p"] += (
                effect[i]
                + effect[j]
                + slope[0] * abs(age[i] - age[j])
                + slope[1] * (team[i] == team[j])
            )
        pm.Bernoulli("ties", **chance, observed=network.adjacency().toarray()[i, j])
    return model
