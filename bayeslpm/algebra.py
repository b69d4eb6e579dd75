"""Small identities on PyTensor formulas that keep them accurate and cheap."""

from collections.abc import Iterator

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Constant
from pytensor.tensor import TensorVariable


def is_op(x: TensorVariable, kind: type) -> bool:
    return x.owner is not None and isinstance(getattr(x.owner.op, "scalar_op", None), kind)


def log_of(x: TensorVariable) -> TensorVariable:
    """log(x), taken inside any factor that could underflow."""
    if is_op(x, ps.Exp):
        return x.owner.inputs[0]
    if is_op(x, ps.Sigmoid):
        return -pt.softplus(-x.owner.inputs[0])
    if is_op(x, ps.Pow) and not isinstance(x.owner.inputs[1], Constant):
        return x.owner.inputs[1] * log_of(x.owner.inputs[0])
    if (is_op(x, ps.Mul) or is_op(x, ps.TrueDiv)) and len(x.owner.inputs) == 2 and _decays(x):
        left, right = map(log_of, x.owner.inputs)
        return left + right if is_op(x, ps.Mul) else left - right
    return pt.log(x)


def _decays(x: TensorVariable) -> bool:
    """Whether x is an exponential times at most one other factor, so both have x's sign."""
    if is_op(x, ps.Exp) or is_op(x, ps.Sigmoid):
        return True
    return (is_op(x, ps.Mul) or is_op(x, ps.TrueDiv)) and any(map(_decays, x.owner.inputs))


def _terms(x: TensorVariable, sign: int = 1) -> Iterator[tuple[int, TensorVariable]]:
    if is_op(x, ps.Add):
        for term in x.owner.inputs:
            yield from _terms(term, sign)
    elif is_op(x, ps.Sub) and any(is_op(t, ps.Log) for _, t in _terms(x.owner.inputs[1])):
        yield from _terms(x.owner.inputs[0], sign)
        yield from _terms(x.owner.inputs[1], -sign)
    else:
        yield sign, x


def exp_of(x: TensorVariable) -> TensorVariable:
    """exp(x), cancelling the logarithms that x subtracts. It may overflow where x is finite."""
    if is_op(x, ps.Switch) and is_op(x.owner.inputs[1], ps.Neg):
        condition, negated, other = x.owner.inputs
        if negated.owner.inputs[0] is other and is_op(ratio := exp_of(other), ps.TrueDiv):
            top, bottom = ratio.owner.inputs
            return pt.switch(condition, bottom, top) / pt.switch(condition, top, bottom)
    divisors, rest = [], []
    for sign, term in _terms(x):
        if sign < 0 and is_op(term, ps.Log):
            divisors.append(term.owner.inputs[0])
        else:
            rest.append(term if sign > 0 else -term)
    if not (divisors and rest):
        return pt.exp(x)
    return pt.exp(sum(rest[1:], rest[0])) / pt.mul(*divisors)
