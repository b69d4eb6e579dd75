import networkx as nx
import numpy as np
import pandas as pd
import pytest
from helpers import edge_set
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import bayeslpm as lpm

labels = st.one_of(st.integers(0, 9), st.text("ab", max_size=2), st.tuples(st.integers(0, 2)))


@given(st.lists(st.tuples(labels, labels), max_size=25), st.booleans())
def test_any_graph_survives_a_round_trip(edges, directed):
    graph = (nx.DiGraph if directed else nx.Graph)(edges)
    back = lpm.as_network(graph).to_networkx()
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    assert list(back) == list(graph)
    assert back.edges == graph.edges if directed else nx.utils.edges_equal(back.edges, graph.edges)


def test_every_form_of_one_weighted_graph_has_one_likelihood():
    graph = nx.karate_club_graph()
    forms = [graph, nx.to_scipy_sparse_array(graph), nx.to_numpy_array(graph)]
    forms += [nx.to_pandas_adjacency(graph).iloc[:, ::-1], nx.to_pandas_edgelist(graph)]
    z = pd.DataFrame(np.random.default_rng(0).normal(size=(34, 2)))
    values = [lpm.Model(form).log_likelihood(z, intercept=0.3) for form in forms]
    assert values == pytest.approx([values[0]] * 5, rel=1e-12)
    assert "positive weight is read as a tie" in repr(lpm.Model(graph))


def test_a_stored_zero_is_no_edge_and_the_matrix_is_untouched():
    matrix = sparse.csr_array(([1.0, 0.0, 1.0, 0.0], ([0, 0, 1, 2], [1, 2, 0, 0])), shape=(3, 3))
    assert lpm.as_network(matrix).n_edges == 1
    assert matrix.nnz == 4


def test_a_huge_sparse_matrix_is_never_made_dense():
    network = lpm.as_network(sparse.coo_array(([1.0], ([5], [299_999])), shape=(300_000,) * 2))
    assert (network.directed, network.n_dyads) == (True, 300_000 * 299_999)


def test_attributes_join_by_label():
    edges = pd.DataFrame([(10, 2), (2, "a"), ("a", 1)], columns=["source", "target"])
    table = pd.DataFrame({"age": [4, 3, 2, 1, 0]}, index=["lone", 1, "a", 2, 10])
    network = lpm.as_network(edges, nodes=table)
    assert network.attributes["age"].to_dict() == table["age"].to_dict()
    assert edge_set(network) == {frozenset(x) for x in [(10, 2), (2, "a"), ("a", 1)]}


def test_repeats_add_up_and_mirror_images_do_not():
    edges = pd.DataFrame(
        [("a", "b", 2), ("b", "a", 2), ("b", "c", 1), ("b", "c", 4), ("c", "c", 1)]
    )
    network = lpm.as_network(edges.set_axis(["From", "To", "Weight"], axis=1), directed=False)
    assert network.weights.tolist() == [2, 5]
    assert len(network.notes) == 3


def test_order_and_first():
    network = lpm.as_network(
        nx.path_graph("abcd"), order=["d", "c", "b", "a"], missing=[("a", "d")]
    )
    assert edge_set(network.first(2)) == {frozenset("cd")}
    assert (network.n_dyads, network.first(3).n_dyads) == (5, 3)


def test_two_mode_matrix():
    network = lpm.as_network(np.array([[1, 0, 1], [0, 1, 0]]), bipartite=True)
    assert (network.n_dyads, network.edges.tolist()) == (6, [[0, 2], [0, 4], [1, 3]])


def test_the_bipartite_attribute_is_obeyed_where_it_splits_every_edge():
    graph = nx.davis_southern_women_graph()
    one_mode = lpm.as_network(graph, bipartite=False)
    assert (lpm.Model(graph).network.n_dyads, lpm.Model(one_mode).network.n_dyads) == (252, 496)
    assert lpm.as_network(one_mode, missing=[("E1", "E2")]).n_dyads == 495
    assert lpm.as_network(nx.DiGraph(graph), directed=False).n_dyads == 252
    with pytest.raises(ValueError, match="directed=False, or bipartite=False"):
        lpm.as_network(nx.DiGraph(graph))
    graph.add_edge("E1", "E2")
    assert lpm.as_network(graph).n_dyads == 496
    assert lpm.as_network(lpm.as_network(nx.path_graph(3), bipartite=[1]).to_networkx()).bipartite


def test_networks_are_immutable():
    network = lpm.as_network(nx.karate_club_graph())
    network.attributes.pop("club")
    assert "club" in network.attributes
    with pytest.raises(ValueError, match="read-only"):
        network.edges[0, 0] = 3


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.ones((3, 4)), {}, "must be square"),
        (np.array([[0, np.inf], [np.inf, 0]]), {}, r"\(0, 1\) has an infinite"),
        (nx.path_graph(3), {"bipartite": [0, 1]}, r"\(0, 1\) lies within one side"),
        (nx.path_graph(3), {"bipartite": [1], "directed": True}, "not supported"),
        (nx.path_graph(3), {"nodes": [0, 1]}, "lacks 1"),
        (nx.path_graph(3), {"missing": [(0, 7)]}, "7 is not a node"),
        (nx.path_graph(3), {"order": [0, 0, 1]}, "exactly once"),
        (nx.path_graph(3), {"weight": "size"}, "No edge has"),
        (pd.DataFrame({"source": [1, 2, 2], "target": [2, 1, 3]}), {}, "directed=True"),
        (pd.DataFrame({"source": [1, None], "target": [2, 1]}), {}, "lacks a source"),
        (sparse.coo_array((10**9, 10**9)), {}, "number of nodes"),
    ],
)
def test_bad_input_is_explained(data, options, message):
    with pytest.raises(ValueError, match=message):
        lpm.as_network(data, **options)
