"""Predictive checks: does the observed network look like the ones that the model makes?"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from itertools import combinations, pairwise
from typing import Any

import numpy as np
import pandas as pd

from bayeslpm.data.network import Network
from bayeslpm.data.networks import TIME
from bayeslpm.fit import Fit
from bayeslpm.inference.summary import interval
from bayeslpm.model import Model
from bayeslpm.priors import Values
from bayeslpm.runtime.display import card
from bayeslpm.runtime.interrupts import interruptible
from bayeslpm.runtime.limits import require_count
from bayeslpm.runtime.parallel import Seed, each_job
from bayeslpm.runtime.progress import counting
from bayeslpm.statistics import Statistics, overlap

type OwnStatistics = Mapping[str, Callable[[Network], float]]

SURPRISING = 0.02
_MOST_CROSSED = 6  # Of more layers than this, only neighbours are compared.
_MORE_STRUCTURE = "try a higher `dim`, another link, or clusters"
# What to say when the observed value is above the replicates, and when it is below them.
_VERDICTS = {
    "edges": (
        "ties are underpredicted: free the link's parameters",
        "ties are overpredicted: free the link's parameters",
    ),
    "max_degree": (
        "hubs are underpredicted: try sociality",
        "degrees are more even than the model allows",
    ),
    "isolates": (
        "isolates are underpredicted: try sociality",
        "isolates are overpredicted: were they left out of the data?",
    ),
    "triangles": (
        f"triangles are underpredicted: {_MORE_STRUCTURE}",
        "triangles are overpredicted: try sociality or links.Krein",
    ),
    "transitivity": (
        f"clustering is underpredicted: {_MORE_STRUCTURE}",
        "clustering is overpredicted: try sociality or links.Krein",
    ),
    "reciprocity": (
        "mutual ties are underpredicted: try reciprocity=True, on binary ties",
        "mutual ties are overpredicted: try sociality or Sender and Receiver",
    ),
    "components": (
        "the network is more fragmented than predicted: try sociality",
        "the network is better connected than predicted: was it cut to one component?",
    ),
    "squared_weight": (
        "large values are underpredicted: try NegativeBinomial or sociality",
        "values vary less than predicted: try another family",
    ),
    "four_cycles": (
        f"four-cycles are underpredicted: {_MORE_STRUCTURE}",
        "four-cycles are overpredicted: try sociality or another link",
    ),
    "reverse_correlation": (
        "a pair's two values are more alike than predicted: try reciprocity=True, under Normal",
        "a pair's two values are less alike than predicted: try sociality",
    ),
    "kept": (
        "ties last longer than predicted: try covariates.Previous()",
        "ties last less long than predicted: try a lower persistence, or Previous()",
    ),
    "formed": (
        "more ties are new than predicted: try a lower persistence, or Previous()",
        "fewer ties are new than predicted: try covariates.Previous()",
    ),
    "dropped": (
        "more ties end than predicted: try a lower persistence, or Previous()",
        "fewer ties end than predicted: try covariates.Previous()",
    ),
    "shared": (
        "the layers overlap more than their positions explain: try a higher `dim`, or sociality",
        "the layers overlap less than predicted: fit them apart",
    ),
    "first_side_degree": ("the first side's degrees are not reproduced: try sociality",) * 2,
    "second_side_degree": ("the second side's degrees are not reproduced: try sociality",) * 2,
    "degree": ("the degrees are not reproduced: try sociality",) * 2,
    "in_degree": ("the in-degrees are not reproduced: try sociality",) * 2,
    "out_degree": ("the out-degrees are not reproduced: try sociality",) * 2,
    "shared_partners": (f"shared partners are not reproduced: {_MORE_STRUCTURE}",) * 2,
    "geodesics": ("path lengths are not reproduced: try sociality or another link",) * 2,
}


@dataclass(frozen=True, repr=False)
class PredictiveCheck:
    """Statistics of the `observed` network, and of each network `replicated` from the model.

    A statistic is a number, or a distribution: counts at 0, 1, 2 and so on. `kind` is
    "posterior", "prior", or "plug-in" for a point estimate, whose intervals are too narrow. Of
    several `networks`, each has its own statistics, as in "edges [2020]".

    >>> check = lpm.prior_predictive_check(lpm.Model(nx.karate_club_graph()), 20, random_seed=1)
    >>> float(check.summary().loc["edges", "observed"])
    78.0
    """

    kind: str
    observed: dict[str, np.ndarray]
    replicated: dict[str, np.ndarray]
    networks: int = 1

    def tail_probability(self, name: str) -> float:
        """Two-sided for a number. For a distribution, of a gap from the mean at least as wide."""
        observed, replicated = self.observed[name], self.replicated[name]
        if observed.ndim == 0:
            rarer = min((replicated >= observed).sum(), (replicated <= observed).sum())
            return min(1.0, 2 * (rarer + 1) / (len(replicated) + 1))
        counts = np.vstack([observed, replicated])
        # Square roots steady the variance of counts; tail sums make the comparison smooth.
        tails = np.sqrt(counts[:, ::-1].cumsum(axis=1))
        gaps = ((tails - tails.mean(axis=0)) ** 2 / (tails.var(axis=0) + 0.25)).sum(axis=1)
        return float((gaps >= gaps[0]).mean())

    def verdict(self, name: str) -> str:
        """Either "ok", or what is wrong and what to try."""
        observed, replicated = self.observed[name], self.replicated[name]
        p, least = self.tail_probability(name), (1 if observed.ndim else 2) / (len(replicated) + 1)
        if p > least and p >= SURPRISING / self.networks:
            return "ok"
        if p >= SURPRISING:
            return "beyond every replicate: use at least 100 `replicates` to judge"
        if self.kind == "prior":
            return "the priors make this unlikely: widen them"
        above, below = _VERDICTS.get(_statistic(name), ("underpredicted", "overpredicted"))
        return above if observed.mean() > replicated.mean() else below

    @property
    def passed(self) -> bool:
        return not self.flagged

    def summary(self, ci_prob: float = 0.9) -> pd.DataFrame:
        """One row a statistic. For a distribution's intervals, see `distribution`."""
        rows = {}
        for name, observed in self.observed.items():
            numbers = {"observed": float(observed)} if observed.ndim == 0 else {}
            numbers |= interval(self.replicated[name], ci_prob) if numbers else {}
            rows[name] = numbers | {"p": self.tail_probability(name), "verdict": self.verdict(name)}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis(f"{self.kind} check")

    def distribution(self, name: str, ci_prob: float = 0.9) -> pd.DataFrame:
        """Observed and replicated counts at each value."""
        columns = {"observed": self.observed[name], **interval(self.replicated[name], ci_prob)}
        table = pd.DataFrame(columns).rename_axis(name)
        if _statistic(name) == "geodesics":
            table = table.iloc[np.roll(table.index, -1)].rename({0: "unreachable"})
        return table

    @property
    def flagged(self) -> dict[str, str]:
        """The verdicts that are not "ok", by statistic."""
        return {name: x for name in self.observed if (x := self.verdict(name)) != "ok"}

    def _repr_html_(self) -> str:
        table = self.summary().rename_axis(None)
        flagged = (table["verdict"] != "ok").sum()
        count = f"{flagged or 'none'} of {len(table)} statistics flagged"
        return card(f"{self.kind.capitalize()} predictive check: {count}", table, good=not flagged)

    def __repr__(self) -> str:
        return self.summary().to_string(na_rep="", float_format="{:.4g}".format)


