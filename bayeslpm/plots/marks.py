"""Ties, nodes and regions on a map. Each function returns what it adds to the legend."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection, PathCollection
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse, Patch
from matplotlib.path import Path
from matplotlib.transforms import IdentityTransform

from bayeslpm.data.network import Network
from bayeslpm.plots.encoding import MOST_REGIONS, Colours
from bayeslpm.plots.style import BLUE, GREY, PALE, PALETTE, RED
from bayeslpm.plots.view import View

type Key = dict[str, Artist]

MOST_EDGES, _MOST_ARROWS, _MOST_VECTORS = 30_000, 1000, 3000
_OUTLINE: dict[str, Any] = {"color": "black", "linestyle": ":", "linewidth": 0.9}
_CLOUDS = ("black", PALETTE[3], PALETTE[2], RED, PALETTE[6])  # Nodes take the others first.
_COVERED = 0.3  # Regions that cover more of the map than this run together into a fog.


def dot(colour: Any, area: float = 40, marker: str = "o") -> Line2D:
    return Line2D(
        [],
        [],
        marker=marker,
        markersize=area**0.5,
        linestyle="",
        color=colour,
        markeredgewidth=marker == "x",
    )


def draw_ties(ax: Axes, network: Network, xy: np.ndarray) -> Key:
    """Width grows with the value. An arrowhead marks a tie that is not returned alike."""
    edges, weights, key = network.edges, network.weights, dict[str, Artist]()
    if not 0 < len(edges) <= MOST_EDGES:  # A sample of more would show only noise.
        return key
    one_way = network.directed & (network.values_at(edges[:, ::-1]) != weights)
    drawn = one_way | (edges[:, 0] < edges[:, 1]) | (not network.directed)
    edges, weights, one_way = edges[drawn], weights[drawn], one_way[drawn]
    alpha, negative = float(np.clip(6 / np.sqrt(len(edges)), 0.06, 0.55)), weights < 0
    sizes, widths = np.abs(weights), np.full(len(edges), 0.8 if len(edges) < 500 else 0.5)
    if np.ptp(sizes):
        widths *= 0.35 + 2.9 * np.sqrt((sizes - sizes.min()) / np.ptp(sizes))
        for k in (sizes.argmin(), sizes.argmax()):
            key[f"tie of {sizes[k]:,.7g}"] = Line2D([], [], color=GREY, linewidth=widths[k])
    tints = to_rgba_array([GREY, RED], [alpha, min(1.5 * alpha, 1)])[negative * 1]
    for kind, style in ((~negative, "-"), (negative, (0, (3, 2)))):
        if kind.any():
            lines = LineCollection(
                xy[edges[kind]], colors=tints[kind], linewidths=widths[kind], linestyles=style
            )  # type: ignore[arg-type]
            lines.set(zorder=1, rasterized=len(edges) > _MOST_VECTORS)
            ax.add_collection(lines)
    if negative.any():
        key["negative tie"] = Line2D([], [], color=RED, linestyle="--", linewidth=1)
    if 0 < one_way.sum() <= _MOST_ARROWS:
        start, end = xy[edges[one_way].T]
        draw_arrowheads(ax, start, end, 0.62, tints[one_way], 6 if len(edges) < 200 else 4)
        key["one-way tie"] = Line2D([], [], color=GREY, linewidth=0.8, marker=">", markersize=4)
    return key


def draw_arrowheads(
    ax: Axes, start: np.ndarray, end: np.ndarray, along: float, tints: Any, points: float
) -> None:
    """That share of the way `along` each line, and `points` long whatever the scale."""
    steps = end - start
    steps /= np.linalg.norm(steps, axis=1, keepdims=True) + 1e-300
    tips = start + along * (end - start)
    shape = {"headwidth": 4, "headlength": 6, "headaxislength": 5.5, "width": points / 72 / 6}
    sizes = {
        "units": "inches",
        "scale_units": "inches",
        "scale": 1e-4 * 72 / points,
        "angles": "xy",
    }
    ax.quiver(*tips.T, *(1e-4 * steps).T, color=tints, pivot="tip", zorder=2, **shape, **sizes)  # type: ignore[arg-type]


def draw_nodes(ax: Axes, view: View, xy: np.ndarray, colours: Colours, areas: np.ndarray) -> Key:
    """Squares are the second side, and crosses have no tie. Pies show the clusters' shares."""
    network, key, many = view.network, dict[str, Artist](), len(xy) > _MOST_VECTORS
    lone = (network.degrees == 0) & (not many)
    second = np.zeros(len(xy), bool) if network.side is None else network.side
    for marker, members in (("x", lone), ("s", second & ~lone), ("o", ~second & ~lone)):
        if not (members := members & view.present).any():
            continue
        options: dict[str, Any] = {"linewidths": 1.0}
        if marker != "x":
            options = {"edgecolors": "white", "linewidths": 0.5 * (np.median(areas) > 10)}
        sizes = areas[members] * (0.6 if marker == "x" else 1)
        ax.scatter(
            *xy[members].T,
            s=sizes,
            c=colours.values[members],
            marker=marker,
            zorder=3,
            rasterized=many,
            **options,
        )  # type: ignore[misc]
        if marker == "o" and colours.shares is not None and len(xy) <= MOST_REGIONS:
            _draw_pies(ax, xy[members], colours.shares[members], sizes)
    if network.bipartite:
        tints = (GREY, GREY) if colours.key or colours.scale else PALETTE
        key |= {"first side": dot(tints[0]), "second side": dot(tints[1], marker="s")}
    return key | ({"no ties": dot(GREY, 30, "x")} if (lone & view.present).any() else {})


