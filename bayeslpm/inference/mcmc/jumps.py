"""Metropolis jumps between modes: a node, or a group of nodes, is reflected in a plane.

A group keeps its inner distances, and often fits on either side of a crowd that NUTS cannot carry
it through. Most tries are hopeless, so acceptance is delayed (Christen and Fox 2005): it is decided
in stages, whose ratios multiply to the whole one and each invert for the reverse move.

A node that moves over time is reflected with its whole path or a stretch of it. Its mean position
over that stretch sets the plane.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import carray

from bayeslpm.inference.mcmc.conditional import Conditional
from bayeslpm.inference.mcmc.groups import Groups
from bayeslpm.inference.mcmc.planes import KINDS, draw_plane
from bayeslpm.inference.mcmc.vectors import add_multiple, copy
from bayeslpm.inference.target import Target
from bayeslpm.kernel.pointers import call, pointer
from bayeslpm.kernel.rows import Rows, row_sum, set_column, side_by_side, whole_rows, work_table
from bayeslpm.kernel.uniforms import Stream, uniform
from bayeslpm.likelihood import Likelihood
from bayeslpm.runtime.compiling import inlined, jit, reordered

# What is counted for each group and kind of plane: tries, rows of pairs summed, tries that the
# likelihood passed, and jumps.
TRIED, ROWS, PASSED, ACCEPTED = range(4)
# The later stages seldom make up for more than this, so the excess is judged without them.
_DOUBT = 4.0
_BUNCH = 4  # Tries in a visit to a group, at least. Each visit sums its present rows.


class Schedule(NamedTuple):
    """The mean number of `tries` a draw, by group and kind of plane.

    A jump is left to NUTS if its squared length is less than the group's `shortest`.
    """

    tries: np.ndarray
    shortest: np.ndarray


class _Model(NamedTuple):
    """`functions` has the addresses of a `Conditional`'s. `paths` is (frame, node, dim)."""

    functions: np.ndarray
    paths: np.ndarray
    sides: np.ndarray
    n_networks: int
    n_features: int
    n_scalars: int
    n_law: int
    power: float
    drifts: bool


def rows_of(likelihoods: Sequence[Likelihood], single: bool) -> Rows:
    ends = range(1 + likelihoods[0].network.bipartite)
    strips = [likelihoods[0].formula.value(single, bool(x)).address for x in ends]
    return side_by_side([whole_rows(x.table, strips) for x in likelihoods])


class Jumps:
    """The kernel for the likelihood to the `power`. It adds to its `counts`."""

    def __init__(
        self,
        target: Target,
        model: Conditional,
        groups: Groups,
        rows: Rows,
        schedule: Schedule,
        power: float,
        single: bool,
    ) -> None:
        formula = target.likelihood.formula
        width, n_scalars, count = len(formula.first), len(formula.scalars), len(target.tables)
        side = target.network.side
        described = _Model(
            np.array([x[:2] for x in model[:4]]),
            target.paths.swapaxes(0, 1).copy(),
            np.zeros(target.n) if side is None else side.astype(float),
            count,
            width,
            n_scalars,
            model.n_law,
            power,
            target.drifts,
        )
        size = count * ((target.n - 1) * width + n_scalars + 1) + target.paths.size + model.n_law
        unpacked = np.empty(size)
        self._model = model  # Its addresses live as long as it does.
        self.counts = np.zeros((4, *schedule.tries.shape))
        self._arguments = (
            described,
            rows,
            work_table(rows, width, single),
            unpacked,
            groups,
            schedule,
            self.counts,
        )

    def step(self, point: np.ndarray, stream: Stream) -> None:
        """Move `point` in place."""
        _sweep(point, stream, *self._arguments)


@jit
def moves_centre(size: Any, n: int) -> Any:
    """Whether a group's jump can shift the layout by a fair part of its centre's sd."""
    return (size > 1) & (100 * size**2 > n)


