import networkx as nx
import numpy as np
import pytest
from helpers import attributed, distances, within_error
from scipy import special

import bayeslpm as lpm
from bayeslpm import covariates, links, positions
from bayeslpm.inference.density import Density
from bayeslpm.inference.mcmc import nuts
from bayeslpm.inference.mcmc.jumps import take_jumps
from bayeslpm.inference.target import Target

QUIET = {"progressbar": False, "random_seed": 1}


def random_planes(rng, n, group):
    others = np.setdiff1d(np.arange(n), group)
    return np.column_stack([rng.choice(others, (40, 4)), rng.random(40)])


def directed_with_everything():
    terms = [covariates.Sender("age"), covariates.Dyadic(np.arange(900).reshape(30, 30) % 7)]
    network = attributed(directed=True, missing=[(0, 3), (5, 0), (9, 4)])
    options = {"covariates": terms, "sociality": True, "positions": positions.Mixture(2)}
    return lpm.Model(network, family="poisson", **options)


@pytest.mark.parametrize(
    "make",
    [
        lambda: lpm.Model(attributed(missing=[(0, 3), (4, 20)])),
        lambda: lpm.Model(lpm.as_network(nx.davis_southern_women_graph(), bipartite=True)),
        pytest.param(directed_with_everything, marks=pytest.mark.slow),
    ],
)
def test_a_jump_reports_the_change_in_the_plain_models_density(make):
    model, rng = make(), np.random.default_rng(0)
    target, plain = Target(model.posterior, False), Density(model.to_pymc(False), False)
    before = rng.normal(0, 0.3, (10, plain.size))
    groups = [(0,), (4, 9, 25)]
    after, jumps = before.copy(), {x: random_planes(rng, target.n, x) for x in groups}
    gains = take_jumps(target, jumps, after, rng)
    assert np.count_nonzero(gains) > 7
    expected = [plain(new)[0] - plain(old)[0] for old, new in zip(before, after, strict=True)]
    np.testing.assert_allclose(gains, expected, atol=1e-8)
    for old, new in zip(*(map(target.layout, x) for x in (before, after)), strict=True):
        np.testing.assert_allclose(distances(new[[4, 9, 25]]), distances(old[[4, 9, 25]]))


def test_jumps_keep_a_nodes_exact_posterior():
    graph, node, rng = nx.karate_club_graph(), 9, np.random.default_rng(0)
    target = Target(lpm.Model(graph).posterior, closed=False)
    z = rng.normal(0, 2, (34, 2))
    grid = np.stack(np.meshgrid(*[np.linspace(-10, 10, 401)] * 2), axis=-1).reshape(-1, 2)
    others = np.delete(np.arange(34), node)
    signs = np.where(np.isin(others, list(graph[node])), 1, -1)
    eta = 1 - np.linalg.norm(grid[:, None] - z[others], axis=-1)
    weights = special.softmax(special.log_expit(signs * eta).sum(1) - (grid**2).sum(1) / 8)

    values = {"position": z, "intercept": 1.0, "position_variance": 4.0}
    points, columns = np.tile(target.point(values), (8000, 1)), target.nodal[node]
    points[:, columns] = start = rng.choice(grid, len(points), p=weights)
    take_jumps(target, {(node,): random_planes(rng, 34, [node])}, points, rng)
    moved = points[:, columns]
    assert (np.linalg.norm(moved - start, axis=1) > 2).mean() > 0.2
    for power in (1, 2):
        for k in (0, 1):
            assert within_error(moved[:, k] ** power, weights @ grid[:, k] ** power)


@pytest.mark.filterwarnings("ignore::bayeslpm.ConvergenceWarning")
def test_chains_cross_between_two_modes_of_equal_mass(monkeypatch):
    """A node with ties to both ends of a symmetric lattice fits on either flank."""
    z = np.indices((11, 7)).reshape(2, -1).T
    graph = nx.from_numpy_array((distances(z) < 3.7) & (distances(z) > 0))
    graph.add_edges_from((77, end) for end in [2, 3, 4, 72, 73, 74])
    model = lpm.Model(graph, link=links.Logistic(4.0), positions=positions.Gaussian(30.0))

    def sides():
        draws = model.sample(1000, **QUIET).idata["posterior"]["position"].values
        one, other = (np.linalg.norm(draws[:, :, 77] - draws[:, :, k], axis=-1) for k in (35, 41))
        # Now and then the node rests in the lattice's middle, which is neither flank.
        return [x[abs(x) > 3] < 0 for x in one - other]

    jumping = sides()
    monkeypatch.setattr("bayeslpm.inference.mcmc.sampling.find_jumps", lambda *_: {})
    assert min(np.diff(x).sum() for x in jumping) > 50 > sum(np.diff(x).sum() for x in sides())
    assert np.concatenate(jumping).mean() == pytest.approx(0.5, abs=0.15)


def test_nutpie_runs_on_the_geometrys_own_scales():
    """If it began from other masses than `Geometry` expects, its steps would be far shorter."""
    truth = lpm.simulate(
        150, link=links.Logistic(1.0), positions=positions.Gaussian(4.0), random_seed=1
    )
    target, rng = Target(lpm.Model(truth.network).posterior, False), np.random.default_rng(0)
    point = target.point({"position": truth.positions, "intercept": 1.0, "position_variance": 4.0})
    tuning = nuts.Tuning(40, 0.8, masses=False)
    assert nuts.run_nuts(target, point, tuning, 20, rng)["step_size"].min() > 0.15
