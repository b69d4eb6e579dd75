"""Running chains side by side, with their progress and their cost."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

from rich.progress import Progress as ProgressBar

from bayeslpm.inference.mcmc.chain import Chain, Progress, Run, Sampler, advance
from bayeslpm.runtime.parallel import run_jobs, update_each


@dataclass
class Runner:
    """It counts the `gradients` that the chains take."""

    sampler: Sampler
    executor: Executor | None = None
    bar: ProgressBar | None = None
    gradients: int = 0

    def run(self, run: Run, chains: list[Chain]) -> None:
        """Advance `chains` in place, so that the caller has them whenever this is interrupted."""
        task = "Warming up" if run.target_accept else f"Sampling {len(chains)} chains"
        task += f" on {len(run.rungs)} rungs" * (len(run.rungs) > 1)
        chains[:] = [x.afresh() for x in chains]
        progress = self._show(task, len(chains) * run.draws)
        update_each(partial(advance, self.sampler, run, progress), chains, self.executor)
        self.gradients += sum(x.gradients for x in chains)
        if self.bar:
            self.bar.update(*self.bar.task_ids, completed=len(chains) * run.draws)

    def map[T, R](self, task: str, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        self._show(task, 1)
        return run_jobs(function, items, self.executor, threads=True)

    def _show(self, task: str, total: int) -> Progress:
        """An executor's workers cannot reach the bar, so it then shows the task alone."""
        if self.bar is None:
            return None
        (line,) = self.bar.task_ids or [self.bar.add_task(task)]
        self.bar.reset(line, total=total, description=task)
        return None if self.executor else partial(self.bar.advance, line)
