"""Placing a new node from its ties to fitted ones, without refitting them."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.spatial import KDTree
from scipy.special import softmax

from bayeslpm.inference.posterior import Posterior
from bayeslpm.likelihood.regression import SIDE
from bayeslpm.likelihood.sampled_pairs import can_approximate
from bayeslpm.positions.node_law import NodeLaw
from bayeslpm.priors import Values
from bayeslpm.spaces.alignment import Motion

_PARTICLES, _FEWEST_PARTICLES, _MOVES = 400, 50, 6
DRAWS = 40
# Of many absent ties, the r-th nearest is weighed with the chance `_NEAREST` / r.
_NEAREST, _MOST_WEIGHED = 400, 2000

type Ties = Mapping[Hashable, float] | list[Hashable]


@dataclass(frozen=True)
class Placement:
    """A new node, in the frame of `fit.positions`.

    `draws` holds positions; `expected` the expected value of its tie to each fitted node (and
    `expected_incoming` of the tie from it, if directed).
    """

    draws: np.ndarray
    expected: pd.Series
    expected_incoming: pd.Series | None

    @property
    def position(self) -> np.ndarray:
        return self.draws.mean(axis=0)

    @property
    def sd(self) -> np.ndarray:
        return self.draws.std(axis=0)


class Newcomer:
    """The new node is number n. Its `pairs` are its dyads; `y` is NaN where one is unobserved."""

    def __init__(
        self,
        posterior: Posterior,
        ties: Ties,
        incoming: Ties | None,
        unobserved: Iterable[Hashable],
        attributes: Mapping[Hashable, Any],
    ) -> None:
        self.posterior, self.likelihood = posterior, posterior.likelihood
        network = self.likelihood.network
        if not self.likelihood.dim:
            raise ValueError("A model with dim=0 has no positions to place a node among; refit.")
        if self.likelihood.design.pair_data:
            raise ValueError(
                "A model with values by pair, such as Dyadic, has none for a new node; refit."
            )
        if incoming is not None and not network.directed:
            raise ValueError("`incoming` is for directed networks; list every tie in `ties`.")
        given = [ties, [] if incoming is None else incoming][: 1 + network.directed]
        rows = list(map(self._values, given))
        self.partners, flipped = np.arange(network.n_nodes), False
        if network.side is not None:
            sides = set(network.side[np.flatnonzero(rows[0])])
            if len(sides) != 1:
                raise ValueError("In a bipartite network, a new node needs ties to one side only.")
            flipped = not sides.pop()
            self.partners = network.ends[0 if flipped else 1]
        outgoing = np.column_stack([np.full(len(self.partners), network.n_nodes), self.partners])
        outgoing = outgoing[:, ::-1] if flipped else outgoing
        self.pairs = np.concatenate([outgoing, outgoing[:, ::-1]][: len(rows)])
        hidden = network.locate(unobserved)
        for row in rows:
            if row[hidden].any():
                raise ValueError("A node is both tied and `unobserved`; list it as only one.")
            row[hidden] = np.nan
        self.y = np.concatenate([row[self.partners] for row in rows])
        self.laws = [law.on_side(float(flipped)) for law in posterior.node_laws]
        attributes = {**attributes, SIDE: flipped}
        self.attributes = [
            x for term in self.likelihood.terms for x in term.new_node_data(network, attributes)
        ]

    def _values(self, ties: Ties) -> np.ndarray:
        network, family = self.likelihood.network, self.likelihood.family
        values = np.zeros(network.n_nodes)
        if isinstance(ties, Mapping | pd.Series):
            values[network.locate(ties.keys())] = list(dict(ties).values())
        else:
            values[network.locate(ties)] = 1
        if not family.accepts(values).all():
            raise ValueError(f"{family!r} needs each tie's value to be {family.valid}.")
        return family.response(values)

    def _evaluator(
        self, quantity: str, values: Values, chosen: np.ndarray
    ) -> Callable[[np.ndarray], np.ndarray]:
        """From particles to a quantity of each `chosen` dyad, as (particle, dyad)."""
        likelihood, n, pairs = self.likelihood, self.likelihood.network.n_nodes, self.pairs[chosen]
        features, parameters = likelihood.arrays_at(values)
        features, y = features[:, pairs.min(axis=1)], np.nan_to_num(self.y[chosen])
        # Of two dependent ties, the incoming one is weighed given the outgoing one. An unobserved
        # tie is predicted given its reverse.
        reverse_y = np.roll(self.y, len(self.partners))
        given = np.isnan(self.y) if quantity == "mean" else self.pairs[:, 1] == n
        reverse_y = np.where(given, reverse_y, np.nan)[chosen]

        def evaluate(particles: np.ndarray) -> np.ndarray:
            new = np.column_stack([particles, np.tile(self.attributes, (len(particles), 1))])
            own, others = len(pairs) + np.arange(len(new)), np.arange(len(pairs))
            rows = np.where(pairs == n, own[:, None, None], others[:, None]).reshape(-1, 2)
            arrays = np.concatenate([features, new[None]], axis=1), parameters
            results = likelihood.pointwise(
                quantity, arrays, rows, np.tile(y, len(new)), None, np.tile(reverse_y, len(new))
            )
            return results.reshape(len(new), -1)

        return evaluate

    def _shape(self, law: NodeLaw, count: int) -> tuple[int, ...]:
        return (count, self.likelihood.dim)[: len(law.dims)]

    def _draw_prior(self, values: Values, count: int, rng: np.random.Generator) -> np.ndarray:
        drawn: dict[str, np.ndarray] = {}
        for law in self.laws:
            drawn[law.name] = law.draw(rng, self._shape(law, count), {**values, **drawn})
        return np.column_stack(list(drawn.values()))

    def _log_prior(self, values: Values, count: int) -> Callable[[np.ndarray], np.ndarray]:
        parts = [(law, law.log_density(values, self._shape(law, count))) for law in self.laws]
        dim, names = self.likelihood.dim, [law.name for law in self.laws]

        def total(particles: np.ndarray) -> np.ndarray:
            x = dict(zip(names, [particles[:, :dim], *particles[:, dim:].T], strict=True))
            return np.sum([f(x[law.name], *map(x.get, law.given)) for law, f in parts], axis=0)

        return total

    def _log_likelihood(
        self, values: Values, rng: np.random.Generator
    ) -> Callable[[np.ndarray], np.ndarray]:
        chances = np.where(np.isnan(self.y), 0.0, 1.0)
        absent, others = np.flatnonzero(self.y == 0), self.pairs.min(axis=1)
        tied = others[np.nan_to_num(self.y) != 0]
        if len(absent) > _MOST_WEIGHED and len(tied) and can_approximate(self.likelihood):
            position = values[self.posterior.law.name]
            gaps, _ = KDTree(position[tied]).query(position[others[absent]])
            chances[absent[np.argsort(gaps)]] = _NEAREST / np.arange(len(absent)).clip(_NEAREST)
        chosen = np.flatnonzero(rng.random(len(chances)) < chances)
        terms, weights = self._evaluator("log_probability", values, chosen), 1 / chances[chosen]
        return lambda x: np.nan_to_num(terms(x) @ weights, nan=-1e300, neginf=-1e300)

    def sample(self, values: Values, count: int, rng: np.random.Generator) -> np.ndarray:
        """Tempered sequential Monte Carlo from the prior, given one draw of the fitted model."""
        particles = self._draw_prior(values, count, rng)
        log_prior, heat = self._log_prior(values, count), 0.0
        log_likelihood = self._log_likelihood(values, rng)
        scores = log_likelihood(particles)
        while heat < 1:
            step = _next_step(scores, 1 - heat)
            chosen = rng.choice(count, count, p=softmax(step * scores))
            particles, scores, heat = (
                particles[chosen],
                scores[chosen],
                min(1, heat + step * (1 + 1e-12)),
            )
            for _ in range(_MOVES):
                jumps = rng.permutation(particles) - rng.permutation(particles)
                jumps += 0.01 * particles.std(axis=0) * rng.standard_normal(jumps.shape)
                proposed = particles + jumps * rng.uniform(0, 2, (count, 1)) / jumps.shape[1] ** 0.5
                proposed_scores = log_likelihood(proposed)
                gain = log_prior(proposed) - log_prior(particles)
                accepted = -rng.exponential(size=count) < gain + heat * (proposed_scores - scores)
                particles[accepted], scores[accepted] = (
                    proposed[accepted],
                    proposed_scores[accepted],
                )
        return particles

    def place(self, draws: Values, motion: Motion, rng: np.random.Generator) -> Placement:
        """`draws` are in the model's frame, and `motion` aligns them."""
        total, positions, means = len(draws[self.posterior.law.name]), [], []
        for s in range(total):
            values = {name: x[s] for name, x in draws.items()}
            particles = self.sample(values, max(_FEWEST_PARTICLES, _PARTICLES // total), rng)
            positions.append(
                particles[:, : self.likelihood.dim] @ motion.matrix[s] + motion.shift[s]
            )
            mean = self._evaluator("mean", values, np.arange(len(self.y)))
            batches = np.array_split(particles, -(-len(particles) // _FEWEST_PARTICLES))
            means.append(np.sum([mean(x).sum(axis=0) for x in batches], axis=0) / len(particles))
        index = self.likelihood.network.index[self.partners]
        series = [pd.Series(x, index) for x in np.mean(means, axis=0).reshape(-1, len(index))]
        return Placement(np.concatenate(positions), series[0], series[1] if series[1:] else None)


def _next_step(scores: np.ndarray, remaining: float) -> float:
    """The rise in temperature that leaves half of the particles' effective number."""

    def surplus(log_step: float) -> float:
        return 1 / np.sum(softmax(np.exp(log_step) * scores) ** 2) - len(scores) / 2

    if surplus(np.log(remaining)) >= 0:
        return remaining
    return (
        1e-9
        if surplus(np.log(1e-9)) <= 0
        else float(np.exp(brentq(surplus, np.log(1e-9), np.log(remaining))))
    )
