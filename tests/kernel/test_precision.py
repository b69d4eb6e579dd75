"""Single precision, where samplers choose it, changes no ratio of densities that matters."""

import networkx as nx
import numpy as np
import pytest

import bayeslpm as lpm
from bayeslpm.inference.curvature import fastest_precision, node_precision
from bayeslpm.inference.target import Target


def error_range(target, points):
    """Whether single precision is chosen at the first point, and how its error varies."""
    exact = target.density
    chosen = fastest_precision(target, exact, points[0], node_precision(target, points[0]))
    return chosen is not exact, np.ptp([chosen(x)[0] - exact(x)[0] for x in points])


def over_draws(fit):
    target, draws = Target(fit.model.posterior, closed=False), fit.draws(200, aligned=False)
    return error_range(
        target, [target.point({k: x[s] for k, x in draws.items()}) for s in range(200)]
    )


def around(model, values):
    """Over points as scattered as posterior draws, for models that take long to sample."""
    target = Target(model.posterior, closed=False)
    points = np.tile(target.point(values), (100, 1))
    spread = node_precision(target, points[0]) ** -0.5
    points[:, target.nodal] += np.random.default_rng(1).normal(0, spread, (100, *spread.shape))
    return error_range(target, points)


def huge_counts():
    blank = lpm.Model(
        nx.empty_graph(60),
        family="poisson",
        link=lpm.links.Logistic(13.9),
        positions=lpm.positions.Gaussian(4.0),
    )
    return blank, blank.simulate(random_seed=1)


def wide_layout():
    blank = lpm.Model(
        nx.empty_graph(2000), 1, link=lpm.links.Logistic(4.0), positions=lpm.positions.Ball(500.0)
    )
    return blank, blank.simulate(random_seed=1)


def test_karate_is_summed_in_single_precision(karate_fit):
    single, error = over_draws(karate_fit)
    assert karate_fit.converged and single and 0 < error < 0.01


@pytest.mark.slow
def test_jazz_is_summed_in_single_precision(public):
    fit = lpm.Model(public("jazz")).sample(random_seed=1, progressbar=False)
    single, error = over_draws(fit)
    assert fit.converged and single and 0 < error < 0.01


@pytest.mark.parametrize("make", [huge_counts, wide_layout])
def test_single_precision_is_not_felt_in_hard_cases(make):
    blank, truth = make()
    assert truth.network.weights.max() > 8e5 or np.ptp(truth.positions) > 990
    model = blank.replace(
        truth.network, positions=lpm.positions.Gaussian(float(truth.positions.var()))
    )
    assert around(model, {"position": truth.positions})[1] < 0.01
