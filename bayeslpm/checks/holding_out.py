"""Which pairs a comparison hides, and how a model that was fitted without them scores on them."""

from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayeslpm.data.network import Network, is_among, pairs_from_keys
from bayeslpm.data.networks import TIME, pooled
from bayeslpm.families import as_family
from bayeslpm.fit import Fit
from bayeslpm.inference.mcmc.sampling import first_round
from bayeslpm.likelihood import Likelihood
from bayeslpm.likelihood.evaluator import Evaluator
from bayeslpm.model import QUIET, Model
from bayeslpm.predict import averages
from bayeslpm.runtime.limits import require_count, require_memory

_MOST_DYADS_SCORED = 500_000
_ABSENT_TO_A_TIE = 10


@dataclass(frozen=True)
class Folds:
    """The pairs to score, in `folds`. A sampled absent pair stands for `weight` of them.

    The two ties of a directed pair have one number in `units`, and lie in one fold. Each is scored
    wherever the `networks`, which are the last of the data, have observed it.
    """

    networks: list[Network]
    pairs: np.ndarray
    weights: np.ndarray
    units: np.ndarray
    folds: np.ndarray
    odds_correction: float
    forecast: bool


class Scores(NamedTuple):
    """For each value that was held out."""

    y: np.ndarray
    weights: np.ndarray
    units: np.ndarray
    logs: np.ndarray
    means: np.ndarray


def choose_folds(
    models: list[Model], folds: int, forecast: bool, rng: np.random.Generator
) -> Folds:
    """Pairs are chosen whatever their direction, as a tie tells much about its reverse."""
    data = models[0].networks
    if forecast and not (data and data.kind == TIME and len(data) > 2):
        raise ValueError('holdout="last" needs at least three networks over time.')
    networks = _modelled_by_all(models, forecast)
    network = pooled(networks) if data else networks[0]
    wanted = _ABSENT_TO_A_TIE * network.n_edges
    if models[0].family.binary and network.n_dyads - network.n_edges > max(
        _MOST_DYADS_SCORED, 2 * wanted
    ):
        tied = _with_reverses(network, network.edges)
        absent = _with_reverses(
            network, network.absent_pairs(wanted // (1 + network.directed), rng)
        )
        absent = absent[~is_among(network.keys(absent), network.keys(tied))]
        pairs, share = np.concatenate([tied, absent]), len(absent) / (network.n_dyads - len(tied))
        weights = np.repeat([1, 1 / share], [len(tied), len(absent)])
    else:
        size = 120 * network.n_dyads * len(networks)
        require_memory(size, "Holding out every dyad", "Compare on fewer nodes.")
        pairs, weights, share = network.observed_dyads(), np.ones(network.n_dyads), 1.0
    keys, units = np.unique(network.keys(np.sort(pairs)), return_inverse=True)
    if forecast:
        return Folds(networks, pairs, weights, units, 0 * units, 1.0, True)
    assigned = rng.permutation(len(keys)) % require_count("folds", folds, 2, len(keys))
    # Hiding ties at a higher rate than absent pairs lowers the fitted odds by a known factor.
    correction = (1 - share / folds) / (1 - 1 / folds)
    return Folds(networks, pairs, weights, units, assigned[units], correction, False)


def _modelled_by_all(models: list[Model], only_last: bool) -> list[Network]:
    """`Previous` leaves out the first wave, and the pairs that it has no value for."""
    parts = zip(*(reversed(x.posterior.likelihoods) for x in models), strict=False)
    networks = [x[0].network.hide(np.concatenate([y.network.missing for y in x])) for x in parts]
    return networks[:1] if only_last else networks[::-1]


def _with_reverses(network: Network, pairs: np.ndarray) -> np.ndarray:
    """The observed dyads between the same nodes, sorted."""
    keys = network.keys(np.concatenate([pairs, pairs[:, ::-1]]) if network.directed else pairs)
    return network.observed(pairs_from_keys(np.unique(keys), network.n_nodes))


def score_fold(
    plan: Folds, method: str, options: dict[str, Any], job: tuple[Model, int, int]
) -> tuple[list[Scores], bool]:
    """The scores in each network, and whether the fit converged."""
    model, fold, seed = job
    rows, data, count = np.flatnonzero(plan.folds == fold), model.networks, len(plan.networks)
    # A rare level may be hidden whole, and must keep its place.
    family = as_family(model.options["family"]).for_network(model.posterior.stacked)
    if method != "map":
        brief = {} if plan.forecast else {"max_draws": 2 * first_round(method)}
        options = {"method": method, "progressbar": False} | brief | options
    if data and plan.forecast:
        fit = _fitted(
            model.replace(data.select(list(data)[:-1]), family=family), method, options, seed
        )
        evaluators = [fit.evaluator(fit.affordable_draws, list(data)[-1])]
    else:
        fit = _fitted(
            model.replace(model.data.hide(plan.pairs[rows]), family=family), method, options, seed
        )
        parts = zip(
            fit.model.posterior.paired(fit.some_draws()), model.posterior.likelihoods, strict=True
        )
        evaluators = [Evaluator(_with_covariates(x, whole), draws) for (x, draws), whole in parts]
    scores = [_score(plan, rows, *x) for x in zip(plan.networks, evaluators[-count:], strict=True)]
    return scores, fit.converged


def _fitted(model: Model, method: str, options: dict[str, Any], seed: int) -> Fit:
    quietly = copy_context()
    quietly.run(QUIET.set, True)
    fitter = model.find_map if method == "map" else model.sample
    fit = quietly.run(partial(fitter, **options, random_seed=seed))
    if fit.diagnostics.get("interrupted"):
        raise KeyboardInterrupt
    return fit


def _with_covariates(training: Likelihood, whole: Likelihood) -> Likelihood:
    """A pair that is hidden in every wave is scored given its value in the wave before."""
    if getattr(whole.network, "before", None) is None:
        return training
    return training.on(whole.network.hide(training.network.missing))


def _score(plan: Folds, rows: np.ndarray, network: Network, evaluate: Evaluator) -> Scores:
    design = evaluate.likelihood.design
    seen, y, *_ = design.observed_values(plan.pairs[rows], network)
    rows, y = rows[seen > 0], y[seen > 0]
    pairs, reverse_y = plan.pairs[rows], np.full(len(rows), np.nan)
    mean = averages.expected_values(evaluate, pairs)
    if network.directed:
        observed, values, *_ = design.observed_values(pairs[:, ::-1], network)
        reverse_y = np.where(observed, values, np.nan)
    logs = averages.log_predictive(evaluate, pairs, y, reverse_y)
    if plan.odds_correction != 1:
        normaliser = 1 + (plan.odds_correction - 1) * mean
        logs += y * np.log(plan.odds_correction) - np.log(normaliser)
        mean *= plan.odds_correction / normaliser
    return Scores(y, plan.weights[rows], plan.units[rows], logs, mean)
