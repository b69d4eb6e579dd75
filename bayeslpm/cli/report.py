"""One self-contained HTML page about a fit."""

import base64
import io
from typing import Any

import jinja2
import matplotlib.pyplot as plt
import numpy as np

from bayeslpm import __version__, plots
from bayeslpm.checks import PredictiveCheck
from bayeslpm.fit import Fit

_MOST_NODES_LISTED = 200
_PAGES = jinja2.Environment(loader=jinja2.PackageLoader("bayeslpm.cli", "."), autoescape=True)


def render(fit: Fit, check: PredictiveCheck, title: str, color: str | None = None) -> str:
    """The model, the verdicts, figures and tables. It loads nothing from elsewhere."""
    figures = {"check": _image(plots.predictive_check(check))}
    if fit.model.dim:
        figures["positions"] = _image(plots.positions(fit, color=color))
        figures["link"] = _image(plots.link(fit))
        figures |= {} if fit.is_point_estimate else {"chains": _image(plots.chains(fit))}
    nodes = fit.nodes.sort_values("degree", ascending=False, kind="stable")
    tables = {
        "summary": fit.summary(),
        "check": check.summary(),
        "nodes": nodes.head(_MOST_NODES_LISTED),
    }
    options: dict[str, Any] = {
        "na_rep": "",
        "border": 0,
        "index_names": False,
        "float_format": "{:.4g}".format,
    }
    return _PAGES.get_template("report.html").render(
        title=title,
        fit=fit,
        check=check,
        flagged={
            name: check.verdict(name) for name in check.observed if check.verdict(name) != "ok"
        },
        figures=figures,
        tables={name: table.to_html(escape=True, **options) for name, table in tables.items()},
        listed=len(tables["nodes"]),
        version=__version__,
    )


def _image(axes: Any) -> str:
    figure, buffer = np.ravel(axes)[0].figure, io.BytesIO()
    figure.savefig(buffer, format="png", dpi=120, bbox_inches="tight")
    plt.close(figure)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
