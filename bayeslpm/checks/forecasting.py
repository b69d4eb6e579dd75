"""Forecasts of a fitted projective network, grown to more nodes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayeslpm.checks.predictive import stack
from bayeslpm.fit import Fit
from bayeslpm.inference.summary import interval
from bayeslpm.positions import Arrivals
from bayeslpm.runtime.interrupts import interruptible
from bayeslpm.runtime.limits import MAX_NODES, require_count
from bayeslpm.runtime.parallel import Seed
from bayeslpm.simulation import Simulation
from bayeslpm.statistics import Statistics

_STATISTICS = ("edges", "mean_degree", "max_degree", "transitivity", "degree")


@dataclass(frozen=True, repr=False)
class Forecast:
    """Each statistic's simulated `draws`. `kind` is "posterior", or "plug-in" for a MAP fit."""

    kind: str
    draws: dict[str, np.ndarray]

    def summary(self, ci_prob: float = 0.9) -> pd.DataFrame:
        rows = {name: interval(x, ci_prob) for name, x in self.draws.items() if x.ndim == 1}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis(f"{self.kind} forecast")

    def degree_distribution(self, ci_prob: float = 0.9) -> pd.DataFrame:
        """How many nodes will have each degree."""
        return pd.DataFrame(interval(self.draws["degree"], ci_prob)).rename_axis("degree")

    def __repr__(self) -> str:
        return self.summary().to_string(float_format="{:.5g}".format)


@interruptible()
def forecast(fit: Fit, n: int, replicates: int = 200, *, random_seed: Seed = None) -> Forecast:
    """The edges, degrees and transitivity of the fitted network once it has `n` nodes.

    The observed ties stay. New nodes arrive by the model's position law. Returns a `Forecast`,
    with a `summary()` and a `degree_distribution()`.

    >>> fit = lpm.Model(nx.karate_club_graph()).find_map(random_seed=1)
    >>> bool(lpm.forecast(fit, 68, 20, random_seed=1).summary().loc["edges", "lower"] > 78)
    True
    """
    model, network, rng = fit.model, fit.network, np.random.default_rng(random_seed)
    require_count("n", n, network.n_nodes + 1, MAX_NODES)
    if not model.is_plain or fit.method == "restricted_mle":
        raise ValueError(
            "A forecast needs a posterior or a MAP fit of a fully observed, undirected Bernoulli "
            "model without covariates or sociality, which new nodes would have no values for."
        )
    fit.require_estimates("A forecast")
    draws = fit.draws(require_count("replicates", replicates), aligned=False)
    rows = []
    for r in range(replicates):
        values = {name: x[r % len(x)].astype(float) for name, x in draws.items()}
        now = model.positions.time_of(values, network.n_nodes)
        times = np.full(network.n_nodes, now)
        arrivals = Arrivals(times, values[model.positions.name], times)
        present = Simulation(network, arrivals, values, now, model.link, model.positions)
        statistics = Statistics(present.grow(n, random_seed=rng).network)
        rows.append([getattr(statistics, name) for name in _STATISTICS])
    columns = dict(zip(_STATISTICS, map(stack, zip(*rows, strict=True)), strict=True))
    return Forecast("plug-in" if fit.is_point_estimate else "posterior", columns)
