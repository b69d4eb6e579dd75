"""Draws, aligned and relabelled, as the DataTree that ArviZ reads; and the verdict on them."""

import json
from typing import Any

import numpy as np
import xarray as xr

from bayeslpm.components import Role
from bayeslpm.inference.diagnostics import Diagnosis, diagnose
from bayeslpm.inference.posterior import Posterior
from bayeslpm.priors import Values
from bayeslpm.runtime.limits import require_count
from bayeslpm.spaces.alignment import Motion

_MOTION_DIMS = {"matrix": ("model_dim", "dim"), "shift": ("dim",)}


def tidy(posterior: Posterior, draws: Values) -> dict[str, np.ndarray]:
    """The model's (draw, ...) values, relabelled. Vectors of likelihoods come after the rest."""
    last = {x.name for x in posterior.likelihood.blocks if x.dims}
    shown = dict(sorted(draws.items(), key=lambda item: item[0] in last))
    relabelled = posterior.law.relabel(with_fixed(posterior, shown))
    return shown | {name: x for name, x in relabelled.items() if name in shown}


def with_fixed(posterior: Posterior, draws: Values) -> dict[str, np.ndarray]:
    """`draws`, with each fixed parameter repeated beside them."""
    count = len(draws[posterior.law.name])
    fixed = {name: np.broadcast_to(x, (count, *x.shape)) for name, x in posterior.fixed.items()}
    return fixed | dict(draws)


def by_chain(draws: Values, chains: int) -> dict[str, np.ndarray]:
    return {name: x.reshape(chains, len(x) // chains, *x.shape[1:]) for name, x in draws.items()}


def by_site(position: np.ndarray, leading: int = 1) -> np.ndarray:
    """Positions with one axis, after the `leading` ones, for every node at every time."""
    count = int(np.prod(position.shape[leading:-1]))
    return position.reshape(*position.shape[:leading], count, position.shape[-1])


def stacked(group: xr.DataTree | xr.Dataset, at_most: int | None = None) -> dict[str, np.ndarray]:
    """Each variable as (draw, ...), over evenly spaced draws of all chains."""
    count = group.sizes["chain"] * group.sizes["draw"]
    chosen: Any = slice(None)
    if at_most is not None and require_count("draws", at_most) < count:
        chosen = np.linspace(0, count - 1, at_most).astype(int)
    return {
        name: x.values.reshape(count, *x.shape[2:])[chosen] for name, x in group.data_vars.items()
    }


def unaligned(posterior: Posterior, draws: Values, alignment: Values) -> dict[str, np.ndarray]:
    """`draws` in the frame of the position law."""
    motion = Motion(**alignment)
    return {name: motion.undo(x) if posterior.block(name).moves else x for name, x in draws.items()}


def longest_block(lengths: list[int]) -> tuple[list[int], int]:
    """The chains, and the length to cut them to, that keep most draws. More chains win a tie."""
    length = max(sorted(lengths), key=lambda x: x * sum(other >= x for other in lengths))
    return [k for k, x in enumerate(lengths) if x >= length], length


def judge(
    posterior: Posterior, draws: Values, logp: np.ndarray, chains: int, divergent_share: float
) -> Diagnosis:
    """The verdict on every variable. `draws` are tidy, and run through each chain in turn."""
    position = by_site(by_chain(draws, chains)[posterior.law.name], 2)
    described = posterior.sites, position, posterior.space, logp.reshape(chains, -1)
    return diagnose(*described, *invariants(posterior, draws, chains), divergent_share)


def invariants(posterior: Posterior, draws: Values, chains: int) -> tuple[Values, Values]:
    """What no motion and no relabelling changes, beside the positions: scalars, and vectors."""
    chained, space, labels = by_chain(draws, chains), posterior.space, posterior.labels
    del chained[posterior.law.name]
    scalars, local = dict[str, np.ndarray](), dict[str, np.ndarray]()
    for name, x in chained.items():
        block = posterior.block(name)
        if block.role is Role.NODE:
            local[f"{name} effects"] = x
        elif block.moves:
            first, second = np.triu_indices(x.shape[2], 1)
            local[f"{space.separation_name}s within {name}"] = np.sort(
                space.separation(x[:, :, first], x[:, :, second])
            )
        elif block.part_of:
            continue
        elif x.ndim == 2:
            scalars[name] = x
        elif block.spare:
            local[f"ranked values of {name}"] = np.sort(x)
        elif block.switches:
            scalars |= {
                f"{name} (rank {k + 1})": y for k, y in enumerate(np.sort(x).transpose(2, 0, 1))
            }
        else:
            entries = labels.get(block.dims[0], range(x.shape[2]))
            scalars |= {f"{name}[{entry}]": x[..., k] for k, entry in enumerate(entries)}
    return {name: x for name, x in scalars.items() if np.ptp(x) > 0}, local


def as_json(report: Any) -> str:
    """Strict JSON, which has null for any number that is not finite."""
    return json.dumps(json.loads(json.dumps(report), parse_constant=lambda _: None))


def as_tree(posterior: Posterior, draws: Values, chains: int, statistics: Values) -> xr.DataTree:
    """`alignment` holds the motion that took each draw from the model's frame."""
    position, dim, labels = draws[posterior.law.name], posterior.space.dim, posterior.labels
    motion = Motion(np.eye(dim)[None], np.zeros((1, dim)))
    if len(position) > 1:
        motion = posterior.space.align(by_site(position))
        draws = {name: motion(x) if posterior.block(name).moves else x for name, x in draws.items()}

    def group(variables: Values, dims: dict[str, tuple[str, ...]]) -> xr.Dataset:
        named = {
            name: (("chain", "draw", *dims.get(name, ())[: x.ndim - 2]), x)
            for name, x in by_chain(variables, chains).items()
        }
        data = xr.Dataset(named, attrs={"inference_library": "bayeslpm"})
        return data.assign_coords({d: labels.get(d, np.arange(n)) for d, n in data.sizes.items()})

    groups = {
        "posterior": group(draws, {name: block.dims for name, block in posterior.blocks.items()}),
        "alignment": group(vars(motion), _MOTION_DIMS),
    }
    return xr.DataTree.from_dict(
        groups | ({"sample_stats": group(statistics, {})} if statistics else {})
    )
