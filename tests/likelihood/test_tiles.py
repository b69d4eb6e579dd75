"""The sum over sampled tiles, beside the sum over every pair."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import bayeslpm as lpm
from bayeslpm import covariates, links
from bayeslpm.inference.target import Target
from bayeslpm.kernel.tiles import PAIRS, TILE
from bayeslpm.likelihood.tiled_pairs import TiledPairs, _tiled


def spread_out(n, directed=False, bipartite=False, **options):
    """A model on a wide layout, with missing pairs and covariates, and its true values."""
    rng = np.random.default_rng(n)
    z = rng.uniform(0, np.sqrt(n), (n, 2))
    side = np.arange(n) % 3 == 0
    ties = rng.poisson(np.exp(1 - np.linalg.norm(z[:, None] - z, axis=-1)) + 2 / n).astype(float)
    ties *= side[:, None] != side if bipartite else 1 - np.eye(n)
    ties = ties if directed else np.triu(ties) + np.triu(ties).T
    network = lpm.as_network(
        ties,
        directed=directed,
        nodes=pd.DataFrame({"age": rng.normal(size=n), "side": side}),
        missing=[(i, i + 1) for i in range(0, n - 1, 3)],
        **{"bipartite": "side"} if bipartite else {},
    )
    extra = sparse.random_array((n, n), density=0.05, rng=rng).toarray()
    terms = [covariates.AbsDiff("age"), covariates.Dyadic(extra if directed else extra + extra.T)]
    model = lpm.Model(network, covariates=terms, sociality=True, **options)
    effects = {name: rng.normal(0, 0.5, n) for name in model.likelihood.effects}
    return model, effects | {"position": z, "intercept": 0.5, "coefficient": [-0.2, 0.5]}


def densities(model, values, fineness, single=False, kept=False):
    target, rng = Target(model.posterior, closed=False), np.random.default_rng(0)
    point, tiling = target.point(values), TiledPairs(model.likelihood)
    values = target.values(point)
    table = tiling.table(values, tiling.envelope(values), fineness, rng, kept)
    return point, target.density, target.density.varied(tables=[table], single=single), table


KINDS = {
    "undirected": {},
    "directed counts": {"directed": True, "family": "poisson"},
    "bipartite": {"bipartite": True},
    "polynomial": {"link": links.Polynomial(1.2, 2)},
}


@pytest.mark.parametrize("n", [13, 150])
@pytest.mark.parametrize("kind", KINDS)
def test_tiles_that_are_all_certain_give_the_exact_sum(kind, n, recwarn):
    for single, tolerance in ((False, 1e-9), (True, 1e-3)):
        point, exact, tiled, _ = densities(*spread_out(n, **KINDS[kind]), 1e30, single)
        assert tiled(point)[0] == pytest.approx(exact(point)[0], rel=tolerance)
        np.testing.assert_allclose(tiled(point)[1], exact(point)[1], tolerance, tolerance)


@pytest.mark.parametrize("kind", KINDS)
def test_the_sampled_gradient_is_unbiased_and_skips_most_pairs(kind):
    model, values = spread_out(600, **KINDS[kind])
    point, exact, tiled, table = densities(model, values, 0.02)
    errors = np.array([tiled(point)[1] for _ in range(1500)]) - exact(point)[1]
    scores = errors.mean(axis=0) / (errors.std(axis=0) / np.sqrt(len(errors)) + 1e-9)
    assert np.median(np.abs(scores)) < 0.85 and np.median(errors.std(axis=0)) > 0.01
    assert table.tiles.state[PAIRS] < model.network.n_dyads / 2


def test_a_kept_sample_is_a_smooth_function():
    point, _, tiled, _ = densities(*spread_out(300, family="poisson"), 0.05, kept=True)
    direction, (_, gradient) = np.random.default_rng(0).normal(size=len(point)), tiled(point)
    change = tiled(point + 1e-6 * direction)[0] - tiled(point - 1e-6 * direction)[0]
    assert change / 2e-6 == pytest.approx(gradient @ direction, rel=1e-4)


@given(st.integers(1, 400), st.integers(0, 100))
def test_every_node_has_one_slot_and_tiles_on_a_line_are_intervals(n, seed):
    places = np.random.default_rng(seed).permutation(n)[None].astype(float)
    slots = _tiled(np.arange(n, dtype=np.int32), places)
    assert len(slots) % TILE == 0 and (slots[n:] == -1).all()
    assert (places[0, slots[:n]] // TILE == np.arange(n) // TILE).all()
