"""The rungs that a model's chains could be heated on, found by probing hotter and hotter powers."""

from dataclasses import replace

import numpy as np

from bayeslpm.inference.mcmc.chain import Chain, Rung
from bayeslpm.inference.mcmc.warmup import TUNE, Warmup

_HEATING = 0.75  # The ratio of probed powers. One fit of the coordinates serves between them.
_LEAST_POWER = 0.02  # Below this, whatever still fails to mix is the prior's doing.
_MIXED = 15  # In draws: the longest autocorrelation time that a probe's window can vouch for.
_MELTING = 2  # The jump in heat capacity at which a layout melts. It is slow to form again.


class Ladder:
    """It grows on demand. The probing chains are copies, so those of `warmup` stay as they are."""

    def __init__(self, warmup: Warmup) -> None:
        chains = [Chain(x.replicas, x.rng.spawn(1)[0]) for x in warmup.chains]
        self._probe, self._rungs = replace(warmup, chains=chains, tune=TUNE), warmup.rungs[:1]
        self._capacity, self._top = np.inf, 0

    def down_to(self, power: float) -> list[Rung]:
        while self._rungs[-1].power > max(power, _LEAST_POWER):
            self._heat()
        return [x for x in self._rungs if x.power >= power]

    def until_mixed(self) -> list[Rung]:
        """Up to the first rung on which the chains agree, or the last before the layout melts."""
        while not self._top and self._rungs[-1].power > _LEAST_POWER:
            self._heat()
        return self._rungs[: self._top or None]

    def _heat(self) -> None:
        probe, cold = self._probe, self._rungs[-1]
        before = probe.log_likelihoods.mean()
        probe.restart(probe.chains, [replace(cold, power=_HEATING * cold.power)], share=0.2)
        probe.learn()
        if not probe.unequal:  # Only a longer window can show that they agree on the rest.
            probe.settle(share=0.55)
        # The log-likelihood falls by the heat capacity for each unit of temperature.
        capacity = (before - probe.log_likelihoods.mean()) * cold.power / (1 / _HEATING - 1)
        if not self._top and capacity > _MELTING * self._capacity:
            self._top = len(self._rungs)
        # Its root is their sd at power one, and neighbours an sd apart swap half of the time.
        count = max(1, round(-np.log(_HEATING) * max(capacity, 0) ** 0.5))
        powers = (cold.power * _HEATING ** (k / count) for k in range(1, count))
        self._rungs += [replace(cold, power=x) for x in powers] + probe.rungs
        self._capacity = max(capacity, probe.heat_capacity)
        if not (self._top or probe.unequal) and probe.times.max() <= _MIXED:
            self._top = len(self._rungs)
