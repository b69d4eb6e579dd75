"""Components written outside the package get everything that its own do."""

from dataclasses import dataclass

import networkx as nx
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import attributed, distances
from scipy import special, stats

import bayeslpm as lpm
from bayeslpm import Prior, parameter
from bayeslpm.inference.density import Density


@dataclass(frozen=True)
class StudentT(lpm.positions.PositionLaw):
    scale: float | Prior = parameter(Prior("LogNormal", mu=0.5, sigma=0.5), low=0)

    def distribution(self, values, shape):
        return pm.StudentT.dist(nu=6, sigma=values["position_scale"], shape=shape)


class Geometric(lpm.families.Family):
    def log_kernel(self, eta, y, values):
        return y * eta - (y + 1) * pt.softplus(eta)

    def mean(self, eta, values):
        return pt.exp(eta)

    def draw(self, rng, mean, values):
        return rng.geometric(1 / (1 + mean)) - 1


@dataclass(frozen=True)
class AgeProduct(lpm.terms.Term):
    synergy: float | Prior = parameter(Prior("Normal", mu=0, sigma=1))
    attributes = ("age",)

    def eta(self, first, second, values):
        return values["synergy"] * first["age"] * second["age"]


CASES = {
    "law": ({"positions": StudentT()}, {"positions": StudentT(1.2)}, "position_scale", 1.2),
    "family": ({"family": Geometric()}, {}, "intercept", 1.5),
    "term": ({"covariates": [AgeProduct()]}, {"covariates": [AgeProduct(0.8)]}, "synergy", 0.8),
}


@pytest.mark.parametrize("case", CASES)
def test_a_new_component_is_sampled_optimised_diagnosed_checked_and_plotted(case, tmp_path):
    options, fixed, name, value = CASES[case]
    truth = {"link": lpm.links.Logistic(1.5), "positions": lpm.positions.Gaussian(1.5)}
    network = lpm.Model(attributed(80), **truth | options | fixed).simulate(random_seed=1).network
    model = lpm.Model(network, **options)
    fit, mode = model.sample(random_seed=1, progressbar=False), model.find_map(random_seed=1)
    assert fit.converged and mode.converged
    assert fit.summary().loc[name, "r_hat"] <= 1.01
    drawn = fit.draws()[name]
    assert abs(drawn.mean() - value) < 3.5 * drawn.std() < value
    # Means of distances, as mean positions pull a far node that circles the rest to the centre.
    means = np.mean([distances(z) for z in fit.draws(200)["position"]], axis=0)
    assert np.corrcoef(means.ravel(), distances(mode.positions).ravel())[0, 1] > 0.9
    assert name in mode.summary().index
    assert lpm.posterior_predictive_check(fit, random_seed=1).passed
    assert fit.plot().collections
    fit.save(tmp_path / "fit.nc")
    loaded = lpm.load(tmp_path / "fit.nc", components=[StudentT(), Geometric(), AgeProduct()])
    np.testing.assert_allclose(loaded.predict([(0, 1), (2, 3)]), fit.predict([(0, 1), (2, 3)]))


def test_new_components_have_the_density_that_they_state():
    network, z = attributed(), np.random.default_rng(0).normal(size=(30, 2))
    options = {"family": Geometric(), "covariates": [AgeProduct(0.8)], "positions": StudentT(1.2)}
    density = Density(lpm.Model(network, link=lpm.links.Logistic(0.5), **options).to_pymc(), True)
    age, y = network.attribute("age").to_numpy(), counts(network)
    eta = 0.5 - distances(z) + 0.8 * np.outer(age, age)
    expected = np.triu(stats.geom.logpmf(y + 1, special.expit(-eta)), 1).sum()
    expected += stats.t.logpdf(z, 6, scale=1.2).sum()
    assert density(density.to_point({"position": z}))[0] == pytest.approx(expected)


def test_a_law_that_the_interpreter_lacks_is_compiled():
    class Spherical(StudentT):
        def distribution(self, values, shape):
            return pm.MvStudentT.dist(nu=6, scale=values["position_scale"] * pt.eye(2), shape=shape)

    model, z = (
        lpm.Model(attributed(), positions=Spherical(), link=lpm.links.Logistic(0.5)),
        np.random.default_rng(0).normal(size=(30, 2)),
    )
    density = Density(model.to_pymc(), True)
    expected = model.log_likelihood(z) + stats.multivariate_t(shape=np.eye(2), df=6).logpdf(z).sum()
    point = density.to_point({"position": z, "position_scale": 1.0})
    assert density.c_function()(point)[0] == pytest.approx(
        expected + stats.norm.logpdf(0, 0.5, 0.5)
    )


