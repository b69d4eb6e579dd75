"""Positions that move from wave to wave."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayeslpm.components import Block, Scale, parameter
from bayeslpm.data.networks import TIME
from bayeslpm.positions.exchangeable import Gaussian
from bayeslpm.positions.law import PositionLaw, scattered
from bayeslpm.priors import Parameter, Prior, Values, is_fixed, show
from bayeslpm.transforms import Frequencies

VARIANCE, PERSISTENCE = "position_variance", "position_persistence"


@dataclass(frozen=True, repr=False)
class Autoregressive(PositionLaw):
    """Stationary paths, for networks over time: z_i(t) ~ Normal(0, variance · I) at every time.

    A node's positions at s and t have the correlation persistence^(|t - s| / the median gap).
    """

    variance: Parameter | None = parameter(low=0)
    persistence: Parameter | None = parameter(low=0, high=1, closed=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if is_fixed(self.persistence) and self.persistence == 1:
            raise ValueError("For positions that never move, use positions=positions.Gaussian().")

    def defaults(self, scale: Scale) -> dict[str, Parameter]:
        # The density vanishes at 1, where every path would stand still.
        return Gaussian().defaults(scale) | {"persistence": Prior("Beta", alpha=3, beta=1.2)}

    def for_times(self, times: np.ndarray | None) -> PositionLaw:
        if times is None:
            raise ValueError("Autoregressive positions need networks over time; see as_networks.")
        if len(times) == 1:
            return Gaussian(self.variance)
        return Paths(self.variance, self.persistence, tuple(times.tolist()))

    def distribution(self, values: Values, shape: tuple[int, ...]) -> TensorVariable:
        raise ValueError("To simulate networks over time, use Model(networks).simulate().")


@dataclass(frozen=True, repr=False)
class Paths(Autoregressive):
    """The law at given `times`. Positions are (time, node, dim)."""

    times: tuple[float, ...] = ()

    dims = (TIME, "node", "dim")

    def for_times(self, times: np.ndarray | None) -> PositionLaw:
        return Autoregressive(self.variance, self.persistence).for_times(times)

    @property
    def frames(self) -> int:
        return len(self.times)

    @property
    def _gap(self) -> float:
        return float(np.median(np.diff(self.times)))

    def distribution(self, values: Values, shape: tuple[int, ...]) -> TensorVariable:
        gaps, size = np.diff(self.times) / self._gap, shape[1] * shape[2]

        def logp(z: Any, variance: Any, persistence: Any, _: Any) -> TensorVariable:
            kept, z = persistence**gaps, z.reshape((shape[0], -1))
            shares = 1 - pt.sqr(kept)
            steps = pt.sqr(z[1:] - kept[:, None] * z[:-1]).sum(axis=1)
            squares = pt.sqr(z[0]).sum() + (steps / shares).sum()
            log_scales = shape[0] * pt.log(2 * np.pi * variance) + pt.log(shares).sum()
            return -(squares / variance + size * log_scales) / 2

        def random(variance: Any, persistence: Any, _: Any, rng: Any, size: Any) -> np.ndarray:
            z = np.sqrt(variance) * rng.standard_normal(shape)
            for k, kept in enumerate(persistence**gaps):
                z[k + 1] = kept * z[k] + np.sqrt(1 - kept**2) * z[k + 1]
            return z

        return pm.CustomDist.dist(
            values[VARIANCE],
            values[PERSISTENCE],
            pt.zeros(shape),  # PyMC reads the shape of a draw from the parameters.
            logp=logp,
            random=random,
            support_point=lambda rv, size, variance, _, z: (
                z + pt.sqrt(variance) * scattered(*shape[1:])
            ),
            signature="(),(),(t,n,d)->(t,n,d)",
        )

    def transform(self, shape: tuple[int, ...], closed: bool) -> dict[str, Any]:
        return {"default_transform": Frequencies(shape[0])}

    def blocks(self, scale: Scale) -> list[Block]:
        return [
            replace(x, variance_of=self.name) if x.name == VARIANCE else x
            for x in super().blocks(scale)
        ]

    def start(self, layout: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        if layout.ndim == 2:  # Paths that stood still would make the persistence run off.
            layout = layout + rng.normal(0, 0.05 * layout.std(), (self.frames, *layout.shape))
        return {self.name: layout, VARIANCE: np.mean(layout**2)}

    def later(self, draws: Values, time: float, rng: np.random.Generator) -> np.ndarray:
        kept = draws[PERSISTENCE][:, None, None] ** ((time - self.times[-1]) / self._gap)
        last, variance = draws[self.name][:, -1], draws[VARIANCE][:, None, None]
        return kept * last + np.sqrt(variance * (1 - kept**2)) * rng.standard_normal(last.shape)

    def __repr__(self) -> str:
        return (
            f"Normal(0, {VARIANCE}) at each time, with the correlation {PERSISTENCE}"
            f"^(time apart / {show(self._gap)})"
        )
