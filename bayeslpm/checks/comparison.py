"""Ranking models by how well they predict pairs that they were not shown."""

import warnings
from collections.abc import Mapping
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayeslpm.checks.holding_out import choose_folds, score_fold
from bayeslpm.data.network import Network
from bayeslpm.fit import ConvergenceWarning
from bayeslpm.inference.mcmc.sampling import choose_method
from bayeslpm.model import Model
from bayeslpm.runtime.interrupts import interruptible
from bayeslpm.runtime.parallel import Seed, each_job
from bayeslpm.runtime.progress import counting
from bayeslpm.statistics import auc


def compare(
    models: Mapping[str, Model],
    *,
    folds: int = 5,
    holdout: str = "pairs",
    method: str | None = "auto",
    progressbar: bool = True,
    executor: Executor | None = None,
    random_seed: Seed = None,
    **options: Any,
) -> pd.DataFrame:
    """Cross-validate models of the same data. Returns a table with a row for each, best first.

    `method` is as in `Model.sample`, or "map", and `options` go to the fit. The
    table's heading and `attrs["method"]` say which ran. A model none of whose folds converged is
    not ranked: it comes last, is never `tied`, and raises a `ConvergenceWarning`.

    Of several networks, a pair is held out in all of them at once. With `holdout="last"`, each
    model instead forecasts the last wave from the others.

    | Column | Meaning |
    |---|---|
    | `elpd`, `se` | The summed log predictive probability, and its standard error |
    | `elpd_diff`, `se_diff` | The gap to the best model, and its standard error |
    | `tied` | Whether that gap is under two standard errors |
    | `auc` | The chance that a held-out positive value outranks a held-out other one |
    | `calibration` | Predicted against observed in ten bins, as a share of the total; 0 is best |
    | `converged` | The share of folds whose fits passed their diagnostics |

    >>> models = lpm.Model(nx.karate_club_graph()).variants(dim=[1, 2])
    >>> lpm.compare(models, method="map", random_seed=1).shape
    (2, 8)
    """
    if (
        not isinstance(models, Mapping)
        or not models
        or not all(isinstance(x, Model) for x in models.values())
    ):
        raise TypeError(
            "`compare` takes {name: Model}, and refits each. For a fit, pass fit.model."
        )
    first, rng = next(iter(models.values())), np.random.default_rng(random_seed)
    for name, model in models.items():
        if not _same_data(first, model):
            raise ValueError(
                f"The model {name!r} describes other data than the first; compare like with like."
            )
    if holdout not in ("pairs", "last"):
        raise ValueError(f'`holdout` must be "pairs" or "last"; got {holdout!r}.')
    if method not in (None, "auto", "nuts", "langevin", "map"):
        raise ValueError(f'`method` must be "auto", "nuts", "langevin" or "map"; got {method!r}.')
    method = method if method == "map" else choose_method(method or "auto", first.posterior)
    plan = choose_folds(list(models.values()), folds, holdout == "last", rng)
    seeds = rng.integers(2**63, size=(folds := 1 if plan.forecast else folds))
    jobs = [(model, fold, int(seeds[fold])) for model in models.values() for fold in range(folds)]
    results = []
    with interruptible(), counting("Fitting folds", len(jobs), progressbar) as advance:
        for result in each_job(partial(score_fold, plan, method, options), jobs, executor):
            results.append(result)
            advance(1)

    rows, scores = {}, {}
    for k, name in enumerate(models):
        parts, converged = zip(*results[k * folds : (k + 1) * folds], strict=True)
        columns = zip(*(x for fold in parts for x in fold), strict=True)
        y, weights, units, scores[name], mean = map(np.concatenate, columns)
        rows[name] = {
            "auc": auc(y > 0, mean),
            "calibration": _calibration(y, mean, weights),
            "converged": np.mean(converged),
        }
    table = pd.DataFrame.from_dict(rows, orient="index")
    table = _ranking(scores, weights, units, table["converged"] > 0).join(table)
    table.attrs["method"] = method
    if failed := table.index[table["converged"] == 0].tolist():
        remedy = "max_iterations" if method == "map" else "max_draws"
        message = f"No fold converged for {failed}, which cannot be ranked. Raise `{remedy}`."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    tuned = ", tuned for prediction" * (options.get("variances") == "predictive")
    held_out = "the last wave" if plan.forecast else f"{folds} folds"
    return table.rename_axis(columns=f"{held_out} by {method}{tuned}")


def _ranking(
    scores: dict[str, np.ndarray], weights: np.ndarray, units: np.ndarray, trusted: pd.Series
) -> pd.DataFrame:
    def total(x: np.ndarray) -> tuple[float, float]:
        deviations = weights * (x - weights @ x / weights.sum())
        return weights @ x, np.linalg.norm(np.bincount(units, deviations))

    ranked = sorted(scores, key=lambda name: -(weights @ scores[name]) if trusted[name] else np.inf)
    best = scores[ranked[0]] if trusted.any() else np.nan
    totals = [[*total(scores[name]), *total(scores[name] - best)] for name in ranked]
    table = pd.DataFrame(totals, ranked, ["elpd", "se", "elpd_diff", "se_diff"])
    return table.assign(tied=trusted & (-table["elpd_diff"] <= 2 * table["se_diff"]))


def _same_data(first: Model, second: Model) -> bool:
    ours, theirs = (x.networks or {None: x.network} for x in (first, second))
    if (list(ours), first.family.dtype) != (list(theirs), second.family.dtype):
        return False
    return all(map(partial(_same_ties, first, second), ours.values(), theirs.values()))


def _same_ties(first: Model, second: Model, a: Network, b: Network) -> bool:
    return (
        (a.nodes, a.directed, a.n_dyads) == (b.nodes, b.directed, b.n_dyads)
        and np.array_equal(a.edges, b.edges)
        and np.array_equal(a.missing, b.missing)
        and np.array_equal(first.family.response(a.weights), second.family.response(b.weights))
    )


def _calibration(y: np.ndarray, mean: np.ndarray, weights: np.ndarray) -> float:
    """Bins hold equal predicted mass, so that the many unlikely pairs do not fill them all."""
    order = np.argsort(mean)
    mass = np.cumsum((weights * np.abs(mean))[order])
    bins = np.minimum(10 * mass / mass[-1], 9).astype(int)
    gaps = np.bincount(bins, (weights * (y - mean))[order])
    return float(np.abs(gaps).sum() / max(weights @ np.abs(y), 1e-300))
