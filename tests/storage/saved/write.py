"""Writes small fits that cover every component, and what each must give when it is loaded.

Run it with a released version installed, naming a new folder: `python write.py format_1`.
Further arguments choose among the fits.
Files in existing folders are never written again.
"""

import datetime
import json
import sys
import warnings
from pathlib import Path

import networkx as nx
import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayeslpm as lpm
from bayeslpm import Prior, covariates, families, links, positions

N = 14
CUSTOM = links.Custom(log_odds=lambda x, b: b - 2 * pt.log1p(x), b=Prior("Normal", mu=0, sigma=3))


class Foreign:
    def create_variable(self, name):
        return pm.Normal(name, 0, 2)

    def __repr__(self):
        return "Foreign()"


def network(directed=False, **options):
    rng, graph = np.random.default_rng(1), nx.gnp_random_graph(N, 0.35, seed=2, directed=directed)
    for node in graph:
        graph.nodes[node].update(
            year=1990 + 10 * rng.random(),
            age=rng.normal(),
            team="abc"[node % 3],
            born=datetime.date(2000, 1, 1 + node),
            income=np.nan if node == 3 else 1.5 * node,
        )
    for edge in graph.edges:
        graph.edges[edge]["weight"] = int(rng.integers(1, 5))
    labels = dict(enumerate([(1, "a"), "007", 2.5, "Müller"]))
    return lpm.as_network(nx.relabel_nodes(graph, labels), missing=[("007", 9)], **options)


def models():
    matrix = np.random.default_rng(2).gamma(2, size=(N, N))
    nested = Prior("Normal", mu=0, sigma=Prior("HalfNormal", sigma=1))
    two_mode = lpm.as_network(nx.davis_southern_women_graph(), bipartite=True)
    yield "default", "sample", lpm.Model(network())
    terms = [covariates.Sender("year"), covariates.Receiver("team"), covariates.Dyadic(matrix)]
    options = {"covariates": terms, "sociality": True, "positions": positions.Mixture(2)}
    yield "directed", "sample", lpm.Model(network(True), family="negative binomial", **options)
    terms = [covariates.AbsDiff("age", nested), covariates.Match("team", 0.5)]
    options = {"covariates": [*terms, covariates.Sum("age")], "positions": positions.Ball()}
    yield "ball", "sample", lpm.Model(network(), link=links.Gaussian(), **options)
    options = {"link": links.Polynomial(), "positions": positions.Rectangular(0.5)}
    yield "rectangular", "sample", lpm.Model(network(), **options)
    options = {"link": links.Scaled(links.Gaussian(0.9, 4)), "positions": positions.HalfLine()}
    yield "half_line", "find_map", lpm.Model(network(), 1, **options)
    options = {"link": links.Krein(2, 1), "family": families.Binomial(4), "sociality": 0.5}
    yield "krein", "sample", lpm.Model(network(), **options)
    options = {"link": links.Bilinear(), "covariates": [covariates.Sum("year")], "sociality": True}
    yield "normal", "find_map", lpm.Model(network(), family="normal", **options)
    options = {"link": CUSTOM, "covariates": [covariates.Dyadic(matrix + matrix.T, "cost")]}
    yield "custom", "find_map", lpm.Model(network(), family="poisson", **options)
    options = {"link": links.LogisticSquared(), "positions": positions.Gaussian((2.0, 1.0))}
    yield "two_mode", "restricted_mle", lpm.Model(two_mode, **options)
    if sys.argv[1] != "format_1":
        yield "two_variances", "find_map", lpm.Model(two_mode, sociality=True)
    if sys.argv[1] > "format_2":
        options = {"family": families.Ordinal(), "sociality": "correlated"}
        yield "ordinal", "sample", lpm.Model(network(True), **options)
    yield "foreign", "find_map", lpm.Model(network(), link=links.Logistic(Foreign()))


def facts(fit):
    """What users see of a fit, in a form that JSON holds."""
    network, model = fit.network, fit.model
    values = {name: x[0] for name, x in fit.draws(1).items()}
    own = [*model.likelihood.parameters, *model.likelihood.effects, "coefficient"]
    return {
        "method": fit.method,
        "converged": fit.converged,
        "model": repr(model),
        "labels": repr(network.nodes),
        "attributes": network.attributes.to_csv(),
        "predictions": fit.predict(network.label_pairs(network.observed_dyads())).tolist(),
        "positions": fit.positions.to_numpy().tolist(),
        "summary": list(fit.summary().index),
        "log_likelihood": model.log_likelihood(
            values["position"], **{name: values[name] for name in own if name in values}
        ),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", lpm.ConvergenceWarning)
    folder, expected = Path(__file__).parent / sys.argv[1], {}
    folder.mkdir()
    for name, method, model in (x for x in models() if x[0] in (sys.argv[2:] or x[:1])):
        options = {"draws": 12, "chains": 2, "progressbar": False} if method == "sample" else {}
        fit = getattr(model, method)(**options, random_seed=1)
        fit.save(folder / f"{name}.nc")
        expected[name] = facts(fit)
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
