"""Rounds of Langevin dynamics: finer where the last was biased, and longer where it was short."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslpm.inference.mcmc.escalation import Escalation
from bayeslpm.inference.mcmc.langevin_warmup import LangevinWarmup
from bayeslpm.inference.mcmc.rounds import Round
from bayeslpm.runtime.limits import WORKING_VALUES

_PATIENCE = 3  # A shortfall is about that uncertain.


@dataclass
class Refinement(Escalation):
    warmup: LangevinWarmup

    # They are nearly independent, and R-hat 1.01 seldom fails by chance on four times as many.
    first_draws = 300

    @classmethod
    def most_kept(cls, size: int) -> int:
        """Four chains then hold 1 GB, in single precision."""
        return int(np.clip(3 * WORKING_VALUES // size, cls.first_draws, Escalation.first_draws))

    def _is_hopeless(self, failed: Round, budgets: float) -> bool:
        """With no ladder to try, more draws or a finer step are the only cures."""
        curable = failed.bias > 1 or failed.diagnosis.divergent
        return budgets > _PATIENCE and not (curable and len(self.rounds) == 1)

    def _adapt(self, failed: Round) -> None:
        if failed.bias > 1 or failed.diagnosis.divergent:
            self.warmup.refine(1 / (2 * max(failed.bias, 1)))  # Aims at half of the limit.
        self.warmup.learn()

    def _escalate(self, failed: Round) -> int:
        draws, before = super()._escalate(failed), self.rounds[-1]["draws"]
        # R-hat sees the bias too, so its shortfall says little about a finer round.
        return min(draws, before) if failed.bias > 1 else draws

    def _affordable(self, latest: int) -> int:
        """However large the network, there is room for a second round of twice the length."""
        affordable = super()._affordable(latest)
        return affordable if self.max_draws or self.rounds[1:] else max(affordable, 2 * latest)

    @property
    def report(self) -> dict[str, Any]:
        (rung,) = (self.unfinished or self.warmup).rungs
        return super().report | {"fineness": rung.fineness}
