"""Where chains begin: each at a local mode of its own, from layouts that noise has shaken."""

from functools import partial

import numpy as np
from scipy.special import softmax

from bayeslpm.inference.mcmc.runner import Runner
from bayeslpm.inference.optimise.optimiser import Mode, Optimiser
from bayeslpm.inference.starts import FIRST_SHAKEN

# Enough L-BFGS to take out a layout's strain, which would stall NUTS, and to rank distinct modes.
_ITERATIONS, _TOLERANCE = 120, 1.0
_RUGGED = 4  # In sds of the log density: so wide a range of heights means folded layouts.
_SEARCHES = 8  # A basin that takes half of them is then missed by one chain in 256.


def chain_starts(
    runner: Runner, chains: int, rng: np.random.Generator
) -> tuple[list[np.ndarray], int]:
    """The starts, and the number of searches that each chain made for its own."""
    target, task = runner.sampler.target, "Finding starts; a new kind of model is compiled first"
    first = target.point(target.starts.values(0, rng))
    spread, optimiser = (
        np.sqrt(len(first) / 2),
        Optimiser(target, target.tables, _ITERATIONS, _TOLERANCE),
    )

    def search(count: int) -> list[Mode]:
        return runner.map(
            task, partial(optimiser.restart, first), enumerate(rng.spawn(count), FIRST_SHAKEN)
        )

    modes = search(chains)
    if np.ptp([x.value for x in modes]) > _RUGGED * spread:
        modes += search(chains * (_SEARCHES - 1))
    # Height is only a guide to mass, so the choice is made far wider than the posterior.
    own = [modes[k::chains] for k in range(chains)]
    chosen = [rng.choice(len(x), p=softmax([2 * mode.value / spread for mode in x])) for x in own]
    return [x[k].point for x, k in zip(own, chosen, strict=True)], len(own[0])
