"""Models of several networks, against their definition and against plain PyMC."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from helpers import attributed, distances, within_error
from scipy import stats
from scipy.special import expit

import bayeslpm as lpm
from bayeslpm import cli
from bayeslpm.covariates import AbsDiff, Dyadic, Match, Previous
from bayeslpm.inference.density import Density
from bayeslpm.inference.mcmc.chain import Rung, Sampler
from bayeslpm.inference.mcmc.jumps import ACCEPTED, Schedule
from bayeslpm.inference.mcmc.planes import possible_kinds
from bayeslpm.inference.target import Target
from bayeslpm.kernel.uniforms import stream_of

N, TIMES = 12, (0, 1, 4)
QUIET = {"random_seed": 1, "progressbar": False}


def several(kind="time", directed=False, **options):
    networks = {t: attributed(N, directed, seed=t) for t in TIMES}
    return lpm.as_networks(networks, **{kind: True}, **options)


def somewhere(density, seed=0):
    return np.random.default_rng(seed).normal(0, 0.5, density.size)


@pytest.fixture(scope="module")
def monks():
    return lpm.Model(lpm.datasets.monks()).sample(**QUIET)


@pytest.mark.parametrize("kind", ["time", "layer"])
def test_the_density_is_the_definition(kind):
    data = several(kind, missing=[(0, 1, 1)])
    density = Density(lpm.Model(data).to_pymc(), True)
    point = somewhere(density)
    x = density.to_values(point)
    variance, sd, z = x["position_variance"], x["intercept_sd"], x["position"]
    expected = stats.lognorm.logpdf(variance, 1.25, scale=np.e) + stats.norm.logpdf(
        x["intercept"], 0, 3
    )
    expected += stats.lognorm.logpdf(sd, 0.75, scale=0.5)
    shifts = x["intercepts"] - x["intercept"]
    expected += stats.multivariate_normal(
        cov=sd**2 * (np.eye(3) - 1 / 3), allow_singular=True
    ).logpdf(shifts)
    if kind == "time":
        persistence, layouts = x["position_persistence"], z
        correlation = persistence ** (np.abs(np.subtract.outer(TIMES, TIMES)) / 2)
        expected += (
            stats.multivariate_normal(cov=variance * correlation).logpdf(z.reshape(3, -1).T).sum()
        )
        expected += stats.beta.logpdf(persistence, 3, 1.2)
    else:
        layouts = x["distance_weights"][:, None, None] * z
        assert x["distance_weights"][0] == 1
        expected += stats.norm.logpdf(z, 0, variance**0.5).sum()
        expected += stats.lognorm.logpdf(x["distance_weights"][1:], 0.5).sum()
    for network, layout, intercept in zip(data.values(), layouts, x["intercepts"], strict=True):
        i, j = network.observed_dyads().T
        chances = expit(intercept - distances(layout)[i, j])
        expected += stats.bernoulli.logpmf(network.adjacency().toarray()[i, j], chances).sum()
    assert density.varied(jacobian=0)(point)[0] == pytest.approx(expected, rel=1e-10)


MODELS = {
    "previous, reciprocity": lambda: lpm.Model(
        several(directed=True, missing=[(0, 1, 0)]), covariates=[Previous()], reciprocity=True
    ),
    "counts, effects, covariates": lambda: lpm.Model(
        several(directed=True),
        family="poisson",
        sociality="correlated",
        covariates=[AbsDiff("age")],
    ),
    "ordinal layers, by pair": lambda: lpm.Model(
        several("layer"),
        family="ordinal",
        covariates=[
            Dyadic({t: distances(np.arange(N)[:, None] ** (1 + t / 9)) / N for t in TIMES})
        ],
    ),
    "no intercept": lambda: lpm.Model(several(), link="gaussian", covariates=[Match("team")]),
    "normal, inner product": lambda: lpm.Model(several("layer"), link="bilinear", family="normal"),
    "clusters that stand still": lambda: lpm.Model(several(), positions=lpm.positions.Mixture(2)),
    "no positions": lambda: lpm.Model(several(), 0, covariates=[Previous()], sociality=True),
}


@pytest.mark.parametrize("name", MODELS)
def test_fused_equals_plain(name):
    model = MODELS[name]()
    density, plain = Density(model.to_pymc(), True), model.to_pymc(fused=False)
    point = somewhere(density)
    values = dict(
        zip((x.name for x in plain.value_vars), density.split(point).values(), strict=True)
    )
    value, gradient = density(point)
    assert density._program() is not None
    assert value == pytest.approx(plain.compile_logp(mode="FAST_COMPILE")(values), rel=1e-9)
    direction = somewhere(density, 1)
    slope = (density(point + 1e-6 * direction)[0] - density(point - 1e-6 * direction)[0]) / 2e-6
    assert gradient @ direction == pytest.approx(slope, rel=1e-5)


@pytest.mark.filterwarnings("ignore::bayeslpm.ConvergenceWarning")
@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.slow] * (k > 2)) for k, x in enumerate(MODELS)]
)
def test_every_model_samples_saves_and_checks(name, tmp_path):
    model = MODELS[name]()
    fit, pairs = model.sample(10, tune=20, chains=2, tempering=False, **QUIET), [(2, 3), (5, 4)]
    fit.save(tmp_path / "fit.nc")
    again = lpm.load(tmp_path / "fit.nc")
    assert repr(again.model) == repr(model) and again.nodes.equals(fit.nodes)
    for at in (1, 4, *[6] * (model.networks.kind == "time")):
        np.testing.assert_array_equal(again.predict(pairs, at=at), fit.predict(pairs, at=at))
        assert np.isfinite(fit.predict(pairs, at=at)).all()
    names = lpm.posterior_predictive_check(fit, 2, **QUIET).observed
    assert ("kept [0 to 1]" if model.networks.kind == "time" else "shared [0, 4]") in names
    assert list(model.simulate(random_seed=1).networks) == list(TIMES)


@pytest.mark.parametrize("kind", ["time", "layer"])
def test_one_network_is_the_static_model(kind):
    network, options = attributed(N), {"sociality": True, "covariates": [Match("team")]}
    models = (
        lpm.Model(network, **options),
        lpm.Model(lpm.as_networks([network], **{kind: True}), **options),
    )
    static, one = (Density(x.to_pymc(), True) for x in models)
    assert list(static.slices) == list(one.slices)
    for a, b in zip(static(somewhere(static)), one(somewhere(one)), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-10)


@pytest.mark.parametrize("kind", ["time", "layer"])
def test_jumps_leave_the_posterior_as_it_is(kind):
    """Given data drawn from the prior, the truth is a posterior draw, and so is its jump."""
    priors = {"link": lpm.links.Logistic(1.0), "intercept_sd": 0}
    law = lpm.positions.Autoregressive(3.0, 0.8) if kind == "time" else lpm.positions.Gaussian(3.0)
    priors |= {"positions": law} | ({"distance_weight": 2.0} if kind == "layer" else {})
    blank = lpm.Model(lpm.as_networks(np.zeros((2, 6, 6)), **{kind: True}), **priors)
    rng, gains, accepted = np.random.default_rng(0), [], 0
    for _ in range(25):
        truth = blank.simulate(random_seed=rng)
        sampler = Sampler(target := Target(blank.replace(truth.networks).posterior, False))
        sizes = sampler.groups.sizes
        schedule = Schedule(5.0 * possible_kinds(sizes, 2), np.zeros(len(sizes)))
        jumps = sampler.jumps(Rung(1.0, None, 1.0, schedule=schedule))
        before = target.density(point := target.point({"position": truth.positions}))[0]
        jumps.step(point, stream_of(rng))
        gains.append(target.density(point)[0] - before)
        accepted += jumps.counts[ACCEPTED].sum()
    assert accepted > 1000 and within_error(gains, 0, 3) and np.std(gains) < 6


def test_the_monks(monks):
    assert monks.converged and monks.positions.index.names == ["time", "node"]
    draws, (a, b) = monks.draws(), monks.network.nodes[:2]
    for k, at in enumerate(monks.networks):
        gaps = np.linalg.norm(draws["position"][:, k, 0] - draws["position"][:, k, 1], axis=1)
        expected = expit(draws["intercepts"][:, k] - gaps).mean()
        assert monks.predict([(a, b)], at=at)[0] == pytest.approx(expected)
    own = monks.draws(aligned=False)["position"]
    steps = np.linalg.norm(own[:, 2, 0] - own[:, 1, 0], axis=1)
    row = monks.movement().loc[3, a]
    assert row["lower"] < row["distance"] < row["upper"] and row["net"] < row["distance"]
    assert row["distance"] == pytest.approx(steps.mean(), rel=0.1)
    for at, cause in (
        (None, "must be a time"),
        (1.5, "must be a time"),
        ("soon", "must be a time"),
    ):
        with pytest.raises(ValueError, match=cause):
            monks.predict([(a, b)], at=at)


def test_a_distant_forecast_forgets_the_positions(monks):
    pairs = monks.network.label_pairs(monks.network.observed_dyads())
    draws, rng = monks.draws(), np.random.default_rng(0)
    gaps = np.sqrt(2 * draws["position_variance"] * rng.chisquare(2, len(draws["intercept"])))
    intercepts = rng.normal(draws["intercept"], draws["intercept_sd"] * np.sqrt(4 / 3))
    np.testing.assert_allclose(
        monks.predict(pairs, at=1e9), expit(intercepts - gaps).mean(), atol=0.02
    )
    assert np.corrcoef(monks.predict(pairs, at="next"), monks.predict(pairs, at=3))[0, 1] > 0.98


@pytest.mark.slow
def test_one_wave_forecasts_as_two_do_whose_second_is_unobserved():
    first = lpm.datasets.monks()[1]
    pairs, unseen = first.label_pairs(first.observed_dyads()), first.hide(first.observed_dyads())
    law = lpm.positions.Autoregressive(4.0, 0.8)
    one, two = (
        lpm.Model(lpm.as_networks(x, time=True), positions=law, intercept_sd=0.3).sample(**QUIET)
        for x in ([first], [first, unseen])
    )
    assert one.converged and two.converged
    np.testing.assert_allclose(one.predict(pairs, at=1), two.predict(pairs, at=1), atol=0.025)


def test_dates_are_saved_and_forecast_as_days_are(tmp_path):
    networks, start = list(several().values()), pd.Timestamp("2020-01-01")
    dates = [start + pd.Timedelta(days=t) for t in TIMES]
    options = {"positions": lpm.positions.Autoregressive(2.0, 0.8), "intercept_sd": 0.2}
    by_day, by_date = (
        lpm.Model(
            lpm.as_networks(dict(zip(x, networks, strict=True)), time=True), **options
        ).find_map(random_seed=1)
        for x in (TIMES, dates)
    )
    by_date.save(tmp_path / "fit.nc")
    for day, date in ((1, "2020-01-02"), (9, "2020-01-10"), (6, "next")):
        expected = by_day.predict([(0, 1)], at=day)
        assert lpm.load(tmp_path / "fit.nc").predict([(0, 1)], at=date) == pytest.approx(expected)


def test_previous_is_a_regression_on_the_wave_before():
    import statsmodels.api as sm

    data = lpm.datasets.monks()
    flat = lpm.Prior("Normal", mu=0, sigma=100)
    options = {"link": lpm.links.Logistic(flat), "covariates": [Previous(flat)], "intercept_sd": 0}
    fit = lpm.Model(data, 0, **options).find_map(random_seed=1)
    y = [x.values_at(data[1].observed_dyads()) for x in data.values()]
    expected = sm.Logit(np.concatenate(y[1:]), sm.add_constant(np.concatenate(y[:-1]))).fit(disp=0)
    np.testing.assert_allclose(
        fit.summary()["estimate"].drop("intercept_sd"), expected.params, atol=0.01
    )
    np.testing.assert_allclose(
        fit.predict(data[3].label_pairs(data[3].edges), at=4),
        expit(expected.params.sum()),
        atol=0.01,
    )


@pytest.mark.parametrize("holdout", ["pairs", "last"])
def test_comparison_scores_the_waves_that_all_model(holdout):
    model = lpm.Model(lpm.datasets.monks(), 0, intercept_sd=0)
    models = {"constant": model, "previous": model.replace(covariates=[Previous()])}
    table = lpm.compare(models, holdout=holdout, method="map", **QUIET)
    scored = list(model.networks.values())[1 + (holdout == "last") :]
    p = np.mean([x.density for x in scored])
    expected = 18 * 17 * len(scored) * (p * np.log(p) + (1 - p) * np.log(1 - p))
    assert table.loc["constant", "elpd"] == pytest.approx(expected, rel=0.02)
    assert table.index[0] == "previous" and not table.loc["constant", "tied"]


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    parts = [nx.to_pandas_edgelist(x.to_networkx()).assign(wave=t) for t, x in several().items()]
    pd.concat(parts).to_csv("ties.csv", index=False)
    assert cli.main(["info", "ties.csv", "--undirected"]) == 1
    assert 'use --time "wave" or --layer "wave"' in capsys.readouterr().err
    for kind in ("time", "layer"):
        options = f"ties.csv --undirected --{kind} wave --method map --seed 1 --out {kind}"
        assert cli.main(["fit", *options.split()]) == 0
        assert lpm.load(f"{kind}/fit.nc").networks.kind == kind
    assert list(pd.read_csv("time/positions.csv"))[:3] == ["time", "node", "z1"]
