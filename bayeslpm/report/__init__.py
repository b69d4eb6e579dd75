"""One self-contained page about a fit."""

from bayeslpm.report.page import render, write_report

__all__ = ["render", "write_report"]
