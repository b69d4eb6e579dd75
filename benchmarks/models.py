"""Reciprocity, ordered levels, extra zeros and inferred clusters: `python benchmarks/models.py`."""

import os
import time
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from cases import part
from common import best_time, run_parts
from convergence import selected
from scipy.spatial.distance import pdist

import bayeslpm as lpm
from bayeslpm import covariates, families, links, positions
from bayeslpm.inference.curvature import fastest_precision, node_precision
from bayeslpm.inference.target import Target

QUIET = {"random_seed": 1, "progressbar": False}


def blank(n):
    rng = np.random.default_rng(0)
    nodes = pd.DataFrame({"age": rng.normal(size=n), "team": np.arange(n) % 3})
    return lpm.as_network(nx.empty_graph(n, nx.DiGraph), nodes=nodes)


def additions(n):
    """Each one's options, and the parameter whose intervals are judged."""
    trials = np.random.default_rng(0).integers(0, 6, (n, n))
    sparse = links.Logistic(lpm.Prior("Normal", mu=-3, sigma=0.5))
    slope = lpm.Prior("Normal", mu=0, sigma=1)
    levels = covariates.Match("team", slope, by_level=True)
    return {
        "dim=0": ({"dim": 0, "covariates": [covariates.AbsDiff("age", slope)]}, "coefficient"),
        "reciprocity": ({"reciprocity": lpm.Prior("Normal", mu=1, sigma=1)}, "reciprocity"),
        "Normal reciprocity": (
            {"family": families.Normal(1.0), "reciprocity": True},
            "reciprocity",
        ),
        "correlated effects": ({"sociality": "correlated"}, "sociality_correlation"),
        "sender effects": ({"sociality": "sender"}, "sender_variance"),
        "Ordinal": ({"family": families.Ordinal((-1, 0, 1, 2))}, "cutpoint_gap"),
        "ZeroInflated": ({"family": families.ZeroInflated("poisson")}, "zero_probability"),
        "trials by pair": ({"family": families.Binomial(trials)}, "intercept"),
        "Offset, levels": ({"covariates": [levels, covariates.Offset(trials / 5)]}, "coefficient"),
        "dim=0, sparse": ({"dim": 0, "covariates": [levels], "link": sparse}, "coefficient"),
    }


def prior_model(n, options):
    """Its priors do not follow the data, so that it can be calibrated."""
    link = links.Logistic(lpm.Prior("Normal", mu=0.5, sigma=1))
    law = positions.Gaussian(lpm.Prior("LogNormal", mu=0, sigma=0.5))
    return lpm.Model(blank(n), **{"link": link, "positions": law} | options)


def calibration(count=40):
    """How many 90% intervals cover a value drawn from the prior, on 16 nodes."""
    cases = additions(16)
    for name in selected(cases):
        (options, parameter), covered = cases[name], 0
        prior = prior_model(16, options)
        for seed in range(count):
            seed += 1000 * list(cases).index(name)
            truth = prior.simulate(random_seed=seed)
            fit = prior.replace(truth.network).sample(250, chains=2, tempering=False, **QUIET)
            draws = fit.draws()[parameter].reshape(500, -1)[:, 0]
            covered += abs(np.mean(draws < np.ravel(truth.parameters[parameter])[0]) - 0.5) < 0.45
        yield {"addition": name, "parameter": parameter, "covered": covered, "of": count}


def gradient(n=1000):
    """Beside the same model with its dyads as an observed variable, compiled by Numba."""
    cases = additions(n)
    for name in selected(cases):
        prior = prior_model(n, cases[name][0])
        truth = prior.simulate(random_seed=1)
        model = prior.replace(truth.network)
        target = Target(model.posterior, closed=False)
        point = target.point({**truth.parameters, "position": truth.positions})
        ours = fastest_precision(target, target.density, point, node_precision(target, point))
        plain = model.to_pymc(fused=False).logp_dlogp_function(ravel_inputs=True, mode="NUMBA")
        plain.set_extra_values({})
        times = [best_time(partial(f, point), 0.05) for f in (ours.c_function(), plain)]
        ns = [1e9 * x / model.network.n_dyads for x in times]
        row = {"addition": name, "density": model.network.density, "ns a dyad": ns[0]}
        yield row | {"plain PyMC": ns[1], "ratio": ns[1] / ns[0]}


