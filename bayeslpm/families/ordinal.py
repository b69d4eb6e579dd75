"""Ordered levels, such as ratings or signs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayeslpm.components import Block, Scale, parameter
from bayeslpm.data.network import Network
from bayeslpm.families.family import Family
from bayeslpm.priors import Parameter, Prior, Values

_MOST_LEVELS = 30


@dataclass(frozen=True, repr=False)
class Ordinal(Family):
    """P(y > level k) = expit(eta - cutpoint_k), with increasing cut-points.

    `levels` are whole numbers; by default, those in the network, and 0 if some pair is unlisted.
    With -1, 0 and 1 the network is signed. The cut-point just above 0 is fixed at zero, so that eta
    is the log odds of a positive value. `gap` is the distance between neighbouring cut-points.
    """

    levels: tuple[int, ...] | None = None
    gap: Parameter | tuple[float, ...] | None = parameter(low=0)

    equation = "Ordinal, with P(y_ij > level k) = expit(eta_ij - cutpoint_k)"
    valid = "a whole number among its `levels`"
    prefix, drawn_from = "cutpoint_", "eta"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.levels is None:
            return
        levels = np.unique(np.asarray(self.levels, dtype=float))
        if (levels % 1 != 0).any() or not 2 <= len(levels) <= _MOST_LEVELS:
            raise ValueError(
                f"Ordinal takes 2 to {_MOST_LEVELS} levels that are whole numbers; got "
                f"{len(levels)}: {levels[:8].tolist()}. Recode them, or choose another `family`."
            )
        vars(self)["levels"] = tuple(levels.astype(int).tolist())
        if np.ndim(self.gap) and np.size(self.gap) != len(levels) - 2:  # type: ignore[arg-type]
            raise ValueError(f"`gap` needs one value, or {len(levels) - 2} for these levels.")

    def for_network(self, network: Network) -> Self:
        found = np.append(network.weights, [0] * (network.n_edges < network.n_dyads))
        return self if self.levels else replace(self, levels=tuple(np.unique(found)))

    @property
    def _levels(self) -> tuple[int, ...]:
        return self.levels or (0, 1)

    @property
    def support(self) -> tuple[int, ...]:  # type: ignore[override]
        return self._levels

    @property
    def sparse(self) -> bool:  # type: ignore[override]
        return self._levels[0] == 0

    def defaults(self, scale: Scale) -> dict[str, Parameter]:
        return {"gap": Prior("LogNormal", mu=0, sigma=1)}

    @property
    def parameters(self) -> dict[str, Parameter]:
        return super().parameters if len(self._levels) > 2 else {}

    @property
    def sizes(self) -> dict[str, int]:
        return dict.fromkeys(self.parameters, len(self._levels) - 2)

    @property
    def labels(self) -> dict[str, list]:
        return {"cut": [f"{low}|{high}" for low, high in pairwise(self._levels)]}

    def blocks(self, scale: Scale) -> list[Block]:
        gaps = [replace(x, part_of="cutpoint") for x in super().blocks(scale)]
        return [*gaps, Block("cutpoint", dims=("cut",))]

    def derived(self, values: Values) -> dict[str, TensorVariable]:
        return {"cutpoint": pt.stack(self._cutpoints(values))} if self.parameters else {}

    def _cutpoints(self, values: Values) -> list[Any]:
        count = len(self._levels) - 2
        cuts = list(accumulate((values["cutpoint_gap"][k] for k in range(count)), initial=0.0))
        zero = int(np.clip(np.searchsorted(self._levels, 0, "right") - 1, 0, count))
        return [x - cuts[zero] if k != zero else np.float64(0) for k, x in enumerate(cuts)]

    def _at(self, y: TensorVariable, by_level: list[Any]) -> TensorVariable:
        chosen = by_level[0]
        for level, x in zip(self._levels[1:], by_level[1:], strict=True):
            chosen = pt.switch(y >= level, x, chosen)
        return chosen

    def log_kernel(self, eta: TensorVariable, y: TensorVariable, values: Values) -> TensorVariable:
        """expit(a) - expit(b) = expit(a) · expit(-b) · (1 - exp(b - a)), which never cancels."""
        cuts, (lowest, *_, highest) = self._cutpoints(values), self._levels
        widths = [pt.log(-pt.expm1(low - high)) for low, high in pairwise(cuts)]
        floor = pt.softplus(pt.switch(y > lowest, self._at(y, [cuts[0], *cuts]) - eta, 0.0))
        ceiling = pt.softplus(pt.switch(y < highest, eta - self._at(y, [*cuts, cuts[-1]]), 0.0))
        ends = pt.switch(y > lowest, floor, 0.0) + pt.switch(y < highest, ceiling, 0.0)
        return self._at(y, [np.float64(0), *widths, np.float64(0)]) - ends

    def mean(self, eta: TensorVariable, values: Values) -> TensorVariable:
        steps = zip(np.diff(self._levels).astype(float), self._cutpoints(values), strict=True)
        return sum((step * pt.sigmoid(eta - cut) for step, cut in steps), self._levels[0])

    def draw(self, rng: np.random.Generator, mean: np.ndarray, values: Values) -> np.ndarray:
        return self._level_of(rng.logistic(mean), self._cutpoints(values))

    def _level_of(self, latent: np.ndarray, cuts: Any) -> np.ndarray:
        return np.take(self._levels, np.searchsorted(np.ravel(cuts), latent))

    def distribution(self, eta: TensorVariable, values: Values) -> TensorVariable:
        def logp(y: TensorVariable, eta: TensorVariable, cuts: TensorVariable) -> TensorVariable:
            ranks = self._at(y, list(range(len(self._levels))))
            return pm.logp(pm.OrderedLogistic.dist(eta, cuts), ranks)

        return pm.CustomDist.dist(
            eta,
            pt.stack(self._cutpoints(values)),
            logp=logp,
            random=lambda eta, cuts, rng, size: self._level_of(rng.logistic(eta, size=size), cuts),
            signature="(),(k)->()",
            dtype="int64",
        )

    def accepts(self, weights: np.ndarray) -> np.ndarray:
        return np.isin(weights, self._levels)

    def check(self, network: Network) -> None:
        super().check(network)
        if 0 not in self._levels and 0 < network.n_edges < network.n_dyads:
            raise ValueError(
                "A pair that is not listed has the value 0. Add 0 to `levels`, or mark such pairs "
                "as `missing`."
            )

    def extremes(self, y: np.ndarray, values: Values) -> np.ndarray:
        return 1.0 * (y == self._levels[-1]) - (y == self._levels[0])

    def statistics(self, network: Network) -> dict[str, float]:
        return {f"level {x}": float((network.weights == x).sum()) for x in self._levels if x}
