import gzip

import networkx as nx
import pandas as pd
import pytest
from helpers import edge_set
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import mmwrite

import bayeslpm as lpm

EDGES = "source,target,weight\n007,NA,2\nNA,Müller,1\nMüller,007,3\nMüller,#x,1\n#x,d,1\n"
MATRIX = """\
,007,NA,Müller,#x,d
007,0,2,3,0,0
NA,2,0,1,0,0
Müller,3,1,0,1,0
#x,0,0,1,0,1
d,0,0,0,1,0
"""
NODES = "id,age,team\nd,5,red\n007,1,red\nNA,2,blue\nMüller,3,red\n#x,4,blue\nlone,6,red\n"
WEIGHTS = {
    frozenset(k): w
    for *k, w in [
        ("007", "NA", 2),
        ("NA", "Müller", 1),
        ("Müller", "007", 3),
        ("Müller", "#x", 1),
        ("#x", "d", 1),
    ]
}
WAYS = {
    "clean": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", "   "),
    "padded": lambda text: text.replace(",", " , "),
    "capitals": lambda text: text.replace("source,target,weight", "SOURCE,Target,WEIGHT").replace(
        "id,", "ID,"
    ),
    "comments": lambda text: "# made today\n% by us\n" + text + "# the end\n",
    "title": lambda text: "Our survey of 2024\n\n" + text,
    "padded title": lambda text: "Our survey,,\n,,\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n\n,,\n"),
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "quoted": lambda text: "\n".join(
        ",".join(f'"{x}"' for x in line.split(",")) for line in text.splitlines()
    ),
    "trailing separator": lambda text: text.replace("\n", ",\n"),
}


@pytest.fixture
def write(tmp_path):
    def to_file(text, name="ties.csv"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return to_file


def weights(network):
    return dict(
        zip(map(frozenset, network.label_pairs(network.edges)), network.weights, strict=True)
    )


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("text", [EDGES, MATRIX], ids=["edges", "matrix"])
def test_ordinary_files_give_the_same_network(text, way, write):
    network = lpm.read_network(write(WAYS[way](text)), nodes=write(WAYS[way](NODES), "nodes.csv"))
    assert weights(network) == WEIGHTS and not network.directed
    assert network.attributes["age"].to_dict() == {
        "007": 1,
        "NA": 2,
        "Müller": 3,
        "#x": 4,
        "d": 5,
        "lone": 6,
    }


def test_no_header_gzip_and_decimal_commas(write):
    assert (
        weights(lpm.read_network(write(gzip.compress(EDGES.split("\n", 1)[1].encode()), "x.gz")))
        == WEIGHTS
    )
    assert lpm.read_network(write("from;to;weight\na;b;1,5\nb;c;2\n")).weights.tolist() == [1.5, 2]
    bare = lpm.read_network(write("0 1 0 0\n1 0 1 0\n0 1 0 NA\n0 0 NA 0\n"))
    assert (bare.edges.tolist(), bare.missing.tolist()) == ([[0, 1], [1, 2]], [[2, 3]])


def test_it_says_what_was_merged_and_dropped(write):
    with pytest.warns(lpm.ReadingNote, match="1 self-loops.*1 repeated.*1 edges listed in both"):
        network = lpm.read_network(write("1 2\n2 1\n3 3\n2 3\n2 3\n"), directed=False)
    assert (network.nodes, network.n_edges) == ((1, 2, 3), 2)


@given(st.integers(6, 12), st.integers(0, 1000), st.booleans())
def test_libraries_files_round_trip(tmp_path_factory, n, seed, directed):
    graph, folder = (
        nx.gnp_random_graph(n, 0.5, seed=seed, directed=directed),
        tmp_path_factory.mktemp("files"),
    )
    expected = edge_set(lpm.as_network(graph))
    for write_to in (
        nx.write_gml,
        nx.write_graphml,
        nx.write_pajek,
        lambda g, path: nx.to_pandas_adjacency(g).to_csv(path),
    ):
        write_to(graph, folder / "graph")
        assert edge_set(lpm.read_network(folder / "graph")) == expected
    mmwrite(folder / "graph.mtx", nx.to_scipy_sparse_array(graph))
    assert (lpm.read_network(folder / "graph.mtx").edges == lpm.as_network(graph).edges).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2\n2 1\n2 3\n", "directed=True"),
        ("person,friend\nann,bo\nbo,cy\n", "header=True"),
        ("0 1 1\n1 0 1\n1 1 0\n", "layout="),
        ("a;b;1,500\nb;c;2\n", "thousands"),
        ("source,target,weight\na,b,heavy\n", "numbers"),
        ("source,target,weight\na,b,\nb,c,1\n", r"\['a', 'b', ''\] has no weight"),
        ("source,target\na,\nb,c\nc,d\n", "lacks a source or a target"),
        ("", "no rows"),
        ("*Vertices 3\n*Edges\n1 7\n", "vertex 7"),
        ("a\nb\n", "one column"),
        ("source,target\nMüller,b\n".encode("cp1252"), "`encoding`"),
        ("graph [ node [ id 1 ", "as GML"),
    ],
)
def test_ambiguous_or_broken_files_are_explained(text, message, write):
    with pytest.raises(ValueError, match=message):
        lpm.read_network(write(text))


