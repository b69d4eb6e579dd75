"""What the figures share."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

# Okabe and Ito's colours, and two of Tol's, which stay distinct under colour blindness.
PALETTE = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
    "#332288",
    "#f0e442",
    "#882255",
)
BLUE, RED, GREY, PALE = PALETTE[0], PALETTE[5], "#6b7580", "#c4c9ce"


def plain(label: Any) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(label).replace("$", r"\$")


def one_panel(ax: Axes | None, size: tuple[float, float] = (6, 4)) -> Axes:
    return panels(ax, 1, size)[0]


def panels(ax: Any, count: int, size: tuple[float, float], columns: int = 4) -> np.ndarray:
    """`count` axes: the caller's, or a new grid of panels of that `size`."""
    if ax is not None:
        axes = np.ravel(ax)
        if len(axes) < count:
            raise ValueError(f"This figure has {count} panels, and `ax` holds {len(axes)}.")
        return axes[:count]
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = plt.figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    axes = np.array([figure.add_subplot(rows, columns, k + 1) for k in range(count)])
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return axes
