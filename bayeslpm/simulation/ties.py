"""Drawing the ties of a network whose positions and parameters are given."""

import numpy as np

from bayeslpm.families import Bernoulli
from bayeslpm.likelihood import Likelihood, LinkCurve
from bayeslpm.likelihood.thinning import PairSampler, odds_envelope
from bayeslpm.limits import require_memory
from bayeslpm.network import Network, orient
from bayeslpm.parallel import thread_map
from bayeslpm.priors import Values

_FEWEST_DYADS_THINNED = 100_000
_BYTES_FOR_AN_EDGE = 80
_REMEDY = "Ask for fewer nodes or a sparser model."


def draw_network(likelihood: Likelihood, values: Values, rng: np.random.Generator) -> Network:
    """A network on the likelihood's nodes, with the same pairs missing."""
    network = likelihood.network
    arrays = likelihood.arrays({name: np.asarray(x)[None] for name, x in values.items()})
    thinnable = (
        network.n_dyads >= _FEWEST_DYADS_THINNED
        and isinstance(likelihood.family, Bernoulli)
        and likelihood.link.translates
        and not likelihood.coefficients
    )
    if thinnable and (curve := LinkCurve(likelihood.link, values)).decreasing:
        return network.with_edges(_by_thinning(likelihood, values, arrays, curve, rng))
    edges: list[np.ndarray] = []
    weights = []
    for pairs in network.dyad_blocks():
        mean = likelihood.pointwise("mean", arrays, pairs)[0]
        if not np.isfinite(mean).all():
            raise ValueError(f"{likelihood.link!r} gives no finite mean at these parameter values.")
        drawn = likelihood.family.draw(rng, mean, values)
        if not edges:
            expected = np.count_nonzero(drawn) / max(len(pairs), 1) * network.n_dyads
            require_memory(_BYTES_FOR_AN_EDGE * expected, "The simulated network", _REMEDY)
        edges.append(pairs[drawn != 0])
        weights.append(drawn[drawn != 0])
    return network.with_edges(np.concatenate(edges), np.concatenate(weights))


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
        network, values["position"], odds_envelope(curve), likelihood.node_effects(values)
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
