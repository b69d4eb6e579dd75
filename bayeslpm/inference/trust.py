"""What a fit that has not converged can still be used for: whatever its chains agree on."""

from typing import Any

import numpy as np

from bayeslpm.inference.diagnostics import REST_OF_MAP, Diagnosis
from bayeslpm.inference.posterior import Posterior
from bayeslpm.inference.results import with_fixed
from bayeslpm.likelihood.evaluator import Evaluator
from bayeslpm.priors import Values

# Chains agree on probabilities if, for this share of them, their means lie this close together.
_SHARE, _RANGE = 0.99, 0.1
_PAIRS = round(10 / (1 - _SHARE))  # Ties, and as many others: ten of each lie beyond that share.


def verdict(
    posterior: Posterior, draws: Values, chains: int, diagnosis: Diagnosis
) -> dict[str, Any]:
    """The report on tidy `draws`. If they have problems, the last says what is `trusted` anyway."""
    trusted, draws = dict(diagnosis.trusted), with_fixed(posterior, draws)
    clustered = any(x.switches for x in posterior.blocks.values())
    if not diagnosis.problems or not any(trusted.values()):
        trusted |= dict.fromkeys(
            ["predictions", *["memberships"] * clustered], not diagnosis.problems
        )
    else:
        trusted["predictions"] = _agree(_predictions(posterior, draws), chains)
        if clustered:
            law, spacing = posterior.law, -(-posterior.shape[0] // (2 * _PAIRS))
            shares = law.memberships(draws | {law.name: draws[law.name][:, ::spacing]})
            trusted["memberships"] = _agree(np.array(list(shares)), chains)
    report = diagnosis.report | {"trusted": trusted}
    if diagnosis.problems:
        names = {"map": "whole map"} if REST_OF_MAP in trusted else {}
        good, bad = (
            [f"the {names.get(name, name)}" for name, x in trusted.items() if x == wanted]
            for wanted in (True, False)
        )
        sentences = [f"The chains agree on {_listed(good, 'and')}."] if good else []
        sentences += [f"Do not rely on {_listed(bad, 'or')}."] if bad else []
        report["problems"] = [*diagnosis.problems, " ".join(sentences)]
    return report


def _listed(names: list[str], conjunction: str) -> str:
    *first, last = names
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def typical_pairs(posterior: Posterior) -> list[np.ndarray]:
    """Some ties and about as many other pairs, in each network."""
    rng, count = np.random.default_rng(0), -(-_PAIRS // len(posterior.likelihoods))
    kinds = [(x.network.edges, x.design.probe_pairs()) for x in posterior.likelihoods]
    return [np.concatenate([rng.permutation(x)[:count] for x in both]) for both in kinds]


def _predictions(posterior: Posterior, draws: Values) -> np.ndarray:
    """Expected values by (draw, pair), in the data's unit or, if that is larger, their own."""
    likelihood, parts = (
        posterior.likelihood,
        zip(posterior.paired(draws), typical_pairs(posterior), strict=True),
    )
    means = np.hstack([Evaluator(*own)("mean", pairs) for own, pairs in parts])
    return means / np.maximum(
        likelihood.scale.unit, np.abs(means.mean(axis=0)) * likelihood.family.sparse
    )


def _agree(values: np.ndarray, chains: int) -> bool:
    means = values.reshape(chains, len(values) // chains, -1).mean(axis=1)
    return bool(np.quantile(np.ptp(means, axis=0), _SHARE) <= _RANGE)