@inlined
def _log_prior(
    model: _Model,
    law: np.ndarray,
    members: np.ndarray,
    places: np.ndarray,
    shift: np.ndarray,
    whole: bool,
) -> float:
    """Of a group or of the `whole` layout. `law` has the parameters, then room to work."""
    function, results = model.functions[1 + whole], law.ctypes.data + 8 * (len(law) - 2)
    total, end = 0.0, model.n_law
    for m in range(len(places)):
        for first in range(0, places.shape[1], len(shift)):
            for k in range(len(shift)):
                law[end + first + k] = places[m, first + k] + shift[k]
        end += places.shape[1]
        if not whole or m == len(places) - 1:
            law[model.n_law - 1] = model.sides[members[0 if whole else m]]
            if call(0, function[0], (end, law, results, results + 8, function[1])):
                return -np.inf
            total, end = total + law[-1], model.n_law
    return total


@reordered
def _mean_of(path: np.ndarray, mean: np.ndarray) -> None:
    for k in range(len(mean)):
        total = 0.0
        for first in range(0, len(path), len(mean)):
            total += path[first + k]
        mean[k] = total * (len(mean) / len(path))


@inlined
def _move(scalars: np.ndarray, network: int, path: np.ndarray, dim: int, into: np.ndarray) -> None:
    """A node's coordinates in one network, whose weight on them ends its `scalars`."""
    first = network * dim % len(path)
    for k in range(dim):
        into[k] = scalars[network, -1] * path[first + k]


@inlined
def _stretch(frames: int, dim: int, stream: Stream) -> tuple[int, int, int]:
    """Where it starts and stops in a path, and `dim`: the whole, a beginning, an end or a wave."""
    if frames == 1:
        return 0, dim, dim
    kind, cut = int(4 * uniform(stream)), int(frames * uniform(stream))
    return (cut if kind > 1 else 0) * dim, (cut + 1 if kind % 2 else frames) * dim, dim


@jit
def _log_likelihood(
    rows: Rows,
    work: np.ndarray,
    features: np.ndarray,
    scalars: np.ndarray,
    node: int,
    path: np.ndarray,
    stretch: tuple[int, int, int],
) -> float:
    """Of a node's pairs, were it on that `path`, in the networks that a `_stretch` of it enters."""
    (start, stop, dim), total, n = stretch, 0.0, len(features) // len(scalars)
    for network in range(len(scalars)):
        if not start <= network * dim % len(path) < stop:
            continue
        own = scalars[network]
        copy(own, features[network * n + node])
        _move(scalars, network, path, dim, own)
        total += row_sum(rows, work, own[:-1], network * n + node)
    return total