def _statistic(name: str) -> str:
    """Without the networks that it is of, which `_measure_all` adds in brackets."""
    return name.partition(" [")[0]


def stack(values: Iterable[Any]) -> np.ndarray:
    """Numbers as a vector, or counts of unequal length as a table padded with zeros."""
    arrays = [np.asarray(x, dtype=np.float64) for x in values]
    width = max(x.size for x in arrays)
    return np.array([np.pad(x, (0, width - x.size)) if x.ndim else x for x in arrays])


def posterior_predictive_check(
    fit: Fit,
    replicates: int = 200,
    *,
    statistics: OwnStatistics | None = None,
    progressbar: bool = True,
    executor: Executor | None = None,
    random_seed: Seed = None,
) -> PredictiveCheck:
    """Compare the network with `replicates` drawn from the fit, each with the same pairs missing.

    `statistics` adds your own: functions from a `Network` to a number, by name. Returns a
    `PredictiveCheck`, which prints each statistic with its verdict.

    >>> fit = lpm.Model(nx.karate_club_graph()).find_map(random_seed=1)
    >>> lpm.posterior_predictive_check(fit, random_seed=1).verdict("max_degree")
    'hubs are underpredicted: try sociality'
    """
    draws = fit.draws(require_count("replicates", replicates, 2))
    count = len(draws[fit.model.positions.name])
    values = [{name: x[r % count] for name, x in draws.items()} for r in range(replicates)]
    kind = "plug-in" if fit.is_point_estimate else "posterior"
    return _check(
        kind, fit.model, list(values), statistics or {}, progressbar, executor, random_seed
    )


