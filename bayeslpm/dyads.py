"""ArviZ's groups that have a value for every dyad under every draw."""

import numpy as np
import xarray as xr

from bayeslpm.inference.posterior import node_coordinate
from bayeslpm.likelihood import Likelihood
from bayeslpm.limits import require_memory
from bayeslpm.priors import Values


def with_log_likelihood(idata: xr.DataTree, likelihood: Likelihood, draws: Values) -> xr.DataTree:
    pairs = _observed_dyads(likelihood, draws, "A log-likelihood", "Use `compare`.")
    y = likelihood.design.response(pairs)
    values = likelihood.pointwise("log_probability", likelihood.arrays(draws), pairs, y)
    return _with_group(idata, likelihood, pairs, "log_likelihood", values)


def with_replicates(
    idata: xr.DataTree, likelihood: Likelihood, draws: Values, rng: np.random.Generator
) -> xr.DataTree:
    pairs = _observed_dyads(likelihood, draws, "A replicate", "Use `posterior_predictive_check`.")
    means, family = likelihood.pointwise("mean", likelihood.arrays(draws), pairs), likelihood.family
    replicates: np.ndarray = np.empty(means.shape, family.dtype)
    for s, mean in enumerate(means):
        replicates[s] = family.draw(rng, mean, {name: draws[name][s] for name in family.parameters})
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
