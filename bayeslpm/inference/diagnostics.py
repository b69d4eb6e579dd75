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

# For parameters: the limits of Vehtari et al. (2021).
MAX_RHAT, MIN_ESS = 1.01, 400
# For what is as numerous as distances: the worst of thousands would fail those limits by chance.
MAX_NODE_RHAT = 1.05
MIN_NODE_ESS = MIN_ESS // 4  # What those limits ask of each of four chains.
MAX_DIVERGENT_SHARE = 0.001  # So few cannot shift an estimate by its Monte Carlo error.
FEWEST_DRAWS = 10
REST_OF_MAP = "map without the unstable nodes"
_SCREENED_DRAWS = 250  # A chain's. Any quantity near the limits varies more slowly than that.
# Of more nodes than this, each is screened against some anchors and a few of its own partners.
_ALL_SCREENED, _SCREENED_PAIRS, _FEWEST_ANCHORS, _PARTNERS = 1000, 200_000, 12, 4
_FULLY_CHECKED = 64  # ArviZ takes milliseconds for each, so it judges only the screen's worst.


@dataclass(frozen=True)
class Diagnosis:
    """`problems` is empty if the chains converged. `node_rhat` is each node's worst distance.

    `shortfall` is how many times as many draws the worst quantity seems to need, and `trusted`
    says which kinds of quantity passed.
    """

    problems: list[str]
    node_rhat: np.ndarray
    trusted: dict[str, bool]
    unstable: list[int] = field(default_factory=list)
    divergent: bool = False
    shortfall: float = 1.0

    @property
    def report(self) -> dict[str, Any]:
        rhats = self.node_rhat.round(4).tolist()
        return {"problems": self.problems, "node_rhat": rhats, "unstable": self.unstable}


