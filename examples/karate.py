"""Fit the karate club, and leave a summary and a figure in results/."""

from pathlib import Path

import networkx as nx

import bayeslpm as lpm

fit = lpm.Model(nx.karate_club_graph(), dim=2).sample(random_seed=1)
summary = f"{fit.model}\n\n{fit}\n\n{fit.summary().to_string()}\n"
print(summary)

folder = Path("results")
folder.mkdir(exist_ok=True)
(folder / "karate.txt").write_text(summary, encoding="utf-8")
fit.plot(color="club").figure.savefig(folder / "karate.png", dpi=100, bbox_inches="tight")
print(f"Wrote karate.txt and karate.png in {folder}/")