@pytest.mark.parametrize(
    ("name", "stated", "expected"),
    [
        ("dolphins.gml", None, (62, 159, False)),
        ("soc-dolphins.mtx", None, (62, 159, False)),
        ("polbooks.gml", None, (105, 441, False)),
        ("political-books-edges.csv", False, (105, 441, False)),
        ("political-books-network.graphml", None, (105, 441, False)),
        ("jazz.net", None, (198, 2742, False)),
        ("celegansneural.gml", None, (297, 2345, True)),
        ("email-Eu-core.txt", True, (1005, 24929, True)),
        ("polblogs.gml", None, (1490, 19022, True)),
        ("out.opsahl-powergrid", None, (4941, 6594, False)),
        ("email-Enron.txt.gz", None, (36692, 183831, False)),
        ("lazega_advice.writecsv.csv", None, (71, 609, True)),
    ],
)
def test_published_files(name, stated, expected, data):
    nodes = data / "as-published" / "political-books-nodes.csv" if "books-edges" in name else None
    network = lpm.read_network(data / "as-published" / name, directed=stated, nodes=nodes)
    assert (network.n_nodes, network.n_edges, network.directed) == expected


def test_labels_that_look_alike_are_pointed_out(write):
    with pytest.warns(lpm.ReadingNote, match="'Ann' and 'ann'"):
        assert lpm.read_network(write("source,target\nann,bo\nbo,Ann\n")).n_nodes == 3


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('"from" "to"\n"1" "a" "b"\n"2" "b" "c"\n"3" "c" "d"\n"4" "a" "d"\n', {}),
        ('"","from","to"\n"1","a","b"\n"2","b","c"\n"3","c","d"\n"4","a","d"\n', {}),
        ("a,b\nb,c\nc,d,2\na,d,3\nd,a,3\n", {"weight": False, "directed": False}),
        ("id,source_id,target_id\n1,a,b\n2,b,c\n3,c,d\n4,a,d\n", {}),
        ("0,1\na,b\nb,c\nc,d\na,d\n", {}),
        ("source,target,tags\na,b,x;y\nb,c,x;y\nc,d,x;y\na,d,x;y\n", {}),
        ("a\tb\nb\tc\nc\td\na\td\n", {"separator": "\\t"}),
        ("a b {'weight': 1}\nb c {}\nc d {'kind': 'x', 'weight': 1}\na d {}\n", {}),
        ("name,b,d\na,1,1\nc,1,1\n", {"bipartite": True, "layout": "matrix"}),
        (",b,d\na,TRUE,TRUE\nc,TRUE,TRUE\n", {"bipartite": True}),
        ('"a" "b" "c" "d"\n"a" 0 1 0 1\n"b" 1 0 1 0\n"c" 0 1 0 1\n"d" 1 0 1 0\n', {}),
    ],
)
def test_other_programs_ways_of_writing_a_square(text, options, write):
    assert weights(lpm.read_network(write(text), **options)) == dict.fromkeys(
        map(frozenset, ["ab", "bc", "cd", "ad"]), 1
    )


def test_two_mode_matrices(write):
    path = write("id,e1,e2,e3\n101,1,0,1\n102,0,1,0\n103,1,1,0\n")
    assert lpm.read_network(path, bipartite=True).nodes == ("101", "102", "103", "e1", "e2", "e3")
    with pytest.raises(ValueError, match="bipartite=True"):
        lpm.read_network(write(",e1,e2,e3\nann,1,1,0\nbo,0,1,1\ncy,1,0,1\n"))


def test_node_tables_join_on_ids_and_not_on_row_numbers(write):
    ties, expected = write("1 2\n2 3\n"), {3: 30, 2: 20, 1: 10}
    from_r = write('"","person","age"\n"1",3,30\n"2",2,20\n"3",1,10\n', "nodes.csv")
    filtered = pd.DataFrame({"id": [9, 3, 2, 1], "age": [90, 30, 20, 10]}).iloc[1:]
    for nodes in (from_r, filtered):
        assert lpm.read_network(ties, nodes=nodes).attributes["age"].to_dict() == expected
    names = write("name\nAnn Lee\nBo Yu\nCy Ng\n", "nodes.csv")
    assert lpm.read_network(write("from,to\nAnn Lee,Bo Yu\n"), nodes=names).n_nodes == 3
