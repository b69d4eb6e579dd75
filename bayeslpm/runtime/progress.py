"""Progress bars, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress


def progress_bar(transient: bool = False) -> Progress:
    """A `transient` bar leaves nothing behind, and so shows only where it can be redrawn."""
    columns, console = (*Progress.get_default_columns(), MofNCompleteColumn()), Console(stderr=True)
    hidden = transient and not (console.is_terminal or console.is_jupyter)
    return Progress(*columns, console=console, transient=transient, disable=hidden)


@contextmanager
def counting(task: str, total: int, shown: bool) -> Iterator[Callable[[int], None]]:
    """Gives a function that adds to the work done."""
    if not shown:
        yield lambda _: None
        return
    with progress_bar(transient=True) as bar:
        line = bar.add_task(task, total=total)
        yield lambda done: bar.advance(line, done)
