"""Saving fits and tables. Nothing is pickled, and loading never runs code."""

from bayeslpm.storage.files import replacing, write_table
from bayeslpm.storage.netcdf import load, save

__all__ = ["load", "replacing", "save", "write_table"]
