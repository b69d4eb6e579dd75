"""The coordinates in which NUTS runs. The change of variables leaves the posterior as it is.

With P a linear map, and a block being the positions or one kind of node effect:

    block = exp(t) · P u        the norm of P u is softly pinned, so t alone carries the scale
    scalars = W v + S (t, mean of each block) + centre

P stretches the slow, long-wavelength modes of the network. W whitens the scalars, and S lets
them follow the scale, as the intercept and the variances must. Where the data are weak, this is
the non-centred model; where they are strong, the centred one.
"""

from functools import partial
from typing import Any

import numpy as np
from numba import carray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bayeslpm.components import Role
from bayeslpm.data.spectral import extreme_eigenpairs
from bayeslpm.inference.curvature import (
    fastest_precision,
    inverse_root,
    negative_hessian,
    node_precision,
    prior_precision,
)
from bayeslpm.inference.target import Target
from bayeslpm.kernel.interpreter import C_SIGNATURE
from bayeslpm.kernel.pointers import address_table, call, pointer
from bayeslpm.runtime.compiling import c_function, inlined, jit

_MAX_MODES = 48


class Geometry:
    """Fitted at `point`, which should be a typical draw. `start` is that point's image."""

    def __init__(self, target: Target, point: np.ndarray) -> None:
        density, dim = target.density, target.dim
        declared = [target.posterior.block(name) for name in density.slices]
        means = [x.name for x in declared if x.moves and x.role is not Role.NODE]
        position, *effects = target.posterior.names(Role.NODE)
        groups = [[position, *means], *([name] for name in effects)]
        blocks = [target.indices(*names) for names in groups]
        scalars = np.setdiff1d(np.arange(density.size), np.concatenate(blocks))
        precision = node_precision(target, point)
        self._function = fastest_precision(target, density, point, precision).c_function(
            threads=True
        )
        prior = prior_precision(target, point)[:, 0].mean()
        one_tie = _information_in_a_tie(target, precision[:, 0] - prior)
        precision[:, :dim] = precision[:, :dim].clip(one_tie)
        spread = np.ones(density.size)
        spread[target.nodal] = precision**-0.5
        for k in target.indices(*means):
            bend = negative_hessian(target.prior, point, target.prior(point)[1], np.array([k]))
            spread[k] = max(bend.item(), prior) ** -0.5
        modes, stretch = _slow_modes(target, precision[:, 0], prior, one_tie)

        gradient = density(point)[1]
        whiten = inverse_root(negative_hessian(density, point, gradient, scalars))
        pulls = np.zeros((len(scalars), 2 * len(blocks)))
        for b, block in enumerate(blocks):
            # Shifting the positions changes nothing, but shifting the effects moves the intercept.
            directions = [point[block] - point[block].mean(), 1] if b else [point[block]]
            for column, direction in zip((b, len(blocks) + b), directions, strict=False):
                moved = point.copy()
                moved[block] += 1e-5 * direction
                pulls[:, column] = (density(moved)[1] - gradient)[scalars] / 1e-5
        shear = whiten @ whiten.T @ pulls
        centre = point[scalars] - shear[:, len(blocks) :] @ [point[x].mean() for x in blocks]

        layout = target.nodal[:, :dim]
        start, radial = point / spread, point * spread
        start[layout] -= modes.T @ ((stretch / (1 + stretch))[:, None] * (modes @ start[layout]))
        radial[layout] += modes.T @ (stretch[:, None] * (modes @ radial[layout]))
        start[scalars] = 0
        self.start = np.concatenate([start, np.zeros(len(blocks))])
        squares = np.array([point[x] @ point[x] for x in blocks])
        # Each pin is a little tighter than a unit step in u.
        widths = 0.7 * np.array([np.linalg.norm(radial[x]) for x in blocks]) / squares
        membership = np.full(density.size, -1)
        for b, block in enumerate(blocks):
            membership[block] = b

        self._density = density
        self._arrays = [
            np.array([self._function.function, self._function.data, layout[0, 0], dim]),
            membership,
            scalars,
            spread,
            np.ascontiguousarray(modes),
            stretch,
            np.column_stack([np.log(squares) / 2, widths, list(map(len, blocks))]),
            np.column_stack([centre, whiten, shear]),
            units := np.ones(len(self.start)),
        ]
        self.table = address_table(self._arrays)
        self._set_units(units)

    def _set_units(self, units: np.ndarray) -> None:
        """nutpie takes no mass matrix: it starts from variances of 1 / |gradient|. Choose each
        coordinate's unit so that this is the scale wanted: 1, or for t its conditional spread."""
        slope, wanted = self.evaluate(self.start)[1], np.ones(len(units))
        for k in range(self._density.size, len(units)):
            moved = self.start.copy()
            moved[k] += 1e-3  # Long enough to show in single precision.
            wanted[k] = max(abs(slope[k] - self.evaluate(moved)[1][k]) / 1e-3, 1) ** -0.5
        units[:] = wanted**2 * np.abs(slope).clip(1e-9)
        self.start /= units

    def evaluate(self, y: np.ndarray) -> tuple[float, np.ndarray]:
        """The sampler's log density and its gradient."""
        gradient, value = np.zeros(len(y)), np.zeros(1)
        pointers = map(np.ctypeslib.as_ctypes, (y, gradient, value))
        log_density.ctypes(len(y), *pointers, self.table.ctypes.data)
        return value[0], gradient

    def to_model(self, draws: np.ndarray, logp: np.ndarray) -> dict[str, np.ndarray]:
        """The model's unconstrained vectors and log density, from the sampler's."""
        points, added = _all_forward(np.array(draws, order="C"), self.table, self._density.size)
        return {"point": points, "logp": logp - added}


