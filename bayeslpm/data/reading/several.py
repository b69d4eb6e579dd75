"""`as_networks` and `read_networks`: the rules for one network, with a time or a layer to a tie."""

import warnings
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayeslpm.data.network import Network
from bayeslpm.data.networks import LAYER, TIME, Networks
from bayeslpm.data.reading import node_tables, read
from bayeslpm.data.reading.convert import (
    Nodes,
    ReadingNote,
    Selection,
    framed,
    ties_and_nodes,
    with_ties,
)
from bayeslpm.data.reading.keys import in_order, typed_keys
from bayeslpm.data.reading.options import Choice, Options, Undecided, find_column, plain
from bayeslpm.data.reading.ties import Ties
from bayeslpm.runtime.limits import require_memory

type Rows = pd.DataFrame | Iterable[tuple[Hashable, ...]] | None

_OPTIONS = ("directed", "weight", "source", "target", "missing_values", "layout", "decimal")


def as_networks(
    data: Any,
    *,
    time: Choice | bool = None,
    layer: Choice | bool = None,
    nodes: Nodes = None,
    missing: Rows = None,
    absent: Rows = None,
    bipartite: Selection | bool = None,
    order: Selection = None,
    **options: Any,
) -> Networks:
    """Make `Networks` from a table with a column of times or layers, or from several networks.

    Other `options` are those of `as_network`. An attribute changes with time if the graphs say so,
    if `nodes` has a row for each node and time, or if it has columns such as `age_1` and `age_2`.

    >>> table = pd.DataFrame({"source": list("abb"), "target": list("bca"), "wave": [1, 1, 2]})
    >>> list(lpm.as_networks(table, time="wave", directed=True))
    [1, 2]

    Parameters
    ----------
    data : A DataFrame of ties; or a dict, a list or a (network, row, column) array of networks.
    time, layer : One of them: the table's column, or True for the others. Times are numbers or
        dates, and a list's are 0, 1, 2 and so on.
    missing : (source, target, key) rows that were not observed.
    absent : (node, key) rows, where all of that node's pairs are missing. By default, those that
        a graph, a labelled matrix or a node table by time leaves out.

    Returns
    -------
    A mapping from each time or layer to a `Network`.
    """
    if isinstance(data, Networks) and time is None and layer is None:
        time, layer = (data.kind == x or None for x in (TIME, LAYER))
    job = _Job.of(time, layer, bipartite, options, _OPTIONS)
    if isinstance(data, pd.DataFrame) == (job.options.by is None):
        raise ValueError(
            f"`{job.kind}` names a column for a table, and is True for a dict, a list or an array."
        )
    if isinstance(data, pd.DataFrame):
        ties, table = ties_and_nodes(data, nodes, job.options)
        column = data.get(job.options.by)
        if column is not None and column.dtype == "category" and column.cat.ordered:
            job.listed = list(column.cat.remove_unused_categories().cat.categories)
    elif isinstance(data, Mapping | list | tuple) or getattr(data, "ndim", 0) == 3:
        named = dict(data.items() if isinstance(data, Mapping) else enumerate(data))
        if nodes is not None and not isinstance(nodes, pd.DataFrame):
            nodes = list(nodes)
        # Only a matrix needs the labels, and each of them once.
        labels = None if nodes is None else node_tables.from_object(nodes, ()).index.unique()
        ties = job.joined({k: ties_and_nodes(x, labels, job.options)[0] for k, x in named.items()})
        table = None if nodes is None else node_tables.from_object(nodes, ties.labels)
    else:
        raise TypeError(
            f"Expected a DataFrame, a dict, a list or a 3-D array; got {type(data).__name__}. "
            "Use `read_networks` for a file."
        )
    if isinstance(data, Networks) and absent is None:
        absent = [(data.nodes[i], list(data)[k]) for k, i in np.argwhere(data.absent)]
    return job.networks(ties, table, missing, absent, order, isinstance(data, pd.DataFrame))


def read_networks(
    path: read.File,
    *,
    time: Choice | bool = None,
    layer: Choice | bool = None,
    nodes: read.File | Nodes = None,
    missing: Rows = None,
    absent: Rows = None,
    bipartite: Selection | bool = None,
    order: Selection = None,
    encoding: str = "utf-8-sig",
    **options: Any,
) -> Networks:
    """Read a table with a column of times or layers, or a file that holds several networks.

    For the second, such as a DL file, a Pajek project or a workbook with a sheet for each, pass
    `time=True` or `layer=True`. The rest is as in `as_networks` and `read_network`.

    >>> _ = Path("waves.csv").write_text("source,target,year\\na,b,2020\\nb,c,2023\\n")
    >>> list(lpm.read_networks("waves.csv", time="year", directed=False))
    [2020, 2023]
    """
    job = _Job.of(time, layer, bipartite, options, (*_OPTIONS, "header", "separator"))
    try:
        ties = read.read_ties(Path(path), job.options, encoding)
    except Undecided as several:
        if job.options.by is not None or not several.names:
            raise ValueError(f"{several} A column of times or layers needs one table.") from None
        choices = (replace(job.options, network=k) for k in range(len(several.names)))
        parts = [read.read_ties(Path(path), x, encoding) for x in choices]
        named = [x if isinstance(x, int) else _stem(str(x)) for x in several.names]
        ties = job.joined(
            dict(
                zip(
                    named if len(set(named)) == len(named) else range(len(named)),
                    parts,
                    strict=True,
                )
            )
        )
    if ties.occasions is None:
        raise ValueError(f"{Path(path).name} holds one network; name its column in `{job.kind}`.")
    table, numbered = read.label(ties, nodes, job.options, encoding)
    return job.networks(ties, table, missing, absent, order, not numbered)


