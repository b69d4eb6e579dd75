"""Small identities on PyTensor formulas that keep them accurate and cheap."""

from collections.abc import Iterator

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Constant
from pytensor.graph.basic import equal_computations
from pytensor.tensor import TensorVariable


def is_op(x: TensorVariable, kind: type | tuple[type, ...]) -> bool:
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


def logit_of_exp(log_probability: TensorVariable) -> TensorVariable:
    # Negation would give -0 at probability 1, and with it odds of minus infinity.
    return log_probability - pt.log(0.0 - pt.expm1(log_probability))


def log_probability_in(log_odds: TensorVariable) -> TensorVariable | None:
    """The argument of `logit_of_exp`, if that is what gave `log_odds`."""
    if not is_op(log_odds, ps.Sub):
        return None
    first = log_odds.owner.inputs[0]
    return first if equal_computations([log_odds], [logit_of_exp(first)]) else None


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
    divisors, rest = [], []
    for sign, term in _terms(x):
        if sign < 0 and is_op(term, ps.Log):
            divisors.append(term.owner.inputs[0])
        else:
            rest.append(term if sign > 0 else -term)
    if not (divisors and rest):
        return pt.exp(x)
    return pt.exp(sum(rest[1:], rest[0])) / pt.mul(*divisors)