def _draw_pies(ax: Axes, xy: np.ndarray, shares: np.ndarray, areas: np.ndarray) -> None:
    ends = 90 + 360 * np.cumsum(shares, axis=1)
    nodes, clusters = np.nonzero(shares > 0.01)
    angles = zip((ends - 360 * shares)[nodes, clusters], ends[nodes, clusters], strict=True)
    pies = PathCollection(
        [Path.wedge(*x) for x in angles],
        sizes=areas[nodes] / 4.6,
        offsets=xy[nodes],
        offset_transform=ax.transData,
        facecolors=[PALETTE[k] if k < len(PALETTE) else PALE for k in clusters],
        linewidths=0,
        zorder=3.1,
    )
    pies.set_transform(IdentityTransform())
    ax.add_collection(pies, autolim=False)


def draw_regions(ax: Axes, view: View, colours: Colours, mass: float | None) -> Key:
    """Normal ellipses that hold that `mass` of each node's draws: by default, half of them.

    Those are shrunk as far as keeps them legible, and a typical one is drawn at its full size.
    Pieces that no tie holds in place get none, as their draws form a ring around the rest.
    """
    network = view.fit.network
    shown = view.present & (view.network.degrees > 0) & (network.components == 0)
    shown = shown if shown.any() else view.present
    draws, tints = view.draws()[:, shown], colours.values[shown]
    if view.is_line:
        mass = mass or 0.5
        low, high = np.quantile(draws[..., 0], [(1 - mass) / 2, (1 + mass) / 2], axis=0)
        ax.hlines(draws[0, :, 1], low, high, colors=tints.tolist(), alpha=0.6)
        return {f"{mass:.0%} interval": Line2D([], [], color=BLUE, alpha=0.6)}
    means = draws.mean(axis=0)
    covariances = np.einsum("sni,snj->nij", draws - means, draws - means) / len(draws)
    variances, axes = np.linalg.eigh(covariances)
    sds, angles = np.sqrt(variances.clip(0)), np.degrees(np.arctan2(axes[:, 1, 1], axes[:, 0, 1]))
    radius = np.sqrt(-2 * np.log1p(-(mass or 0.5)))
    room = _COVERED * np.ptp(view.points, axis=0).prod() + 1e-300
    crowding = np.pi * radius**2 * sds.prod(axis=1).sum() / room
    shrunk = 1 if mass else int(np.clip(np.ceil(np.sqrt(crowding)), 1, 10))
    minor, major = 2 * radius * sds.T / shrunk
    regions = EllipseCollection(
        major, minor, angles, units="xy", offsets=means, offset_transform=ax.transData
    )
    regions.set(
        facecolor=tints * [1, 1, 1, 0.13],
        edgecolor=tints * [1, 1, 1, 0.35],
        linewidth=0.4,
        zorder=0,
    )
    ax.add_collection(regions, autolim=False)
    reach = radius / shrunk * np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
    ax.update_datalim(np.concatenate([means - reach, means + reach]))
    name = f"{mass or 0.5:.0%} regions" + f",\nat 1/{shrunk} of their size" * (shrunk > 1)
    key: Key = {name: Patch(facecolor=(GREY, 0.2), edgecolor=(GREY, 0.5))}
    if shrunk > 1:
        k, style = np.argsort(major * minor)[len(major) // 2], _OUTLINE
        size = shrunk * major[k], shrunk * minor[k]
        ax.add_patch(Ellipse(means[k], *size, angle=angles[k], fill=False, zorder=2, **style))
        key["the median one,\nat its full size"] = Line2D([], [], **style)
    return key


def draw_clouds(ax: Axes, view: View, nodes: np.ndarray) -> Key:
    key: Key = {}
    for k, (node, cloud) in enumerate(
        zip(nodes, view.draws(600).swapaxes(0, 1)[nodes], strict=True)
    ):
        tint = _CLOUDS[k % len(_CLOUDS)]
        ax.scatter(*cloud.T, s=4, color=tint, alpha=0.35, linewidths=0, zorder=0)  # type: ignore[misc]
        key[f"draws of {view.network.nodes[node]}"] = dot(tint, 10)
    return key
