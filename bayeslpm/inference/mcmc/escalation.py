"""Rounds of sampling, each with the cheapest cure for what the last one lacked."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from bayeslpm.inference.diagnostics import MIN_NODE_ESS
from bayeslpm.inference.mcmc.annealing import Annealer
from bayeslpm.inference.mcmc.chain import Run
from bayeslpm.inference.mcmc.rounds import Round, collect
from bayeslpm.inference.mcmc.warmup import Warmup
from bayeslpm.inference.results import longest_block

_BUDGET = 5e11  # In evaluations of one dyad: about half an hour of one core, with the jumps.
_MARGIN = 1.5  # On the draws that seem needed, as a round that just fails is all lost.
_GROWTH = 4  # At most, from round to round: an ESS of a few tens is too rough a guide for more.


@dataclass
class Escalation:
    """`draws` of None means: until the verdict passes. `max_draws` counts every rung's draws.

    Whenever this is interrupted, it has the last `finished` round and any `unfinished` run.
    """

    warmup: Warmup
    draws: int | None
    max_draws: int | None
    tempering: bool | None
    finished: Round | None = None
    unfinished: Run | None = None
    rounds: list[dict[str, int]] = field(default_factory=list)

    first_draws: ClassVar[int] = 1000  # PyMC's default.

    @classmethod
    def most_kept(cls, size: int) -> int:
        """Of a chain's vectors of that size. A longer round is so correlated that it is thinned."""
        return 2 * cls.first_draws

    def __post_init__(self) -> None:
        self._annealer = Annealer(self.warmup)

    def sample(self) -> Round:
        if self.tempering:
            self._annealer.temper()
        elif self.tempering is None:
            self._annealer.equalise()
        first = self.first_draws
        result = self._round(self.draws or min(first, self.max_draws or first))
        while result.diagnosis.problems and not self.draws and (draws := self._escalate(result)):
            result = self._round(draws)
        return result

    def _round(self, draws: int) -> Round:
        warmup, kept = self.warmup, self.most_kept(self.warmup.target.density.size)
        thinning = 1 if self.draws else -(-draws // kept)
        self.unfinished = run = Run(warmup.rungs, draws, thinning)
        warmup.runner.run(run, warmup.chains)
        self.rounds.append({"draws": draws, "rungs": len(run.rungs)})
        self.finished = result = collect(warmup.target, run, warmup.chains)
        self.unfinished = None
        return result

    def _escalate(self, failed: Round) -> int:
        """Adapt to a failed round, and give the next one's draws: none, if it is past hope."""
        warmup, (draws, rungs) = self.warmup, self.rounds[-1].values()
        affordable = self._affordable(draws * rungs)
        needed = draws * _MARGIN * max(failed.diagnosis.shortfall, 1)
        if failed.chains == 1 or affordable // rungs <= draws:
            return 0
        hopeless = not self.max_draws and self._is_hopeless(failed, needed * rungs / affordable)
        if hopeless and self.tempering is False:
            return 0
        self._adapt(failed)
        if not hopeless and self.tempering is None and rungs == 1 and self._annealer.equalise():
            return draws
        # A first round on a new ladder seldom passes, so it must cost under half of going on.
        if self._too_cold(failed) and (hot := self._heat(min(needed * rungs / 2, affordable))):
            return min(hot, max(affordable // len(warmup.rungs), 1))
        if hopeless:
            return 0
        warmup.settle()
        draws = math.ceil(min(needed, _GROWTH * draws) / self.first_draws) * self.first_draws
        return min(draws, affordable // rungs)

    def _is_hopeless(self, failed: Round, budgets: float) -> bool:
        """Whether to stop, if passing seems to take that many times what is left."""
        return len(self.rounds) > 1 and budgets > _GROWTH**2

    def _adapt(self, failed: Round) -> None:
        warmup = self.warmup
        if failed.diagnosis.divergent:
            raised = min(0.99, 1 - (1 - warmup.target_accept) / 3)
            warmup.target_accept = max(warmup.target_accept, raised)
        warmup.learn(whole_round=True)

    def _too_cold(self, failed: Round) -> bool:
        if len(self.warmup.rungs) == 1:
            return self.tempering is not False
        if not failed.diagnosis.unstable:  # The chains agree on the map, so it crosses its modes.
            return False
        # A ladder twice as long makes a quarter of the round trips. Those must still be more
        # than the effective draws are now, which holds if most replicas come back unchanged.
        return sum(failed.report["round_trips"]) / 4 > MIN_NODE_ESS / failed.diagnosis.shortfall

    def _heat(self, most_draws: float) -> int:
        """Halve the top power, if a round then takes at most `most_draws`. Gives a rung's share.

        A round trip costs as the square of the rungs, so a ladder grows no faster than that.
        """
        draws, rungs = self.rounds[-1].values()
        more = rungs + np.log(2) * np.sqrt(self.warmup.heat_capacity)
        draws = max(self.first_draws, int(draws * rungs / more))
        heated = more * draws <= most_draws and self._annealer.temper(
            self.warmup.rungs[-1].power / 2
        )
        return draws if heated else 0

    def _affordable(self, latest: int) -> int:
        """The most draws of a chain in the next round, on all rungs. It has just made `latest`."""
        if self.max_draws:
            return self.max_draws
        warmup = self.warmup
        left = _BUDGET / warmup.gradient_cost - warmup.runner.gradients
        return int(left * latest / sum(x.gradients for x in warmup.chains))

    def salvage(self) -> Round | None:
        """After Ctrl-C: the unfinished run, if it has more draws than the round before."""
        run, chains = self.unfinished, self.warmup.chains
        chosen, length = longest_block([len(x.points) for x in chains])
        before = self.finished.chains * self.finished.report["draws"] if self.finished else 0
        if run and len(chosen) * length * run.thinning > before:
            return collect(self.warmup.target, run, chains)
        return self.finished

    @property
    def report(self) -> dict[str, Any]:
        return {
            "rounds": self.rounds,
            "annealing_runs": self._annealer.runs,
            "gradients": self.warmup.runner.gradients,
        }
