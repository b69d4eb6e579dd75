"""Figures that weigh a model against the data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayeslpm.checks import PredictiveCheck
from bayeslpm.fit import Fit
from bayeslpm.plots.style import BLUE, GREY, RED, one_panel, panels, plain
from bayeslpm.roots import Embedding

_PAIRS_OF_A_KIND, _BINS = 20_000, 16


def link(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """The fitted chance of a tie by distance, with its 90% band, against the observed share.

    Each draw sorts the pairs by its own distances. Node effects and covariates are averaged over.

    >>> ax = lpm.plots.link(lpm.Model(nx.karate_club_graph()).find_map())
    """
    fit.require_positions()
    likelihood, network, rng = fit.model.likelihood, fit.network, np.random.default_rng(0)
    tied = rng.permutation(network.edges)[:_PAIRS_OF_A_KIND]
    absent = network.absent_pairs(_PAIRS_OF_A_KIND, rng)
    pairs = np.concatenate([tied, absent])
    totals, counts = [network.n_edges, network.n_dyads - network.n_edges], [len(tied), len(absent)]
    weights = np.repeat(np.divide(totals, np.maximum(counts, 1)), counts)
    position = fit.draws(100)["position"]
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

    fitted, centres = binned(fit.evaluator(100)("mean", pairs)), binned(x).mean()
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
    ax.set(xlabel=name, ylabel="mean value of a pair")
    ax.legend(frameon=False)
    return ax


def predictive_check(
    check: PredictiveCheck, names: Sequence[str] | None = None, *, ax: Any = None
) -> np.ndarray:
    """A panel for each statistic: replicates in blue, and the observed in black, or red if flagged.

    >>> check = lpm.prior_predictive_check(lpm.Model(nx.karate_club_graph()), 20)
    >>> axes = lpm.plots.predictive_check(check, ["edges", "degree"])
    """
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
