"""Networks over time and in layers.

`CASES` may hold a regular expression, which then selects the rows, and `SEEDS` a list such as 1,2.
`MAX_DRAWS` limits the rounds on the real networks.
"""

import os
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import statsmodels.api as sm
from arviz_stats.base import array_stats
from common import in_own_process, run_parts
from convergence import selected

import bayeslpm as lpm
from bayeslpm.covariates import Dyadic, Previous

QUIET = {"progressbar": False, "cores": 1}


def path(name):
    return Path(os.environ["BAYESLPM_DATA"]) / "networks" / f"{name}.csv"


def public(name, directed, by="time"):
    with warnings.catch_warnings(action="ignore", category=lpm.ReadingNote):
        options = {by: by, "directed": directed, "nodes": path(f"{name}.nodes")}
        return lpm.read_networks(path(f"{name}.edges"), **options)


def signs(networks):
    return networks.with_networks(
        x.with_edges(x.edges, np.sign(x.weights)) for x in networks.values()
    )


REAL = {
    "sampson_waves": lambda: lpm.Model(public("sampson_waves", True)),
    "s50": lambda: lpm.Model(public("s50", True)),
    "dutchcollege": lambda: lpm.Model(public("dutchcollege", True), family="ordinal"),
    "coldwar": lambda: lpm.Model(
        signs(public("coldwar", False)),
        family="ordinal",
        covariates=[Dyadic(pd.read_csv(path("coldwar.dyads")), "distance_1000km")],
    ),
    "lazega": lambda: lpm.Model(public("lazega", True, "layer")),
    "vickers": lambda: lpm.Model(public("vickers", True, "layer")),
    "alliances": lambda: lpm.Model(public("alliances", False)),
    "primaryschool_hours": lambda: lpm.Model(
        public("primaryschool_hours", False), family="poisson"
    ),
}


def measured(model, seed, **options):
    start = time.process_time()
    fit = model.sample(random_seed=seed, **QUIET | options)
    report = fit.diagnostics
    return fit, {
        "CPU s": time.process_time() - start,
        "method": fit.method,
        "draws": report["draws"],
        "rungs": len(report["inverse_temperatures"]),
        "converged": fit.converged,
        "R-hat": max(report["node_rhat"]),
        "trusted": [name for name, good in report["trusted"].items() if good],
    }


def real():
    for name in selected(REAL):
        for seed in map(int, os.environ.get("SEEDS", "1,2,3").split(",")):
            row = measured(
                REAL[name](), seed, max_draws=int(os.environ.get("MAX_DRAWS", 0)) or None
            )[1]
            yield {"network": name, "seed": seed, **row}


def log_loss(y, chances):
    return float(-np.log(np.where(y, chances, 1 - chances)).mean())


def lagged(network, pairs):
    """A constant, the tie, its reverse and its shared partners."""
    ties, either = (network.adjacency(symmetric=x).toarray() for x in (False, True))
    columns = [np.ones_like(ties), ties, *[ties.T] * network.directed, either @ either]
    return np.column_stack([x[*pairs.T] for x in columns])


def forecasts():
    """The log loss of a pair in the last wave. Each fit has 2 x 300 draws, and no ladder."""
    options = {"draws": 300, "chains": 2, "tempering": False, "random_seed": 1, **QUIET}
    for name, dim in product(selected(["sampson_waves", "s50", "alliances"]), (2, 4)):
        data = REAL[name]().networks
        (*keys, key), (*earlier, last) = data, data.values()
        pairs = last.observed_dyads()
        labels, y = last.label_pairs(pairs), last.values_at(pairs) > 0
        responses = np.concatenate([x.values_at(pairs) > 0 for x in earlier[1:]])
        regression = sm.Logit(responses, np.vstack([lagged(x, pairs) for x in earlier[:-1]]))
        row = {"regression": regression.fit(disp=0).predict(lagged(earlier[-1], pairs))}
        row["static"] = lpm.Model(earlier[-1], dim).sample(**options).predict(labels)
        models = {"moving": lpm.Model(data.select(keys), dim)}
        models["with Previous"] = models["moving"].replace(covariates=[Previous()])
        for kind, model in models.items():
            row[kind] = model.sample(**options).predict(labels, at=key)
        yield {"network": name, "dim": dim, **{kind: log_loss(y, x) for kind, x in row.items()}}


