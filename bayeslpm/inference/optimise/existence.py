"""Whether the likelihood has a maximum, once the positions are confined to a ball."""

import numpy as np
from scipy.optimize import linprog

from bayeslpm.likelihood import Likelihood
from bayeslpm.links import INTERCEPT
from bayeslpm.priors import is_fixed

_PAIRS_AT_FIRST = 1000  # A linear programme of this size takes milliseconds.


def unbounded_parameters(likelihood: Likelihood) -> list[str]:
    """Free parameters that can run off to the edge of their range with the likelihood rising."""
    network, family, link = likelihood.network, likelihood.family, likelihood.link
    pairs = np.concatenate([network.edges, network.observed(likelihood.design.probe_pairs())])
    y = likelihood.design.response(pairs)
    extremes = family.extremes(y, likelihood.design.data_at(pairs))
    if np.ptp(y) == 0 and (extremes.all() or not family.sparse):
        # Equal values are fitted ever better by ever more certain ties, or ever less noise.
        parameters = (link if family.sparse else family).parameters
        if free := [name for name, x in parameters.items() if not is_fixed(x)]:
            return free
    if not (free_terms := likelihood.regression.free):
        return []
    names = [f"coefficient[{likelihood.covariate_names[k]}]" for k in free_terms]
    x = likelihood.covariate_values(pairs)[free_terms].T - likelihood.regression.origins[free_terms]
    if link.has_additive_intercept and link.has_free_intercept:
        names, x = [*names, INTERCEPT], np.column_stack([x - x.mean(axis=0), np.ones(len(x))])
    direction = _separating_direction(x / np.abs(x).max(axis=0), extremes)
    return [name for name, step in zip(names, direction, strict=True) if abs(step) > 1e-6]


def _separating_direction(x: np.ndarray, extremes: np.ndarray) -> np.ndarray:
    """A change of coefficients that makes no pair less likely and some likelier; or else zeros.

    This is the linear programme for separation in logistic regression. Pairs join it only once
    a proposed direction harms them.
    """
    rows = np.concatenate([x[extremes >= 0], -x[extremes <= 0]])
    gain, active = extremes @ x, np.zeros(len(rows), dtype=bool)
    while True:
        found = linprog(-gain, -rows[active], np.zeros(active.sum()), bounds=(-1, 1))
        harm = np.where(active, 0, -rows @ found.x)
        if harm.max() < 1e-7:
            return found.x * (-found.fun > 1e-6)
        active[np.argsort(-harm)[:_PAIRS_AT_FIRST]] = True
