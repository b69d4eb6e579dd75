"""Maps of the latent positions."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from bayeslpm.data.networks import key_name
from bayeslpm.fit import Fit
from bayeslpm.plots import encoding, marks
from bayeslpm.plots.labels import draw_labels
from bayeslpm.plots.style import BLUE, GREY, RED, one_panel, panels, plain
from bayeslpm.plots.view import View

_MOST_PANELS = 24


def positions(
    fit: Fit,
    *,
    color: Any = None,
    size: Any = None,
    labels: Any = None,
    edges: bool = True,
    uncertainty: bool | float | Sequence[Hashable] = True,
    estimate: str = "mean",
    at: Hashable = None,
    dims: tuple[int, int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The nodes at their positions, with their ties and their uncertainty. Returns the axes.

    >>> ax = lpm.plots.positions(lpm.Model(nx.karate_club_graph()).find_map(), color="club")

    Parameters
    ----------
    color, size : A node attribute or a column of `fit.nodes`, or each node's value by label or in
        order. By default, pies show the clusters, and past 400 nodes colour shows the sd.
    labels : True or False; a list of the nodes to name; or texts, given as for `color`. By default,
        all of up to 80 nodes are named, and otherwise the hubs that there is room for.
    edges : Whether to draw the ties, if there are at most 30,000.
    uncertainty : The share of a node's draws that its region holds: by default half, drawn
        smaller where that keeps it legible. A list of nodes shows their draws instead.
    estimate : "mean", or "mkl" for `fit.mkl_positions()`.
    at : The time or the layer. By default, the last wave with the paths to it, or all layers.
    dims : Two coordinates. By default, past two dimensions, the two principal axes.
    """
    moving = at is None and fit.model.positions.frames > 1
    view = View(fit, _or_last(fit, at), dims, estimate)
    ax, picture = one_panel(ax, _shape(view, 7.4)), _Picture(view, color, size, labels)
    picture.draw(ax, edges, uncertainty)
    picture.key |= _draw_paths(ax, view, picture.colours) if moving else {}
    ax.set_title(_title(view) + ("" if view.at is None else f", {_when(view)}"))
    picture.finish([ax], [picture])
    return ax


