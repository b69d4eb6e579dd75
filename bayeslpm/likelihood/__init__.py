"""The fused likelihood: a formula for one pair, lowered to vector code and run over all pairs."""

from bayeslpm.likelihood.curve import LinkCurve
from bayeslpm.likelihood.likelihood import Likelihood

__all__ = ["Likelihood", "LinkCurve"]
