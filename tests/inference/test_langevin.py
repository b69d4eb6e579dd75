"""The approximate sampler: right where the answer is known, and honest where it is not."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import arviz as az
import networkx as nx
import numpy as np
import pytest
from helpers import attributed
from test_kernels import assert_mean, correlated_normal, uneven_geometry

import bayeslpm as lpm
from bayeslpm import covariates, links, positions
from bayeslpm.inference.diagnostics import REST_OF_MAP, diagnose
from bayeslpm.inference.mcmc import langevin_warmup
from bayeslpm.inference.mcmc.baoab import Dynamics
from bayeslpm.inference.mcmc.geometry import Geometry
from bayeslpm.inference.mcmc.sampling import choose_method
from bayeslpm.kernel.program import from_python
from bayeslpm.likelihood import evaluator
from bayeslpm.predict import placement, ranking

LANGEVIN = {"method": "langevin", "progressbar": False, "random_seed": 1}


def trajectories(log_density, geometry, count, step_size):
    rng, density = np.random.default_rng(1), from_python(log_density)
    point = rng.standard_normal(len(geometry.spread))
    momentum = rng.standard_normal(len(point) + len(geometry.pins))
    dynamics = Dynamics(geometry, momentum, step_size, round(4 / step_size))
    moves = [(dynamics.move(density, point, rng), point.copy()) for _ in range(count)]
    return [x for x, _ in moves], np.array([x for _, x in moves])


def test_the_dynamics_draw_from_a_correlated_normal():
    mean, covariance, log_density = correlated_normal()
    _, points = trajectories(log_density, uneven_geometry(), 3000, 0.1)
    for k in range(7):
        assert_mean(points[:, k], mean[k])
        assert_mean((points - mean)[:, k] * (points - mean)[:, k - 1], covariance[k, k - 1])


def test_the_thermostat_cancels_the_heat_of_a_noisy_gradient():
    """Left alone, noise of variance 1/2 at this step would add over half to every variance."""
    size, rng, none = 500, np.random.default_rng(0), np.zeros(0, int)
    geometry = Geometry(
        blocks=np.zeros(size, int),
        pins=np.array([[np.log(size) / 2, 0.03, size]]),
        spread=np.ones(size),
        layout=np.arange(size)[None],
        modes=np.zeros((0, size)),
        stretch=np.zeros((0, 1)),
        shared=np.array([size]),
        centre=np.zeros(0),
        whitening=np.array([[[0.03]], [[1 / 0.03]]]),
        effects=none,
        drag=np.zeros((0, 1)),
        shear=np.zeros((0, 1)),
    )
    moves, points = trajectories(
        lambda x: (-x @ x / 2, rng.normal(-x, 0.5**0.5)), geometry, 400, 0.5
    )
    assert points[20:].var() == pytest.approx(1, abs=0.03)
    assert np.mean([x.heat for x in moves[20:]]) == pytest.approx(0.6, abs=0.15)


def test_a_divergence_leaves_the_point_where_it_was():
    moves, points = trajectories(lambda x: (-1e6 * x @ x, -2e6 * x), uneven_geometry(), 30, 2.0)
    stopped = [k for k, x in enumerate(moves) if x.diverging and k]
    assert stopped and all((points[k] == points[k - 1]).all() for k in stopped)


def assert_agree(ours, exact):
    assert ours.converged and exact.converged
    tables = [
        x.summary(round_to="none").filter(regex="^(?!cluster)", axis=0) for x in (ours, exact)
    ]
    error = np.hypot(*(x["mcse_mean"] for x in tables))
    assert ((tables[0]["mean"] - tables[1]["mean"]).abs() < 0.2 * tables[1]["sd"] + 3 * error).all()
    sds = [
        np.linalg.norm(np.diff(x.draws()["position"], axis=1), axis=2).std(0) for x in (ours, exact)
    ]
    assert np.median(sds[0] / sds[1]) == pytest.approx(1, abs=0.05)


def test_it_agrees_with_nuts_and_says_that_it_is_approximate(karate, karate_fit, tmp_path):
    fit = karate.sample(**LANGEVIN)
    assert_agree(fit, karate_fit)
    assert fit.method == "langevin" and "approximate. Their bias is about" in repr(fit)
    assert set(fit.diagnostics["bias"]) == {"intercept", "position_variance"}
    assert len(np.unique(fit.idata["sample_stats"]["step_size"])) == 2
    assert az.rhat(fit.idata, var_names="position")["position"].max() < 1.05
    fit.save(tmp_path / "fit.nc")
    loaded = lpm.load(tmp_path / "fit.nc")
    assert loaded.idata.identical(fit.idata) and repr(loaded) == repr(fit)


SLOW = pytest.mark.slow
OTHERS = {
    "sheared": {"dim": 4, "sociality": True, "covariates": [covariates.Match("team")]},
    "clustered counts": {"family": "poisson", "positions": positions.Mixture(2)},
    "bilinear": {"link": links.Bilinear()},
    "normal": {"family": "normal"},
    "bounded": {"link": links.Gaussian(), "positions": positions.Ball()},
}


@pytest.mark.parametrize("name", ["sheared", *(pytest.param(x, marks=SLOW) for x in [*OTHERS][1:])])
def test_it_serves_the_models_that_nuts_does(name):
    model = lpm.Model(attributed(directed=True), **OTHERS[name])
    assert_agree(model.sample(**LANGEVIN), model.sample(**LANGEVIN | {"method": "nuts"}))


def test_a_biased_round_fails_and_the_next_is_finer(karate, karate_fit, monkeypatch):
    """Warm-up is made to allow any heat, and a step at the edge of stability."""
    for name in ("_HEAT", "_MOST_HEAT", "_STABLE"):
        monkeypatch.setattr(langevin_warmup, name, 1e9)
    begin = langevin_warmup.LangevinWarmup._begin

    def recklessly(self, rng):
        begin(self, rng)
        self.longest_step = 1.2

    monkeypatch.setattr(langevin_warmup.LangevinWarmup, "_begin", recklessly)
    with pytest.warns(lpm.ConvergenceWarning, match="biased by about"):
        coarse = karate.sample(1000, **LANGEVIN)
    assert not any(coarse.diagnostics["trusted"].values())
    fit = karate.sample(**LANGEVIN)
    steps = [x.idata["sample_stats"]["step_size"].max() for x in (fit, coarse)]
    assert steps[0] < 0.7 * steps[1]
    assert_agree(fit, karate_fit)


def test_one_rule_chooses_the_method(karate):
    data = [nx.path_graph(1000), nx.path_graph(1001)]
    data += [lpm.as_networks([nx.path_graph(n)] * 4, layer=True) for n in (500, 501)]
    assert [choose_method("auto", lpm.Model(x).posterior) for x in data] == ["nuts", "langevin"] * 2
    with pytest.raises(ValueError, match='"auto", "nuts" or "langevin"'):
        karate.sample(method="gibbs")
    with pytest.raises(ValueError, match='method="nuts"'):
        karate.sample(method="langevin", tempering=True)
    with pytest.raises(ValueError, match='method="langevin"'):
        lpm.Model(nx.path_graph(25_000)).sample(method="nuts")


@pytest.fixture(scope="module")
def wide():
    """A layout that is wide enough for pairs to be skipped, and its fit."""
    link, law = links.Gaussian(0.9, 5.4), positions.Rectangular(1.0)
    truth = lpm.simulate(1200, link=link, positions=law, random_seed=2)
    model = lpm.Model(truth.network, link=links.Gaussian(length=5.4), positions=law)
    return truth, model.sample(progressbar=False, random_seed=1)


@pytest.mark.slow
def test_a_large_posterior_is_calibrated(wide):
    truth, fit = wide
    assert fit.method == "langevin" and fit.converged and fit.diagnostics["fineness"]
    draws = fit.draws()
    assert abs(draws["tau"].mean() - 0.9) < 3 * draws["tau"].std()
    first, second = truth.network.edges[::5].T
    lengths = np.linalg.norm(draws["position"][:, first] - draws["position"][:, second], axis=-1)
    true = np.linalg.norm(truth.positions[first] - truth.positions[second], axis=-1)
    assert np.mean(abs(np.mean(lengths < true, axis=0) - 0.5) < 0.45) == pytest.approx(
        0.9, abs=0.03
    )


@pytest.mark.slow
def test_the_short_cuts_of_large_fits_change_no_answer(wide, monkeypatch):
    truth, fit = wide
    pairs, ties = (
        truth.network.label_pairs(truth.network.edges[::50]),
        [*truth.network.to_networkx()[7]],
    )

    def answers():
        return fit.predict(pairs), fit.top_ties(10, draws=20), fit.place(ties, random_seed=1)

    monkeypatch.setattr(placement, "_MOVES", 2)
    monkeypatch.setattr("bayeslpm.fit.DRAWS", 6)
    exact = answers()
    monkeypatch.setattr(evaluator, "_MOST_COPIED", 0)
    monkeypatch.setattr(ranking, "MOST_RANKED", 0)
    monkeypatch.setattr(placement, "_MOST_WEIGHED", 0)
    predicted, top, placed = answers()
    assert (predicted == exact[0]).all() and top.equals(exact[1])
    assert (np.abs(placed.position - exact[2].position) < 0.5 * exact[2].sd).all()
    np.testing.assert_allclose(placed.sd, exact[2].sd, rtol=0.3)


def test_a_few_loose_nodes_leave_the_rest_of_a_large_map_trusted():
    rng, network = np.random.default_rng(0), lpm.as_network(nx.wheel_graph(1200))
    position = rng.normal(0, 30, (1200, 2)) + rng.normal(0, 0.2, (4, 300, 1200, 2))
    position[0, :, 41] += 2
    logp, space = rng.normal(size=(4, 300)), links.Logistic().space(2)
    found = diagnose(network, position, space, logp, {}, {}, 0)
    assert found.trusted == {"map": False, REST_OF_MAP: True}
    assert found.unstable[0] == 41 and set(found.unstable) <= {40, 41, 42}


@pytest.mark.filterwarnings("ignore::bayeslpm.ConvergenceWarning")
def test_an_executor_gives_the_same_draws(karate):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        there = karate.sample(20, tune=10, chains=2, executor=pool, **LANGEVIN)
    assert there.idata.identical(karate.sample(20, tune=10, chains=2, **LANGEVIN).idata)
