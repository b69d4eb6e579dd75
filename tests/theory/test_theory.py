import networkx as nx
import numpy as np
import pytest
from helpers import distances, position_error
from scipy import special, stats

import bayeslpm as lpm
from bayeslpm import links, theory
from bayeslpm.positions import Gaussian, HalfLine, Rectangular

LINK, POLYNOMIAL = links.Gaussian(0.9), links.Polynomial(2, 2)


@pytest.mark.parametrize(("dim", "expected"), [(1, 0.519615), (2, 0.3), (3, 0.173205)])
def test_limiting_transitivity(dim, expected):
    assert theory.limiting_transitivity(dim, link=LINK, positions=Rectangular(1)) == pytest.approx(
        expected, abs=5e-7
    )


def test_exchangeable_transitivity():
    assert theory.limiting_transitivity(link=LINK, positions=Gaussian(0.5)) == pytest.approx(
        0.45, abs=1e-7
    )


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_integrals_match_their_closed_forms(dim):
    assert theory.link_integral(LINK, dim) == pytest.approx(0.9 * np.pi ** (dim / 2))
    expected = np.pi ** (dim / 2) * 2 ** (dim / 2 - 2) * special.gamma(2 - dim / 2)
    assert theory.link_integral(POLYNOMIAL, dim) == pytest.approx(expected)


def test_exact_edges_approach_the_asymptotic_ones():
    options = {"link": POLYNOMIAL, "positions": Rectangular(0.75)}
    assert theory.asymptotic_edges(10**10, **options) == pytest.approx(np.pi / 2 * 1e10**1.25 / 8)
    assert theory.expected_edges(10**10, **options) == pytest.approx(
        theory.asymptotic_edges(10**10, **options), rel=0.005
    )
    assert theory.limiting_degree(**options) == np.inf
    assert theory.limiting_degree(1, link=LINK, positions=HalfLine()) == pytest.approx(
        0.9 * np.pi**0.5
    )


def test_exact_edges_in_five_dimensions():
    phi = (np.sqrt(np.pi) * 2 * special.erf(2) + np.exp(-4) - 1) / 4
    assert theory.edge_probability(50, 5, link=LINK, positions=Rectangular(0)) == pytest.approx(
        0.9 * phi**5, rel=1e-4
    )


def test_a_heavy_tail_has_no_asymptotic_formula():
    with pytest.raises(ValueError, match="not integrable in 2"):
        theory.asymptotic_edges(100, link=links.Polynomial(1, 1), positions=Rectangular(0.5))


def test_the_uncorrected_exponent_is_biased_down():
    whole, half = (
        theory.expected_edges(n, link=LINK, positions=Rectangular(0.5)) for n in (1000, 500)
    )
    assert 2 - np.log2(whole / half) == pytest.approx(0.469391, abs=5e-7)


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        (LINK, (20, 15.166153)),
        (links.LogisticSquared(0), (3.928055, 14.413358)),
        (POLYNOMIAL, (8 / 3, 81)),
        (links.Logistic(0), (np.inf, 4 * (1 + np.e**2) ** 3 / np.e**4)),
    ],
)
def test_alpha_and_beta(link, expected):
    assert (theory.alpha(link, 1), theory.beta(link, 1)) == pytest.approx(expected, abs=1e-6)


def test_the_position_bound_fails_as_often_as_it_says():
    def failure(radius):
        return 1 - stats.chi2.cdf(radius**2 / 2, 2) ** 1000

    assert failure(
        theory.position_bound(1000, positions=Gaussian(2.0), failure=0.05)
    ) == pytest.approx(0.05)
    assert failure(
        theory.position_bound(1000, positions=Gaussian(2.0), published=True)
    ) == pytest.approx(0.39, abs=0.005)


def test_bunching_and_bounds():
    z = np.vstack([np.diag([3.0, 2.99, 1]), -np.diag([3.0, 2.99, 1])])
    assert theory.bunched_eigenvalues(z, noise=1).blocks == (2, 1)
    assert theory.bunched_eigenvalues(z, noise=1).b == pytest.approx(2)
    bounds = theory.error_bounds(z, POLYNOMIAL, 1)
    assert bounds.probabilities == pytest.approx(16 * np.e * 8 / 3 * 6**1.5 * 5)
    assert bounds.distances == pytest.approx(32 * 81 * bounds.probabilities)
    assert bounds.positions == pytest.approx(
        3 * theory.error_bounds(z, POLYNOMIAL, 1, published=True).positions, rel=1e-3
    )


def test_errors_match_brute_force():
    x, z = np.random.default_rng(0).normal(size=(2, 900, 2))
    a, b = distances(x) ** 2, distances(z) ** 2
    expected = (
        position_error(x, z),
        ((a - b) ** 2).mean(),
        ((0.9 * np.exp(-a) - 0.9 * np.exp(-b)) ** 2).sum() / 7,
    )
    assert theory.errors(x, z, LINK, edge_rate=7) == pytest.approx(expected)


YES, NO, NEVER = "established", "not established", "impossible in the worst case"


@pytest.mark.parametrize(
    ("link", "law", "expected"),
    [
        (POLYNOMIAL, Rectangular(0.09), (YES, YES, YES)),
        (POLYNOMIAL, Rectangular(0.11), (YES, NO, YES)),
        (POLYNOMIAL, Rectangular(0.13), (NO, NO, YES)),
        (POLYNOMIAL, Rectangular(0.25), (NO, NO, NO)),
        (LINK, Rectangular(0.1), (NEVER, NO, YES)),
        (LINK, Gaussian(0.06), (YES, YES, YES)),
        (links.LogisticSquared(0), Gaussian(0.07), (NO, NO, YES)),
        (links.Scaled(LINK, 100**-0.3), Gaussian(0.02), (YES, YES, YES)),
        (links.Scaled(LINK, 100**-0.3), Gaussian(0.03), (NO, NO, YES)),
        (links.Scaled(LINK, 100**-0.6), Gaussian(0.01), (NO, NO, NO)),
        (links.Logistic(0), Gaussian(0.01), (NO, NO, NO)),
        (links.Gaussian(), Gaussian(0.01), (NO, NO, NO)),
    ],
    ids=str,
)
def test_learnability_follows_the_corollaries(link, law, expected):
    report = theory.learnability(lpm.Model(nx.path_graph(100), link=link, positions=law))
    assert tuple(finding.status for finding in report) == expected


@pytest.mark.parametrize("link", [LINK, None])
def test_the_sparsity_exponent_is_recovered(link):
    network = lpm.simulate(3000, link=LINK, positions=Rectangular(0.5), random_seed=1).network
    estimate = theory.estimate_sparsity(
        network, link=link, ci_prob=0.99, replicates=20, random_seed=1
    )
    assert estimate.uncorrected < estimate.p
    assert 0.35 < estimate.lower < 0.5 < estimate.upper < 0.65
