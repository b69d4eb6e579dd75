"""Drawing the ties of a network whose positions and parameters are given."""

import numpy as np

from bayeslpm.data.network import Network, orient
from bayeslpm.likelihood import Likelihood, LinkCurve
from bayeslpm.likelihood.likelihood import Arrays
from bayeslpm.likelihood.pair_sampler import PairSampler, odds_envelope
from bayeslpm.priors import Values
from bayeslpm.runtime.limits import require_memory
from bayeslpm.runtime.parallel import thread_map

_FEWEST_DYADS_THINNED = 100_000
_BYTES_FOR_AN_EDGE = 80
_REMEDY = "Ask for fewer nodes or a sparser model."


def draw_network(likelihood: Likelihood, values: Values, rng: np.random.Generator) -> Network:
    """A network on the likelihood's nodes, with the same pairs missing."""
    network = likelihood.network
    arrays, family = likelihood.arrays_at(values), likelihood.family
    thinnable = (
        network.n_dyads >= _FEWEST_DYADS_THINNED
        and family.logistic
        and likelihood.space.metric
        and all(term.by_end(values) is not None for term in likelihood.terms)
    )
    if thinnable and (curve := LinkCurve(likelihood.link, values)).decreasing:
        return network.with_edges(_by_thinning(likelihood, values, arrays, curve, rng))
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
    if (np.isnan(given) | (given == np.inf)).any():
        raise ValueError(f"{likelihood.link!r} gives no finite mean at these parameter values.")
    data = {name: x.reshape(shape) for name, x in likelihood.design.data_at(pairs).items()}
    return pairs, family.draw(rng, given.reshape(shape), {**values, **data}).ravel()


def _by_thinning(
    likelihood: Likelihood,
    values: Values,
    arrays: tuple[np.ndarray, np.ndarray],
    curve: LinkCurve,
    rng: np.random.Generator,
) -> np.ndarray:
    """Propose pairs at slightly more than their probability, and keep each in proportion."""
    network = likelihood.network
    sampler = PairSampler(
        network, values["position"], odds_envelope(curve), likelihood.by_end(values)
    )
    require_memory(
        _BYTES_FOR_AN_EDGE * sampler.expected_size(rng), "The simulated network", _REMEDY
    )

    def block(job: tuple[np.random.Generator, slice]) -> np.ndarray:
        sample = sampler.sample(*job)
        pairs = sample.pairs
        probabilities = likelihood.pointwise("mean", arrays, pairs)[0]
        kept = job[0].random(len(pairs)) * sample.chances < probabilities
        return orient(pairs[kept], network.directed, network.side)

    return np.concatenate(list(thread_map(block, sampler.blocks(rng))))
