"""Translating a scalar PyTensor formula into vector instructions."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.scalar as ps
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Constant, Variable
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors
from pytensor.link.numba.dispatch.basic import numba_funcify
from pytensor.tensor import dscalar

from bayeslpm.kernel import lanes
from bayeslpm.kernel.algebra import is_op
from bayeslpm.kernel.lanes import Lanes


def _relation(symbol: str) -> Callable[[Lanes, Lanes], Lanes]:
    return lambda a, b: a.choose(symbol, b, 1, 0)


_PRODUCTS = (ps.Mul, ps.Neg, ps.TrueDiv)
# Booleans are the doubles 0 and 1; LLVM folds the conversions away.
_INSTRUCTIONS: dict[type, Callable[..., Lanes]] = {
    ps.Add: lambda *terms: reduce(operator.add, terms),
    ps.Sub: operator.sub,
    ps.Reciprocal: Lanes.reciprocal,
    ps.Sqr: lambda x: x * x,
    ps.Sqrt: lambda x: x.call("sqrt"),
    ps.Abs: lambda x: x.call("fabs"),
    ps.Sign: lambda x: x.choose(">", 0, 1, x.choose("<", 0, -1, x)),
    ps.Maximum: lambda *values: reduce(Lanes.maximum, values),
    ps.Minimum: lambda *values: reduce(Lanes.minimum, values),
    ps.Log: lanes.log,
    ps.Log1p: lanes.log1p,
    ps.Softplus: lanes.softplus,
    ps.Sigmoid: lanes.sigmoid,
    ps.Pow: lambda x, y: lanes.exp(lanes.log(x) * y),
    ps.Switch: lambda condition, yes, no: condition.choose("!=", 0, yes, no),
    ps.Second: lambda _, x: x,
    ps.Identity: lambda x: x,
    ps.IsInf: lambda x: x.call("fabs").choose("==", math.inf, 1, 0),
    ps.EQ: _relation("=="),
    ps.NEQ: _relation("!="),
    ps.LT: _relation("<"),
    ps.LE: _relation("<="),
    ps.GT: _relation(">"),
    ps.GE: _relation(">="),
}


class Lowering:
    """Emits each variable of a graph once, from the inputs in `known`."""

    def __init__(self, context: Any, known: dict[Variable, Lanes], quick: bool) -> None:
        self.context, self.known, self.quick = context, dict(known), quick
        self.any_value = next(iter(known.values()))

    def __call__(self, variable: Variable) -> Lanes:
        if variable not in self.known:
            self.known[variable] = self._emit(variable)
        return self.known[variable]

    def _emit(self, variable: Variable) -> Lanes:
        if isinstance(variable, Constant):
            return self.any_value.lift(float(variable.data))
        node = variable.owner
        if isinstance(node.op, TypeCastingOp):
            return self(node.inputs[0])
        op = getattr(node.op, "scalar_op", None)
        if op is None or any(x.type.ndim for x in node.inputs):
            return self._call_subgraph(variable)
        if isinstance(op, _PRODUCTS):
            factor, parts = self._factored(variable)
            return self._product(parts) * factor
        inputs = [self(x) for x in node.inputs]
        if isinstance(op, ps.Exp | ps.Expm1):
            return (lanes.exp if isinstance(op, ps.Exp) else lanes.expm1)(inputs[0], self.quick)
        if isinstance(op, ps.Pow) and (exponent := _constant(node.inputs[1])) is not None:
            return lanes.power(inputs[0], exponent)
        if isinstance(op, ps.Cast) and variable.dtype.startswith("float"):
            return inputs[0]
        if type(op) in _INSTRUCTIONS:
            return _INSTRUCTIONS[type(op)](*inputs)
        if len(node.outputs) > 1 or any(x.dtype != "float64" for x in node.inputs):
            return self._call_subgraph(variable)
        scalar_node = op.make_node(*[ps.float64() for _ in inputs])
        return self._call(numba_funcify(op, node=scalar_node), inputs)

    def added(self, variable: Variable, total: Lanes) -> Lanes:
        """`total` plus the variable. LLVM would not fuse a product that two sums share."""
        factor, parts = self._factored(variable)
        if len(parts) < 2:
            return total + self(variable)
        return (self._product(parts[:-1]) * factor).call("fmuladd", parts[-1], total)

    def _product(self, parts: list[Lanes]) -> Lanes:
        return reduce(operator.mul, parts, self.any_value.lift(1))

    def _factored(self, variable: Variable) -> tuple[float, list[Lanes]]:
        """A signed power of two, and the rest. The chain rule's halves and doubles then cancel."""
        if isinstance(variable, Constant) and abs(float(variable.data)) in (0.5, 1, 2):
            return float(variable.data), []
        if not is_op(variable, _PRODUCTS):
            return 1, [self(variable)]
        factors, parts = zip(*map(self._factored, variable.owner.inputs), strict=True)
        if is_op(variable, ps.TrueDiv):
            # A formula and its derivatives divide by the same few numbers: share the reciprocals.
            return factors[0] / factors[1], [*parts[0], self._product(parts[1]).reciprocal()]
        sign, kept = -1 if is_op(variable, ps.Neg) else 1, list(filter(None, parts))
        rest = kept[0] if len(kept) == 1 else list(map(self._product, kept))
        return sign * math.prod(factors), rest

    def _call_subgraph(self, variable: Variable) -> Lanes:
        """Let PyTensor compile a part that uses arrays, such as an interpolation."""
        inputs = [x for x in ancestors([variable], self.known) if x in self.known]
        inputs = [x for x in inputs if not isinstance(x, Constant)] or [next(iter(self.known))]
        stand_ins = [dscalar() for _ in inputs]
        casts = {x: new.astype(x.dtype) for x, new in zip(inputs, stand_ins, strict=True)}
        result = clone_replace(variable, casts).astype("float64")
        subgraph = pytensor.function(stand_ins, [result], mode="NUMBA", on_unused_input="ignore")
        names = [f"x{k}" for k in range(len(inputs))]
        arrays = ", ".join(f"np.array({name})" for name in names)
        source = f"lambda {', '.join(names)}: subgraph({arrays})[0].item()"
        function = eval(source, {"np": np, "subgraph": subgraph.vm.jit_fn})
        return self._call(numba.njit(function), [self(x) for x in inputs])

    def _call(self, function: Any, inputs: list[Lanes]) -> Lanes:
        signature = numba.float64(*[numba.float64] * len(inputs))
        builder = self.any_value.builder

        names = ", ".join(f"x{k}" for k in range(len(inputs)))
        scalar = eval(f"lambda {names}: function({names})", {"function": function})
        compiled = self.context.compile_subroutine(builder, scalar, signature, caching=False)
        return lanes.lane_by_lane(
            lambda scalars: self.context.call_internal(
                builder, compiled.fndesc, signature, scalars
            ),
            inputs,
        )


def _constant(variable: Variable) -> float | None:
    if any(x.owner is None and not isinstance(x, Constant) for x in ancestors([variable])):
        return None
    return float(variable.eval(mode="FAST_COMPILE"))
