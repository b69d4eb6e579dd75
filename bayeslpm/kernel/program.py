"""A graph's value and gradient as a C function: a recorded tape, and the data that it runs on."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from contextvars import copy_context
from typing import Any, NamedTuple

import numpy as np
from pytensor.graph import Apply, Variable

from bayeslpm.kernel.interpreter import interpreter
from bayeslpm.kernel.loops import Kernel, PairTable, add_chunks, chunk_function, describe
from bayeslpm.kernel.pointers import address_table
from bayeslpm.kernel.tape import Tape, Value
from bayeslpm.runtime.parallel import cores_allowed

C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)
_ALL_CHUNKS = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 9)
# Past this many chunks, calling back into Python is cheap beside the kernel's time.
_MOST_CHUNKS_ON_ONE_THREAD = 4


class CDensity(NamedTuple):
    """Call `function` by `C_SIGNATURE`, with `data` last. The addresses live as long as this."""

    function: int
    data: int
    owned: Any
    errors: list[Exception]
    """What Python code raised behind the function, whose caller saw only a bad point."""

    def raise_errors(self) -> None:
        if self.errors:
            raise self.errors.pop()

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        result = np.empty(len(point) + 1)
        start = result.ctypes.data
        failed = self.owned[0](len(point), point.ctypes.data, start + 8, start, self.data)
        self.raise_errors()
        return (-np.inf, np.zeros(len(point))) if failed else (result[0], result[1:])


def from_python(function: Callable[[np.ndarray], tuple[float, np.ndarray]]) -> CDensity:
    context, errors = copy_context(), list[Exception]()  # The context holds this job's cores.

    def view(address: int, length: int) -> np.ndarray:
        return np.frombuffer((ctypes.c_double * length).from_address(address))

    @C_FUNCTION
    def callback(size: int, point: int, gradient: int, value: int, _: int) -> int:
        try:
            results = context.copy().run(function, view(point, size))
        except Exception as error:
            errors.append(error)
            return 4
        view(value, 1)[0], view(gradient, size)[:] = results
        return 0 if np.isfinite(view(value, 1)[0]) else 4

    return CDensity(ctypes.cast(callback, ctypes.c_void_p).value or 0, 0, [callback], errors)


class Program:
    """`outputs` are a value and a vector, such as its gradient, at `point`.

    `given` inputs are recorded as they are, and `settings` are scalars that each binding sets.
    `job_of` numbers the nodes that are sums over pairs, and gives None for others.
    """

    def __init__(
        self,
        point: Variable,
        size: int,
        outputs: Sequence[Variable],
        given: Mapping[Variable, np.ndarray],
        settings: Sequence[Variable],
        job_of: Callable[[Apply], int | None],
    ) -> None:
        tape = Tape()

        def sum_pairs(node: Apply, inputs: list[Value]) -> list[Value] | None:
            return None if (job := job_of(node)) is None else tape.sum_pairs(job, *inputs[:2])

        known: dict[Variable, Value] = {**given, point: tape.allocate((size,))}
        known |= {x: tape.load(np.array(np.nan)) for x in settings}
        value, vector = map(tape.copy, tape.record(outputs, known, sum_pairs))
        results = value.start, vector.start, *vector.shape
        self._instructions = np.array(tape.instructions, dtype=np.int64)
        self._constants, self._sizes = np.array(tape.constants[::-1]), [tape.size, *results]
        self._n_settings = len(settings)

    def bind(
        self, settings: Sequence[float], jobs: Sequence[tuple[Kernel, PairTable]], threads: bool
    ) -> CDensity:
        constants = self._constants.copy()
        constants[len(constants) - self._n_settings :] = settings[::-1]
        described, errors = [describe(*job) for job in jobs], list[Exception]()
        counts, add = [len(table.chunks) - 2 for _, table in jobs], chunk_function().ctypes
        if threads and cores_allowed() > 1 and max(counts, default=0) > _MOST_CHUNKS_ON_ONE_THREAD:
            add, counts = (
                _on_threads(
                    {x.ctypes.data: n for x, n in zip(described, counts, strict=True)}, errors
                ),
                [1] * len(jobs),
            )
        size, *results = self._sizes
        numbers = [size, ctypes.cast(add, ctypes.c_void_p).value, *results]
        numbers += [
            x
            for job, count in zip(described, counts, strict=True)
            for x in (job.ctypes.data, count)
        ]
        arrays = [self._instructions, constants, np.array(numbers, dtype=np.int64)]
        table, address = address_table(arrays), interpreter().address
        return CDensity(
            address,
            table.ctypes.data,
            [C_FUNCTION(address), table, arrays, described, jobs, add],
            errors,
        )


def _on_threads(counts: dict[int, int], errors: list[Exception]) -> Any:
    """Stands in for `chunk_function`, and adds up all of a job's chunks in one call."""
    context = copy_context()

    @_ALL_CHUNKS
    def callback(job: int, _: int, n: int, width: int, length: int, *arrays: int) -> int:
        sums, by_node = (
            np.ctypeslib.as_array(ctypes.cast(x, ctypes.POINTER(ctypes.c_double)), shape)
            for x, shape in zip(arrays[2:], [(1 + length,), (n, width)], strict=True)
        )
        try:
            context.copy().run(add_chunks, job, counts[job], arrays[0], arrays[1], sums, by_node)
        except Exception as error:
            errors.append(error)
            sums[0] = np.nan
        return 0

    return callback
