"""`Fit`: the result of fitting a model."""

from __future__ import annotations

import json
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeslpm.components import Role
from bayeslpm.data.network import Network, Pairs
from bayeslpm.data.networks import Networks
from bayeslpm.inference.curvature import laplace_sd
from bayeslpm.inference.optimise.search import TUNED
from bayeslpm.inference.posterior import Posterior
from bayeslpm.inference.results import stacked, unaligned, with_fixed
from bayeslpm.inference.several import SeveralPosterior
from bayeslpm.inference.summary import describe_fit, summarise
from bayeslpm.likelihood.evaluator import Evaluator
from bayeslpm.predict import averages, dyads, mkl, nodes, ranking
from bayeslpm.predict.placement import DRAWS, Newcomer, Placement, Ties
from bayeslpm.runtime.display import card
from bayeslpm.runtime.interrupts import interruptible
from bayeslpm.runtime.limits import WORKING_VALUES, require_count, require_memory
from bayeslpm.runtime.parallel import Seed
from bayeslpm.spaces.alignment import Motion

if TYPE_CHECKING:
    import networkx as nx
    from matplotlib.axes import Axes

    from bayeslpm.model import Model


class ConvergenceWarning(UserWarning):
    """A fit that should not be trusted yet. The message says why, and what to do."""


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """What `Model.sample`, `find_map`, `restricted_mle` and `adopt` return.

    >>> fit = lpm.Model(nx.karate_club_graph()).find_map(random_seed=1)
    >>> fit.positions.shape, fit.converged
    ((34, 2), True)

    Attributes
    ----------
    model : The model that was fitted.
    idata : A DataTree for ArviZ. Positions are aligned, and a point estimate is one draw.
    """

    model: Model
    idata: xr.DataTree

    @cached_property
    def diagnostics(self) -> dict[str, Any]:
        """How the fit went: its `problems`, and the figures that its method reports."""
        return json.loads(self.idata.attrs["diagnostics"])

    @property
    def method(self) -> str:
        """One of "nuts", "langevin", "map", "restricted_mle" and "adopted"."""
        return self.diagnostics["method"]

    @property
    def converged(self) -> bool:
        """Whether every diagnostic passed."""
        return not self.diagnostics["problems"]

    @property
    def is_point_estimate(self) -> bool:
        return self.method in ("map", "restricted_mle")

    @property
    def is_tuned(self) -> bool:
        """Whether the variances were tuned to predict ties, and so are not estimates."""
        return self.diagnostics.get("scales") == TUNED

    def require_positions(self) -> None:
        if not self.model.dim:
            raise ValueError("A model with dim=0 has no positions; see fit.summary().")

    def require_estimates(self, purpose: str) -> None:
        """Refuse a fit whose variances were tuned, for a purpose that would believe them."""
        if self.is_tuned:
            raise ValueError(
                f"{purpose} needs estimates of the variances, and this fit's were tuned for "
                'prediction. Refit by sample(), or by find_map() without variances="predictive".'
            )

    @property
    def network(self) -> Network:
        return self.model.network

    @property
    def networks(self) -> Networks | None:
        """The waves or layers, if there are several. `network` is then their sum."""
        return self.model.networks

    @property
    def _posterior(self) -> Posterior:
        radius = self.diagnostics.get("radius")
        return self.model.posterior if radius is None else self.model.posterior.restricted(radius)

    def draws(self, at_most: int | None = None, *, aligned: bool = True) -> dict[str, np.ndarray]:
        """Every parameter as a (draw, ...) array, fixed ones too, over evenly spaced draws.

        With `aligned=False`, positions are in the frame of the position law.
        """
        draws = stacked(self.idata["posterior"], at_most)
        if not aligned:
            draws = unaligned(self._posterior, draws, stacked(self.idata["alignment"], at_most))
        return with_fixed(self._posterior, draws)

    @property
    def positions(self) -> pd.DataFrame:
        """Each node's position, by label or, if nodes move, by (time, label): its draws' mean."""
        mean = self.idata["posterior"]["position"].values.mean(axis=(0, 1), dtype=float)
        return nodes.position_table(self._posterior, mean)

    @interruptible()
    def mkl_positions(self, at: Hashable = None) -> pd.DataFrame:
        """latentnet's minimum Kullback-Leibler positions, in the frame of `positions`.

        Means of draws put alike nodes together. This is the layout that best reproduces the
        posterior's predictions for every pair. It has its own intercept, and so its own scale.
        """
        self.require_positions()
        layout = mkl.mkl_positions(self.evaluator(400, at))
        return pd.DataFrame(layout, self.network.index, self.positions.columns)

    @property
    def nodes(self) -> pd.DataFrame:
        """Positions, with each node's degree, uncertainty, effects and cluster where they exist.

        `sd` is the root mean square of the coordinates' standard deviations. An `isolate` has no
        ties: its draws lie far out on every side, and their mean says little. A network in
        several pieces gets each node's `component`, numbered from the largest.
        """
        return self._nodes.copy()

    @cached_property
    def _nodes(self) -> pd.DataFrame:
        own_frame = partial(self.some_draws, aligned=False)
        return nodes.node_table(
            self._posterior, self.idata["posterior"], self.diagnostics, own_frame
        )

    def movement(self, ci_prob: float = 0.9) -> pd.DataFrame:
        """How far each node moved since the wave before, by (time, node).

        Returns the mean `distance`, its `sd`, and the `lower` and `upper` ends of its interval. A
        node that the data say little about moves as far as the prior expects, but in no particular
        direction: `net`, the length of its mean step, shows the movement that there is evidence of.
        """
        if self._posterior.law.frames == 1:
            raise ValueError("Movement needs two waves or more, with Autoregressive positions.")
        return nodes.movement_table(self._posterior, self.some_draws()["position"], ci_prob)

    def summary(self, **options: Any) -> pd.DataFrame:
        """The parameters: ArviZ's summary with its `options`, or a point estimate's values.

        Rows are rounded to three decimals, or to more where their `sd` is small. Variances
        that were tuned for prediction stand in a column of their own.
        """
        blocks = map(self._posterior.block, self.idata["posterior"].data_vars)
        names = [x.name for x in blocks if x.role is not Role.NODE and not x.part_of]
        shown = self.idata.isel(self._posterior.law.shown(self.idata["posterior"]))
        table = summarise(shown, names, self.is_point_estimate, options)
        if self.is_tuned:
            tuned = (
                table.index.str.split("[").str[0].isin(self._posterior.names(Role.HYPERPARAMETER))
            )
            values = table["estimate"]
            table = table.assign(estimate=values.mask(tuned), tuned=values.where(tuned))
        return table

    def evaluator(self, at_most: int | None = None, at: Hashable = None) -> Evaluator:
        """Gives the predictor, the mean or the log probability of pairs, under each draw."""
        posterior = self.model.posterior
        if isinstance(posterior, SeveralPosterior) and at is not None and posterior.is_later(at):
            return Evaluator(*posterior.forecast(at, self.draws(at_most, aligned=False)))
        return Evaluator(*posterior.paired(self.draws(at_most))[posterior.number(at)])

    def some_draws(self, *, aligned: bool = True) -> dict[str, np.ndarray]:
        """Up to 1,000 `draws`, and fewer of a large network."""
        return self.draws(self.affordable_draws, aligned=aligned)

    @property
    def affordable_draws(self) -> int:
        values = self.network.n_nodes * self.model.positions.frames * max(self.model.dim, 1)
        return int(np.clip(WORKING_VALUES // values, 100, 1000))

    @interruptible()
    def predict(self, pairs: Pairs, at: Hashable = None) -> np.ndarray:
        """The probability of a tie at each pair of labels, averaged over draws.

        For families other than Bernoulli, it is the expected value. Under `reciprocity`, a missing
        tie whose reverse was observed is predicted given that. It is NaN where a covariate is.

        Returns an array in the order of `pairs`.

        Of several networks, `at` names the time or the layer. A later time, or "next", forecasts
        the wave after the last, in which the nodes keep their last attributes.
        """
        located = self.network.locate_pairs(pairs)
        return averages.expected_values(self.evaluator(at=at), located)

    @interruptible()
    def top_ties(
        self, k: int = 10, node: Hashable | None = None, *, draws: int = 200, at: Hashable = None
    ) -> pd.DataFrame:
        """The `k` likeliest pairs without an observed tie, overall or at one node. See `predict`.

        A point estimate puts alike nodes on one spot, which makes their ties equally likely. Such
        pairs are ranked by their shared partners (the Adamic-Adar index), and then by degree.
        Returns a table of `source`, `target` and `expected`, likeliest first.
        """
        located = None if node is None else self.network.locate([node])[0]
        pairs, values = ranking.likeliest(self.evaluator(draws, at), require_count("k", k), located)
        table = pd.DataFrame(self.network.label_pairs(pairs), columns=["source", "target"])
        return table.assign(expected=values)

    @interruptible()
    def place(
        self,
        ties: Ties,
        *,
        incoming: Ties | None = None,
        unobserved: Iterable[Hashable] = (),
        attributes: Mapping[Hashable, Any] | None = None,
        random_seed: Seed = None,
    ) -> Placement:
        """Place a new node without refitting, and predict its other ties.

        `ties` lists the fitted nodes that it is tied to, or maps them to values; `incoming` does
        so for ties towards it. Every other pair counts as absent unless it is in `unobserved`.
        Returns a `Placement`: draws of its position, and the expected value of each tie.
        """
        self.require_estimates("Placing a node")
        if self.networks:
            raise ValueError("Placing a node is for one network; add it to the data, and refit.")
        newcomer = Newcomer(
            self._posterior,
            ties,
            incoming,
            unobserved,
            {} if attributes is None else attributes,
        )
        motion = Motion(**stacked(self.idata["alignment"], DRAWS))
        rng = np.random.default_rng(random_seed)
        return newcomer.place(self.draws(DRAWS, aligned=False), motion, rng)

    def memberships(self) -> pd.DataFrame:
        """The probability that each node belongs to each cluster."""
        draws = self.some_draws(aligned=False)
        mean = sum(self._posterior.law.memberships(draws)) / len(draws[self._posterior.law.name])
        return pd.DataFrame(mean, self.network.index).rename_axis(columns="cluster")

    def cluster_count(self) -> pd.Series:
        """The posterior probability of each number of clusters that have a node in them."""
        if self.is_point_estimate:
            raise ValueError("The number of clusters has a posterior only after model.sample().")
        law, rng = self._posterior.law, np.random.default_rng(0)
        counts = [
            len(np.unique((x.cumsum(axis=1)[:, :-1] < rng.random((len(x), 1))).sum(axis=1)))
            for x in law.memberships(self.some_draws(aligned=False))
            for _ in range(4)  # Labels are drawn a few times, as they add noise of their own.
        ]
        shares = np.bincount(counts)[1:] / len(counts)
        return pd.Series(
            shares, pd.RangeIndex(1, len(shares) + 1, name="clusters"), name="probability"
        )

    def coclustering(self) -> pd.DataFrame:
        """The probability that two nodes share a cluster, as an n × n table."""
        index = self.network.index
        require_memory(24 * len(index) ** 2, "The co-clustering table", "Use memberships().")
        joined = np.hstack(
            memberships := list(self._posterior.law.memberships(self.some_draws(aligned=False)))
        )
        shared = joined @ joined.T / len(memberships)
        np.fill_diagonal(shared, 1)
        return pd.DataFrame(shared, index, index)

    def approximate_uncertainty(self) -> pd.Series:
        """For a point estimate: each node's Laplace standard deviation, on the scale of `sd`.

        It holds all other nodes fixed, so it is a lower bound, and closest where degrees are high.
        """
        if not self.is_point_estimate:
            raise ValueError("This fit has draws; its exact uncertainty is fit.nodes['sd'].")
        self.require_estimates("Uncertainty")
        self.require_positions()
        values = {name: x[0] for name, x in self.draws().items()}
        spread = laplace_sd(self._posterior, values, self.diagnostics["approximate"])
        return pd.Series(spread, self.network.index, name="approximate_sd")

    @interruptible()
    def pointwise_log_likelihood(self) -> xr.DataTree:
        """A copy of `idata` with the log-likelihood of each observed dyad, for `arviz.loo`.

        The dimension `dyad` has its two labels as the coordinates `source` and `target`, and
        its `time` or `layer` as `network`.
        """
        return dyads.with_log_likelihood(self.idata, self.model.posterior, self.draws())

    @interruptible()
    def posterior_predictive(self, *, random_seed: Seed = None) -> xr.DataTree:
        """A copy of `idata` with the observed dyads redrawn at each draw, for `arviz.plot_ppc_*`.

        The dimension `dyad` is as in `pointwise_log_likelihood`.
        """
        rng = np.random.default_rng(random_seed)
        return dyads.with_replicates(self.idata, self.model.posterior, self.draws(), rng)

    def to_networkx(self, at: Hashable = None) -> nx.Graph:
        """The network, or that `at` a time or layer, with the columns of `nodes` as attributes.

        A column whose name the network's own attributes have gets the prefix `fit_`.
        """
        network, table = self.network_at(at), self.nodes_at(at)
        graph, taken = network.to_networkx(), set(network.attributes)
        for name, column in table.items():
            while name in taken:
                name = f"fit_{name}"
            for label, value in zip(self.network.nodes, column.tolist(), strict=True):
                graph.nodes[label][name] = value
        return graph

    def network_at(self, at: Hashable = None) -> Network:
        """The network at a time or in a layer. By default, several are pooled."""
        posterior = self.model.posterior
        return self.network if at is None else posterior.likelihoods[posterior.number(at)].network

    def nodes_at(self, at: Hashable = None) -> pd.DataFrame:
        """`nodes` with one row for each, at a time if they move."""
        if self.model.positions.frames == 1:
            return self.nodes
        start, index = self.model.posterior.number(at) * self.network.n_nodes, self.network.index
        return self._nodes.iloc[start : start + len(index)].set_axis(index).copy()

    def plot(self, **options: Any) -> Axes:
        """Draw the map, and return its axes. `options` are those of `plots.positions`."""
        from bayeslpm import plots

        return plots.positions(self, **options)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the network, the model and the draws to one netCDF file; `load` reads it."""
        from bayeslpm import storage

        storage.save(self, path)

    def to_csv(self, path: str | PathLike[str]) -> None:
        """Write `nodes`, with labels that a spreadsheet will keep as text."""
        from bayeslpm import storage

        storage.write_table(self.nodes, path)

    def _repr_html_(self) -> str:
        return card(repr(self), self.summary(), good=self.converged)

    def __repr__(self) -> str:
        sizes = self.idata["posterior"].sizes
        how = f"{sizes['chain']} chains of {sizes['draw']:,} draws"
        how = "a point estimate" if self.is_point_estimate else how
        head = f"Fit by {self.method}: {how}, {'converged' if self.converged else 'NOT converged'}"
        lines = [head, *self.diagnostics["problems"]]
        lines += describe_fit(self.diagnostics)
        if self.model.dim and (count := self.network.components.max()):
            limit = "radius" if "radius" in self.diagnostics else "prior"
            lines.append(
                f"The network has {count + 1:,} separate components. The data only keep them "
                f"apart: how far is set by the {limit}."
            )
        return "\n  ".join(lines)
