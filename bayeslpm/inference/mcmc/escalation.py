"""Rounds of sampling, each with the cheapest cure for what the last one lacked."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayeslpm.inference.diagnostics import MIN_NODE_ESS
from bayeslpm.inference.mcmc.annealing import Annealer
from bayeslpm.inference.mcmc.chain import Run
from bayeslpm.inference.mcmc.rounds import Round, collect
from bayeslpm.inference.mcmc.warmup import Warmup

FIRST_DRAWS = 1000  # PyMC's default.
MOST_KEPT = 2000  # Four chains then have twenty times the effective draws that the verdict asks.
_BUDGET = 5e11  # In evaluations of one dyad: about half an hour of one core, with the jumps.
_MOST_DRAWS = 500_000  # Ends a small network's run, whose time is mostly not in its dyads.
_MARGIN = 1.5  # On the draws that seem needed, as a round that just fails is all lost.
_GROWTH = 4  # At most, from round to round: an ESS of a few tens is too rough a guide for more.
_TRIPS_TO_A_DRAW = 4  # With more round trips to an effective draw, replicas come back unchanged.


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

    def __post_init__(self) -> None:
        self._annealer = Annealer(self.warmup)

    def sample(self) -> Round:
        warmup = self.warmup
        draws: int | None = self.draws or min(FIRST_DRAWS, self.max_draws or FIRST_DRAWS)
        if self.tempering:
            self._annealer.temper()
        elif self.tempering is None:
            self._annealer.equalise()
        while draws:
            self.unfinished = run = Run(
                warmup.rungs, draws, 1 if self.draws else -(-draws // MOST_KEPT)
            )
            warmup.runner.run(run, warmup.chains)
            self.rounds.append({"draws": draws, "rungs": len(run.rungs)})
            self.finished = result = collect(warmup.target, run, warmup.chains)
            self.unfinished = None
            draws = (
                self._escalate(result, run)
                if result.diagnosis.problems and not self.draws
                else None
            )
        return result

    def _escalate(self, result: Round, run: Run) -> int | None:
        """Adapt to a failed round, and give the draws of the next. None if none that
        might pass can be afforded.
        """
        warmup, diagnosis, rungs = self.warmup, result.diagnosis, len(run.rungs)
        affordable, needed = (
            self._affordable(run),
            run.draws * _MARGIN * max(diagnosis.shortfall, 1),
        )
        if result.chains == 1 or affordable <= run.draws * rungs:
            return None
        if diagnosis.divergent:
            warmup.target_accept = min(0.99, 1 - (1 - warmup.target_accept) / 3)
        warmup.learn()

        # A round trip costs as the square of the rungs, so each step only halves the top power.
        hottest = run.rungs[-1].power
        more = rungs + np.log(2) * hottest * np.sqrt(
            warmup.log_likelihoods[..., -1].var(axis=1).mean()
        )
        draws = max(FIRST_DRAWS, int(run.draws * rungs / more))
        trips, effective = sum(result.report["round_trips"]), MIN_NODE_ESS / diagnosis.shortfall
        too_cold = self.tempering is not False and (
            rungs == 1 or trips > _TRIPS_TO_A_DRAW * effective
        )
        # A first round on a new ladder seldom passes, so it must cost under half of going on.
        if (
            too_cold
            and more * draws <= min(needed * rungs / 2, affordable)
            and self._annealer.temper(hottest / 2)
        ):
            return min(draws, max(affordable // len(warmup.rungs), 1))
        if len(self.rounds) > 1 and not self.max_draws and needed * rungs > _GROWTH**2 * affordable:
            return None
        if not (self.tempering is None and rungs == 1 and self._annealer.equalise()):
            warmup.settle()
        draws = int(np.ceil(min(needed, _GROWTH * run.draws) / FIRST_DRAWS)) * FIRST_DRAWS
        return min(draws, affordable // rungs)

    def _affordable(self, run: Run) -> int:
        """The most draws that a chain may make in the next round, on all of its rungs."""
        if self.max_draws:
            return self.max_draws
        warmup = self.warmup
        left = _BUDGET / warmup.target.gradient_cost - warmup.runner.gradients
        return int(
            min(
                left * run.draws * len(run.rungs) / sum(x.gradients for x in warmup.chains),
                _MOST_DRAWS,
            )
        )

    def salvage(self) -> Round | None:
        """After Ctrl-C: the unfinished run, if it has more draws than the round before."""
        run, chains = self.unfinished, self.warmup.chains
        before = self.finished.report["draws"] if self.finished else 0
        if run and max(len(x.points) for x in chains) * run.thinning > before:
            return collect(self.warmup.target, run, chains)
        return self.finished

    @property
    def report(self) -> dict[str, Any]:
        return {
            "rounds": self.rounds,
            "annealing_runs": self._annealer.runs,
            "gradients": self.warmup.runner.gradients,
        }
