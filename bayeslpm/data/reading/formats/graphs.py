"""GraphML, GEXF and GML, put in the form that networkx's readers get right."""

import io
import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import networkx as nx

from bayeslpm.data.reading.options import Options, choose
from bayeslpm.data.reading.ties import Ties, from_parsed_graph

GML_START = r'(?m)^(?:Creator +"[^"]*")?\s*graph\s*\['
_GRAPHML, _GEXF = "{http://graphml.graphdrawing.org/xmlns}", "{http://www.gexf.net/1.2draft}"


def _parse(text: str, namespace: str) -> Element:
    """The document, with the root's own namespace, of whatever version, changed to `namespace`."""
    root = ElementTree.fromstring(text.lstrip())
    own = root.tag[: root.tag.find("}") + 1]
    for element in root.iter():
        if element.tag[: element.tag.find("}") + 1] == own:
            element.tag = namespace + element.tag.removeprefix(own)
    return root


def _named_by_label(ties: Ties) -> Ties:
    """Name the nodes by their "label" attribute, if every node has its own."""
    table = ties.attributes
    if (
        table is not None
        and "label" in table
        and table["label"].dropna().astype(str).nunique() == len(table)
    ):
        ties.labels = list(map(str, table.pop("label")))
    return ties


def read_graphml(text: str, options: Options) -> Ties:
    """networkx skips nested graphs, all graphs but the first, and the keys' defaults."""
    root = _parse(text, _GRAPHML)
    graphs = root.findall(f"{_GRAPHML}graph")
    graph = graphs[
        choose([x.get("id", k) for k, x in enumerate(graphs)], options.network, "graphs")
    ]
    found = {x: list(graph.iter(_GRAPHML + x)) for x in ("node", "edge", "hyperedge")}
    tied = {edge.get(end) for edge in found["edge"] for end in ("source", "target")}
    groups = {
        x
        for x in found["node"]
        if x.find(f"{_GRAPHML}graph") is not None and x.get("id") not in tied
    }
    graph[:] = [x for elements in found.values() for x in elements if x not in groups]
    keys = root.findall(f"{_GRAPHML}key")
    for element in graph:
        element.attrib.pop("yfiles.foldertype", None)
        element.attrib.pop("id", None) if element.tag.endswith("edge") else None
        for key in keys:
            _add_default(element, key)
    root[:] = [*keys, graph]
    _settle_direction(
        graph, "edgedefault", found["edge"], "directed", {"true": "directed", "false": "undirected"}
    )
    ties = from_parsed_graph(nx.parse_graphml(ElementTree.tostring(root, "unicode")), options)
    ties.notes += [f"Dropped {len(groups)} nodes that only group others."] * bool(groups)
    return ties


def _add_default(element: Element, key: Element) -> None:
    default = key.findtext(f"{_GRAPHML}default")
    applies = default is not None and key.get("for", "all") in (
        "all",
        element.tag.removeprefix(_GRAPHML),
    )
    if applies and all(x.get("key") != key.get("id") for x in element):
        ElementTree.SubElement(element, f"{_GRAPHML}data", key=key.attrib["id"]).text = default


def _settle_direction(
    graph: Element, default: str, edges: list[Element], own: str, meanings: dict[str, str]
) -> None:
    """Edges may overrule the graph's `default`. If that leaves both kinds, each runs as arcs."""
    usual = graph.get(default, "undirected")
    kinds = [meanings.get(edge.attrib.pop(own, ""), usual) for edge in edges]
    undirected = set(kinds or [usual]) == {"undirected"}
    graph.set(default, "undirected" if undirected else "directed")
    parent = graph if default == "edgedefault" else graph.find(f"{_GEXF}edges")
    for edge, kind in zip(edges, kinds, strict=True):
        if not undirected and kind != "directed" and parent is not None:
            ends = {"source": edge.attrib["target"], "target": edge.attrib["source"]}
            ElementTree.SubElement(parent, edge.tag, edge.attrib | ends).extend(edge)


def read_gexf(text: str, options: Options) -> Ties:
    choose([0], options.network, "graphs")
    root = _parse(text, _GEXF)
    for element in root.iter(f"{_GEXF}graph"):
        edges = list(element.iter(f"{_GEXF}edge"))
        for number, edge in enumerate(edges):  # networkx merges parallel edges that have one id.
            edge.set("id", str(number))
        kinds = {x: x for x in ("directed", "undirected", "mutual")}
        _settle_direction(element, "defaultedgetype", edges, "type", kinds)
    graph = nx.read_gexf(io.BytesIO(ElementTree.tostring(root)))
    for _, data in graph.nodes(data=True):
        data.update(graph.graph.get("node_default", {}) | data)
    for *_, data in graph.edges(data=True):
        data.update(graph.graph.get("edge_default", {}) | data)
    return _named_by_label(from_parsed_graph(graph, options))


def read_gml(text: str, options: Options) -> Ties:
    _, *graphs = re.split(GML_START, text)
    body = graphs[choose(range(len(graphs)), options.network, "graphs")]
    # networkx reads 1e-05 as 1, and refuses all but ASCII, and repeated edges unless declared.
    body = re.sub(r'("[^"]*")|(?<![\w.])(\d+)(?=[eE][-+]?\d)', lambda x: x[1] or f"{x[2]}.0", body)
    text = f"graph [ multigraph 1\n{body}".encode("ascii", "xmlcharrefreplace").decode()
    return _named_by_label(from_parsed_graph(nx.parse_gml(text, label=None), options))
