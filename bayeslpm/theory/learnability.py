"""What Theorems 3 and 6 say about a model, from the powers of n in their conditions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeslpm.likelihood import LinkCurve
from bayeslpm.links import DistanceLink, Scaled
from bayeslpm.model import Model
from bayeslpm.positions import Gaussian, HalfLine, Rectangular
from bayeslpm.priors import is_fixed, typical
from bayeslpm.theory.bounds import alpha, beta
from bayeslpm.theory.edges import link_integral

ESTABLISHED, NOT_ESTABLISHED = "established", "not established"
IMPOSSIBLE = "impossible in the worst case"
# Powers are measured numerically, so one this close to zero counts as zero.
_MARGIN = 1e-3


class Finding(NamedTuple):
    """A `status`, and the `reason` for it. "not established" never means unlearnable."""

    status: str
    reason: str


class Learnability(NamedTuple):
    """Whether the restricted MLE's error in each quantity vanishes as the network grows."""

    positions: Finding
    distances: Finding
    probabilities: Finding

    def __repr__(self) -> str:
        return "\n".join(f"{name}: {x.status}. {x.reason}" for name, x in self._asdict().items())


class _Growth(NamedTuple):
    """G at two sizes that are `span` apart in log n, and the powers of n in G² and in the edges."""

    radii: tuple[float, float]
    span: float
    squared_radius: float
    edges: float

    def power(self, log_quantity: Callable[[float], float]) -> float:
        return (log_quantity(self.radii[1]) - log_quantity(self.radii[0])) / self.span


def learnability(model: Model) -> Learnability:
    """Check the sufficient conditions of Theorem 3, and the impossibility of Theorem 6.

    A `Scaled` link's s is read as n^-p at the model's own n.

    >>> link, law = lpm.links.Polynomial(c=1.1, q=2), lpm.positions.Rectangular(p=0.2)
    >>> report = lpm.theory.learnability(lpm.Model(nx.path_graph(9), link=link, positions=law))
    >>> report.probabilities.status, report.positions.status
    ('established', 'not established')
    """
    link, growth, thinning = model.link, _growth(model), 0.0
    if not isinstance(link, DistanceLink) or not model.is_plain:
        return _silent("The theorems cover undirected binary ties that depend on distance alone.")
    if not all(map(is_fixed, link.parameters.values())):
        return _silent("The theorems need a known link: give each of its parameters a number.")
    if growth is None:
        return _silent(
            "The theorems need Rectangular(p), HalfLine() or Gaussian(a fixed variance)."
        )
    if isinstance(link, Scaled):
        thinning = max(0.0, -np.log(typical(link.parameters["s"])) / np.log(model.network.n_nodes))
    findings = _sufficient(link, growth, thinning, model.dim)
    curve = LinkCurve(link)
    if 2 - thinning + growth.power(lambda radius: float(curve.log(radius))) < -_MARGIN:
        reason = (
            "n² K(G) vanishes, so two far clusters can lie at any separation up to G (Theorem 6). "
            "This concerns the worst layout within G(n), not a typical one."
        )
        findings = findings._replace(positions=Finding(IMPOSSIBLE, reason))
    return findings


def _silent(reason: str) -> Learnability:
    return Learnability(*[Finding(NOT_ESTABLISHED, reason)] * 3)


def _growth(model: Model) -> _Growth | None:
    law, dim = model.positions, model.dim
    if isinstance(law, Gaussian) and is_fixed(law.variance):
        variance = typical(law.parameters["position_variance"]).max()
        return _Growth((np.sqrt(2e5 * variance), np.sqrt(4e5 * variance)), 1e5, 0, 2)
    p = 1.0 if isinstance(law, HalfLine) else law.p if isinstance(law, Rectangular) else None
    if p is None:
        return None
    if p == 0:
        return _Growth((dim**0.5, dim**0.5), 1, 0, 2)
    return _Growth((1e10, 1e20), np.log(1e10) * dim / p, 2 * p / dim, 2 - p)


def _sufficient(link: DistanceLink, growth: _Growth, thinning: float, dim: int) -> Learnability:
    if not LinkCurve(link).decreasing:
        return _silent("The theorems need a link that falls with distance.")
    if np.isinf(alpha(link, 1.0)):
        return _silent("alpha is infinite: the link has a kink at distance 0, or K(0) = 1.")
    if growth.edges < 2:
        try:
            link_integral(link, dim)
        except ValueError as error:
            return _silent(str(error))
    steep = growth.power(lambda radius: alpha(link, radius, log=True)) + growth.squared_radius
    flat = growth.power(lambda radius: beta(link, radius, log=True)) + thinning
    # The eigenvalues' a has the order of G², and their b that of n G².
    positions = max(steep + flat - 0.5 - growth.squared_radius, growth.squared_radius - 1)
    return Learnability(
        _finding("the larger of a / n and alpha beta G² sqrt(n) / b", positions),
        _finding("alpha beta G² / sqrt(n)", steep + flat - 0.5),
        _finding("alpha G² n^1.5 / e(n)", steep + 1.5 - growth.edges + thinning),
    )


def _finding(condition: str, power: float) -> Finding:
    order = f"has order n^{round(power, 3) + 0.0:g}" if power < 1e3 else "outgrows every power of n"
    status = ESTABLISHED if power < -_MARGIN else NOT_ESTABLISHED
    return Finding(status, f"Theorem 3 needs {condition} to vanish, and it {order}.")