def _information_in_a_tie(target: Target, information: np.ndarray) -> float:
    """The least precision to grant a node. One that is alone now would otherwise move so fast
    that its next encounter wrecks the trajectory."""
    if not target.moves_freely:
        return 0.0
    return 2 * float(np.median(information / (1 + target.likelihood.network.degrees)).clip(0))


def _slow_modes(
    target: Target, precision: np.ndarray, prior: float, least: float
) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal patterns over the nodes, and by how much more than one each is stretched.

    Ties act as springs, so the positions' precision is about a weighted graph Laplacian.
    """
    network, n = target.likelihood.network, target.n
    if not target.moves_freely:
        return np.zeros((0, n)), np.zeros(0)
    adjacency = network.adjacency(symmetric=True)
    # Symmetric spring constants, whose sum at each node is the data's share of its precision.
    share, weights = (precision - prior).clip(1e-9), np.ones(n)
    for _ in range(20):
        weights = np.sqrt(weights * share / (adjacency @ weights + 1e-9)).clip(max=1e6)
    weights *= np.sqrt(np.minimum(1, share / (weights * (adjacency @ weights) + 1e-12)))
    # Small components would use up the modes, and jumps move them better.
    labels = connected_components(adjacency)[1]
    weights *= np.bincount(labels)[labels] >= min(n / 10, 20)
    scaling = sparse.diags_array(weights / np.sqrt(precision))
    count = min(_MAX_MODES, n // 4 + 1)
    coupling, modes = extreme_eigenpairs(scaling @ adjacency @ scaling, count, tol=1e-4)
    softness = (1 - coupling).clip(prior / precision.mean())
    softness = softness.clip(0.5 * least * (modes**2 / precision[:, None]).max(axis=0))
    slow = softness < 0.5
    return modes[:, slow].T, softness[slow] ** -0.5 * 0.5**0.5 - 1


@inlined
def _integers(table: np.ndarray, k: int) -> np.ndarray:
    return carray(pointer(table[k, 0]), (table[k, 1],), np.int64)


@inlined
def _vector(table: np.ndarray, k: int) -> np.ndarray:
    return carray(pointer(table[k, 0]), (table[k, 1],), np.float64)


@inlined
def _matrix(table: np.ndarray, k: int) -> np.ndarray:
    return carray(pointer(table[k, 0]), (table[k, 1], table[k, 2]), np.float64)


@inlined
def _stretch(x: np.ndarray, table: np.ndarray) -> None:
    """Stretch the positions along the slow modes, in place. The map is its own transpose."""
    offset, dim = _integers(table, 0)[2], _integers(table, 0)[3]
    modes, stretch = _matrix(table, 4), _vector(table, 5)
    column = np.empty(modes.shape[1])
    for k in range(dim):
        for i in range(len(column)):
            column[i] = x[offset + i * dim + k]
        for m in range(len(modes)):
            amount = 0.0
            for i in range(len(column)):
                amount += modes[m, i] * column[i]
            for i in range(len(column)):
                column[i] += amount * stretch[m] * modes[m, i]
        for i in range(len(column)):
            x[offset + i * dim + k] = column[i]


@inlined
def _forward(y: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The model's vector, each block's scale and pin's pull, and the log of pins and Jacobian."""
    membership, scalars, spread = _integers(table, 1), _integers(table, 2), _vector(table, 3)
    pins, affine = _matrix(table, 6), _matrix(table, 7)
    size, n_scalars, n_blocks = len(membership), len(scalars), len(pins)
    units, x, inputs = _vector(table, 8), np.empty(size), np.empty(affine.shape[1])
    for k in range(size):
        x[k] = y[k] * units[k]
    inputs[0] = 1.0
    for s in range(n_scalars):
        inputs[1 + s] = x[scalars[s]]
    scales, pulls, added = np.empty(n_blocks), np.empty(n_blocks), 0.0
    _stretch(x, table)
    for b in range(n_blocks):
        centre, width, count = pins[b, 0], pins[b, 1], pins[b, 2]
        t, squares, total = y[size + b] * units[size + b], 0.0, 0.0
        scales[b] = np.exp(t)
        for k in range(size):
            if membership[k] == b:
                x[k] *= scales[b] * spread[k]
                squares += x[k] ** 2
                total += x[k]
        strain = (np.log(squares) / 2 - t - centre) / width
        pulls[b], added = strain / width / squares, added + count * t - strain**2 / 2
        inputs[1 + n_scalars + b], inputs[1 + n_scalars + n_blocks + b] = t, total / count
    for s in range(n_scalars):
        x[scalars[s]] = 0.0
        for k in range(len(inputs)):
            x[scalars[s]] += affine[s, k] * inputs[k]
    return x, scales, pulls, added


