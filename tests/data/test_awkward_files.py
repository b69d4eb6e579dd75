"""Files that are easy to misread give the right network, or ask for the option that does."""

import bz2
import gzip
import io
import re
import shlex
import subprocess
import sys
import tarfile
import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from spelling import as_file, spelled
from writers import workbook, zipped

import bayeslpm as lpm
from bayeslpm import cli

NS = 'xmlns="http://graphml.graphdrawing.org/xmlns"'
PAJEK = '*Vertices 3\n1 "a"\n2 "b"\n3 "c"\n'


CLEAR = {
    "dates first": ("day,who,whom\n2021-03-01,a,b\n2021-03-02,b,c\n", "a-b b-c"),
    "candidates": ("donor,candidate,year\na,b,2001\nc,b,2002\nb,d,2002\n", "a-b b-c b-d"),
    "R's round weights": (
        "%%MatrixMarket matrix coordinate integer symmetric\n2 2 1\n2 1 1e+05\n",
        "1-2=100000",
    ),
    "Pajek's gaps": (f"{PAJEK}*Edges\n1 2 NA\n2 3\n", "a a?b b-c"),
    "Gephi's ids": ("Source,Target,Id\na,b,0\nb,c,4\n", "a-b b-c"),
    "GML on one line": (
        'Creator "x" graph [ node [ id 1 ] node [ id 2 ] edge [ source 1 target 2 ] ]',
        "1-2",
    ),
    "light bzip2": (bz2.compress(b"from,to\na,b\n", 1), "a-b"),
    "a word first": ("a knows b\nb likes c\nc knows d\n", "a-b b-c c-d"),
    "spells": ("from,to,ego,alter\n1990,1995,a,b\n1991,1999,b,c\n", "a-b b-c"),
    "R's table": (
        '"","Var1","Var2","Freq"\n"1","a","b",2\n"2","a","c",0\n"3","b","c",1',
        "a-b=2 b-c",
    ),
    "count line": ("4 4 6\n1 2\n1 3\n1 4\n2 3\n2 4\n3 4\n", "1-2 1-3 1-4 2-3 2-4 3-4"),
    "R's nobody": ('"from","to"\n"a","b"\n"c",NA\n', "a-b c"),
    "nobody among numbers": ("from,to\n1,2\n3,NA\n", "1-2 3"),
    "respelled ids": ("from,to\n2e+05,7.0\n7,8\n200000,8\n", "200000-7 200000-8 7-8"),
    "stored accents": ("from,to\nZoé,b\nZoe\u0301,c\n", "Zoé-b Zoé-c"),
    "grouping": ("from;to;count\na;b;2.000\nb;c;0,5\nc;d;1 500\n", "a-b=2000 b-c=0.5 c-d=1500"),
    "decimal commas in blanks": ("a b 1,5\nb c 2,5\nc a 0,5\n", "a-b=1.5 a-c=0.5 b-c=2.5"),
    "commented header": ("# 2021\n# source, target, id, weight\n1,2,70,3\n2,3,80,1\n", "1-2=3 2-3"),
    "line breaks": ('from,to,text\na,b,"x\n\n# y\nq,r"\nb,c,\n', "a-b b-c"),
    "tabs and spaces": ("1\t2\n2\t3\n3  4\n4\t5\n", "1-2 2-3 3-4 4-5"),
    "joined files": ("from,to\na,b\nfrom,to\nb,c\n", "a-b b-c"),
    "a total": ("from,to,weight\na,b,2\nb,c,3\nTotal,,5\n", "a-b=2 b-c=3"),
    "Gephi's mix": ("Source,Target,Type\na,b,Directed\nb,c,Undirected\n", "a>b b>c c>b"),
    "totals": (",a,b,Sum\na,0,2,2\nb,2,0,2\nSum,2,2,4\n", "a-b=2"),
    "R's columns": (",X8,X7,X9\n7,1,0,0\n8,0,0,1\n9,0,1,0\n", "7>8 8>9 9>7"),
    "crosses": (",a,b,c\na,x,1,0\nb,1,x,1\nc,0,1,x\n", "a-b b-c"),
    "blank zeros": (",a,b,c,d\na,,1,,\nb,,,1,\nc,1,,,\nd,,,1,\n", "a>b b>c c>a d>c"),
    "distances": ("0 5 7 9\n5 0 2 4\n7 2 0 0\n9 4 0 0\n", "0-1=5 0-2=7 0-3=9 1-2=2 1-3=4"),
    "Matrix Market": ("%MatrixMarket matrix coordinate pattern symmetric\n3 3 1\n2 1\n", "1-2 3"),
    "KONECT": ("% bip unweighted\n1 1\n2 1\n", "row 1|column 1 row 2|column 1"),
    "Pajek's two modes": ("*Vertices 3 1\n*Edgeslist\n1 2 3\n", "1|2 1|3"),
    "Pajek's mix": (f"{PAJEK}*Arcs\n1 2 2 c Red\n*Edges\n2 3 [1-4]\n", "a>b=2 b>c c>b"),
    "DL without a diagonal": (
        "dl n=3 diagonal absent\nlabels:\nn1,n2,n3\ndata:\n1 0 1\n1 1E38 0",
        "n1>n2 n2>n1 n2>n3 n3?n1",
    ),
    "GraphML's defaults and groups": (
        f'<graphml {NS}><key id="w" for="edge" attr.name="weight" attr.type="int"><default>4'
        '</default></key><graph edgedefault="undirected"><node id="group"><graph><node id="a"/>'
        '<node id="b"/><edge source="a" target="b"/></graph></node><node id="c"/>'
        '<edge source="b" target="c"><data key="w">2</data></edge></graph></graphml>',
        "a-b=4 b-c=2",
    ),
    "Gephi's GEXF": (
        '<gexf xmlns="http://gexf.net/1.3" version="1.3"><graph defaultedgetype="directed"><nodes>'
        '<node id="0" label="a"/><node id="1" label="b"/></nodes><edges>'
        '<edge source="0" target="1" type="undirected" weight="3"/></edges></graph></gexf>',
        "a-b=3",
    ),
    "GML's exponents": (
        "graph [ node [ id 1 ] node [ id 2 ] edge [ source 1 target 2 value 2e-03 ] ]",
        "1-2=0.002",
    ),
    "notes in a workbook": (workbook(notes=[["Read me"]], ties=[["from", "to"], [1.0, 2]]), "1-2"),
    "bzip2": (bz2.compress(b"1 2\n"), "1-2"),
}
# What the error suggests, in turn, and the network that this leads to.
DOUBTFUL = {
    "times first": ("40 1 2\n60 2 3\n60 1 2\n", ["source=1, target=2"], "1-2=2 2-3"),
    "row numbers": (
        "1,2,3\n2,3,4\n3,4,2\n4,4,5\n5,5,6\n",
        ["source=1, target=2"],
        "2-3 2-4 3-4 4-5 5-6",
    ),
    "waves": ("from,to,wave\na,b,1\na,b,2\nb,c,2\n", ['source="from", target="to"'], "a-b=2 b-c"),
    "Unix times": ("1 2 1300000000\n2 3 1300000500\n", ["weight=False"], "1-2 2-3"),
    "signs": ("from,to,sign\na,b,1\nb,c,-1\n", ['weight="sign"'], "a-b b-c=-1"),
    "answers": ("from,to,met\na,b,yes\nb,c,no\n", ['weight="met"'], "a-b c"),
    "unnamed weights": ("from,to,calls\na,b,3\nb,c,2\n", ['weight="calls"'], "a-b=3 b-c=2"),
    "two modes": (
        "bee,flower,seen\nb1,f1,1\nb1,f2,0\nb2,f1,1\nb2,f2,1\n",
        ['weight="seen"', "bipartite=True"],
        "b1|f1 b2|f1 b2|f2",
    ),
    "nominations": (
        "ego,friend1,friend2\n1,2,3\n2,3,\n4,1,3\n5,,\n",
        ['layout="adjacency"'],
        "1-2 1-3 1-4 2-3 3-4 5",
    ),
    "NA": ("from,to\na,b\nc,NA\nd,NA\n", ['missing_values=["NA"]'], "a-b c d"),
    "Namibia": ("from,to\nZA,NA\nBW,NA\n", ["missing_values=[]"], "BW-NA NA-ZA"),
    "no partner": ("from,to\na,b\nc,\nb,d\n", ['missing_values=[""]'], "a-b b-d c"),
    "thousands": ("from;to;weight\na;b;1.500\nb;c;2\n", ['decimal=","'], "a-b=1500 b-c=2"),
    "triangle": (",a,b,c\na,0,1,0\nb,0,0,1\nc,0,0,0\n", ["directed=False"], "a-b b-c"),
    "gaps": (",a,b,c\na,0,NA,NA\nb,1,0,1\nc,NA,1,0\n", ["directed=False"], "a-b a?c b-c"),
    "dots": (",a,b,c\na,0,.,1\nb,.,0,1\nc,1,1,0\n", ['missing_values=["."]'], "a-c a?b b-c"),
    "survey codes": ("ego,alter\n1,2\n3,-99\n", ['missing_values=["-99"]'], "1-2 3"),
    "zero durations": (
        "from,to,contact_time\na,b,5\nb,c,0\n",
        ['weight="contact_time"'],
        "a-b=5 c",
    ),
    "letters": ("from,to,tie\na,b,T\nb,c,F\n", ['weight="tie"'], "a-b c"),
    "pandas' header": ("0,1\n5,6\n6,7\n7,5\n", ["header=True or False"], "5-6 5-7 6-7"),
    "numbered matrix": (
        "0,11,25,40\n11,0,1,0\n25,1,0,1\n40,0,1,0\n",
        ["header=True or False"],
        "11-25 25-40",
    ),
    "relations": (
        f'{PAJEK}*Arcs :1 "asks"\n1 2\n*Edges :2 "likes"\n2 3\n',
        ['network="asks"'],
        "a>b c",
    ),
    "DL's lists": (
        "dl n=3 nm=2 format=edgelist1\nmatrix labels:\nup down\ndata:\n1 2\n2 1\n!\n2 3\n",
        ['network="up"'],
        "1-2 3",
    ),
    "sheets": (
        workbook(old=[["from", "to"], [1, 2]], new=[["from", "to"], [2, 3]]),
        ['network="old"'],
        "1-2",
    ),
    "members": (
        zipped(edges="from,to\n1,2\n", nodes="id\n1\n2\n"),
        ['network="data/edges.csv"'],
        "1-2",
    ),
}


