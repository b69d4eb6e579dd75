"""Draws, aligned and relabelled, as the DataTree that ArviZ reads."""

import json
from typing import Any

import numpy as np
import xarray as xr

from bayeslpm.alignment import Motion, align_draws
from bayeslpm.inference.diagnostics import Diagnosis, diagnose
from bayeslpm.inference.labels import BY_CLUSTER, relabel
from bayeslpm.inference.posterior import Posterior, node_coordinate
from bayeslpm.likelihood.formula import coefficient_name
from bayeslpm.limits import require_count
from bayeslpm.positions import Mixture
from bayeslpm.priors import Values

_MOVED = ("position", "cluster_mean")
_DIMS = {
    "position": ("node", "dim"),
    "sociality": ("node",),
    "sender": ("node",),
    "receiver": ("node",),
    "coefficient": ("covariate",),
    "cluster_weight": ("cluster",),
    "cluster_variance": ("cluster",),
    "cluster_mean": ("cluster", "dim"),
    "matrix": ("model_dim", "dim"),
    "shift": ("dim",),
}


def tidy(posterior: Posterior, draws: Values) -> dict[str, np.ndarray]:
    """The model's (draw, ...) values, with the coefficients last and the clusters relabelled."""
    shown = dict(sorted(draws.items(), key=lambda item: item[0] == "coefficient"))
    if isinstance(posterior.law, Mixture):
        relabelled = relabel(posterior.law, with_fixed(posterior, shown))
        shown |= {name: x for name, x in relabelled.items() if name in shown}
    return shown


def with_fixed(posterior: Posterior, draws: Values) -> dict[str, np.ndarray]:
    """`draws`, with each fixed parameter repeated beside them."""
    count = len(draws["position"])
    fixed = {name: np.broadcast_to(x, (count, *x.shape)) for name, x in posterior.fixed.items()}
    return fixed | dict(draws)


def by_chain(draws: Values, chains: int) -> dict[str, np.ndarray]:
    return {name: x.reshape(chains, -1, *x.shape[1:]) for name, x in draws.items()}


def stacked(group: xr.DataTree | xr.Dataset, at_most: int | None = None) -> dict[str, np.ndarray]:
    """Each variable as (draw, ...), over evenly spaced draws of all chains."""
    count = group.sizes["chain"] * group.sizes["draw"]
    chosen: Any = slice(None)
    if at_most is not None and require_count("draws", at_most) < count:
        chosen = np.linspace(0, count - 1, at_most).astype(int)
    return {
        name: x.values.reshape(count, *x.shape[2:])[chosen] for name, x in group.data_vars.items()
    }


def unaligned(draws: Values, alignment: Values) -> dict[str, np.ndarray]:
    """`draws` in the frame of the position law."""
    motion = Motion(**alignment)
    return {name: motion.undo(x) if name in _MOVED else x for name, x in draws.items()}


def longest_block(lengths: list[int]) -> tuple[list[int], int]:
    """The chains, and the length to cut them to, that keep most draws. More chains win a tie."""
    length = max(sorted(lengths), key=lambda x: x * sum(other >= x for other in lengths))
    return [k for k, x in enumerate(lengths) if x >= length], length


def judge(
    posterior: Posterior, draws: Values, logp: np.ndarray, chains: int, divergent_share: float
) -> Diagnosis:
    """The verdict on tidy draws, which run through each chain in turn."""
    likelihood, chained = posterior.likelihood, by_chain(draws, chains)
    watched = _watched_scalars(posterior, chained) | {"the log density": logp.reshape(chains, -1)}
    return diagnose(likelihood.network, chained, watched, divergent_share, likelihood.signs)


def as_json(report: Any) -> str:
    """Strict JSON, which has null for any number that is not finite."""
    return json.dumps(json.loads(json.dumps(report), parse_constant=lambda _: None))


def _watched_scalars(posterior: Posterior, draws: Values) -> dict[str, np.ndarray]:
    """Each free scalar's (chain, draw) values. Clusters are sorted, which ignores their labels."""
    watched = {name: x for name, x in draws.items() if x.ndim == 2}
    for k, name in enumerate(posterior.likelihood.coefficients):
        watched.pop(coefficient_name(k), None)
        watched[name] = draws["coefficient"][..., k]
    for name in BY_CLUSTER:
        if name in draws and draws[name].ndim == 3:
            ranked = np.moveaxis(np.sort(draws[name]), -1, 0)
            watched |= {f"{name} (rank {k + 1})": x for k, x in enumerate(ranked)}
    return {name: x for name, x in watched.items() if np.ptp(x) > 0}


def as_tree(posterior: Posterior, draws: Values, chains: int, statistics: Values) -> xr.DataTree:
    """`alignment` holds the motion that took each draw from the model's frame."""
    likelihood, draws = posterior.likelihood, dict(draws)
    count, _, dim = draws["position"].shape
    if count == 1:
        motion = Motion(np.eye(dim)[None], np.zeros((1, dim)))
    else:
        positive, _ = likelihood.link.signature(dim)
        motion = align_draws(draws["position"], likelihood.link.translates, positive)
        draws |= {x: motion(draws[x]) for x in _MOVED if x in draws}
    labels = {"node": node_coordinate(likelihood.network), "covariate": likelihood.covariate_names}

    def group(variables: Values) -> xr.Dataset:
        named = {
            name: (("chain", "draw", *_DIMS.get(name, ())[: x.ndim - 2]), x)
            for name, x in by_chain(variables, chains).items()
        }
        data = xr.Dataset(named, attrs={"inference_library": "bayeslpm"})
        return data.assign_coords({d: labels.get(d, np.arange(n)) for d, n in data.sizes.items()})

    groups = {"posterior": draws, "alignment": vars(motion), "sample_stats": statistics}
    return xr.DataTree.from_dict({name: group(x) for name, x in groups.items() if x})
