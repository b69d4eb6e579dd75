"""The planes in which a group of nodes is reflected.

Each is drawn from what the reflection leaves unchanged, so the reverse move is as likely. A partner
is a node outside the group that has a tie into it.
"""

import numpy as np

from bayeslpm.inference.mcmc.vectors import add_multiple, copy, dot
from bayeslpm.kernel.uniforms import Stream, uniform
from bayeslpm.runtime.compiling import inlined

(
    PIVOT,  # Through a partner or between two, at any angle.
    HINGE,  # Through two partners.
    ACROSS,  # Between two partners, at right angles.
    ORBIT,  # Through the centre of the other nodes.
    SPIN,  # Through the group's own centre.
    FLIP,  # Through that and the centre of its partners.
    SWAP,  # Midway between the centres of the group's two parts.
    TURN,  # Midway between the group's extremes, so that it fills the same gap.
) = range(8)
KINDS = TURN + 1


def possible_kinds(sizes: np.ndarray, dim: int) -> np.ndarray:
    """Which planes can move a group, as (group, kind)."""
    possible = (sizes[:, None] > 1) | (np.arange(KINDS) < SPIN)
    possible[:, [HINGE, FLIP]] &= dim > 1
    return possible


@inlined
def draw_plane(
    kind: int,
    features: np.ndarray,
    places: np.ndarray,
    sides: np.ndarray,
    partners: np.ndarray,
    others: np.ndarray,
    plane: np.ndarray,
    stream: Stream,
) -> float:
    """The plane's offset. The first of the three rows of `plane` gets its unit normal.

    The group is at `places`, in two `sides`. `others` is the centre of the remaining nodes.
    """
    normal, origin, line = plane[0], plane[1], plane[2]
    if kind < ORBIT:
        copy(origin, features[partners[int(uniform(stream) * len(partners))]])
        copy(line, features[partners[int(uniform(stream) * len(partners))]])
    elif kind == ORBIT:
        copy(origin, others)
    else:
        for k in range(len(normal)):
            first = second = count = 0.0
            for m in range(len(places)):
                side = sides[m] * (kind == SWAP)
                first, second, count = (
                    first + (1 - side) * places[m, k],
                    second + side * places[m, k],
                    count + side,
                )
            origin[k] = first / (len(places) - count)
            if kind == FLIP:
                for node in partners:
                    second, count = second + features[node, k], count + 1
            line[k] = second / count
    add_multiple(line, -1.0, origin)
    for k in range(len(normal)):
        normal[k] = line[k] if kind in (ACROSS, SWAP) else uniform(stream) - 0.5
    if kind in (HINGE, FLIP):
        add_multiple(normal, -dot(normal, line) / dot(line, line), line)
    elif kind in (PIVOT, ACROSS, SWAP):
        along = 0.5 if kind == SWAP else uniform(stream)
        add_multiple(origin, max(2 * along - 1, 0.0) if kind == PIVOT else along, line)
    length = np.sqrt(dot(normal, normal))
    for k in range(len(normal)):
        normal[k] /= length
    if kind != TURN:
        return dot(normal, origin)
    low, high = np.inf, -np.inf
    for m in range(len(places)):
        height = dot(normal, places[m])
        low, high = min(low, height), max(high, height)
    return (low + high) / 2
