"""Several networks read the same from every kind of source."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from helpers import edge_set
from hypothesis import given
from hypothesis import strategies as st

import bayeslpm as lpm

ROWS = [("a", "b", 1), ("b", "c", 1), ("a", "b", 2), ("c", "a", 2), ("d", "a", 5)]
EXPECTED = {1: {("a", "b"), ("b", "c")}, 2: {("a", "b"), ("c", "a")}, 5: {("d", "a")}}


def table(rows=ROWS):
    return pd.DataFrame(rows, columns=["source", "target", "wave"])


def edges(networks):
    return {key: edge_set(x) for key, x in networks.items()}


@given(st.lists(st.tuples(*[st.integers(0, 5)] * 3), min_size=1, max_size=40))
def test_a_table_equals_its_groups(rows):
    networks = lpm.as_networks(table(rows), time="wave", directed=True, nodes=range(6))
    expected = {
        t: {(a, b) for a, b, s in rows if s == t and a != b}
        for *_, t in sorted(rows, key=lambda x: x[2])
    }
    assert edges(networks) == expected and list(networks) == list(expected)
    arrays = [networks[t].adjacency().toarray() for t in networks]
    for source in (np.array(arrays), arrays, [networks[t].to_networkx() for t in networks]):
        again = lpm.as_networks(source, time=True, directed=True)
        assert list(edges(again).values()) == list(expected.values())


@pytest.mark.parametrize(
    "text",
    [
        "source,target,wave\n{}",
        "Friendships\n\nSOURCE,Target,Wave\n{}\n\n",
        "source,target,wave\n{},a,b,2.0\n".replace(",a,b", "\na,b"),
    ],
)
@pytest.mark.parametrize("separator", ",;\t")
def test_a_file_as_it_is_typed(text, separator, tmp_path):
    rows = "\n".join(",".join(map(str, x)) for x in ROWS[::-1])
    (path := tmp_path / "ties.csv").write_text(text.format(rows).replace(",", separator))
    networks = lpm.read_networks(path, time="wave", directed=True)
    assert edges(networks) == EXPECTED and networks.times.tolist() == [1, 2, 5]


def test_one_network_points_to_several():
    with pytest.raises(ValueError, match='read_networks or as_networks, with time="wave"'):
        lpm.as_network(table(), directed=True)


def test_dates_and_named_waves():
    dated = table().assign(
        wave=lambda x: x.wave.map({1: "2020-01-01", 2: "2020-01-11", 5: "2019-12-31"})
    )
    networks = lpm.as_networks(dated, time="wave", directed=True)
    assert np.diff(networks.times).tolist() == [1, 10]
    assert edge_set(networks["2020-01-11"]) == EXPECTED[2]
    named = table().assign(wave=lambda x: x.wave.map({1: "w9", 2: "w10", 5: "w11"}))
    assert list(lpm.as_networks(named[::-1], time="wave", directed=True)) == ["w9", "w10", "w11"]
    for doubtful in (["01/02/2020", "03/02/2020", "02/03/2020"], ["spring", "summer", "autumn"]):
        waves = table().wave.map(dict(zip(EXPECTED, doubtful, strict=True)))
        with pytest.raises(ValueError, match="no certain order"):
            lpm.as_networks(table().assign(wave=waves), time="wave", directed=True)
        ordered = pd.Categorical(waves, doubtful, ordered=True)
        assert (
            list(lpm.as_networks(table().assign(wave=ordered), time="wave", directed=True))
            == doubtful
        )


def test_absent_nodes_and_missing_pairs():
    graphs = {0: nx.path_graph(3), 1: nx.path_graph(4)}
    with pytest.warns(lpm.ReadingNote, match="not listed in every"):
        networks = lpm.as_networks(graphs, time=True, missing=[(2, 0, 1)])
    assert [x.missing.tolist() for x in networks.values()] == [[[0, 3], [1, 3], [2, 3]], [[0, 2]]]
    assert networks.summary()["nodes"].tolist() == [3, 4]
    assert not len(lpm.as_networks(graphs, time=True, absent=[])[0].missing)
    with pytest.raises(ValueError, match="has ties at 1, where it is absent"):
        lpm.as_networks(graphs, time=True, absent=[(3, 1)])


def test_attributes_change_with_time():
    wide = pd.DataFrame({"age_1": [1, 2, 3, 4], "age_2": [2, 3, 4, 5], "age_5": 9}, list("abcd"))
    long = wide.rename_axis("node").rename(columns=lambda x: int(x[4:]))
    long = long.melt(var_name="wave", value_name="age", ignore_index=False)
    graphs = {t: nx.DiGraph(list(ties)) for t, ties in EXPECTED.items()}
    for t, graph in graphs.items():
        graph.add_nodes_from((node, {"age": x}) for node, x in wide[f"age_{t}"].items())
    options = {"time": "wave", "directed": True}
    sources = [
        lpm.as_networks(table(), nodes=x, **options) for x in (wide, long, long.reset_index())
    ]
    for networks in (*sources, lpm.as_networks(graphs, time=True)):
        assert not networks.absent.any()
        for t in EXPECTED:
            assert networks[t].attribute("age").to_dict() == wide[f"age_{t}"].to_dict()
    joined = lpm.as_networks(table(), nodes=long[(long.index != "d") | (long.wave == 5)], **options)
    assert joined.absent[:, joined.nodes.index("d")].tolist() == [True, True, False]


def test_a_symmetric_wave_of_a_directed_panel_is_directed():
    arrays = np.array([[[0, 1, 0], [1, 0, 0], [0, 0, 0]], [[0, 1, 0], [0, 0, 1], [1, 0, 0]]])
    assert edges(lpm.as_networks(arrays, layer=True))[0] == {(0, 1), (1, 0)}


@pytest.mark.parametrize("name", ["two_matrices.dl", "two_networks.paj"])
def test_a_file_of_several_matrices(name, data):
    path = data / "awkward" / name
    networks = lpm.read_networks(path, layer=True)
    assert len(networks) == 2
    for k, network in enumerate(networks.values()):
        alone = lpm.read_network(path, network=k, directed=network.directed)
        assert edge_set(network) == edge_set(alone)


def test_a_workbook_with_a_sheet_for_each_wave(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "waves.xlsx") as book:
        for t, rows in table().groupby("wave"):
            rows.iloc[:, :2].to_excel(book, sheet_name=str(t), index=False)
    networks = lpm.read_networks(path, time=True, directed=True)
    assert edges(networks) == EXPECTED and not networks.absent.any()


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (table(), {}, "one of `time` and `layer`"),
        (table(), {"time": True}, "names a column"),
        (table(), {"time": "year"}, "must be one of"),
        (table([*ROWS, ("a", "c", None)]), {"time": "wave"}, "fill it in"),
        (table(), {"time": "wave", "missing": [("a", "b")]}, "source, target, key"),
        (table(), {"time": "wave", "missing": [("a", "b", 3)]}, "3 is no time"),
        (table([("a", "b", k) for k in range(201)]), {"time": "wave"}, "Group them"),
        ({}, {"layer": True}, "0 values"),
    ],
)
def test_bad_input_names_its_cause(data, options, cause):
    with pytest.raises(ValueError, match=cause):
        lpm.as_networks(data, directed=True, **options)
