"""Numba functions whose copy on disk only saves time: without it, they compile and go on."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc


class _ForgivingCache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling a damaged file can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # The disk is full, or the damaged file is read-only.
            super().save_overload(sig, data)


def _cached(compiled: Any, function: Callable[..., Any]) -> Any:
    """What `cache=True` does, which offers no way to survive a cache's faults."""
    with suppress(RuntimeError):  # No folder is writable, or PyTensor's cache is switched off.
        compiled._cache = _ForgivingCache(function)
    return compiled


def jit[F: Callable[..., Any]](function: F, **options: Any) -> F:
    """`numba.njit`, releasing the interpreter's lock, and dividing by zero as NumPy does."""
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return _cached(numba.njit(function, **options), function)


def inlined[F: Callable[..., Any]](function: F, **options: Any) -> F:
    """A helper that only compiled code calls. It needs no wrappers, which take time to compile."""
    options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(function, error_model="numpy", forceinline=True, **options)


def reordered[F: Callable[..., Any]](function: F) -> F:
    """An `inlined` helper whose sums may be reordered, so that they vectorise."""
    return inlined(function, fastmath={"reassoc", "contract"})


def c_function(signature: Any, function: Callable[..., Any]) -> Any:
    """`numba.cfunc`, compiled or loaded now."""
    types, options = (signature.args, signature.return_type), {"error_model": "numpy"}
    compiled = _cached(CFunc(function, types, locals={}, options=options), function)
    compiled.compile()
    return compiled
