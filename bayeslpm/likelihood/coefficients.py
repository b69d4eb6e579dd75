"""The covariates' coefficients: their priors, and the values from which covariates are measured."""

import numpy as np
import pytensor.tensor as pt
from scipy.stats import rankdata

from bayeslpm.likelihood.design import Design
from bayeslpm.likelihood.formula import Combine
from bayeslpm.links import Link
from bayeslpm.network import Network
from bayeslpm.priors import INTERPRETED, Parameter, Prior, Scale, is_fixed

# Pairs of an attribute's levels are tabulated, so more levels than this are pooled by rank.
_MOST_LEVELS = 1000


class Coefficients:
    """Under default priors, no covariate's zero or unit matters. `link` is as the user gave it.

    A link's default priors hold for a pair whose covariates are at their means. If its intercept
    adds to eta, that only moves the intercept's prior, by -coefficient · `anchors`. Other links
    have the covariates measured from `origins`. An intercept that the user gave is eta at zero.
    """

    def __init__(self, design: Design, link: Link, scale: Scale) -> None:
        network, self.names = design.network, design.names
        columns = zip(design.combines, design.attributes.T, strict=True)
        tables = [_attribute_table(network, combine, column) for combine, column in columns]
        tables += [_dyadic_table(network, entries) for entries in design.dyadic]
        self.means = np.array([np.average(x, weights=counts) for x, counts in tables])
        centres = self.means * [term.center for term in design.terms]
        spreads = [_spread(*table, centre) for table, centre in zip(tables, centres, strict=True)]
        self.default_sigmas = 3 * scale.unit / np.array(spreads)
        self.priors: dict[str, Parameter] = {
            name: Prior("Normal", mu=0, sigma=float(sigma)) if term.prior is None else term.prior
            for name, term, sigma in zip(self.names, design.terms, self.default_sigmas, strict=True)
        }
        self.by_default = np.array([term.prior is None for term in design.terms], dtype=bool)
        centres = centres * (not link.has_given_intercept)
        self.anchors = centres * link.has_additive_intercept
        self.origins = centres - self.anchors

    @property
    def free(self) -> list[int]:
        return [k for k, prior in enumerate(self.priors.values()) if not is_fixed(prior)]

    @property
    def parts(self) -> list[int]:
        """Those that are variables of their own in PyMC, as their priors may differ in kind."""
        return [] if self.by_default.all() else self.free


def _spread(values: np.ndarray, counts: np.ndarray, centre: float) -> float:
    """The root mean square about `centre`; for a constant, its size."""
    spread = np.sqrt(np.average((values - centre) ** 2, weights=counts))
    return spread if spread > 1e-13 * abs(centre) else abs(centre) or 1.0


def _attribute_table(
    network: Network, combine: Combine, column: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The values that a covariate of node attributes takes, and how many dyads have each."""
    levels, codes = np.unique(column, return_inverse=True)
    if len(levels) > _MOST_LEVELS:
        bins = (rankdata(column) - 0.5) * _MOST_LEVELS // len(column)
        _, codes = np.unique(bins, return_inverse=True)
        levels = np.bincount(codes, column) / np.bincount(codes)
    rows, columns = (np.bincount(codes[end], minlength=len(levels)) for end in network.ends)
    counts = np.outer(rows, columns) - np.diag(rows) * (not network.bipartite)
    for pairs in [network.missing, network.missing[:, ::-1]][: 1 + network.triangular]:
        np.subtract.at(counts, tuple(codes[pairs].T), 1)
    first, second = (pt.constant(levels[end]) for end in np.nonzero(counts))
    return combine(first, second).eval(mode=INTERPRETED), counts[counts > 0]


def _dyadic_table(network: Network, entries: Network) -> tuple[np.ndarray, np.ndarray]:
    values = entries.values_at(network.observed(entries.edges))
    return np.append(values, 0), np.append(np.ones(len(values)), network.n_dyads - len(values))
