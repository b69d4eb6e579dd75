"""Links: the chance of a tie between two positions.

A link is one PyTensor formula. The fused kernel, the plain PyMC model, simulation, prediction
and the theory are all derived from it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import vectorize_graph
from pytensor.tensor import TensorVariable
from scipy.special import logit

from bayeslpm.components import Block, Component, Scale, by_name, parameter
from bayeslpm.kernel.algebra import log_of, logit_of_exp
from bayeslpm.priors import INTERPRETED, Parameter, Prior, as_input, is_fixed, show, typical
from bayeslpm.runtime.limits import MAX_DIM, require_count
from bayeslpm.spaces import Euclidean, InnerProduct, Space

__all__ = [
    "Bilinear",
    "Custom",
    "DistanceLink",
    "Gaussian",
    "Krein",
    "Link",
    "Logistic",
    "LogisticSquared",
    "Polynomial",
    "Scaled",
]

INTERCEPT = "intercept"

type Point = Sequence[TensorVariable]


class Link(Component):
    """The base of all links: eta = logit K(z_i, z_j)."""

    equation: ClassVar[str] = "logit K(|z_i - z_j|)"
    degree: ClassVar[float] = 1
    """The power of the positions' scale by which eta grows."""
    has_additive_intercept: ClassVar[bool] = False

    @property
    def has_given_intercept(self) -> bool:
        """Whether an intercept was fixed or given a prior, and not left to the default."""
        return False

    @property
    def has_free_intercept(self) -> bool:
        return not is_fixed(self.parameters.get(INTERCEPT, 0.0))

    @property
    def core(self) -> Link:
        """The link that this one only rescales, or else itself."""
        return self

    def check(self) -> None:
        """Refuse a link that cannot be fitted."""

    def start(self, density: float) -> dict[str, Any]:
        """Where a search begins on a network of that density, if not at the priors' centres."""
        return {}

    def space(self, dim: int) -> Space:
        raise NotImplementedError

    def predictor(
        self, first: Point, second: Point, softening: TensorVariable, **values: Any
    ) -> TensorVariable:
        """The log odds of a tie, the same either way. `softening` is added to squared distances."""
        raise NotImplementedError

    def signature(self, dim: int) -> tuple[int, int]:
        """How many coordinates count positively, and how many negatively."""
        return dim, 0

    def resolve_dim(self, dim: int | None) -> int:
        """The dimension of the positions: `dim`, or else the link's own, or else 2."""
        own = sum(self.signature(2 if dim is None else require_count("dim", dim, 0, MAX_DIM)))
        if dim not in (None, own):
            raise ValueError(
                f"{self!r} has {own} coordinates, but `dim` is {dim}. Leave `dim` out (or pass "
                "dim=None), and choose the dimension through the link."
            )
        return own


class DistanceLink(Link):
    """A link K(x) of the distance x. A subclass writes `log_odds` or `log_probability`."""

    def space(self, dim: int) -> Space:
        return Euclidean(dim)

    def log_odds(self, x: TensorVariable, **values: Any) -> TensorVariable:
        return logit_of_exp(self.log_probability(x, **values))

    def log_probability(self, x: TensorVariable, **values: Any) -> TensorVariable:
        return -pt.softplus(-self.log_odds(x, **values))

    def predictor(
        self, first: Point, second: Point, softening: TensorVariable, **values: Any
    ) -> TensorVariable:
        if not first:
            return self.log_odds(pt.constant(0.0, dtype="float64"), **values)
        squared = sum((pt.sqr(a - b) for a, b in zip(first, second, strict=True)), softening)
        return self.log_odds(pt.sqrt(squared), **values)


@dataclass(frozen=True, repr=False)
class _Intercept(Link):
    intercept: Parameter | None = parameter()

    has_additive_intercept = True

    @property
    def has_given_intercept(self) -> bool:
        return self.intercept is not None

    def defaults(self, scale: Scale) -> dict[str, Parameter]:
        return {INTERCEPT: Prior("Normal", mu=scale.centre, sigma=3 * scale.unit)}

    def blocks(self, scale: Scale) -> list[Block]:
        return [
            replace(x, unit=scale.unit) if x.name == INTERCEPT else x for x in super().blocks(scale)
        ]


