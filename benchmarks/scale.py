"""Large networks: simulation, point estimates and the spectral embedding."""

import networkx as nx
import numpy as np
from common import degree_twenty, in_own_process, position_error, public, run_parts, standard, timed

import bayeslpm as lpm
from bayeslpm.statistics import Statistics

LINKS = ("gaussian", "polynomial")


def simulate_once(n, link):
    degree_twenty(2000, link)
    truth, seconds = timed(degree_twenty, n, link)
    return {"link": link, "n": n, "mean degree": truth.network.degrees.mean(), "seconds": seconds}


def without_stretch(fit, truth):
    """How much larger the layout is than the truth, and the error that is left without that."""
    z = truth.positions - truth.positions.mean(axis=0)
    found = lpm.align(fit.positions, z)
    stretch = float((found * z).sum() / (z * z).sum())
    return {
        "stretch": stretch,
        "unstretched error": float(((found / stretch - z) ** 2).sum(axis=1).mean()),
    }


def fit_once(n, link, ideal=True):
    small = degree_twenty(1500, link)
    lpm.Model(small.network, link=small.link, positions=small.law).find_map(approximate=True)
    truth = degree_twenty(n, link)
    model = lpm.Model(truth.network, link=truth.link, positions=truth.law)
    fit, seconds = timed(model.find_map, random_seed=1)
    row = {
        "link": link,
        "n": n,
        "seconds": seconds,
        "converged": fit.converged,
        "position error": position_error(fit, truth),
        **without_stretch(fit, truth),
    }
    if ideal:
        row["from the truth"] = position_error(
            model.find_map(start=truth.positions, approximate=n > 10_000, random_seed=1), truth
        )
    return row


def measured(call):
    row, peak = in_own_process("scale", call)
    return row | {"peak GB": peak}


def simulation():
    return (
        measured(f"simulate_once({n}, {link!r})") for link in LINKS for n in (100_000, 1_000_000)
    )


def networkx():
    truth, ours = degree_twenty(20_000), timed(degree_twenty, 20_000)[1]
    cutoff, places = 5.4 * np.sqrt(np.log(0.9e12)), dict(enumerate(truth.positions.tolist()))
    theirs = timed(
        nx.soft_random_geometric_graph,
        20_000,
        cutoff,
        pos=places,
        p_dist=lambda x: 0.9 * np.exp(-((x / 5.4) ** 2)),
    )[1]
    yield {
        "task": "simulate 20,000 nodes",
        "bayeslpm, s": ours,
        "networkx, s": theirs,
        "ratio": theirs / ours,
    }

    def our_statistics(network):
        x = Statistics(network)
        return x.degree, x.shared_partners, x.transitivity, x.components, x.geodesics()

    def their_statistics(graph):
        partners = [len(nx.common_neighbors(graph, *edge)) for edge in graph.edges]
        lengths = dict(nx.all_pairs_shortest_path_length(graph))
        return (
            nx.degree_histogram(graph),
            partners,
            nx.transitivity(graph),
            nx.number_connected_components(graph),
            lengths,
        )

    for name, network in (
        ("dense", standard(1000).network),
        ("sparse", degree_twenty(1000).network),
    ):
        our_statistics(network)
        ours, theirs = (
            timed(our_statistics, network)[1],
            timed(their_statistics, network.to_networkx())[1],
        )
        yield {
            "task": f"statistics, 1,000 nodes, {name}",
            "bayeslpm, s": ours,
            "networkx, s": theirs,
            "ratio": theirs / ours,
        }


def estimates():
    return (measured(f"fit_once({n}, {link!r})") for link in LINKS for n in (10_000, 100_000))


def million(link):
    yield measured(f"fit_once(1_000_000, {link!r}, False)")


def real_once(name):
    if name == "email_enron":
        result, seconds = timed(lpm.roots.embed, public(name), 8, 8)
    else:
        result, seconds = timed(
            lpm.Model(public(name, bipartite="mode"), sociality=True).find_map, random_seed=1
        )
    return {"network": name, "result": repr(result).splitlines()[0], "seconds": seconds}


def real():
    return (measured(f"real_once({name!r})") for name in ("email_enron", "marvel_bipartite"))


if __name__ == "__main__":
    run_parts(
        simulation=simulation,
        networkx=networkx,
        estimates=estimates,
        million=lambda: million("gaussian"),
        million_polynomial=lambda: million("polynomial"),
        real=real,
    )
