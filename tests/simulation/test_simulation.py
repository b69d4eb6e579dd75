import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from helpers import distances, edge_set, within_error
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import bayeslpm as lpm
from bayeslpm import links, theory
from bayeslpm.likelihood import LinkCurve
from bayeslpm.positions import Gaussian, HalfLine, Rectangular, Sampled, Window
from bayeslpm.simulation import draw_network
from bayeslpm.statistics import Statistics

LINK = links.Gaussian(0.9)
N_LOG_N = Rectangular(growth=lambda t: np.sqrt(t / np.log(np.e + t)))


@pytest.mark.parametrize(
    ("law", "dim", "edges"),
    [
        (Rectangular(0), 2, 1805.7734),
        (Rectangular(0.5), 2, 289.87512),
        (Rectangular(1), 2, 33.036101),
        (N_LOG_N, 2, 142.80954),
        (HalfLine(), 1, 78.512819),
        (Gaussian(0.5), 2, 0.3 * 4950),
        (Gaussian((0.5, 2.0)), 2, 4950 * 0.9 / np.sqrt(27)),
    ],
    ids=str,
)
def test_expected_edges_in_theory_and_in_simulation(law, dim, edges):
    assert theory.expected_edges(100, dim, link=LINK, positions=law) == pytest.approx(
        edges, rel=4e-8
    )
    results = lpm.simulate_many(80, 100, dim, link=LINK, positions=law, random_seed=1)
    assert within_error([x.network.n_edges for x in results], edges)


@pytest.mark.parametrize(
    "link",
    [
        LINK,
        links.Polynomial(1.1, 0.8),
        links.Gaussian(1.0, 2),
        links.Custom(probability=lambda x: 0.5 * pt.exp(-((x - 3) ** 2))),
    ],
    ids=str,
)
@pytest.mark.parametrize("kind", ["undirected", "directed", "bipartite"])
def test_ties_have_their_exact_chance_at_every_distance(link, kind):
    rng, n = np.random.default_rng(0), 900
    z, effects = rng.normal(0, 5, (n, 2)), rng.normal(0, 0.7, (2, n))
    options = {"directed": {"directed": True}, "bipartite": {"bipartite": range(0, n, 3)}}.get(
        kind, {}
    )
    likelihood = lpm.Likelihood(
        lpm.as_network(nx.empty_graph(n), **options), link=link, sociality=True
    )
    values = {
        **link.parameters,
        "position": z,
        **dict(zip(likelihood.effects, effects, strict=False)),
    }
    pairs = np.concatenate(list(likelihood.network.dyad_blocks()))
    x = distances(z)[*pairs.T]
    p = special.expit(
        LinkCurve(link).log_odds(x)
        + effects[0][pairs[:, 0]]
        + effects[int(kind == "directed")][pairs[:, 1]]
    )
    y = sum(draw_network(likelihood, values, rng).values_at(pairs) for _ in range(5))
    bins = np.digitize(x, [0.3, 0.6, 1, 1.5, 2, 3, 5, 10, 20])
    assert (
        np.abs(np.bincount(bins, y - 5 * p)) < 4 * np.sqrt(np.bincount(bins, 5 * p * (1 - p))) + 1
    ).all()


def test_a_large_sparse_network_has_the_limiting_degree_and_transitivity():
    law = Rectangular(1)
    assert theory.limiting_degree(link=LINK, positions=law) == pytest.approx(0.706858, abs=1e-6)
    statistics = Statistics(lpm.simulate(200_000, link=LINK, positions=law, random_seed=1).network)
    assert statistics.mean_degree == pytest.approx(0.706858, abs=0.01)
    assert statistics.transitivity == pytest.approx(0.3, abs=0.012)


def test_the_rectangular_law():
    rng, law = np.random.default_rng(0), Rectangular(0.5)
    inside = [np.abs(law.arrive(rng, 0, 3, 2, {}).positions).max() <= 1.2 for _ in range(20_000)]
    assert np.mean(inside) == pytest.approx(0.505982, abs=0.015)
    first, second = np.abs([law.arrive(rng, 0, 2, 1, {}).positions[:, 0] for _ in range(20_000)]).T
    assert np.mean(first < second) == pytest.approx(0.75, abs=0.013)
    z = [law.arrive(rng, 0, 100_000, 2, {}).positions for _ in range(10)]
    assert np.mean([np.linalg.eigvalsh(np.cov(x.T)) for x in z]) / 100_000**0.5 == pytest.approx(
        1 / 3, abs=0.002
    )


def test_the_fitted_rectangular_prior_is_the_unknown_order_density():
    model = lpm.Model(nx.path_graph(3), 1, positions=Rectangular(0.5)).to_pymc()
    logp = model.compile_logp(
        [model["horizon"], model["position"]], jacobian=False, mode="FAST_COMPILE"
    )
    z, point = np.array([[0.3], [-1.2], [0.8]]), model.initial_point()
    times = 1.2**2 + np.geomspace(1e-7, 60, 600)
    density = [
        np.exp(
            logp(
                point
                | {
                    "horizon_log__": np.log(t),
                    "position_region__": special.logit((z / t**0.5 + 1) / 2),
                }
            )
        )
        for t in times
    ]
    expected = 2**-3 * special.gammaincc(2.5, 1.2**2) * special.gamma(2.5) / 6
    assert np.trapezoid(density, times) == pytest.approx(expected, rel=1e-3)


