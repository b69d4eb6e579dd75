"""The log density's curvature at a point, for preconditioners and error thresholds."""

from collections.abc import Callable

import numpy as np

from bayeslpm.inference.density import Density
from bayeslpm.inference.posterior import Posterior
from bayeslpm.inference.target import Tables, Target
from bayeslpm.likelihood.sampled_pairs import SampledPairs
from bayeslpm.priors import Values

_STEP = 1e-5  # For differences of gradients: about the cube root of a double's precision.
# Single precision is unfelt if its error in the log density varies by less than this, over a few
# typical points. That changes a ratio of densities by 0.2%.
_UNFELT, _TRIED_POINTS = 0.002, 6


def node_precision(target: Target, point: np.ndarray, tables: Tables | None = None) -> np.ndarray:
    """The (node, feature) precision of each nodal value, with all others held fixed."""
    values, dim = target.values(point), target.dim
    posterior, total = target.posterior, np.zeros((target.n, dim + target.effects.shape[1]))
    parts = posterior.paired(values), posterior.weights(values), tables or target.tables
    for (likelihood, own), weight, table in zip(*parts, strict=True):
        total += (
            likelihood.information(own, table)
            * np.r_[[weight**2] * dim, [1] * target.effects.shape[1]]
        )
    # Every cosine has mean square one, so it gathers about the information of all waves.
    information = np.hstack([*[total[:, :dim]] * (posterior.law.frames - 1), total])
    information *= target.density.units[target.nodal] ** 2
    # Averaging over coordinates makes it the same in every frame.
    width = target.paths[0].size
    information[:, :width] = information[:, :dim].sum(axis=1, keepdims=True) / max(dim, 1)
    if (law := target.posterior.law).bounded:
        information[:, :dim] *= values[law.name].var() / (target.layout(point).var() + 1e-12)
    return information + prior_precision(target, point)


def prior_precision(target: Target, point: np.ndarray) -> np.ndarray:
    """The priors' part of `node_precision`, kept positive where a prior is flat or bimodal."""
    moved = point.copy()
    moved[target.nodal] += _STEP
    prior = (target.prior(point)[1] - target.prior(moved)[1])[target.nodal] / _STEP
    return np.maximum(prior, 0.1 / (np.mean(point[target.nodal] ** 2, axis=0) + 0.1))


def laplace_sd(posterior: Posterior, values: Values, sampled: bool) -> np.ndarray:
    """Each node's standard deviation a coordinate, were everything else known."""
    law, position = posterior.law, values[posterior.law.name]
    if law.frames > 1:
        raise ValueError("The uncertainty of positions that move needs model.sample().")
    log_density, step = law.log_density(values, position.shape), 1e-3 * position.std()
    around = [
        log_density(position + x) + log_density(position - x)
        for x in step * np.eye(position.shape[1])
    ]
    with np.errstate(invalid="ignore"):
        precision = (2 * log_density(position) - np.mean(around, axis=0)) / step**2
    # Where the law is flat or hollow, its overall spread stands in.
    precision = np.where(np.isfinite(precision) & (precision > 0), precision, 1 / position.var())
    parts = zip(posterior.paired(values), posterior.weights(values), strict=True)
    for (likelihood, own), weight in parts:
        table = likelihood.table
        if sampled:
            table = SampledPairs(likelihood, table).table(own, np.random.default_rng(0))
        precision += weight**2 * likelihood.information(own, table)[:, : likelihood.dim].mean(
            axis=1
        )
    return precision**-0.5


def fastest_precision(
    target: Target, density: Density, point: np.ndarray, precision: np.ndarray
) -> Density:
    """`density` with its sums over pairs in single precision, unless that would be felt here."""
    single, points = density.varied(single=True), np.tile(point, (_TRIED_POINTS, 1))
    rng = np.random.default_rng(0)
    points[:, target.nodal] += rng.normal(0, precision**-0.5 / 2, (len(points), *precision.shape))
    points *= rng.normal(1, 1e-6, points.shape)  # So that every parameter is rounded afresh.
    errors = [single(x)[0] - density(x)[0] for x in points]
    return single if np.isfinite(errors).all() and np.ptp(errors) < _UNFELT else density


def negative_hessian(
    density: Callable[[np.ndarray], tuple[float, np.ndarray]],
    point: np.ndarray,
    gradient: np.ndarray,
    indices: np.ndarray,
) -> np.ndarray:
    """Minus the Hessian among a few coordinates, by differences of the gradient."""
    rows = []
    for index in indices:
        step = _STEP
        for _ in range(4):  # A coefficient of a large covariate needs a smaller step.
            moved = point.copy()
            moved[index] += step
            value, slope = density(moved)
            change = (gradient - slope)[indices]
            if np.isfinite(value) and abs(gradient[index] - slope[index]) * step < 1:
                break
            step /= 1e3
        rows.append(change / step)
    matrix = np.array(rows).reshape(len(indices), len(indices))
    return (matrix + matrix.T) / 2


def inverse_root(matrix: np.ndarray) -> np.ndarray:
    """W with W W' equal to the inverse of `matrix`, made positive definite where it is not."""
    scales = (np.abs(np.diag(matrix)) + 1e-8) ** -0.5
    eigenvalues, vectors = np.linalg.eigh(matrix * scales * scales[:, None])
    return scales[:, None] * (vectors / np.sqrt(np.abs(eigenvalues) + 1e-7)) @ vectors.T
