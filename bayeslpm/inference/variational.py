"""A Gaussian cloud around each node, fitted with the priors' scales by a variational bound.

The joint mode of positions and their variance is a single point of variance zero. The bound
counts each node's uncertainty, so its scales are those of an approximate marginal likelihood.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayeslpm.inference.density import Density
from bayeslpm.inference.landscape import Landscape, Objective
from bayeslpm.likelihood.loops import PairTable

type Resample = Callable[[np.ndarray], PairTable]


@dataclass(frozen=True)
class Cloud:
    """Independent normals: `spread` is the standard deviation of each nodal value."""

    centre: np.ndarray
    spread: np.ndarray
    bound: float
    settled: bool

    def draw(self, landscape: Landscape, rng: np.random.Generator) -> np.ndarray:
        point = self.centre.copy()
        point[landscape.nodal] += self.spread * rng.standard_normal(self.spread.shape)
        return point


def fit_cloud(
    landscape: Landscape,
    point: np.ndarray,
    rounds: int,
    iterations: int,
    resample: Resample | None = None,
) -> Cloud:
    """Maximise the bound over the centres, the scalars and one width for each kind of value.

    The expectation uses fixed antithetic draws, so L-BFGS can do the work. Between rounds, the
    nodes' relative widths follow their curvature.
    """
    nodal, dim, size = landscape.nodal, landscape.likelihood.dim, len(point)
    kinds = np.maximum(np.arange(nodal.shape[1]) - dim + 1, 0)
    n_draws = 1 if resample else int(np.clip(2e5 // landscape.likelihood.network.n_dyads, 1, 6))
    noise = np.random.default_rng(0).standard_normal((n_draws, *nodal.shape))
    noise = np.concatenate([noise, -noise]) / np.sqrt(np.mean(noise**2))
    if n_draws == 1:
        noise = np.sign(noise)  # With one draw, every node needs exactly its own variance.
    free = np.concatenate([landscape.shared, landscape.scales, size + np.unique(kinds)])
    state = np.concatenate([point, np.zeros(kinds[-1] + 1)])
    precision = landscape.precision(point, resample(point) if resample else None)
    bounds = []

    def blurred(state: np.ndarray, draw: np.ndarray) -> np.ndarray:
        point = state[:size].copy()
        point[nodal] += draw * np.exp(state[size:][kinds]) * precision**-0.5
        return point

    def bound(densities: list[Density]) -> Objective:
        def evaluate(state: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = landscape.n * state[size:][kinds].sum(), np.zeros_like(state)
            gradient[size:] = landscape.n * np.bincount(kinds)
            for density, draw in zip(densities, noise, strict=True):
                point = blurred(state, draw)
                logp, slope = density(point)
                value += logp / len(noise)
                gradient[:size] += slope / len(noise)
                widening = (slope * (point - state[:size]))[nodal].sum(axis=0)
                gradient[size:] += np.bincount(kinds, widening) / len(noise)
            return value - np.log(precision).sum() / 2, gradient

        return evaluate

    history = [state[landscape.scales]]
    for number in range(rounds):
        tables = [resample(blurred(state, draw)) if resample else None for draw in noise]
        densities = [landscape.objective(landscape.rough, x).with_data(jacobian=1) for x in tables]
        climb = landscape.climb(bound(densities), state, precision, iterations, free)
        state = climb.point
        bounds.append(climb.value)
        history.append(state[landscape.scales])
        change = np.abs(history[-1] - history[-2]).max(initial=0)
        if DEBUG: print("cloud", number, climb.value, climb.gain, np.exp(history[-1]), state[size:], state[landscape.shared], tables[0] and len(tables[0].entries))
        if settled := bool(number and change < 0.02):
            break
        pairs = zip(noise[:: n_draws], tables[:: n_draws], strict=True)
        fresh = np.mean([landscape.precision(blurred(state, x), table) for x, table in pairs], axis=0)
        shift = np.log(fresh / precision)
        precision = precision * np.exp((shift - shift.mean(axis=0)) / 2)
        del tables, densities, pairs
    spread = np.exp(state[size:][kinds]) * precision**-0.5
    return Cloud(state[:size], spread, bounds[-1], settled)
import os; DEBUG=os.environ.get("DBG")