def test_a_lopsided_term_needs_a_directed_network():
    class Seniority(AgeProduct):
        def eta(self, first, second, values):
            return values["synergy"] * first["age"]

    assert lpm.Model(attributed(directed=True), covariates=[Seniority()]).likelihood.terms
    with pytest.raises(ValueError, match="both nodes alike"):
        lpm.Model(attributed(), covariates=[Seniority()])


def counts(network):
    pairs = np.indices((network.n_nodes,) * 2).reshape(2, -1).T
    return network.values_at(pairs).reshape(network.n_nodes, -1)


@dataclass(frozen=True)
class Exposed(lpm.families.Family):
    """Counts whose log mean is a quadratic in eta, plus a known offset for each pair."""

    offsets: lpm.Network
    curve: float | Prior = parameter(Prior("Normal", mu=0, sigma=0.1), size=2)

    def pair_data(self, network):
        return {"log_exposure": self.offsets}

    def log_kernel(self, eta, y, values):
        return y * pt.log(self.mean(eta, values)) - self.mean(eta, values)

    def mean(self, eta, values):
        return pt.exp(
            values["curve"][0] * eta + values["curve"][1] * eta**2 + values["log_exposure"]
        )


@pytest.mark.parametrize("directed", [False, True])
def test_a_family_may_have_a_vector_parameter_and_data_by_pair(directed):
    network, z = attributed(directed=directed), np.random.default_rng(0).normal(size=(30, 2))
    offsets = attributed(directed=directed, seed=1)
    model = lpm.Model(network, family=Exposed(offsets))
    eta = 0.5 - distances(z)
    log_mean = 0.9 * eta - 0.1 * eta**2 + counts(offsets)
    terms = counts(network) * log_mean - np.exp(log_mean)
    expected = np.triu(terms, 1).sum() + directed * np.tril(terms, -1).sum()
    assert model.log_likelihood(z, intercept=0.5, curve=np.array([0.9, -0.1])) == pytest.approx(
        expected
    )
    assert_gradient_is_exact(Density(model.to_pymc(), True))


def assert_gradient_is_exact(density):
    x = np.random.default_rng(0).normal(0, 0.3, density.size)
    numeric = [(density(x + h)[0] - density(x - h)[0]) / 2e-6 for h in 1e-6 * np.eye(len(x))]
    np.testing.assert_allclose(density(x)[1], numeric, rtol=1e-5, atol=1e-5)


@dataclass(frozen=True)
class Mutual(lpm.families.Family):
    """Holland and Leinhardt's pair: a mutual tie gains `reciprocity`."""

    reciprocity: float | Prior = parameter(Prior("Normal", mu=0, sigma=1))
    dependent = True

    def mean(self, eta, values):
        other = values["reverse_eta"]
        return pt.sigmoid(eta + pt.softplus(other + values["reciprocity"]) - pt.softplus(other))

    def log_pair_kernel(self, etas, ys, observed, values):
        states = [(0, 0), (0, 1), (1, 0), (1, 1)]
        odds = [
            pt.exp(a * etas[0] + b * etas[1] + a * b * values["reciprocity"]) for a, b in states
        ]
        fits = [
            (1 - observed[0] * pt.neq(ys[0], a)) * (1 - observed[1] * pt.neq(ys[1], b))
            for a, b in states
        ]
        return pt.log(sum(x * y for x, y in zip(odds, fits, strict=True)) / sum(odds))


def test_a_family_may_read_both_ties_of_a_pair():
    graph = nx.gnp_random_graph(30, 0.3, seed=0, directed=True)
    graph.remove_edges_from([(0, 1), (1, 0)])
    model = lpm.Model(lpm.as_network(graph, missing=[(0, 1)]), family=Mutual())
    y, z = nx.to_numpy_array(graph), np.random.default_rng(0).normal(size=(30, 2))
    eta = 0.5 - distances(z)
    terms = (y + y.T) * eta + 0.7 * y * y.T - np.log(1 + 2 * np.exp(eta) + np.exp(2 * eta + 0.7))
    terms[0, 1] += np.log1p(np.exp(eta[0, 1]))  # Its tie from 0 to 1 may be either.
    value = model.log_likelihood(z, intercept=0.5, reciprocity=0.7)
    assert value == pytest.approx(np.triu(terms, 1).sum())
    assert_gradient_is_exact(Density(model.to_pymc(), True))
