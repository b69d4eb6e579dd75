"""One chain: stretches of NUTS, jumps between modes, and the draws that it keeps."""

from dataclasses import dataclass, field, replace

import numpy as np

from bayeslpm.inference.mcmc.jumps import Jumps, take_jumps
from bayeslpm.inference.mcmc.nuts import Progress, Tuning, run_nuts, warm_up
from bayeslpm.inference.target import Target
from bayeslpm.priors import Values
from bayeslpm.runtime.interrupts import checkpoint, stop_requested
from bayeslpm.runtime.limits import require_count

PILOT_DRAWS = 25
_VALUES_IN_A_STRETCH = 20_000_000
_LONG_STRETCH, _SHORT_STRETCH, _SHORTEST_STRETCH = 1000, 100, 25
_FULL_TUNE, _SHORT_TUNE = 200, 20
_FEWEST_WITHOUT_MASSES, _NODE_DRAWS_IN_A_RESTART = 250, 8000


@dataclass(frozen=True)
class Plan:
    """`draws` of None means: until the diagnostics pass, or `max_draws` are spent."""

    draws: int | None
    tune: int | None
    chains: int
    max_draws: int | None
    target_accept: float

    def __post_init__(self) -> None:
        for name in ("draws", "tune", "chains", "max_draws"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name))
        if not 0 < self.target_accept < 1:
            raise ValueError(f"`target_accept` must lie between 0 and 1; got {self.target_accept}.")


@dataclass
class Chain:
    """`kept` holds every `thinning`-th draw's vector and statistics."""

    point: np.ndarray
    rng: np.random.Generator
    kept: dict[str, np.ndarray] = field(default_factory=dict)
    thinning: int = 1
    draws: int = 0
    steps: int = 0
    divergences: int = 0

    def record(self, stretch: Values) -> None:
        first = -self.draws % self.thinning
        for name, x in stretch.items():
            self.kept[name] = np.concatenate(
                [self.kept.get(name, x[:0]), x[first :: self.thinning]]
            )
        self.draws += len(stretch["point"])
        self.steps += int(stretch["n_steps"].sum())
        self.divergences += int(stretch["diverging"].sum())

    def thinned(self) -> "Chain":
        kept = {name: x[::2] for name, x in self.kept.items()}
        return replace(self, kept=kept, thinning=2 * self.thinning)


def pilot(target: Target, progress: Progress, chain: Chain) -> tuple[Chain, np.ndarray]:
    """The chain, warmed up, and some draws in which to look for jumps."""
    points = warm_up(target, chain.point, PILOT_DRAWS, chain.rng, progress)
    checkpoint()
    return replace(chain, point=points[-1]), points


def _tuning(target: Target, plan: Plan, jumping: bool) -> Tuning:
    """In a large network the geometry's scales are as good as learnt masses, and cost nothing."""
    masses = not (jumping or (target.moves_freely and target.n >= _FEWEST_WITHOUT_MASSES))
    usual = _FULL_TUNE if masses else 2 * _SHORT_TUNE
    return Tuning(plan.tune or usual, plan.target_accept, masses)


def _stretch_length(target: Target, n_jumps: int, goal: int) -> int:
    """Other nodes follow a jump only when NUTS restarts from it, and each restart is tuned anew.

    Stretches are short where many nodes jump, and shorter still in a run that is taking long.
    """
    if not n_jumps:
        return max(_LONG_STRETCH, _VALUES_IN_A_STRETCH // target.density.size)
    rarity = np.clip(target.n / n_jumps / 100, 1, 5)
    # In a small network, setting a restart up takes as long as many draws.
    shortest = np.clip(_NODE_DRAWS_IN_A_RESTART / target.n, _SHORTEST_STRETCH, _SHORT_STRETCH)
    return int(max(shortest, _SHORT_STRETCH * rarity * min(1, _LONG_STRETCH / goal)))


def advance(
    target: Target, plan: Plan, jumps: Jumps, goal: int, progress: Progress, chain: Chain
) -> Chain:
    """Sample up to `goal` draws, each of which then takes the jumps. Fewer if it is stopped."""
    chain, tuning = replace(chain, kept=dict(chain.kept)), _tuning(target, plan, bool(jumps))
    longest = _stretch_length(target, len(jumps), goal)
    take_jumps(target, jumps, chain.point[None], chain.rng)
    while chain.draws < goal and not stop_requested():
        draws = min(goal - chain.draws, longest)
        stretch = run_nuts(target, chain.point, tuning, draws, chain.rng, progress)
        stretch["logp"] += take_jumps(target, jumps, stretch["point"], chain.rng)
        chain.record(stretch)
        if len(stretch["point"]):
            chain.point = stretch["point"][-1]
            tuning = replace(tuning, step_size=float(stretch["step_size"].mean()))
        if not tuning.masses:
            tuning = replace(tuning, draws=min(tuning.draws, _SHORT_TUNE))
    return chain
