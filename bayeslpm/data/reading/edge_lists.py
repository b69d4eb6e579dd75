"""A table with a tie to a row, and what its further columns may say about which ties exist."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from bayeslpm.data.network import pair_keys
from bayeslpm.data.reading import labels
from bayeslpm.data.reading.ends import Ends, find_ends, is_row_name
from bayeslpm.data.reading.labels import NOBODY
from bayeslpm.data.reading.matrices import is_total
from bayeslpm.data.reading.numbers import UNOBSERVED, as_text, is_value
from bayeslpm.data.reading.options import WEIGHT_NAMES, Options, find_column, plain
from bayeslpm.data.reading.table import Column, Table
from bayeslpm.data.reading.ties import Ties, between, note_codes

_NO_TIE = r"(?i)[-−(].*[0-9].*|[$€£]?[0.,]*0 ?%?|false|no|[fn−-]"
_ANSWER = rf"{_NO_TIE}|[$€£]?[\d.,]+ ?%?|true|yes|[tyx+]||{'|'.join(UNOBSERVED)}"


def read(table: Table, options: Options) -> Ties:
    whole, when = table, None
    if options.by is not None:
        when = table.column(options.by, "time` or `layer")
        table = replace(table, columns=[x for x in table.columns if x is not when])
        if len(table.columns) < 2 or options.layout == "adjacency":
            raise ValueError("Several networks need a row for each tie: source, target and key.")
    if options.layout == "adjacency":
        return _from_adjacency_list(table, options)
    ends = find_ends(table, options)
    if len(table) and _is_total(*(str(end.cells([-1])[0]) for end in ends)):
        return read(
            replace(whole.rows(slice(-1)), notes=[*table.notes, "Dropped the total."]), options
        )
    further = [column for column in table.columns if column not in ends]
    if options.source is None and options.layout is None:
        _refuse_overflow(table, ends, options)
        _refuse_more_partners(ends, further, options)
    weight = _find_weight(table, ends, further, options)
    numbering = [x for x in further if is_row_name(x) and (x.counts_rows or plain(x.name) == "id")]
    further = [x for x in further if x is not weight and x not in numbering]
    absent = labels.markers_of_nobody(*ends, table.quotes_all_text, weight is not None, options)
    _refuse_strays(table, ends, absent)
    names, pairs = labels.encode(ends, absent)
    named = np.minimum(*pairs.T) != NOBODY
    weights = (
        np.broadcast_to(1.0, len(pairs))
        if weight is None
        else _weights(weight, table, named, options)
    )
    directed, both_ways = _stated_direction(further)
    ties = Ties(names, pairs, weights, directed, notes=list(table.notes), lists_nodes=False)
    rows: np.ndarray | slice = slice(None)
    if both_ways is not None or not named.all():
        ties.notes += [f"In {np.sum(~named):,} rows nobody was named."] * (not named.all())
        again = named & (False if both_ways is None else both_ways)
        ties.pairs = np.concatenate([pairs[named], pairs[again, ::-1]])
        rows = np.r_[np.flatnonzero(named), np.flatnonzero(again)]
        ties.weights = weights[rows]
    if when is not None:
        if len(
            blank := np.flatnonzero(when.holds(["", *UNOBSERVED]) | when.values.isna()[when.codes])
        ):
            raise ValueError(f"The row {whole.row(blank[0])[:6]} has no {when.option}; fill it in.")
        ties.occasions = pd.Categorical.from_codes(when.codes[rows], when.values)
    if options.weight is None and further:
        _refuse_hidden_meaning(further, weight, ends, ties, options)
        ties.notes.append(f"Ignored the columns {', '.join(x.option for x in further)}.")
    ties.notes += [] if weight is None else note_codes(ties.weights)
    numbered = options.two_mode and all(x.is_numeric for x in ends)
    return numbered_apart(ties) if numbered and np.isin(*ties.pairs.T).any() else ties


def _is_total(source: str, target: str) -> bool:
    return is_total(source) and (target in ("", "nan", "None") or is_total(target))


def _refuse_more_partners(ends: Ends, further: list[Column], options: Options) -> None:
    """A further column that draws on the nodes' labels too makes this no list of single ties."""
    known = ends[0].labels | ends[1].labels if further else set()
    alike = [
        x for x in further if 2 * len(x.labels & known) > len(x.labels) and x.place > ends[1].place
    ]
    stem = plain(ends[1].name).rstrip("0123456789")
    for column in alike:
        # Weights and times are numbers that may equal labels by chance.
        ragged = (
            not column.name and (column.has_blanks or len(alike) > 1) and options.weight is None
        )
        numbered = bool(stem) and plain(column.name).rstrip("0123456789") == stem != plain(
            ends[0].name
        ).rstrip("0123456789")
        if ragged or numbered or not column.is_numeric:
            uneven = ", and the rows differ in length" * column.has_blanks
            raise ValueError(
                f'The column {column.option} holds nodes too{uneven}. Pass layout="adjacency" if '
                'a row lists a node and all its partners, or layout="edges" if it is one tie.'
            )


