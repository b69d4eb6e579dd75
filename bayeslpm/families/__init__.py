"""Families: how a dyad's value is distributed, given its predictor eta."""

from bayeslpm.components import by_name
from bayeslpm.families.binary import Bernoulli
from bayeslpm.families.counts import Binomial, NegativeBinomial, Poisson, ZeroInflated
from bayeslpm.families.family import Family
from bayeslpm.families.normal import Normal
from bayeslpm.families.ordinal import Ordinal

__all__ = [
    "Bernoulli",
    "Binomial",
    "Family",
    "NegativeBinomial",
    "Normal",
    "Ordinal",
    "Poisson",
    "ZeroInflated",
]


def as_family(family: Family | str) -> Family:
    """A family, or the one that a name such as "poisson" stands for."""
    return by_name(
        family, Family, (Bernoulli, Poisson, NegativeBinomial, Normal, Ordinal), "family"
    )
