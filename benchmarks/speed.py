"""bayeslpm beside plain PyMC with nutpie: `python benchmarks/speed.py [part ...]`."""

import subprocess
import sys
import time
from pathlib import Path

import arviz as az
import numpy as np
import nutpie
import pandas as pd
import pytensor.tensor as pt
from common import best_time, degree_twenty, in_own_process, plain_model, run_parts, standard, timed

import bayeslpm as lpm
from bayeslpm.inference.curvature import fastest_precision, node_precision
from bayeslpm.inference.density import Density
from bayeslpm.inference.target import Target
from bayeslpm.kernel.program import C_FUNCTION
from bayeslpm.runtime.parallel import using_cores

CUSTOM = lpm.links.Custom(
    probability=lambda x, top: top * pt.exp(-x), top=lpm.Prior("Beta", alpha=2, beta=2)
)


def seconds_a_gradient(function, data_address, point):
    """Both sides are timed through the C function that the sampler calls."""
    gradient, value = np.empty_like(point), np.empty(1)
    arguments = len(point), point.ctypes.data, gradient.ctypes.data, value.ctypes.data, data_address
    assert function(*arguments) == 0
    return best_time(lambda: function(*arguments))


def race(truth, link="Logistic", extras=False):
    network, options, n = truth.network, {}, truth.network.n_nodes
    if extras:
        table = pd.DataFrame(
            {"age": np.random.default_rng(0).normal(size=n), "team": np.arange(n) % 4}
        )
        network = lpm.as_network(network, nodes=table)
        options = {
            "sociality": True,
            "covariates": [lpm.covariates.AbsDiff("age"), lpm.covariates.Match("team")],
        }
    model = lpm.Model(
        network, link=CUSTOM if link == "Custom" else getattr(lpm.links, link)(), **options
    )
    target = Target(model.posterior, closed=False)
    point = target.point({"position": truth.positions})
    ours = fastest_precision(
        target, target.density, point, node_precision(target, point)
    ).c_function()
    with using_cores(1):
        times = {"bayeslpm": seconds_a_gradient(C_FUNCTION(ours.function), ours.data, point)}
        for form in ("indexed", "gram"):
            plain = nutpie.compile_pymc_model(plain_model(network, form, link, extras))
            function = C_FUNCTION(plain.compiled_logp_func.address)
            times[form] = seconds_a_gradient(function, plain.user_data.ctypes.data, point)
    row = {"model": link + " + sociality + 2 covariates" * extras, "n": n}
    row |= {f"{name}, ns a dyad": 1e9 * x / network.n_dyads for name, x in times.items()}
    return row | {"ratio": min(times["indexed"], times["gram"]) / times["bayeslpm"]}


def gradient():
    for n in (100, 1000, 3000):
        yield race(standard(n))


def links():
    truth = standard(1000)
    for link in ("LogisticSquared", "Gaussian", "Polynomial", "Custom"):
        yield race(truth, link)
    yield race(truth, extras=True)


def one_gradient(truth):
    density = Density(lpm.Model(truth.network).to_pymc(), compiled=False)
    point = density.to_point({"position": truth.positions})
    return lambda: density(point)[0]


def threads():
    evaluate, times = one_gradient(standard(5000)), []
    for cores in (1, 2):
        with using_cores(cores):
            times.append(best_time(evaluate, 0.5))
    yield {
        "n": 5000,
        "one thread, s": times[0],
        "two threads, s": times[1],
        "ratio": times[0] / times[1],
    }


def large_gradient():
    return one_gradient(degree_twenty(20_000))()


def memory():
    yield {"n": 20_000, "peak GB": in_own_process("speed", "large_gradient()")[1]}


def efficiency(sample):
    start = time.process_time()
    posterior = sample()["posterior"]
    seconds, z = time.process_time() - start, posterior["position"].values
    pairs = np.random.default_rng(0).permutation(z.shape[2])[:400].reshape(-1, 2)
    sizes = [az.ess(np.linalg.norm(z[:, :, i] - z[:, :, j], axis=-1)) for i, j in pairs]
    return seconds, az.ess(posterior["intercept"].values) / seconds, np.median(sizes) / seconds


def draws():
    """Effective draws a CPU second over the whole call. Each side keeps its default tuning."""
    network, options = standard(500).network, {"draws": 1000, "cores": 1}
    lpm.Model(standard(30).network).sample(20, progressbar=False)
    nutpie.compile_pymc_model(plain_model(network, "gram"))
    ours = efficiency(
        lambda: lpm.Model(network).sample(**options, progressbar=False, random_seed=1).idata
    )
    yield dict(
        zip(
            ["", "CPU s", "intercept", "median distance"],
            ["bayeslpm, 4 chains", *map(float, ours)],
            strict=True,
        )
    )

    def sample_plain():
        compiled = nutpie.compile_pymc_model(plain_model(network, "gram"))
        return nutpie.sample(compiled, **options, chains=1, progress_bar=False, seed=1)

    plain = efficiency(sample_plain)
    for name, row in (("plain PyMC, 1 chain", plain), ("ratio", np.divide(ours, plain))):
        yield dict(enumerate([name, *map(float, row)]))


SCRIPT = """
from numba.core import event
compiled = event.RecordingListener()
event.register("numba:compile", compiled)
import common, networkx as nx, pymc as pm, bayeslpm as lpm
network = lpm.as_network(nx.karate_club_graph())
options = dict(draws=1000, chains=4, random_seed=1, progressbar=False)
{}
print(len(compiled.buffer) // 2)
"""


def second_run():
    """Whole processes on the karate club, each after a first run has filled the caches."""
    lines = {
        "bayeslpm": "lpm.Model(network).sample(**options).summary()",
        "plain PyMC": "pm.sample(**options, model=common.plain_model(network, 'indexed'))",
    }
    for name, line in lines.items():
        command = [sys.executable, "-c", SCRIPT.format(line)]
        for _ in range(2):
            done, seconds = timed(
                subprocess.run, command, check=True, capture_output=True, cwd=Path(__file__).parent
            )
        yield {"": name, "seconds": seconds, "functions compiled": int(done.stdout.split()[-1])}


if __name__ == "__main__":
    run_parts(
        gradient=gradient,
        links=links,
        threads=threads,
        memory=memory,
        second_run=second_run,
        draws=draws,
    )