@pytest.mark.parametrize("name", CLEAR)
def test_clear_files_need_no_option(name, tmp_path):
    content, expected = CLEAR[name]
    assert spelled(lpm.read_network(as_file(content, tmp_path))) == expected


@pytest.mark.parametrize("name", DOUBTFUL)
def test_the_suggested_options_lead_to_the_right_network(name, tmp_path, capsys):
    content, suggestions, expected = DOUBTFUL[name]
    path, options, arguments = as_file(content, tmp_path), {}, []
    for suggestion in suggestions:
        with pytest.raises(ValueError, match=re.escape(suggestion)):
            lpm.read_network(path, **options)
        options |= eval(f"dict({suggestion})")
        flags = cli.commands._respell(suggestion).removesuffix(" with no code after it")
        assert cli.main(["info", str(path), *arguments]) == 1 and flags in capsys.readouterr().err
        arguments += shlex.split(flags.partition(" or ")[0])
    network = lpm.read_network(path, **options)
    assert spelled(network) == expected
    assert cli.main(["info", str(path), *arguments]) == 0
    assert repr(network).split("\n")[0] in capsys.readouterr().out


@pytest.mark.parametrize(
    "name",
    [
        "times first",
        "waves",
        "Unix times",
        "signs",
        "answers",
        "two modes",
        "nominations",
        "triangle",
        "gaps",
    ],
)
def test_a_dataframe_is_read_as_its_file_is(name, tmp_path):
    content, suggestions, expected = DOUBTFUL[name]
    layout = {"sep": " ", "header": None} if content[0].isdigit() else {}
    frame, options = pd.read_csv(io.StringIO(content), **layout), {}
    for suggestion in suggestions:
        with pytest.raises(ValueError, match=re.escape(suggestion)):
            lpm.as_network(frame, **options)
        options |= eval(f"dict({suggestion})")
    with warnings.catch_warnings(record=True, action="always") as caught:
        network = lpm.as_network(frame, **options)
    assert spelled(network) == expected
    assert [str(x.message) for x in caught] == [" ".join(network.notes)] * bool(network.notes)
    if name != "nominations":
        assert network.notes == lpm.read_network(as_file(content, tmp_path), **options).notes


