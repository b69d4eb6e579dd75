"""From what is known of the nodes to their colours, sizes and names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd

from bayeslpm.plots.style import BLUE, PALE, PALETTE
from bayeslpm.plots.view import View

_ALL_NAMED = 80
_MOST_LEVELS = 10  # Numbers with more values than this get a scale.
MOST_REGIONS = 400  # Among more nodes, colour shows the uncertainty.


@dataclass(frozen=True)
class Colours:
    """Each node's RGBA `values`, with a `key` or a `scale`. `shares` are of the clusters."""

    values: np.ndarray
    title: str = ""
    key: dict[str, Any] = field(default_factory=dict)
    scale: mpl.cm.ScalarMappable | None = None
    shares: np.ndarray | None = None


def by_node(view: View, given: Any, option: str) -> pd.Series:
    """An attribute or a column of `fit.nodes` by name, a mapping by label, or a list in order."""
    network = view.network
    if isinstance(given, Mapping | pd.Series):
        values = pd.Series([given.get(x) for x in network.nodes], name=getattr(given, "name", None))
        if values.isna().all():
            raise ValueError(f"`{option}` has none of the labels, such as {network.nodes[0]!r}.")
        return values
    if isinstance(given, list | np.ndarray | pd.Index):
        if len(given) != network.n_nodes:
            raise ValueError(f"`{option}` has {len(given)} values for {network.n_nodes} nodes.")
        return pd.Series(list(given))
    if given not in (table := {**view.nodes, **network.attributes}):
        raise ValueError(f"`{option}` must be one of {list(table)}; got {given!r}.")
    return table[given].reset_index(drop=True)


def colours(view: View, color: Any) -> Colours:
    """By default: clusters, or else sides, or else the uncertainty of very many nodes."""
    network = view.network
    if color is None and "cluster" in view.nodes:
        shares = view.fit.memberships().to_numpy()
        palette = mpl.colors.to_rgba_array([*PALETTE, *[PALE] * shares.shape[1]])
        key = {str(k): palette[k] for k in np.flatnonzero(shares.max(axis=0) > 0.2)}
        return Colours(palette[shares.argmax(axis=1)], "cluster", key, shares=shares)
    if color is None and (
        network.bipartite or "sd" not in view.nodes or network.n_nodes <= MOST_REGIONS
    ):
        side = np.zeros(network.n_nodes, int) if network.side is None else network.side * 1
        return Colours(mpl.colors.to_rgba_array([BLUE, PALETTE[1]])[side])
    values = by_node(view, "sd" if color is None else color, "color")
    title = "posterior sd" if color is None else "" if values.name is None else str(values.name)
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > _MOST_LEVELS:
        return _on_a_scale(values.to_numpy(float, na_value=np.nan), title)
    levels = values.value_counts(sort=False).loc[lambda x: x > 0].nlargest(len(PALETTE)).index
    ordered = pd.api.types.is_numeric_dtype(levels) or levels.dtype == "category"
    levels = levels.sort_values(key=None if ordered else lambda x: x.map(str))
    codes = np.where(values.isna(), -1, levels.get_indexer(pd.Index(values)) % (len(levels) + 1))
    palette = mpl.colors.to_rgba_array([*PALETTE[: len(levels)], "#555555", PALE])
    names = [f"{x:g}" if isinstance(x, float) else str(x) for x in levels] + ["other", "missing"]
    used = np.unique(codes % len(palette))
    return Colours(palette[codes], title, {names[k]: palette[k] for k in used})


def _on_a_scale(values: np.ndarray, title: str) -> Colours:
    known = values[np.isfinite(values)]
    # A few extremes among many nodes would leave all others one colour.
    low, high = np.quantile(known, [0.01, 0.99] if len(known) > MOST_REGIONS else [0, 1])
    skewed = low > 0 and high > 10 * np.median(known)
    norm = (mpl.colors.LogNorm if skewed else mpl.colors.Normalize)(low, high)
    scale = mpl.cm.ScalarMappable(norm, mpl.colormaps["viridis"].with_extremes(bad=PALE))
    key = {"missing": PALE} if len(known) < len(values) else {}
    return Colours(scale.to_rgba(np.ma.masked_invalid(values)), title, key, scale)


def areas(view: View, size: Any, usual: float) -> tuple[np.ndarray, dict[str, float]]:
    """Each marker's area in square points, and a key. A number is the area of all."""
    n = view.network.n_nodes
    if size is None or (isinstance(size, int | float) and size not in view.network.attribute_names):
        return np.full(n, usual if size is None else float(size)), {}
    values = by_node(view, size, "size")
    if not pd.api.types.is_numeric_dtype(values):
        raise ValueError(f"`size` needs numbers, and has {values.dropna().iloc[0]!r}; use `color`.")
    x = np.ma.masked_invalid(values.to_numpy(float, na_value=np.nan)).filled(np.nan)
    low, high = min(np.nanmin(x), 0), np.nanmax(x)
    largest = max(5 * usual, 60)

    def area(value: Any) -> Any:
        return largest * (0.03 + 0.97 * np.nan_to_num((value - low) / (high - low or 1)))

    ticks = mpl.ticker.MaxNLocator(4).tick_values(np.nanmin(x), high)
    ticks = ticks[(ticks >= np.nanmin(x)) & (ticks <= high)]
    name = "" if values.name is None else f"{values.name} "
    return area(x), {f"{name}{tick:,.10g}": area(tick) for tick in ticks[[0, -1][: len(ticks)]]}


def names(view: View, labels: Any) -> tuple[dict[int, str], bool]:
    """The text of each node to label, hubs first, and whether crowded ones may be left out."""
    network, order = view.network, np.argsort(-view.network.degrees, kind="stable")
    texts: Any = network.nodes
    labels = bool(labels) if isinstance(labels, np.bool_) else labels
    if labels is False:
        return {}, False
    is_list = isinstance(labels, list | tuple | set | np.ndarray | pd.Index)
    if is_list and (len(labels) != network.n_nodes or set(labels) == set(texts)):
        order = network.locate(labels)
    elif labels is not None and labels is not True:
        texts = by_node(view, list(labels) if is_list else labels, "labels")
        order = order[texts.notna().to_numpy()[order]]
    chosen = is_list or labels is True or isinstance(labels, Mapping | pd.Series)
    optional = not chosen and network.n_nodes > _ALL_NAMED
    # Mere numbers say little, and crowd a map.
    numbered = labels is None and network.index.dtype.kind == "i"
    most = 6 * (network.n_nodes <= MOST_REGIONS) if numbered else 300
    return {
        int(k): str(texts[k]) for k in order[view.present[order]][: most if optional else None]
    }, optional
