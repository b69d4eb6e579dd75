"""From a model's options to its posterior."""

import warnings
from typing import Any

from bayeslpm.data.networks import TIME, Networks
from bayeslpm.inference.posterior import Posterior
from bayeslpm.inference.several import SeveralPosterior, likelihoods_of
from bayeslpm.likelihood import Likelihood
from bayeslpm.likelihood.differences import SD, WEIGHT
from bayeslpm.positions import Autoregressive, Gaussian, PositionLaw
from bayeslpm.positions.exchangeable import Nowhere


def build_posterior(data: Any, positions: PositionLaw | None, **options: Any) -> Posterior:
    """The arguments are those of `Model`."""
    networks = data if isinstance(data, Networks) else None
    timed = networks is not None and networks.kind == TIME
    law = (Autoregressive if timed else Gaussian)() if positions is None else positions
    if not isinstance(law, PositionLaw):
        raise TypeError(f"`positions` must be a law such as positions.Gaussian(); got {law!r}.")
    priors = {name: options.pop(name) for name in (SD, WEIGHT) if name in options}
    if unused := [name for name in priors if not networks or (timed and name == WEIGHT)]:
        raise ValueError(f"`{unused[0]}` is for several networks that differ in it; leave it out.")
    likelihoods = (
        likelihoods_of(networks, **options) if networks else (Likelihood(data, **options),)
    )
    first = likelihoods[0]
    _check_dim(first.dim, first.network.n_nodes, sum(x.network.n_dyads for x in likelihoods))
    law = (law if first.dim else Nowhere()).with_defaults(first.position_scale)
    law = law.for_times(networks.times[-len(likelihoods) :] if networks and timed else None)
    law.check_dim(first.dim)
    law = law.for_nodes(first.network.side if options["by_side"] else None)
    if networks:
        return SeveralPosterior.of(likelihoods, law, networks, **priors)
    return Posterior(likelihoods, law)


def _check_dim(dim: int, n: int, n_dyads: int) -> None:
    if dim >= n:
        raise ValueError(f"`dim` must be below the number of nodes, n={n}; got dim={dim}.")
    if n * dim > n_dyads:
        warnings.warn(
            f"dim={dim} gives {n * dim} coordinates for {n_dyads} dyads, so the prior will "
            "decide most of them. Use a smaller `dim`.",
            stacklevel=4,
        )
