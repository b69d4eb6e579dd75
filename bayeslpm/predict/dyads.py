"""ArviZ's groups that have a value for every dyad under every draw."""

import numpy as np
import xarray as xr

from bayeslpm.inference.posterior import Posterior
from bayeslpm.inference.several import SeveralPosterior
from bayeslpm.likelihood import Likelihood
from bayeslpm.priors import Values
from bayeslpm.runtime.limits import require_memory
from bayeslpm.simulation.ties import draw_ties


def with_log_likelihood(idata: xr.DataTree, posterior: Posterior, draws: Values) -> xr.DataTree:
    dyads = _observed_dyads(posterior, draws, "A log-likelihood", "Use `compare`.")
    values = [
        x.pointwise("log_probability", x.arrays(own), pairs, x.design.response(pairs))
        for (x, own), pairs in zip(posterior.paired(draws), dyads, strict=True)
    ]
    return _with_group(idata, posterior, dyads, "log_likelihood", values)


def with_replicates(
    idata: xr.DataTree, posterior: Posterior, draws: Values, rng: np.random.Generator
) -> xr.DataTree:
    dyads = _observed_dyads(posterior, draws, "A replicate", "Use `posterior_predictive_check`.")
    parts = zip(posterior.paired(draws), dyads, strict=True)
    values = [_replicates(*own, pairs, rng) for own, pairs in parts]
    return _with_group(idata, posterior, dyads, "posterior_predictive", values)


def _replicates(
    likelihood: Likelihood, draws: Values, pairs: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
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
    return replicates


def _observed_dyads(
    posterior: Posterior, draws: Values, what: str, remedy: str
) -> list[np.ndarray]:
    size = posterior.n_dyads * (100 + 16 * len(draws["position"]))
    require_memory(size, f"{what} for every dyad and draw", remedy)
    return [x.network.observed_dyads() for x in posterior.likelihoods]


def _with_group(
    idata: xr.DataTree,
    posterior: Posterior,
    dyads: list[np.ndarray],
    name: str,
    parts: list[np.ndarray],
) -> xr.DataTree:
    labels = np.array(posterior.labels["node"], dtype=idata["posterior"]["node"].dtype)
    source, target = labels[np.concatenate(dyads).T]
    coords = {
        "dyad": np.arange(len(source)),
        "source": ("dyad", source),
        "target": ("dyad", target),
    }
    if isinstance(posterior, SeveralPosterior):
        keys = posterior.labels[posterior.networks.kind]
        coords["network"] = "dyad", np.repeat(keys, list(map(len, dyads)))
    steps = {dim: idata["posterior"][dim] for dim in ("chain", "draw")}
    values = (np.hstack(parts) if parts[1:] else parts[0]).reshape(*map(len, steps.values()), -1)
    observed: np.ndarray = np.concatenate(
        [x.design.response(pairs) for x, pairs in zip(posterior.likelihoods, dyads, strict=True)]
    ).astype(posterior.likelihood.family.dtype)
    tree = idata.copy()
    tree[name] = xr.Dataset({"ties": ((*steps, "dyad"), values)}, steps | coords)
    tree["observed_data"] = xr.Dataset({"ties": ("dyad", observed)}, coords)
    return tree
