"""Delimited text, with what KONECT and networkx add to it."""

import re
from collections.abc import Callable
from dataclasses import replace

from bayeslpm.data.reading import edge_lists, layouts
from bayeslpm.data.reading.cells import split
from bayeslpm.data.reading.options import Options
from bayeslpm.data.reading.ties import Ties


def read(take: Callable[[], bytes], start: str, options: Options) -> Ties:
    """`take` hands the text over, and `start` is its beginning."""
    if options.network is not None:
        raise ValueError("The file holds one network; leave `network` out.")
    if re.match(r"(\d+ [^\d\s].*\n)+#\n", start):
        raise ValueError("This is a Trivial Graph Format file. Keep only the ties, below its #.")
    konect = re.match(r"\s*%\s*(sym|asym|bip)\b", start)
    titled = not konect and options.layout != "adjacency"
    table = split(_with_plain_weights(take()), options.separator, titled)
    if not konect:
        return layouts.from_text(table, options)
    # KONECT's columns are always the two ends, the weight and the time.
    weight = 2 if options.weight is None and len(table.columns) > 2 else options.weight
    ties = edge_lists.read(
        table, replace(options, source=0, target=1, weight=weight, two_mode=False)
    )
    return (
        edge_lists.numbered_apart(ties)
        if konect[1] == "bip"
        else replace(ties, directed=konect[1] == "asym")
    )


def _with_plain_weights(data: bytes) -> bytes:
    """networkx writes each edge's attributes as a dictionary."""
    if not re.match(rb"\S+[ \t,]\S+[ \t,]\{", data):
        return data
    pattern = rb"\{(?:.*'weight': (?:np\.\w+\()?([^,})]+))?.*\}"
    return re.sub(pattern, lambda found: found[1] or b"1", data)
