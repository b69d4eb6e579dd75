"""The parameters of several fits, side by side."""

import warnings
from collections.abc import Mapping

import pandas as pd

from bayeslpm.fit import ConvergenceWarning, Fit
from bayeslpm.runtime.limits import require_share

_COLUMNS = ["estimate", "sd", "lower", "upper"]


def coefficient_table(fits: Mapping[str, Fit], ci_prob: float = 0.95) -> pd.DataFrame:
    """A row for each parameter, coefficients first, and four columns for each fit.

    They are the posterior mean, its sd, and the ends of the central interval. A point estimate has
    only the first, and a parameter that a model lacks has none. Single clusters' are left out.

    >>> model = lpm.Model(nx.karate_club_graph(), covariates=[lpm.covariates.Match("club")])
    >>> fits = {name: x.find_map(random_seed=1) for name, x in model.variants(dim=[0, 2]).items()}
    >>> list(lpm.coefficient_table(fits).index)
    ['intercept', 'match_club', 'position_variance']
    """
    if not (isinstance(fits, Mapping) and fits and all(isinstance(x, Fit) for x in fits.values())):
        raise TypeError("`coefficient_table` takes {name: Fit}; fit each model first.")
    require_share("ci_prob", ci_prob)
    if failed := [name for name, fit in fits.items() if not fit.converged]:
        warnings.warn(f"These fits have not converged: {failed}.", ConvergenceWarning, stacklevel=2)
    table = pd.concat({name: _rows(fit, ci_prob) for name, fit in fits.items()}, axis=1)
    names = table.index.to_series()
    ranks = 2 - 2 * (names == "intercept") - names.str.startswith("coefficient[")
    table = table.loc[ranks.sort_values(kind="stable").index]
    return table.set_axis(table.index.str.replace(r"^coefficient\[(.*)\]$", r"\1", regex=True))


def _rows(fit: Fit, ci_prob: float) -> pd.DataFrame:
    if fit.is_point_estimate:
        table = fit.summary()
    else:
        table = fit.summary(kind="stats", ci_prob=ci_prob, ci_kind="eti", round_to="none")
        table = table.set_axis(_COLUMNS, axis=1)
    variables = table.index.str.split("[").str[0]
    posterior = fit.model.posterior
    hidden = [*posterior.fixed, *(name for name, x in posterior.blocks.items() if x.switches)]
    return table.loc[~variables.isin(hidden)].reindex(columns=_COLUMNS)
