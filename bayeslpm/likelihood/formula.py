"""One pair's log-likelihood as a scalar graph, and the strips that are derived from it."""

from collections.abc import Callable, Collection, Sequence
from functools import reduce
from operator import add

import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors

from bayeslpm.algebra import exp_of, is_op, log_probability_in
from bayeslpm.families import Bernoulli, Family
from bayeslpm.likelihood.caching import graph_key
from bayeslpm.likelihood.strip import Results, Strip
from bayeslpm.links import Link

type Combine = Callable[[Variable, Variable], Variable]

SOFTENING, OFFSET = "softening", "covariate_offset"


def coefficient_name(k: int) -> str:
    return f"coefficient_{k}"


class PairFormula:
    """eta = link + node effects + covariates, and the family's log probability of y.

    A node's features are its coordinates, its effects and its attributes, in that order. If the
    link has no intercept to absorb the covariates' means, eta also adds a number, `OFFSET`.
    """

    def __init__(
        self,
        link: Link,
        family: Family,
        dim: int,
        n_effects: int,
        combines: Sequence[Combine],
        n_dyadic: int,
    ) -> None:
        self.n_free = dim + n_effects
        self.first, self.second = (_scalars(self.n_free + len(combines)) for _ in range(2))
        self.weight, self.y, *self.dyadic = _scalars(2 + n_dyadic)
        self.covariates = [
            combine(self.first[k], self.second[k])
            for k, combine in enumerate(combines, start=self.n_free)
        ] + self.dyadic
        coefficients = [coefficient_name(k) for k in range(len(self.covariates))]
        offsets = [OFFSET] if coefficients and not link.has_additive_intercept else []
        names = [SOFTENING, *link.parameters, *family.parameters, *coefficients, *offsets]
        self.parameters = values = {name: pt.dscalar(name) for name in names}

        own = {name: values[name] for name in link.parameters}
        terms = [link.predictor(self.first[:dim], self.second[:dim], values[SOFTENING], **own)]
        terms += [values[name] for name in offsets]
        if n_effects:
            terms.append(self.first[dim] + self.second[self.n_free - 1])
        terms += [values[name] * x for name, x in zip(coefficients, self.covariates, strict=True)]
        self.eta = _cancel_roots(reduce(add, terms))
        self.log_kernel = family.log_kernel(self.eta, self.y, values)
        constant = family.log_constant(self.y, values)
        self.log_probability = self.log_kernel if constant is None else self.log_kernel + constant
        self.mean = family.mean(self.eta)
        self._binary = isinstance(family, Bernoulli)
        # A tie whose probability is the link's own needs no detour through log odds.
        self._log_k = log_probability_in(self.eta) if self._binary else None

        self.scalars = [*self.first, *values.values()]
        self.columns = [*self.second, self.weight, self.y, *self.dyadic]
        self.key = graph_key(
            self.scalars + self.columns, [self.log_probability, self.mean], self.n_free
        )
        self._strips: dict[str, Strip] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_strips": {}}  # Addresses mean nothing in another process.

    def _strip(self, name: str, derive: Callable[[], Results]) -> Strip:
        if name not in self._strips:
            key = graph_key([], [], self.key, name)
            self._strips[name] = Strip(key, self.scalars, self.columns, derive)
        return self._strips[name]

    def pointwise(self, quantity: str) -> Strip:
        """`eta`, `mean` or `log_probability`, pair by pair."""
        return self._strip(quantity, lambda: Results(outputs=[getattr(self, quantity)]))

    def gradient(self, free: Collection[str]) -> tuple[Strip, Strip]:
        """The fast and the careful strip for the value and its gradient."""
        return (
            self._strip(f"fast {sorted(free)}", lambda: self._fast(free)),
            self._strip(f"careful {sorted(free)}", lambda: self._careful(free)),
        )

    def information(self) -> Strip:
        """The diagonal of the Gauss-Newton curvature."""

        def derive() -> Results:
            curvature = -pytensor.grad(pytensor.grad(self.log_kernel, self.eta), self.eta)
            slopes = self._derivatives(self.parameters, {self.eta: pt.constant(1.0, dtype=float)})
            terms = [None if s is None else self.weight * curvature * pt.sqr(s) for s in slopes]
            return self._results(None, self._guard(terms, self.eta))

        return self._strip("information", derive)

    def _derivatives(
        self, free: Collection[str], known: dict[Variable, Variable]
    ) -> list[Variable | None]:
        """With respect to each parameter, then the first node's features, then the second's."""
        wanted = [x for name, x in self.parameters.items() if name in free and name != SOFTENING]
        features = self.first[: self.n_free] + self.second[: self.n_free]
        reached = set(ancestors(list(known)))
        wanted = [x for x in wanted + features if x in reached]
        found = dict(zip(wanted, pytensor.grad(None, wanted, known_grads=known), strict=True))
        return [found.get(x) for x in [*self.parameters.values(), *features]]

    def _results(
        self, value: Variable | None, terms: list[Variable | None], odds: Variable | None = None
    ) -> Results:
        sums, outputs = [value, *terms[: -self.n_free]], terms[-self.n_free :]
        return Results(sums, outputs, odds, cleared=[self.y, *self.dyadic], quick=True)

    def _guard(self, terms: list[Variable | None], size: Variable) -> list[Variable | None]:
        """Zero for pairs that do not count, or whose infinite `size` shows a certain outcome."""
        live = pt.switch(pt.isinf(size), 0.0, self.weight)
        return [None if term is None else pt.switch(live, term, 0.0) for term in terms]

    def _careful(self, free: Collection[str]) -> Results:
        value, known, size = self.log_kernel, {self.log_kernel: self.weight}, self.eta
        if (log_k := self._log_k) is not None:
            odds = exp_of(self.eta)
            value, size = pt.switch(self.y, log_k, -pt.log1p(odds)), odds - log_k
            known = {log_k: self.weight * pt.switch(self.y, 1.0, -odds)}
        terms = self._guard(self._derivatives(free, known), size)
        return self._results(pt.switch(self.weight, self.weight * value, 0.0), terms)

    def _fast(self, free: Collection[str]) -> Results:
        """For weights of 0 or 1. A Bernoulli pair is y · lead - log(1 + odds): no logarithm."""
        if not self._binary:
            value = self.log_kernel
            return self._results(self.weight * value, self._derivatives(free, {value: self.weight}))
        if self._log_k is None:
            lead, odds = self.eta, self.weight * exp_of(self.eta)
            slope = self.y - odds / (odds + 1)
        else:
            lead, odds = self._log_k, (self.weight - self.y) * exp_of(self.eta)
            slope = self.y - odds
        return self._results(self.y * lead, self._derivatives(free, {lead: slope}), odds)


def _scalars(count: int) -> list[Variable]:
    return [pt.dscalar() for _ in range(count)]


def _cancel_roots(eta: Variable) -> Variable:
    """Replace sqrt(s)² by s: a link of the squared distance then takes no square root."""
    squares = {
        x: x.owner.inputs[0].owner.inputs[0]
        for x in ancestors([eta])
        if is_op(x, ps.Sqr) and is_op(x.owner.inputs[0], ps.Sqrt)
    }
    return graph_replace(eta, squares) if squares else eta
