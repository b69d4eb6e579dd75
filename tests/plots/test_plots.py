import matplotlib.pyplot as plt
import numpy as np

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
