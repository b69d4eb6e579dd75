"""The errors of an estimate, and the ingredients of the bounds on them."""

import math
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from bayeslpm.likelihood import LinkCurve
from bayeslpm.links import DistanceLink
from bayeslpm.positions import Gaussian, PositionLaw, Rectangular
from bayeslpm.runtime.limits import require_count
from bayeslpm.spaces.alignment import align


class Errors(NamedTuple):
    """Squared errors in the `positions`, the squared `distances` and the link `probabilities`."""

    positions: float
    distances: float
    probabilities: float


class Bunching(NamedTuple):
    """Over `blocks`, a = max (top - bottom)² / bottom, b = min (bottom - next)² / top."""

    a: float
    b: float
    blocks: tuple[int, ...]


def position_bound(
    n: int, dim: int = 2, *, positions: PositionLaw, failure: float = 0.01, published: bool = False
) -> float:
    """G(n): a radius that holds all n positions, except with probability `failure`.

    `published` gives the paper's: 2 sqrt(d) n^(p/d), which is loose, and sqrt(2.2 s log n) for
    Gaussian positions of largest variance s, which holds only in the limit.
    """
    require_count("n", n)
    if not 0 < failure < 1:
        raise ValueError(f"`failure` must lie between 0 and 1; got {failure}.")
    if published and isinstance(positions, Rectangular):
        return float(2 * np.sqrt(dim) * positions.box(np.float64(n), dim)[1])
    if published and isinstance(positions, Gaussian):
        variance = positions.fixed_values("G(n)")["position_variance"].max()
        return float(np.sqrt(2.2 * variance * np.log(n)))
    return positions.bound(n, dim, failure)


def _up_to_twice(radius: float) -> np.ndarray:
    if not 0 < radius < np.inf:
        raise ValueError(f"`radius` must be a positive number; got {radius}.")
    return np.geomspace(1e-7 * min(radius, 1), 2 * radius, 20_001)


def _finish(log_value: float, log: bool) -> float:
    with np.errstate(over="ignore"):
        return float(log_value if log else np.exp(log_value))


def alpha(link: DistanceLink, radius: float, *, log: bool = False) -> float:
    """sup |K'(x)| / (x K(x) eps) over x ≤ 2 radius, with eps = 1 - K(0).

    It is infinite for a link with a kink at zero, such as the logistic.
    """
    curve, x = LinkCurve(link), _up_to_twice(radius)
    ratios = np.abs(curve.log_slope(x)) / x
    eps = -np.expm1(curve.log(0.0))
    if eps <= 0 or abs(curve.log_slope(x[0] / 100)) / (x[0] / 100) > 2 * ratios[0]:
        return np.inf
    return _finish(np.log(ratios.max() / eps), log)


def beta(link: DistanceLink, radius: float, *, log: bool = False) -> float:
    """sup x² K(x) / K'(x)² over x ≤ 2 radius. Ask for its `log` where it would overflow."""
    curve, x = LinkCurve(link), _up_to_twice(radius)
    with np.errstate(divide="ignore"):
        return _finish((2 * np.log(x / np.abs(curve.log_slope(x))) - curve.log(x)).max(), log)


def bunched_eigenvalues(positions: ArrayLike, noise: float = 0.0) -> Bunching:
    """The grouping of the centred Z'Z's eigenvalues that minimises 3 (d - 1) a + noise / b."""
    z = np.asarray(positions, dtype=np.float64)
    dim = require_count("dim", z.shape[1], 1, 12)
    values = np.append(np.linalg.svd(z - z.mean(axis=0), compute_uv=False) ** 2, 0)
    if values[dim - 1] <= 1e-12 * values[0]:
        raise ValueError("The positions lie in fewer dimensions than they have; drop a column.")
    options = []
    for count in range(dim):
        for cuts in combinations(range(1, dim), count):
            starts, ends = np.array(list(pairwise([0, *cuts, dim]))).T
            top, bottom, following = values[starts], values[ends - 1], values[ends]
            a, b = ((top - bottom) ** 2 / bottom).max(), ((bottom - following) ** 2 / top).min()
            options.append(Bunching(float(a), float(b), tuple((ends - starts).tolist())))
    return min((x for x in options if x.b > 0), key=lambda x: 3 * (dim - 1) * x.a + noise / x.b)


def error_bounds(
    positions: ArrayLike, link: DistanceLink, radius: float, *, published: bool = False
) -> Errors:
    """Lemmas 1 to 3: bounds on the restricted MLE's summed squared errors. They are only rates.

    With B = 16 e alpha G² n^1.5 (d + 2), they are 3 (d - 1) a + 1600 d beta B / b for positions,
    32 beta B for distances, and B for probabilities. `published` drops the factor d.
    """
    n, dim = np.shape(np.asarray(positions))
    base = 16 * math.e * alpha(link, radius) * radius**2 * n**1.5 * (dim + 2)
    scaled = beta(link, radius) * base
    noise = 1600 * (1 if published else dim) * scaled
    a, b, _ = bunched_eigenvalues(positions, noise)
    return Errors(3 * (dim - 1) * a + noise / b, 32 * scaled, base)


def errors(
    estimate: ArrayLike, truth: ArrayLike, link: DistanceLink, edge_rate: float | None = None
) -> Errors:
    """|aligned Z - Z|² / n, |D - D|² / n² and |P - P|² / e(n), estimate against truth.

    e(n) is `edge_rate`, by default the sum of the true P. Memory is O(n).
    """
    z, curve = np.asarray(truth, dtype=np.float64), LinkCurve(link)
    fitted, n = align(estimate, z), len(z)
    distances = probabilities = 0.0
    mass = -n * float(curve(0.0))
    for rows in np.array_split(np.arange(n), min(n, 1 + n * n // 500_000)):
        estimated, true = cdist(fitted[rows], fitted), cdist(z[rows], z)
        distances += ((estimated**2 - true**2) ** 2).sum()
        chances = curve(true)
        probabilities += ((curve(estimated) - chances) ** 2).sum()
        mass += chances.sum()
    position_error = ((fitted - z) ** 2).sum() / n
    return Errors(
        *map(float, (position_error, distances / n**2, probabilities / (edge_rate or mass)))
    )
