"""A table of odds by squared distance, indexed by that number's leading bits."""

import numpy as np

from bayeslpm.runtime.compiling import inlined

_SHIFT = 47  # Leaves 32 steps to each doubling.


def squared_distances() -> np.ndarray:
    """The least one of each step."""
    return (np.arange(2047 << (52 - _SHIFT), dtype=np.int64) << _SHIFT).view(np.float64)


@inlined
def step_of(squared: float) -> int:
    return np.uint64(np.float64(squared).view(np.uint64) >> np.uint64(_SHIFT))  # type: ignore