class Logistic(_Intercept, DistanceLink):
    """K(x) = expit(intercept - x): the model of Hoff, Raftery and Handcock, and the default."""

    equation = "intercept - |z_i - z_j|"

    def log_odds(self, x: TensorVariable, **values: Any) -> TensorVariable:
        return values["intercept"] - x


class LogisticSquared(_Intercept, DistanceLink):
    """K(x) = expit(intercept - x²)."""

    equation = "intercept - |z_i - z_j|^2"
    degree = 2

    def log_odds(self, x: TensorVariable, **values: Any) -> TensorVariable:
        return values["intercept"] - pt.sqr(x)


@dataclass(frozen=True, repr=False)
class Gaussian(DistanceLink):
    """K(x) = tau · exp(-(x / length)²), with 0 < tau ≤ 1."""

    tau: Parameter | None = parameter(low=0, high=1)
    length: Parameter = parameter(1.0, low=0)

    equation = "logit(tau * exp(-(|z_i - z_j| / length)^2))"
    degree = 2

    def defaults(self, scale: Scale) -> dict[str, Parameter]:
        return {"tau": Prior("Beta", alpha=2, beta=2)}

    def log_probability(self, x: TensorVariable, **values: Any) -> TensorVariable:
        return pt.log(values["tau"]) - pt.sqr(x) / pt.sqr(values["length"])


@dataclass(frozen=True, repr=False)
class Polynomial(DistanceLink):
    """K(x) = (c + (x / length)²)^-q, with c ≥ 1 and q > 0. Its heavy tail allows long ties."""

    c: Parameter | None = parameter(low=1, closed=True)
    q: Parameter | None = parameter(low=0)
    length: Parameter = parameter(1.0, low=0)

    equation = "logit((c + (|z_i - z_j| / length)^2)^-q)"
    degree = np.inf  # Far apart, eta follows only the logarithm of the distance.

    def defaults(self, scale: Scale) -> dict[str, Parameter]:
        return {"c": Prior("Pareto", alpha=3, m=1), "q": Prior("Gamma", alpha=4, beta=2)}

    def log_probability(self, x: TensorVariable, **values: Any) -> TensorVariable:
        return -values["q"] * pt.log1p(values["c"] - 1 + pt.sqr(x) / pt.sqr(values["length"]))


class Custom(DistanceLink):
    """Your own link: `f(distance, **parameters)` in PyTensor, as a probability or as log odds.

    >>> link = lpm.links.Custom(
    ...     probability=lambda x, top: top * pt.exp(-x), top=lpm.Prior("Beta", alpha=2, beta=2)
    ... )
    """

    formula: Callable[..., TensorVariable]
    gives: str
    given: dict[str, Parameter]
    saved_as = "code"

    def __init__(
        self,
        *,
        probability: Callable[..., TensorVariable] | None = None,
        log_odds: Callable[..., TensorVariable] | None = None,
        **parameters: Parameter,
    ) -> None:
        if (probability is None) == (log_odds is None):
            raise ValueError("Give Custom exactly one of `probability` and `log_odds`.")
        gives = "log_odds" if probability is None else "probability"
        vars(self).update(formula=probability or log_odds, gives=gives, given=parameters)
        for name, value in parameters.items():
            self._check(name, value, -np.inf, np.inf, False)
            if value is None or (is_fixed(value) and np.array(value).ndim):
                raise ValueError(f"`{name}` of Custom must be one number or a Prior.")
        try:
            self.log_odds(pt.dscalar(), **{name: pt.dscalar() for name in parameters})
        except (TypeError, AttributeError) as error:
            raise TypeError(
                f"A custom link is called as f(distance, {', '.join(parameters)}) and must be "
                f"written with pytensor.tensor functions: {error}"
            ) from error

    @property
    def parameters(self) -> dict[str, Parameter]:
        return dict(self.given)

    @property
    def has_given_intercept(self) -> bool:
        return INTERCEPT in self.given

    def check(self) -> None:
        values = {name: as_input(typical(x)) for name, x in self.given.items()}
        x, distances = pt.dscalar(), np.append(0, np.geomspace(1e-6, 100, 161))
        formula = vectorize_graph(
            pt.as_tensor(self.formula(x, **values)), {x: pt.constant(distances)}
        )
        with np.errstate(all="ignore"):
            results = np.broadcast_to(formula.eval(mode=INTERPRETED), distances.shape)
        wrong = np.isnan(results) | (
            (self.gives == "probability") & ((results < 0) | (results > 1))
        )
        if wrong.any():
            raise ValueError(
                f"The custom link gives {results[wrong][0]:.3g} at distance "
                f"{distances[wrong][0]:.3g}, but a probability must lie in [0, 1]. Correct the "
                "formula or its parameters."
            )

    def log_odds(self, x: TensorVariable, **values: Any) -> TensorVariable:
        if self.gives == "log_odds":
            return pt.as_tensor(self.formula(x, **values)).astype("float64")
        return super().log_odds(x, **values)

    def log_probability(self, x: TensorVariable, **values: Any) -> TensorVariable:
        if self.gives == "probability":
            return log_of(pt.as_tensor(self.formula(x, **values)).astype("float64"))
        return super().log_probability(x, **values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Custom) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.formula)

    def __repr__(self) -> str:
        given = "".join(f", {name}={show(value)}" for name, value in self.given.items())
        return f"Custom({self.gives}={show(self.formula)}{given})"


