"""The papers' claims, as figures in docs/figures and tables: `python benchmarks/papers.py`."""

from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from common import run_parts
from matplotlib.collections import LineCollection
from matplotlib.patches import Rectangle
from scipy import stats

import bayeslpm as lpm
from bayeslpm import links, roots, theory
from bayeslpm.positions import Gaussian, Rectangular, Sampled
from bayeslpm.statistics import Statistics

FIGURES = Path(__file__).parents[1] / "docs" / "figures"
LINK, POLYNOMIAL = links.Gaussian(0.9), links.Polynomial(1.1, 2)


def figure(rows, columns, height=3.2):
    return plt.subplots(rows, columns, figsize=(3.6 * columns, height * rows), layout="constrained")


def save(fig, name):
    FIGURES.mkdir(exist_ok=True)
    fig.savefig(FIGURES / f"{name}.png", dpi=90)
    plt.close(fig)


def slope(x, y):
    return float(np.polyfit(np.log(x), np.log(y), 1)[0])


def windows():
    """A Poisson process in (z, r), seen through nested windows, and the graph inside each."""
    whole = lpm.simulate(time=36, dim=1, link=LINK, positions=Rectangular(0.5), random_seed=4)
    points, (fig, axes) = np.column_stack([whole.positions, whole.auxiliary]), figure(1, 3)
    for ax, t in zip(axes, (6, 16, 36), strict=True):
        seen = whole.first(int((whole.arrival_times <= t).sum()))
        ax.add_patch(Rectangle((-(t**0.5), 0), 2 * t**0.5, t**0.5 / 2, alpha=0.15))
        ax.add_collection(LineCollection(points[seen.network.edges], colors="grey", linewidths=0.7))
        ax.scatter(
            *points.T, c=np.where(whole.arrival_times <= t, "C0", "lightgrey"), s=18, zorder=3
        )
        ax.set(title=f"H({t})", xlabel="position z", ylabel="auxiliary r")
        yield {"t": t, "nodes": seen.network.n_nodes, "edges": seen.network.n_edges}
    save(fig, "windows")


def growth():
    sizes, (fig, ax) = 250 * 2 ** np.arange(6), plt.subplots(figsize=(6, 4), layout="constrained")
    for p in (0, 0.25, 0.5, 0.75, 1):
        options = {"link": LINK, "positions": Rectangular(p)}
        networks = (
            lpm.simulate(int(sizes[-1]), **options, random_seed=k).network
            for k in range(3 if p < 0.3 else 20)
        )
        edges = np.mean([[(x.edges[:, 1] < n).sum() for n in sizes] for x in networks], axis=0)
        exact = [theory.expected_edges(int(n), **options) for n in sizes]
        ax.loglog(sizes, edges, "o", color=ax.loglog(sizes, exact, label=f"p = {p}")[0].get_color())
        yield {
            "p": p,
            "2 - p": 2 - p,
            "fitted exponent": slope(sizes, edges),
            "exact curve's": slope(sizes, exact),
        }
    ax.set(xlabel="nodes", ylabel="edges", title="Simulated (points) and exact (lines)")
    ax.set_xticks(sizes, sizes)
    ax.set_xticks([], minor=True)
    ax.legend()
    save(fig, "growth")


def sparse_models(n):
    return {
        "rectangular, p = 0.5": {"link": LINK, "positions": Rectangular(0.5)},
        "sparse graphon, s = n^-0.5": {
            "link": links.Scaled(LINK, n**-0.5),
            "positions": Gaussian(0.5),
        },
    }


def projectivity():
    sizes, (fig, axes) = 100 * 2 ** np.arange(7), figure(1, 3)
    for ax, name in zip(axes, sparse_models(1), strict=False):
        direct, nested = (
            [
                x.first(100).network.n_edges
                for x in lpm.simulate_many(200, n, **sparse_models(n)[name], random_seed=n)
            ]
            for n in (100, 400)
        )
        ax.hist(
            [direct, nested],
            20,
            histtype="stepfilled",
            alpha=0.5,
            label=["100 nodes", "first 100 of 400"],
        )
        ax.set(title=name, xlabel="edges")
        ax.legend()
        closed = [
            np.mean(
                [
                    Statistics(x.network).transitivity
                    for x in lpm.simulate_many(5, int(n), **sparse_models(n)[name], random_seed=1)
                ]
            )
            for n in sizes
        ]
        axes[2].semilogx(sizes, closed, "o-", label=name)
        yield {
            "model": name,
            "edges of 100": float(np.mean(direct)),
            "of the first 100 of 400": float(np.mean(nested)),
            "KS p": float(stats.ks_2samp(direct, nested).pvalue),
            "transitivity at 100": float(closed[0]),
            "at 6,400": float(closed[-1]),
        }
    axes[2].set(xlabel="nodes", ylabel="transitivity", ylim=(0, None))
    axes[2].legend()
    save(fig, "projectivity")


