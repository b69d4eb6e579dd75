"""Map the busiest US airports from their routes alone, and leave the figure in results/."""

from pathlib import Path

import matplotlib.pyplot as plt
import networkx as nx

import bayeslpm as lpm

graph = lpm.datasets.airports().to_networkx()
traffic = dict(graph.degree(weight="weight"))
graph.remove_nodes_from(sorted(traffic, key=traffic.get)[:-60])
graph.remove_edges_from([(a, b) for a, b, count in graph.edges(data="weight") if count < 15_000])
graph.remove_nodes_from(list(nx.isolates(graph)))

fit = lpm.Model(graph, sociality=True).sample(random_seed=1)
print(fit)

folder = Path("results")
folder.mkdir(exist_ok=True)
_, ax = plt.subplots(figsize=(8.4, 6.6), layout="constrained")
ax.spines[["top", "right"]].set_visible(False)
# A mirror image fits as well, so put the east on the right.
ax.xaxis.set_inverted(fit.positions["z1"].corr(fit.network.attributes["longitude"]) < 0)
fit.plot(color="longitude", size="degree", ax=ax)
ax.set_title("US airports, placed by their routes alone")
ax.figure.savefig(folder / "airports.png", dpi=130, bbox_inches="tight")
