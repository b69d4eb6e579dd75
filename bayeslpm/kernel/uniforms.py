"""Uniform draws in compiled code, from a NumPy generator's own C interface."""

import ctypes
from typing import NamedTuple

import numpy as np

from bayeslpm.kernel.pointers import call
from bayeslpm.runtime.compiling import inlined


class Stream(NamedTuple):
    """Numba takes longer to unpack a generator than a small network takes to make a draw."""

    function: int
    state: int


def stream_of(rng: np.random.Generator) -> Stream:
    """The caller keeps `rng` alive, and on one thread."""
    interface = rng.bit_generator.ctypes
    address = ctypes.cast(interface.next_double, ctypes.c_void_p).value
    return Stream(address or 0, interface.state_address)


@inlined
def uniform(stream: Stream) -> float:
    return call(0.0, stream.function, (stream.state,))
