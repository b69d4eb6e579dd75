"""Running independent jobs on threads or on an executor, with results that depend on neither."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context

import numpy as np
from threadpoolctl import threadpool_limits

from bayeslpm.limits import require_count

type Seed = int | np.random.Generator | np.random.SeedSequence | None

_CORES: ContextVar[int | None] = ContextVar("cores", default=None)


def cores_allowed() -> int:
    """The cores that the current job may use."""
    affinity = getattr(os, "sched_getaffinity", None)
    return _CORES.get() or (len(affinity(0)) if affinity else os.cpu_count() or 1)


@contextmanager
def using_cores(cores: int | None) -> Iterator[None]:
    """Limit the work inside to `cores`. BLAS gets one, as its rounding varies with its threads."""
    token = _CORES.set(cores_allowed() if cores is None else require_count("cores", cores))
    try:
        with threadpool_limits(1):
            yield
    finally:
        _CORES.reset(token)


def thread_map[T, R](
    function: Callable[[T], R], items: Iterable[T], stop: threading.Event | None = None
) -> Iterator[R]:
    """`map` on threads. Cores that the items leave over are shared out among them."""
    items, cores = list(items), cores_allowed()
    workers = min(cores, len(items))
    if workers <= 1 and stop is None:
        yield from map(function, items)
        return
    context = copy_context()
    context.run(_CORES.set, cores // workers)
    with ThreadPoolExecutor(workers) as pool:
        try:
            futures = [pool.submit(context.copy().run, function, item) for item in items][::-1]
            while futures:
                # Waiting in short spells lets Ctrl-C through on every platform.
                if wait(futures[-1:], timeout=0.1).done:
                    yield futures.pop().result()
        finally:
            if stop is not None:
                stop.set()
            pool.shutdown(cancel_futures=True)


def _remotely[T, R](function: Callable[[T], R], item: T) -> R:
    with using_cores(1):
        return function(item)


def run_jobs[T, R](
    function: Callable[[T], R],
    items: Iterable[T],
    executor: Executor | None,
    stop: threading.Event | None = None,
    threads: bool = False,
) -> list[R]:
    """Apply a picklable function to each item: on the executor if given, and otherwise here.

    Local jobs run side by side with `threads`, or if they watch `stop`, which an interrupt sets.
    """
    if executor is not None:
        futures = [executor.submit(_remotely, function, item) for item in items]
        return [future.result() for future in futures]
    return list(thread_map(function, items, stop) if threads or stop else map(function, items))