def test_a_frames_ties_may_begin_in_its_index_or_its_header():
    frame = pd.DataFrame({"from": [1, 2], "to": ["2", "3"], "tags": [["old"], []]})
    assert (
        spelled(lpm.as_network(frame))
        == spelled(lpm.as_network(frame.set_index("from")))
        == "1-2 2-3"
    )
    assert (
        spelled(lpm.as_network(pd.DataFrame([["from", "to"], ["a", "b"], ["b", "c"]]))) == "a-b b-c"
    )
    with pytest.raises(ValueError, match="header=None"):
        lpm.as_network(pd.read_csv(io.StringIO("a,b\nb,c\nc,a\n")))
    with pytest.raises(ValueError, match="several nodes"):
        lpm.as_network(pd.DataFrame({"from": ["a", "b"], "to": [["b", "c"], ["c"]]}))
    masked = np.ma.masked_equal([[0, 9, 1], [9, 0, 1], [1, 1, 0]], 9)
    assert spelled(lpm.as_network(masked)) == "0-2 0?1 1-2"


def test_a_list_of_ratings_is_not_taken_for_a_two_mode_matrix(tmp_path):
    path = as_file("1\t11\t3\t5\n1\t12\t4\t6\n2\t11\t5\t7\n3\t13\t1\t8\n3\t11\t2\t9\n", tmp_path)
    with pytest.raises(ValueError, match='layout="edges"'):
        lpm.read_network(path, bipartite=True)
    frame = pd.read_csv(path, sep="\t", names=["user", "film", "rating", "day"])
    with pytest.raises(ValueError, match='layout="edges"'):
        lpm.as_network(frame.iloc[[0, 1, 3, 4]], bipartite=True)


