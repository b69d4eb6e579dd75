"""Metropolis jumps between modes: a node, or a weakly attached group, is mirrored in a plane.

A node with few ties often fits on either side of a crowd, and NUTS cannot carry it through. A
plane is fixed by nodes outside the group, so mirroring twice restores the group, and the move is
accepted with the plain ratio of densities. Most planes lead nowhere; a survey finds the rest.
"""

import numpy as np

from bayeslpm.alignment import align
from bayeslpm.compiling import jit
from bayeslpm.inference.density import call_density, function_address, pointer
from bayeslpm.inference.landscape import Landscape
from bayeslpm.inference.reflections import groups_around, loose_groups
from bayeslpm.parallel import thread_map

_LAG, _SURVEYED_DRAWS, _SCREENED_DRAWS = 5, 120, 24
# Squared lengths, in strides: of one far jump, and on average over a draw's tries.
_FAR, _WORTHWHILE = 6, 2
_CLOSER_LOOK, _MOST_PLANES, _TRIES_A_DRAW = 10, 30, 8


# Each group's planes. A row (a, b, c, d, u) goes through z_a + u (z_b - z_a), normal to z_c - z_d.
type Jumps = dict[tuple[int, ...], np.ndarray]


def find_jumps(
    landscape: Landscape,
    points: np.ndarray,
    tries: int,
    suspects: list[int],
    rng: np.random.Generator,
) -> Jumps:
    """The jumps that reach further than NUTS did in the (chain, draw, size) `points`.

    Each loose group gets about `tries` random planes. `suspects` always get a closer look.
    """
    if not landscape.moves_freely:
        return {}
    survey, adjacency = _Survey(landscape, points, rng), landscape.starts.adjacency
    doubted = {tuple(x) for x in groups_around(adjacency, suspects)}
    groups = sorted(doubted | {tuple(x) for x in loose_groups(adjacency, rng)})

    def look(job: tuple[tuple[int, ...], np.random.Generator]) -> np.ndarray:
        group, rng = job
        mirror, count = _Mirror(landscape, group), int(tries / len(group) ** 0.5)
        if group in doubted:  # Its own stride is no guide: it may be made of rare, long jumps.
            usual = len(group) * float(np.median(survey.stride))
            return survey.far_planes(mirror, usual, _SURVEYED_DRAWS, _CLOSER_LOOK * count, rng)
        stride = survey.stride[mirror.group].sum()
        planes = survey.far_planes(mirror, stride, _SCREENED_DRAWS, count, rng)
        if len(planes):
            planes = survey.far_planes(mirror, stride, _SURVEYED_DRAWS, _CLOSER_LOOK * count, rng)
        useful = len(planes) and survey.reach(mirror, planes, rng) > _WORTHWHILE * stride
        return planes if useful else planes[:0]

    found = thread_map(look, zip(groups, rng.spawn(len(groups)), strict=True))
    return {group: x for group, x in zip(groups, found, strict=True) if len(x)}


