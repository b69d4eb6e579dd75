"""Figures that weigh a model against the data."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayeslpm.checks import PredictiveCheck, coefficient_table
from bayeslpm.fit import Fit
from bayeslpm.plots.style import BLUE, GREY, PALETTE, RED, one_panel, panels, plain
from bayeslpm.roots import Embedding

_PAIRS_OF_A_KIND, _BINS, _MOST_PANELS = 20_000, 16, 15


def link(fit: Fit, *, at: Hashable = None, ax: Axes | None = None) -> Axes:
    """The fitted chance of a tie by distance, with its 90% band, against the observed share.

    Each draw sorts the pairs by its own distances. Node effects and covariates are averaged over.
    Of several networks, it shows the one `at` a time or layer, or else the last. Returns the axes.

    >>> ax = lpm.plots.link(lpm.Model(nx.karate_club_graph()).find_map())
    """
    fit.require_positions()
    evaluate = fit.evaluator(100, fit.model.posterior.keys[-1] if at is None else at)
    likelihood, network, rng = (
        evaluate.likelihood,
        evaluate.likelihood.network,
        np.random.default_rng(0),
    )
    tied = rng.permutation(network.edges)[:_PAIRS_OF_A_KIND]
    absent = network.absent_pairs(_PAIRS_OF_A_KIND, rng)
    pairs = np.concatenate([tied, absent])
    totals, counts = [network.n_edges, network.n_dyads - network.n_edges], [len(tied), len(absent)]
    weights = np.repeat(np.divide(totals, np.maximum(counts, 1)), counts)
    position = evaluate.draws["position"]
    first, second = position[:, pairs[:, 0]], position[:, pairs[:, 1]]
    x, name = likelihood.space.separation(first, second), likelihood.space.separation_name
    among_ties = x[:, : len(tied)] if len(tied) else x
    low, high = np.quantile(among_ties, [0.002, 0.998])
    ends = np.linspace(low, high + 0.3 * (high - low) * likelihood.space.metric + 1e-9, _BINS + 1)

    def binned(values: np.ndarray) -> pd.DataFrame:
        rows = zip(x, np.broadcast_to(values, x.shape), strict=True)
        sums = [
            [np.histogram(at, ends, weights=w)[0] for w in (weights * v, weights)] for at, v in rows
        ]
        return pd.DataFrame([total / np.where(count > 0, count, np.nan) for total, count in sums])

    fitted, centres = binned(evaluate("mean", pairs)), binned(x).mean()
    ax = one_panel(ax)
    if not fit.is_point_estimate:
        ax.fill_between(
            centres,
            *fitted.quantile([0.05, 0.95]).to_numpy(),
            color=BLUE,
            alpha=0.2,
            linewidth=0,
            label="90% band",
        )
    ax.plot(centres, fitted.mean(), color=BLUE, label="fitted")
    ax.plot(
        centres,
        binned(likelihood.design.response(pairs)).mean(),
        "o",
        color="black",
        label="observed",
    )
    ax.set(
        xlabel=name,
        ylabel="share of pairs tied" if likelihood.family.binary else "mean value of a pair",
    )
    ax.legend(frameon=False)
    return ax


def predictive_check(
    check: PredictiveCheck, names: Sequence[str] | None = None, *, ax: Any = None
) -> np.ndarray:
    """A panel for each statistic: replicates in blue, and the observed in black, or red if flagged.

    Of several networks, the default shows up to 15 statistics: those flagged, and then the last.

    >>> check = lpm.prior_predictive_check(lpm.Model(nx.karate_club_graph()), 20)
    >>> axes = lpm.plots.predictive_check(check, ["edges", "degree"])
    """
    if names is None and check.networks > 1:
        chosen = list(dict.fromkeys([*check.flagged, *reversed(check.observed)]))[:_MOST_PANELS]
        names = [name for name in check.observed if name in chosen]
    names = list(check.observed if names is None else names)
    if unknown := set(names) - set(check.observed):
        raise ValueError(f"The check has no {unknown.pop()!r}; it has {list(check.observed)}.")
    axes = panels(ax, len(names), (3.2, 2.4), 3)
    for panel, name in zip(axes, names, strict=True):
        colour = "black" if check.verdict(name) == "ok" else RED
        if check.observed[name].ndim:
            _draw_distribution(panel, check.distribution(name), colour)
        else:
            draws = check.replicated[name]
            whole = (draws % 1 == 0).all() and np.ptp(draws) < 30
            panel.hist(
                draws,
                np.arange(draws.min() - 0.5, draws.max() + 1) if whole else 20,
                color=BLUE,
                alpha=0.5,
            )
            panel.axvline(check.observed[name], color=colour, linewidth=2)
            panel.xaxis.set_major_locator(MaxNLocator(4, integer=whole))
            panel.set_yticks([])
        panel.set_title(
            f"{plain(name).replace('_', ' ')} (p = {check.tail_probability(name):.2f})", fontsize=10
        )
    if ax is None:
        axes[0].figure.suptitle(f"{check.kind.capitalize()} predictive check")
    return axes


def _draw_distribution(ax: Axes, table: pd.DataFrame, colour: str) -> None:
    last = table.index[-1] == "unreachable"
    body = table.iloc[:-1] if last else table
    body = body.iloc[: np.flatnonzero(body["observed"] + body["upper"]).max(initial=0) + 1]
    x = body.index.to_numpy(dtype=int)
    ax.fill_between(
        x, body["lower"], body["upper"], step="mid", color=BLUE, alpha=0.35, linewidth=0
    )
    ax.plot(x, body["observed"], ".-" if len(x) < 40 else "-", color=colour, linewidth=1)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    if len(x) > 60 and not last:
        ax.set(xscale="symlog", yscale="symlog", xlim=(0, None), ylim=(0, None))
    if last:
        at, row = len(x) * 1.15 + 1, table.iloc[-1]
        ax.vlines(at, row["lower"], row["upper"], color=BLUE, alpha=0.35, linewidth=8)
        ax.plot(at, row["observed"], ".", color=colour)
        ticks = x[:: max(1, len(x) // 4)]
        ax.set_xticks([*ticks, at], [*map(str, ticks), "∞"])


def coefficients(
    fits: Fit | Mapping[str, Fit],
    names: Sequence[str] | None = None,
    *,
    ci_prob: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """A forest plot of one fit or of several by name: posterior means and central intervals.

    `names` are rows of `coefficient_table`; by default, the covariates. Returns the axes.

    >>> model = lpm.Model(nx.karate_club_graph(), covariates=[lpm.covariates.Match("club")])
    >>> ax = lpm.plots.coefficients(model.find_map())
    """
    fits = {"": fits} if isinstance(fits, Fit) else fits
    table = coefficient_table(fits, ci_prob)
    covariates = {name for fit in fits.values() for name in fit.model.likelihood.covariate_names}
    names = (
        [x for x in table.index if x in covariates or not covariates] if names is None else names
    )
    if unknown := set(names) - set(table.index):
        raise ValueError(f"No fit has {unknown.pop()!r}; they have {list(table.index)}.")
    ax = one_panel(ax, (6.4, 1.1 + len(names) * (0.2 + 0.15 * len(fits))))
    ax.axvline(0, color=GREY, linestyle=":", linewidth=1)
    for k, name in enumerate(fits):
        rows, colour = table[name].loc[list(names)], PALETTE[k % len(PALETTE)]
        heights = -np.arange(len(names)) - (k - (len(fits) - 1) / 2) * 0.6 / len(fits)
        ax.hlines(heights, rows["lower"], rows["upper"], color=colour, linewidth=1.6)
        ax.plot(
            rows["estimate"], heights, "osD^v"[k % 5], color=colour, markersize=5, label=plain(name)
        )
    ax.set_yticks(-np.arange(len(names)), list(map(plain, names)))
    intervals = f", with its {ci_prob:.0%} interval" * any(
        not x.is_point_estimate for x in fits.values()
    )
    ax.set(xlabel=f"estimate{intervals}", ylim=(0.5 - len(names), 0.5))
    if len(fits) > 1:
        ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def comparison(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Each model's gap to the best in `compare`'s table, ± two standard errors. Ties are blue."""
    ax, rows = one_panel(ax, (6, 1.2 + 0.45 * len(table))), -np.arange(len(table))
    for row, (_, model) in zip(rows, table.iterrows(), strict=True):
        colour = BLUE if model["tied"] else GREY
        ax.errorbar(model["elpd_diff"], row, xerr=2 * model["se_diff"], fmt="o", color=colour)
    ax.axvline(0, color=GREY, linestyle=":")
    ax.set_yticks(rows, [plain(name) for name in table.index])
    ax.set(xlabel="held-out log probability, less the best model's", ylim=(0.5 - len(table), 0.5))
    return ax


def scree(embedding: Embedding, *, ax: Axes | None = None) -> Axes:
    """Both ends of the adjacency spectrum: kept eigenvalues in blue, and the noise band in grey.

    >>> ax = lpm.plots.scree(lpm.roots.embed(nx.karate_club_graph()))
    """
    ax, values = one_panel(ax), embedding.spectrum()
    ax.axhspan(-embedding.threshold, embedding.threshold, color=GREY, alpha=0.15, linewidth=0)
    for side, part in (
        (values[values > 0], embedding.positive),
        (values[values < 0][::-1], embedding.negative),
    ):
        ranks = np.arange(1, len(side) + 1)
        ax.scatter(ranks, side, c=[BLUE if rank <= part.shape[1] else GREY for rank in ranks])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="rank from either end", ylabel="eigenvalue")
    return ax
