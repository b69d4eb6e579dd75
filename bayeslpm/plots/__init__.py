"""Figures. Each takes matplotlib axes as `ax`, or makes its own, and returns them."""

from bayeslpm.plots.evidence import comparison, link, predictive_check, scree
from bayeslpm.plots.layout import chains, positions

__all__ = ["chains", "comparison", "link", "positions", "predictive_check", "scree"]
