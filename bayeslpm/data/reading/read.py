"""`read_network`: from a file to a `Network`."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from bayeslpm.data.network import Network, Pairs
from bayeslpm.data.reading import formats, node_tables
from bayeslpm.data.reading.convert import Nodes, ReadingNote, Selection, assemble
from bayeslpm.data.reading.files import parts_of
from bayeslpm.data.reading.labels import are_integers
from bayeslpm.data.reading.options import Choice, Options, Weight, choose
from bayeslpm.data.reading.ties import Ties

type File = str | PathLike[str]


def read_network(
    path: File,
    *,
    directed: bool | None = None,
    nodes: File | Nodes = None,
    missing: Pairs | None = None,
    bipartite: Selection | bool = None,
    weight: Weight = None,
    order: Selection = None,
    source: Choice = None,
    target: Choice = None,
    missing_values: Any = None,
    network: Choice = None,
    layout: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str = "utf-8-sig",
) -> Network:
    """Read a table, a workbook, or a GraphML, GEXF, GML, Pajek, DL, KONECT or Matrix Market file.

    The rules and most options are those of `as_network`. Labels stay as written, and are integers
    if all of them are plain integers. The file may be compressed. Returns a `Network`.

    >>> _ = Path("ties.csv").write_text("Source;Target\\nMüller;007\\n007;NA\\n", encoding="utf-8")
    >>> lpm.read_network("ties.csv", directed=False).nodes
    ('Müller', '007', 'NA')

    Parameters
    ----------
    nodes : A file or DataFrame of node attributes, which may add isolates.
    network : Which network, matrix, sheet or member of a zip file, by name or position from 0.
    header : Whether the first row names the columns.
    separator : The character between columns; a space stands for any run of blanks.
    """
    options = Options(
        directed,
        bipartite is True,
        weight,
        source,
        target,
        missing_values,
        network,
        layout,
        header,
        separator,
        decimal,
    )
    with explaining_memory(path):
        ties = read_ties(Path(path), options, encoding)
        table, numbered = label(ties, nodes, options, encoding)
        result = assemble(ties, table, missing, bipartite, order, options, typed=not numbered)
    if result.notes:
        warnings.warn(f"{Path(path).name}: {' '.join(result.notes)}", ReadingNote, stacklevel=2)
    return result


@contextmanager
def explaining_memory(path: File) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        if "needs about" in str(error):
            raise
        raise MemoryError(f"Memory ran out reading {path}. Load it as a sparse matrix.") from None


def label(
    ties: Ties, nodes: File | Nodes, options: Options, encoding: str
) -> tuple[pd.DataFrame | None, bool]:
    """The node table; and whether all labels are integers, which `ties` then has as such."""
    written, table = list(map(str, ties.labels)), None
    if isinstance(nodes, str | PathLike):
        known = set(written)
        table = _read_nodes(Path(nodes), known, options, encoding)
        if added := [x for x in table.index.unique() if x not in known]:
            ties.notes.append(f"The node table adds {len(added)} isolates, such as {added[-1]!r}.")
    numbered = are_integers(written if table is None else [*written, *table.index])
    ties.labels = [*map(int, written)] if numbered else [*written]
    if table is not None:
        return table.set_axis(table.index.astype(int)) if numbered else table, numbered
    return None if nodes is None else node_tables.from_object(nodes, ties.labels), numbered


def read_ties(path: Path, options: Options, encoding: str) -> Ties:
    with ExitStack() as cleanup:
        parts = parts_of(path, encoding, cleanup)
        if len(parts) == 1 and parts[0].separator is None:  # `network` may choose within it.
            return formats.read(parts[0], options)
        if options.network is None:  # Notes have one column, and ties need two.
            parts = [x for x in parts if not x.has_one_column] or parts
        part = parts[choose([x.name for x in parts], options.network, f"tables in {path.name}")]
        return formats.read(part, replace(options, network=None))


def _read_nodes(path: Path, labels: set[str], options: Options, encoding: str) -> pd.DataFrame:
    """Of several sheets or members, the one that has a row for each node."""
    with ExitStack() as cleanup:
        parts, tables = parts_of(path, encoding, cleanup), []
        for part in parts:
            with suppress(*[ValueError] * (len(parts) > 1)):
                table = node_tables.from_text(
                    part.read(), labels, replace(options, separator=part.separator)
                )
                if len(parts) == 1 or (table.index.is_unique and labels <= set(table.index)):
                    tables.append(table)
    if len(tables) != 1:
        raise ValueError(
            f"{len(tables)} of the tables in {path.name} have a row for each node. Pass the right "
            "one as `nodes`, in a file of its own or as a DataFrame."
        )
    return tables[0]
