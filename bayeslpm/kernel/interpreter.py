"""The compiled interpreter of a `Tape`, behind the C signature that samplers call.

An instruction is: its code, an address, the first register of the target and of three operands,
and then for each of three nested loops its length and those four strides.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import carray, types

from bayeslpm.kernel.pointers import call, pointer
from bayeslpm.runtime.compiling import c_function, inlined

COPY, ADD, MULTIPLY, DIVIDE, SWITCH, CALL, PAIRS, ADD_PRODUCT = range(8)
# Size, point, gradient, value, data. Zero is success, and 4 a bad point.
C_SIGNATURE = types.int64(types.uint64, *[types.CPointer(types.float64)] * 3, types.voidptr)


@inlined
def _loop(
    x: np.ndarray, code: int, address: int, n: int, at: tuple[int, ...], steps: tuple[int, ...]
) -> None:
    out, a, b, c = at
    u = np.uint64
    if (
        steps[0] == steps[1] == 1 and steps[2] <= 1 and steps[2] >= 0 and code <= MULTIPLY
    ):  # These vectorise.
        scalar = x[b]
        for k in range(u(n)):
            other = x[u(b) + k] if steps[2] else scalar
            first = x[u(a) + k]
            x[u(out) + k] = (
                first if code == COPY else first + other if code == ADD else first * other
            )
        return
    if code == ADD_PRODUCT and steps[0] == steps[1] == 1 and steps[2] == 0:
        scalar = x[b]
        for k in range(u(n)):
            x[u(out) + k] += x[u(a) + k] * scalar
        return
    if code == ADD and steps[0] == steps[1] == 0 and out == a:  # Four sums run side by side.
        s0 = s1 = s2 = s3 = 0.0
        for _ in range(n // 4):
            s0, s1 = s0 + x[u(b)], s1 + x[u(b + steps[2])]
            s2, s3 = s2 + x[u(b + 2 * steps[2])], s3 + x[u(b + 3 * steps[2])]
            b += 4 * steps[2]
        x[out] += (s0 + s1) + (s2 + s3)
        n %= 4
    for _ in range(n):
        first, second = x[u(a)], x[u(b)]
        if code == ADD:
            first += second
        elif code == MULTIPLY:
            first *= second
        elif code == DIVIDE:
            first /= second
        elif code == SWITCH:
            first = second if first else x[u(c)]
        elif code == ADD_PRODUCT:
            first = x[u(out)] + first * second
        elif code == CALL:
            first = call(0.0, address, (first, second, x[u(c)]))
        x[u(out)] = first
        out, a, b, c = out + steps[0], a + steps[1], b + steps[2], c + steps[3]


def _evaluate(size: int, point: Any, gradient: Any, value: Any, data: Any) -> int:
    """`data` is an address table: instructions, constants, settings, and then each kernel's job.

    The settings are the number of registers, the address of `chunk_function`, the registers of the
    value and of the gradient, and the gradient's length. The point is in the first registers.
    """
    table = carray(data, (3, 4), np.int64)
    instructions = carray(pointer(table[0, 0]), (table[0, 1], table[0, 2]), np.int64)
    constants = carray(pointer(table[1, 0]), table[1, 1], np.float64)
    settings, zero = carray(pointer(table[2, 0]), table[2, 1], np.int64), len(constants)
    x = np.empty(zero + settings[0])
    for k in range(zero):
        x[k] = constants[k]
    for k in range(np.int64(size)):
        x[zero + k] = point[k]
    for row in range(len(instructions)):
        s = carray(pointer(table[0, 0] + row * table[0, 2] * 8), 21, np.int64)
        if s[0] == PAIRS:
            job, origin = settings[5 + 2 * s[1]], x.ctypes.data + 8 * zero
            arrays = origin + 8 * s[2], origin + 8 * s[3], origin + 8 * s[4], origin + 8 * s[5]
            for chunk in range(settings[6 + 2 * s[1]]):
                call(
                    0,
                    settings[1],
                    (job, chunk, s[6], s[7], s[8], arrays[0], arrays[1], arrays[2], arrays[3]),
                )
            continue
        for i in range(s[6]):
            for j in range(s[11]):
                at = (
                    zero + s[2] + i * s[7] + j * s[12],
                    zero + s[3] + i * s[8] + j * s[13],
                    zero + s[4] + i * s[9] + j * s[14],
                    zero + s[5] + i * s[10] + j * s[15],
                )
                _loop(x, s[0], s[1], s[16], at, (s[17], s[18], s[19], s[20]))
    value[0] = x[zero + settings[2]]
    finite = np.isfinite(value[0])
    for k in range(settings[4]):
        gradient[k] = x[zero + settings[3] + k]
        finite &= np.isfinite(gradient[k])
    return 0 if finite else 4


@cache
def interpreter() -> Any:
    return c_function(C_SIGNATURE, _evaluate)
