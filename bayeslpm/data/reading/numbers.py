"""Numbers as people spell them. One decimal mark holds for a whole column or matrix."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayeslpm.data.reading.options import Options

UNOBSERVED = ("NA", "NaN", "nan", "N/A", "n/a", "#N/A", "NULL", "null")
_TRUTHS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
# In a column that is known to hold values, these cannot be labels.
_INITIALS = {"t": "1", "y": "1", "f": "0", "n": "0"}
_SPACES = " \u00a0\u202f'\u2019"


def _spelling(decimal: str, grouping: str) -> str:
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:[{grouping}{_SPACES}][0-9]{{3}})+|[0-9]+)"
    return rf"[-+−]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
NUMBER = f"(?:{'|'.join(_SPELLINGS.values())})"


def is_number(cell: Any) -> bool:
    return bool(re.fullmatch(NUMBER, str(cell)))


def is_value(cell: Any) -> bool:
    """Whether a cell could be an entry of a matrix."""
    blank = cell in ("", *UNOBSERVED) if isinstance(cell, str) else pd.isna(cell) is True
    return blank or str(cell).lower() in _TRUTHS or is_number(cell)


def as_text(cells: Any) -> pd.Series:
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return pd.Series(pd.arrays.ArrowStringArray(cells))
    return pd.Series(cells, copy=False).astype("string[pyarrow]").fillna("NA")


def number_share(cells: Any) -> float:
    """The share of the known cells that are numbers."""
    text = as_text(cells)
    known = text[~text.isin(["", *UNOBSERVED])]
    return float(known.str.fullmatch(NUMBER).mean()) if len(known) else 0.0


def read_numbers(cells: Any, options: Options, what: str, remedy: str = "") -> np.ndarray:
    """`cells` as numbers, with NaN for the empty and the unobserved."""
    if pd.api.types.is_numeric_dtype(cells):
        numbers = pd.Series(cells).to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    else:
        text = as_text(cells)
        known = ~text.isin(["", *UNOBSERVED, *options.codes]).to_numpy()
        numbers = np.full(len(text), np.nan)
        numbers[known] = _parse(text[known], options, what, remedy)
    numbers[np.isin(numbers, [float(x) for x in options.codes if _is_code(x)])] = np.nan
    return numbers


def _is_code(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d+(\.\d+)?(e[-+]?\d+)?", text))


def _parse(text: pd.Series, options: Options, what: str, remedy: str) -> np.ndarray:
    words = ~text.str.contains("[0-9]")
    text = text.mask(
        words, text[words].map(lambda x: (_TRUTHS | _INITIALS).get(x.lower(), x)).astype(text.dtype)
    )
    fits = {mark: text.str.fullmatch(spelling) for mark, spelling in _SPELLINGS.items()}
    mark = options.decimal or max(fits, key=lambda x: fits[x].sum())
    if not fits[mark].all():
        cell = text[~fits[mark]].iloc[0]
        raise ValueError(
            f"Expected numbers with one decimal mark in {what}, and found {cell!r}. Correct it; "
            f'or if it means not observed, pass missing_values=["{cell}"].{remedy}'
        )
    if options.decimal is None and all(x.all() for x in fits.values()):
        _refuse_ambiguous(text, options, what)
    text = text.str.replace(f"[{_SPACES}{',' if mark == '.' else '.'}]", "", regex=True)
    text = text.str.replace(",", ".").str.replace("−", "-")
    return text.astype("float64[pyarrow]").to_numpy(dtype=np.float64)


def _refuse_ambiguous(text: pd.Series, options: Options, what: str) -> None:
    """Every mark here has three digits after it, and so may group thousands."""
    marked = text[text.str.contains("[.,]")]
    # A program that pads 1.25 to 1.250 would pad 3 too.
    unevenly_padded = marked.str.endswith("0").any() and len(marked) < len(text)
    if len(marked) and (
        options.separator == ";" or unevenly_padded or marked.str.contains(",").any()
    ):
        raise ValueError(
            f"In {what}, {marked.iloc[0]!r} may have a decimal or a thousands mark. "
            'Pass decimal="." or decimal=",".'
        )


def refuse_mistyped_numbers(values: pd.Series) -> None:
    """Numbers that a bad cell, a unit or a separator has turned into text are no categories."""
    text = as_text(values.drop_duplicates())
    numeric = text.str.fullmatch(rf"[$€£¥]? ?{NUMBER}(?: ?[%€]| \w{{1,5}})?")
    odd = text[~numeric] if not numeric.all() else text[~text.str.fullmatch(r"-?\d+(\.\d+)?")]
    if len(odd) and numeric.sum() > len(text) / 2:
        raise ValueError(
            f"The attribute {values.name!r} looks numeric, but has the cell {odd.iloc[0]!r}. "
            "Correct it; or for a coefficient at each value, make the column a pandas category."
        )
