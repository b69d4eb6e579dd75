"""Turning what an earlier format saved into what the present one would have saved."""

import json
from typing import Any

import xarray as xr

from bayeslpm.inference.results import as_json


def from_format_1(tree: xr.DataTree) -> None:
    """Its covariates were not centred, and its JSON could hold NaN."""
    description = json.loads(tree["network"].attrs["description"])
    options: dict[str, Any] = dict(description["model"]["dict"])
    for covariate in options["covariates"]["tuple"]:
        (content,) = covariate.values()
        content["center"] = False
    tree["network"].attrs["description"] = json.dumps(description)
    tree.attrs["diagnostics"] = as_json(json.loads(tree.attrs["diagnostics"]))


def from_format_2(tree: xr.DataTree) -> None:
    """The two sides of a bipartite network shared their variances."""
    description = json.loads(tree["network"].attrs["description"])
    description["model"]["dict"].append(["by_side", not tree["network"]["side"].size])
    tree["network"].attrs["description"] = json.dumps(description)


def add_coefficient_parts(tree: xr.DataTree, parts: dict[str, int]) -> None:
    """Format 1 left out the variables behind `coefficient`, which PyMC needs to predict."""
    posterior = tree["posterior"]
    for name, k in parts.items():
        if name not in posterior:
            posterior[name] = posterior["coefficient"].isel(covariate=k, drop=True)
