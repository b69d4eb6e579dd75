"""Every public operation, at a usual size and at ten times that, with warm caches.

One network has 100 and 1,000 nodes. Five waves or layers have 40 and 400.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
from common import degree_twenty, run_parts, timed
from several import panel

import bayeslpm as lpm

SEED = {"random_seed": 1}
BRIEF = {"draws": 100, "tune": 100, "progressbar": False, **SEED}


class Stopwatch(dict):
    def __call__(self, name, function, *arguments, **options):
        result, self[name] = timed(function, *arguments, **options)
        return result

    def figure(self, name, function, *arguments):
        self(name, lambda: np.ravel(function(*arguments))[0].figure.canvas.draw())
        plt.close("all")


def one_network(n, folder):
    measure, file = Stopwatch(), folder / f"{n}.csv"
    truth = measure("`simulate`", degree_twenty, n)
    nx.to_pandas_edgelist(truth.network.to_networkx()).to_csv(file, index=False)
    network = measure("`read_network`", lpm.read_network, file)
    model = measure("`Model`", lpm.Model, network)
    mode = measure("`find_map`", model.find_map, **SEED)
    measure("`restricted_mle`", model.restricted_mle, 50, **SEED)
    measure("`approximate_uncertainty`", mode.approximate_uncertainty)
    fit = measure("`sample`, NUTS", model.sample, tempering=False, **BRIEF)
    measure("`sample`, Langevin", model.sample, method="langevin", **BRIEF)
    measure("`adopt`", model.adopt, fit.idata)
    measure("`summary`, `nodes`", lambda: (fit.summary(), fit.nodes))
    measure("`coefficient_table`", lpm.coefficient_table, {"a": fit, "b": mode})
    measure("`mkl_positions`", fit.mkl_positions)
    measure("`predict`, every edge", fit.predict, network.label_pairs(network.edges))
    measure("`top_ties`", fit.top_ties)
    measure("`place`", fit.place, network.nodes[:1], **SEED)
    measure("`forecast`, twice the nodes", lpm.forecast, fit, 2 * n, **SEED)
    quiet = {"progressbar": False, **SEED}
    check = measure("`posterior_predictive_check`", lpm.posterior_predictive_check, fit, **quiet)
    measure("`prior_predictive_check`", lpm.prior_predictive_check, model, **quiet)
    measure(
        "`compare`, 2 models by MAP", lpm.compare, model.variants(dim=[2, 3]), method="map", **quiet
    )
    measure.figure("`plot`", fit.plot)
    measure.figure("`plots.link`", lpm.plots.link, fit)
    measure.figure("`plots.chains`", lpm.plots.chains, fit)
    measure("`write_report`", lpm.write_report, fit, folder / "report.html", check=check)
    measure("`roots.embed`", lpm.roots.embed, network)
    measure("`save`", fit.save, folder / "fit.nc")
    measure("`load`", lpm.load, folder / "fit.nc")
    return measure


def several_networks(n, folder):
    measure, file = Stopwatch(), folder / f"waves{n}.csv"
    data = measure("waves: `simulate`", panel, 2 * n // 5, 5).networks
    tables = [nx.to_pandas_edgelist(x.to_networkx()).assign(wave=t) for t, x in data.items()]
    pd.concat(tables).to_csv(file, index=False)
    data = measure("waves: `read_networks`", lpm.read_networks, file, time="wave")
    model = measure("waves: `Model`", lpm.Model, data)
    measure("waves: `find_map`", model.find_map, **SEED)
    fit = measure("waves: `sample`", model.sample, tempering=False, **BRIEF)
    layers = lpm.Model(lpm.as_networks(data, layer=True))
    measure("layers: `sample`", layers.sample, tempering=False, **BRIEF)
    measure("waves: `movement`", fit.movement)
    pairs = fit.network.label_pairs(fit.network.edges)
    measure("waves: forecast every edge", fit.predict, pairs, at="next")
    check = measure("waves: check", lpm.posterior_predictive_check, fit, progressbar=False, **SEED)
    measure.figure("waves: `small_multiples`", lpm.plots.small_multiples, fit)
    measure("waves: `write_report`", lpm.write_report, fit, folder / "report.html", check=check)
    measure(
        "waves: `save`, `load`", lambda: (fit.save(folder / "fit.nc"), lpm.load(folder / "fit.nc"))
    )
    return measure


def command_line(n, folder):
    out, measure = "--out out --overwrite --seed 1", Stopwatch()
    commands = {
        "--help": "--help",
        "info": f"info {n}.csv",
        "fit --method map": f"fit {n}.csv {out} --method map",
        "fit --draws 100": f"fit {n}.csv {out} --draws 100",
        "fit --time --method map": f"fit waves{n}.csv {out} --time wave --method map",
        "compare --method map": f"compare {n}.csv --dim 2 3 --method map --seed 1",
    }
    for name, x in commands.items():
        command = [sys.executable, "-m", "bayeslpm", *x.split()]
        measure(
            f"`bayeslpm {name}`",
            subprocess.run,
            command,
            cwd=folder,
            check=True,
            capture_output=True,
        )
    return measure


def operations():
    with tempfile.TemporaryDirectory() as name:
        for measure in (one_network, several_networks, command_line):
            if measure is not command_line:
                measure(60, Path(name))  # Loads the compiled code.
            small, large = (measure(n, Path(name)) for n in (100, 1000))
            for operation, seconds in small.items():
                yield {
                    "operation": operation,
                    "usual, s": round(seconds, 2),
                    "ten times, s": round(large[operation], 2),
                }


if __name__ == "__main__":
    run_parts(operations=operations)
