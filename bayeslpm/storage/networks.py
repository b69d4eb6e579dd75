"""Networks as groups of a DataTree."""

import json
from typing import Any

import numpy as np
import xarray as xr

from bayeslpm.data.network import Network
from bayeslpm.data.networks import Networks
from bayeslpm.storage.codec import decode, decode_table, encode, encode_table


def as_groups(data: Network | Networks, model: Any) -> dict[str, xr.Dataset]:
    """`network` is the first, and describes the `model`. Any others are `network_1` and so on."""
    networks = list(data.values()) if isinstance(data, Networks) else [data]
    shared = {"nodes": encode(list(networks[0].nodes)), "model": model}
    if isinstance(data, Networks):
        shared["several"] = encode([data.kind, list(data), np.argwhere(data.absent), data.notes])
    return {_name(k): _as_group(network, {} if k else shared) for k, network in enumerate(networks)}


def _name(number: int) -> str:
    return f"network_{number}" if number else "network"


def _as_group(network: Network, description: dict[str, Any]) -> xr.Dataset:
    description = description | {
        "directed": network.directed,
        "attributes": encode_table(network.attributes),
        "notes": network.notes,
    }
    side = np.zeros(0, np.int8) if network.side is None else network.side.astype(np.int8)
    arrays = {
        "edges": (("edge", "end"), network.edges),
        "weights": ("edge", network.weights),
        "missing": (("missing_pair", "end"), network.missing),
        "side": ("member", side),
    }
    return xr.Dataset(arrays, attrs={"description": json.dumps(description, allow_nan=False)})


def from_groups(tree: xr.DataTree) -> tuple[Network | Networks, Any, list[str]]:
    """The data, the model's description, and the groups that held them."""
    shared = json.loads(tree["network"].attrs["description"])
    nodes = tuple(decode(shared["nodes"]))
    if tree["posterior"].sizes["node"] != len(nodes):
        raise IndexError("the network does not match the draws")
    if "several" not in shared:
        return _from_group(tree["network"], nodes), shared["model"], ["network"]
    kind, keys, gone, notes = decode(shared["several"])
    names, absent = list(map(_name, range(len(keys)))), np.zeros((len(keys), len(nodes)), bool)
    absent[*gone.reshape(-1, 2).astype(int).T] = True
    networks = {key: _from_group(tree[x], nodes) for key, x in zip(keys, names, strict=True)}
    return Networks(kind, networks, absent, notes), shared["model"], names


def _from_group(stored: xr.DataTree, nodes: tuple) -> Network:
    description = json.loads(stored.attrs["description"])
    network = Network(
        nodes,
        stored["edges"].values.astype(np.int32),
        stored["weights"].values,
        description["directed"],
        stored["missing"].values.astype(np.int32),
        stored["side"].values.astype(bool) if stored["side"].size else None,
        decode_table(description["attributes"]),
        tuple(description["notes"]),
    )
    # The compiled loops trust their indices.
    ends = np.concatenate([network.edges, network.missing])
    if ((ends < 0) | (ends >= len(nodes))).any() or not network.is_dyad(ends).all():
        raise IndexError("the ties do not match the nodes")
    return network
