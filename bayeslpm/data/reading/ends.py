"""Which two columns of an edge list hold a tie's ends. They draw on the same labels."""

from itertools import combinations

from bayeslpm.data.reading.options import (
    END_NAMES,
    SOURCE_NAMES,
    TARGET_NAMES,
    WEIGHT_NAMES,
    Options,
    find_column,
    plain,
)
from bayeslpm.data.reading.table import Column, Table

_MOST_CANDIDATES = 12

type Ends = tuple[Column, Column]


def find_ends(table: Table, options: Options) -> Ends:
    if options.source is not None:
        ends = table.column(options.source, "source"), table.column(options.target, "target")
        if ends[0] is ends[1]:
            raise ValueError("`source` and `target` name the same column; correct one.")
        return ends
    return _named_ends(table.columns) or _by_labels(_candidates(table, options), options)


def _named_ends(columns: list[Column]) -> Ends | None:
    by_name = {column.name: column for column in columns}
    for sources, targets in [*(([a], [b]) for a, b in END_NAMES), (SOURCE_NAMES, TARGET_NAMES)]:
        source, target = find_column(by_name, sources), find_column(by_name, targets)
        # In a table of spells, "from" and "to" are dates.
        if None not in (source, target) and not (
            len(columns) > 3 and by_name[source].may_say_when and plain(source) == "from"
        ):
            return by_name[source], by_name[target]
    return None


def is_row_name(column: Column) -> bool:
    named = plain(column.name) in ("", "x", "id", "edgeid", "index", "row", "no", "nr")
    return named and len(column.values) == len(column.codes)


def _candidates(table: Table, options: Options) -> list[Column]:
    columns = table.columns
    weight = table.column(options.weight, "weight") if options.chooses_weight else None
    others = [
        column
        for column in columns
        if not (column is weight or column.says_when or plain(column.name) in WEIGHT_NAMES)
    ]
    if table.has_header and len(others) > 2 and is_row_name(others[0]):
        # An id that the next column does not draw on numbers the rows, not the nodes.
        others = others[1:] if plain(others[0].name) != "id" or not overlap(*others[:2]) else others
    if len(others) < 2:
        raise ValueError(
            f"Of the columns {', '.join(x.option for x in columns)}, fewer than two look like "
            "nodes. Name a tie's ends as `source` and `target`."
        )
    return others[:_MOST_CANDIDATES]


def overlap(first: Column, second: Column) -> float:
    """The share of their labels that two columns have in common."""
    return len(first.labels & second.labels) / max(len(first.labels | second.labels), 1)


def _has_loops(first: Column, second: Column) -> bool:
    return bool((first.sample == second.sample).any())


def _by_labels(columns: list[Column], options: Options) -> Ends:
    """The first two columns by custom, unless another pair looks more like the ends of ties."""
    usual, *others = pairs = list(combinations(columns, 2))
    if not others:
        return usual
    shares = {pair: overlap(*pair) for pair in pairs}

    def is_rival(pair: Ends) -> bool:
        if shares[pair] > 2 * shares[usual]:
            return True
        # Row numbers and times meet the labels by chance, and so make self-loops.
        suspect = usual[0].counts_rows or (_has_loops(*usual) and not _has_loops(*pair))
        plausible = shares[pair] > shares[usual] / 2 or pair[0].is_numeric > pair[1].is_numeric
        return suspect and pair[0] is usual[1] and plausible

    rivals = sorted(filter(is_rival, others), key=lambda x: -len(x[0].labels & x[1].labels))
    # Two sides share no labels, so only a column of numbers can be told from them.
    if options.two_mode:
        rivals = [pair for pair in others[:1] if not pair[1].is_numeric]
    if not rivals:
        return usual
    if len(rivals) == 1 and not (shares[usual] or rivals[0][0].is_numeric or options.two_mode):
        return rivals[0]
    choices = [f"source={a.option}, target={b.option}" for a, b in (rivals[0], usual)]
    raise ValueError(
        f"It is not clear which columns hold a tie's ends. Pass {', or '.join(choices)}."
    )