def table(name):
    return pd.read_csv(Path(os.environ["BAYESLPM_DATA"]) / "networks" / f"{name}.csv")


def valued(name, directed, **where):
    """A public network, with its negative values too."""
    edges = table(f"{name}.edges")
    for column, value in where.items():
        edges = edges[edges[column] == value].drop(columns=column)
    return lpm.as_network(edges, directed=directed)


def fitted(model, **options):
    start = time.process_time()
    fit = model.sample(**QUIET, **options)
    return fit, {"converged": fit.converged, "CPU s": time.process_time() - start}


def real():
    cases = {
        "dutchcollege, last wave": lambda: lpm.Model(
            valued("dutchcollege", True, time=7), family="ordinal", sociality=True
        ),
        "tribes": lambda: lpm.Model(valued("tribes", False), family="ordinal"),
        "sheep": lambda: lpm.Model(
            valued("sheep", True), family=families.ZeroInflated("poisson"), sociality=True
        ),
    }
    for name in selected(cases):
        fit, row = fitted(cases[name]())
        check = lpm.posterior_predictive_check(fit, random_seed=1)
        flagged = [x for x in check.observed if check.verdict(x) != "ok"]
        yield {"network": name, **row, "checks": len(check.observed), "flagged": flagged}


def lazega():
    """rlsm's published reciprocity for this model is 0.77 (0.41 to 1.15)."""
    network = lpm.as_network(part("lazega", True, layer="advice"), nodes=table("lazega.nodes"))
    terms = [covariates.Match("female"), covariates.Match("practice")]
    fit, row = fitted(
        lpm.Model(network, covariates=terms, sociality="correlated", reciprocity=True)
    )
    for name, x in lpm.coefficient_table({"": fit})[""].iterrows():
        yield {"parameter": name, **x.to_dict(), **row}


def reciprocity():
    """Held-out pairs with it, less those without, and the check of mutual ties."""
    cases = {
        "s50, wave 1": lambda: part("s50", True, False, time=1),
        "vickers, best friend": lambda: part("vickers", True, layer="best_friend"),
    }
    for name in selected(cases):
        models = lpm.Model(cases[name](), sociality=True).variants(reciprocity=[False, True])
        scores = lpm.compare(models, draws=500, tempering=False, random_seed=1)
        without, with_it = (scores.loc[x] for x in models)
        fit, row = fitted(models["reciprocity=True"])
        check = lpm.posterior_predictive_check(fit, random_seed=1)
        yield {
            "network": name,
            "gain in elpd": with_it["elpd"] - without["elpd"],
            "se": scores["se_diff"].max(),
            "p of the check": check.tail_probability("reciprocity"),
            **row,
        }


def clusters():
    cases = {
        "monks": (lambda: part("sampson_waves", True), {}),
        "polbooks": (lambda: part("polbooks"), {"draws": 2000}),
    }
    for name in selected(cases):
        graph, options = cases[name]
        fit, row = fitted(lpm.Model(graph(), positions=positions.Mixture()), **options)
        yield {"network": name, **row, "by number": fit.cluster_count().round(3).to_dict()}


def separated(k, rng):
    """15 nodes to a cluster, of sd 0.7, whose centres are at least 4 apart."""
    while pdist(centres := rng.normal(0, 3, (k, 2))).min(initial=np.inf) < 4:
        pass
    z = np.repeat(centres, 15, axis=0) + rng.normal(0, 0.7, (15 * k, 2))
    ties = np.triu(
        rng.logistic(size=(len(z),) * 2) < 2 - np.linalg.norm(z[:, None] - z, axis=-1), 1
    )
    return 1.0 * (ties | ties.T)


def simulated_clusters(count=40):
    for seed in range(count):
        k, start = 1 + seed % 6, time.process_time()
        model = lpm.Model(separated(k, np.random.default_rng(seed)), positions=positions.Mixture())
        found = model.sample(300, chains=2, tempering=False, **QUIET).cluster_count()
        row = {"seed": seed, "clusters": k, "mode": found.idxmax(), "its probability": found.max()}
        yield row | {"CPU s": time.process_time() - start}


if __name__ == "__main__":
    run_parts(
        calibration=calibration,
        gradient=gradient,
        real=real,
        lazega=lazega,
        reciprocity=reciprocity,
        clusters=clusters,
        simulated_clusters=simulated_clusters,
    )