def prior_predictive_check(
    model: Model,
    replicates: int = 200,
    *,
    statistics: OwnStatistics | None = None,
    progressbar: bool = True,
    executor: Executor | None = None,
    random_seed: Seed = None,
) -> PredictiveCheck:
    """Compare the network with `replicates` drawn from the model's priors, as a `PredictiveCheck`.

    >>> lpm.prior_predictive_check(lpm.Model(nx.karate_club_graph()), 20, random_seed=1).kind
    'prior'
    """
    unknown: list[Values | None] = [None] * require_count("replicates", replicates, 2)
    return _check("prior", model, unknown, statistics or {}, progressbar, executor, random_seed)


@interruptible()
def _check(
    kind: str,
    model: Model,
    values: list[Values | None],
    own: OwnStatistics,
    progressbar: bool,
    executor: Executor | None,
    seed: Seed,
) -> PredictiveCheck:
    given = [x.network for x in model.posterior.likelihoods]
    sources = max(Statistics(model.network).affordable_sources // len(given), 64)
    jobs = list(zip(values, np.random.default_rng(seed).spawn(len(values)), strict=True))
    size = 1 if executor is None else 25  # Each batch sends the model to a worker.
    batches = [jobs[start : start + size] for start in range(0, len(jobs), size)]
    rows = [_measure_all(model, own, sources, given)]
    with counting("Simulating networks", len(jobs), progressbar) as advance:
        for batch in each_job(partial(_replicate, model, own, sources), batches, executor):
            rows += batch
            advance(len(batch))
    table = {name: stack(row[name] for row in rows) for name in rows[0]}
    observed = {name: np.asarray(x[0]) for name, x in table.items()}
    return PredictiveCheck(kind, observed, {name: x[1:] for name, x in table.items()}, len(given))


def _replicate(
    model: Model,
    own: OwnStatistics,
    sources: int,
    jobs: list[tuple[Values | None, np.random.Generator]],
) -> list[dict[str, Any]]:
    posterior = model.posterior
    drawn = (posterior.draw_networks(x or posterior.draw_prior(rng), rng) for x, rng in jobs)
    return [_measure_all(model, own, sources, list(networks)) for networks in drawn]


def _measure_all(
    model: Model, own: OwnStatistics, sources: int, networks: list[Network]
) -> dict[str, Any]:
    """Each network's statistics, and those between them."""
    if not (data := model.networks):
        return _measure(model, own, sources, *networks)
    named = list(zip(data.names, [*list(data.values())[: -len(networks)], *networks], strict=True))
    row = {
        f"{name} [{key}]": x
        for key, network in named[-len(networks) :]
        for name, x in _measure(model, own, sources, network).items()
    }
    crossed = data.kind != TIME and len(named) <= _MOST_CROSSED
    for (a, first), (b, second) in combinations(named, 2) if crossed else pairwise(named):
        counts = dict(zip(("kept", "dropped", "formed"), overlap(first, second), strict=True))
        if data.kind == TIME:
            row |= {f"{name} [{a} to {b}]": x for name, x in counts.items()}
        else:
            row[f"shared [{a}, {b}]"] = counts["kept"]
    return row


def _measure(model: Model, own: OwnStatistics, sources: int, network: Network) -> dict[str, Any]:
    network = network.with_edges(network.edges, model.family.response(network.weights))
    names = [] if model.family.binary else ["total_weight", "squared_weight"]
    if model.family.sparse:
        names += ["edges", "max_degree", "isolates", "components"]
        names += [] if network.bipartite else ["triangles", "transitivity"]
        names += ["reciprocity", "in_degree", "out_degree"] if network.directed else ["degree"]
        two_sides = ["first_side_degree", "second_side_degree", "four_cycles"]
        names += two_sides if network.bipartite else ["shared_partners"]
    elif not network.bipartite:
        names += ["reverse_correlation"] * network.directed
        names += ["balance"] * (model.family.dtype is np.int64)
    statistics = Statistics(network)
    row = {name: getattr(statistics, name) for name in names} | model.family.statistics(network)
    if model.family.sparse:
        row["geodesics"] = statistics.geodesics(sources)
    for name, function in own.items():
        row[name] = float(function(network))
        if np.isnan(row[name]):
            raise ValueError(f"The statistic {name!r} is NaN for some network; define it there.")
    return row
