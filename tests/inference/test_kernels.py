"""Each kernel, alone and with the others, must leave a known distribution as it is."""

import itertools
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from arviz_stats.base import array_stats
from helpers import attributed, within_error
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import bayeslpm as lpm
from bayeslpm import covariates, links, positions
from bayeslpm.inference.density import Density
from bayeslpm.inference.mcmc.chain import Chain, Run, Rung, Sampler
from bayeslpm.inference.mcmc.geometry import Geometry, from_model
from bayeslpm.inference.mcmc.groups import find_groups
from bayeslpm.inference.mcmc.jumps import ACCEPTED, Schedule
from bayeslpm.inference.mcmc.nuts import MAX_TREE_DEPTH, Nuts
from bayeslpm.inference.mcmc.planes import KINDS, possible_kinds
from bayeslpm.inference.mcmc.preconditioning import fit_geometry, in_coordinates
from bayeslpm.inference.mcmc.runner import Runner
from bayeslpm.inference.mcmc.tempering import Replicas, respaced
from bayeslpm.inference.mcmc.warmup import Warmup
from bayeslpm.inference.target import Target
from bayeslpm.kernel.program import from_python
from bayeslpm.kernel.uniforms import stream_of


def assert_mean(chains, expected):
    chains = np.atleast_2d(chains).astype(float)
    assert abs(chains.mean() - expected) < 4 * array_stats.mcse(chains)


def uneven_geometry():
    """For two nodes in a plane, two effects and a scalar. No part of it is the identity."""
    whitening = np.array([[0.8, 0.1, 0.0], [0.2, 0.3, 0.05], [-0.1, 0.0, 0.35]])
    return Geometry(
        blocks=np.array([0, 0, 0, 0, 1, 1, 2]),
        pins=np.array([[0.6, 0.3, 4.0], [0.2, 0.4, 2.0]]),
        spread=np.array([0.6, 0.6, 1.1, 1.1, 0.7, 0.9, 1.0]),
        layout=np.array([[0, 2], [1, 3]]),
        modes=np.array([[0.6, 0.8]]),
        stretch=np.array([[1.5, 1.2]]),
        shared=np.array([6, 7, 8]),
        centre=np.array([0.3]),
        whitening=np.array([whitening, np.linalg.inv(whitening)]),
        effects=np.array([4, 5]),
        drag=np.array([[0.3, -0.2, 0.0], [0.1, 0.4, 0.0]]),
        shear=np.array([[2.0, 0.1], [1.0, -0.1]]),
    )


def nuts_draws(log_density, count, step_size=0.7, length=8.0):
    kernel, rng = (
        Nuts(from_python(log_density), uneven_geometry(), step_size, length),
        np.random.default_rng(1),
    )
    point, energy, stream, points, transitions = np.ones(7), np.nan, stream_of(rng), [], []
    for _ in range(count):
        transition, energy = kernel.step(point, energy, rng, stream)
        points.append(point.copy())
        transitions.append(transition)
    return np.array(points), transitions


def correlated_normal():
    mean, covariance = np.linspace(-1, 1, 7), 0.6 ** np.abs(np.subtract.outer(range(7), range(7)))
    precision = np.linalg.inv(covariance)

    def log_density(x):
        gradient = precision @ (mean - x)
        return gradient @ (x - mean) / 2, gradient

    return mean, covariance, log_density


def test_nuts_draws_from_a_correlated_normal():
    mean, covariance, log_density = correlated_normal()
    points, transitions = nuts_draws(log_density, 6000, step_size=0.6)
    assert 0.4 < np.mean([x.acceptance_rate for x in transitions]) < 0.9  # So the weights matter.
    np.testing.assert_allclose(
        [x.lp for x in transitions], [log_density(x)[0] for x in points], atol=1e-9
    )
    for k in range(7):
        assert_mean(points[:, k], mean[k])
        assert_mean((points - mean)[:, k] ** 2, 1)
        assert_mean((points - mean)[:, k] * (points - mean)[:, k - 1], covariance[k, k - 1])
    assert_mean([-2 * x.lp for x in transitions], 7)


