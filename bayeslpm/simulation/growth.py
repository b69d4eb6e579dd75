"""Networks whose nodes arrive in time, and which can be cut back or grown."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from bayeslpm import links
from bayeslpm.components import Scale
from bayeslpm.data.network import Network, blank_network
from bayeslpm.data.networks import Networks
from bayeslpm.likelihood import Likelihood
from bayeslpm.positions import Arrivals, Gaussian, PositionLaw
from bayeslpm.priors import Values, draw
from bayeslpm.runtime.interrupts import interruptible
from bayeslpm.runtime.limits import MAX_NODES, require_count, require_memory
from bayeslpm.runtime.parallel import Seed, run_jobs
from bayeslpm.simulation.ties import draw_network


@dataclass(frozen=True)
class SimulatedNetworks:
    """Several simulated `networks`, their true `positions`, and every other true value."""

    networks: Networks
    positions: np.ndarray = field(repr=False)
    parameters: Values = field(repr=False)


@dataclass(frozen=True, repr=False)
class Simulation:
    """A simulated `network` with the truth behind it.

    `positions`, `auxiliary` and `arrival_times` follow the nodes; `parameters` holds every other
    true value; `time` is when the network was observed.

    >>> small = lpm.simulate(50, positions=lpm.positions.Rectangular(0.5), random_seed=1)
    >>> small.grow(80, random_seed=2).first(50).network.n_edges == small.network.n_edges
    True
    """

    network: Network
    arrivals: Arrivals
    parameters: Values
    time: float
    link: links.Link
    law: PositionLaw
    in_arrival_order: bool = True

    @property
    def positions(self) -> np.ndarray:
        return self.arrivals.positions

    @property
    def auxiliary(self) -> np.ndarray:
        return self.arrivals.auxiliary

    @property
    def arrival_times(self) -> np.ndarray:
        return self.arrivals.times

    def first(self, m: int) -> Simulation:
        """The network as it was when node m arrived."""
        network, arrivals = self.network.first(require_count("m", m)), self.arrivals[:m]
        return replace(self, network=network, arrivals=arrivals, time=arrivals.times[-1])

    @interruptible()
    def grow(
        self, n: int | None = None, *, time: float | None = None, random_seed: Seed = None
    ) -> Simulation:
        """The same network continued to `n` nodes, or until `time`. Nothing in it changes."""
        if not self.in_arrival_order:
            raise ValueError("A network from Model.simulate has fixed nodes; use lpm.simulate.")
        if isinstance(self.link, links.Scaled):
            raise ValueError(
                "The sparse graphon is not projective: its link changes with n, so a network "
                "cannot be grown. Simulate the larger one afresh, or use Rectangular positions."
            )
        return _extend(self, n, time, np.random.default_rng(random_seed))

    def __repr__(self) -> str:
        return f"Simulation of {self.link!r} on {self.law!r}\n{self.network!r}"


@interruptible()
def simulate(
    n: int | None = None,
    dim: int | None = None,
    *,
    link: links.Link | str | None = None,
    positions: PositionLaw | None = None,
    time: float | None = None,
    random_seed: Seed = None,
) -> Simulation:
    """Simulate `n` nodes, or those that arrive by `time`. Free parameters come from their priors.

    Returns a `Simulation`: the `network`, with the truth behind it.

    For other families, covariates or node effects, use `Model.simulate`.

    >>> link, law = lpm.links.Gaussian(tau=0.9), lpm.positions.Rectangular(p=0.5)
    >>> lpm.simulate(1000, link=link, positions=law, random_seed=1).positions.shape
    (1000, 2)
    """
    rng = np.random.default_rng(random_seed)
    link = links.as_link(link).with_defaults(Scale())
    law = Gaussian() if positions is None else positions
    dim = require_count("dim", link.resolve_dim(dim))
    law.check_dim(dim)
    values = {name: draw(x, rng) for name, x in link.parameters.items()} | law.draw_values(
        rng, (0, dim)
    )
    nobody = Arrivals(np.empty(0), np.empty((0, dim)), np.empty(0))
    return _extend(Simulation(blank_network(0), nobody, values, 0.0, link, law), n, time, rng)


def simulate_many(
    replicates: int,
    *arguments: Any,
    random_seed: Seed = None,
    executor: Executor | None = None,
    **options: Any,
) -> list[Simulation]:
    """Independent results of `simulate(*arguments, **options)`, the same on any `executor`.

    >>> len(lpm.simulate_many(3, 20, random_seed=1))
    3
    """
    seeds = np.random.default_rng(random_seed).spawn(require_count("replicates", replicates))
    return run_jobs(partial(_replicate, arguments, options), seeds, executor)


def _replicate(arguments: tuple, options: dict[str, Any], seed: Seed) -> Simulation:
    return simulate(*arguments, **options, random_seed=seed)


def _extend(
    past: Simulation, n: int | None, time: float | None, rng: np.random.Generator
) -> Simulation:
    if (n is None) == (time is None):
        raise ValueError("Give exactly one of `n` and `time`.")
    arrivals, dim = past.arrivals, past.positions.shape[1]
    if time is not None and not past.time <= time <= MAX_NODES:
        raise ValueError(f"`time` must lie from {past.time:g} to {MAX_NODES:,}; got {time}.")
    size = time if time is not None else require_count("n", n, len(arrivals) or 1, MAX_NODES)
    require_memory((200 + 60 * dim) * size, "The simulated nodes", "Ask for fewer.")
    if time is None:
        arrivals += past.law.arrive(rng, past.time, int(size) - len(arrivals), dim, past.parameters)
        time = max(past.time, arrivals.times[-1])
    else:
        now = past.time
        while now < time:
            batch = past.law.arrive(rng, now, int(time - now) + 20, dim, past.parameters)
            arrivals, now = arrivals + batch[batch.times <= time], batch.times[-1]
    values = {**past.parameters, "position": arrivals.positions}
    network = add_ties(past.network, past.link, values, rng)
    return Simulation(network, arrivals, past.parameters, time, past.link, past.law)


def add_ties(old: Network, link: links.Link, values: Values, rng: np.random.Generator) -> Network:
    """`old` with more nodes after its own, and the ties that they bring."""
    n, dim = values["position"].shape
    if n < 2:
        return blank_network(n)
    drawn = draw_network(Likelihood(blank_network(n), dim, link=link), values, rng)
    if not old.n_nodes:
        return drawn
    return drawn.with_edges(
        np.concatenate([old.edges, drawn.edges[drawn.edges[:, 1] >= old.n_nodes]])
    )