def _refuse_overflow(table: Table, ends: Ends, options: Options) -> None:
    """Cells beyond the header, or several partners in one, would be read as something else."""
    last, as_given = table.columns[-1], f"source={ends[0].option}, target={ends[1].option}"
    settled = options.chooses_weight or (
        options.weight is False and len(ends[0].values) < len(table)
    )
    if ends[0].name and last.name == "" and last not in ends and not settled:
        raise ValueError(
            f"The row {table.row(int(last.holds(['']).argmin()))[:6]} has more cells than the "
            "header. Name every column, and quote cells that hold the separator; or if the "
            f"header is right as it stands, pass {as_given}."
        )
    for cell in ends[1].head:
        known = [part in ends[0].labels for part in re.split(" *[,;|] *", cell)]
        if len(known) > 1 and (any if ";" in cell else all)(known):
            raise ValueError(
                f"The cell {cell!r} names several nodes. Give each tie a row; or if it is one "
                f"node, pass {as_given}."
            )


def _find_weight(
    table: Table, ends: Ends, further: list[Column], options: Options
) -> Column | None:
    if options.chooses_weight:
        return table.column(options.weight, "weight")
    if options.weight is False or not further:
        return None
    if not all(is_value(x.name) for x in table.columns):
        by_name = {column.name: column for column in further}
        name = find_column(by_name, WEIGHT_NAMES)
        if sum(plain(x.name) == plain(name) for x in further) > 1:
            raise ValueError(f"Two columns are called {name!r}; pass one's position as `weight`.")
        return by_name.get(name)
    third = further[0]
    if third.place < ends[1].place or not third.plain_numbers.size + third.is_numeric:
        return None
    if third.may_say_when and not third.says_when:
        raise ValueError(
            f"The column {third.option} looks like times, not weights. Pass weight=False to "
            f"ignore it, or weight={third.option}."
        )
    return None if third.says_when else third


def _refuse_strays(table: Table, ends: Ends, absent: list[str]) -> None:
    """A row without an end, or a line of words above or below the numbers, is no tie."""
    source, target = ends
    lacking = [source.values.isna()[source.codes]] if source.values.hasnans else []
    lacking += [end.holds({""} - set(absent)) for end in ends]
    if len(rows := np.flatnonzero(np.logical_or.reduce(lacking))):
        raise ValueError(
            f"The row {table.row(rows[0])[:6]} lacks a source or a target. Fill it in or drop it; "
            'or if it names nobody, pass missing_values=[""].'
        )
    if all(re.fullmatch(":?-{3,}:?", x) for end in ends for x in end.head[:1]) and len(table):
        raise ValueError(f"The row {table.row(0)[:6]} is a rule under the header; delete it.")
    if source.is_numeric and target.is_numeric:
        for number in (0, -1):
            if not any(is_value(x.cells([number])[0]) for x in ends):
                raise ValueError(
                    f"The row {table.row(number)[:6]} has words among numbers; delete it."
                )


