"""A fit in brief: a table of the variables that are not by node, and what was approximated."""

from itertools import product
from typing import Any

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr

from bayeslpm.inference.optimise.search import TUNED
from bayeslpm.runtime.limits import require_share

# ArviZ's usual decimals, and the digits that a small sd keeps.
_DEFAULT_DECIMALS, _DIGITS_OF_SD = 3, 2


def interval(draws: np.ndarray, ci_prob: float) -> dict[str, Any]:
    """The mean over the first axis, and the ends of the central interval."""
    tail = (1 - require_share("ci_prob", ci_prob)) / 2
    lower, upper = np.quantile(draws, [tail, 1 - tail], axis=0)
    return {"mean": draws.mean(axis=0), "lower": lower, "upper": upper}


def describe_fit(report: dict[str, Any]) -> list[str]:
    """A sentence for each way in which the result is not the exact posterior or its mode."""
    lines = []
    if report.get("approximate"):
        lines.append(
            "Pairs without ties were sampled, which moves a coordinate by about "
            f"{report['position_error']:.2g}."
        )
    if report.get("scales") == TUNED:
        lines.append("The variances were tuned to predict ties, and are not estimates.")
    if report["method"] == "langevin" and "bias" not in report:
        lines.append("The draws are approximate, and too few to measure their bias.")
    elif report["method"] == "langevin":
        spread, error = (100 * (x or 0) for x in report["spread_bias"])
        sizes = [f"{abs(spread):.1f} ± {error:.1f}% in the distances' sds"]
        if report["bias"]:
            name, (gap, error) = max(report["bias"].items(), key=lambda x: abs(x[1][0]))
            sizes.append(f"at most {abs(gap):.2f} ± {error or 0:.2f} sds in a parameter ({name})")
        lines.append(f"The draws are approximate. Their bias is about {', and '.join(sizes)}.")
    return lines


def summarise(
    idata: xr.DataTree, names: list[str], is_point: bool, options: dict[str, Any]
) -> pd.DataFrame:
    """ArviZ's summary with its `options`, or a point estimate's values."""
    if names and not is_point:
        with np.errstate(invalid="ignore"):  # A fixed coefficient has no R-hat.
            table = arviz_stats.summary(idata, **{"var_names": names, "round_to": "none"} | options)
        rounded = "round_to" in options or options.get("fmt", "wide") != "wide"
        return table if rounded else _rounded(table)
    estimates: dict[str, float] = {}
    for name in names:
        x = idata["posterior"][name][0, 0]
        entries = product(*(map(str, x[dim].values) for dim in x.dims))
        rows = [f"{name}[{', '.join(entry)}]" if entry else name for entry in entries]
        estimates |= dict(zip(rows, x.values.ravel(), strict=True))
    return pd.DataFrame({"estimate": estimates}, dtype=float)


def _rounded(table: pd.DataFrame) -> pd.DataFrame:
    """A small parameter keeps its digits, in the columns that are on its scale."""
    unitless = table.columns.str.match("ess|r_hat")
    size = table["sd"] if "sd" in table else table.loc[:, ~unitless].abs().min(axis=1)
    digits = _DIGITS_OF_SD - np.ceil(np.log10(size.where(size > 0, 1)))
    decimals = np.where(unitless, _DEFAULT_DECIMALS, digits.clip(_DEFAULT_DECIMALS).values[:, None])
    return (table * 10.0**decimals).round() / 10.0**decimals
