"""The `bayeslpm` command, and the report that it writes."""

from bayeslpm.cli.commands import main

__all__ = ["main"]