def layer_losses(data, held, dim):
    """`held` has the pairs to hide in each layer."""
    options = {"draws": 400, "chains": 2, "tempering": False, "random_seed": 1, **QUIET}
    training = data.with_networks(map(lpm.Network.hide, data.values(), held))
    joint, merged = (lpm.Model(x, dim).sample(**options) for x in (training, training.pooled))
    for (key, network), pairs in zip(training.items(), held, strict=True):
        labels = network.label_pairs(pairs)
        chances = {
            "layered": joint.predict(labels, at=key),
            "separate": lpm.Model(network, dim).sample(**options).predict(labels),
            "pooled": merged.predict(labels) * network.density / training.pooled.density,
        }
        yield {kind: log_loss(data[key].values_at(pairs) > 0, x) for kind, x in chances.items()}


def layers():
    """The log loss of held-out pairs, in five folds. The pooled network is tied where any layer is.

    Its chances are scaled to each layer's density.
    """
    for name, dim, together in product(selected(["lazega", "vickers"]), (2, 4), (False, True)):
        data, rng = REAL[name]().networks, np.random.default_rng(0)
        pairs = data.pooled.observed_dyads()
        units = np.unique(data.pooled.keys(np.sort(pairs)), return_inverse=True)[1]
        folds = [rng.permutation(units.max() + 1)[units] % 5 for _ in data]
        folds = folds[:1] * len(data) if together else folds
        rows = [
            x for k in range(5) for x in layer_losses(data, [pairs[y == k] for y in folds], dim)
        ]
        hidden = "all layers at once" if together else "each layer apart"
        yield {"network": name, "dim": dim, "hidden in": hidden, **pd.DataFrame(rows).mean()}


def panel(n, waves, seed=3):
    """Mean degree about 20 at 1,000 nodes, and 10 at 100."""
    blank = lpm.as_networks([np.zeros((n, n))] * waves, time=True)
    law = lpm.positions.Autoregressive(max(n / 22, 8), 0.95)
    model = lpm.Model(blank, link=lpm.links.Logistic(1.0), positions=law, intercept_sd=0.3)
    return model.simulate(random_seed=seed)


def plain(networks, centred):
    """The default model, as a PyMC user would write it."""
    waves, n = len(networks), len(networks.nodes)
    i, j = np.triu_indices(n, 1)
    with pm.Model() as model:
        variance = pm.LogNormal("position_variance", 1, 1.25)
        persistence = pm.Beta("position_persistence", 3, 1.2)
        step = pt.sqrt(variance * (1 - persistence**2))
        if centred:
            z = pm.Flat(
                "position",
                shape=(waves, n, 2),
                initval=np.random.default_rng(0).normal(size=(waves, n, 2)),
            )
            pm.Potential("first", pm.logp(pm.Normal.dist(0, pt.sqrt(variance)), z[0]))
            pm.Potential("later", pm.logp(pm.Normal.dist(persistence * z[:-1], step), z[1:]))
        else:
            noise = pm.Normal("noise", shape=(waves, n, 2))
            path = [pt.sqrt(variance) * noise[0]]
            for t in range(1, waves):
                path.append(persistence * path[-1] + step * noise[t])
            z = pm.Deterministic("position", pt.stack(path))
        shifts = pm.ZeroSumNormal(
            "shifts", pm.LogNormal("intercept_sd", np.log(0.5), 0.75), shape=waves
        )
        eta = pm.Normal("intercept", 0, 3) + shifts[:, None]
        eta -= pt.sqrt(((z[:, i] - z[:, j]) ** 2).sum(axis=-1))
        y = np.array([x.adjacency().toarray()[i, j] for x in networks.values()])
        pm.Bernoulli("ties", logit_p=eta, observed=y)
    return model


