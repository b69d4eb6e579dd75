"""Figures. Each takes matplotlib axes as `ax`, or makes its own, and returns them."""

from bayeslpm.plots.evidence import coefficients, comparison, link, predictive_check, scree
from bayeslpm.plots.maps import chains, paths, positions, small_multiples

__all__ = [
    "chains",
    "coefficients",
    "comparison",
    "link",
    "paths",
    "positions",
    "predictive_check",
    "scree",
    "small_multiples",
]