def _stem(name: str) -> str:
    """A member of an archive, without its folder and its ending."""
    return Path(name).stem if Path(name).suffix[1:].isalpha() else name


@dataclass
class _Job:
    """`listed` has the keys in the source's own order, and `parts` what each said of its nodes."""

    kind: str
    options: Options
    bipartite: Selection | bool
    listed: list[Any] | None = None
    parts: list[tuple[np.ndarray, Ties]] | None = None

    @classmethod
    def of(
        cls, time: Any, layer: Any, bipartite: Any, given: dict[str, Any], known: tuple[str, ...]
    ) -> "_Job":
        chosen = {
            k: x for k, x in ((TIME, time), (LAYER, layer)) if x is not None and x is not False
        }
        if len(chosen) != 1:
            raise ValueError("Give one of `time` and `layer`: a table's column, or True.")
        if unknown := given.keys() - set(known):
            raise TypeError(f"There is no option {unknown.pop()!r}; the others are {known}.")
        ((kind, by),) = chosen.items()
        by = None if by is True else by
        return cls(kind, Options(**given, two_mode=bipartite is True, by=by), bipartite)

    def joined(self, parts: dict[Hashable, Ties]) -> Ties:
        """One list of ties on all of the labels. If any network is directed, all are."""
        self.listed, self.parts, numbers = list(parts), [], dict[Hashable, int]()
        in_order(self.listed, LAYER, True)
        directed = any(x.directed for x in parts.values())
        pairs, weights, notes, tables = [], [], [], []
        for ties in parts.values():
            if len(set(ties.labels)) < len(ties.labels):
                raise ValueError("A label names more than one node; make labels unique.")
            own = np.array([numbers.setdefault(x, len(numbers)) for x in ties.labels], np.int32)
            self.parts.append((own, ties))
            pairs.append(own[ties.pairs])
            weights.append(ties.weights)
            notes += ties.notes
            tables += [] if ties.attributes is None else [ties.attributes.set_axis(own)]
        codes = np.repeat(np.arange(len(parts)), list(map(len, pairs)))
        attributes = pd.concat(tables).groupby(level=0).last() if tables else None
        stated = {x.directed for x in parts.values()}
        return Ties(
            list(numbers),
            np.concatenate(pairs),
            np.concatenate(weights),
            True if directed else None if None in stated else False,
            None if attributes is None else attributes.reindex(range(len(numbers))),
            list(dict.fromkeys(notes)),
            occasions=pd.Categorical.from_codes(codes, pd.RangeIndex(len(parts))),
        )

    def networks(
        self,
        ties: Ties,
        table: pd.DataFrame | None,
        missing: Rows,
        absent: Rows,
        order: Selection,
        typed: bool,
    ) -> Networks:
        assert ties.occasions is not None
        written = self.listed if self.parts and self.listed else list(ties.occasions.categories)
        keys = typed_keys(written, self.kind)
        ordered = in_order(
            typed_keys(self.listed or written, self.kind), self.kind, bool(self.listed)
        )
        if self.parts and len(ordered) < len(keys):
            raise ValueError(f"Two of the keys {written} are the same {self.kind}; rename one.")
        column = self._column_of(table)
        once = table if table is None or column is None else table.drop(columns=column)
        once = once if once is None or column is None else once[~once.index.duplicated("last")]
        frame = framed(ties, once, self.bipartite, order, self.options, typed)
        shape = len(ordered), frame.n_nodes
        empty = Networks(self.kind, dict.fromkeys(ordered, frame), np.zeros(shape, bool))
        attributes, gone = self._by_occasion(empty, ties, keys, table, column)
        if absent is not None:
            gone[:] = False
            for node, key in _rows(absent, "absent", 2):
                gone[empty.number(key), frame.locate([node])] = True
        hidden: list[list[Any]] = [[] for _ in ordered]
        for source, target, key in _rows(missing, "missing", 3):
            hidden[empty.number(key)].append((source, target))
        numbers = np.array(list(map(ordered.index, keys)))[ties.occasions.codes]
        by_number = np.argsort(numbers, kind="stable")
        networks, notes = [], list(ties.notes)
        for k, rows in enumerate(
            np.split(by_number, np.bincount(numbers, minlength=shape[0]).cumsum()[:-1])
        ):
            stated = self.parts[keys.index(ordered[k])][1].directed if self.parts else ties.directed
            own = Ties(ties.labels, ties.pairs[rows], ties.weights[rows], stated)
            options = (
                replace(self.options, directed=ties.directed)
                if self.options.directed is None
                else self.options
            )
            network = with_ties(replace(frame, _attributes=attributes[k]), own, hidden[k], options)
            notes += [x if "`directed`" in x else f"{ordered[k]}: {x}" for x in network.notes]
            networks.append(_without(network, gone[k], ordered[k]))
        if absent is None and gone.any():
            notes.append(
                f"{gone.any(axis=0).sum():,} nodes are not listed in every {self.kind}, and their "
                "pairs there are missing. If they were present without ties, pass absent=[]."
            )
        if notes := list(dict.fromkeys(notes)):
            warnings.warn(" ".join(notes), ReadingNote, stacklevel=3)
        return replace(empty.with_networks(networks), absent=gone, notes=tuple(notes))

    def _column_of(self, table: pd.DataFrame | None) -> Hashable:
        """The one that gives the time or layer of a node table's rows, if a node has several."""
        if table is None or table.index.is_unique:
            return None
        return find_column(table.columns, [plain(self.options.by), self.kind, "wave"])

    def _by_occasion(
        self,
        empty: Networks,
        ties: Ties,
        keys: list[Hashable],
        table: pd.DataFrame | None,
        column: Hashable,
    ) -> tuple[list[pd.DataFrame], np.ndarray]:
        """Each network's attributes, and which nodes its sources leave out."""
        frame, gone = next(iter(empty.values())), empty.absent.copy()
        common, tables = frame.attributes.reset_index(drop=True), []
        for key in empty:
            tables.append(common.assign(**_varying(common, list(empty), key)))
        given, located = [] if table is None else list(table), frame.locate(ties.labels)
        stated: list[tuple[int, np.ndarray, pd.DataFrame | None, bool]] = []
        for key, (own, part) in zip(keys, self.parts or [], strict=False):
            values = part.attributes
            values = None if values is None else values.drop(columns=given, errors="ignore")
            stated.append((empty.number(key), located[own], values, part.lists_nodes))
        if table is not None and column is not None:
            when = typed_keys(table[column].tolist(), self.kind)
            numbers = np.array([empty.number(x) if x in empty else -1 for x in when])
            for k, key in enumerate(empty):
                rows = table[numbers == k].drop(columns=column)
                if not (len(rows) and rows.index.is_unique):
                    raise ValueError(f"`nodes` needs one row for each node present at {key!r}.")
                stated.append((k, frame.locate(rows.index), rows, True))
        for k, present, values, complete in stated:
            left_out = np.setdiff1d(
                located if table is None or column is None else range(len(common)), present
            )
            gone[k, left_out] |= complete
            if values is not None:
                # An absent node keeps a value from another wave, on which nothing depends.
                own = values.set_axis(present).combine_first(common.drop(present)[list(values)])
                tables[k][list(values)] = own.astype(common[list(values)].dtypes, errors="ignore")
        return tables, gone


