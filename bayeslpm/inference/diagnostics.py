"""Whether chains have converged, judged on quantities that rotation does not change."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from arviz_stats.base import array_stats

from bayeslpm.data.network import Network
from bayeslpm.priors import Values
from bayeslpm.runtime.compiling import jit
from bayeslpm.runtime.parallel import thread_map
from bayeslpm.spaces import Space

MAX_RHAT, MIN_ESS = 1.01, 400
MAX_NODE_RHAT, MIN_NODE_ESS = 1.05, 100
MAX_DIVERGENT_SHARE = 0.001
_SCREENED_PAIRS, _SCREENED_DRAWS, _FULLY_CHECKED_NODES = 150_000, 500, 200
_FULLY_CHECKED_ENTRIES = 20


@dataclass(frozen=True)
class Diagnosis:
    """`problems` is empty if the chains converged. `node_rhat` is each node's worst distance."""

    problems: list[str]
    node_rhat: np.ndarray
    unstable: list[int] = field(default_factory=list)
    divergent: bool = False

    @property
    def report(self) -> dict[str, Any]:
        rhats = self.node_rhat.round(4).tolist()
        return {"problems": self.problems, "node_rhat": rhats, "unstable": self.unstable}


def rhat_and_ess(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """ArviZ's rank-normalised R-hat and bulk ESS of (quantity, chain, draw)."""
    with np.errstate(all="ignore"):
        return np.atleast_1d(array_stats.rhat(draws)), np.atleast_1d(array_stats.ess(draws))


@partial(jit, fastmath={"reassoc", "contract"})
def _least_stable(
    halves: np.ndarray, nodes: np.ndarray, anchors: np.ndarray, signs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Screen pairs by the plain split R-hat, to find each node's worst partner among `anchors`.

    `halves` is (node, dim, half chain, draw). Empty `signs` ask for distances, others for products.
    """
    _, dim, n_halves, n_draws = halves.shape
    partners, worst = np.empty(len(nodes), np.int64), np.empty(len(nodes))
    series, disagreement = np.empty(n_draws, np.float32), np.empty(len(nodes))
    for slot, i in enumerate(nodes):
        partners[slot], worst[slot], disagreement[slot] = 0, -1.0, 0.0
        for j in anchors:
            total = total_of_squares = within = 0.0
            for half in range(n_halves):
                for s in range(n_draws):
                    series[s] = 0
                for k in range(dim):
                    a, b = halves[i, k, half], halves[j, k, half]
                    for s in range(n_draws):
                        series[s] += signs[k] * a[s] * b[s] if len(signs) else (a[s] - b[s]) ** 2
                mean = square = 0.0
                for s in range(n_draws):
                    x = series[s] if len(signs) else np.sqrt(series[s])
                    mean += x
                    square += np.float64(x) ** 2
                mean /= n_draws
                total, total_of_squares = total + mean, total_of_squares + mean**2
                within += square / n_draws - mean**2
            between = (total_of_squares - total**2 / n_halves) / (n_halves - 1)
            ratio = between / (within / n_halves + 1e-300)
            disagreement[slot] += ratio * (j != i)
            if j != i and ratio > worst[slot]:
                partners[slot], worst[slot] = j, ratio
    return partners, worst, disagreement


def node_diagnostics(
    position: np.ndarray, space: Space
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's R-hat and ESS, at its least stable distance (or product) to another node,
    and its disagreement: the disagreement among chains, summed over its partners.

    Every pair is screened, or in a large network every node against spread-out anchors. ArviZ
    then judges each node's worst pair; past 200 nodes, only those that the screen ranks worst.
    """
    chains, draws, n, dim = position.shape
    kept = position[:, :: max(1, draws // _SCREENED_DRAWS)]
    length = kept.shape[1] // 2
    halves = kept[:, : 2 * length].reshape(2 * chains, length, n, dim).transpose(2, 3, 0, 1)
    halves = np.ascontiguousarray(halves, dtype=np.float32)
    anchors = np.unique(np.linspace(0, n - 1, min(n, max(20, _SCREENED_PAIRS // n))).astype(int))
    weights = np.asarray([] if space.signs is None else space.signs, dtype=np.float32)
    pieces = np.array_split(np.arange(n), 8)
    screened = thread_map(lambda nodes: _least_stable(halves, nodes, anchors, weights), pieces)
    partners, ratios, disagreement = map(np.concatenate, zip(*screened, strict=True))
    rhat = np.sqrt(1 + ratios)

    checked = np.argsort(-rhat, kind="stable")[:_FULLY_CHECKED_NODES]
    a, b = position[:, :, checked], position[:, :, partners[checked]]
    series = space.separation(a, b)
    ess = np.full(n, np.inf)
    rhat[checked], ess[checked] = rhat_and_ess(np.moveaxis(series, -1, 0))
    return rhat, ess, disagreement


def _worst_entry(draws: np.ndarray) -> tuple[float, float]:
    """The largest R-hat and least ESS of (chain, draw, entry), among those screened as worst."""
    halves = draws[:, : draws.shape[1] // 2 * 2].reshape(2 * len(draws), -1, draws.shape[2])
    ratios = halves.mean(axis=1).var(axis=0) / (halves.var(axis=1).mean(axis=0) + 1e-300)
    rhats, sizes = rhat_and_ess(
        draws[..., np.argsort(-ratios)[:_FULLY_CHECKED_ENTRIES]].transpose(2, 0, 1)
    )
    return rhats.max(), sizes.min()


def diagnose(
    network: Network,
    position: np.ndarray,
    space: Space,
    watched: Values,
    local: Values,
    divergent_share: float,
) -> Diagnosis:
    """Arrays are by (chain, draw). `watched` holds scalars, by name.

    `local` holds vectors that are as many as distances, and so are held to the distances' limits.
    """
    chains, length, n, _ = position.shape
    if chains < 2 or length < 10:
        problem = "R-hat needs at least 2 chains of 10 draws."
        return Diagnosis([problem], np.full(n, np.nan))
    problems = []
    rhats, sizes = rhat_and_ess(np.array(list(watched.values())))
    for name, rhat, ess in zip(watched, rhats, sizes, strict=True):
        if not (rhat <= MAX_RHAT and ess >= MIN_ESS):
            problems.append(
                f"{name} has R-hat {rhat:.3f} and ESS {ess:.0f} "
                f"(needed: at most {MAX_RHAT}, at least {MIN_ESS})."
            )
    for name, x in local.items():
        rhat, ess = _worst_entry(x)
        if not (rhat <= MAX_NODE_RHAT and ess >= MIN_NODE_ESS):
            problems.append(
                f"Among {name}, R-hat is up to {rhat:.3f} and ESS down to {ess:.0f} "
                f"(needed: at most {MAX_NODE_RHAT}, at least {MIN_NODE_ESS})."
            )
    rhats, sizes, disagreement = node_diagnostics(position, space)
    failing = np.flatnonzero(~((rhats <= MAX_NODE_RHAT) & (sizes >= MIN_NODE_ESS)))
    # One wandering node spoils a distance of every other node, but they are not at fault.
    failing = failing[np.argsort(-disagreement[failing])]
    unstable = failing[~(disagreement[failing] < disagreement[failing].max(initial=0) / 3)].tolist()
    if unstable:
        names = [repr(network.nodes[i]) for i in unstable[:8]]
        problems.append(
            f"The chains disagree on where {len(unstable)} nodes lie relative to the rest (R-hat "
            f"up to {np.max(rhats):.2f}, ESS down to {sizes.min():.0f}): {', '.join(names)}"
            f"{', ...' if len(unstable) > 8 else '.'}"
        )
    if divergent := divergent_share > MAX_DIVERGENT_SHARE:
        problems.append(f"{divergent_share:.1%} of transitions diverged; raise `target_accept`.")
    return Diagnosis(problems, rhats, unstable, divergent)