def take_jumps(
    landscape: Landscape, jumps: Jumps, points: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Try each jump a few times on each of `points`, in place. Returns the gains in log density."""
    gains = (_Mirror(landscape, group).jump(points, planes, rng) for group, planes in jumps.items())
    return sum(gains, np.zeros(len(points)))


class _Survey:
    """Some of the draws, and each node's `stride`: the mean square that NUTS covers in `_LAG`."""

    def __init__(self, landscape: Landscape, points: np.ndarray, rng: np.random.Generator) -> None:
        chain = np.arange(_SURVEYED_DRAWS) % len(points)
        draw = rng.integers(_LAG, points.shape[1], _SURVEYED_DRAWS)
        self.landscape, self.points = landscape, points[chain, draw]
        layouts = (map(landscape.layout, x) for x in (self.points, points[chain, draw - _LAG]))
        steps = [align(before, after) - after for after, before in zip(*layouts, strict=True)]
        self.stride = np.square(steps).sum(axis=2).mean(axis=0)

    def far_planes(
        self, mirror: "_Mirror", stride: float, draws: int, tries: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Random planes that would have been accepted for a far jump."""
        planes = mirror.random_planes((draws, 1 + tries // draws), rng)
        never = np.full(planes.shape[:2], np.inf)
        gains, squares = mirror.attempt(self.points[:draws], planes, never)
        hit = (squares > _FAR * stride) & (gains > -rng.exponential(size=gains.shape))
        return rng.permutation(planes[hit])[:_MOST_PLANES]

    def reach(self, mirror: "_Mirror", planes: np.ndarray, rng: np.random.Generator) -> float:
        """The mean square that one draw's tries cover."""
        moved = self.points.copy()
        mirror.jump(moved, planes, rng)
        return float(np.square(moved - self.points).sum(axis=1).mean())


class _Mirror:
    """The model's own density, summed over just the pairs that mirroring `group` changes."""

    def __init__(self, landscape: Landscape, group: tuple[int, ...]) -> None:
        self.group, self.landscape = np.array(group, dtype=np.int64), landscape
        table = landscape.likelihood.design.table_leaving(self.group)
        self.density = landscape.compiled_density.with_data(**table._asdict())

    def random_planes(self, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        """Planes through a partner of the group, or between two."""
        others = np.setdiff1d(np.arange(self.landscape.n), self.group)
        partners = self.landscape.starts.adjacency[self.group].indices
        partners = partners[~np.isin(partners, self.group)]
        ends = [rng.choice(partners if len(partners) else others, shape) for _ in range(2)]
        normal = [rng.choice(others, shape) for _ in range(2)]
        return np.stack([*ends, *normal, rng.uniform(-1, 1, shape).clip(0)], axis=-1)

    def jump(self, points: np.ndarray, planes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Metropolis steps on each of `points`, in place. Returns what each gained."""
        # A group that needed more surveys has more planes, and gets more tries. Fresh planes
        # serve a state unlike any that was surveyed.
        tries = _TRIES_A_DRAW * -(-len(planes) // _MOST_PLANES)
        fresh = self.random_planes((len(points), tries // 2), rng)
        planes = np.concatenate([fresh, rng.choice(planes, (len(points), tries))], axis=1)
        bars = -rng.exponential(size=planes.shape[:2])
        gains, _ = self.attempt(points, planes, bars)
        return gains.sum(axis=1, where=gains > bars)

    def attempt(
        self, points: np.ndarray, planes: np.ndarray, bars: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each try's gain in log density, and its squared length. Gains above `bars` are taken."""
        density, dim = self.density, self.landscape.likelihood.dim
        addresses = function_address(density.as_c_function()), density.data_address
        layout = self.landscape.nodal[:, :dim].copy()
        return _attempt(*addresses, points, layout, self.group, planes, bars)


@jit
def _attempt(
    function: int,
    data: int,
    points: np.ndarray,
    layout: np.ndarray,
    group: np.ndarray,
    planes: np.ndarray,
    bars: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    gains, squares = np.full(bars.shape, -np.inf), np.zeros(bars.shape)
    size, slope, value = points.shape[1], np.empty(points.shape[1]), np.empty(1)
    for draw, point in enumerate(points):
        call_density(function, size, point.ctypes, slope.ctypes, value.ctypes, pointer(data))
        current = value[0]
        for turn, (a, b, c, d, u) in enumerate(planes[draw]):
            origin = (1 - u) * point[layout[int(a)]] + u * point[layout[int(b)]]
            normal, moved = point[layout[int(c)]] - point[layout[int(d)]], point.copy()
            for node in group:
                step = normal * (2 * ((point[layout[node]] - origin) * normal).sum())
                step /= (normal**2).sum()
                for k in range(len(step)):
                    moved[layout[node, k]] -= step[k]
                    squares[draw, turn] += step[k] ** 2
            if not call_density(
                function, size, moved.ctypes, slope.ctypes, value.ctypes, pointer(data)
            ):
                gains[draw, turn] = value[0] - current
            if gains[draw, turn] > bars[draw, turn]:
                current = value[0]
                for k in range(size):
                    point[k] = moved[k]
    return gains, squares
