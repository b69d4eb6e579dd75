"""What a fit and its check say, in sentences."""

from typing import NamedTuple

import numpy as np

from bayeslpm.checks import PredictiveCheck
from bayeslpm.fit import Fit
from bayeslpm.inference.summary import describe_fit
from bayeslpm.positions.autoregressive import PERSISTENCE
from bayeslpm.predict.averages import expected_values

_MOST_LISTED, _PAIRS = 8, 2000


class Finding(NamedTuple):
    """`kind` is "good", "bad" or "plain"."""

    text: str
    kind: str = "plain"


def findings(fit: Fit, check: PredictiveCheck) -> list[Finding]:
    said = [*_separation(fit), *_coefficients(fit), *_structure(fit)]
    return [Finding(_data(fit)), _trust(fit), *map(Finding, said), *_checks(check)]


def _data(fit: Fit) -> str:
    network, data = fit.network, fit.networks
    ties = sum(x.n_edges for x in data.values()) if data else network.n_edges
    where = f" in {len(data)} {data.noun}s" if data else ""
    return (
        f"The network is {network.kind}, with {network.n_nodes:,} nodes and {ties:,} ties{where}."
    )


def _trust(fit: Fit) -> Finding:
    notes = describe_fit(fit.diagnostics)
    if fit.is_point_estimate:
        notes.append(
            "A point estimate has no uncertainty, so its checks flag more than a posterior's."
        )
    if not fit.converged:
        problems = fit.diagnostics["problems"]
        problems = problems if len(problems) < 5 else [problems[0], *problems[-2:]]
        return Finding(" ".join(["The fit has NOT converged.", *problems, *notes]), "bad")
    verdict = "The search converged." if fit.is_point_estimate else "The chains converged."
    return Finding(" ".join([verdict, *notes]), "good")


def _separation(fit: Fit) -> list[str]:
    evaluate = fit.evaluator(100, fit.model.posterior.keys[-1])
    network, rng = evaluate.likelihood.network, np.random.default_rng(0)
    kinds = rng.permutation(network.edges)[:_PAIRS], network.absent_pairs(_PAIRS, rng)
    if not (fit.model.family.binary and all(map(len, kinds))):
        return []
    tied, other = (expected_values(evaluate, x).mean() for x in kinds)
    where = f"In the last {fit.networks.noun}, the" if fit.networks else "The"
    return [
        f"{where} model gives the observed ties a mean chance of {100 * tied:.2g}%, and the other "
        f"pairs {100 * other:.2g}%. It was fitted to them, so new pairs would differ less."
    ]


def _value(draws: np.ndarray) -> str:
    low, high = np.quantile(draws, [0.025, 0.975])
    return f"{np.median(draws):.3g}" + f" (95% interval {low:.3g} to {high:.3g})" * (len(draws) > 1)


def _coefficients(fit: Fit) -> list[str]:
    likelihood, said = fit.model.likelihood, []
    for k in likelihood.regression.free[:_MOST_LISTED]:
        x = fit.idata["posterior"]["coefficient"].values[..., k].ravel()
        effect = f"adds {_value(x)} to the predictor"
        if fit.model.family.binary and np.abs(x).max() < 20:
            effect = f"multiplies the odds of a tie by {_value(np.exp(x))}"
        unsure = " The data leave its sign open." * bool(0.025 < np.mean(x > 0) < 0.975)
        given = "At a given distance, one" if fit.model.dim else "One"
        said.append(f"{given} unit more of {likelihood.covariate_names[k]} {effect}.{unsure}")
    return said


def _structure(fit: Fit) -> list[str]:
    said, posterior, nodes = [], fit.idata["posterior"], fit.nodes
    if PERSISTENCE in posterior:
        value = _value(posterior[PERSISTENCE].values.ravel())
        said.append(f"From one wave to the next, a node's positions have the correlation {value}.")
    if "cluster" in nodes:
        sizes = ", ".join(f"{x:,}" for x in nodes["cluster"].value_counts())
        unsure = int((fit.memberships().max(axis=1) < 0.8).sum())
        said.append(f"The clusters have {sizes} nodes; {unsure:,} are under 80% sure of theirs.")
    if "sd" in nodes and (sd := nodes["sd"][~nodes["isolate"]]).size:
        spread = np.sqrt(fit.positions.var().mean())
        said.append(
            f"A typical node's position is known to within {sd.median():.2g} (one sd), on a map "
            f"whose nodes spread by {spread:.2g}."
        )
    return said


def _checks(check: PredictiveCheck) -> list[Finding]:
    if check.passed:
        count = len(check.observed)
        return [
            Finding(
                f"Networks simulated from the fit resemble the data in all {count} checks.", "good"
            )
        ]
    names: dict[str, list[str]] = {}
    for name, verdict in check.flagged.items():
        names.setdefault(verdict, []).append(name.replace("_", " "))
    return [
        Finding(f"The check of {', '.join(x[:4])}{' and more' * (len(x) > 4)}: {verdict}.", "bad")
        for verdict, x in names.items()
    ]
