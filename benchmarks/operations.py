"""Every public operation, at a usual size and at ten times that, with warm caches."""

import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from common import degree_twenty, run_parts, timed

import bayeslpm as lpm
from bayeslpm.inference.diagnostics import node_diagnostics

SIZES = (100, 1000)


def python_times(n, folder):
    times, file = {}, folder / f"{n}.csv"

    def measure(name, function, *arguments, **options):
        result, times[name] = timed(function, *arguments, **options)
        return result

    truth = measure("simulate", degree_twenty, n)
    nx.to_pandas_edgelist(truth.network.to_networkx()).to_csv(file, index=False)
    network = measure("read", lpm.read_network, file)
    model = measure("Model", lpm.Model, network)
    measure("find_map", model.find_map, random_seed=1)
    fit = measure("sample, 4 × 250 draws", model.sample, 250, random_seed=1, progressbar=False)
    draws = fit.idata["posterior"]["position"].values
    measure("align", lpm.align, draws, draws[0, 0])
    measure("diagnose", node_diagnostics, draws, fit.model.posterior.space)
    measure("predict every edge", fit.predict, network.label_pairs(network.edges))
    measure("top_ties", fit.top_ties)
    measure("place", fit.place, network.nodes[:1], random_seed=1)
    measure("check", lpm.posterior_predictive_check, fit, random_seed=1)
    measure(
        "compare 2 models by MAP",
        lpm.compare,
        model.variants(dim=[2, 3]),
        method="map",
        random_seed=1,
    )
    measure("plot", lambda: fit.plot().figure.savefig(folder / "plot.png"))
    measure("embed", lpm.roots.embed, network)
    measure("save", fit.save, folder / "fit.nc")
    measure("load", lpm.load, folder / "fit.nc")
    plt.close("all")
    return times


def shell_times(n, folder):
    commands = {
        "--help": "--help",
        "info": f"info {n}.csv",
        "fit --method map": f"fit {n}.csv --out out --overwrite --method map --seed 1",
        "fit --draws 250": f"fit {n}.csv --out out --overwrite --draws 250 --seed 1",
        "compare --method map": f"compare {n}.csv --dim 2 3 --method map --seed 1",
    }
    return {
        f"`bayeslpm {name}`": timed(
            subprocess.run,
            [sys.executable, "-m", "bayeslpm", *x.split()],
            cwd=folder,
            check=True,
            capture_output=True,
        )[1]
        for name, x in commands.items()
    }


def table(*measures):
    with tempfile.TemporaryDirectory() as name:
        python_times(500, Path(name))
        for measure in measures:
            small, large = (measure(n, Path(name)) for n in SIZES)
            for operation in small:
                yield {
                    "operation": operation,
                    **{
                        f"n={n}, s": float(np.round(x[operation], 3))
                        for n, x in zip(SIZES, (small, large), strict=True)
                    },
                }


if __name__ == "__main__":
    run_parts(operations=lambda: table(python_times, shell_times))
