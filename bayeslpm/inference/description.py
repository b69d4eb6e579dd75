"""A model in words: its equation, every prior, and how the data were read."""

from bayeslpm.data.network import Network
from bayeslpm.data.networks import Networks
from bayeslpm.inference.posterior import Posterior
from bayeslpm.inference.several import SeveralPosterior
from bayeslpm.links import INTERCEPT
from bayeslpm.priors import is_fixed, show


def describe(posterior: Posterior, data: Network | Networks) -> str:
    likelihood, dim = posterior.likelihood, posterior.space.dim
    link, family = likelihood.link, likelihood.family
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
        *(posterior.differences.sentences if isinstance(posterior, SeveralPosterior) else ()),
        *[f"link: {link!r}"] * (INTERCEPT not in priors),
        *[f"z_i ~ {posterior.law!r}, in {dim} dimension{'s' * (dim > 1)}"] * (dim > 0),
        *(f"{law.name}_i ~ {law!r}" for law in likelihood.node_laws),
        *(
            f"{name} {'=' if is_fixed(x) else '~'} {show(x)}{where.get(name, '')}"
            for name, x in priors.items()
        ),
    ]
    read = repr(data)
    if (family.response(weights := posterior.stacked.weights) != weights).any():
        read += "\n  Every positive weight is read as a tie."
    return "\n  ".join(lines) + f"\n{read}"
