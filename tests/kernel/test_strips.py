import networkx as nx
import numpy as np
import pytensor.tensor as pt
import pytest
from helpers import distances
from scipy import special

import bayeslpm as lpm
from bayeslpm import links
from bayeslpm.inference.density import Density
from bayeslpm.likelihood import LinkCurve
from bayeslpm.runtime.parallel import using_cores


@pytest.mark.parametrize(
    ("function", "expected", "x"),
    [
        (pt.exp, np.exp, np.linspace(-700, 700, 10_001)),
        (
            pt.expm1,
            np.expm1,
            np.concatenate([np.geomspace(1e-300, 700, 5000), -np.geomspace(1e-300, 1e4, 5000)]),
        ),
        (
            pt.log,
            np.log,
            np.concatenate(
                [np.geomspace(1e-300, 1e300, 5001), np.linspace(0.5, 2, 5001), [0, np.inf, -1]]
            ),
        ),
        (
            pt.log1p,
            np.log1p,
            np.concatenate([np.geomspace(1e-300, 1e300, 5001), np.linspace(-1, 2, 5001)]),
        ),
        (pt.softplus, lambda x: np.logaddexp(0, x), np.linspace(-700, 900, 10_001)),
        (pt.sigmoid, special.expit, np.linspace(-700, 900, 10_001)),
    ],
)
def test_vector_mathematics_is_accurate(function, expected, x):
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(
            LinkCurve(links.Custom(log_odds=function)).log_odds(x), expected(x), rtol=4e-15
        )


def test_an_edited_formula_is_not_served_from_the_cache():
    z, graph = np.arange(5.0)[:, None], nx.empty_graph(5)
    for slope in (1.25, 1.5):
        link = links.Custom(log_odds=lambda x, slope=slope: -slope * x)
        expected = -np.triu(np.logaddexp(0, -slope * distances(z)), 1).sum()
        assert lpm.Model(graph, 1, link=link).log_likelihood(z) == pytest.approx(expected)


def test_threads_do_not_change_the_result():
    simulated = lpm.simulate(2500, link=links.Logistic(-1), random_seed=0)
    density = Density(lpm.Model(simulated.network).to_pymc(), compiled=False)
    results = []
    for cores in (1, 2, 3):
        with using_cores(cores):
            results.append(np.append(*density(density.to_point({"position": simulated.positions}))))
    assert (results[0] == results[1]).all() and (results[0] == results[2]).all()
