"""Lei's graph root distributions: a tie's probability is x_i · x_j - y_i · y_j."""

from bayeslpm.roots.distances import cut_bound, cut_distance, error_rate, wasserstein
from bayeslpm.roots.distribution import GraphRootDistribution, Sample, Truncation, sample_graphon
from bayeslpm.roots.embedding import Embedding, embed

__all__ = [
    "Embedding",
    "GraphRootDistribution",
    "Sample",
    "Truncation",
    "cut_bound",
    "cut_distance",
    "embed",
    "error_rate",
    "sample_graphon",
    "wasserstein",
]
