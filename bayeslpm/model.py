"""`Model`: a network, a link and priors, ready to fit."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import Executor
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayeslpm.data.network import Network
from bayeslpm.data.networks import Networks
from bayeslpm.families import Family
from bayeslpm.fit import ConvergenceWarning, Fit
from bayeslpm.inference.adoption import adopt_draws
from bayeslpm.inference.building import build_posterior
from bayeslpm.inference.description import describe
from bayeslpm.inference.mcmc.sampling import Plan, choose_method, sample_posterior
from bayeslpm.inference.optimise.existence import unbounded_parameters
from bayeslpm.inference.optimise.search import Search, find_mode
from bayeslpm.inference.posterior import Posterior
from bayeslpm.inference.results import as_json, as_tree, tidy
from bayeslpm.likelihood import Likelihood
from bayeslpm.likelihood.likelihood import Terms
from bayeslpm.links import Link
from bayeslpm.positions import Arrivals, PositionLaw
from bayeslpm.priors import Parameter, is_fixed
from bayeslpm.runtime.display import card
from bayeslpm.runtime.interrupts import interruptible
from bayeslpm.runtime.parallel import Seed, using_cores
from bayeslpm.simulation import SimulatedNetworks, Simulation

# For callers that report on convergence themselves. Warning filters are not safe among threads.
QUIET: ContextVar[bool] = ContextVar("quiet", default=False)


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Model:
    """A latent position model: y_ij ~ family(link(z_i, z_j) + node effects + covariates).

    Print it to see the equation, every prior, and how the data were read.

    >>> model = lpm.Model(nx.karate_club_graph(), dim=2, sociality=True)

    Parameters
    ----------
    data : A `Network`, or whatever `as_network` takes; or `Networks`, over time or in layers.
    dim : The dimension of the positions: 2, unless the link has its own. With 0 there are none.
    link : From `links`, or its name. The default is `Logistic()`.
    positions : From `positions`. The default is `Gaussian()`, or `Autoregressive()` over time.
    family : From `families`, or its name.
    covariates : From `covariates`, or your own `terms.Term`.
    sociality : Whether each node has a random effect (two, if directed). A number or a `Prior`
        sets the effects' variance. A directed network also takes "sender" or "receiver" alone,
        one "shared" effect, or two that are "correlated".
    reciprocity : Whether the two ties of a directed pair depend on each other. A number or a
        `Prior` sets the parameter.
    by_side : Whether each side of a bipartite network has its own variances.
    intercept_sd : How far the intercepts of several networks differ. With 0 they are equal.
    distance_weight : What each layer after the first multiplies distances by.
    """

    posterior: Posterior
    networks: Networks | None
    _given: dict[str, Any]

    def __init__(
        self,
        data: Any,
        dim: int | None = None,
        *,
        link: Link | str | None = None,
        positions: PositionLaw | None = None,
        family: Family | str = "bernoulli",
        covariates: Terms = (),
        sociality: bool | str | Parameter = False,
        reciprocity: bool | Parameter = False,
        by_side: bool = True,
        intercept_sd: Parameter | None = None,
        distance_weight: Parameter | None = None,
    ) -> None:
        given: dict[str, Any] = {
            "dim": dim,
            "link": link,
            "family": family,
            "covariates": tuple(covariates or ()),
            "sociality": sociality,
            "reciprocity": reciprocity,
            "by_side": by_side,
            "positions": positions,
        }
        priors = {"intercept_sd": intercept_sd, "distance_weight": distance_weight}
        given |= {name: x for name, x in priors.items() if x is not None}
        networks = data if isinstance(data, Networks) else None
        vars(self).update(posterior=build_posterior(data, **given), networks=networks, _given=given)

    @property
    def covariates(self) -> Terms:
        return self._given["covariates"]

    @property
    def likelihood(self) -> Likelihood:
        return self.posterior.likelihood

    @property
    def network(self) -> Network:
        """Of several networks, those that are modelled, pooled."""
        return self.posterior.network

    @property
    def data(self) -> Network | Networks:
        return self.networks or self.network

    @property
    def dim(self) -> int:
        return self.likelihood.dim

    @property
    def link(self) -> Link:
        return self.likelihood.link

    @property
    def family(self) -> Family:
        return self.likelihood.family

    @property
    def positions(self) -> PositionLaw:
        return self.posterior.law

    @property
    def sociality(self) -> bool:
        return bool(self._given["sociality"])

    @property
    def is_plain(self) -> bool:
        """Whether the model is the theory's: undirected, binary, fully observed, positions only."""
        complete = self.network.triangular and not len(self.network.missing)
        extras = self.covariates or self.sociality or self.networks
        return complete and self.family.logistic and self.dim > 0 and not extras

    @property
    def options(self) -> dict[str, Any]:
        """The arguments after `data`, as they were given: defaults are left out."""
        return dict(self._given)

    def replace(self, data: Any = None, **options: Any) -> Model:
        """The model built afresh with other data, or with some arguments changed."""
        return Model(self.data if data is None else data, **self.options | options)

    def variants(self, **choices: Iterable[Any]) -> dict[str, Model]:
        """A named model for each combination of choices, ready for `compare`.

        >>> list(lpm.Model(nx.karate_club_graph()).variants(dim=[1, 2]))
        ['dim=1', 'dim=2']
        """
        models, seen = {}, Counter[str]()
        for combination in product(*choices.values()):
            options = dict(zip(choices, combination, strict=True))
            name = ", ".join(f"{key}={value!r}" for key, value in options.items())
            seen[name] += 1  # Two custom links can print alike.
            models[name + f" ({seen[name]})" * (seen[name] > 1)] = self.replace(**options)
        return models

    def to_pymc(self, fused: bool = True) -> pm.Model:
        """A fresh PyMC model. With `fused=False`, the dyads are an ordinary observed variable."""
        return self.posterior.to_pymc(fused)

    def adopt(self, idata: xr.DataTree) -> Fit:
        """A `Fit`, aligned and diagnosed, from the draws that any sampler made of `to_pymc()`."""
        with interruptible(), using_cores(None):
            tree, report = adopt_draws(self.posterior, idata)
        return self._finish(tree, report | {"method": "adopted"}, "Run the sampler for longer.")

    @interruptible()
    def log_likelihood(self, position: Any = None, **parameters: Any) -> float:
        """The exact log-likelihood, with each observed dyad counted once.

        >>> model = lpm.Model(nx.path_graph(4), dim=1)
        >>> round(model.log_likelihood(np.zeros((4, 1)), intercept=0), 4)  # 6 log 0.5
        -4.1589
        """
        if self.networks:
            raise ValueError(
                "For several networks, use to_pymc() or fit.pointwise_log_likelihood()."
            )
        return self.likelihood.value(self._layout(position, "position"), **parameters)

    def _layout(self, position: Any, name: str) -> np.ndarray:
        if position is None and not self.dim:
            return np.zeros((self.network.n_nodes, 0))
        if isinstance(position, pd.DataFrame):
            position = position.iloc[np.argsort(self.network.locate(position.index))]
        layout, shape = np.asarray(position, dtype=np.float64), (self.network.n_nodes, self.dim)
        if layout.shape != shape or not np.isfinite(layout).all():
            raise ValueError(f"`{name}` must be finite, with shape {shape}; got {layout.shape}.")
        return layout

    @interruptible()
    def simulate(self, *, random_seed: Seed = None) -> Simulation | SimulatedNetworks:
        """A network on the same nodes, or several, with every parameter drawn from its prior.

        Returns it as `network`, or them as `networks`, with the true `positions` and `parameters`.
        """
        rng = np.random.default_rng(random_seed)
        values = dict(self.posterior.draw_prior(rng))
        drawn = list(self.posterior.draw_networks(values, rng))
        if self.networks:
            given = list(self.networks.values())[: -len(drawn)]
            networks = self.networks.with_networks(given + drawn)
            return SimulatedNetworks(networks, values.pop("position"), values)
        (network,), times = drawn, np.arange(self.network.n_nodes) + 1.0
        arrivals = Arrivals(times, values.pop("position"), times)
        return Simulation(network, arrivals, values, times[-1], self.link, self.positions, False)

    def find_map(
        self,
        *,
        variances: str = "posterior",
        restarts: int | None = None,
        start: Any = None,
        approximate: bool | None = None,
        max_iterations: int = 2000,
        cores: int | None = None,
        executor: Executor | None = None,
        random_seed: Seed = None,
    ) -> Fit:
        """The posterior mode, given prior variances that are themselves learnt from the data.

        Parameters
        ----------
        variances : "posterior" takes their posterior means. "predictive" tunes them to predict
            held-out ties, which is better at that on sparse networks, but gives no estimates.
        restarts : Searches from different starts; by default 8, and fewer for large networks.
        start : Positions to start from, instead of geodesic MDS.
        approximate : Whether to sample the pairs without ties, for near-linear time. By default,
            yes for a sparse network with over 20 million dyads.
        max_iterations : The limit for each run of L-BFGS.
        executor : Runs the restarts, with the same result.

        Returns
        -------
        A `Fit` with one draw, which is the best of the local modes that were found.
        """
        self._require_unknowns()
        search = Search(restarts, self._start(start), approximate, max_iterations, variances)
        tree, report = self._optimise(self.posterior, search, cores, executor, random_seed)
        return self._finish(tree, report | {"method": "map"}, "Raise `max_iterations`.")

    def restricted_mle(
        self,
        radius: float | None = None,
        *,
        restarts: int | None = None,
        start: Any = None,
        approximate: bool | None = None,
        max_iterations: int = 2000,
        cores: int | None = None,
        executor: Executor | None = None,
        random_seed: Seed = None,
    ) -> Fit:
        """The maximum of the likelihood with every |z_i| ≤ `radius`. Options are as in `find_map`.

        Free link parameters and coefficients lose their priors; node effects keep theirs. With no
        `radius`, a position law with fixed parameters supplies G(n). Where the likelihood has no
        maximum, as on an empty network, the `Fit` that is returned is not converged, and says why.
        """
        if self.networks:
            raise ValueError("The restricted MLE is for one network; use find_map() for several.")
        radius = self.positions.bound(self.network.n_nodes, self.dim) if radius is None else radius
        if not is_fixed(radius):
            raise ValueError(f"`radius` must be a positive number; got {radius!r}.")
        search = Search(restarts, self._start(start), approximate, max_iterations)
        self._require_unknowns()
        posterior = self.posterior.restricted(radius)
        tree, report = self._optimise(posterior, search, cores, executor, random_seed)
        report |= {"method": "restricted_mle", "radius": float(radius)}
        if not (names := unbounded_parameters(self.likelihood)):
            return self._finish(tree, report, "Raise `max_iterations`.")
        report["problems"] = [
            f"No maximum exists: the likelihood keeps rising as {', '.join(names)} runs off."
        ]
        return self._finish(tree, report, "Fix or drop what runs off, or use find_map().")

    def _require_unknowns(self) -> None:
        priors = self.posterior.parameters | self.likelihood.coefficients
        if not (self.dim or self.likelihood.effects) and all(map(is_fixed, priors.values())):
            raise ValueError("With dim=0 and every parameter fixed, there is nothing to fit.")

    def _start(self, start: Any) -> np.ndarray | None:
        return None if start is None else self._layout(start, "start")

    @staticmethod
    def _optimise(
        posterior: Posterior,
        search: Search,
        cores: int | None,
        executor: Executor | None,
        seed: Seed,
    ) -> tuple[xr.DataTree, dict[str, Any]]:
        with interruptible(), using_cores(cores):
            values, report = find_mode(posterior, search, np.random.default_rng(seed), executor)
        draws = tidy(posterior, {name: np.asarray(x)[None] for name, x in values.items()})
        return as_tree(posterior, draws, 1, {}), report

    def sample(
        self,
        draws: int | None = None,
        *,
        method: str = "auto",
        tune: int | None = None,
        chains: int = 4,
        cores: int | None = None,
        max_draws: int | None = None,
        target_accept: float = 0.8,
        tempering: bool | None = None,
        progressbar: bool = True,
        executor: Executor | None = None,
        random_seed: Seed = None,
    ) -> Fit:
        """Draw from the posterior by Markov chains, then align the draws and diagnose them.

        Parameters
        ----------
        draws : Draws in each chain. By default 1,000 (300 by Langevin), and then rounds of more
            effort until the diagnostics pass. Only the last round is kept, thinned if it is long.
        method : "nuts" is exact, and visits every pair. "langevin" is approximate, measures its own
            bias, and takes near-linear time. "auto" is NUTS up to 1,000 nodes.
        tune : Draws in each chain's first warm-up; by default 150 (100 by Langevin).
        max_draws : The most draws of a chain in one round, counting each rung of a ladder. By
            default, the rounds end after about half an hour of one core.
        tempering : Whether NUTS chains run on a ladder of temperatures, which lets them cross
            between modes. By default, only after a round that fails without it.
        executor : Runs the chains, with the same result.

        Returns
        -------
        A `Fit`. If it has not `converged`, a `ConvergenceWarning` says why, and what to do.
        """
        method = choose_method(method, self.posterior)
        self._require_unknowns()
        plan = Plan(method, draws, tune, chains, max_draws, target_accept, tempering)
        rng = np.random.default_rng(random_seed)
        with using_cores(cores):
            tree, report = sample_posterior(self.posterior, plan, rng, progressbar, executor)
        effort = report["draws"] * len(report["inverse_temperatures"])
        longer = "Leave out `draws`" if draws else f"Set `max_draws` above {effort:,}"
        remedy = (
            f"{longer} to sample for longer. If the same nodes stay unstable they fit in several "
            "places: see plots.chains(fit), and try a higher `dim`."
        )
        if method == "nuts" and report["divergences"]:
            remedy += " Against divergences, raise `target_accept`."
        return self._finish(tree, {"method": method} | report, remedy)

    def _finish(self, tree: xr.DataTree, report: dict[str, Any], remedy: str) -> Fit:
        tree.attrs["diagnostics"] = as_json(report)
        if report["problems"] and not QUIET.get():
            message = "\n  ".join(["The fit has not converged.", *report["problems"], remedy])
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return Fit(self, tree)

    def _repr_html_(self) -> str:
        return card(repr(self), code=True)

    def __repr__(self) -> str:
        return describe(self.posterior, self.data)
