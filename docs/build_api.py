"""Build the API reference from the docstrings, into build/api."""

from pathlib import Path

import pdoc

import bayeslpm as lpm

pdoc.render.configure(docformat="numpy")
modules = [name for name in lpm.__all__ if isinstance(getattr(lpm, name), type(lpm))]
pdoc.pdoc("bayeslpm", *(f"bayeslpm.{name}" for name in modules), output_directory=Path("build/api"))
