"""Draws, aligned and relabelled, as the DataTree that ArviZ reads."""

import numpy as np
import xarray as xr

from bayeslpm.alignment import Motion, align_draws
from bayeslpm.inference.labels import BY_CLUSTER, relabel
from bayeslpm.inference.posterior import Posterior, node_coordinate
from bayeslpm.likelihood.formula import coefficient_name
from bayeslpm.positions import Mixture
from bayeslpm.priors import Values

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
    """The variables that users see, from the model's (draw, ...) values; clusters relabelled."""
    hidden = {"unit_position", *posterior.fixed}
    hidden |= set(map(coefficient_name, range(len(posterior.likelihood.coefficients))))
    shown = {name: x for name, x in draws.items() if name not in hidden}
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


def watched_scalars(posterior: Posterior, draws: Values) -> dict[str, np.ndarray]:
    """Each free scalar's (chain, draw) values. Clusters are sorted, which ignores their labels."""
    watched = {name: x for name, x in draws.items() if x.ndim == 2}
    for k, name in enumerate(posterior.likelihood.coefficients):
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
        draws |= {x: motion(draws[x]) for x in ("position", "cluster_mean") if x in draws}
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