def rates(posterior, seconds):
    """The smallest bulk ESS of the parameters and of 500 distances."""
    z, rng = posterior["position"].values, np.random.default_rng(0)
    t, i = rng.integers(z.shape[2], size=500), rng.integers(z.shape[3], size=500)
    j = (i + rng.integers(1, z.shape[3], size=500)) % z.shape[3]
    series = np.moveaxis(np.linalg.norm(z[:, :, t, i] - z[:, :, t, j], axis=-1), -1, 0)
    names = ["intercept", "intercept_sd", "position_variance", "position_persistence"]
    sizes = array_stats.ess(np.concatenate([series, [posterior[x].values for x in names]]))
    return {
        "CPU s": seconds,
        "smallest ESS": float(sizes.min()),
        "median ESS": float(np.median(sizes)),
        "smallest a second": float(sizes.min()) / seconds,
        "persistence": float(posterior["position_persistence"].mean()),
    }


def speed():
    """100 nodes and 10 waves, without the time to compile."""
    networks = panel(100, 10).networks
    lpm.Model(networks).sample(10, tune=10, chains=1, **QUIET)
    fit, row = measured(lpm.Model(networks), 1)
    yield {
        "sampler": f"bayeslpm, converged={fit.converged}",
        **rates(fit.idata["posterior"], row["CPU s"]),
    }
    for centred in (True, False):
        compiled, start = nutpie.compile_pymc_model(plain(networks, centred)), time.process_time()
        trace = nutpie.sample(compiled, draws=500, chains=4, cores=1, seed=1, progress_bar=False)
        name = f"nutpie, {'centred' if centred else 'not centred'}"
        yield {"sampler": name, **rates(trace["posterior"], time.process_time() - start)}


def large_once():
    truth = panel(1000, 20)
    fit, row = measured(lpm.Model(truth.networks), 1)
    table = fit.summary().loc[["position_persistence", "position_variance"], "mean"]
    return row | table.to_dict() | {"problems": fit.diagnostics["problems"]}


def large():
    row, peak = in_own_process("several", "large_once()")
    yield row | {"peak GB": peak}


def calibration():
    """How many of 100 draws from the priors have the truth within the 50% and the 90% interval."""
    blank = lpm.Model(lpm.as_networks(dict.fromkeys([0, 1, 2, 4], np.zeros((12, 12))), time=True))
    ranks, converged = [], 0

    def quantities(x):
        z = x["position"]
        return {
            "persistence": x["position_persistence"],
            "variance": x["position_variance"],
            **{f"intercept {k}": x["intercepts"][..., k] for k in range(4)},
            "a distance": np.linalg.norm(z[..., 2, 0, :] - z[..., 2, 1, :], axis=-1),
            "a step": np.linalg.norm(z[..., 3, 0, :] - z[..., 2, 0, :], axis=-1),
        }

    for seed in range(100):
        truth = blank.simulate(random_seed=seed)
        fit = blank.replace(truth.networks).sample(
            max_draws=2000, tempering=False, random_seed=seed, **QUIET
        )
        true, converged = (
            quantities(truth.parameters | {"position": truth.positions}),
            converged + fit.converged,
        )
        ranks.append({name: np.mean(x < true[name]) for name, x in quantities(fit.draws()).items()})
    for name, x in pd.DataFrame(ranks).items():
        counts = {f"within {p:.0%}": int(((x - 0.5).abs() < p / 2).sum()) for p in (0.5, 0.9)}
        yield {"quantity": name, **counts, "mean rank": x.mean(), "converged": converged}


if __name__ == "__main__":
    run_parts(
        real=real,
        forecasts=forecasts,
        layers=layers,
        speed=speed,
        large=large,
        calibration=calibration,
    )
