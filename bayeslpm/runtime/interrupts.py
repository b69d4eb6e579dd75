"""Ctrl-C: making it arrive as KeyboardInterrupt, and passing it on to jobs that run elsewhere."""

import _thread
import signal
import sys
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from tempfile import gettempdir
from traceback import walk_stack
from types import FrameType

_SECONDS_BETWEEN_KNOCKS = 0.05
# Python code that LLVM or a compiled function calls. An exception there corrupts their state.
_FRAGILE = ("llvmlite.binding", "numba.core.serialize")


class Stop:
    """A request that jobs stop. A `shared` one reaches other processes on this machine too."""

    def __init__(self, shared: bool = False) -> None:
        self._outer, self._raised = STOP.get(), False
        self._file = Path(gettempdir(), f"bayeslpm-stop-{uuid.uuid4().hex}") if shared else None

    def set(self) -> None:
        self._raised = True
        if self._file:
            with suppress(OSError):
                self._file.touch()

    def is_set(self) -> bool:
        filed = self._file is not None and self._file.exists()
        return self._raised or filed or (self._outer is not None and self._outer.is_set())

    def discard(self) -> None:
        if self._file:
            self._file.unlink(missing_ok=True)


STOP: ContextVar[Stop | None] = ContextVar("stop", default=None)


def stop_requested() -> bool:
    """Whether the job that runs on this thread should return what it has."""
    return (stop := STOP.get()) is not None and stop.is_set()


def checkpoint() -> None:
    """End a job that has nothing to keep, if it was asked to stop."""
    if stop_requested():
        raise KeyboardInterrupt


class _Handler:
    """Raises KeyboardInterrupt where that is safe, and again if something swallows it."""

    def __init__(self) -> None:
        self.knocker: threading.Thread | None = None
        self.heard, self.knocking = threading.Event(), False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        repeated, self.knocking = self.knocking, False
        if self.heard.is_set():
            return
        if self.knocker is None:
            self.knocker = threading.Thread(target=self._knock, daemon=True)
            self.knocker.start()
        modules = (x.f_globals.get("__name__", "") for x, _ in walk_stack(frame))
        if not (any(x.startswith(_FRAGILE) for x in modules) or (repeated and _is_unwinding())):
            raise KeyboardInterrupt

    def _knock(self) -> None:
        while not self.heard.wait(_SECONDS_BETWEEN_KNOCKS):
            self.knocking = True
            _thread.interrupt_main()


def _is_unwinding() -> bool:
    error = sys.exception()
    while not (error is None or isinstance(error, KeyboardInterrupt | GeneratorExit)):
        error = error.__context__
    return error is not None


@contextmanager
def handling_interrupts(handler: "_Handler | Stop") -> Iterator[None]:
    """Take over from Python's own handler. An application's handler stays as it is."""
    previous = signal.getsignal(signal.SIGINT)
    replaceable = previous is signal.default_int_handler or isinstance(previous, _Handler)
    if not replaceable or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, handler if callable(handler) else lambda *_: handler.set())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


@contextmanager
def interruptible() -> Iterator[None]:
    """After Ctrl-C, the work inside ends promptly, and always in KeyboardInterrupt.

    Left alone, compiled code turns that exception into SystemError, and callbacks swallow it.
    """
    handler = _Handler()
    with handling_interrupts(handler):
        try:
            yield
        except Exception:
            if handler.knocker is None:
                raise
        finally:
            handler.heard.set()
            if handler.knocker is not None:
                handler.knocker.join()
    if handler.knocker is not None:
        raise KeyboardInterrupt