def rhat_and_ess(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """ArviZ's R-hat, and the lesser of its bulk and tail ESS, of (quantity, chain, draw)."""
    with np.errstate(all="ignore"):
        sizes = np.fmin(
            array_stats.ess(draws), array_stats.ess(draws, method="tail", prob=(0.05, 0.95))
        )
        return np.atleast_1d(array_stats.rhat(draws)), np.atleast_1d(sizes)


def _shortfall(rhat: np.ndarray, ess: np.ndarray, most_rhat: float, least_ess: float) -> np.ndarray:
    """Above one for a quantity that fails. R-hat² - 1 falls as the draws' number, like 1 / ESS."""
    return np.nan_to_num(
        np.maximum((rhat**2 - 1) / (most_rhat**2 - 1), least_ess / ess), nan=np.inf
    )


@partial(jit, fastmath={"reassoc", "contract"})
def _least_stable(
    halves: np.ndarray, nodes: np.ndarray, anchors: np.ndarray, tied: np.ndarray, signs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Screen pairs by the plain split R-hat, to find each node's worst partner.

    It is one of `anchors` or of the node's row of `tied`. `halves` is (node, dim, half chain,
    draw). Empty `signs` ask for distances, others for products.
    """
    _, dim, n_halves, n_draws = halves.shape
    partners, worst = np.empty(len(nodes), np.int64), np.empty(len(nodes))
    series, disagreement = np.empty(n_draws, np.float32), np.empty(len(nodes))
    for slot, i in enumerate(nodes):
        partners[slot], worst[slot], disagreement[slot] = 0, -1.0, 0.0
        for other in range(len(anchors) + tied.shape[1]):
            j = anchors[other] if other < len(anchors) else tied[i, other - len(anchors)]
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
    position: np.ndarray, space: Space, network: Network
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's R-hat and ESS, at its least stable distance (or product) to another node,
    and its disagreement: the disagreement among chains, summed over its partners.

    ArviZ judges the worst screened pair of each of the worst nodes.
    """
    chains, draws, n, dim = position.shape
    kept = position[:, :: max(1, draws // _SCREENED_DRAWS)]
    length = kept.shape[1] // 2
    halves = np.empty((n, dim, 2 * chains, length), np.float32)
    for half in range(2 * chains):
        halves[:, :, half] = np.moveaxis(kept[half // 2, half % 2 * length :][:length], 0, -1)
    ties, anchors = network.adjacency(symmetric=True), np.arange(n)
    if n > _ALL_SCREENED:  # A loose anchor would spoil a distance of every node.
        anchors = np.flatnonzero(network.degrees >= np.median(network.degrees))
        anchors = anchors[:: max(len(anchors) // max(_SCREENED_PAIRS // n, _FEWEST_ANCHORS), 1)]
    tied = np.tile(np.arange(n)[:, None], _PARTNERS * (n > _ALL_SCREENED))
    starts, degrees = ties.indptr[:-1, None], np.diff(ties.indptr)
    slots = starts + degrees[:, None] * np.arange(tied.shape[1]) // _PARTNERS
    tied[degrees > 0] = ties.indices[slots[degrees > 0]]
    weights = np.asarray([] if space.signs is None else space.signs, dtype=np.float32)
    pieces = np.array_split(np.arange(n), 8)
    screened = thread_map(
        lambda nodes: _least_stable(halves, nodes, anchors, tied, weights), pieces
    )
    partners, ratios, disagreement = map(np.concatenate, zip(*screened, strict=True))
    rhat = np.sqrt(1 + ratios)

    checked = np.argsort(-rhat, kind="stable")[:_FULLY_CHECKED]
    a, b = position[:, :, checked], position[:, :, partners[checked]]
    series = space.separation(a, b)
    ess = np.full(n, np.inf)
    rhat[checked], ess[checked] = rhat_and_ess(np.moveaxis(series, -1, 0))
    return rhat, ess, disagreement


def _worst_entries(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The R-hats and ESSs of the entries of (chain, draw, entry) that a screen ranks worst."""
    halves = draws[:, : draws.shape[1] // 2 * 2].reshape(2 * len(draws), -1, draws.shape[2])
    means, variances = np.array([(x.mean(0, float), x.var(0, float)) for x in halves]).swapaxes(
        0, 1
    )
    ratios = means.var(axis=0) / (variances.mean(axis=0) + 1e-300)
    return rhat_and_ess(draws[..., np.argsort(-ratios)[: _FULLY_CHECKED // 4]].transpose(2, 0, 1))


def diagnose(
    network: Network,
    position: np.ndarray,
    space: Space,
    logp: np.ndarray,
    parameters: Values,
    local: Values,
    divergent_share: float,
) -> Diagnosis:
    """Arrays are by (chain, draw). `parameters` holds scalars, by name.

    `local` holds vectors that are as many as distances, and so are held to the distances' limits.
    """
    chains, length, n, _ = position.shape
    if chains < 2 or length < FEWEST_DRAWS:
        problem = f"R-hat needs at least 2 chains of {FEWEST_DRAWS} draws."
        return Diagnosis([problem], np.full(n, np.nan), {"parameters": False, "map": False})
    problems, watched = [], {**parameters, "the log density": logp}
    rhats, sizes = rhat_and_ess(np.array(list(watched.values())))
    shortfalls = _shortfall(rhats, sizes, MAX_RHAT, MIN_ESS).tolist()
    for name, rhat, ess, shortfall in zip(watched, rhats, sizes, shortfalls, strict=True):
        if shortfall > 1:
            problems.append(
                f"{name} has R-hat {rhat:.3f} and ESS {ess:.0f} "
                f"(needed: at most {MAX_RHAT}, at least {MIN_ESS})."
            )
    worst = {"parameters": max(shortfalls[:-1])} if parameters else {}
    for name, x in local.items():
        rhats, sizes = _worst_entries(x)
        worst[name] = _shortfall(rhats, sizes, MAX_NODE_RHAT, MIN_NODE_ESS).max()
        if worst[name] > 1:
            problems.append(
                f"Among the {name}, R-hat is up to {rhats.max():.3f} and ESS down to "
                f"{sizes.min():.0f} (needed: at most {MAX_NODE_RHAT}, at least {MIN_NODE_ESS})."
            )
    rhats, sizes, disagreement = np.ones(n), np.full(n, np.inf), np.zeros(n)
    if space.dim:
        rhats, sizes, disagreement = node_diagnostics(position, space, network)
    by_node = _shortfall(rhats, sizes, MAX_NODE_RHAT, MIN_NODE_ESS)
    worst["map"], failing = by_node.max(), np.flatnonzero(by_node > 1)
    # One wandering node spoils a distance of every other node, but they are not at fault.
    failing = failing[np.argsort(-disagreement[failing])]
    unstable = failing[~(disagreement[failing] < disagreement[failing].max(initial=0) / 3)].tolist()
    # Each failing pair fails one of its nodes, so if most pass, their own map holds.
    if n > _ALL_SCREENED and 0 < len(failing) < n / 2:
        unstable, worst[REST_OF_MAP] = failing.tolist(), 1.0
    if unstable:
        names = [repr(network.nodes[i]) for i in unstable[:8]]
        problems.append(
            f"The chains disagree on where {len(unstable)} nodes lie relative to the rest (R-hat "
            f"up to {np.max(rhats):.2f}, ESS down to {sizes.min():.0f}): {', '.join(names)}"
            f"{', ...' if len(unstable) > 8 else '.'}"
        )
    if divergent := divergent_share > MAX_DIVERGENT_SHARE:
        problems.append(f"{divergent_share:.1%} of transitions diverged.")
    trusted = {
        name: bool(x <= 1 and not divergent)
        for name, x in worst.items()
        if space.dim or name != "map"
    }
    shortfall = min(max(shortfalls[-1], *worst.values()), MIN_ESS)  # No ESS is below one.
    return Diagnosis(problems, rhats, trusted, unstable, divergent, float(shortfall))
