"""One stretch of nutpie's NUTS, in the coordinates of a `Geometry`."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow
from numba import carray, types
from nutpie._lib import PyNutsSettings
from nutpie.compile_pymc import CompiledPyMCModel
from nutpie.sample import _BackgroundSampler

from bayeslpm.inference.curvature import (
    node_precision,
)
from bayeslpm.inference.mcmc.geometry import Geometry, log_density
from bayeslpm.inference.target import Target
from bayeslpm.runtime.compiling import c_function
from bayeslpm.runtime.interrupts import stop_requested

_DOUBLES = types.CPointer(types.float64)
_WARM_UP = 30
_TRAJECTORY = 3
STATISTICS = ("logp", "diverging", "n_steps", "depth", "step_size", "energy", "energy_error")


@partial(c_function, types.int64(types.uint64, types.uint64, _DOUBLES, _DOUBLES, types.voidptr))
def _keep_draw(size: int, stored_size: int, point: Any, stored: Any, data: Any) -> int:
    source, target = carray(point, (size,)), carray(stored, (stored_size,))
    for k in range(len(source)):
        target[k] = source[k]
    return 0


type Progress = Callable[[int], None] | None


@dataclass(frozen=True)
class Tuning:
    """Without `masses`, only the step size is tuned, and the geometry's own scales are kept.

    The last known `step_size` then sets the longest trajectory.
    """

    draws: int
    target_accept: float
    masses: bool
    step_size: float = 1.0


def run_nuts(
    target: Target,
    point: np.ndarray,
    tuning: Tuning,
    draws: int,
    rng: np.random.Generator,
    progress: Progress = None,
) -> dict[str, np.ndarray]:
    """The draws after tuning: `point`, and the sampler's statistics. Fewer if it is stopped."""
    geometry = Geometry(target, point)
    size, tune = len(geometry.start), tuning.draws
    done = tune

    def report(chains: list[Any]) -> None:
        nonlocal done
        fresh = max(0, chains[0].finished_draws - done)
        done += fresh
        if progress is not None:
            progress(fresh)

    sampler = _BackgroundSampler(
        _as_nutpie_model(geometry),
        _settings(tuning, draws, int(rng.integers(2**63))),
        np.zeros(size),
        cores=1,
        progress_bar=False,
        progress_callback=report,
        return_raw_trace=True,
    )
    trace = None
    try:
        while trace is None and not stop_requested():
            with contextlib.suppress(TimeoutError):
                trace = sampler.wait(timeout=0.1)
    finally:  # Its thread must not outlive the geometry's arrays.
        trace = sampler.abort() if trace is None else trace
    (stored,), (statistics,) = trace.get_arrow_trace()
    result = {name: statistics.column(name).to_numpy()[tune:] for name in STATISTICS}
    vectors = pyarrow.array(stored.column("vector")).flatten().to_numpy().reshape(-1, size)[tune:]
    return result | geometry.to_model(vectors, result["logp"])


def warm_up(
    target: Target,
    mode: np.ndarray,
    draws: int,
    rng: np.random.Generator,
    progress: Progress = None,
) -> np.ndarray:
    """Typical points near a mode. The geometry of a mode itself would mislead the sampler."""
    point, spread = mode.copy(), node_precision(target, mode) ** -0.5
    point[target.nodal] += 0.7 * spread * rng.standard_normal(spread.shape)
    point = point if np.isfinite(target.density(point)[0]) else mode
    tuning = Tuning(_WARM_UP, 0.7, masses=not target.moves_freely)
    return run_nuts(target, point, tuning, draws, rng, progress)["point"]


def _settings(tuning: Tuning, draws: int, seed: int) -> PyNutsSettings:
    """`nutpie.sample` has no argument for the share of tuning that is left to the step size."""
    settings = PyNutsSettings.Diag(seed)
    settings.update({"num_tune": tuning.draws, "num_draws": draws, "num_chains": 1})
    settings.update({"target_accept": tuning.target_accept})
    if not tuning.masses:
        # Loose nodes drift on for ever, so waiting for a U-turn would take hundreds of steps.
        settings.update({"maxdepth": max(5, round(np.log2(_TRAJECTORY / tuning.step_size)))})
        nested = settings.as_dict()["settings"]
        nested["adapt_options"]["step_size_window"] = 1.0
        settings.update_settings(nested)
    return settings


def _as_nutpie_model(geometry: Geometry) -> CompiledPyMCModel:
    """`nutpie.compile_pymc_model` would compile its wrappers again on every call."""
    size = len(geometry.start)
    return CompiledPyMCModel(
        dims={},
        compiled_logp_func=log_density,
        compiled_expand_func=_keep_draw,
        initial_point_func=lambda seed: geometry.start,
        shared_data={},
        shared_var_keys={},
        user_data=geometry.table,
        n_expanded=size,
        shape_info=(["vector"], [slice(size)], [(size,)]),
        logp_func=None,
        expand_func=None,
        _n_dim=size,
        _shapes={"vector": (size,)},
        _coords={},
    )
