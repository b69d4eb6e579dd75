from itertools import combinations

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pytest
from helpers import attributed, distances
from matplotlib.collections import EllipseCollection, LineCollection
from matplotlib.quiver import Quiver
from scipy.optimize import minimize
from scipy.special import expit

import bayeslpm as lpm


def test_plots_draw_on_the_given_axes(karate_fit):
    _, (left, right) = plt.subplots(1, 2)
    assert (
        karate_fit.plot(ax=left, color="degree") is left
        and lpm.plots.link(karate_fit, ax=right) is right
    )
    np.testing.assert_allclose(left.collections[-1].get_offsets(), karate_fit.positions)
    fitted, observed = (line.get_ydata() for line in right.lines)
    np.testing.assert_allclose(fitted, observed, atol=0.12)


def of_kind(ax, kind):
    return [x for x in ax.collections if isinstance(x, kind)]


def texts(ax):
    return {x.get_text() for x in ax.texts}


def test_labels_and_regions_stay_apart_and_inside(karate_fit):
    ax = karate_fit.plot(color="club")
    ax.figure.canvas.draw()
    boxes = [x.get_bbox_patch().get_window_extent().padded(-1.5) for x in ax.texts]
    assert len(boxes) == 34 and not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    corners = [x.get_points() for x in (*boxes, *(x.get_window_extent() for x in ax.patches))]
    assert all(ax.bbox.contains(*point) for point in np.concatenate(corners))


def test_a_map_keeps_a_mirrored_axis_and_makes_room_for_additions(karate_map):
    _, ax = plt.subplots()
    ax.invert_xaxis()
    karate_map.plot(ax=ax).scatter([0], [50])
    assert ax.xaxis_inverted() and ax.get_ylim()[1] >= 50


def test_a_region_holds_its_share_of_the_draws(karate_fit):
    (regions,) = of_kind(karate_fit.plot(uncertainty=0.8), EllipseCollection)
    steps = (karate_fit.draws()["position"] - regions.get_offsets()) @ [1, 1j]
    steps *= np.exp(-1j * np.radians(regions.get_angles()))
    inside = np.hypot(steps.real / regions.get_widths(), steps.imag / regions.get_heights()) < 0.5
    assert inside.mean() == pytest.approx(0.8, abs=0.03)


def test_labels_and_sizes_take_attributes_and_lists(karate_map):
    assert texts(karate_map.plot(labels="club")) == {"Mr. Hi", "Officer"}
    assert texts(karate_map.plot(labels=[0, 33])) == {"0", "33"}
    assert texts(karate_map.plot(labels={0: "Hi"})) == {"Hi"}
    assert texts(karate_map.plot(labels=[f"n{k}" for k in range(34)])) == {
        f"n{k}" for k in range(34)
    }
    sizes = karate_map.plot(size="degree").collections[-1].get_sizes()
    assert np.corrcoef(sizes, karate_map.network.degrees)[0, 1] == pytest.approx(1)
    for options, cause in [
        ({"labels": "name"}, "must be one of"),
        ({"labels": [99]}, "not a node"),
        ({"size": "club"}, "needs numbers"),
        ({"size": [1, 2]}, "2 values for 34"),
        ({"at": 1}, "several networks"),
    ]:
        with pytest.raises(ValueError, match=cause):
            karate_map.plot(**options)


@pytest.mark.parametrize("known", [{k: k / 2 for k in range(20)}, {0: "a", 1: "b"}])
def test_a_node_without_a_colour_is_drawn(known, karate_map):
    ax = karate_map.plot(color=known)
    assert (ax.collections[-1].get_facecolors()[:, 3] == 1).all()
    assert "missing" in [x.get_text() for x in ax.get_legend().texts]


def test_ties_show_their_direction_size_and_sign():
    graph = nx.DiGraph()
    graph.add_weighted_edges_from([(0, 1, 2), (1, 0, 2), (1, 2, 1), (2, 3, -1), (3, 4, 1)])
    fit = lpm.Model(graph, family="ordinal", positions=lpm.positions.Gaussian(1.0)).find_map(
        random_seed=1
    )
    ax = fit.plot()
    (positive, negative), (arrows,) = of_kind(ax, LineCollection), of_kind(ax, Quiver)
    assert (
        positive.get_linewidths()[0] > positive.get_linewidths()[1]
        and len(negative.get_segments()) == 1
    )
    steps = np.diff(fit.positions.to_numpy(), axis=0)[1:]
    assert (steps[:, 0] * arrows.U + steps[:, 1] * arrows.V > 0).all()


def test_minimum_kl_positions_are_as_near_as_brute_force_gets(karate_fit):
    pairs = karate_fit.network.observed_dyads()
    p = karate_fit.predict(pairs)

    def divergence(intercept, z):
        q = expit(intercept - distances(z.reshape(34, 2))[*pairs.T])
        return (p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))).sum()

    means, found = karate_fit.positions.to_numpy(), karate_fit.mkl_positions().to_numpy()
    ours, shrunk = (minimize(divergence, [0.0], (z,)).fun for z in (found, means))
    brute = minimize(lambda x: divergence(x[0], x[1:]), np.r_[0, means.ravel()], method="L-BFGS-B")
    assert ours < 1.1 * brute.fun < shrunk / 2


def test_a_forest_plot_shows_the_table():
    model = lpm.Model(attributed(), 0, covariates=[lpm.covariates.AbsDiff("age")])
    fit = model.sample(random_seed=1, progressbar=False)
    (interval,) = of_kind(ax := lpm.plots.coefficients(fit), LineCollection)
    draws = fit.idata["posterior"]["coefficient"].values
    np.testing.assert_allclose(interval.get_segments()[0][:, 0], np.quantile(draws, [0.025, 0.975]))
    assert [x.get_text() for x in ax.get_yticklabels()] == ["absdiff_age"]


def test_small_multiples_share_a_scale_and_leave_out_the_absent():
    graphs = {1: nx.path_graph(7), 2: nx.cycle_graph(8)}
    law = lpm.positions.Autoregressive(2.0, 0.8)
    fit = lpm.Model(lpm.as_networks(graphs, time=True), positions=law).find_map(random_seed=1)
    first, second = lpm.plots.small_multiples(fit)
    assert first.get_xlim() == second.get_xlim() and texts(second) - texts(first) == {"7"}
    np.testing.assert_allclose(first.collections[-1].get_offsets(), fit.positions.loc[1][:7])
    (paths,) = of_kind(lpm.plots.paths(fit), LineCollection)
    np.testing.assert_allclose(paths.get_segments()[3], fit.positions.xs(3, level="node"))


def test_a_notebook_shows_labels_as_text():
    graph = nx.karate_club_graph()
    nx.set_node_attributes(graph, {k: k % 3 for k in graph}, "<i>")
    model = lpm.Model(graph, 0, covariates=[lpm.covariates.Match("<i>")])
    fit = model.find_map(random_seed=1)
    check = lpm.posterior_predictive_check(fit, 5, statistics={"<i>": lambda x: x.n_edges})
    for html in (x._repr_html_() for x in (model, fit, check)):
        assert "&lt;i&gt;" in html and "<i>" not in html
