"""Writing files so that a failure loses nothing, and text stays text."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` only once it is complete."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder {Path(path).parent} does not exist; create it first.")
    temporary = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            temporary.chmod(target.stat().st_mode)
        temporary.replace(target)
    except OSError as error:
        message = (
            f"Could not write {path}: {error.strerror or error}. Any earlier file is unchanged."
        )
        raise (OSError(error.errno, message) if error.errno else OSError(message)) from None
    finally:
        temporary.unlink(missing_ok=True)


def _as_text(label: Any) -> str:
    """A leading apostrophe keeps a spreadsheet from reading a label as a formula."""
    text = str(label)
    risky = text.lstrip(" ").startswith(tuple("=+-@\t\r")) and not _NUMBER.fullmatch(text)
    return f"'{text}" if risky else text


def write_table(table: pd.DataFrame, path: str | PathLike[str]) -> None:
    levels = map(table.index.get_level_values, range(table.index.nlevels))
    labels = pd.MultiIndex.from_arrays(
        [list(map(_as_text, x)) for x in levels], names=table.index.names
    )
    with replacing(path) as temporary:
        table.set_axis(labels).to_csv(temporary, encoding="utf-8")
