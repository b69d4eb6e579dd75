"""Changes of variables between a parameter and the unconstrained vector that inference moves."""

from typing import Any

import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable

# Where a start that lies outside an open region is put.
_JUST_INSIDE = 1 - 1e-9


class Standardised(Transform):
    """(value - location) / scale, for a variable whose last two arguments are those."""

    name = "standardised"
    ndim_supp = 0

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return self.unfold((value - inputs[-2]) / inputs[-1])

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return inputs[-2] + inputs[-1] * self.fold(value)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.zeros_like(value) + pt.log(inputs[-1])

    def fold(self, value: TensorVariable) -> TensorVariable:
        """From the whole space onto the standardised variable's support."""
        return value

    def unfold(self, unit: TensorVariable) -> TensorVariable:
        return unit


class Region(Standardised):
    """Onto the unit ball of the Euclidean norm or, for a `cube`, of the maximum norm.

    A sampler needs a one-to-one map and its Jacobian. An optimiser needs a `closed` region, whose
    boundary a sine reaches at a finite point and smoothly.
    """

    name = "region"
    ndim_supp = 1

    def __init__(self, cube: bool, closed: bool) -> None:
        self.cube, self.closed = cube, closed

    def norm(self, x: TensorVariable) -> TensorVariable:
        squares = pt.sqr(x) if self.cube else pt.sqr(x).sum(axis=-1, keepdims=True)
        return pt.sqrt(squares + 1e-200)

    def fold(self, value: TensorVariable) -> TensorVariable:
        if self.cube:
            return pt.sin(value) if self.closed else pt.tanh(value / 2)
        norm = self.norm(value)
        return value * pt.sin(norm) / norm if self.closed else value / pt.sqrt(1 + pt.sqr(norm))

    def unfold(self, unit: TensorVariable) -> TensorVariable:
        norm = pt.minimum(self.norm(unit), 1 if self.closed else _JUST_INSIDE)
        if self.closed:
            return unit / self.norm(unit) * pt.arcsin(norm)
        radial = 2 * pt.arctanh(norm) if self.cube else norm / pt.sqrt(1 - pt.sqr(norm))
        return unit / self.norm(unit) * radial

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        if self.closed:
            return pt.zeros_like(value[..., 0])
        stretch = pt.log(inputs[-1]).sum(axis=-1)
        if self.cube:
            return stretch + (value - 2 * pt.softplus(value) + pt.log(2.0)).sum(axis=-1)
        return stretch - (value.shape[-1] / 2 + 1) * pt.log1p(pt.sqr(value).sum(axis=-1))