def _varying(table: pd.DataFrame, keys: list[Hashable], key: Hashable) -> dict[str, pd.Series]:
    """Where every key has a column such as `age_2`, that of this key, as `age`."""
    names, found = {str(x): x for x in table}, {}
    for name in (x for x in names if x.endswith(str(key))):
        stem = name.removesuffix(str(key))
        short = stem.rstrip("_. ")
        if short and short not in names and all(f"{stem}{x}" in names for x in keys):
            found[short] = table[names[name]]
    return found


def _rows(rows: Rows, option: str, width: int) -> list[tuple[Hashable, ...]]:
    listed = list(
        rows.itertuples(index=False)
        if isinstance(rows, pd.DataFrame)
        else ()
        if rows is None
        else rows
    )
    for row in listed:
        if isinstance(row, str) or not hasattr(row, "__len__") or len(row) != width:
            wanted = "(node, key)" if width == 2 else "(source, target, key)"
            raise ValueError(f"`{option}` takes {wanted} rows; found {row!r}.")
    return listed


def _without(network: Network, gone: np.ndarray, key: Hashable) -> Network:
    """With every pair of the nodes that are `gone` missing."""
    if (tied := gone & (network.degrees > 0)).any():
        node = network.nodes[tied.argmax()]
        raise ValueError(f"{node!r} has ties at {key!r}, where it is absent. Correct either.")
    size = 60 * gone.sum() * network.n_nodes
    require_memory(size, "Marking absent nodes' pairs", "Leave out nodes that are seldom present.")
    pairs = [network.dyads_of(node) for node in np.flatnonzero(gone).tolist()]
    return network.hide(np.concatenate([network.missing, *pairs]))