@jit
def _all_forward(draws: np.ndarray, table: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    points, added = np.empty((len(draws), size)), np.empty(len(draws))
    for draw in range(len(draws)):
        x, _, _, added[draw] = _forward(draws[draw], table)
        for k in range(size):
            points[draw, k] = x[k]
    return points, added


@partial(c_function, C_SIGNATURE)
def log_density(length: int, point: Any, gradient: Any, value: Any, data: Any) -> int:
    """The sampler's target. `data` is the table of a `Geometry`."""
    y, out, table = (
        carray(point, (length,)),
        carray(gradient, (length,)),
        carray(data, (9, 4), np.int64),
    )
    function, density_data = _integers(table, 0)[0], _integers(table, 0)[1]
    membership, scalars, spread = _integers(table, 1), _integers(table, 2), _vector(table, 3)
    pins, affine = _matrix(table, 6), _matrix(table, 7)
    size, n_scalars, n_blocks = len(membership), len(scalars), len(pins)
    x, scales, pulls, added = _forward(y, table)
    if call(0, function, (size, x, gradient, value, density_data)):
        return 4
    through = np.zeros(affine.shape[1])
    for s in range(n_scalars):
        for k in range(len(through)):
            through[k] += affine[s, k] * out[scalars[s]]
    for s in range(n_scalars):
        out[scalars[s]] = through[1 + s]
    for b in range(n_blocks):
        count, along = pins[b, 2], 0.0
        via_mean = through[1 + n_scalars + n_blocks + b] / count
        for k in range(size):
            if membership[k] == b:
                along += (out[k] + via_mean) * x[k]
                out[k] = (out[k] + via_mean - pulls[b] * x[k]) * scales[b] * spread[k]
        out[size + b] = along + count + through[1 + n_scalars + b]
    _stretch(out, table)
    units = _vector(table, 8)
    for k in range(len(units)):
        out[k] *= units[k]
    value[0] += added
    return 0 if np.isfinite(value[0]) else 4
