"""`sample(method="langevin")` beside NUTS, on real networks, and at 100,000 nodes.

`CASES` may hold a regular expression, which then selects the rows.
"""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from common import in_own_process, peak_gb, public, run_parts, timed
from convergence import positions, selected, separations, worst_separations
from release import in_version, versions
from scipy.spatial.distance import pdist, squareform

import bayeslpm as lpm


def counts(n=2000):
    """Directed, on a square, with log rate 0.3 - distance."""
    rng = np.random.default_rng(3)
    values = rng.poisson(np.exp(0.3 - squareform(pdist(rng.uniform(0, 35, (n, 2))))))
    return lpm.as_network(values * (1 - np.eye(n)), directed=True)


# They build under the release too.
COMPARED = {
    "email_eu_core": lambda: lpm.Model(
        public("email_eu_core", directed=True),
        4,
        sociality=True,
        covariates=[lpm.covariates.Match("department")],
    ),
    "polblogs": lambda: lpm.Model(
        public("polblogs"), 8, sociality=True, positions=lpm.positions.Mixture(2)
    ),
    "counts": lambda: lpm.Model(counts(), family="poisson"),
}


def some_pairs(network, count=1000):
    """Ties, and then as many random pairs."""
    rng = np.random.default_rng(0)
    return np.concatenate(
        [rng.permutation(network.edges)[:count], network.absent_pairs(count, rng)]
    )


