"""Our fits in PyMC's and ArviZ's tools, and their draws in ours."""

import arviz as az
import networkx as nx
import numpy as np
import pymc as pm
import pytest
from helpers import attributed, distances
from scipy import stats

import bayeslpm as lpm
from bayeslpm import Prior, covariates, links, positions
from bayeslpm.inference.density import Density

QUIET = {"progressbar": False, "random_seed": 1}
KARATE = nx.karate_club_graph()
UNCOMPILED = {"compile_kwargs": {"mode": "FAST_COMPILE"}}
NESTED = Prior("Normal", mu=0, sigma=Prior("HalfNormal", sigma=1))


@pytest.mark.filterwarnings("ignore::bayeslpm.ConvergenceWarning")
@pytest.mark.filterwarnings("error:.*implicitly frozen")
@pytest.mark.parametrize(
    "options",
    [
        {"covariates": [covariates.Sum("age"), covariates.Match("team")]},
        {"covariates": [covariates.Sum("age", NESTED), covariates.Match("team", 1.0)]},
        {"positions": positions.Ball(3.0)},
        {"positions": positions.Rectangular(0.5), "link": links.Gaussian(0.9, 2.0)},
    ],
    ids=["default priors", "own priors", "ball", "box"],
)
def test_pymc_predicts_from_the_fits_own_draws(options):
    fit = lpm.Model(attributed(), **options).sample(100, chains=2, **QUIET)
    expected = fit.predict(fit.network.label_pairs(fit.network.observed_dyads()))
    with fit.model.to_pymc(fused=False) as model:
        assert {x.name for x in model.free_RVs} <= set(fit.idata["posterior"])
        theirs = pm.sample_posterior_predictive(fit.idata, **QUIET, **UNCOMPILED)
    for tree in (theirs, fit.posterior_predictive(random_seed=1)):
        ties = tree["posterior_predictive"]["ties"].sum(["chain", "draw"])
        errors = (ties - 200 * expected) / np.sqrt(200 * expected * (1 - expected))
        assert float(np.square(errors).mean()) < 1.25
    assert not fit.summary().index.str.fullmatch(r"coefficient_\d").any()


@pytest.mark.filterwarnings("ignore:.*look binary")
def test_arviz_plots_the_replicates_and_dyads_have_labels(karate_fit):
    tree = karate_fit.posterior_predictive(random_seed=1)
    assert "posterior_predictive" not in karate_fit.idata.children
    for groups in (tree, karate_fit.pointwise_log_likelihood()):
        tied = groups["observed_data"]["ties"].where(lambda x: x == 1, drop=True)
        assert set(zip(tied["source"].values, tied["target"].values, strict=True)) == set(
            KARATE.edges
        )
    few = tree.isel(draw=slice(20))
    assert az.plot_ppc_tstat(few, t_stat="mean").viz and az.plot_ppc_pava(few).viz


@pytest.fixture(scope="module")
def nutpie_draws(karate):
    return by_nutpie(karate)


def by_nutpie(model, draws=2000):
    options = {"nuts_sampler": "nutpie", "target_accept": 0.9}
    return pm.sample(draws, chains=4, model=model.to_pymc(), **options, **QUIET)


def assert_same_posterior(ours, theirs):
    """In the mean and the sd of every scalar and of some distances."""

    def quantities(fit):
        posterior = fit.idata["posterior"]
        z = np.moveaxis(posterior["position"].values, 2, 0)
        scalars = [x.values for x in posterior.data_vars.values() if x.ndim == 2]
        return [*scalars, *np.linalg.norm(z[::3] - z[-1], axis=-1)[:-1]]

    assert ours.converged and theirs.converged
    for a, b in zip(quantities(ours), quantities(theirs), strict=True):
        for name, statistic in (("mean", np.mean), ("sd", np.std)):
            error = np.hypot(az.mcse(a, method=name), az.mcse(b, method=name))
            assert abs(statistic(a) - statistic(b)) < 4 * error


def test_our_sampler_agrees_with_nutpie(karate, karate_fit, nutpie_draws):
    assert_same_posterior(karate_fit, karate.adopt(nutpie_draws))


@pytest.mark.slow
@pytest.mark.parametrize("tempering", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"sociality": True, "covariates": [covariates.Match("club")]},
        {"positions": positions.Ball()},
    ],
    ids=["effects", "ball"],
)
def test_it_agrees_with_nutpie_on_other_models(options, tempering):
    model = lpm.Model(KARATE, **options)
    ours = model.sample(4000, tempering=tempering, target_accept=0.9, **QUIET)
    assert_same_posterior(ours, model.adopt(by_nutpie(model, 10_000)))


