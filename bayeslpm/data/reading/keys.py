"""The times or layers that a source names, as keys in order."""

import re
from collections.abc import Hashable, Sequence
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from bayeslpm.data.networks import MAX_NETWORKS, TIME, moment

_ISO_DATE = r"\d{4}([-/])\d\d?(\1\d\d?([ T].*)?)?"
_COMPACT_DATE = r"(18|19|20)\d\d(0\d|1[012])[0-3]\d"


def typed_keys(written: Sequence[Any], kind: str) -> list[Hashable]:
    """Text that is all numbers, or all dates from the year down, as those. Equals become one."""
    keys = [x.item() if isinstance(x, np.number) else x for x in written]
    if all(isinstance(x, str) for x in keys):
        keys = [x.strip() for x in keys]
        numbers = pd.to_numeric(pd.Series(keys), errors="coerce")
        if kind == TIME and all(re.fullmatch(f"{_ISO_DATE}|{_COMPACT_DATE}", x) for x in keys):
            return list(map(pd.Timestamp, keys))
        if not np.isfinite(numbers).all():
            spellings = {x.casefold(): x for x in reversed(keys)}
            return [spellings[x.casefold()] for x in keys]
        keys = numbers.tolist()
    if all(isinstance(x, float) and x.is_integer() for x in keys):
        return list(map(int, keys))
    return [pd.Timestamp(x) if isinstance(x, date | np.datetime64) else x for x in keys]


def in_order(keys: Sequence[Hashable], kind: str, listed: bool) -> list[Hashable]:
    """The distinct keys. Waves that are only named keep their order if they were `listed` in it."""
    distinct = list(dict.fromkeys(keys))
    if not 0 < len(distinct) <= MAX_NETWORKS:
        raise ValueError(
            f"There are {len(distinct):,} values of the {kind}, and a model takes 1 to "
            f"{MAX_NETWORKS}. Group them, by week or by year for instance."
        )
    if kind != TIME:
        return distinct
    if None not in (moments := list(map(moment, distinct))):
        return [distinct[k] for k in np.argsort(np.array(moments))]
    if listed:
        return distinct
    numbered = [re.fullmatch(r"(\D*)(\d+)", str(x)) for x in distinct]
    if all(numbered) and len({x[1].casefold() for x in numbered if x}) == 1:
        return [distinct[k] for k in np.argsort([int(x[2]) for x in numbered if x])]
    raise ValueError(
        f"The times {distinct[:4]} have no certain order. Write them as numbers, or as dates such "
        "as 2024-03-31; or read them as layers."
    )
