"""A model in words: its equation, every prior, and how the data were read."""

from bayeslpm.inference.posterior import Posterior
from bayeslpm.links import INTERCEPT
from bayeslpm.priors import is_fixed, show


def describe(posterior: Posterior) -> str:
    likelihood, dim = posterior.likelihood, posterior.space.dim
    link, family, network = likelihood.link, likelihood.family, likelihood.network
    priors = posterior.parameters
    priors |= {f"coefficient[{name}]": x for name, x in likelihood.coefficients.items()}
    where = {INTERCEPT: ", at the covariates' means"} if likelihood.regression.anchors.any() else {}
    first = link.equation if dim else INTERCEPT if link.has_additive_intercept else "logit K(0)"
    terms = [line for x in likelihood.terms for line in x.equation.splitlines()]
    lines = [
        "Latent position model" if dim else "Network regression, without positions",
        f"y_ij ~ {family.equation}",
        f"eta_ij = {first}",
        *(f"       + {x}" for x in terms),
        *[f"link: {link!r}"] * (INTERCEPT not in priors),
        *[f"z_i ~ {posterior.law!r}, in {dim} dimension{'s' * (dim > 1)}"] * (dim > 0),
        *(f"{law.name}_i ~ {law!r}" for law in likelihood.node_laws),
        *(
            f"{name} {'=' if is_fixed(x) else '~'} {show(x)}{where.get(name, '')}"
            for name, x in priors.items()
        ),
    ]
    read = repr(network)
    if (family.response(network.weights) != network.weights).any():
        read += "\n  Every positive weight is read as a tie."
    return "\n  ".join(lines) + f"\n{read}"
