"""Position laws. One object is both the prior of a model and the generator of a simulation."""

from bayeslpm.positions.autoregressive import Autoregressive
from bayeslpm.positions.exchangeable import Ball, Gaussian, Sampled
from bayeslpm.positions.law import Arrivals, PositionLaw
from bayeslpm.positions.mixture import Mixture
from bayeslpm.positions.windows import HalfLine, Rectangular, Window

__all__ = [
    "Arrivals",
    "Autoregressive",
    "Ball",
    "Gaussian",
    "HalfLine",
    "Mixture",
    "PositionLaw",
    "Rectangular",
    "Sampled",
    "Window",
]
