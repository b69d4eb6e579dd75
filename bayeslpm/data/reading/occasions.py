"""Ties that each have a time or a layer: gathered from their sources, and then split by it."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeslpm.data.network import Network, listed_rows
from bayeslpm.data.networks import Networks
from bayeslpm.data.reading import rosters
from bayeslpm.data.reading.convert import Selection, framed, require_unique, with_ties
from bayeslpm.data.reading.keys import in_order, typed_keys
from bayeslpm.data.reading.options import Options
from bayeslpm.data.reading.ties import Ties

type Rows = pd.DataFrame | Iterable[tuple[Hashable, ...]] | None


@dataclass(frozen=True)
class Occasions:
    """`ties.occasions` index `keys`, which may repeat. `ordered` has each once.

    If several sources were joined, `parts` has each, with its labels' numbers among all.
    """

    kind: str
    ties: Ties
    keys: list[Hashable]
    ordered: list[Hashable]
    parts: dict[Hashable, tuple[np.ndarray, Ties]] = field(default_factory=dict)

    @classmethod
    def of_column(cls, kind: str, ties: Ties, order: Sequence[Any] = ()) -> Self:
        """`order` is that of an ordered category."""
        assert ties.occasions is not None
        keys = typed_keys(list(ties.occasions.categories), kind)
        return cls(kind, ties, keys, in_order(typed_keys(order, kind) or keys, kind, bool(order)))

    @classmethod
    def of_parts(cls, kind: str, names: Sequence[Any], sources: Sequence[Ties]) -> Self:
        """If any source is directed, all are."""
        ordered = in_order(keys := typed_keys(names, kind), kind, True)
        if len(ordered) < len(keys):
            raise ValueError(f"Two of the keys {list(names)} are the same {kind}; rename one.")
        for source in sources:
            require_unique(source.labels)
        numbers: dict[Hashable, int] = {}
        parts = [
            (np.array([numbers.setdefault(y, len(numbers)) for y in x.labels], np.int32), x)
            for x in sources
        ]
        tables = [x.attributes.set_axis(own) for own, x in parts if x.attributes is not None]
        stated = {x.directed for x in sources}
        codes = np.repeat(np.arange(len(parts)), [len(x.pairs) for x in sources])
        ties = Ties(
            list(numbers),
            np.concatenate([own[x.pairs] for own, x in parts]),
            np.concatenate([x.weights for x in sources]),
            True if True in stated else None if None in stated else False,
            pd.concat(tables).groupby(level=0).last().reindex(range(len(numbers)))
            if tables
            else None,
            [note for x in sources for note in x.notes],
            occasions=pd.Categorical.from_codes(codes, pd.RangeIndex(len(parts))),
        )
        return cls(kind, ties, keys, ordered, dict(zip(keys, parts, strict=True)))

    def split(
        self,
        table: pd.DataFrame | None,
        missing: Rows,
        absent: Rows,
        bipartite: Selection | bool,
        order: Selection,
        options: Options,
        typed: bool,
    ) -> Networks:
        """As `convert.assemble` does for one network."""
        column, once = rosters.key_column(table, options.by, self.kind), table
        if table is not None and column is not None:
            once = table[~table.index.duplicated("last")].drop(columns=column)
        nodes = framed(self.ties, once, bipartite, order, options, typed)
        nobody = np.zeros((len(self.ordered), nodes.n_nodes), bool)
        frame = Networks(self.kind, dict.fromkeys(self.ordered, nodes), nobody)
        stated = self._rosters(nodes, [] if table is None else list(table))
        if table is not None and column is not None:
            stated += rosters.from_long_table(table, column, frame)
        attributes, gone = rosters.by_key(frame, stated)
        notes = list(self.ties.notes)
        if absent is not None:
            gone = nobody.copy()
            for node, key in listed_rows(absent, ("node", "key"), "rows in `absent`"):
                gone[frame.number(key), nodes.locate([node])] = True
        elif gone.any():
            notes.append(
                f"{gone.any(axis=0).sum():,} nodes are not listed in every {frame.noun}, and their "
                "pairs there are missing. If they were present without ties, pass absent=[]."
            )
        hidden: list[list[Any]] = [[] for _ in frame]
        for source, target, key in listed_rows(
            missing, ("source", "target", "key"), "rows in `missing`"
        ):
            hidden[frame.number(key)].append((source, target))
        if options.directed is None:
            options = replace(options, directed=self.ties.directed)
        networks = []
        for k, (name, ties) in enumerate(zip(frame.names, self._apart(), strict=True)):
            network = with_ties(replace(nodes, _attributes=attributes[k]), ties, hidden[k], options)
            notes += [x if "`directed`" in x else f"{name}: {x}" for x in network.notes]
            networks.append(rosters.without(network, gone[k], self.ordered[k]))
        return replace(frame.with_networks(networks), absent=gone, notes=(*dict.fromkeys(notes),))

    def _rosters(self, nodes: Network, overridden: list[Hashable]) -> list[rosters.Roster]:
        """A node that no source lists came from the node table, and is an isolate throughout."""
        everyone, found = nodes.locate(self.ties.labels), []
        for key, (own, ties) in self.parts.items():
            values = ties.attributes
            values = None if values is None else values.drop(columns=overridden, errors="ignore")
            left_out = np.setdiff1d(everyone, everyone[own]) if ties.lists_nodes else own[:0]
            found.append(rosters.Roster(key, everyone[own], values, left_out))
        return found

    def _apart(self) -> list[Ties]:
        ties = self.ties
        assert ties.occasions is not None
        numbers = np.array(list(map(self.ordered.index, self.keys)))[ties.occasions.codes]
        ends = np.bincount(numbers, minlength=len(self.ordered)).cumsum()
        groups = np.split(np.argsort(numbers, kind="stable"), ends[:-1])
        sources = [self.parts[key][1] if self.parts else ties for key in self.ordered]
        return [
            Ties(ties.labels, ties.pairs[rows], ties.weights[rows], source.directed)
            for rows, source in zip(groups, sources, strict=True)
        ]
