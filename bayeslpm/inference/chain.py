"""One chain of nutpie's NUTS, run in stretches so that it can be extended."""

import contextlib
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numba
import numpy as np
import nutpie
import pyarrow
from numba import carray, types
from nutpie.compile_pymc import CompiledPyMCModel

from bayeslpm.inference.geometry import Geometry, log_density
from bayeslpm.inference.landscape import Landscape

_DOUBLES = types.CPointer(types.float64)
WARM_UP = 40
STATISTICS = ("logp", "diverging", "n_steps", "depth", "step_size", "energy", "energy_error")


@numba.cfunc(types.int64(types.uint64, types.uint64, _DOUBLES, _DOUBLES, types.voidptr), cache=True)
def _keep_draw(size: int, stored_size: int, point: Any, stored: Any, data: Any) -> int:
    source, target = carray(point, (size,)), carray(stored, (stored_size,))
    for k in range(len(source)):
        target[k] = source[k]
    return 0


@dataclass
class Watcher:
    """How a running chain reports its progress and learns that it must stop."""

    advance: Callable[[int], None] = lambda draws: None
    stop: threading.Event = field(default_factory=threading.Event)


def run_nuts(
    landscape: Landscape,
    point: np.ndarray,
    tune: int,
    draws: int,
    target_accept: float,
    rng: np.random.Generator,
    watcher: Watcher,
) -> dict[str, np.ndarray]:
    """The draws after tuning: `point`, and the sampler's statistics. Fewer if it is stopped."""
    geometry = Geometry(landscape, point)
    size, done = len(geometry.start), 0

    def report(chains: list[Any]) -> None:
        nonlocal done
        watcher.advance(chains[0].finished_draws - done)
        done = chains[0].finished_draws

    sampler = nutpie.sample(
        _as_nutpie_model(geometry),
        draws=draws,
        tune=tune,
        chains=1,
        cores=1,
        seed=int(rng.integers(2**63)),
        target_accept=target_accept,
        progress_bar=False,
        progress_callback=report,
        return_raw_trace=True,
        blocking=False,
    )
    trace = None
    while trace is None:
        with contextlib.suppress(TimeoutError):
            trace = sampler.abort() if watcher.stop.is_set() else sampler.wait(timeout=0.2)
    (stored,), (statistics,) = trace.get_arrow_trace()
    result = {name: statistics.column(name).to_numpy()[tune:] for name in STATISTICS}
    vectors = pyarrow.array(stored.column("vector")).flatten().to_numpy().reshape(-1, size)[tune:]
    return result | geometry.to_model(vectors, result["logp"])


def warm_up(
    landscape: Landscape, mode: np.ndarray, rng: np.random.Generator, watcher: Watcher | None = None
) -> np.ndarray:
    """A typical point near a mode. The geometry of a mode itself would mislead the sampler."""
    point, spread = mode.copy(), landscape.precision(mode) ** -0.5
    point[landscape.nodal] += 0.7 * spread * rng.standard_normal(spread.shape)
    point = point if np.isfinite(landscape.density(point)[0]) else mode
    drawn = run_nuts(landscape, point, WARM_UP - 1, 1, 0.7, rng, watcher or Watcher())["point"]
    return drawn[-1] if len(drawn) else point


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