def paths(
    fit: Fit,
    *,
    color: Any = None,
    size: Any = None,
    labels: Any = None,
    dims: tuple[int, int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each node's mean path through the waves, to its last position. See `positions`."""
    if fit.model.positions.frames == 1:
        raise ValueError("Paths need two waves or more, with Autoregressive positions.")
    options = {"color": color, "size": size, "labels": labels, "dims": dims, "ax": ax}
    return positions(fit, edges=False, uncertainty=False, **options)


def small_multiples(
    fit: Fit,
    at: Sequence[Hashable] | None = None,
    *,
    color: Any = None,
    size: Any = None,
    labels: Any = None,
    uncertainty: bool | float = False,
    dims: tuple[int, int] | None = None,
    ax: Any = None,
) -> np.ndarray:
    """A map for each time or layer, or for those `at`, all on one scale. Returns the axes.

    Of more than 24, evenly spaced ones are drawn. The options are those of `positions`.
    """
    if not fit.networks:
        raise ValueError("This figure is for several networks; use fit.plot().")
    keys = fit.model.posterior.keys if at is None else list(at)
    keys = keys[:: -(-len(keys) // _MOST_PANELS)] if at is None else keys
    labels = False if labels is None and fit.network.n_nodes > 30 else labels
    pictures = [_Picture(View(fit, key, dims), color, size, labels, 0.55) for key in keys]
    axes = panels(ax, len(keys), _shape(pictures[-1].view, 3.7), 3 if len(keys) in (5, 6, 9) else 4)
    for panel, picture in zip(axes, pictures, strict=True):
        picture.draw(panel, True, uncertainty)
        panel.set_title(_when(picture.view) + " (not converged)" * (not fit.converged))
    pictures[-1].key = {name: x for picture in pictures for name, x in picture.key.items()}
    pictures[-1].finish(list(axes), pictures)
    return axes


def chains(fit: Fit, *, at: Hashable = None, ax: Any = None) -> np.ndarray:
    """Each chain's mean positions, with the nodes that they disagree on in red. Returns the axes.

    >>> fit = lpm.Model(nx.karate_club_graph()).sample(random_seed=1, progressbar=False)
    >>> len(lpm.plots.chains(fit))
    4
    """
    view = View(fit, _or_last(fit, at))
    if fit.is_point_estimate:
        raise ValueError("A point estimate has no chains; use model.sample().")
    means = view.project(view.at_time(fit.idata["posterior"]["position"].values.mean(1, float)))
    colours = encoding.Colours(to_rgba_array([BLUE, RED])[view.nodes["unstable"] * 1])
    axes, areas = panels(ax, len(means), (3.2, 3.2)), np.full(means.shape[1], _area(view) / 3)
    for number, (panel, mean) in enumerate(zip(axes, means, strict=True)):
        marks.draw_ties(panel, view.network, mean)
        marks.draw_nodes(panel, view, mean, colours, areas)
        panel.update_datalim(means.reshape(-1, 2))
        panel.set(title=f"Chain {number}", aspect="auto" if view.is_line else "equal")
    return axes


class _Picture:
    """One panel. `zoom` scales the markers' areas."""

    def __init__(self, view: View, color: Any, size: Any, labels: Any, zoom: float = 1) -> None:
        self.view, self.colours, self.font = view, encoding.colours(view, color), 8 * zoom**0.2
        usual = zoom * _area(view) * (1 if self.colours.shares is None else 1.8)
        self.areas, sizes = encoding.areas(view, size, usual)
        self.texts, self.optional = encoding.names(view, labels)
        self.key: marks.Key = {name: marks.dot(x) for name, x in self.colours.key.items()}
        self.key |= {name: marks.dot(GREY, area) for name, area in sizes.items()}

    def draw(self, ax: Axes, edges: bool, uncertainty: Any) -> None:
        view, key = self.view, dict[str, Any]()
        mass = uncertainty if isinstance(uncertainty, float) else None
        if mass is not None and not 0 < mass < 1:
            raise ValueError(f"`uncertainty` must lie between 0 and 1; got {mass}.")
        legible = view.network.n_nodes <= encoding.MOST_REGIONS and view.estimate == "mean"
        if np.iterable(uncertainty) and not view.fit.is_point_estimate:
            key = marks.draw_clouds(ax, view, view.network.locate(uncertainty))
        elif not view.fit.is_point_estimate and (mass or (uncertainty and legible)):
            key = marks.draw_regions(ax, view, self.colours, mass)
        ties = marks.draw_ties(ax, view.network, view.points) if edges else {}
        self.key |= marks.draw_nodes(ax, view, view.points, self.colours, self.areas) | ties | key
        ax.set(
            xlabel=view.names[0], ylabel=view.names[1], aspect="auto" if view.is_line else "equal"
        )

    def finish(self, axes: list[Axes], pictures: list["_Picture"]) -> None:
        """Common limits, this picture's legend, and then every picture's labels."""
        corners, last = np.concatenate([x.dataLim.get_points() for x in axes]), axes[-1]
        low, high = corners.min(axis=0), corners.max(axis=0)
        span = high - low if self.view.is_line else np.max(high - low)
        margin = 0.05 * span + (0.45 * span - (high - low)).clip(0) / 2 + 1e-9
        for ax in axes:
            ax.update_datalim([low - margin, high + margin])
            ax.margins(0)
            ax.autoscale_view()  # It stays on, for whatever the caller adds.
        figure, scale = last.get_figure(root=True), self.colours.scale
        assert figure is not None
        if scale:
            figure.colorbar(
                scale,
                ax=axes,
                label=plain(self.colours.title),
                location="bottom",
                extend="both" if self.view.network.n_nodes > encoding.MOST_REGIONS else "neither",
                shrink=0.5,
                aspect=35,
            )
        if self.key:
            title = "" if scale else plain(self.colours.title)
            style: dict[str, Any] = {
                "frameon": False,
                "fontsize": 8.5,
                "title_fontsize": 9,
                "alignment": "left",
            }
            last.legend(
                self.key.values(),
                map(plain, self.key),
                title=title,
                loc="upper left",
                bbox_to_anchor=(1, 1),
                **style,
            )
        if engine := figure.get_layout_engine():
            for _ in range(2):  # The first pass does not know what the equal aspect leaves.
                engine.execute(figure)
        for ax, x in zip(axes, pictures, strict=True):
            draw_labels(ax, x.view.points, x.areas * x.view.present, x.texts, x.optional, x.font)


def _or_last(fit: Fit, at: Hashable) -> Hashable:
    """Nodes that move are shown at the last time, unless another is asked for."""
    return fit.model.posterior.keys[-1] if at is None and fit.model.positions.frames > 1 else at


def _when(view: View) -> str:
    data = view.fit.networks
    return "" if data is None else plain(f"{data.kind} {key_name(data.as_key(view.at))}")


def _title(view: View) -> str:
    fit = view.fit
    title = "Point estimate" if fit.is_point_estimate else "Posterior means"
    title = "Minimum KL positions" if view.estimate == "mkl" else title
    return (
        title + ", tuned for prediction" * fit.is_tuned + " (not converged)" * (not fit.converged)
    )


def _area(view: View) -> float:
    return float(np.clip(400 * view.network.n_nodes**-0.55, 0.6, 60))


def _shape(view: View, width: float) -> tuple[float, float]:
    """A panel's size in inches, which follows the layout's."""
    across, up = np.ptp(replace(view, estimate="mean").points, axis=0) + 1e-9
    return width, width * (
        0.8 if view.is_line else float(np.clip(0.22 + 0.66 * up / across, 0.55, 0.9))
    )


def _draw_paths(ax: Axes, view: View, colours: encoding.Colours) -> marks.Key:
    fit, n = view.fit, view.network.n_nodes
    steps = view.project(fit.positions.to_numpy().reshape(-1, n, fit.model.dim))
    lines = LineCollection(
        list(steps.swapaxes(0, 1)),
        colors=colours.values,
        linewidths=1.4 if n < 100 else 0.5,
        zorder=2.5,
        rasterized=n > encoding.MOST_REGIONS,
    )
    ax.add_collection(lines)
    options: dict[str, Any] = {
        "edgecolors": colours.values,
        "facecolors": "white",
        "linewidths": 0.8,
        "zorder": 2.6,
    }
    ax.scatter(*steps[0].T, s=_area(view) / 5, **options)  # type: ignore[misc]
    return {
        "path from\nthe first wave": Line2D(
            [], [], color=GREY, marker="o", markersize=3.5, markerfacecolor="white"
        )
    }
