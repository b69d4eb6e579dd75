"""A fit as one netCDF file: ArviZ's groups, with the network and the model beside them."""

import io
import json
import warnings
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from bayeslpm.covariates import Dyadic
from bayeslpm.data.network import Network, blank_network
from bayeslpm.families import Binomial
from bayeslpm.fit import Fit
from bayeslpm.likelihood import Likelihood
from bayeslpm.links import Link
from bayeslpm.model import Model
from bayeslpm.priors import Values
from bayeslpm.runtime.limits import require_memory
from bayeslpm.storage import migrations, networks
from bayeslpm.storage.codec import decode, encode, saved_as
from bayeslpm.storage.files import replacing

FORMAT_VERSION = 4


def save(fit: Fit, path: str | PathLike[str]) -> None:
    matrices = dict[str, Any]()

    def kept(item: Any) -> str:
        key, entries = f"matrix_{len(matrices) // 2}", item.entries(fit.network)
        matrices[f"{key}_pairs"] = ((key, "end"), entries.edges)
        matrices[f"{key}_values"] = (key, entries.weights)
        return key

    def outside(item: Any) -> dict[str, Any]:
        if isinstance(link := fit.model.options["link"], Link) and item is link.core:
            probe = encode(_fingerprint(item, fit.model.dim, fit.draws(3)).tolist())
            return {"link": repr(item), "parameters": list(item.parameters), "log_odds": probe}
        if saved_as(item) == "code":
            return {"component": repr(item)}
        if not isinstance(item, Dyadic):
            return {"matrix": kept(item), "trials": True}
        several = isinstance(item.matrix, Mapping) and item.matrix.items()
        return {
            "matrix": encode({k: kept(replace(item, matrix=x)) for k, x in several})
            if several
            else kept(item),
            "name": item.name,
            "prior": encode(item.prior),
            "center": item.center,
        }

    tree = fit.idata.map_over_datasets(xr.Dataset.drop_encoding)  # No packing changes a value.
    tree.attrs = tree.attrs | {"bayeslpm_format": FORMAT_VERSION}
    for name, group in networks.as_groups(
        fit.model.data, encode(fit.model.options, outside)
    ).items():
        tree[name] = group
    tree["dyadic"] = xr.Dataset(matrices)
    tree.attrs["checksums"] = json.dumps(_checksums(tree))
    require_memory(2 * tree.nbytes, "Saving the fit", "Free some memory; the fit is unharmed.")
    # HDF5 crashes the process when one of its writes fails, so it only ever writes to memory.
    tree.to_netcdf(content := io.BytesIO(), engine="h5netcdf")
    with replacing(path) as temporary:
        temporary.write_bytes(content.getvalue())


