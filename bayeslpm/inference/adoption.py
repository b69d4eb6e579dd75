"""Another sampler's draws of a model, checked and put in the form that ours have."""

from typing import Any

import numpy as np
import xarray as xr

from bayeslpm.data.networks import TIME
from bayeslpm.inference.density import Density
from bayeslpm.inference.posterior import Posterior
from bayeslpm.inference.results import as_tree, judge, longest_block, stacked, tidy, unaligned
from bayeslpm.inference.trust import verdict
from bayeslpm.priors import Values

_REMEDY = "Pass what a sampler returned for this model's to_pymc()."
# For nutpie's own names.
_ARVIZ_NAMES = {
    "logp": "lp",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "mean_tree_accept": "acceptance_rate",
}


def adopt_draws(posterior: Posterior, idata: xr.DataTree) -> tuple[xr.DataTree, dict[str, Any]]:
    """The aligned draws, and a report on them."""
    if not (isinstance(idata, xr.DataTree) and "posterior" in idata.children):
        raise TypeError(f"`idata` must be a DataTree with a `posterior` group. {_REMEDY}")
    density = Density(posterior.to_pymc(), compiled=True)
    given = _free_variables(posterior, density, idata["posterior"].to_dataset())
    _check_observations(posterior, idata)
    # After Ctrl-C, nutpie pads the shorter chains with NaN.
    whole = np.all([x.notnull().all(x.dims[2:]) for x in given.values()], axis=0)
    finished = whole.cumprod(axis=1).sum(axis=1)
    chains, length = longest_block(finished.tolist())
    if len(chains) * length < 2:
        raise ValueError(f"`idata` has fewer than two finished draws. {_REMEDY}")
    idata = idata.isel(chain=chains, draw=slice(length))
    values = stacked(given.isel(chain=chains, draw=slice(length)))
    if "alignment" in idata.children:
        values = unaligned(posterior, values, stacked(idata["alignment"]))
    points = density.to_points(values)
    draws, logp = density.to_draws(points), np.array([density(x)[0] for x in points])
    _check_support(values, draws, logp)
    statistics = stacked(idata["sample_stats"]) if "sample_stats" in idata.children else {}
    statistics = {_ARVIZ_NAMES.get(k, k): x for k, x in statistics.items() if x.ndim == 1} | {
        "lp": logp
    }
    draws, divergences = tidy(posterior, draws), int(np.sum(statistics.get("diverging", 0)))
    diagnosis = judge(posterior, draws, logp, len(chains), divergences / len(logp))
    report = {"draws": length, "thinning": 1, "divergences": divergences}
    report |= verdict(posterior, draws, len(chains), diagnosis)
    return as_tree(posterior, draws, len(chains), statistics), report


def _free_variables(posterior: Posterior, density: Density, group: xr.Dataset) -> xr.Dataset:
    model = density.model
    for name in density.slices:
        dims = model.named_vars_to_dims.get(name, ())
        sizes = {dim: len(model.coords[dim]) for dim in dims}
        if name not in group or set(group[name].dims) != {"chain", "draw", *dims}:
            raise ValueError(f"`idata` lacks draws of `{name}` by {list(dims)}. {_REMEDY}")
        if any(group.sizes[dim] != size for dim, size in sizes.items()):
            raise ValueError(f"`{name}` must have the sizes {sizes} in `idata`. {_REMEDY}")
    ours = {*model.named_vars, *(x.name for x in model.value_vars)}
    if others := sorted(map(str, set(group.data_vars) - ours)):
        raise ValueError(f"`idata` has draws of {others}, which this model lacks. {_REMEDY}")
    labels = {dim: x for dim, x in posterior.labels.items() if dim in group.dims}
    for dim, wanted in labels.items():
        if set(group[dim].values.tolist()) != set(wanted):
            raise ValueError(f"`idata` has other labels along `{dim}` than this model. {_REMEDY}")
    free = group.sel(labels)[list(density.slices)]
    return free.transpose("chain", "draw", TIME, ..., "dim", missing_dims="ignore")


def _check_observations(posterior: Posterior, idata: xr.DataTree) -> None:
    given = idata["observed_data"] if "observed_data" in idata.children else {}
    for name, likelihood in zip(posterior.observed_names, posterior.likelihoods, strict=True):
        if name in given and not np.array_equal(
            given[name], likelihood.design.response(likelihood.network.observed_dyads())
        ):
            raise ValueError(f"`idata` was fitted to other ties than this model's. {_REMEDY}")


def _check_support(given: Values, recovered: Values, logp: np.ndarray) -> None:
    """A value that the model excludes does not survive the trip through its transform."""
    for name, x in given.items():
        if not np.allclose(recovered[name], x, rtol=1e-4, atol=1e-4 * np.nanmax(np.abs(x))):
            raise ValueError(f"`idata` has values of `{name}` that this model excludes. {_REMEDY}")
    if not np.isfinite(logp).all():
        raise ValueError(f"`idata` has draws whose density is zero under this model. {_REMEDY}")
