"""Placing labels beside their nodes, so that none covers another or leaves the frame."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.patheffects import withStroke
from matplotlib.textpath import TextToPath

_LONGEST, _MOST_OBSTACLES, _MOST_OPTIONAL, _FOREMOST = 24, 3000, 30, 6
_TURNS = np.exp(1j * np.pi * (np.arange(24) + 3) / 12)
_GAPS = np.array([1.0, 5, 10, 16, 24, 34, 46, 60, 80])  # In points. Past the first, a line leads.


def draw_labels(
    ax: Axes, xy: np.ndarray, areas: np.ndarray, texts: dict[int, str], optional: bool, size: float
) -> None:
    """Each in turn takes the nearest free spot. Later `optional` ones need it to be near.

    The axes must have their final limits.
    """
    figure = ax.get_figure(root=True)
    assert figure is not None
    ax.apply_aspect()
    to_points, measure = 72 / figure.dpi, TextToPath().get_text_width_height_descent
    points, radii = ax.transData.transform(xy) * to_points, np.sqrt(areas) / 2
    low, high = ax.bbox.get_points() * to_points
    obstacles = np.argsort(-radii, kind="stable")[: _MOST_OBSTACLES * (len(xy) <= _MOST_OBSTACLES)]
    markers = np.column_stack([points, radii, radii])[obstacles]
    taken, directions = np.zeros((0, 4)), np.column_stack([_TURNS.real, _TURNS.imag])
    for rank, (node, text) in enumerate(texts.items()):
        text = text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"
        half = np.array([measure(text, FontProperties(size=size), False)[0] / 2 + 1, 0.55 * size])
        gaps = np.repeat(_GAPS[: 2 if optional and rank >= _FOREMOST else None], len(_TURNS))[
            :, None
        ]
        ways = np.tile(directions, (len(gaps) // len(_TURNS), 1))
        to_edge = (half / np.abs(ways).clip(1e-9)).min(axis=1, keepdims=True)
        offsets = ways * (radii[node] + gaps + to_edge)
        centres = points[node] + offsets
        outside = ((centres - half < low) | (centres + half > high)).any(axis=1)
        covered = _overlaps(centres, half + 4 * optional, taken), _overlaps(centres, half, markers)
        costs = 1e4 * outside + 1e3 * covered[0] + 60 * covered[1] + gaps[:, 0]
        # Of equal spots, the one that has most room.
        costs += _overlaps(centres, half + 6, np.r_[taken, markers]) / 2
        best = int(costs.argmin())
        if optional and (covered[0][best] or covered[1][best] or outside[best]):
            continue
        taken = np.vstack([taken, [*centres[best], *half]])
        leader = {
            "arrowstyle": "-",
            "linewidth": 0.4,
            "color": "#333333",
            "shrinkA": 0,
            "shrinkB": radii[node],
        }
        label = ax.annotate(
            text,
            xy[node],
            offsets[best],
            textcoords="offset points",
            arrowprops=leader if gaps[best, 0] > _GAPS[0] else None,
            bbox={"pad": 0, "facecolor": "none", "linewidth": 0},
            fontsize=size,
            ha="center",
            va="center_baseline",
            zorder=4,
            parse_math=False,
            path_effects=[withStroke(linewidth=1.6, foreground="white")],
        )
        label.set_in_layout(False)
        if optional and len(taken) == _MOST_OPTIONAL:
            break


def _overlaps(centres: np.ndarray, half: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """How many `boxes`, each a centre and half of its size, each candidate touches."""
    return (np.abs(centres[:, None] - boxes[:, :2]) < half + boxes[:, 2:]).all(axis=2).sum(axis=1)
