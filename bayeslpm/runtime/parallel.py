"""Running independent jobs on threads or on an executor, with results that depend on neither."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ContextDecorator, ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from bayeslpm.runtime.environment import available_cores
from bayeslpm.runtime.interrupts import STOP, Stop, handling_interrupts
from bayeslpm.runtime.limits import require_count

type Seed = int | np.random.Generator | np.random.SeedSequence | None

_CORES: ContextVar[int | None] = ContextVar("cores", default=None)
# A worker on another machine never hears a `Stop`, so the wait for its work must end.
_SECONDS_TO_HAND_IN = 5


class ProcessSetting(ContextDecorator):
    """A process-wide setting that holds from the first thread's entry to the last one's exit."""

    def __init__(self, change: Callable[[], AbstractContextManager[Any]]) -> None:
        self._change, self._lock, self._undo, self._users = change, threading.Lock(), ExitStack(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._undo.enter_context(self._change())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


@contextmanager
def _limit_shared_blas() -> Iterator[None]:
    """threadpoolctl lets only the thread that set a limit lift it, so one thread does both."""
    with ThreadPoolExecutor(1) as keeper:
        limits = keeper.submit(threadpool_limits, 1).result()
        try:
            yield
        finally:
            keeper.submit(limits.restore_original_limits).result()


_shared_blas_limit = ProcessSetting(_limit_shared_blas)


def cores_allowed() -> int:
    """The cores that the current job may use."""
    return _CORES.get() or available_cores()


@contextmanager
def using_cores(cores: int | None) -> Iterator[None]:
    """Limit the work inside to `cores`. BLAS gets one, as its rounding varies with its threads."""
    token = _CORES.set(cores_allowed() if cores is None else require_count("cores", cores))
    try:
        # OpenBLAS has one limit for the process; other libraries have one for each thread.
        with _shared_blas_limit, threadpool_limits(1):
            yield
    finally:
        _CORES.reset(token)


def _remotely[T, R](function: Callable[[T], R], stop: Stop, item: T) -> R:
    token = STOP.set(stop)
    try:
        # A terminal sends Ctrl-C to worker processes too.
        with using_cores(1), handling_interrupts(stop):
            return function(item)
    finally:
        STOP.reset(token)


@contextmanager
def _submitted[T, R](
    function: Callable[[T], R], items: list[T], executor: Executor | None
) -> Iterator[tuple[list[Future[R]], Stop]]:
    """A future for each item. Jobs that are left over at the exit are told to stop."""
    stop, futures = Stop(shared=executor is not None), list[Future[R]]()
    with ExitStack() as cleanup:
        if executor is None:
            context, workers = copy_context(), min(cores_allowed(), len(items))
            context.run(_CORES.set, cores_allowed() // workers)
            context.run(STOP.set, stop)
            pool = ThreadPoolExecutor(workers)
            cleanup.callback(pool.shutdown, wait=False)
            jobs = (pool.submit(context.copy().run, function, item) for item in items)
        else:
            jobs = (executor.submit(_remotely, function, stop, item) for item in items)
        try:
            futures.extend(jobs)
            yield futures, stop
        finally:
            if unfinished := [future for future in futures if not future.done()]:
                stop.set()
            else:
                stop.discard()
            for future in unfinished:
                future.cancel()


def _result[R](future: Future[R]) -> R:
    while not wait([future], timeout=0.1).done:  # Short spells let Ctrl-C through everywhere.
        pass
    return future.result()


def _results[T, R](
    function: Callable[[T], R], items: list[T], executor: Executor | None
) -> Iterator[R]:
    with _submitted(function, items, executor) as (futures, _):
        while futures:
            result = _result(futures[0])
            del futures[0]
            yield result


def thread_map[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` on threads. Cores that the items leave over are shared out among them."""
    items = list(items)
    if min(cores_allowed(), len(items)) <= 1:
        return map(function, items)
    return _results(function, items, None)


def run_jobs[T, R](
    function: Callable[[T], R], items: Iterable[T], executor: Executor | None, threads: bool = False
) -> list[R]:
    return list(each_job(function, items, executor, threads))


def each_job[T, R](
    function: Callable[[T], R], items: Iterable[T], executor: Executor | None, threads: bool = False
) -> Iterator[R]:
    """Apply a picklable function to each item: on the executor if given, and otherwise here."""
    if executor is not None:
        return _results(function, list(items), executor)
    return thread_map(function, items) if threads else map(function, items)


def update_each[T](function: Callable[[T], T], items: list[T], executor: Executor | None) -> None:
    """Replace each item by `function` of it, side by side.

    After Ctrl-C, the jobs are asked to stop, and what they hand in still replaces their items.
    """
    with _submitted(function, items, executor) as (futures, stop):
        try:
            for future in futures:
                _result(future)
            if stop.is_set():  # Only a worker heard it.
                raise KeyboardInterrupt
        except KeyboardInterrupt:
            stop.set()
            wait(futures, timeout=None if executor is None else _SECONDS_TO_HAND_IN)
            raise
        finally:
            for k, future in enumerate(futures):
                if future.done() and not future.cancelled() and future.exception() is None:
                    items[k] = future.result()
