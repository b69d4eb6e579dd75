"""Turning graphs, matrices, tables and files into a `Network`."""