def test_attributes_are_not_joined_on_row_numbers_by_chance(tmp_path):
    edges = as_file("from,to\n1,2\n2,3\n3,4\n", tmp_path)
    (nodes := tmp_path / "nodes").write_text(
        '"","id","age"\n"1",5,31\n"2",3,22\n"3",2,40\n"4",1,20\n'
    )
    with pytest.raises(ValueError, match="lacks 1"):
        lpm.read_network(edges, nodes=nodes)
    with pytest.raises(ValueError, match="set_index"):
        lpm.as_network(nx.path_graph(3), nodes=pd.DataFrame({"pid": [2, 0, 1], "age": [5, 6, 7]}))


def test_codes_and_choices_in_memory():
    coded = np.array([[0, 1, 9], [0, 0, 1], [9, 1, 0]])
    with pytest.warns(lpm.ReadingNote, match="1 and 9"):
        lpm.as_network(coded)
    for several, name in (
        ([coded.T, coded], 1),
        (np.array([coded, coded.T]), 0),
        ({"w": coded}, "W"),
    ):
        assert (
            spelled(lpm.as_network(several, network=name, missing_values=9))
            == "0>1 0?2 1>2 2>1 2?0"
        )
    with pytest.raises(ValueError, match='network="a"'):
        lpm.as_network({"a": nx.path_graph(2), "b": nx.path_graph(3)})


