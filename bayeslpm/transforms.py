"""Maps from the whole space onto the unit ball and the cube [-1, 1]^d.

A sampler needs a one-to-one map and its Jacobian. An optimiser needs to reach the boundary, which
a sine does at a finite point and smoothly.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable


def _norm(x: TensorVariable) -> TensorVariable:
    return pt.sqrt(pt.sqr(x).sum(axis=-1, keepdims=True) + 1e-200)


class OpenBall(Transform):
    name = "ball"
    ndim_supp = 1

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return value / pt.sqrt(1 - pt.sqr(value).sum(axis=-1, keepdims=True))

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return value / pt.sqrt(1 + pt.sqr(value).sum(axis=-1, keepdims=True))

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return -(value.shape[-1] / 2 + 1) * pt.log1p(pt.sqr(value).sum(axis=-1))


class ClosedBall(Transform):
    name = "closedball"
    ndim_supp = 1

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return value * pt.arcsin(pt.minimum(_norm(value), 1)) / _norm(value)

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return value * pt.sin(_norm(value)) / _norm(value)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.zeros_like(value[..., 0])


class ClosedCube(Transform):
    name = "closedcube"
    ndim_supp = 0

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.arcsin(pt.clip(value, -1, 1))

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.sin(value)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.zeros_like(value)


def uniform_in_ball(rng: np.random.Generator, n: int, dim: int) -> np.ndarray:
    directions = rng.standard_normal((n, dim))
    radii = rng.random((n, 1)) ** (1 / dim)
    return directions * radii / np.linalg.norm(directions, axis=1, keepdims=True)
