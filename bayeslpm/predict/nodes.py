"""What the draws say about each node, at each time if nodes move."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeslpm.data.networks import TIME
from bayeslpm.inference.posterior import Posterior
from bayeslpm.inference.results import by_site, stacked
from bayeslpm.inference.several import SeveralPosterior
from bayeslpm.inference.summary import interval
from bayeslpm.priors import Values


def site_index(posterior: Posterior) -> pd.Index:
    """The labels of the nodes or, if they move, of (time, node)."""
    if not isinstance(posterior, SeveralPosterior) or posterior.law.frames == 1:
        return posterior.network.index
    times = pd.Index(list(posterior.networks), name=TIME, tupleize_cols=False)
    return pd.MultiIndex.from_product([times, posterior.network.index])


def position_table(posterior: Posterior, position: np.ndarray) -> pd.DataFrame:
    columns = [f"z{k + 1}" for k in range(posterior.space.dim)]
    return pd.DataFrame(by_site(position, 0), site_index(posterior), columns)


def node_table(
    posterior: Posterior,
    group: xr.DataTree,
    diagnostics: dict[str, Any],
    own_frame: Callable[[], Values],
) -> pd.DataFrame:
    """`Fit.nodes`, from the posterior `group`."""
    draws, sites, frames = stacked(group), posterior.sites, posterior.law.frames
    position = by_site(draws[posterior.law.name])
    table = position_table(posterior, mean := position.mean(axis=0, dtype=float))
    if posterior.space.dim and "node_rhat" in diagnostics:
        table["sd"] = np.sqrt(np.mean(sum((x - mean) ** 2 for x in position), 1) / len(position))
        table["r_hat"] = np.array(diagnostics["node_rhat"], dtype=float)
        table["unstable"] = np.isin(np.arange(len(table)), diagnostics["unstable"])
    table["degree"], table["isolate"] = sites.degrees, sites.degrees == 0
    if isinstance(posterior, SeveralPosterior) and frames > 1 and posterior.networks.absent.any():
        table["absent"] = posterior.networks.absent.ravel()
        table["isolate"] &= ~table["absent"]
    if posterior.network.components.any():
        table["component"] = np.tile(posterior.network.components, frames)
    for name in posterior.likelihood.effects:
        table[name] = np.tile(draws[name].mean(axis=0, dtype=float), frames)
    return table.assign(**posterior.law.node_columns(own_frame))


def movement_table(posterior: Posterior, paths: np.ndarray, ci_prob: float) -> pd.DataFrame:
    """`Fit.movement`, from aligned (draw, time, node, dim) positions."""
    steps = by_site(np.diff(paths, axis=1)).astype(float)
    lengths = np.linalg.norm(steps, axis=-1)
    ends = interval(lengths, ci_prob)
    columns = {"distance": ends.pop("mean")}
    if len(paths) > 1:
        columns |= {"sd": lengths.std(axis=0), **ends}
        columns["net"] = np.linalg.norm(steps.mean(axis=0), axis=-1)
    return pd.DataFrame(columns, site_index(posterior)[paths.shape[2] :])
