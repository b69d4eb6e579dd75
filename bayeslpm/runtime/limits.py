"""Stated limits, and the checks that refuse work past them."""

from numbers import Integral

from bayeslpm.runtime.environment import available_memory

MAX_NODES = 50_000_000
MAX_DIM = 64
WORKING_VALUES = 20_000_000  # In an array of draws that is copied a few times: 160 MB.


def require_count(name: str, value: object, low: int = 1, high: int | None = None) -> int:
    """Return `value` if it is a whole number in range, and explain otherwise."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        count = int(value)
        if count >= low and (high is None or count <= high):
            return count
    allowed = f"of at least {low}" if high is None else f"from {low} to {high:,}"
    raise ValueError(f"`{name}` must be a whole number {allowed}; got {value!r}.")


def require_share(name: str, value: float) -> float:
    if not 0 < value < 1:
        raise ValueError(f"`{name}` must lie between 0 and 1; got {value}.")
    return value


def require_memory(n_bytes: float, purpose: str, remedy: str) -> None:
    """Refuse a job before it starts if it cannot fit in the memory left to this process."""
    available = available_memory()
    if n_bytes > available:
        raise MemoryError(
            f"{purpose} needs about {n_bytes / 1e9:,.1f} GB, and {available / 1e9:,.1f} GB "
            f"is available. {remedy}"
        )
