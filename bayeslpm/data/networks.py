"""Several networks on one list of nodes: waves in time, or layers."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from datetime import date
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeslpm.data.network import Network, pairs_from_keys

TIME, LAYER = "time", "layer"
MAX_NETWORKS = 200  # Each has its own intercept, and the sampler whitens those together.


@dataclass(frozen=True, eq=False, repr=False)
class Member(Network):
    """A network that knows its `number` and `key` among several, and the wave `before` it."""

    number: int = 0
    key: Hashable = None
    before: Network | None = None

    @classmethod
    def of(cls, network: Network, number: int, key: Hashable, before: Network | None) -> Self:
        return cls(
            **{x.name: getattr(network, x.name) for x in fields(Network)},
            number=number,
            key=key,
            before=before,
        )


@dataclass(frozen=True, eq=False, repr=False)
class _Stacked(Network):
    """No dyad joins one part to another."""

    dyads_within: int = 0

    @property
    def n_dyads(self) -> int:
        return self.dyads_within


def stacked(parts: Sequence[Network]) -> Network:
    """The `parts` side by side, with a node for each (key, label)."""
    if len(parts) == 1:
        return parts[0]
    first, keys = parts[0], [getattr(x, "key", k) for k, x in enumerate(parts)]
    edges, missing = (
        np.concatenate([getattr(x, name) + k * first.n_nodes for k, x in enumerate(parts)])
        for name in ("edges", "missing")
    )
    return _Stacked(
        tuple((key, label) for key in keys for label in first.nodes),
        edges,
        np.concatenate([x.weights for x in parts]),
        first.directed,
        missing,
        None if first.side is None else np.tile(first.side, len(parts)),
        pd.concat([x.attributes for x in parts], ignore_index=True),
        dyads_within=sum(x.n_dyads for x in parts),
    )


def pooled(parts: Sequence[Network]) -> Network:
    """Weights are added. A pair is missing if no part has it, and attributes are the last's."""
    last = parts[-1]
    keys, groups = np.unique(
        last.keys(np.concatenate([x.edges for x in parts])), return_inverse=True
    )
    totals = np.bincount(groups, np.concatenate([x.weights for x in parts]), len(keys))
    gaps, counts = np.unique(
        last.keys(np.concatenate([x.missing for x in parts])), return_counts=True
    )
    return Network(
        last.nodes,
        pairs_from_keys(keys[totals != 0], last.n_nodes),
        totals[totals != 0].astype(float),
        last.directed,
        pairs_from_keys(gaps[counts == len(parts)], last.n_nodes),
        last.side,
        last.attributes,
    )


def key_name(key: Hashable) -> str:
    return str(key).removesuffix(" 00:00:00")


def moment(key: Any) -> float | None:
    """A number as it is, and a date in days. Any other key has none."""
    if isinstance(key, pd.Period):
        key = key.start_time
    if isinstance(key, date | np.datetime64):
        return pd.Timestamp(key).timestamp() / 86_400
    return float(key) if isinstance(key, Real) else None


@dataclass(frozen=True, eq=False, repr=False)
class Networks(Mapping[Hashable, Network]):
    """A `Network` for each time or layer, all on the same nodes. Make one with `as_networks`.

    >>> waves = lpm.as_networks({2020: nx.path_graph(4), 2022: nx.cycle_graph(4)}, time=True)
    >>> list(waves), waves[2022].n_edges
    ([2020, 2022], 4)

    Attributes
    ----------
    kind : "time" or "layer". Waves are in order of time.
    absent : As (network, node), whether a node is absent, so that all its pairs there are missing.
    notes : What was merged, dropped or assumed while reading the data.
    """

    kind: str
    _networks: dict[Hashable, Network]
    absent: np.ndarray
    notes: tuple[str, ...] = ()

    def __getitem__(self, key: Hashable) -> Network:
        return self._networks[self.as_key(key)]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._networks)

    def __len__(self) -> int:
        return len(self._networks)

    def as_key(self, given: Any) -> Hashable:
        """`given` as the keys are written: "2020-03-01" may stand for a date, and "3" for 3."""
        if given in self._networks:
            return given
        if str(given) in self.names:
            return list(self)[self.names.index(str(given))]
        if isinstance(next(iter(self)), pd.Timestamp) and isinstance(
            given, str | date | np.datetime64
        ):
            with suppress(ValueError):
                return pd.Timestamp(given)
        return given

    def number(self, key: Any) -> int:
        """The place of a time or a layer, from 0."""
        if key not in self:
            raise ValueError(
                f"{key!r} is no {self.kind} of these networks; they have {self.names}."
            )
        return list(self).index(self.as_key(key))

    @cached_property
    def names(self) -> list[str]:
        """The keys as text."""
        return list(map(key_name, self))

    @property
    def noun(self) -> str:
        return "wave" if self.kind == TIME else self.kind

    @property
    def nodes(self) -> tuple[Hashable, ...]:
        return next(iter(self.values())).nodes

    @property
    def times(self) -> np.ndarray:
        """When each wave was. Keys that are neither numbers nor dates are evenly spaced."""
        moments = list(map(moment, self))
        return np.arange(len(self), dtype=float) if None in moments else np.array(moments)

    @cached_property
    def pooled(self) -> Network:
        """One network, with each pair's weights added up."""
        return pooled(list(self.values()))

    def select(self, keys: Iterable[Hashable]) -> Networks:
        """Only these times or layers."""
        numbers, everything = list(dict.fromkeys(map(self.number, keys))), list(self.items())
        if not numbers:
            raise ValueError(f"Select at least one {self.kind} of {list(self)}.")
        numbers = sorted(numbers) if self.kind == TIME else numbers
        chosen = dict(everything[k] for k in numbers)
        return replace(self, _networks=chosen, absent=self.absent[numbers])

    def with_networks(self, networks: Iterable[Network]) -> Networks:
        """Other networks under the same keys."""
        return replace(self, _networks=dict(zip(self, networks, strict=True)), notes=())

    def hide(self, pairs: np.ndarray) -> Networks:
        """The same networks, with the oriented `pairs` unobserved in all of them."""
        return self.with_networks(x.hide(pairs) for x in self.values())

    def summary(self) -> pd.DataFrame:
        """A row for each time or layer: the nodes present, edges, missing pairs and density."""
        rows = [
            (len(self.nodes) - gone.sum(), x.n_edges, len(x.missing), x.density)
            for x, gone in zip(self.values(), self.absent, strict=True)
        ]
        index = pd.Index(list(self), name=self.kind, tupleize_cols=False)
        return pd.DataFrame(rows, index, ["nodes", "edges", "missing pairs", "density"])

    def __repr__(self) -> str:
        first, noun = next(iter(self.values())), self.noun
        head = f"Networks: {len(self)} {noun}{'s' * (len(self) > 1)}, {first.kind}"
        table = self.summary().reset_index().to_string(index=False, float_format="{:.3g}".format)
        return "\n  ".join([f"{head}, {first.n_nodes:,} nodes", *table.splitlines(), *self.notes])
