"""Expected edges, degrees and transitivity, by quadrature, for any distance link."""

from functools import cache

import numpy as np
from scipy import special

from bayeslpm.likelihood import LinkCurve
from bayeslpm.links import DistanceLink
from bayeslpm.positions import Gaussian, HalfLine, PositionLaw, Rectangular
from bayeslpm.runtime.limits import MAX_DIM, require_count
from bayeslpm.simulation.graphex import lost_edges

type Atoms = tuple[np.ndarray, np.ndarray]


def _graded(top: float, halvings: int, order: int = 8) -> Atoms:
    """Gauss-Legendre nodes and weights on [0, top], in panels that shrink towards zero."""
    nodes, weights = special.roots_legendre(order)
    ends = np.append(0, top * 2.0 ** np.arange(-halvings, 1))
    low, width = ends[:-1, None], np.diff(ends)[:, None]
    return (low + width * (nodes + 1) / 2).ravel(), (width * weights / 2).ravel()


def _norm_of(coordinates: list[Atoms]) -> Atoms:
    """The distribution of the norm of independent coordinates."""
    squares, weights = np.zeros(1), np.ones(1)
    for x, w in coordinates:
        if len(squares) > 10_000:  # Merge near-equal atoms, keeping their mean.
            bins = np.unique(np.floor(200 * np.log(squares)), return_inverse=True)[1]
            mass = np.bincount(bins, weights)
            squares, weights = np.bincount(bins, weights * squares) / mass, mass
        squares, weights = np.add.outer(squares, x**2).ravel(), np.outer(weights, w).ravel()
    return np.sqrt(squares), weights


@cache
def _unit_cube_distances(dim: int) -> Atoms:
    x, weights = _graded(1, 24)
    return _norm_of([(x, 2 * (1 - x) * weights)] * dim)


def _variances(law: Gaussian, dim: int) -> np.ndarray:
    return np.broadcast_to(law.fixed_values("The theory")["position_variance"], dim)


def _checked(positions: PositionLaw, dim: int) -> Gaussian | Rectangular | HalfLine:
    positions.check_dim(require_count("dim", dim, 1, MAX_DIM))
    if not isinstance(positions, Gaussian | Rectangular | HalfLine):
        raise ValueError(f"There is no formula for {positions!r}; simulate it instead.")
    return positions


def edge_probability(n: int, dim: int = 2, *, link: DistanceLink, positions: PositionLaw) -> float:
    """E K(|Z_i - Z_j|) for a random pair among the first n nodes.

    In a window, that is E m(T), with T ~ Gamma(n + 1) and m the mean of K over H(T).
    """
    curve, law = LinkCurve(link), _checked(positions, dim)
    if isinstance(law, Gaussian):
        x, weights = _graded(10, 24, 12)
        weights = weights * np.sqrt(2 / np.pi) * np.exp(-(x**2) / 2)
        distances, weights = _norm_of([(x * np.sqrt(2 * s), weights) for s in _variances(law, dim)])
        return float(weights @ curve(distances))
    shape = require_count("n", n) + 1
    ends = special.gammaincinv(shape, 1e-13), special.gammainccinv(shape, 1e-13)
    times = np.geomspace(*ends, 25 if n > 30 else 80)
    chances = special.softmax(shape * np.log(times) - times)
    distances, weights = _unit_cube_distances(dim)
    sides = 2 * law.box(times, dim)[1] * np.ones_like(times)
    return float(chances @ [weights @ curve(side * distances) for side in sides])


def expected_edges(n: int, dim: int = 2, *, link: DistanceLink, positions: PositionLaw) -> float:
    """The exact expected number of edges: n (n - 1) / 2 times `edge_probability`.

    >>> link, law = lpm.links.Gaussian(tau=0.9), lpm.positions.Rectangular(p=0.5)
    >>> round(lpm.theory.expected_edges(100, link=link, positions=law), 3)
    289.875
    """
    return n * (n - 1) / 2 * edge_probability(n, dim, link=link, positions=positions)


def _require_integrable(curve: LinkCurve, link: DistanceLink, dim: int) -> None:
    far = np.array([1e12, 1e13])
    log_mass = curve.log(far) + dim * np.log(far)
    if np.isfinite(log_mass[1]) and log_mass[1] > log_mass[0] - 1e-6:
        raise ValueError(
            f"{link!r} is not integrable in {dim} dimensions: it must fall faster than x^-{dim}. "
            "Use a lighter tail, or the exact `expected_edges`."
        )