@pytest.mark.filterwarnings("ignore:overflow")
def test_nuts_draws_from_a_skewed_law():
    """The logarithm of a Gamma(2) variable, in each coordinate."""
    points, _ = nuts_draws(lambda x: ((2 * x - np.exp(x)).sum(), 2 - np.exp(x)), 6000)
    for column, level in itertools.product(points.T, (0.1, 0.5, 0.9)):
        assert_mean(np.exp(column) < stats.gamma(2).ppf(level), level)


def test_nuts_reports_a_divergence_and_its_ceiling():
    def normal(x):
        return -x @ x / 2, -x

    points, transitions = nuts_draws(normal, 3, step_size=50.0)
    assert all(x.diverging for x in transitions) and (points == 1).all()
    _, (transition,) = nuts_draws(normal, 1, step_size=1e-4)
    assert transition.reached_max_treedepth and transition.tree_depth == MAX_TREE_DEPTH
    assert transition.n_steps == 2**MAX_TREE_DEPTH - 1


def test_an_exception_in_the_density_is_raised_as_itself():
    with pytest.raises(ZeroDivisionError):
        nuts_draws(lambda x: 1 / 0, 1)


@pytest.mark.parametrize("dim", [2, 4])
def test_the_fitted_coordinates_are_exact(dim):
    model, rng = (
        lpm.Model(attributed(), dim, covariates=[covariates.Sum("age")], sociality=True),
        np.random.default_rng(0),
    )
    target = Target(model.posterior, closed=False)
    points = target.point(target.starts.values(0, rng)) + rng.normal(
        0, 0.3, (20, target.density.size)
    )
    geometry = fit_geometry(target, lambda _: target.density.c_function(), points)
    evaluate = in_coordinates(geometry, target.density.c_function())
    assert geometry.shear.any() == (dim > 3)
    y = from_model(geometry, points[0], noise := rng.normal(size=2))
    numeric = [(evaluate(y + h)[0] - evaluate(y - h)[0]) / 2e-6 for h in 1e-6 * np.eye(len(y))]
    np.testing.assert_allclose(evaluate(y)[1], numeric, rtol=1e-4, atol=1e-4)
    scales = (geometry.whitening[0] @ y[geometry.shared])[-2:]
    added = geometry.pins[:, 2] @ scales - noise @ noise / 2
    assert evaluate(y)[0] == pytest.approx(target.density(points[0])[0] + added)


@given(st.integers(2, 40), st.floats(0, 0.5), st.integers(0, 100))
def test_groups_are_proper_and_know_their_partners(n, density, seed):
    graph = nx.gnp_random_graph(n, density, seed=seed)
    groups, found = find_groups(lpm.as_network(graph).adjacency(symmetric=True)), []
    for (a, b), (c, d) in itertools.pairwise(groups.starts):
        members, partners = set(groups.members[a:c]), set(groups.partners[b:d])
        assert len(members) == c - a < n and groups.sides[a:c].sum() < len(members)
        assert partners == (nx.node_boundary(graph, members) or set(graph) - members)
        found.append(members)
    assert all({node} in found for node in graph)
    assert all(x in found for x in nx.connected_components(graph) if len(x) < n)


def jumps_of(model, kinds=slice(None), power=1.0, tries=1.0):
    sampler = Sampler(Target(model.posterior, closed=False))
    shares = np.zeros((len(sampler.groups.sizes), KINDS))
    shares[:, kinds] = tries
    schedule = Schedule(
        shares * possible_kinds(sampler.groups.sizes, model.dim), np.zeros(len(shares))
    )
    return sampler.target, sampler.jumps(Rung(power, None, 1.0, schedule=schedule))


def exact_draws(model, graph, power, count, rng):
    """By rejection from the law, for logit p = 1 - distance."""
    law, n = model.positions, len(graph)
    z = law.draw(rng, (count * n, 2), model.posterior.fixed).reshape(count, n, 2)
    first, second = np.triu_indices(n, 1)
    eta = 1 - np.linalg.norm(z[:, first] - z[:, second], axis=-1)
    signs = 2 * nx.to_numpy_array(graph)[first, second] - 1
    log_weights = power * special.log_expit(signs * eta).sum(axis=1)
    return z[rng.random(count) < np.exp(log_weights - log_weights.max())]


