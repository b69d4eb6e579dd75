"""A distance link at given parameter values, as a function on NumPy arrays."""

from collections.abc import Callable

import numpy as np
import pytensor
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from scipy.special import expit

from bayeslpm.kernel.caching import graph_key
from bayeslpm.kernel.strip import Results, Strip
from bayeslpm.links import DistanceLink, Link
from bayeslpm.priors import Values
from bayeslpm.runtime.precision import double_precision

DISTANCES = np.concatenate([[0.0], np.geomspace(1e-6, 1e9, 3001)])


@double_precision
def _curve_strip(link: DistanceLink) -> Strip:
    x, values = pt.dscalar(), {name: pt.dscalar() for name in link.parameters}
    log_odds, log_k = link.log_odds(x, **values), link.log_probability(x, **values)

    def derive() -> Results:
        slope = pytensor.grad(log_k, x, disconnected_inputs="ignore")
        return Results(outputs=[log_odds, log_k, slope])

    key = graph_key([x, *values.values()], [log_odds, log_k], "curve")
    return Strip(key, list(values.values()), [x], derive)


class LinkCurve:
    """K(x) and its relatives. Without `values`, the link's parameters must all be fixed."""

    def __init__(self, link: Link, values: Values | None = None) -> None:
        if not isinstance(link, DistanceLink):
            raise TypeError(f"This needs a link of distance, and {link!r} is not one.")
        values = link.fixed_values("Evaluating a link") if values is None else values
        self._scalars = np.array([values[name] for name in link.parameters], dtype=np.float64)
        self._strip = _curve_strip(link)

    def _output(self, x: ArrayLike, row: int) -> np.ndarray:
        x = np.asarray(x, dtype=np.float64)
        return self._strip.outputs(self._scalars, x.reshape(1, -1), 3)[row].reshape(x.shape)

    def __call__(self, x: ArrayLike) -> np.ndarray:
        return expit(self.log_odds(x))

    def log_odds(self, x: ArrayLike) -> np.ndarray:
        return self._output(x, 0)

    def log(self, x: ArrayLike) -> np.ndarray:
        return self._output(x, 1)

    def log_slope(self, x: ArrayLike) -> np.ndarray:
        """K'(x) / K(x)."""
        return self._output(x, 2)

    def integral(self, weight: Callable[[np.ndarray], np.ndarray]) -> float:
        """The integral of K(x) · weight(x) over x > 0, by the trapezoid rule in log x."""
        x = np.geomspace(1e-12, 1e36, 20_001)
        return float(np.trapezoid(self(x) * weight(x) * x, np.log(x)))

    @property
    def decreasing(self) -> bool:
        """Whether K never rises, on a fine grid of distances."""
        log_k = self.log(DISTANCES)
        return bool((log_k[1:] <= log_k[:-1] + 1e-12).all())

    @property
    def reach(self) -> float:
        """The distance at which K has fallen to a third of its peak."""
        log_k = self.log(DISTANCES)
        near = DISTANCES[log_k >= log_k.max() - np.log(3)]
        return float(near[-1]) if 0 < near[-1] < DISTANCES[-1] else 1.0
