"""A near-linear likelihood: every tie, and an importance sample of the other pairs."""

import numpy as np
from scipy import sparse

from bayeslpm.data.network import Network
from bayeslpm.kernel.loops import PairTable
from bayeslpm.likelihood.curve import LinkCurve
from bayeslpm.likelihood.design import listed_table
from bayeslpm.likelihood.likelihood import Likelihood
from bayeslpm.likelihood.pair_sampler import PairSample, PairSampler, odds_envelope
from bayeslpm.priors import Values
from bayeslpm.runtime.parallel import thread_map

# A pair is sampled at about this many times its odds of a tie. The noise that this adds to the
# gradient is then 1 / BOOST of the noise in the data themselves.
BOOST = 8.0
_PAIRS_TO_A_NODE = 120
APPROXIMABLE = "positions, a distance link, and values that are neither Normal nor signed"


def can_approximate(likelihood: Likelihood) -> bool:
    return likelihood.space.metric and likelihood.family.sparse


def usual_size(network: Network) -> float:
    """The most pairs to sample. With too few, a node finds the gaps between its own."""
    return max(BOOST * network.n_edges, _PAIRS_TO_A_NODE * network.n_nodes)


def budgeted_sampler(
    likelihood: Likelihood,
    values: Values,
    rng: np.random.Generator,
    fineness: float,
    excluded: sparse.csr_array | None = None,
) -> PairSampler:
    """Draws at most about `usual_size` pairs, the likeliest most surely."""
    network, curve = likelihood.network, LinkCurve(likelihood.link, values)
    budget = usual_size(network)
    boost = fineness * budget / max(network.n_edges, 1)
    envelope = boost * odds_envelope(curve, likelihood.mean_covariate_effect(values))
    sampler = PairSampler(
        network, values["position"], envelope, likelihood.by_end(values), excluded
    )
    while (expected := sampler.expected_size(rng)) > budget:
        envelope *= 0.8 * budget / expected
    return sampler


class SampledPairs:
    """Tables whose sum estimates the exact log-likelihood without bias, near a given point."""

    def __init__(self, likelihood: Likelihood, exact: PairTable) -> None:
        self.likelihood, network = likelihood, likelihood.network
        self._listed = exact._replace(entries=exact.columns[exact.entries])
        ends = np.repeat(exact.rows, np.diff(exact.starts)), self._listed.entries
        shape = (network.n_nodes, network.n_nodes)
        listed = sparse.csr_array((np.ones(len(exact.entries), dtype=bool), ends), shape=shape)
        self._excluded = listed + listed.T

    def table(self, values: Values, rng: np.random.Generator, fineness: float = 1) -> PairTable:
        """`fineness` multiplies the sampling odds, as far as the budget of pairs allows."""
        listed = self._listed
        sampler = budgeted_sampler(self.likelihood, values, rng, fineness, self._excluded)
        samples = list(thread_map(lambda block: sampler.sample(*block), sampler.blocks(rng)))
        parts: list[PairTable | PairSample] = [listed, *samples]
        lengths = np.concatenate([np.diff(part.starts) for part in parts])
        starts = np.concatenate([[0], lengths.cumsum()])
        # A sampled tie stands for itself alone: its reverse is sampled apart.
        columns = np.zeros((*listed.values.shape[:2], starts[-1]))
        columns[..., : len(listed.entries)] = listed.values
        weights = np.concatenate(
            [x.chances for x in samples], out=columns[0, 0, len(listed.entries) :]
        )
        np.reciprocal(weights, out=weights)
        if self.likelihood.family.dependent:  # Either direction stands for half of the whole pair.
            columns[:, 0, len(listed.entries) :] = weights / 2
        rows = np.concatenate([part.rows for part in parts])
        entries = np.concatenate([part.entries for part in parts])
        return listed_table(rows, starts, entries, columns)
