"""The map that a reader explores: an empty Bokeh figure, and data for `explorer.js` to put in."""

import base64
from collections.abc import Hashable
from typing import Any

import numpy as np
from bokeh.embed import json_item
from bokeh.models import ColumnDataSource, CustomJS, Range1d
from bokeh.plotting import figure
from bokeh.resources import Resources
from matplotlib.colors import to_hex

from bayeslpm.data.networks import key_name
from bayeslpm.fit import Fit
from bayeslpm.plots import encoding, marks
from bayeslpm.plots.style import GREY, RED
from bayeslpm.plots.view import View
from bayeslpm.predict.ranking import likeliest_by_node

_CLOUD_POINTS, _FEWEST_DRAWS, _MOST_DRAWS = 2_000_000, 10, 200
_MISSING_TIES, _MOST_ON_CANVAS = 5, 5000


def explorer(fit: Fit, color: Hashable) -> dict[str, Any]:
    """Bokeh's `scripts`, the `figure`, and the `data`."""
    keys, n = fit.model.posterior.keys, fit.network.n_nodes
    views = [View(fit, key) for key in keys]
    count = int(np.clip(_CLOUD_POINTS // (n * len(keys)), _FEWEST_DRAWS, _MOST_DRAWS))
    colours = encoding.colours(views[-1], color)
    data = {
        "labels": list(map(str, fit.network.nodes)),
        "kind": fit.networks and fit.networks.kind,
        "directed": fit.network.directed,
        "binary": fit.model.family.binary,
        "line": views[0].is_line,
        "mostEdges": marks.MOST_EDGES,
        "size": float(np.clip(36 * n**-0.27, 1.8, 12)),
        "key": [[name, to_hex(x)] for name, x in colours.key.items()],
        "colouredBy": colours.title + ", from purple (low) to yellow (high)" * bool(colours.scale),
        "frames": [_frame(view, color, count) for view in views],
    }
    components: Any = ["bokeh", "bokeh-gl"]
    return {
        "scripts": Resources(mode="inline", components=components).render_js(),
        "figure": json_item(_figure(views[0].names, n > _MOST_ON_CANVAS)),
        "data": data,
    }


def _packed(x: np.ndarray, dtype: str) -> str:
    return base64.b64encode(np.ascontiguousarray(x, dtype).tobytes()).decode()


def _frame(view: View, color: Hashable, count: int) -> dict[str, Any]:
    """A cloud is kept as small whole steps from its node, which halves the file."""
    network, fit = view.network, view.fit
    partners, values = likeliest_by_node(fit.evaluator(count, view.at), _MISSING_TIES)
    offsets = (view.draws(count) - view.points)[: count * (not fit.is_point_estimate)].swapaxes(
        0, 1
    )
    steps = np.abs(offsets).max(axis=(1, 2), initial=1e-30) / 127
    tints = (255 * encoding.colours(view, color).values).round().astype(np.uint8)
    return {
        "name": key_name(view.at),
        "points": _packed(np.where(view.present[:, None], view.points, np.nan), "<f4"),
        "colours": _packed(tints[:, ::-1], "u1"),  # Bokeh reads RGBA from the high byte down.
        "starts": _packed(
            np.searchsorted(network.edges[:, 0], np.arange(network.n_nodes + 1)), "<i4"
        ),
        "ends": _packed(network.edges[:, 1], "<i4"),
        "cloud": _packed((offsets / steps[:, None, None]).round(), "i1"),
        "steps": _packed(steps, "<f4"),
        "partners": _packed(partners, "<i4"),
        "values": _packed(values, "<f4"),
    }


def _figure(names: list[str], large: bool) -> figure:
    plot = figure(
        name="map",
        tools="pan,wheel_zoom,zoom_in,zoom_out",
        active_scroll="wheel_zoom",
        toolbar_location="above",
        sizing_mode="stretch_both",
        x_range=Range1d(),
        y_range=Range1d(),
        x_axis_label=names[0],
        y_axis_label=names[1],
        output_backend="webgl" if large else "canvas",
        lod_threshold=None,
        min_border_left=64,  # So that longer tick labels do not change the scale.
    )
    plot.toolbar.logo, plot.grid.visible = None, False  # type: ignore[assignment]

    def source(name: str, *columns: str) -> ColumnDataSource:
        return ColumnDataSource({x: [] for x in columns}, name=name)

    lines = "x0", "y0", "x1", "y1"
    plot.segment(*lines, source=source("ties", *lines), color=GREY, alpha=0.3)
    nodes = source("nodes", "x", "y", "colour", "size")
    plot.scatter(
        "x",
        "y",
        source=nodes,
        size="size",
        fill_color="colour",
        line_color=None if large else "white",
    )
    plot.scatter(
        "x",
        "y",
        source=source("cloud", "x", "y"),
        size=4,
        color="black",
        alpha=0.45,
        line_color=None,
    )
    plot.segment(*lines, source=source("own", *lines), color="black", alpha=0.7)
    plot.segment(
        *lines, source=source("missing", *lines), color=RED, line_width=2, line_dash="dashed"
    )
    plot.scatter(
        "x",
        "y",
        source=source("chosen", "x", "y"),
        size=17,
        fill_color=None,
        line_color="black",
        line_width=2,
    )
    for event in ("mousemove", "tap"):
        plot.js_on_event(event, CustomJS(code=f"window.explorer?.{event}(cb_obj.x, cb_obj.y)"))
    return plot
