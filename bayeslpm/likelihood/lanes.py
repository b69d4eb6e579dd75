"""Arithmetic on a SIMD vector of doubles, written out as LLVM instructions.

LLVM does not vectorise calls to the C library's exp and log, so they are polynomials here,
accurate to a few units in the last place. A `quick` exponential has 13 digits.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from llvmlite import ir
from numba.core.cgutils import get_or_insert_function
from numba.core.registry import cpu_target
from numpy.polynomial import Chebyshev, Polynomial

# Numba's cache key holds the features of the processor that it compiles for, which need not be
# this one. The width follows those, so that all code under one key agrees on it.
WIDTH = 8 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[-1] else 4
DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
# Adding this to a small number leaves its nearest integer, plus the exponent bias, in the low bits.
_ROUNDER = 1.5 * 2.0**52 + 1023


def _economise(taylor: list[float], low: float, high: float, degree: int) -> list[float]:
    """A shorter polynomial that matches a Taylor series on [low, high]."""
    series = Polynomial(taylor).convert(domain=[low, high], kind=Chebyshev)
    return list(series.cutdeg(degree).convert(kind=Polynomial).coef)


# (exp(r) - 1 - r) / r²
_EXP_TAIL = _economise([1 / math.factorial(k + 2) for k in range(18)], -0.347, 0.347, 9)
_QUICK_EXP_TAIL = _economise(_EXP_TAIL, -0.347, 0.347, 7)
_ATANH_OVER_X = _economise([2 / (2 * k + 1) for k in range(16)], 0, 0.0295, 7)

type Operand = Lanes | float


@dataclass(frozen=True)
class Lanes:
    """A vector value. Each operator appends an instruction and returns its result."""

    builder: ir.IRBuilder
    value: ir.Value

    def lift(self, x: Operand) -> Lanes:
        if isinstance(x, Lanes):
            return x
        constant = Lanes(self.builder, DOUBLES([float(x)] * WIDTH))
        # Just-in-time code takes two instructions to fetch a constant, on every turn of a loop.
        # Behind a fence it is fetched once. LLVM must still see those that it can simplify.
        return constant if abs(x) in (0, 0.5, 1, 2) else constant.call("arithmetic.fence")

    def _arithmetic(self, instruction: str, other: Operand) -> Lanes:
        emit = getattr(self.builder, instruction)
        return Lanes(self.builder, emit(self.value, self.lift(other).value, flags=["contract"]))

    def __add__(self, other: Operand) -> Lanes:
        return self._arithmetic("fadd", other)

    def __sub__(self, other: Operand) -> Lanes:
        return self._arithmetic("fsub", other)

    def __mul__(self, other: Operand) -> Lanes:
        return self._arithmetic("fmul", other)

    def __truediv__(self, other: Operand) -> Lanes:
        return self._arithmetic("fdiv", other)

    def __neg__(self) -> Lanes:
        return Lanes(self.builder, self.builder.fneg(self.value))

    def reciprocal(self) -> Lanes:
        return self.lift(1) / self

    def call(self, intrinsic: str) -> Lanes:
        kind = ir.FunctionType(DOUBLES, [DOUBLES])
        function = get_or_insert_function(
            self.builder.module, kind, f"llvm.{intrinsic}.v{WIDTH}f64"
        )
        return Lanes(self.builder, self.builder.call(function, [self.value]))

    def choose(self, relation: str, other: Operand, yes: Operand, no: Operand) -> Lanes:
        """`yes` where `self <relation> other`, and `no` elsewhere."""
        compare = self.builder.fcmp_unordered if relation == "!=" else self.builder.fcmp_ordered
        holds = compare(relation, self.value, self.lift(other).value)
        return Lanes(
            self.builder, self.builder.select(holds, self.lift(yes).value, self.lift(no).value)
        )

    def maximum(self, other: Operand) -> Lanes:
        return self.choose("<", other, other, self)

    def minimum(self, other: Operand) -> Lanes:
        return self.choose(">", other, other, self)

    def bitwise(self, *steps: tuple[str, int]) -> Lanes:
        """Apply integer instructions to the bit pattern."""
        bits = self.builder.bitcast(self.value, INTEGERS)
        for instruction, operand in steps:
            bits = getattr(self.builder, instruction)(bits, INTEGERS([operand] * WIDTH))
        return Lanes(self.builder, self.builder.bitcast(bits, DOUBLES))

    def total(self) -> ir.Value:
        terms = [self.builder.extract_element(self.value, _lane(k)) for k in range(WIDTH)]
        while (half := len(terms) // 2) > 0:
            terms = [self.builder.fadd(terms[k], terms[k + half]) for k in range(half)]
        return terms[0]


def _lane(k: int) -> ir.Constant:
    return ir.IntType(32)(k)


def broadcast(builder: ir.IRBuilder, scalar: ir.Value) -> Lanes:
    first = builder.insert_element(DOUBLES(ir.Undefined), scalar, _lane(0))
    everywhere = ir.VectorType(ir.IntType(32), WIDTH)([0] * WIDTH)
    return Lanes(builder, builder.shuffle_vector(first, first, everywhere))


def lane_by_lane(function: Callable[[list[ir.Value]], ir.Value], inputs: Sequence[Lanes]) -> Lanes:
    builder, result = inputs[0].builder, DOUBLES(ir.Undefined)
    for k in range(WIDTH):
        scalars = [builder.extract_element(x.value, _lane(k)) for x in inputs]
        result = builder.insert_element(result, function(scalars), _lane(k))
    return Lanes(builder, result)


def _polynomial(x: Lanes, coefficients: list[float]) -> Lanes:
    """Estrin's scheme, whose short dependency chains keep the processor busy."""
    terms = [x.lift(c) for c in coefficients]
    while len(terms) > 1:
        paired = [high * x + low for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = paired + terms[2 * len(paired) :], x * x
    return terms[0]


def _exp_parts(x: Lanes, quick: bool) -> tuple[Lanes, Lanes, Lanes]:
    """(s, r, t) with exp(x) = s · (1 + r + r² t). At the clamps, s is exactly zero or infinite."""
    x = x.maximum(-709.0).minimum(709.7)
    rounded = x * (1 / math.log(2)) + _ROUNDER
    k = rounded - _ROUNDER
    r = x - k * math.log(2) if quick else x - k * _LN2_HIGH - k * _LN2_LOW
    return rounded.bitwise(("shl", 52)), r, _polynomial(r, _QUICK_EXP_TAIL if quick else _EXP_TAIL)


def exp(x: Lanes, quick: bool = False) -> Lanes:
    scale, r, tail = _exp_parts(x, quick)
    return scale * (r * r * tail + (r + 1))


def expm1(x: Lanes, quick: bool = False) -> Lanes:
    scale, r, tail = _exp_parts(x, quick)
    return x.choose(">", 709.0, scale, scale * (r * r * tail + r) + (scale - 1))


def _log_of_sum(rounded: Lanes, exact: Lanes | None = None) -> Lanes:
    """log(rounded); `exact` is its unrounded excess over one."""
    root_half, one, big = (int(np.float64(x).view(np.int64)) for x in (0.5**0.5, 1, 2**52))
    shifted = rounded.bitwise(("add", one - root_half))
    k = shifted.bitwise(("lshr", 52), ("or_", big)) - (2.0**52 + 1023)
    excess = shifted.bitwise(("and_", 2**52 - 1), ("add", root_half)) - 1
    if exact is not None:
        excess = k.choose("==", 0, exact, excess)
    ratio = excess / (excess + 2)
    finite = k * math.log(2) + ratio * _polynomial(ratio * ratio, _ATANH_OVER_X)
    positive = rounded.choose("<", math.inf, finite, rounded)
    return rounded.choose(">", 0, positive, rounded.choose("==", 0, -math.inf, math.nan))


def log(x: Lanes) -> Lanes:
    return _log_of_sum(x)


def log1p(x: Lanes) -> Lanes:
    return _log_of_sum(x + 1, x)


def softplus(x: Lanes) -> Lanes:
    return x.maximum(0) + log1p(exp(-x.call("fabs")))


def sigmoid(x: Lanes) -> Lanes:
    small = exp(-x.call("fabs"))
    return x.choose(">", 0, 1, small) / (small + 1)


def power(x: Lanes, exponent: float) -> Lanes:
    """x to a known power, by multiplication where that is possible."""
    if exponent == 0:
        return x.lift(1)
    if abs(exponent) > 16 or (2 * exponent) % 1:
        return exp(log(x) * exponent)
    if exponent < 0:
        return power(x, -exponent).reciprocal()
    return x.call("sqrt") if exponent == 0.5 else power(x, exponent - 1) * x
