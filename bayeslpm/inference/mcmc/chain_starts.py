"""Where chains begin: each at a local mode of its own, from layouts that noise has shaken."""

from functools import partial

import numpy as np
from scipy.special import softmax

from bayeslpm.inference.mcmc.runner import Runner
from bayeslpm.inference.optimise.optimiser import (
    RANKING_TOLERANCE,
    ROUND,
    Mode,
    Optimiser,
    quickest,
    relaxed,
)
from bayeslpm.inference.starts import FIRST_SHAKEN, shaking
from bayeslpm.inference.target import Target
from bayeslpm.spaces.space import SAFEST

_RUGGED = 4  # In sds of the log density: so wide a range of heights means folded layouts.
# Of searches, and of annealing. A mode that half of them find is then missed by one chain in 256.
ATTEMPTS = 8
_TASK = "Finding starts; a new kind of model is compiled first"
_SHAKEN = 2  # In lengths of a tie. More would fold a wide layout, and no small step unfolds one.


def chain_starts(
    runner: Runner, chains: int, rng: np.random.Generator
) -> tuple[list[np.ndarray], int]:
    """The starts, and the number of searches that each chain made for its own."""
    target = runner.sampler.target
    first = target.point(target.starts.values(0, rng))
    spread = np.sqrt(len(first) / 2)
    # A few rounds take out a layout's strain, which would stall NUTS, and rank distinct modes.
    optimiser = Optimiser(target, target.tables, 3 * ROUND, RANKING_TOLERANCE)

    def search(count: int) -> list[Mode]:
        return runner.map(
            _TASK, partial(optimiser.restart, first), enumerate(rng.spawn(count), FIRST_SHAKEN)
        )

    modes = search(chains)
    if np.ptp([x.value for x in modes]) > _RUGGED * spread:
        modes += search(chains * (ATTEMPTS - 1))
    # Height is only a guide to mass, so the choice is made far wider than the posterior.
    own = [modes[k::chains] for k in range(chains)]
    chosen = [rng.choice(len(x), p=softmax([2 * mode.value / spread for mode in x])) for x in own]
    return [x[k].point for x, k in zip(own, chosen, strict=True)], len(own[0])


def unfolded_starts(
    runner: Runner, chains: int, rng: np.random.Generator
) -> tuple[list[np.ndarray], int]:
    """As `chain_starts`, in near-linear time: one search a chain, which is shaken only locally."""
    return runner.map(_TASK, partial(_unfolded, runner.sampler.target), rng.spawn(chains)), 1


def _unfolded(target: Target, rng: np.random.Generator) -> np.ndarray:
    starts = target.starts
    layout = starts.layout(SAFEST, rng)
    layout += rng.normal(0, min(shaking(layout, rng), _SHAKEN * starts.reach), layout.shape)
    return relaxed(quickest(target, 3 * ROUND, RANKING_TOLERANCE), layout, rng)