@dataclass(frozen=True, repr=False)
class Scaled(DistanceLink):
    """The sparse graphon's link, min(s · K(x), 1), for any distance link K."""

    link: DistanceLink
    s: Parameter | None = parameter(low=0)

    equation = "logit(min(s * K(|z_i - z_j|), 1))"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.link, DistanceLink) or "s" in self.link.parameters:
            raise ValueError("Scaled needs a distance link that has no parameter `s` of its own.")

    def defaults(self, scale: Scale) -> dict[str, Parameter]:
        return {"s": Prior("Uniform", lower=0, upper=1)}

    def with_defaults(self, scale: Scale) -> Self:
        return replace(super().with_defaults(scale), link=self.link.with_defaults(scale))

    @property
    def parameters(self) -> dict[str, Parameter]:
        return self.link.parameters | super().parameters

    @property
    def degree(self) -> float:  # type: ignore[override]
        return self.link.degree

    @property
    def has_given_intercept(self) -> bool:
        return self.link.has_given_intercept

    @property
    def core(self) -> Link:
        return self.link

    def check(self) -> None:
        if not (is_fixed(self.s) or is_fixed(self.parameters.get("tau", 1))):
            raise ValueError("A free `s` and a free `tau` cannot be told apart; fix one.")
        self.link.check()

    def log_probability(self, x: TensorVariable, **values: Any) -> TensorVariable:
        log_s = pt.log(values.pop("s"))
        return pt.minimum(log_s + self.link.log_probability(x, **values), 0.0)


class Bilinear(_Intercept):
    """K = expit(intercept + z_i · z_j). Direction gives the group, and length the activity."""

    equation = "intercept + z_i . z_j"
    degree = 2

    def space(self, dim: int) -> Space:
        return InnerProduct(dim, self.signature(dim)[1])

    def start(self, density: float) -> dict[str, Any]:
        return {INTERCEPT: logit(np.clip(density, 1e-6, 0.99))}

    def predictor(
        self, first: Point, second: Point, softening: TensorVariable, **values: Any
    ) -> TensorVariable:
        positive, _ = self.signature(len(first))
        products = [a * b for a, b in zip(first, second, strict=True)]
        return sum(products[:positive], values["intercept"]) - sum(products[positive:])


@dataclass(frozen=True, repr=False, init=False)
class Krein(Bilinear):
    """K = expit(intercept + x_i · x_j - y_i · y_j), for z = (x, y). It sets the model's `dim`.

    This is the logistic analogue of a graph root distribution. The `negative` coordinates let
    similar nodes avoid each other, which no distance can express.
    """

    positive: int = 1
    negative: int = 1

    equation = "intercept + x_i . x_j - y_i . y_j"

    def __init__(self, positive: int, negative: int, intercept: Parameter | None = None) -> None:
        require_count("positive", positive, 0)
        require_count("negative", negative, 0)
        require_count("positive + negative", positive + negative, 1, MAX_DIM)
        vars(self).update(positive=positive, negative=negative, intercept=intercept)
        self.__post_init__()

    def signature(self, dim: int) -> tuple[int, int]:
        return self.positive, self.negative


def as_link(link: Link | str | None) -> Link:
    """A link, or the one that a name such as "gaussian" stands for. The default is `Logistic`."""
    kinds = Logistic, LogisticSquared, Gaussian, Polynomial, Bilinear
    return by_name("logistic" if link is None else link, Link, kinds, "link")
