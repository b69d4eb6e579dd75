"""ArviZ's groups that have a value for every dyad under every draw."""

import numpy as np
import xarray as xr

from bayeslpm.inference.posterior import node_coordinate
from bayeslpm.likelihood import Likelihood
from bayeslpm.priors import Values
from bayeslpm.runtime.limits import require_memory
from bayeslpm.simulation.ties import draw_ties


def with_log_likelihood(idata: xr.DataTree, likelihood: Likelihood, draws: Values) -> xr.DataTree:
    pairs = _observed_dyads(likelihood, draws, "A log-likelihood", "Use `compare`.")
    y = likelihood.design.response(pairs)
    values = likelihood.pointwise("log_probability", likelihood.arrays(draws), pairs, y)
    return _with_group(idata, likelihood, pairs, "log_likelihood", values)


def with_replicates(
    idata: xr.DataTree, likelihood: Likelihood, draws: Values, rng: np.random.Generator
) -> xr.DataTree:
    pairs = _observed_dyads(likelihood, draws, "A replicate", "Use `posterior_predictive_check`.")
    network, count = likelihood.network, len(draws["position"])
    replicates: np.ndarray = np.empty((count, len(pairs)), likelihood.family.dtype)
    everything = np.concatenate(list(network.dyad_blocks()))
    for s in range(count):
        values = {name: x[s] for name, x in draws.items()}
        ties, drawn = draw_ties(likelihood, likelihood.arrays_at(values), values, everything, rng)
        if not s:
            order = np.argsort(network.keys(ties))
            order = order[np.searchsorted(network.keys(ties)[order], network.keys(pairs))]
        replicates[s] = drawn[order]
    return _with_group(idata, likelihood, pairs, "posterior_predictive", replicates)


def _observed_dyads(likelihood: Likelihood, draws: Values, what: str, remedy: str) -> np.ndarray:
    size = likelihood.network.n_dyads * (100 + 16 * len(draws["position"]))
    require_memory(size, f"{what} for every dyad and draw", remedy)
    return likelihood.network.observed_dyads()


def _with_group(
    idata: xr.DataTree, likelihood: Likelihood, pairs: np.ndarray, name: str, values: np.ndarray
) -> xr.DataTree:
    labels = np.array(node_coordinate(likelihood.network), dtype=idata["posterior"]["node"].dtype)
    source, target = labels[pairs.T]
    coords = {"dyad": np.arange(len(pairs)), "source": ("dyad", source), "target": ("dyad", target)}
    steps = {dim: idata["posterior"][dim] for dim in ("chain", "draw")}
    values = values.reshape(*map(len, steps.values()), len(pairs))
    observed: np.ndarray = likelihood.design.response(pairs).astype(likelihood.family.dtype)
    tree = idata.copy()
    tree[name] = xr.Dataset({"ties": ((*steps, "dyad"), values)}, steps | coords)
    tree["observed_data"] = xr.Dataset({"ties": ("dyad", observed)}, coords)
    return tree