@jit
def _sweep(
    point: np.ndarray,
    stream: Stream,
    model: _Model,
    rows: Rows,
    work: np.ndarray,
    unpacked: np.ndarray,
    groups: Groups,
    schedule: Schedule,
    counts: np.ndarray,
) -> None:
    (frames, n, dim), width, value = model.paths.shape, model.n_features, np.empty(1)
    call(0, model.functions[0, 0], (len(point), point, unpacked, value, model.functions[0, 1]))
    count, length = model.n_networks, frames * dim
    features = carray(pointer(unpacked.ctypes.data), (count * n, width), np.float64)
    # For each network: a node's features, the parameters, room for a sum, and the weight.
    scalars, law = np.empty((count, model.n_scalars + 2)), np.empty(model.n_law + n * length + 2)
    start = count * n * width
    for network in range(count):
        copy(scalars[network, width:], unpacked[start:])
        start += model.n_scalars - width + 1
        scalars[network, -1] = unpacked[start - 1]
    paths = carray(pointer(unpacked.ctypes.data + 8 * start), (n, length), np.float64)
    copy(law, unpacked[len(unpacked) - model.n_law :])
    # Every node lies on its path plus `shift`, which the likelihood cannot see.
    vectors = np.zeros((7, dim))
    plane, total, others, shift, new_shift = (
        vectors[:3],
        vectors[3],
        vectors[4],
        vectors[5],
        vectors[6],
    )
    places, sums, means = np.empty((2, n, length)), np.empty((2, n)), np.empty((2, n, dim))
    for site in range(count * n):
        set_column(rows, work, features, site, 1.0)
    for node in range(n):
        _mean_of(paths[node], means[0, node])
        add_multiple(total, 1.0, means[0, node])

    for group in range(len(schedule.tries)):
        shares, usual = schedule.tries[group], 0.0
        for kind in range(KINDS):
            usual += shares[kind]
        tries = (
            int(usual + uniform(stream))
            if usual > _BUNCH
            else _BUNCH * (uniform(stream) * _BUNCH < usual)
        )
        if not tries:
            continue
        low, high = groups.starts[group, 0], groups.starts[group + 1, 0]
        members, sides, size = groups.members[low:high], groups.sides[low:high], high - low
        partners = groups.partners[groups.starts[group, 1] : groups.starts[group + 1, 1]]
        old, new, old_sums, new_sums = places[0, :size], places[1, :size], sums[0], sums[1]
        own, stretch = means[1, :size], _stretch(frames, dim, stream)
        start, stop, _ = stretch
        for partner in partners[: len(partners) * (frames > 1)]:
            _mean_of(paths[partner, start:stop], means[0, partner])
        for m in range(size):
            for network in range(count):
                set_column(rows, work, features, network * n + members[m], 0.0)
            copy(old[m], paths[members[m]])
            copy(new[m], old[m])
            _mean_of(old[m], own[m])
            add_multiple(total, -1.0, own[m])
            _mean_of(old[m, start:stop], own[m])
        for k in range(dim):
            others[k] = total[k] / (n - size)
        # A group that moves alone takes the layout off centre, which the law would refuse.
        whole, summed, prior = model.drifts and moves_centre(size, n), 0, np.nan

        for _ in range(tries):
            kind, rest = 0, uniform(stream) * usual
            while kind < KINDS - 1 and rest >= shares[kind]:
                kind, rest = kind + 1, rest - shares[kind]
            offset = draw_plane(kind, means[0], own, sides, partners, others, plane, stream)
            squares = heights = 0.0
            for m in range(size):
                for first in range(start, stop, dim):
                    height = -offset
                    for k in range(dim):
                        height += plane[0, k] * old[m, first + k]
                    for k in range(dim):
                        new[m, first + k] = old[m, first + k] - 2 * height * plane[0, k]
                    squares += 4 * height * height * (dim / (stop - start))
                    heights += height / frames
            counts[TRIED, group, kind] += 1
            passed, gain, judged, m = squares > schedule.shortest[group], 0.0, 0.0, 0
            while passed and m < size:
                node = members[m]
                if m == summed:
                    old_sums[m] = _log_likelihood(
                        rows, work, features, scalars, node, old[m], stretch
                    )
                    counts[ROWS, group, kind], summed = counts[ROWS, group, kind] + 1, summed + 1
                new_sums[m] = _log_likelihood(rows, work, features, scalars, node, new[m], stretch)
                gain, m = gain + model.power * (new_sums[m] - old_sums[m]), m + 1
                if m == size or not m & (m - 1):  # After 1, 2, 4, ... members, and after all.
                    excess = gain - min(max(gain, -_DOUBT), _DOUBT)
                    passed, judged = (
                        np.isfinite(gain) and uniform(stream) < np.exp(excess - judged),
                        excess,
                    )
            counts[ROWS, group, kind] += m
            if not passed:
                continue
            counts[PASSED, group, kind] += 1
            if np.isnan(prior):
                prior = _log_prior(model, law, members, paths if whole else old, shift, whole)
            copy(new_shift, shift)
            add_multiple(new_shift, whole * 2 * heights / n, plane[0])
            for m in range(size):
                copy(paths[members[m]], new[m])
            new_prior = _log_prior(model, law, members, paths if whole else new, new_shift, whole)
            if uniform(stream) < np.exp(gain - judged + new_prior - prior):
                prior, old, new, old_sums, new_sums = new_prior, new, old, new_sums, old_sums
                copy(shift, new_shift)
                counts[ACCEPTED, group, kind] += 1
            for m in range(size):
                copy(paths[members[m]], old[m])
                _mean_of(old[m, start:stop], own[m])

        for m in range(size):
            for network in range(count):
                _move(scalars, network, old[m], dim, features[network * n + members[m]])
                set_column(rows, work, features, network * n + members[m], 1.0)
            _mean_of(old[m], means[0, members[m]])
            add_multiple(total, 1.0, means[0, members[m]])

    both = np.empty(len(point) + n * length)
    copy(both, point)
    for node in range(n):
        for k in range(length):
            both[len(point) + node * length + k] = paths[node, k] + shift[k % dim]
    packed = np.empty((frames, n, dim))
    call(0, model.functions[3, 0], (len(both), both, packed, value, model.functions[3, 1]))
    for frame in range(frames):
        for node in range(n):
            for k in range(dim):
                point[model.paths[frame, node, k]] = packed[frame, node, k]
