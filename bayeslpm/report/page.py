"""The report's page: findings, the map, figures and tables."""

import base64
import io
import warnings
from collections.abc import Hashable
from os import PathLike
from typing import Any

import jinja2
import matplotlib.pyplot as plt
import numpy as np

from bayeslpm import __version__, plots
from bayeslpm.checks import PredictiveCheck, posterior_predictive_check
from bayeslpm.fit import ConvergenceWarning, Fit
from bayeslpm.report.explorer import explorer
from bayeslpm.report.findings import findings
from bayeslpm.runtime.display import html_table
from bayeslpm.runtime.parallel import Seed
from bayeslpm.storage import replacing

_MOST_ROWS = 200
_PAGES = jinja2.Environment(loader=jinja2.PackageLoader("bayeslpm.report", "."), autoescape=True)
_PAGES.policies["json.dumps_kwargs"] = {}  # Sorted keys would use a Bokeh model before it is made.


def write_report(
    fit: Fit,
    path: str | PathLike[str],
    *,
    check: PredictiveCheck | None = None,
    title: str = "Latent position model",
    color: Hashable = None,
    random_seed: Seed = None,
) -> None:
    """Write one HTML file that needs no network: the findings, a map to explore, and the checks.

    Without a `check`, one is made. `color` is as in `plots.positions`.

    >>> lpm.write_report(lpm.Model(nx.karate_club_graph()).find_map(), "karate.html", color="club")
    """
    check = check or posterior_predictive_check(fit, progressbar=False, random_seed=random_seed)
    text = render(fit, check, title, color)
    with replacing(path) as temporary:
        temporary.write_text(text, "utf-8")


def render(fit: Fit, check: PredictiveCheck, title: str, color: Hashable = None) -> str:
    figures = {"check": _image(plots.predictive_check(check))}
    if fit.model.likelihood.regression.free:
        with warnings.catch_warnings(
            action="ignore", category=ConvergenceWarning
        ):  # The page says so.
            figures["coefficients"] = _image(plots.coefficients(fit))
    if fit.model.dim:
        figures["positions"] = _image(plots.positions(fit, color=color))
        figures["link"] = _image(plots.link(fit))
        if not (fit.converged or fit.is_point_estimate):
            figures["chains"] = _image(plots.chains(fit))
    nodes = fit.nodes.sort_values("degree", ascending=False, kind="stable")
    tables = {"summary": fit.summary(), "check": check.summary(), "nodes": nodes.head(_MOST_ROWS)}
    return _PAGES.get_template("page.html").render(
        title=title,
        fit=fit,
        findings=findings(fit, check),
        explorer=explorer(fit, color) if fit.model.dim else None,
        figures=figures,
        tables={
            name: html_table(x.rename_axis([None] * x.index.nlevels)) for name, x in tables.items()
        },
        listed=len(tables["nodes"]),
        rows=len(nodes),
        version=__version__,
    )


def _image(axes: Any) -> str:
    figure, buffer = np.ravel(axes)[0].figure, io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, bbox_inches="tight")
    plt.close(figure)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
