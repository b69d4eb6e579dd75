"""Changes of variables between a parameter and the unconstrained vector that inference moves."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable
from scipy.fft import dct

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


def cosines(count: int) -> np.ndarray:
    """Orthogonal cosines as (time, frequency), each of mean square one. The first is constant."""
    return np.sqrt(count) * dct(np.eye(count), axis=0, norm="ortho").T


class Frequencies(Transform):
    """A (time, node, dim) array as its mean over time, and then its cosines by frequency.

    Paths that persist are nearly independent in these, and so are those that the data pin down.
    """

    name = "frequencies"
    ndim_supp = 3

    def __init__(self, count: int) -> None:
        self.count = count

    def _along_time(self, matrix: np.ndarray, x: TensorVariable) -> TensorVariable:
        product = pt.dot(matrix, x.reshape((self.count, -1))).reshape(x.shape)
        return pt.specify_shape(product, x.type.shape)

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return self._along_time(cosines(self.count).T / self.count, value)

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return self._along_time(cosines(self.count), value)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return value.size * np.log(self.count) / 2


class Region(Standardised):
    """Onto the unit ball of the Euclidean norm or, for a `cube`, of the maximum norm.

    A sampler needs a one-to-one map and its Jacobian. That map bends only within 1 / `sharpness`
    of the boundary, so that a layout keeps its shape. An optimiser needs a `closed` region, whose
    boundary a sine reaches at a finite point and smoothly.
    """

    name = "region"
    ndim_supp = 1

    def __init__(self, cube: bool, closed: bool, sharpness: Any = 1.0) -> None:
        self.cube, self.closed, self.sharpness = cube, closed, sharpness

    def norm(self, x: TensorVariable) -> TensorVariable:
        squares = pt.sqr(x) if self.cube else pt.sqr(x).sum(axis=-1, keepdims=True)
        return pt.sqrt(squares + 1e-14)

    def _bend(self, x: TensorVariable) -> TensorVariable:
        if self.closed:
            return pt.sin(x)
        k = self.sharpness
        return (pt.softplus(k * (x + 1)) - pt.softplus(k * (x - 1))) / k - 1

    def _unbend(self, x: TensorVariable) -> TensorVariable:
        if self.closed:
            return pt.arcsin(pt.clip(x, -1, 1))
        x, k = pt.minimum(pt.maximum(x, -_JUST_INSIDE), _JUST_INSIDE), self.sharpness
        return x + pt.log(pt.expm1(-k * (1 + x)) / pt.expm1(-k * (1 - x))) / k

    def _radially(self, function: Any, x: TensorVariable) -> TensorVariable:
        return function(x) if self.cube else x * function(self.norm(x)) / self.norm(x)

    def fold(self, value: TensorVariable) -> TensorVariable:
        return self._radially(self._bend, value)

    def unfold(self, unit: TensorVariable) -> TensorVariable:
        return self._radially(self._unbend, unit)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        if self.closed:
            return pt.zeros_like(value[..., 0])
        x, k = value if self.cube else self.norm(value), self.sharpness
        bends = pt.softplus(k * (x + 1)) + pt.softplus(k * (x - 1))
        terms = pt.log(-pt.expm1(-2 * k)) + k * (x + 1) - bends
        if not self.cube:
            terms += (value.shape[-1] - 1) * pt.log(self._bend(x) / x)
        return pt.log(inputs[-1]).sum(axis=-1) + terms.sum(axis=-1)
