"""Drawing the ties of a network whose positions and parameters are given."""

import numpy as np

from bayeslpm.data.network import Network, is_among, orient
from bayeslpm.likelihood import Likelihood, LinkCurve
from bayeslpm.likelihood.likelihood import Arrays
from bayeslpm.likelihood.pair_sampler import PairSampler, odds_envelope
from bayeslpm.priors import Values
from bayeslpm.runtime.limits import require_memory
from bayeslpm.runtime.parallel import thread_map

_FEWEST_DYADS_THINNED = 100_000
_MOST_PROPOSED = 30  # To a tie or a node. Under a loose bound they could fill the memory.
_BYTES_FOR_AN_EDGE = 80
_REMEDY = "Ask for fewer nodes or a sparser model."


def draw_network(likelihood: Likelihood, values: Values, rng: np.random.Generator) -> Network:
    """A network on the likelihood's nodes, with the same pairs missing."""
    network = likelihood.network
    arrays, family = likelihood.arrays_at(values), likelihood.family
    if family.logistic and (sampler := _proposals(likelihood, values, rng)):
        return network.with_edges(_by_thinning(likelihood, arrays, sampler, rng))
    edges: list[np.ndarray] = []
    weights = []
    for pairs in network.dyad_blocks():
        pairs, drawn = draw_ties(likelihood, arrays, values, pairs, rng)
        if not edges:
            expected = np.count_nonzero(drawn) / max(len(pairs), 1) * network.n_dyads
            require_memory(_BYTES_FOR_AN_EDGE * expected, "The simulated network", _REMEDY)
        edges.append(pairs[drawn != 0])
        weights.append(drawn[drawn != 0])
    return network.with_edges(np.concatenate(edges), np.concatenate(weights))


def draw_ties(
    likelihood: Likelihood,
    arrays: Arrays,
    values: Values,
    pairs: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The ties that were drawn, and their values. A dependent family draws a pair's two at once."""
    family = likelihood.family
    if family.dependent:
        upper = pairs[pairs[:, 0] < pairs[:, 1]]
        pairs = np.concatenate([upper, upper[:, ::-1]])
    shape = (2, -1) if family.dependent else (-1,)
    given = likelihood.pointwise(family.drawn_from, arrays, pairs)[0]
    if (unknown := np.isnan(given)).any():  # A missing pair may lack its covariates.
        missing = is_among(
            likelihood.network.keys(pairs), likelihood.network.keys(likelihood.network.missing)
        )
        given[unknown & missing] = 0
    if (np.isnan(given) | (given == np.inf)).any():
        raise ValueError(f"{likelihood.link!r} gives no finite mean at these parameter values.")
    data = {
        name: np.nan_to_num(x).reshape(shape)
        for name, x in likelihood.design.data_at(pairs).items()
    }
    return pairs, family.draw(rng, given.reshape(shape), {**values, **data}).ravel()


def _proposals(
    likelihood: Likelihood, values: Values, rng: np.random.Generator
) -> PairSampler | None:
    """Draws each pair with at least its probability, if that saves visiting them all."""
    network, most = likelihood.network, sum(x.upper_bound(values) for x in likelihood.terms)
    if network.n_dyads < _FEWEST_DYADS_THINNED or not (likelihood.space.metric and most < np.inf):
        return None
    if not (curve := LinkCurve(likelihood.link, values)).decreasing:
        return None
    envelope = odds_envelope(curve, most)
    sampler = PairSampler(network, values["position"], envelope, likelihood.by_end(values))
    size = sampler.expected_size(rng)
    if most and size > _MOST_PROPOSED * (network.n_nodes + network.n_edges):
        return None
    require_memory(_BYTES_FOR_AN_EDGE * size, "The simulated network", _REMEDY)
    return sampler


def _by_thinning(
    likelihood: Likelihood, arrays: Arrays, sampler: PairSampler, rng: np.random.Generator
) -> np.ndarray:
    """Keep each proposed pair in proportion to its probability."""
    network = likelihood.network

    def block(job: tuple[np.random.Generator, slice]) -> np.ndarray:
        sample = sampler.sample(*job)
        pairs = sample.pairs
        probabilities = likelihood.pointwise("mean", arrays, pairs)[0]
        kept = job[0].random(len(pairs)) * sample.chances < probabilities
        return orient(pairs[kept], network.directed, network.side)

    return np.concatenate(list(thread_map(block, sampler.blocks(rng))))