@pytest.mark.parametrize("kind", range(KINDS))
@pytest.mark.parametrize(
    ("law", "power"), [(positions.Gaussian((4.0, 1.0)), 1.0), (positions.Ball(3.0), 0.6)], ids=str
)
def test_each_kind_of_jump_keeps_exact_draws_exact(kind, law, power, recwarn):
    graph, rng = nx.Graph([(0, 1), (1, 2), (2, 3), (3, 4), (1, 3)]), np.random.default_rng(kind)
    model = lpm.Model(graph, link=links.Logistic(1.0), positions=law)
    target, jumps = jumps_of(model, kind, power, tries=8.0)
    before, stream = exact_draws(model, graph, power, 150_000, rng)[:1500], stream_of(rng)
    points = target.density.to_points({"position": before})
    for point in points:
        jumps.step(point, stream)
    after = target.density.to_draws(points)["position"]
    assert len(before) > 1000 and (np.abs(after - before).max(axis=(1, 2)) > 0.5).mean() > 0.3

    def features(z):
        lengths = np.linalg.norm(z[:, [0, 0, 0, 1, 2]] - z[:, [1, 2, 4, 4, 4]], axis=-1)
        return np.hstack([lengths, np.square(z).mean(axis=1), np.square(z[:, 0])])

    for change in (features(after) - features(before)).T:
        assert np.abs(change).max() < 1e-6 or within_error(change, 0)


def test_jumps_keep_each_sides_own_variance():
    """No tie is possible, so exact draws are the prior's."""
    graph, rng = nx.bipartite.random_graph(3, 3, 0), np.random.default_rng(0)
    model = lpm.Model(lpm.as_network(graph, bipartite=True), 1, link=links.Logistic(-60))
    (target, jumps), sds = jumps_of(model, tries=2.0), np.repeat([0.5, 3.0], 3)
    before = rng.normal(0, sds, (1500, 6))
    variances = np.tile([0.25, 9.0], (1500, 1))
    points = target.density.to_points(
        {"position": before[..., None], "position_variance": variances}
    )
    for point in points:
        jumps.step(point, stream_of(rng))
    after = target.density.to_draws(points)["position"][..., 0]
    assert (np.abs(after - before) > 0.1).mean() > 0.5
    np.testing.assert_allclose(after.std(axis=0), sds, rtol=0.07)


def directed_with_everything():
    terms = [covariates.Sender("age"), covariates.Dyadic(np.arange(900).reshape(30, 30) % 7)]
    network = attributed(directed=True, missing=[(0, 3), (5, 0), (9, 4)])
    options = {"covariates": terms, "sociality": True, "positions": positions.Mixture(2)}
    return lpm.Model(network, family="poisson", **options)


def two_sides_with_a_covariate():
    graph = nx.davis_southern_women_graph()
    nx.set_node_attributes(graph, {node: len(node) % 3 for node in graph}, "x")
    return lpm.Model(lpm.as_network(graph, bipartite=True), covariates=[covariates.Sender("x")])


@pytest.mark.parametrize(
    "make",
    [
        lambda: lpm.Model(attributed(missing=[(0, 3), (4, 20)])),
        two_sides_with_a_covariate,
        directed_with_everything,
    ],
)
def test_jumps_weigh_each_move_by_the_plain_models_density(make):
    """Under a very high power, a jump is taken just if it raises the likelihood."""
    model, rng = make(), np.random.default_rng(0)
    target, jumps = jumps_of(model, power=1e6, tries=0.01)
    plain, prior = Density(model.to_pymc(fused=False), compiled=False), target.prior.varied(power=0)
    stream, gains = stream_of(rng), []
    for point in rng.normal(0, 0.4, (300, plain.size)):
        before, taken = point.copy(), jumps.counts[ACCEPTED].sum()
        jumps.step(point, stream)
        if jumps.counts[ACCEPTED].sum() > taken:
            gains.append(plain(point)[0] - prior(point)[0] - plain(before)[0] + prior(before)[0])
        else:
            np.testing.assert_allclose(point, before, atol=1e-12)
    assert len(gains) > 50 and min(gains) > -1e-4


