"""Arithmetic on a SIMD vector of doubles or singles, written out as LLVM instructions.

LLVM does not vectorise calls to the C library's exp and log, so they are polynomials here,
accurate to a few units in the last place. A `quick` exponential of doubles has 13 digits.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce

import numpy as np
from llvmlite import ir
from numba.core.cgutils import get_or_insert_function
from numba.core.registry import cpu_target
from numpy.polynomial import Chebyshev, Polynomial

# Numba's cache key holds the features of the processor that it compiles for, which need not be
# this one. The width follows those, so that all code under one key agrees on it.
_BITS = 512 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[-1] else 256
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10


def _economise(taylor: list[float], low: float, high: float, degree: int) -> list[float]:
    """A shorter polynomial that matches a Taylor series on [low, high]."""
    series = Polynomial(taylor).convert(domain=[low, high], kind=Chebyshev)
    return list(series.cutdeg(degree).convert(kind=Polynomial).coef)


@dataclass(frozen=True)
class Precision:
    """A floating-point format, with the degrees of the polynomials that exhaust it."""

    dtype: type
    scalar: ir.Type
    exp_degree: int
    quick_exp_degree: int
    log_degree: int

    @cached_property
    def info(self) -> np.finfo:
        return np.finfo(self.dtype)

    @property
    def width(self) -> int:
        return _BITS // self.info.bits

    @property
    def vector(self) -> ir.VectorType:
        return ir.VectorType(self.scalar, self.width)

    @property
    def bias(self) -> int:
        return self.info.maxexp - 1

    def bits_of(self, x: float) -> int:
        return int(self.dtype(x).view(f"i{self.info.bits // 8}"))


DOUBLE = Precision(np.float64, ir.DoubleType(), 9, 7, 7)
SINGLE = Precision(np.float32, ir.FloatType(), 4, 3, 3)
WIDEST = SINGLE.width


@cache
def _exp_tail(degree: int) -> list[float]:
    """(exp(r) - 1 - r) / r²"""
    return _economise([1 / math.factorial(k + 2) for k in range(18)], -0.347, 0.347, degree)


@cache
def _twice_atanh_over_x(degree: int) -> list[float]:
    return _economise([2 / (2 * k + 1) for k in range(16)], 0, 0.0295, degree)


type Operand = Lanes | float


@dataclass(frozen=True)
class Lanes:
    """A vector value. Each operator appends an instruction and returns its result."""

    builder: ir.IRBuilder
    value: ir.Value

    @property
    def precision(self) -> Precision:
        return DOUBLE if isinstance(self.value.type.element, ir.DoubleType) else SINGLE

    def lift(self, x: Operand) -> Lanes:
        if isinstance(x, Lanes):
            return x
        constant = Lanes(self.builder, self.value.type([float(x)] * self.precision.width))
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

    def call(self, intrinsic: str, *others: Lanes) -> Lanes:
        values, precision = [x.value for x in (self, *others)], self.precision
        kind = ir.FunctionType(self.value.type, [x.type for x in values])
        name = f"llvm.{intrinsic}.v{precision.width}f{precision.info.bits}"
        function = get_or_insert_function(self.builder.module, kind, name)
        return Lanes(self.builder, self.builder.call(function, values))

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
        integers = ir.VectorType(ir.IntType(self.precision.info.bits), self.precision.width)
        bits = self.builder.bitcast(self.value, integers)
        for instruction, operand in steps:
            bits = getattr(self.builder, instruction)(bits, integers([operand] * integers.count))
        return Lanes(self.builder, self.builder.bitcast(bits, self.value.type))

    def total(self) -> ir.Value:
        """The sum of the lanes, as a double."""
        builder = self.builder
        vector = builder.fpext(self.value, ir.VectorType(DOUBLE.scalar, self.precision.width))
        while half := vector.type.count // 2:
            halves = (_indices(range(start, start + half)) for start in (0, half))
            vector = builder.fadd(*(builder.shuffle_vector(vector, vector, x) for x in halves))
        return builder.extract_element(vector, _lane(0))


def _lane(k: int) -> ir.Constant:
    return ir.IntType(32)(k)


def _indices(lanes: Sequence[int]) -> ir.Constant:
    return ir.VectorType(ir.IntType(32), len(lanes))(list(lanes))


def broadcast(builder: ir.IRBuilder, double: ir.Value, precision: Precision) -> Lanes:
    scalar = builder.fptrunc(double, precision.scalar)
    first = builder.insert_element(precision.vector(ir.Undefined), scalar, _lane(0))
    return Lanes(builder, builder.shuffle_vector(first, first, _indices([0] * precision.width)))


def lane_by_lane(function: Callable[[list[ir.Value]], ir.Value], inputs: Sequence[Lanes]) -> Lanes:
    """Apply a function of doubles."""
    builder, precision = inputs[0].builder, inputs[0].precision
    result = precision.vector(ir.Undefined)
    for lane in map(_lane, range(precision.width)):
        doubles = [
            builder.fpext(builder.extract_element(x.value, lane), DOUBLE.scalar) for x in inputs
        ]
        scalar = builder.fptrunc(function(doubles), precision.scalar)
        result = builder.insert_element(result, scalar, lane)
    return Lanes(builder, result)


def _polynomial(x: Lanes, coefficients: list[float]) -> Lanes:
    """Estrin's scheme, whose short dependency chains keep the processor busy; or for a few
    terms Horner's, which has fewer instructions."""
    terms = [x.lift(c) for c in coefficients]
    if len(terms) <= 4:
        return reduce(lambda total, c: total * x + c, terms[::-1])
    while len(terms) > 1:
        paired = [high * x + low for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = paired + terms[2 * len(paired) :], x * x
    return terms[0]


def _exp_parts(x: Lanes, quick: bool) -> tuple[Lanes, Lanes, Lanes]:
    """(s, r, t) with exp(x) = s · (1 + r + r² t). At the clamps, s is exactly zero or infinite."""
    precision, ln2 = x.precision, math.log(2)
    x = x.maximum(-(precision.bias - 0.1) * ln2).minimum((precision.bias + 0.9) * ln2)
    # Adding this leaves the nearest integer, plus the exponent's bias, in the low bits.
    rounder = 1.5 * 2.0**precision.info.nmant + precision.bias
    rounded = x * (1 / ln2) + rounder
    k = rounded - rounder
    r = x - k * ln2 if quick else x - k * _LN2_HIGH - k * _LN2_LOW
    tail = _exp_tail(precision.quick_exp_degree if quick else precision.exp_degree)
    return rounded.bitwise(("shl", precision.info.nmant)), r, _polynomial(r, tail)


def exp(x: Lanes, quick: bool = False) -> Lanes:
    scale, r, tail = _exp_parts(x, quick)
    return scale * ((tail * r + 1) * r + 1 if x.precision is SINGLE else r * r * tail + (r + 1))


def expm1(x: Lanes, quick: bool = False) -> Lanes:
    scale, r, tail = _exp_parts(x, quick)
    return scale.choose("==", math.inf, scale, scale * (r * r * tail + r) + (scale - 1))


def _log_of_sum(rounded: Lanes, exact: Lanes | None = None) -> Lanes:
    """log(rounded); `exact` is its unrounded excess over one."""
    precision, digits = rounded.precision, rounded.precision.info.nmant
    root_half, one, big = map(precision.bits_of, (0.5**0.5, 1, 2**digits))
    shifted = rounded.bitwise(("add", one - root_half))
    k = shifted.bitwise(("lshr", digits), ("or_", big)) - (2.0**digits + precision.bias)
    excess = shifted.bitwise(("and_", 2**digits - 1), ("add", root_half)) - 1
    if exact is not None:
        excess = k.choose("==", 0, exact, excess)
    ratio = excess / (excess + 2)
    finite = k * math.log(2) + ratio * _polynomial(
        ratio * ratio, _twice_atanh_over_x(precision.log_degree)
    )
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
