"""Ranking models by how well they predict pairs that they were not shown."""

import warnings
from collections.abc import Mapping
from concurrent.futures import Executor
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayeslpm.data.network import Network, is_among, pairs_from_keys
from bayeslpm.families import as_family
from bayeslpm.fit import ConvergenceWarning
from bayeslpm.inference.mcmc.sampling import choose_method
from bayeslpm.likelihood.evaluator import Evaluator
from bayeslpm.model import QUIET, Model
from bayeslpm.predict import averages
from bayeslpm.runtime.interrupts import interruptible
from bayeslpm.runtime.limits import require_count, require_memory
from bayeslpm.runtime.parallel import Seed, each_job
from bayeslpm.runtime.progress import counting
from bayeslpm.statistics import auc

_MOST_DYADS_SCORED = 500_000
_ABSENT_TO_A_TIE = 10
_MOST_DRAWS = {"nuts": 2000, "langevin": 600}  # Twice a first round.


@dataclass(frozen=True)
class _Scored:
    """The pairs to score, in folds. A sampled absent pair stands for `weight` of them.

    The two ties of a directed pair have one number in `units`, and lie in one fold.
    """

    pairs: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    units: np.ndarray
    folds: np.ndarray
    odds_correction: float


def compare(
    models: Mapping[str, Model],
    *,
    folds: int = 5,
    method: str | None = "auto",
    progressbar: bool = True,
    executor: Executor | None = None,
    random_seed: Seed = None,
    **options: Any,
) -> pd.DataFrame:
    """Cross-validate models of one network over held-out pairs, and rank them, best first.

    `method` is as in `Model.sample`, or "map", and `options` go to the fit. The
    table's heading and `attrs["method"]` say which ran. A model none of whose folds converged is
    not ranked: it comes last, is never `tied`, and raises a `ConvergenceWarning`.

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
    if method != "map":
        method = choose_method(method or "auto", first.network.n_nodes)
    scored = _choose_pairs(first, folds, rng)
    seeds = rng.integers(2**63, size=folds)
    jobs = [(model, fold, int(seeds[fold])) for model in models.values() for fold in range(folds)]
    results = []
    with interruptible(), counting("Fitting folds", len(jobs), progressbar) as advance:
        for result in each_job(partial(_score_fold, scored, method, options), jobs, executor):
            results.append(result)
            advance(1)

    order = np.argsort(scored.folds, kind="stable")
    y, weights, units = scored.y[order], scored.weights[order], scored.units[order]
    rows, scores = {}, {}
    for k, name in enumerate(models):
        logs, means, converged = zip(*results[k * folds : (k + 1) * folds], strict=True)
        scores[name], mean = np.concatenate(logs), np.concatenate(means)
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
    return table.rename_axis(columns=f"{folds} folds by {method}{tuned}")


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
    a, b = first.network, second.network
    return (
        (a.nodes, a.directed, a.n_dyads, first.family.dtype)
        == (b.nodes, b.directed, b.n_dyads, second.family.dtype)
        and np.array_equal(a.edges, b.edges)
        and np.array_equal(a.missing, b.missing)
        and np.array_equal(first.family.response(a.weights), second.family.response(b.weights))
    )


def _choose_pairs(model: Model, folds: int, rng: np.random.Generator) -> _Scored:
    """Pairs are chosen whatever their direction, as a tie tells much about its reverse."""
    network, wanted = model.network, _ABSENT_TO_A_TIE * model.network.n_edges
    absent_count = network.n_dyads - network.n_edges
    if model.family.binary and absent_count > max(_MOST_DYADS_SCORED, 2 * wanted):
        tied = _with_reverses(network, network.edges)
        absent = _with_reverses(
            network, network.absent_pairs(wanted // (1 + network.directed), rng)
        )
        absent = absent[~is_among(network.keys(absent), network.keys(tied))]
        pairs, share = np.concatenate([tied, absent]), len(absent) / (network.n_dyads - len(tied))
        weights = np.repeat([1, 1 / share], [len(tied), len(absent)])
    else:
        require_memory(120 * network.n_dyads, "Holding out every dyad", "Compare on fewer nodes.")
        pairs, weights, share = network.observed_dyads(), np.ones(network.n_dyads), 1.0
    keys, units = np.unique(network.keys(np.sort(pairs)), return_inverse=True)
    assigned = rng.permutation(len(keys)) % require_count("folds", folds, 2, len(keys))
    # Hiding ties at a higher rate than absent pairs lowers the fitted odds by a known factor.
    correction = (1 - share / folds) / (1 - 1 / folds)
    y = model.likelihood.design.response(pairs)
    return _Scored(pairs, y, weights, units, assigned[units], correction)


def _with_reverses(network: Network, pairs: np.ndarray) -> np.ndarray:
    """The observed dyads between the same nodes, sorted."""
    keys = network.keys(np.concatenate([pairs, pairs[:, ::-1]]) if network.directed else pairs)
    return network.observed(pairs_from_keys(np.unique(keys), network.n_nodes))


def _score_fold(
    scored: _Scored, method: str, options: dict[str, Any], job: tuple[Model, int, int]
) -> tuple[np.ndarray, np.ndarray, bool]:
    model, fold, seed = job
    pairs, y = scored.pairs[scored.folds == fold], scored.y[scored.folds == fold]
    network, quietly = model.network, copy_context()
    # A rare level may be hidden whole, and must keep its place.
    family = as_family(model.options["family"]).for_network(network)
    training = model.replace(network.hide(pairs), family=family)
    quietly.run(QUIET.set, True)
    if method != "map":
        options = {
            "method": method,
            "max_draws": _MOST_DRAWS[method],
            "progressbar": False,
        } | options
    fitter = training.find_map if method == "map" else training.sample
    fit = quietly.run(partial(fitter, **options, random_seed=seed))
    if fit.diagnostics.get("interrupted"):
        raise KeyboardInterrupt
    evaluate = Evaluator(training.likelihood, fit.some_draws())
    mean = averages.expected_values(evaluate, pairs)
    reverse_y = np.full(len(pairs), np.nan)
    if network.directed:
        observed, values, *_ = model.likelihood.design.observed_values(pairs[:, ::-1])
        reverse_y = np.where(observed, values, np.nan)
    logs = averages.log_predictive(evaluate, pairs, y, reverse_y)
    if scored.odds_correction != 1:
        normaliser = 1 + (scored.odds_correction - 1) * mean
        logs += y * np.log(scored.odds_correction) - np.log(normaliser)
        mean *= scored.odds_correction / normaliser
    return logs, mean, fit.converged


def _calibration(y: np.ndarray, mean: np.ndarray, weights: np.ndarray) -> float:
    """Bins hold equal predicted mass, so that the many unlikely pairs do not fill them all."""
    order = np.argsort(mean)
    mass = np.cumsum((weights * np.abs(mean))[order])
    bins = np.minimum(10 * mass / mass[-1], 9).astype(int)
    gaps = np.bincount(bins, (weights * (y - mean))[order])
    return float(np.abs(gaps).sum() / max(weights @ np.abs(y), 1e-300))
