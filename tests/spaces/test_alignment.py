import numpy as np
import pytest
from helpers import distances
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayeslpm as lpm
from bayeslpm.spaces.alignment import align_draws


@given(st.integers(1, 5), st.integers(0, 10**6))
def test_align_undoes_a_rigid_motion_and_never_scales(dim, seed):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(12, dim))
    moved = z @ stats.ortho_group.rvs(dim, random_state=rng) + rng.normal(size=dim)
    np.testing.assert_allclose(lpm.align(moved, z), z, atol=1e-9)
    assert lpm.align(3 * moved, z).var(axis=0).sum() == pytest.approx(9 * z.var(axis=0).sum())


def test_the_mean_layout_does_not_depend_on_the_order_of_the_draws(karate_fit):
    """A wing of the karate club has two mirror images, and each is a local best for the mean."""
    draws = karate_fit.draws(aligned=False)["position"]
    orders = (np.roll(draws, shift, axis=0) for shift in range(0, 4000, 501))
    means = [distances(align_draws(x, True, 2)(x).mean(axis=0)) for x in orders]
    assert max(np.abs(x - means[0]).mean() for x in means) < 0.15
