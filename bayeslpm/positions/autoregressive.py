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
from bayeslpm.priors import Parameter, Prior, Values, draw, is_fixed, show
from bayeslpm.transforms import Frequencies

VARIANCE, PERSISTENCE = "position_variance", "position_persistence"
_FIRST_PERSISTENCE = 0.99  # Waves that a search held more loosely would twist against each other.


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
            return _OneWave(self.variance, self.persistence)
        return Paths(self.variance, self.persistence, tuple(times.tolist()))

    def distribution(self, values: Values, shape: tuple[int, ...]) -> TensorVariable:
        raise ValueError("To simulate networks over time, use Model(networks).simulate().")


def _moved_on(
    position: np.ndarray, variance: np.ndarray, kept: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each draw's nodes at a time that has the correlation `kept` to theirs."""
    noise = np.sqrt(variance * (1 - kept**2))[:, None, None] * rng.standard_normal(position.shape)
    return kept[:, None, None] * position + noise


@dataclass(frozen=True, repr=False)
class _OneWave(Gaussian):
    """The data say nothing of the persistence, so a forecast moves one gap on by its prior."""

    persistence: Any = None

    def later(self, draws: Values, time: float, rng: np.random.Generator) -> np.ndarray:
        kept = draw(self.persistence, rng, len(draws[self.name]))
        return _moved_on(draws[self.name], draws[VARIANCE], kept, rng)

    def __repr__(self) -> str:
        return repr(Gaussian(self.variance))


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
        if layout.ndim == 3:
            return {self.name: layout, VARIANCE: np.mean(layout**2)}
        paths = layout + rng.normal(0, 0.05 * layout.std(), (self.frames, *layout.shape))
        return self.start(paths, rng) | {PERSISTENCE: np.array(_FIRST_PERSISTENCE)}

    def later(self, draws: Values, time: float, rng: np.random.Generator) -> np.ndarray:
        kept = draws[PERSISTENCE] ** ((time - self.times[-1]) / self._gap)
        return _moved_on(draws[self.name][:, -1], draws[VARIANCE], kept, rng)

    def __repr__(self) -> str:
        return (
            f"Normal(0, {VARIANCE}) at each time, with the correlation {PERSISTENCE}"
            f"^(time apart / {show(self._gap)})"
        )
