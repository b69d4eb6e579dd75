"""The coordinates in which NUTS runs. The change of variables leaves the posterior as it is.

A block is the positions, an octave of their movement, or one kind of node effect, and t is
the logarithm of its scale:

    (scalars - centre, t) = W v
    block = exp(t) · (P u + D W v)      with the norm of the bracket softly pinned

P scales each node and stretches the network's slow modes. W whitens the scalars and the scales
together. D lets the effects follow them, along the ridge that the likelihood cannot see. Where
the data are weak this is the non-centred model, and where they are strong the centred one.

In many dimensions, a node that moves outwards is further from all others, which its effects can
make up for. So a last map, which keeps volumes, shears each effect along that ridge:

    effect += slope · (|position| - its mean)
"""

from typing import NamedTuple

import numpy as np

from bayeslpm.inference.mcmc.vectors import add_multiple, copy, dot
from bayeslpm.kernel.pointers import call
from bayeslpm.runtime.compiling import jit, reordered

_RUN = 1024  # Nodes whose positions stay in the cache while the modes stream past.


class Geometry(NamedTuple):
    """The sampler's vector y is the model's x, and then an entry for each block."""

    blocks: np.ndarray
    """The block of each entry of x. Scalars have the number after the last."""
    pins: np.ndarray
    """For each block: the centre and the sd of its log norm less t, and its size."""
    spread: np.ndarray
    layout: np.ndarray
    """Where the positions lie in x, as (coordinate, node)."""
    modes: np.ndarray
    """Orthonormal patterns over the nodes, which P stretches, as (pattern, coordinate)."""
    stretch: np.ndarray
    shared: np.ndarray
    """Where v lies in y."""
    centre: np.ndarray
    whitening: np.ndarray
    """W and its inverse."""
    effects: np.ndarray
    drag: np.ndarray
    """D, with a row for each of `effects`."""
    shear: np.ndarray
    """For each node, its mean norm and then each effect's slope. It may have no rows."""


@reordered
def _stretch(
    layout: np.ndarray, modes: np.ndarray, stretch: np.ndarray, x: np.ndarray, undo: bool
) -> None:
    """In place. The map is its own transpose."""
    if not len(modes):
        return
    (dim, n), amounts = layout.shape, np.zeros((len(modes), len(layout)))
    columns = np.empty((dim, _RUN))
    for adding in range(2):
        for low in range(0, n, _RUN):
            high = min(low + _RUN, n)
            for k in range(dim):
                for i in range(high - low):
                    columns[k, i] = x[np.uint64(layout[k, low + i])]
            for m in range(len(modes)):
                mode = modes[m, low:high]
                for k in range(dim):
                    factor = 1 / stretch[m, k] if undo else stretch[m, k]
                    if adding:
                        add_multiple(columns[k, : high - low], amounts[m, k], mode)
                    else:
                        amounts[m, k] += (factor - 1) * dot(mode, columns[k])
            for k in range(dim * adding):
                for i in range(high - low):
                    x[np.uint64(layout[k, low + i])] = columns[k, i]


@reordered
def _norm(layout: np.ndarray, x: np.ndarray, node: int) -> float:
    total = 0.0
    for k in range(len(layout)):
        total += x[layout[k, node]] ** 2
    return np.sqrt(total)


@jit
def apply_shear(
    layout: np.ndarray, effects: np.ndarray, shear: np.ndarray, x: np.ndarray, sign: float
) -> None:
    """In place. A `sign` of -1 undoes it."""
    for i in range(len(shear)):
        excess = _norm(layout, x, i) - shear[i, 0]
        for e in range(1, shear.shape[1]):
            x[effects[i * (shear.shape[1] - 1) + e - 1]] += sign * shear[i, e] * excess


@jit
def pull_back(
    layout: np.ndarray, effects: np.ndarray, shear: np.ndarray, x: np.ndarray, gradient: np.ndarray
) -> None:
    """In place, from the model's gradient to that before the shear."""
    for i in range(len(shear)):
        pull = 0.0
        for e in range(1, shear.shape[1]):
            pull += shear[i, e] * gradient[effects[i * (shear.shape[1] - 1) + e - 1]]
        pull /= _norm(layout, x, i)
        for k in range(len(layout)):
            gradient[layout[k, i]] += pull * x[layout[k, i]]