def moments(name, **options):
    """As JSON: the scalars, the distances' sds, and the smallest ESS for a CPU second."""
    model = COMPARED[name]()
    brief = {"draws": 4, "tune": 4, "chains": 1, "progressbar": False}
    model.sample(**options | brief)  # Loads or compiles the code.
    start = time.process_time()
    fit = model.sample(random_seed=1, progressbar=False, cores=1, **options)
    seconds, z = time.process_time() - start, positions(fit)
    table = fit.summary(round_to="none")
    table = table[~table.index.str.startswith("cluster_mean[")]
    sizes = array_stats.ess(worst_separations(model, z[:, :, :: 1 + z.shape[2] // 1001]))
    pairs = some_pairs(model.network)
    return json.dumps(
        {
            "CPU s": seconds,
            "converged": fit.converged,
            "ESS": float(min(sizes.min(), table["ess_bulk"].min())),
            "scalars": table[["mean", "sd", "mcse_mean", "ess_bulk"]].to_dict(),
            "sds": separations(model, *z[pairs.T]).std(axis=(1, 2)).tolist(),
            "problems": fit.diagnostics["problems"],
        }
    )


def beside(ours, nuts, release):
    """The worst scalar's gap in posterior sds, beyond twice its Monte Carlo error, and speeds."""
    a, b = pd.DataFrame(ours["scalars"]), pd.DataFrame(nuts["scalars"])
    gaps = (a["mean"] - b["mean"]).abs() / b["sd"]
    beyond = (gaps - 2 * np.hypot(a["mcse_mean"], b["mcse_mean"]) / b["sd"]).clip(0)
    rates = [x["ESS"] / x["CPU s"] for x in (ours, nuts, release)]
    return {
        "largest gap, sds": gaps.max(),
        "beyond error": beyond.max(),
        "median ratio of sds": float(np.median(np.divide(ours["sds"], nuts["sds"]))),
        "converged": ours["converged"],
        "CPU s": ours["CPU s"],
        "ESS": ours["ESS"],
        "times NUTS": rates[0] / rates[1],
        "times the release": rates[0] / rates[2],
    }


def compared():
    with versions() as folders:
        for name in selected(COMPARED):
            script = f"import langevin; print(langevin.moments({name!r}, draws=500))"
            nuts = json.loads(moments(name, draws=800, method="nuts", tempering=False))
            ours = json.loads(moments(name, max_draws=300))
            yield {"network": name, **beside(ours, nuts, in_version(folders["release"], script))}


def verdict(fit):
    trusted = [name for name, good in fit.diagnostics["trusted"].items() if good]
    return {
        "draws": fit.diagnostics["draws"],
        "converged": fit.converged,
        "unstable nodes": len(fit.diagnostics["unstable"]),
        "trusted": "all" if fit.converged else ", ".join(trusted),
    }


def real():
    cases = [(x, dim) for dim in (8, 2) for x in ("email_eu_core", "polblogs", "cora", "facebook")]
    for name, dim in (x for x in cases if selected([f"{x[0]}, dim={x[1]}"])):
        model, start = lpm.Model(public(name), dim, sociality=True), time.process_time()
        fit = model.sample(random_seed=1, progressbar=False)
        yield {"network": name, "dim": dim, "CPU s": time.process_time() - start, **verdict(fit)}


def gaussian_layout(n, link, seed=5):
    """Of mean degree 20, which is n · (the link's integral) / (4 pi · variance)."""
    link, integral = {
        "logistic": (lpm.links.Logistic(1.0), 11.35),
        "polynomial": (lpm.links.Polynomial(1.1, 2), np.pi / 1.1),
    }[link]
    law = lpm.positions.Gaussian(n * integral / (80 * np.pi))
    return lpm.simulate(n, link=link, positions=law, random_seed=seed)


def coverage(fit, truth):
    """Of 90% intervals for the distances of 5,000 ties, and of as many random pairs."""
    ends = some_pairs(fit.network, 5000).T
    lengths = separations(fit.model, *(positions(fit)[x] for x in ends))
    below = lengths < separations(fit.model, *truth.positions[ends])[:, None, None]
    return (np.abs(below.mean(axis=(1, 2)) - 0.5) < 0.45).reshape(2, -1).mean(axis=1)


def downstream(fit):
    """Seconds for each use of a fit."""
    graph, path = fit.network, Path(tempfile.mkdtemp()) / "fit.nc"
    ties = [graph.nodes[j] for i, j in graph.edges[graph.edges[:, 0] == graph.edges[0, 0]]]
    uses = {
        "nodes": lambda: fit.nodes,
        "predict 10,000": lambda: fit.predict(graph.label_pairs(graph.edges[:10_000])),
        "top_ties": fit.top_ties,
        "place": lambda: fit.place(ties, random_seed=1),
        "check, 20 replicates": lambda: lpm.posterior_predictive_check(fit, 20, random_seed=1),
        "plot": lambda: fit.plot().figure.savefig(path.with_suffix(".png")),
        "save": lambda: fit.save(path),
        "load": lambda: lpm.load(path),
    }
    return {name: round(timed(use)[1], 1) for name, use in uses.items()}


def large_once(n, link):
    """The polynomial link is known, as its parameters trade off against the layout's size."""
    truth = gaussian_layout(n, link)
    model = lpm.Model(truth.network, link=truth.link if link == "polynomial" else None)
    start = time.process_time()
    fit = model.sample(random_seed=1, progressbar=False)
    row = {"link": link, "n": n, "CPU s": time.process_time() - start, "GB to sample": peak_gb()}
    means, (ties, others) = fit.summary()["mean"], coverage(fit, truth)
    return row | {
        **verdict(fit),
        "ties covered": ties,
        "random pairs covered": others,
        "variance / truth": means["position_variance"] / truth.parameters["position_variance"],
        "intercept": means.get("intercept", np.nan),
        "seconds for": downstream(fit),
    }


def large():
    cases = [(n, link) for link in ("logistic", "polynomial") for n in (10_000, 100_000)]
    for n, link in (x for x in cases if selected([f"{x[1]}, {x[0]}"])):
        row, peak = in_own_process("langevin", f"large_once({n}, {link!r})")
        yield row | {"peak GB": peak}


def variances():
    """`find_map`'s variance beside the mean of a long run. Weak networks have intercept -2."""
    for n, strength in ((n, x) for n in (300, 1100, 10_000) for x in ("weak", "strong")):
        if not selected([f"{strength}, {n}"]):
            continue
        intercept, variance = (-2.0, n / 75) if strength == "weak" else (1.0, n / 33)
        options = {
            "link": lpm.links.Logistic(intercept),
            "positions": lpm.positions.Gaussian(variance),
        }
        model = lpm.Model(lpm.simulate(n, **options, random_seed=3).network)
        mode, seconds = timed(model.find_map, random_seed=1)
        fit = model.sample(1000 if n < 1000 else 300, chains=2, random_seed=2, progressbar=False)
        found, row = mode.summary()["estimate"], fit.summary().loc["position_variance"]
        yield {
            "network": f"{strength}, {n}",
            "truth": variance,
            "find_map": found["position_variance"],
            "converged": mode.converged,
            "seconds": seconds,
            "long run": row["mean"],
            "sd": row["sd"],
            "its ESS": row["ess_bulk"],
        }


if __name__ == "__main__":
    run_parts(compared=compared, real=real, large=large, variances=variances)
