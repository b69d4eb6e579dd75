"""Drawing the latent positions."""

from collections.abc import Hashable, Mapping
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox

from bayeslpm.data.network import Network
from bayeslpm.fit import Fit
from bayeslpm.plots.style import BLUE, GREY, RED, one_panel, panels, plain

_MOST_EDGES, _MOST_LABELS, _MOST_REGIONS = 20_000, 40, 600
_HALF_MASS_RADIUS = np.sqrt(2 * np.log(2))


def positions(
    fit: Fit,
    *,
    color: Hashable | Mapping[Hashable, Any] | pd.Series | None = None,
    labels: bool | None = None,
    edges: bool = True,
    uncertainty: bool = True,
    dims: tuple[int, int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The nodes at their mean positions, each with the region that holds half of its draws.

    `color` names a node attribute or a column of `fit.nodes`, or gives each node's value; clusters
    are coloured by default. Up to 40 nodes are all labelled, and otherwise only hubs. Past two
    dimensions, the view is the two principal axes, or the coordinates `dims`. Crosses are isolates.

    >>> ax = lpm.plots.positions(lpm.Model(nx.karate_club_graph()).find_map(), color="club")
    """
    fit.require_positions()
    network, ax = fit.network, one_panel(ax, (7, 6))
    draws, names = _view(fit, fit.some_draws()["position"], dims)
    mean = _view(fit, fit.positions.to_numpy()[None], dims)[0][0]
    if fit.model.dim == 1:
        draws[..., 1] = mean[:, 1] = mean[:, 0].argsort().argsort()
    colours = _colours(fit, color, ax)
    if edges:
        _draw_edges(ax, network, mean)
    if uncertainty and not fit.is_point_estimate:
        # Among many nodes, the wide regions of the small components would hide all others.
        kept = np.flatnonzero((network.components == 0) | (network.n_nodes <= _MOST_REGIONS))
        shown = np.random.default_rng(0).permutation(kept)[:_MOST_REGIONS]
        _draw_regions(ax, draws[:, shown], mean[shown], colours[shown], fit.model.dim)
    _draw_nodes(ax, network, mean, colours)
    ax.set(xlabel=names[0], ylabel=names[1], aspect="auto" if fit.model.dim == 1 else "equal")
    if labels is not False:
        _draw_labels(ax, network, mean, everyone=bool(labels) or network.n_nodes <= _MOST_LABELS)
    title = "Point estimate" if fit.is_point_estimate else "Posterior means"
    title += ", tuned for prediction" * fit.is_tuned
    title += ", with 50% regions" * (uncertainty and not fit.is_point_estimate)
    ax.set_title(title + " (not converged)" * (not fit.converged))
    return ax


def chains(fit: Fit, *, ax: Any = None) -> np.ndarray:
    """Each chain's mean positions side by side, with the nodes that they disagree on in red.

    >>> fit = lpm.Model(nx.karate_club_graph()).sample(random_seed=1, progressbar=False)
    >>> len(lpm.plots.chains(fit))
    4
    """
    fit.require_positions()
    if fit.is_point_estimate:
        raise ValueError("A point estimate has no chains; use model.sample().")
    means, _ = _view(fit, fit.idata["posterior"]["position"].values.mean(axis=1, dtype=float), None)
    if fit.model.dim == 1:
        means[..., 1] = means[..., 0].mean(axis=0).argsort().argsort()
    colours = mpl.colors.to_rgba_array(np.where(fit.nodes["unstable"], RED, BLUE).tolist())
    axes = panels(ax, len(means), (3.2, 3.2))
    for number, (panel, mean) in enumerate(zip(axes, means, strict=True)):
        _draw_edges(panel, fit.network, mean)
        _draw_nodes(panel, fit.network, mean, colours, 0.4)
        panel.update_datalim(means.reshape(-1, 2))
        panel.set(title=f"Chain {number}", aspect="auto" if fit.model.dim == 1 else "equal")
    return axes


def _view(
    fit: Fit, draws: np.ndarray, dims: tuple[int, int] | None
) -> tuple[np.ndarray, list[str]]:
    """Two columns to draw, with their names."""
    dim = fit.model.dim
    positive, negative = fit.model.link.signature(dim)
    if dim == 1:
        return draws[..., [0, 0]], ["z1", "rank"]
    if dims is None and dim > 2 and not (positive and negative):
        axes = np.linalg.eigh(np.cov(fit.positions.to_numpy().T))[1][:, :-3:-1]
        return draws @ axes, [f"principal axis {k} of {dim}" for k in (1, 2)]
    dims = dims or (0, positive if positive and negative else 1)
    if len(dims) != 2 or not all(0 <= k < dim for k in dims):
        raise ValueError(f"`dims` must be two coordinates from 0 to {dim - 1}; got {dims}.")
    return draws[..., list(dims)], [f"z{k + 1}" for k in dims]


def _colours(fit: Fit, color: Any, ax: Axes) -> np.ndarray:
    """A colour for each node. It adds the legend or colour bar."""
    network = fit.network
    if isinstance(color, Mapping | pd.Series):
        values = pd.Series([color.get(label) for label in network.nodes])
        if values.isna().all():
            raise ValueError(f"`color` has none of the labels, such as {network.nodes[0]!r}.")
    elif isinstance(color, list | np.ndarray) and len(color) == network.n_nodes:
        values = pd.Series(color)
    else:
        table = {**fit.nodes, **network.attributes}
        if color is None and "cluster" not in table:
            return np.tile(mpl.colors.to_rgba(BLUE), (network.n_nodes, 1))
        if (name := "cluster" if color is None else color) not in table:
            raise ValueError(f"`color` must be one of {list(table)}; got {color!r}.")
        values = table[name]
    title = plain(values.name or "")
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > 10:
        scale = mpl.cm.ScalarMappable(mpl.colors.Normalize(values.min(), values.max()), "viridis")
        ax.figure.colorbar(scale, ax=ax, label=title, shrink=0.7)
        return scale.to_rgba(values.to_numpy(dtype=float))
    text = values.map(str).to_numpy()
    levels = sorted(pd.Series(text).value_counts().index[:9])
    palette = mpl.colormaps["tab10"]([0, 1, 2, 3, 4, 5, 6, 8, 9, 7])
    codes = pd.Index(levels).get_indexer(text)
    shown = [*enumerate(levels), *[(-1, "other")] * bool((codes < 0).any())]
    handles = [Line2D([], [], marker="o", linestyle="", color=palette[k]) for k, _ in shown]
    names = [plain(name) for _, name in shown]
    ax.legend(handles, names, title=title, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return palette[codes]


def _draw_edges(ax: Axes, network: Network, xy: np.ndarray) -> None:
    shown = np.random.default_rng(0).permutation(network.edges)[:_MOST_EDGES]
    alpha = np.clip(5 / np.sqrt(len(shown) + 1), 0.04, 0.5)
    lines = LineCollection(list(xy[shown]), colors=GREY, linewidths=0.6, alpha=alpha, zorder=1)
    lines.set_rasterized(len(shown) > 2000)
    ax.add_collection(lines)


def _draw_nodes(
    ax: Axes, network: Network, xy: np.ndarray, colours: np.ndarray, zoom: float = 1
) -> None:
    size, lone = zoom * np.clip(4000 / len(xy), 0.6, 45), network.degrees == 0
    second = np.zeros(len(xy), dtype=bool) if network.side is None else network.side
    for marker, members in (("s", second & ~lone), ("o", ~second & ~lone), ("x", lone)):
        if members.any():
            options: dict[str, Any] = {
                "linewidths": 0.8 * (marker == "x"),
                "rasterized": len(xy) > 2000,
            }
            ax.scatter(
                xy[members, 0],
                xy[members, 1],
                s=size,
                c=colours[members],
                marker=marker,
                zorder=3,
                **options,
            )


def _draw_regions(
    ax: Axes, draws: np.ndarray, mean: np.ndarray, colours: np.ndarray, dim: int
) -> None:
    if dim == 1:
        low, high = np.quantile(draws[..., 0], [0.25, 0.75], axis=0)
        ax.hlines(mean[:, 1], low, high, colors=colours.tolist(), alpha=0.6)
        return
    centred = draws - draws.mean(axis=0)
    variances, axes = np.linalg.eigh(np.einsum("sni,snj->nij", centred, centred) / len(draws))
    minor, major = 2 * _HALF_MASS_RADIUS * np.sqrt(variances.clip(0)).T
    angles = np.degrees(np.arctan2(axes[:, 1, 1], axes[:, 0, 1]))
    regions = EllipseCollection(
        major, minor, angles, units="xy", offsets=mean, offset_transform=ax.transData
    )
    regions.set(facecolor=colours, edgecolor="none", alpha=0.06, zorder=0)
    ax.add_collection(regions, autolim=False)
    reach = centred.std(axis=0) / 2  # Room for most of a region, without crowding the nodes.
    ax.update_datalim(np.concatenate([mean - reach, mean + reach]))


def _draw_labels(ax: Axes, network: Network, xy: np.ndarray, everyone: bool) -> None:
    """Hubs first, each at the nearest free spot. Crowded ones are left out unless `everyone`."""
    span = np.array(ax.dataLim.size if ax.get_aspect() == "auto" else max(ax.dataLim.size))
    points = xy / (span + 1e-9) * 0.85 * min(ax.bbox.size) * 72 / ax.figure.dpi
    taken = [Bbox.from_bounds(x - 3, y - 3, 6, 6) for x, y in points[: _MOST_LABELS * everyone]]
    turns = np.exp(1j * np.pi * (np.arange(12) + 1.5) / 6)
    spots = np.concatenate([radius * turns for radius in (9, 19, 30)[: 3 if everyone else 1]])
    for node in np.argsort(-network.degrees, kind="stable")[: None if everyone else _MOST_LABELS]:
        text = str(network.nodes[node])
        text = text if len(text) <= 24 else text[:23] + "…"
        width = 5.2 * len(text)
        offsets = np.column_stack([spots.real + np.sign(spots.real) * (width / 2 - 3), spots.imag])
        boxes = [
            Bbox.from_bounds(x - width / 2, y - 4, width, 8) for x, y in points[node] + offsets
        ]
        crowding = [box.count_overlaps(taken[-200:]) for box in boxes]
        best = int(np.argmin(crowding))
        if everyone or (not crowding[0] and len(taken) < 12):
            taken.append(boxes[best].padded(0 if everyone else 10))
            leader = {"arrowstyle": "-", "linewidth": 0.4, "shrinkA": 0, "shrinkB": 2}
            ax.annotate(
                text,
                xy[node],
                offsets[best],
                textcoords="offset points",
                arrowprops=leader if best >= len(turns) else None,
                bbox={
                    "pad": 0.5,
                    "facecolor": "white",
                    "linewidth": 0,
                    "alpha": 0.6 * (not everyone),
                },
                fontsize=8,
                ha="center",
                va="center",
                zorder=4,
                parse_math=False,
            )