def fitted(n, link, law, radius=None):
    truth = lpm.simulate(n, link=link, positions=law, random_seed=n)
    model = lpm.Model(truth.network, link=link, positions=law)
    fit = model.restricted_mle(radius, restarts=1, random_seed=1)
    return model, theory.errors(fit.positions, truth.positions, link)


def two_clusters(n):
    """Theorem 6: the worse of two layouts, G / 2 and G apart. Neither has a tie across the gap."""
    radius, sides, results = 4 * np.sqrt(np.log(n)), np.arange(n + 1) % 2 - 0.5, []
    for gap in (radius / 2, radius):
        law = Sampled(
            lambda rng, k, gap=gap: rng.normal(0, 0.3, (k, 2)) + np.outer(sides[:k], [gap, 0])
        )
        results.append(fitted(n, LINK, law, radius))
    return max(results, key=lambda result: result[1].positions)


CASES = {
    **{
        f"Corollary 1, p = {p}": partial(fitted, link=POLYNOMIAL, law=Rectangular(p))
        for p in (0.05, 0.25, 0.5, 0.75)
    },
    "Corollary 2, s = 0.05": partial(fitted, link=LINK, law=Gaussian(0.05)),
    "Corollary 3, s = 0.02, p = 0.1": lambda n: fitted(
        n, links.Scaled(LINK, n**-0.1), Gaussian(0.02)
    ),
    "Theorem 6": two_clusters,
}


def errors():
    fig, axes = figure(1, 3, 4.2)
    for name, case in CASES.items():
        sizes = (500, 1000, 2000, 8000) if "Corollary" in name else (500, 1000, 2000)
        models, rows = zip(*map(case, sizes), strict=True)
        row = {"model": name}
        for ax, quantity, values in zip(
            axes, theory.Errors._fields, np.transpose(rows), strict=True
        ):
            ax.loglog(sizes, values, "o-", label=name)
            ax.set(title=quantity, xlabel="nodes")
            ax.set_xticks([500, 2000, 8000], ["500", "2,000", "8,000"])
            ax.set_xticks([], minor=True)
            row[quantity] = f"{slope(sizes, values):+.2f}"
        report = theory.learnability(models[-1])._asdict()
        established = [quantity for quantity, x in report.items() if x.status == "established"]
        yield row | {"established for": ", ".join(established) or "none"}
    fig.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    save(fig, "errors")


def graph_roots():
    blocks, kind = [[0.1, 0.6], [0.6, 0.3]], roots.GraphRootDistribution
    truths = {
        "block model": kind.from_block_model(blocks, [0.3, 0.7]),
        "mixed membership": kind.from_mixed_membership(blocks, 0.3, size=1000),
        "smooth graphon": kind.from_graphon(
            lambda s, t: 0.1 + 0.8 * np.exp(-4 * (s - t) ** 2), 3, 0, resolution=500
        ),
    }
    sizes, (fig, ax) = 250 * 2 ** np.arange(5), plt.subplots(figsize=(6, 4), layout="constrained")
    for name, truth in truths.items():
        dims = truth.positive.shape[1], truth.negative.shape[1]
        gaps = [
            np.mean(
                [
                    roots.wasserstein(
                        roots.embed(truth.sample(int(n), random_seed=k).network, *dims), truth
                    )
                    for k in range(3)
                ]
            )
            for n in sizes
        ]
        ax.loglog(sizes, gaps, "o-", label=name)
        yield {
            "model": name,
            **{f"n={n}": float(x) for n, x in zip(sizes, gaps, strict=True)},
            "slope": slope(sizes, gaps),
        }
    ax.set(
        xlabel="nodes", ylabel="orthogonal Wasserstein distance", xticks=sizes, xticklabels=sizes
    )
    ax.set_xticks([], minor=True)
    ax.legend()
    save(fig, "graph_roots")


if __name__ == "__main__":
    run_parts(
        windows=windows,
        growth=growth,
        projectivity=projectivity,
        errors=errors,
        graph_roots=graph_roots,
    )