@reordered
def _products(blocks: np.ndarray, a: np.ndarray, b: np.ndarray, sums: np.ndarray) -> None:
    """The inner product within each block."""
    for block in range(len(sums)):
        total = 0.0
        for k in range(len(blocks)):
            total += a[k] * b[k] if blocks[k] == block else 0.0
        sums[block] = total


@jit
def from_model(geometry: Geometry, x: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """A y for x. With standard normal `noise`, the scales are drawn from their law given x."""
    blocks, pins, spread, layout, modes, stretch, shared, centre, whitening = geometry[:9]
    (effects, drag, shear), x = geometry[9:], x.copy()
    apply_shear(layout, effects, shear, x, -1.0)
    y, shift, scales = np.empty(len(x) + len(pins)), np.empty(len(shared)), np.empty(len(pins) + 1)
    _products(blocks, x, x, scales)
    for s in range(len(centre)):
        shift[s] = x[shared[s]] - centre[s]
    for b in range(len(pins)):
        shift[len(centre) + b] = t = np.log(scales[b]) / 2 - pins[b, 0] - pins[b, 1] * noise[b]
        scales[b] = np.exp(t)
    for k in range(len(x)):
        y[k] = x[k] / scales[blocks[k]] / spread[k]
    for e in range(len(effects)):
        y[effects[e]] -= dot(drag[e], shift) / spread[effects[e]]
    _stretch(layout, modes, stretch, y, True)
    for s in range(len(shared)):
        y[shared[s]] = dot(whitening[1, s], shift)
    return y


@jit
def log_density(
    geometry: Geometry, density: tuple[int, int], y: np.ndarray, x: np.ndarray, gradient: np.ndarray
) -> tuple[float, float]:
    """The log density of y and the model's own. Fills in x and the gradient in y.

    `density` holds the addresses of a `CDensity`.
    """
    blocks, pins, spread, layout, modes, stretch, shared, centre, whitening = geometry[:9]
    effects, drag, shear = geometry[9:]
    n_blocks, n_scalars, scratch = len(pins), len(centre), np.empty((5, len(shared) + 1))
    shift, through, scales, pulls, value = (
        scratch[0],
        scratch[1],
        scratch[2],
        scratch[3],
        scratch[4],
    )
    for s in range(len(shared)):
        through[s] = y[shared[s]]
    for s in range(len(shared)):
        shift[s] = dot(whitening[0, s], through)
    copy(x, y)
    _stretch(layout, modes, stretch, x, False)
    for k in range(len(x)):
        x[k] *= spread[k]
    for e in range(len(effects)):
        x[effects[e]] += dot(drag[e], shift)
    _products(blocks, x, x, pulls[:n_blocks])
    added, scales[n_blocks], pulls[n_blocks] = 0.0, 1.0, 0.0
    for b in range(n_blocks):
        t, strain = shift[n_scalars + b], (np.log(pulls[b]) / 2 - pins[b, 0]) / pins[b, 1]
        scales[b] = np.exp(t)
        pulls[b] = strain / pins[b, 1] / pulls[b] / scales[b]
        added += pins[b, 2] * t - strain**2 / 2
    for k in range(len(x)):
        x[k] *= scales[np.uint64(blocks[k])]
    for s in range(n_scalars):
        x[shared[s]] = centre[s] + shift[s]

    apply_shear(layout, effects, shear, x, 1.0)
    if call(0, density[0], (len(x), x, gradient, value, density[1])):
        return -np.inf, -np.inf
    pull_back(layout, effects, shear, x, gradient)
    apply_shear(layout, effects, shear, x, -1.0)

    _products(blocks, gradient, x, through[n_scalars : len(shared)])
    for b in range(n_blocks):
        through[n_scalars + b] += pins[b, 2]
    for s in range(n_scalars):
        through[s] = gradient[shared[s]]
    for k in range(len(x)):
        block = np.uint64(blocks[k])
        gradient[k] = gradient[k] * scales[block] - pulls[block] * x[k]
    for e in range(len(effects)):
        add_multiple(through[: len(shared)], gradient[effects[e]], drag[e])
    for k in range(len(x)):
        gradient[k] *= spread[k]
    _stretch(layout, modes, stretch, gradient, False)
    for s in range(len(shared)):
        gradient[shared[s]] = 0.0
        for j in range(len(shared)):
            gradient[shared[s]] += whitening[0, j, s] * through[j]
    apply_shear(layout, effects, shear, x, 1.0)
    return value[0] + added, value[0]