def link_integral(link: DistanceLink, dim: int = 2) -> float:
    """I, the integral of K(|z|) over all of R^dim."""
    curve = LinkCurve(link)
    _require_integrable(curve, link, require_count("dim", dim, 1, 8))
    return (
        2 * np.pi ** (dim / 2) / special.gamma(dim / 2) * curve.integral(lambda x: x ** (dim - 1))
    )


def _is_dense(law: PositionLaw) -> bool:
    return isinstance(law, Gaussian) or (isinstance(law, Rectangular) and law.p == 0)


def asymptotic_edges(n: int, dim: int = 2, *, link: DistanceLink, positions: PositionLaw) -> float:
    """The leading term of the expected edges: I · n^(2-p) / 2^(d+1) for a rectangular model."""
    law = _checked(positions, dim)
    if isinstance(law, Gaussian) or _is_dense(law):
        return n**2 / 2 * edge_probability(n, dim, link=link, positions=law)
    return n**2 / 2 * link_integral(link, dim) / (2 * law.box(np.float64(n), dim)[1]) ** dim


def limiting_degree(dim: int = 2, *, link: DistanceLink, positions: PositionLaw) -> float:
    """The limit of the mean degree: I / 2^d at p = 1, I on the half line, else infinite."""
    law = _checked(positions, dim)
    small, large = (
        2 * asymptotic_edges(n, dim, link=link, positions=law) / n for n in (10**9, 10**18)
    )
    return large if large < small * (1 + 1e-6) else np.inf


def limiting_transitivity(dim: int = 2, *, link: DistanceLink, positions: PositionLaw) -> float:
    """The limit of P(j ~ k | i ~ j, i ~ k). For growing windows it is ∬ K(x) K(y) K(x - y) / I²."""
    curve, law = LinkCurve(link), _checked(positions, dim)
    variance = _variances(law, dim) if isinstance(law, Gaussian) else np.array([np.inf])
    if isinstance(law, Gaussian) and len(set(variance)) == 1:
        top = 16 * np.sqrt(variance[0] * dim)
    elif _is_dense(law):
        raise ValueError(f"There is no formula for the transitivity of {law!r}; simulate it.")
    else:
        _require_integrable(curve, link, dim)
        top = 2.0**12 * curve.reach
    radii, weights = _graded(top, 20, 10)
    weights = weights * radii ** (dim - 1) * curve(radii)
    cosines, shares = ([-1, 1], [1, 1]) if dim == 1 else special.roots_gegenbauer(48, dim / 2 - 1)
    squares, products = np.add.outer(radii**2, radii**2), np.outer(radii, radii)
    closed = paths = 0.0
    for cosine, share in zip(cosines, shares, strict=True):
        density = share * np.exp(-(squares - products * cosine) / (3 * variance[0]))
        closed += (
            weights @ (density * curve(np.sqrt(np.abs(squares - 2 * products * cosine)))) @ weights
        )
        paths += weights @ density @ weights
    return float(closed / paths)


def graphex_edges(rate: float, link: DistanceLink) -> float:
    """The graphex's expected edges: rate² · ∫ K(s) log(1 + s) / s ds."""
    return rate**2 * lost_edges(LinkCurve(link), 1.0)


def graphex_nodes(rate: float, link: DistanceLink) -> float:
    """The graphex's expected nodes: rate · ∫ (1 - exp(-rate · mu(u))) / u du, over u > 1.

    Here mu(u) = ∫ K(|u - v|) / v dv, over v > 1.
    """
    curve, (steps, step_weights) = LinkCurve(link), _graded(1, 60)
    beyond, weights = _graded(2.0**44, 54)
    outward, outward_weights = _graded(2.0**80, 90)
    upward = curve(outward) * outward_weights
    total = 0.0
    for u, weight in zip(1 + beyond, weights, strict=True):
        # Below u, both ends need fine steps: K changes near v = u, and 1 / v near v = 1.
        near = steps * (u - 1) / 2
        below = curve(near) / (u - near) + curve(u - 1 - near) / (1 + near)
        mu = upward @ (1 / (u + outward)) + step_weights @ below * (u - 1) / 2
        total -= weight * np.expm1(-rate * mu) / u
    return float(rate * total)