def test_a_general_window_agrees_with_the_rectangular_sampler():
    window = Window(
        lambda z, r, t: (np.abs(z).max(axis=1) <= t**0.25) & (r <= t**0.5 / 4),
        lambda t: (t**0.25, t**0.5 / 4),
    )
    rng = np.random.default_rng(0)
    general, special_case = (law.arrive(rng, 0, 4000, 2, {}) for law in (window, Rectangular(0.5)))
    assert stats.kstest(np.diff(general.times), "expon").pvalue > 0.001
    for summary in (
        lambda a: a.positions[:, 0] / a.times**0.25,
        lambda a: a.auxiliary / a.times**0.5,
    ):
        assert (
            stats.ks_2samp(*(summary(x).round(6) for x in (general, special_case))).pvalue > 0.001
        )


@given(st.integers(1, 60), st.integers(0, 60), st.floats(0, 1), st.integers(0, 10**6))
def test_growing_changes_nothing_that_is_there(n, extra, p, seed):
    small = lpm.simulate(n, link=LINK, positions=Rectangular(p), random_seed=seed)
    large = small.grow(n + extra, random_seed=seed + 1)
    assert edge_set(large.first(n).network) == edge_set(small.network)
    assert (large.positions[:n] == small.positions).all() and (
        np.diff(large.arrival_times) > 0
    ).all()


def test_a_grown_network_has_the_law_of_a_fresh_one():
    results = lpm.simulate_many(80, 30, link=LINK, positions=Rectangular(0.5), random_seed=1)
    assert within_error(
        [x.grow(100, random_seed=k).network.n_edges for k, x in enumerate(results)], 289.87512
    )


def test_asking_by_time_gives_a_poisson_count():
    law = Sampled(lambda rng, n: rng.standard_t(3, (n, 2)))
    counts = [
        x.network.n_nodes
        for x in lpm.simulate_many(100, time=12, link=LINK, positions=law, random_seed=1)
    ]
    assert within_error(counts, 12) and 7 < np.var(counts) < 19


def test_the_graphex():
    assert theory.graphex_edges(10, LINK) == pytest.approx(64.84070, abs=5e-6)
    assert theory.graphex_nodes(10, LINK) == pytest.approx(33.49743, abs=5e-6)
    assert theory.graphex_edges(10, links.Polynomial(1, 1)) == pytest.approx(
        500 * np.pi**2 / 48, rel=1e-8
    )
    small = [lpm.Graphex.simulate(4, link=LINK, random_seed=k) for k in range(100)]
    grown = [x.grow(10, random_seed=1000 + k) for k, x in enumerate(small)]
    assert within_error([x.network.n_edges for x in grown], 64.84070)
    assert within_error([x.network.n_nodes for x in grown], 33.49743)
    assert (
        edge_set(small[0].ties) <= edge_set(grown[0].ties) and grown[0].truncation_error < 1.01e-6
    )


@pytest.mark.parametrize(
    "family",
    [
        lpm.families.Binomial(6),
        lpm.families.Poisson(),
        lpm.families.NegativeBinomial(0.8),
        lpm.families.Normal(2.0),
    ],
    ids=str,
)
def test_families_draw_their_own_moments(family):
    flat = links.Custom(log_odds=lambda x: 0 * x + 0.5)
    network = (
        lpm.Model(nx.empty_graph(200), link=flat, family=family).simulate(random_seed=1).network
    )
    y = network.values_at(np.array(list(itertools.combinations(range(200), 2))))
    p, rate = special.expit(0.5), np.exp(0.5)
    expected = {
        "Binomial": (6 * p, 6 * p * (1 - p)),
        "Poisson": (rate, rate),
        "NegativeBinomial": (rate, rate + rate**2 / 0.8),
        "Normal": (0.5, 4),
    }
    assert (y.mean(), y.var()) == pytest.approx(expected[type(family).__name__], rel=0.08)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: Rectangular(1.5), "not nested"),
        (lambda: lpm.simulate(10, positions=Rectangular(growth=lambda t: t)), "not nested"),
        (
            lambda: lpm.simulate(
                50,
                1,
                positions=Window(
                    lambda z, r, t: (np.abs(z[:, 0] - t) < t / 2) & (r < 1), lambda t: (2 * t, 1)
                ),
            ),
            "not nested",
        ),
        (lambda: lpm.simulate(10, link=links.Scaled(LINK, 0.1)).grow(20), "not projective"),
        (lambda: lpm.simulate(10, time=3), "exactly one"),
        (lambda: lpm.simulate(10**10), "`n`"),
    ],
)
def test_bad_simulations_are_explained(action, message):
    with pytest.raises(ValueError, match=message):
        action()


def test_too_many_edges_are_refused():
    with pytest.raises(MemoryError, match="sparser"):
        lpm.simulate(400_000, link=links.Logistic(3.0), positions=Gaussian(1.0))


def test_thinning_under_a_covariate_draws_each_kind_of_pair_at_its_rate(monkeypatch):
    nodes, rng = pd.DataFrame({"team": np.arange(600) % 3}), np.random.default_rng(0)
    model = lpm.Model(
        lpm.as_network(nx.empty_graph(600), nodes=nodes),
        link=lpm.links.Logistic(-1.0),
        covariates=[lpm.covariates.Match("team", 1.5)],
    )
    values = {"position": rng.normal(0, 6, (600, 2)), "coefficient": np.array([1.5])}
    values |= model.posterior.fixed
    monkeypatch.setattr("bayeslpm.simulation.ties.draw_ties", pytest.fail)
    drawn = [draw_network(model.likelihood, values, rng).edges for _ in range(40)]
    same = np.equal.outer(*[np.arange(600) % 3] * 2)
    chances = np.triu(special.expit(1.5 * same - 1 - distances(values["position"])), 1)
    for kind in (same, ~same):
        assert within_error([kind[*x.T].sum() for x in drawn], chances[kind].sum())