def test_exchange_keeps_every_rungs_law():
    """With a flat prior and a standard normal likelihood, each rung can be drawn exactly."""
    powers, rng = np.array([1.0, 0.5, 0.2, 0.1]), np.random.default_rng(0)
    replicas, squares = Replicas.at(np.zeros((4, 3))), []
    for _ in range(4000):
        replicas.points = rng.normal(size=(4, 3)) / np.sqrt(powers)[:, None]
        replicas.exchange(powers, -np.square(replicas.points).sum(axis=1) / 2, rng)
        squares.append(np.square(replicas.points).sum(axis=1) * powers)
    assert all(within_error(x, 3) for x in np.transpose(squares))
    rates = replicas.rejections / replicas.scans
    expected = replicas.scans / (2 + 2 * np.sum(rates / (1 - rates)))  # Syed et al. (2022).
    assert replicas.round_trips == pytest.approx(expected, rel=0.1)
    np.testing.assert_allclose(respaced(powers, rates), np.geomspace(1, 0.1, 4), rtol=0.05)


@pytest.fixture(scope="module")
def two_modes():
    """Three nodes on a line, whose values ask for distances of 1.55, 1.55 and 1.6.

    Each node in the middle is a mode. The answer is a sum over the two gaps between them.
    """
    wanted, sd, variance = np.array([1.55, 1.55, 1.6]), 0.15, 4.0
    ties = np.zeros((3, 3))
    ties[[0, 0, 1], [1, 2, 2]] = 5 - wanted
    options = {
        "link": links.Logistic(5.0),
        "family": lpm.families.Normal(sd),
        "positions": positions.Gaussian(variance),
    }
    model = lpm.Model(ties + ties.T, 1, **options)
    a, b = np.meshgrid(*[np.linspace(-5, 5, 1001)] * 2)
    z = np.stack([0 * a, a, b], axis=-1)
    errors = np.abs(np.stack([a, b, a - b], axis=-1)) - wanted
    weights = special.softmax(
        -np.square(errors / sd).sum(axis=-1) / 2 - 3 * z.var(axis=-1) / variance / 2
    )
    return model, weights[a * b < 0].sum()


@pytest.mark.parametrize(
    ("jumping", "powers"),
    [(False, [1.0]), (True, [1.0]), (False, [1.0, 0.3, 0.1, 0.03]), (True, [1.0, 0.3, 0.1, 0.03])],
    ids=["nuts", "jumps", "exchange", "all"],
)
def test_chains_that_start_in_a_light_mode_find_the_true_weights(two_modes, jumping, powers):
    (model, weight), rng = two_modes, np.random.default_rng(0)
    assert 0.6 < weight < 0.9  # Of node 0 in the middle.
    runner = Runner(Sampler(target := Target(model.posterior, closed=False), jumping))
    start = target.point({"position": np.array([[-1.0], [0.0], [1.0]])})
    warmup = Warmup.from_modes(runner, [start] * 4, 150, 0.8, rng)

    def from_start(rungs):
        return [Chain(Replicas.at(np.tile(start, (rungs, 1))), x) for x in rng.spawn(4)]

    warmup.restart(from_start(len(powers)), [replace(warmup.rungs[0], power=x) for x in powers], 1)
    warmup.learn()
    warmup.settle()
    runner.run(Run(warmup.rungs, 2000), chains := from_start(len(powers)))
    z = np.array([x.points for x in chains])
    in_middle = (z[..., 1] - z[..., 0]) * (z[..., 2] - z[..., 0]) < 0
    if jumping or len(powers) > 1:
        assert array_stats.ess(in_middle.astype(float)) > 100
        assert_mean(in_middle, weight)
    else:
        assert not in_middle.any()