def _checksums(tree: xr.DataTree) -> dict[str, int]:
    """The CRC-32 of each JSON text, and of each array of numbers as little-endian doubles."""
    sums = {
        "diagnostics": zlib.crc32(tree.attrs["diagnostics"].encode()),
        "description": zlib.crc32(tree["network"].attrs["description"].encode()),
    }
    for name, group in tree.children.items():
        if name.startswith("network_") and "description" in group.attrs:
            sums[name] = zlib.crc32(group.attrs["description"].encode())
        for key, x in group.variables.items():
            if x.dtype.kind in "biuf":
                total = 0
                for part in np.array_split(x.values.ravel(), 1 + x.size // 10**6):
                    doubles = part.astype("<f8")
                    doubles[np.isnan(doubles)] = np.nan  # netCDF does not keep a NaN's bits.
                    total = zlib.crc32(doubles, total)
                sums[f"{name}/{key}"] = total
    return sums


def load(
    path: str | PathLike[str], *, link: Link | None = None, components: Sequence[Any] = ()
) -> Fit:
    """The `Fit` that `Fit.save` wrote. A custom `link` must be passed again, and is checked.

    `components` are any laws, families or terms of your own, as the model was given them.

    >>> lpm.Model(nx.karate_club_graph()).find_map(random_seed=1).save("karate.nc")
    >>> lpm.load("karate.nc").method
    'map'
    """
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        with xr.open_datatree(path, engine="h5netcdf") as opened:
            tree = opened.load()
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise ValueError(
            f"{path} is truncated, damaged or not a netCDF file ({error}). Copy or save it again."
        ) from None
    version = tree.attrs.pop("bayeslpm_format", None)
    if version not in range(1, FORMAT_VERSION + 1):
        cause = (
            "was not written by Fit.save"
            if version is None
            else f"has format {version}: upgrade bayeslpm"
        )
        raise ValueError(f"{path} {cause}.")
    try:
        if version == 1:
            migrations.from_format_1(tree)
        elif wrong := json.loads(tree.attrs.pop("checksums")).items() - _checksums(tree).items():
            raise ValueError(
                f"{path} is damaged: {min(wrong)[0]} fails its checksum. Copy or save it again."
            )
        if version < 3:
            migrations.from_format_2(tree)
        return _rebuild(tree, link, components)
    except (KeyError, IndexError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is damaged ({error!r}). Copy or save it again.") from None


def _rebuild(tree: xr.DataTree, link: Link | None, components: Sequence[Any]) -> Fit:
    (data, described, groups), saved_links = networks.from_groups(tree), []
    network = data if isinstance(data, Network) else next(iter(data.values()))

    def matrix(key: str) -> sparse.csr_array:
        pairs, values = (tree["dyadic"][f"{key}_{x}"].values for x in ("pairs", "values"))
        entries = sparse.csr_array((values, pairs.T), shape=(network.n_nodes,) * 2)
        return entries + entries.T if network.triangular else entries

    def outside(saved: dict[str, Any]) -> Any:
        if wanted := saved.get("component"):
            if wanted not in (given := {repr(x): x for x in components}):
                raise ValueError(f"The fit used {wanted}. Pass it: load(path, components=[...]).")
            return given[wanted]
        if "matrix" in saved:
            if "trials" in saved:
                return Binomial(matrix(saved["matrix"]))
            keys = decode(saved["matrix"])
            return Dyadic(
                matrix(keys) if isinstance(keys, str) else {k: matrix(x) for k, x in keys.items()},
                saved["name"],
                decode(saved["prior"]),
                center=saved["center"],
            )
        custom = link and link.core
        if custom is None or set(custom.parameters) != set(saved["parameters"]):
            raise ValueError(f"The fit used {saved['link']}. Pass that link: load(path, link=...).")
        saved_links.append((custom, saved))
        return custom

    with warnings.catch_warnings(action="ignore"):  # They were given when it was first built.
        model = Model(data, **decode(described, outside))
    migrations.add_coefficient_parts(tree, model.likelihood.regression.parts)
    fit = Fit(model, tree.drop_nodes([*groups, "dyadic"]))
    if link is not None and not saved_links:
        raise ValueError(f"The file holds its own link, {model.link!r}; leave `link` out.")
    for custom, saved in saved_links:
        probe = _fingerprint(custom, model.dim, fit.draws(3))
        if not np.allclose(probe, decode(saved["log_odds"]), rtol=1e-9, atol=1e-12, equal_nan=True):
            raise ValueError(
                f"{custom!r} gives other probabilities than the fit's {saved['link']}."
            )
    return fit


def _fingerprint(link: Link, dim: int, draws: Values) -> np.ndarray:
    """The link's log odds at a spread of distances, under a few of the fit's draws."""
    likelihood, count = Likelihood(blank_network(41), dim, link=link), len(draws["position"])
    line = np.append(0, np.geomspace(0.01, 100, 40))[:, None] * np.ones(dim) + 0.5
    values = {name: draws[name] for name in link.parameters}
    arrays = likelihood.arrays(values | {"position": np.tile(line, (count, 1, 1))})
    return likelihood.pointwise("eta", arrays, likelihood.network.dyads_of(0))
