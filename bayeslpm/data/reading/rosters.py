"""Which nodes are present at each time or in each layer, and what their attributes are there."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayeslpm.data.network import Network
from bayeslpm.data.networks import Networks
from bayeslpm.data.reading.keys import typed_keys
from bayeslpm.data.reading.options import Choice, find_column, plain
from bayeslpm.runtime.limits import require_memory


class Roster(NamedTuple):
    """What one source says of the nodes under one key. Arrays hold the numbers of nodes."""

    key: Hashable
    listed: np.ndarray
    attributes: pd.DataFrame | None
    left_out: np.ndarray


def key_column(table: pd.DataFrame | None, by: Choice, kind: str) -> Hashable:
    """The column that gives the time or layer of a node table's rows, if a node has several."""
    if table is None or table.index.is_unique:
        return None
    return find_column(table.columns, [plain(by), kind, "wave"])


def from_long_table(table: pd.DataFrame, column: Hashable, frame: Networks) -> list[Roster]:
    """Rows under a key that no network has are not used."""
    nodes, when = next(iter(frame.values())), typed_keys(table[column].tolist(), frame.kind)
    numbers = {key: frame.number(key) for key in set(when) if key in frame}
    numbered, rosters = np.array([numbers.get(key, -1) for key in when]), []
    for number, key in enumerate(frame):
        rows = table[numbered == number].drop(columns=column)
        if not (len(rows) and rows.index.is_unique):
            raise ValueError(f"`nodes` needs one row for each node that is present at {key!r}.")
        listed = nodes.locate(rows.index)
        rosters.append(Roster(key, listed, rows, np.setdiff1d(np.arange(nodes.n_nodes), listed)))
    return rosters


def by_key(frame: Networks, rosters: Iterable[Roster]) -> tuple[list[pd.DataFrame], np.ndarray]:
    """Each network's attributes, and which nodes are absent from it."""
    common, absent = (
        next(iter(frame.values())).attributes.reset_index(drop=True),
        frame.absent.copy(),
    )
    tables = [common.assign(**_numbered_columns(common, frame.names, x)) for x in frame.names]
    for key, listed, values, left_out in rosters:
        absent[number := frame.number(key), left_out] = True
        if values is not None:
            # An absent node keeps a value from another wave, on which nothing depends.
            shared = common[list(values)]
            own = values.set_axis(listed).combine_first(shared.drop(listed))
            tables[number][list(values)] = own.astype(shared.dtypes, errors="ignore")
    return tables, absent


def _numbered_columns(table: pd.DataFrame, keys: list[str], key: str) -> dict[str, pd.Series]:
    """Where every key has a column such as `age_2`, that of this key, as `age`."""
    names, found = {str(x): x for x in table}, {}
    for name in (x for x in names if x.endswith(key)):
        stem = name.removesuffix(key)
        short = stem.rstrip("_. ")
        if short and short not in names and all(stem + x in names for x in keys):
            found[short] = table[names[name]]
    return found


def without(network: Network, absent: np.ndarray, key: Hashable) -> Network:
    """With every pair of the `absent` nodes missing."""
    if (tied := absent & (network.degrees > 0)).any():
        node = network.nodes[tied.argmax()]
        raise ValueError(f"{node!r} has ties at {key!r}, where it is absent. Correct either.")
    size = 60 * absent.sum() * network.n_nodes
    require_memory(size, "Marking absent nodes' pairs", "Leave out nodes that are seldom present.")
    pairs = [network.dyads_of(node) for node in np.flatnonzero(absent).tolist()]
    return network.hide(np.concatenate([network.missing, *pairs]))
