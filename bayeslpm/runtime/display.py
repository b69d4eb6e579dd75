"""Objects as HTML, in a notebook or a page. Every text is escaped."""

from html import escape

import pandas as pd

_COLOURS = {True: "#009e73", False: "#d55e00", None: "#8a949e"}


def html_table(table: pd.DataFrame) -> str:
    return table.to_html(escape=True, na_rep="", border=0, float_format="{:.4g}".format)


def card(
    text: str, table: pd.DataFrame | None = None, good: bool | None = None, code: bool = False
) -> str:
    """The unindented lines of a `repr` as headings over the others, and then a table."""
    font = "font-family: monospace; " * code
    lines = [
        f'<div style="{font}white-space: pre-wrap">{escape(x[2:])}</div>'
        if x.startswith("  ")
        else f'<div style="margin: .3em 0"><b>{escape(x)}</b></div>'
        for x in text.splitlines()
    ]
    lines += [] if table is None or table.empty else [html_table(table)]
    # The classes keep MathJax from reading dollar signs in labels.
    style = f"border-left: 4px solid {_COLOURS[good]}; padding: .1em .8em; overflow-x: auto"
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{"".join(lines)}</div>'