def test_another_samplers_draws_become_a_fit(karate, karate_fit, nutpie_draws, tmp_path):
    fit = karate.adopt(nutpie_draws)
    assert fit.converged and fit.method == "adopted" and not fit.is_point_estimate
    np.testing.assert_allclose(
        fit.idata["sample_stats"]["lp"], nutpie_draws["sample_stats"]["logp"]
    )
    assert np.abs(distances(fit.positions) - distances(karate_fit.positions)).mean() < 0.1
    assert az.rhat(fit.idata, var_names="position")["position"].max() < 1.05
    assert lpm.posterior_predictive_check(fit, random_seed=1).verdict("edges") == "ok"
    assert "Posterior means" in fit.plot().get_title()
    fit.save(tmp_path / "fit.nc")
    assert lpm.load(tmp_path / "fit.nc").nodes.equals(fit.nodes)


@pytest.mark.filterwarnings("ignore::bayeslpm.ConvergenceWarning")
def test_adopted_draws_are_joined_by_label_trimmed_and_judged(karate, nutpie_draws):
    few = nutpie_draws.isel(draw=slice(50), node=slice(None, None, -1)).copy(deep=True)
    few["posterior"]["position"][3, 5:] = np.nan
    fit = karate.adopt(few)
    assert not fit.converged and fit.idata["posterior"]["intercept"].shape == (3, 50)
    again = karate.adopt(fit.idata).draws(aligned=False)["position"]
    np.testing.assert_allclose(again[0], nutpie_draws["posterior"]["position"][0, 0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sociality": True}, "lacks draws of `sociality"),
        ({"dim": 3}, "sizes"),
        ({"link": links.Logistic(1.0)}, r"draws of \['intercept'\]"),
        ({"data": nx.relabel_nodes(KARATE, str)}, "other labels"),
        ({"link": links.Logistic(Prior("Uniform", lower=5, upper=6))}, "excludes"),
    ],
)
def test_another_models_draws_are_refused(options, message, karate, karate_fit):
    with pytest.raises(ValueError, match=message):
        karate.replace(**options).adopt(karate_fit.idata.isel(draw=slice(10)))


@pytest.mark.parametrize(
    "law", [positions.Gaussian(4.0), positions.Mixture(2), positions.Ball(4.0)], ids=str
)
def test_pymc_starts_where_gradients_do_not_vanish(law):
    model = lpm.Model(KARATE, positions=law).to_pymc()
    start, density = model.initial_point(), Density(model, compiled=False)
    gradient = density(np.concatenate([start[x.name].ravel() for x in model.value_vars]))[1]
    assert np.abs(density.split(gradient)["position"]).min() > 0


def test_pymcs_optimiser_finds_a_layout():
    model = lpm.Model(KARATE, positions=positions.Gaussian(4.0)).to_pymc()
    found = pm.find_MAP(model=model, jitter=False, return_inferencedata=True, progressbar=False)
    gaps, tied = distances(found["posterior"]["position"][0, 0]), nx.to_numpy_array(KARATE) > 0
    assert gaps[tied].mean() < gaps[~tied].mean() / 2


@pytest.mark.parametrize("law", [positions.Ball(), positions.Rectangular(0.5)], ids=str)
def test_a_bounded_laws_jacobian_is_exact(law):
    density = Density(lpm.Model(nx.path_graph(6), positions=law).to_pymc(), compiled=False)
    point, plain = np.random.default_rng(0).normal(size=density.size), density.varied(jacobian=0)

    def natural(x):
        return np.concatenate([y.ravel() for y in density.to_values(x).values()])

    slopes = [(natural(point + h) - natural(point - h)) / 2e-6 for h in 1e-6 * np.eye(len(point))]
    assert density(point)[0] - plain(point)[0] == pytest.approx(np.linalg.slogdet(slopes)[1])


def test_likelihoods_can_be_called_again_in_one_model():
    z, terms = np.random.default_rng(0).normal(size=(34, 2)), [covariates.Match("club")]
    one, other = (lpm.Likelihood(KARATE, covariates=x) for x in ([], terms))
    with pm.Model() as model:
        pm.Potential("ties", one(z) + one(2 * z))
    expected = one.value(z, intercept=0.4) + one.value(2 * z, intercept=0.4)
    found = model.compile_logp(mode="FAST_COMPILE")({"intercept": 0.4})
    assert found == pytest.approx(expected + stats.norm.logpdf(0.4, 0, 3))
    with model:
        pm.Potential("more", other(z) + other(2 * z))
    assert [x.name for x in model.free_RVs] == ["intercept", "coefficient", "intercept_2"]
    with pm.Model(), pytest.raises(ValueError, match="`intercept=`"):
        one(z + pm.Normal("intercept"))
