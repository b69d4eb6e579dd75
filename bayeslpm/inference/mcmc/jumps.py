"""Metropolis jumps between modes: a node, or a weakly attached group, is mirrored in a plane.

A node with few ties often fits on either side of a crowd, and NUTS cannot carry it through. A
plane is fixed by nodes outside the group, so mirroring twice restores the group, and the move is
accepted with the plain ratio of densities. Most planes lead nowhere; a survey finds the rest.
"""

import numpy as np

from bayeslpm.inference.reflections import groups_around, loose_groups
from bayeslpm.inference.target import Target
from bayeslpm.kernel.pointers import call
from bayeslpm.runtime.compiling import jit
from bayeslpm.runtime.parallel import thread_map
from bayeslpm.spaces.alignment import align

_LAG, _SURVEYED_DRAWS, _SCREENED_DRAWS = 5, 120, 24
# Squared lengths, in strides: of one far jump, and on average over a draw's tries.
_FAR, _WORTHWHILE = 6, 2
_CLOSER_LOOK, _MOST_PLANES, _TRIES_A_DRAW = 10, 30, 8


# Each group's planes. A row (a, b, c, d, u) goes through z_a + u (z_b - z_a), normal to z_c - z_d.
type Jumps = dict[tuple[int, ...], np.ndarray]


def find_jumps(
    target: Target,
    points: np.ndarray,
    tries: int,
    suspects: list[int],
    rng: np.random.Generator,
) -> Jumps:
    """The jumps that reach further than NUTS did in the (chain, draw, size) `points`.

    Each loose group gets about `tries` random planes. `suspects` always get a closer look.
    """
    if not target.moves_freely:
        return {}
    survey, adjacency = _Survey(target, points, rng), target.starts.adjacency
    doubted = {tuple(x) for x in groups_around(adjacency, suspects)}
    groups = sorted(doubted | {tuple(x) for x in loose_groups(adjacency, rng)})

    def look(job: tuple[tuple[int, ...], np.random.Generator]) -> np.ndarray:
        group, rng = job
        mirror, count = _Mirror(target, group), int(tries / len(group) ** 0.5)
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
    target: Target, jumps: Jumps, points: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Try each jump a few times on each of `points`, in place. Returns the gains in log density."""
    gains = (_Mirror(target, group).jump(points, planes, rng) for group, planes in jumps.items())
    return sum(gains, np.zeros(len(points)))


class _Survey:
    """Some of the draws, and each node's `stride`: the mean square that NUTS covers in `_LAG`."""

    def __init__(self, target: Target, points: np.ndarray, rng: np.random.Generator) -> None:
        chain = np.arange(_SURVEYED_DRAWS) % len(points)
        draw = rng.integers(_LAG, points.shape[1], _SURVEYED_DRAWS)
        self.target, self.points = target, points[chain, draw]
        layouts = (map(target.layout, x) for x in (self.points, points[chain, draw - _LAG]))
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

    def __init__(self, target: Target, group: tuple[int, ...]) -> None:
        self.group, self.target = np.array(group, dtype=np.int64), target
        tables = [x.design.table_leaving(self.group) for x in target.posterior.likelihoods]
        self.density = target.density.varied(tables=tables).c_function()

    def random_planes(self, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        """Planes through a partner of the group, or between two."""
        others = np.setdiff1d(np.arange(self.target.n), self.group)
        partners = self.target.starts.adjacency[self.group].indices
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
        thresholds = -rng.exponential(size=planes.shape[:2])
        gains, _ = self.attempt(points, planes, thresholds)
        return gains.sum(axis=1, where=gains > thresholds)

    def attempt(
        self, points: np.ndarray, planes: np.ndarray, thresholds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each try's gain in log density and squared length. Those above `thresholds` are taken."""
        addresses, layout = self.density[:2], self.target.nodal[:, : self.target.dim].copy()
        return _attempt(*addresses, points, layout, self.group, planes, thresholds)


@jit
def _attempt(
    function: int,
    data: int,
    points: np.ndarray,
    layout: np.ndarray,
    group: np.ndarray,
    planes: np.ndarray,
    thresholds: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    gains, squares = np.zeros(thresholds.shape), np.zeros(thresholds.shape)
    size, dim = points.shape[1], layout.shape[1]
    moved, slope, value, normal = np.zeros(size), np.zeros(size), np.zeros(1), np.zeros(dim)
    for draw in range(len(points)):
        point = points[draw]
        call(0, function, (size, point, slope, value, data))
        current = value[0]
        for turn in range(planes.shape[1]):
            plane = planes[draw, turn]
            a, b, c, d, u = plane[0], plane[1], plane[2], plane[3], plane[4]
            offset = length = 0.0
            for k in range(dim):
                normal[k] = point[layout[int(c), k]] - point[layout[int(d), k]]
                offset += normal[k] * (
                    (1 - u) * point[layout[int(a), k]] + u * point[layout[int(b), k]]
                )
                length += normal[k] * normal[k]
            for k in range(size):
                moved[k] = point[k]
            for node in group:
                height = -offset
                for k in range(dim):
                    height += normal[k] * point[layout[node, k]]
                for k in range(dim):
                    moved[layout[node, k]] -= 2 * height / length * normal[k]
                squares[draw, turn] += 4 * height * height / length
            failed = call(0, function, (size, moved, slope, value, data))
            gains[draw, turn] = -np.inf if failed else value[0] - current
            if gains[draw, turn] > thresholds[draw, turn]:
                current = value[0]
                for k in range(size):
                    point[k] = moved[k]
    return gains, squares