def test_attributes_come_from_partitions_sheets_and_commented_headers(tmp_path):
    project = f"*Network n\n{PAJEK}*Edges\n1 2\n*Partition club\n*Vertices 3\n5\n5\n6\n"
    assert lpm.read_network(as_file(project, tmp_path)).attributes["club"].tolist() == [5, 5, 6]
    people = [["id", "pay"], ["a", "1,200.5"], ["b", 7], ["c", "n/a"]]
    book = as_file(workbook(ties=[["from", "to"], ["a", "b"], ["a", "c"]], people=people), tmp_path)
    pay = lpm.read_network(book, network="ties", nodes=book).attributes["pay"]
    np.testing.assert_array_equal(pay, [1200.5, 7, np.nan])
    (tmp_path / "nodes").write_text("# index, name\n0,x\n1,y\n")
    network = lpm.read_network(as_file("0 1\n", tmp_path), nodes=tmp_path / "nodes")
    assert network.attributes.to_dict("list") == {"name": ["x", "y"]}


def tarred():
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("out.ties"))
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(b"RDX3\nX\n"), "RData"),
        (b"\x80\x04\x95", "pickle"),
        (tarred(), "tar"),
        ('{"nodes": [], "links": []}', "JSON"),
        ("digraph G {\n a -> b\n}", "DOT"),
        ("nodedef>name VARCHAR\na\n", "GDF"),
        ("dl n=3 format=blockmatrix\ndata:\n", "blockmatrix"),
        ("dl n=3\ndata:\n0 1 0\n1 0 1\n", "6 entries.*9"),
        ('from,to,text\na,b,"oops\nb,c,x\nc,d,y\n', "quote"),
        ("from,to\n1,2\n2,#REF!\n", "#REF!"),
        ("from,to\nwho,whom\n1,2\n2,3\n", "words among numbers"),
        (",a,b,Total\na,0,1,5\nb,1,0,1\n", "totals"),
        (f"{PAJEK}*Links\n1 2\n", "links"),
        ("*Vertices 3\n1\n2\n1\n", "no section of ties"),
        ("%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n2 1 3\n1 2 3\n", "twice"),
        ("from,to\nAnn,Bo\nLee, Jr.,Ann\nCy,Di\nDi,Bo\n", "more cells|nodes too"),
        ('"from" "to" "weight"\n"7" 1 2 5\n"3" 2 3 1\n"5" 3 1 2\n', "more cells"),
        ("from,to\nann,bo;cy\nbo,cy\ncy,ann\n", "several nodes"),
        ("| from | to |\n|---|---|\n| a | b |\n", "rule"),
        ("1 Ann\n2 Bo\n#\n1 2\n", "Trivial"),
        ("target,weight\na,1\nb,2\n", "fewer than two"),
        (
            workbook(
                ties=[["", "a", "b", "c"], ["a", 0, "#NUM!", 1], ["b", 1, 0, 1], ["c", 1, 1, 0]]
            ),
            "#NUM!",
        ),
        ("1 2\n".encode("utf-16-le"), "`encoding`"),
    ],
    ids=lambda x: x if isinstance(x, str) and len(x) < 20 else "",
)
def test_other_files_are_refused_for_their_cause(content, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        lpm.read_network(as_file(content, tmp_path))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the cap from Linux")
def test_a_file_that_will_not_fit_is_refused_beforehand(tmp_path):
    with open(tmp_path / "ties", "wb") as file:
        file.truncate(400_000_000)
    script = (
        "import resource, pytest, bayeslpm as lpm\n"
        "resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9,) * 2)\n"
        "with pytest.raises(MemoryError, match='needs about 3.2 GB'): lpm.read_network('ties')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


# Nodes, ties, the sum of the weights and the kind, as the folder's expected.tsv words them.
