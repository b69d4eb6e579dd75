"""The bias of an approximate kernel, from the gap between its coarse chains and its fine ones.

A fine chain has about a third of a coarse one's bias, so the gap is about the bias of both.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from arviz_stats.base import array_stats

from bayeslpm.inference.posterior import Posterior
from bayeslpm.inference.results import by_chain, by_site, invariants
from bayeslpm.inference.trust import typical_pairs
from bayeslpm.priors import Values

# Of a mean, in posterior sds, and of the distances' sds, as a share. Either moves the coverage of a
# 90% interval by about one point.
MAX_BIAS, MAX_SPREAD_BIAS = 0.2, 0.03
_CERTAIN = 3  # In standard errors. A gap that chance could explain is left to R-hat.


@dataclass(frozen=True)
class Bias:
    """Each gap comes with its standard error. `spread` is that of the distances' sds."""

    means: dict[str, tuple[float, float]]
    spread: tuple[float, float]

    @property
    def excess(self) -> float:
        """The worst gap, as a multiple of what is allowed."""
        means = (_excess(*x, MAX_BIAS) for x in self.means.values())
        return max([_excess(*self.spread, MAX_SPREAD_BIAS), *means])

    @property
    def problems(self) -> list[str]:
        found = [
            f"{name} is biased by about {abs(gap):.2f} sds (needed: at most {MAX_BIAS})."
            for name, (gap, error) in self.means.items()
            if _excess(gap, error, MAX_BIAS) > 1
        ]
        if _excess(*self.spread, MAX_SPREAD_BIAS) > 1:
            found.append(
                f"The distances' sds are biased by about {abs(self.spread[0]):.1%} "
                f"(needed: at most {MAX_SPREAD_BIAS:.0%})."
            )
        return found

    @property
    def report(self) -> dict[str, Any]:
        return {"bias": self.means, "spread_bias": self.spread}


def _excess(gap: float, error: float, limit: float) -> float:
    return abs(gap) / max(limit, _CERTAIN * error)


def measure_bias(posterior: Posterior, draws: Values, fine: np.ndarray) -> Bias:
    """`draws` are tidy, and run through each chain in turn."""
    scalars, _ = invariants(posterior, draws, len(fine))
    position = by_site(by_chain(draws, len(fine))[posterior.law.name], 2)
    frames, (n, _) = posterior.law.frames, posterior.shape
    first, second = np.vstack(
        [x + k % frames * n for k, x in enumerate(typical_pairs(posterior))]
    ).T
    series = posterior.space.separation(position[:, :, first], position[:, :, second]).astype(float)
    variances = np.square(series - series.mean(axis=(0, 1))) / (series.var(axis=(0, 1)) + 1e-300)
    return Bias(
        {name: _gap(x / x.std(dtype=float), fine) for name, x in scalars.items()},
        _gap(variances.mean(axis=-1) / 2, fine),
    )


def _gap(series: np.ndarray, fine: np.ndarray) -> tuple[float, float]:
    levels = series[~fine].astype(float), series[fine].astype(float)
    errors = [array_stats.mcse(x) if np.ptp(x) else 0.0 for x in levels]
    return float(levels[0].mean() - levels[1].mean()), float(np.linalg.norm(errors))


def within_levels(logp: np.ndarray, fine: np.ndarray) -> np.ndarray:
    """The log density, standardised among chains of one level.

    It adds up the bias of every node, so it tells the levels apart long before any estimate does.
    """
    logp = logp.reshape(len(fine), -1).copy()
    for level in (fine, ~fine):
        logp[level] = (logp[level] - logp[level].mean()) / (logp[level].std() + 1e-300)
    return logp
