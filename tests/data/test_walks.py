import networkx as nx
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bayeslpm.data.walks import neighbour_medians


@given(st.integers(2, 40), st.integers(0, 10**6))
def test_neighbour_medians_match_numpy(n, seed):
    graph, rng = nx.gnp_random_graph(n, 0.2, seed=seed), np.random.default_rng(seed)
    layout, matrix = rng.normal(size=(n, 2)).round(1), nx.to_scipy_sparse_array(graph)
    layout[rng.random(n) < 0.3] = np.nan
    moved = neighbour_medians(matrix.indptr, matrix.indices, layout)
    for i in graph:
        placed = [layout[j] for j in graph[i] if not np.isnan(layout[j, 0])]
        np.testing.assert_allclose(moved[i], np.median(placed, axis=0) if placed else layout[i])