def _refuse_hidden_meaning(
    further: list[Column], weight: Column | None, ends: Ends, ties: Ties, options: Options
) -> None:
    otherwise = "weight=False" if weight is None else f"weight={weight.option}"
    for column in further:
        if column.may_say_when:
            keys, n = pair_keys(ties.pairs, len(ties.labels)), len(ties.labels)
            keys += 0 if ties.occasions is None else ties.occasions.codes.astype(np.int64) * n * n
            keys.sort()
            if options.source is None and len(column.values) > 1 and (keys[1:] == keys[:-1]).any():
                raise ValueError(
                    f"Pairs repeat, and the column {column.option} looks like times or layers. "
                    f"To keep them apart, use read_networks or as_networks, with "
                    f"time={column.option} or layer={column.option}. To add up all their rows, "
                    f"pass source={ends[0].option}, target={ends[1].option}; for a tie wherever "
                    "there is a row, weight=False."
                )
        text = as_text(column.values)
        if column.counts_occasions or not (column.is_numeric or text.str.fullmatch(_ANSWER).all()):
            continue
        crossed = ["", "NA"] * (set(text.str.lower()) - {"", "na"} in ({"x"}, {"1"}))
        if len(odd := text[text.str.fullmatch(_NO_TIE) | text.isin(options.codes + crossed)]):
            raise ValueError(
                f"The column {column.option} has values such as {odd.iloc[0]!r}, which may mean "
                f"that a row is no tie. Pass weight={column.option} to use it, or {otherwise} "
                "to ignore it."
            )
        varies = column.is_numeric and len(text) > 1 and not column.may_say_when
        if varies and weight is None and options.source is None:
            raise ValueError(
                f"The column {column.option} may hold the weights. Pass "
                f"weight={column.option} to use it, or weight=False to ignore it."
            )


def _weights(column: Column, table: Table, named: np.ndarray, options: Options) -> np.ndarray:
    if len(rows := np.flatnonzero(column.holds({""} - set(options.codes)) & named)):
        raise ValueError(
            f"The row {table.row(rows[0])[:6]} has no weight. Fill it in, or pass weight=False; "
            'or if it was not observed, missing_values=[""].'
        )
    return column.numbers(options, " Or pass weight=False.")


def _stated_direction(further: list[Column]) -> tuple[bool | None, np.ndarray | None]:
    """What Gephi's column "Type" says, and where it is mixed, the rows that run both ways."""
    for column in (x for x in further if plain(x.name) == "type"):
        kinds = as_text(column.values).str.lower()
        if len(kinds) and set(kinds) <= {"directed", "undirected"}:
            both_ways = (kinds == "undirected").to_numpy(bool)[column.codes]
            return not both_ways.all(), both_ways if 0 < both_ways.mean() < 1 else None
    return None, None


def numbered_apart(ties: Ties) -> Ties:
    """Two sides that are each numbered from the start."""
    (first, rows), (second, columns) = map(pd.factorize, ties.pairs.T)
    pairs = np.column_stack([first, second]).astype(np.int32)
    apart = between(
        [ties.labels[k] for k in rows], [ties.labels[k] for k in columns], pairs, ties.weights
    )
    return replace(
        apart, notes=ties.notes + apart.notes, lists_nodes=False, occasions=ties.occasions
    )


def _from_adjacency_list(table: Table, options: Options) -> Ties:
    unnamed = UNOBSERVED if options.missing_values is None else options.codes
    names, cells = labels.encode(table.columns, ["", *unnamed])
    if (cells[:, 0] == NOBODY).any():
        raise ValueError(
            f"The row {table.row(int(cells[:, 0].argmin()))[:6]} begins with no node; fill it in."
        )
    rows, places = np.nonzero(cells[:, 1:] != NOBODY)
    pairs = np.column_stack([cells[rows, 0], cells[rows, places + 1]])
    return Ties(names, pairs, np.ones(len(pairs)), None, notes=list(table.notes))
