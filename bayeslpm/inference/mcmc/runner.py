"""Running chains side by side, with their progress and their cost."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from rich.console import Console
from rich.progress import MofNCompleteColumn
from rich.progress import Progress as ProgressBar

from bayeslpm.inference.mcmc.chain import Chain, Progress, Run, Sampler, advance
from bayeslpm.runtime.parallel import run_jobs, update_each


@dataclass
class Runner:
    """It counts the `gradients` that the chains take."""

    sampler: Sampler
    executor: Executor | None = None
    progressbar: bool = False
    gradients: int = 0

    def run(self, run: Run, chains: list[Chain]) -> None:
        """Advance `chains` in place, so that the caller has them whenever this is interrupted."""
        task = "Warming up" if run.target_accept else f"Sampling {len(chains)} chains"
        task += f" on {len(run.rungs)} rungs" * (len(run.rungs) > 1)
        chains[:] = [Chain(x.replicas, x.rng) for x in chains]
        with self._watching(task, len(chains) * run.draws, bool(run.target_accept)) as progress:
            update_each(partial(advance, self.sampler, run, progress), chains, self.executor)
        self.gradients += sum(x.gradients for x in chains)

    def map[T, R](self, task: str, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        with self._watching(task, None, transient=True):
            return run_jobs(function, items, self.executor, threads=True)

    @contextmanager
    def _watching(self, name: str, total: int | None, transient: bool) -> Iterator[Progress]:
        if not self.progressbar or self.executor is not None:
            yield None
            return
        columns = *ProgressBar.get_default_columns(), MofNCompleteColumn()
        # A notebook would keep an empty output for each bar that vanishes.
        console = Console(stderr=True)
        with ProgressBar(
            *columns, console=console, transient=transient, disable=transient and console.is_jupyter
        ) as bar:
            yield partial(bar.advance, bar.add_task(name, total=total))
