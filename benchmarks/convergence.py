"""Default `sample()`, judged from outside on every distance: `python benchmarks/convergence.py`.

`CASES` may hold a regular expression, which then selects the rows.
"""

import json
import os
import re
import time

import numpy as np
from arviz_stats.base import array_stats
from cases import FURTHER, TABLE
from common import run_parts, standard
from release import in_version, versions

import bayeslpm as lpm

# The release's failing runs would go on for up to 40 minutes, with a falling ESS a second.
RELEASE_DRAWS = {"small": 4000, "large": 1000}


def positions(fit):
    """As (node, chain, draw, dim)."""
    return np.moveaxis(fit.idata["posterior"]["position"].values, 2, 0)


def separations(model, a, b):
    """Distances or inner products."""
    if isinstance(model.link, lpm.links.DistanceLink):
        return np.sqrt(sum((a[..., k] - b[..., k]) ** 2 for k in range(model.dim)))
    return (a * b) @ np.repeat([1, -1], model.link.signature(model.dim))


def worst_separations(model, z, count=60):
    """Of all pairs, those whose half chains differ most in mean, and those that do in spread."""
    halves = z[:, :, : z.shape[2] // 2 * 2].reshape(len(z), 2 * z.shape[1], -1, model.dim)
    halves, scores = np.ascontiguousarray(halves, np.float32), []
    for i in range(len(z) - 1):
        x = separations(model, halves[i], halves[i + 1 :])
        folded = np.abs(x - x.mean(axis=(1, 2), keepdims=True))
        scores.append(
            [y.mean(axis=2).var(axis=1) / y.var(axis=2).mean(axis=1) for y in (x, folded)]
        )
    chosen = np.unique(np.argsort(-np.hstack(scores))[:, :count])
    return separations(model, *(z[x[chosen]] for x in np.triu_indices(len(z), 1)))


def measure(model, seed, **options):
    model.sample(10, tune=10, chains=2, progressbar=False)  # Loads or compiles the code.
    start = time.process_time()
    fit = model.sample(random_seed=seed, progressbar=False, cores=1, **options)
    seconds, series = time.process_time() - start, worst_separations(model, positions(fit))
    ess = min(array_stats.ess(series).min(), *fit.summary()["ess_bulk"])
    return fit, {
        "CPU s": seconds,
        "draws": fit.diagnostics["draws"],
        "rungs": len(fit.diagnostics.get("inverse_temperatures", [1])),
        "converged": fit.converged,
        "R-hat": float(array_stats.rhat(series).max()),
        "ESS": float(ess),
    }


def selected(cases):
    return [name for name in cases if re.search(os.environ.get("CASES", ""), name)]


def in_release(name):
    model = TABLE[name]()
    size = "small" if model.network.n_nodes < 250 else "large"
    return json.dumps(measure(model, 1, max_draws=RELEASE_DRAWS[size])[1])


def table():
    """Three seeds, each beside the release's first."""
    with versions() as folders:
        for name in selected(TABLE):
            before = in_version(
                folders["release"], f"import convergence; print(convergence.in_release({name!r}))"
            )
            for seed in (1, 2, 3):
                row = measure(TABLE[name](), seed)[1]
                rate = before["ESS"] / before["CPU s"]
                yield {
                    "case": name,
                    "seed": seed,
                    **row,
                    "release's ESS/s": rate,
                    "ratio": row["ESS"] / row["CPU s"] / rate,
                }


def further():
    """Two seeds. The last column is the worst R-hat of all of their chains together."""
    for name in selected(FURTHER):
        model = FURTHER[name]()
        (one, first), (two, second) = (measure(model, seed) for seed in (1, 2))
        runs = positions(one), positions(two)
        length = min(x.shape[2] for x in runs)
        both = np.hstack(
            [x[:, :, np.linspace(0, x.shape[2] - 1, length).astype(int)] for x in runs]
        )
        pooled = float(array_stats.rhat(worst_separations(model, both)).max())
        for seed, row in enumerate((first, second), 1):
            yield {
                "case": name,
                "n": model.network.n_nodes,
                "seed": seed,
                **row,
                "both seeds": pooled,
            }


def rates_at_500():
    model = lpm.Model(standard(500).network)
    fit, row = measure(model, 1, draws=1000)
    distances = separations(
        model, *positions(fit)[np.random.default_rng(0).permutation(500).reshape(2, -1)]
    )
    sizes = {
        "intercept": fit.summary().loc["intercept", "ess_bulk"],
        "median distance": np.median(array_stats.ess(distances)),
    }
    return json.dumps(
        {"CPU s": row["CPU s"]} | {name: float(x) / row["CPU s"] for name, x in sizes.items()}
    )


def at_500():
    """Effective draws a CPU second."""
    with versions() as folders:
        rows = {
            name: in_version(x, "import convergence; print(convergence.rates_at_500())")
            for name, x in folders.items()
        }
    rows["ratio"] = {name: x / rows["release"][name] for name, x in rows["now"].items()}
    return ({"": name, **row} for name, row in rows.items())


if __name__ == "__main__":
    run_parts(table=table, further=further, at_500=at_500)
