"""The models on which sampling is judged. They build under the first release too."""

import os
from pathlib import Path

import networkx as nx
import pandas as pd

import bayeslpm as lpm
from bayeslpm import links, positions


def part(name, directed=False, isolates=True, **where):
    """A public network, or the wave or layer of it that `where` selects."""
    folder = Path(os.environ["BAYESLPM_DATA"]) / "networks"
    edges, nodes = pd.read_csv(folder / f"{name}.edges.csv"), folder / f"{name}.nodes.csv"
    for column, value in where.items():
        edges = edges[edges[column] == value]
    edges = edges[edges.weight > 0] if "weight" in edges else edges
    graph = nx.DiGraph() if directed else nx.Graph()
    if isolates and nodes.exists():
        graph.add_nodes_from(pd.read_csv(nodes).iloc[:, 0])
    graph.add_weighted_edges_from(
        edges.assign(w=edges.get("weight", 1))[["source", "target", "w"]].itertuples(index=False)
    )
    return graph


def true_model(n, dim, link, law, seed=1):
    truth = lpm.simulate(n, dim, link=link, positions=law, random_seed=seed)
    return lpm.Model(truth.network, dim, link=link, positions=law)


def planted(groups, size, inside, outside, seed):
    """Each node has about `outside` ties beyond its own group."""
    return nx.planted_partition_graph(
        groups, size, inside, outside / (size * (groups - 1)), seed=seed
    )


def davis(**options):
    return lpm.Model(lpm.as_network(nx.davis_southern_women_graph(), bipartite=True), **options)


TABLE = {
    "karate": lambda: lpm.Model(nx.karate_club_graph()),
    "les_miserables": lambda: lpm.Model(nx.les_miserables_graph()),
    "dolphins": lambda: lpm.Model(part("dolphins")),
    "dolphins, dim=1": lambda: lpm.Model(part("dolphins"), 1),
    "polbooks": lambda: lpm.Model(part("polbooks")),
    "polbooks, Mixture(2)": lambda: lpm.Model(part("polbooks"), positions=positions.Mixture(2)),
    "jazz": lambda: lpm.Model(part("jazz")),
    "s50 wave 1": lambda: lpm.Model(part("s50", True, False, time=1)),
    "vickers best_friend, sociality": lambda: lpm.Model(
        part("vickers", True, layer="best_friend"), sociality=True
    ),
    "lazega friendship, sociality": lambda: lpm.Model(
        part("lazega", True, False, layer="friendship"), sociality=True
    ),
    "alliances 2000": lambda: lpm.Model(part("alliances", False, False, time=2000)),
    "celegans, sociality": lambda: lpm.Model(part("celegans", True), sociality=True),
    "email_eu_core, sociality": lambda: lpm.Model(
        part("email_eu_core", False, False), sociality=True
    ),
    "usairports, sociality": lambda: lpm.Model(part("usairports"), sociality=True),
    "les_miserables, Poisson": lambda: lpm.Model(nx.les_miserables_graph(), family="poisson"),
    "davis, sociality": lambda: davis(sociality=True),
    "sampson wave 3, Bilinear": lambda: lpm.Model(
        part("sampson_waves", True, time=3), link=links.Bilinear()
    ),
    "Rectangular(0.5), Polynomial": lambda: true_model(
        200, 2, links.Polynomial(1.1, 2), positions.Rectangular(0.5)
    ),
    "Rectangular(1), Gaussian": lambda: true_model(
        200, 2, links.Gaussian(0.9, 4), positions.Rectangular(1)
    ),
    "HalfLine, Gaussian": lambda: true_model(100, 1, links.Gaussian(0.9, 4), positions.HalfLine()),
}


def graph_model(graph, dim=None, **options):
    return lambda: lpm.Model(graph(), dim, **options)


def wave(name, directed, time, **options):
    return graph_model(lambda: part(name, directed, False, time=time), **options)


def layer(name, which, **options):
    return graph_model(lambda: part(name, True, False, layer=which), **options)


# No setting of the sampler was chosen on these.
FURTHER = {
    "s50 wave 2": wave("s50", True, 2),
    "s50 wave 3": wave("s50", True, 3),
    "sampson wave 1": wave("sampson_waves", True, 1),
    "sampson wave 2, Mixture(3)": wave("sampson_waves", True, 2, positions=positions.Mixture(3)),
    "dutchcollege wave 4, sociality": wave("dutchcollege", True, 4, sociality=True),
    "coldwar 1970, cooperation": wave("coldwar", False, 1970),
    "alliances 1985": wave("alliances", False, 1985),
    "vickers get_on, sociality": layer("vickers", "get_on", sociality=True),
    "vickers work_with": layer("vickers", "work_with"),
    "lazega advice, sociality": layer("lazega", "advice", sociality=True),
    "lazega cowork": layer("lazega", "cowork"),
    "planted, 4 groups of 20": graph_model(lambda: planted(4, 20, 0.4, 2, seed=21)),
    "planted, 6 groups of 12": graph_model(lambda: planted(6, 12, 0.6, 1.5, seed=22)),
    "planted, 8 groups of 10": graph_model(lambda: planted(8, 10, 0.7, 2, seed=23)),
    "planted, 11 groups of 8": graph_model(lambda: planted(11, 8, 0.8, 1, seed=24)),
    "planted, 16 groups of 6": graph_model(lambda: planted(16, 6, 0.9, 1.5, seed=25)),
    "random tree of 60": graph_model(lambda: nx.random_labeled_tree(60, seed=26)),
    "ternary tree of 40": graph_model(lambda: nx.balanced_tree(3, 3)),
    "square lattice, 12 by 6": graph_model(lambda: nx.grid_2d_graph(12, 6)),
    "triangular lattice": graph_model(lambda: nx.triangular_lattice_graph(7, 12)),
    "ring of 6 cliques of 8": graph_model(lambda: nx.ring_of_cliques(6, 8)),
    "ring of 12 cliques of 5": graph_model(lambda: nx.ring_of_cliques(12, 5)),
    "small world of 80": graph_model(lambda: nx.watts_strogatz_graph(80, 6, 0.05, seed=27)),
    "preferential attachment, sociality": graph_model(
        lambda: nx.barabasi_albert_graph(100, 3, seed=28), sociality=True
    ),
    "karate, Gaussian link": graph_model(nx.karate_club_graph, link=links.Gaussian()),
    "karate, negative binomial": graph_model(nx.karate_club_graph, family="negative binomial"),
    "karate, Krein": graph_model(nx.karate_club_graph, link=links.Krein(1, 1)),
    "dolphins, Polynomial": graph_model(lambda: part("dolphins"), link=links.Polynomial()),
    "dolphins, dim=3": graph_model(lambda: part("dolphins"), 3),
    "polbooks, LogisticSquared": graph_model(
        lambda: part("polbooks"), link=links.LogisticSquared()
    ),
    "sheep, Poisson, sociality": graph_model(
        lambda: part("sheep", True), family="poisson", sociality=True
    ),
    "tribes, allies, Normal": graph_model(lambda: part("tribes"), family="normal"),
    "florentine, Ball": graph_model(nx.florentine_families_graph, positions=positions.Ball()),
    "Rectangular(0.8), Gaussian, n=120": lambda: true_model(
        120, 2, links.Gaussian(0.9, 3), positions.Rectangular(0.8), seed=29
    ),
}
