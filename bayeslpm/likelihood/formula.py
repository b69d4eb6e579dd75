"""One pair's log-likelihood as a scalar graph, and the strips that are derived from it."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache, reduce
from hashlib import sha256
from operator import add
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors

from bayeslpm.families import Family
from bayeslpm.families.family import REVERSE_ETA, REVERSE_OBSERVED, REVERSE_Y
from bayeslpm.kernel.algebra import exp_of, is_op, log_probability_in
from bayeslpm.kernel.caching import graph_key
from bayeslpm.kernel.lanes import DOUBLE, SINGLE, Precision
from bayeslpm.kernel.loops import Kernel
from bayeslpm.kernel.strip import Results, Strip
from bayeslpm.likelihood.design import Design
from bayeslpm.links import Link
from bayeslpm.priors import INTERPRETED
from bayeslpm.terms import Term

SOFTENING = "softening"


class Tie(NamedTuple):
    """One direction of a pair. `values` holds the parameters and the tie's own `data`."""

    weight: Variable
    y: Variable
    data: list[Variable]
    values: dict[str, Any]
    eta: Variable


class PairFormula:
    """eta = link + terms, and the family's log probability of y.

    A node's features are its coordinates, its variables and its attributes, in that order. In a
    directed network the formula covers both `ties` of a pair, which share the link's value.
    """

    def __init__(
        self,
        link: Link,
        family: Family,
        terms: Sequence[Term],
        design: Design,
        dim: int,
        sizes: dict[str, int | None],
    ) -> None:
        """`sizes` has every parameter: its length, or None for a scalar."""
        variables = [law.name for term in terms for law in term.node_laws]
        self.family, self.n_free = family, dim + len(variables)
        self.first, self.second = (_scalars(self.n_free + len(design.node_data)) for _ in range(2))
        self.parameters = {
            name: _scalars(size or 1) for name, size in ({SOFTENING: None} | sizes).items()
        }
        values = {name: x if sizes.get(name) else x[0] for name, x in self.parameters.items()}
        own = {name: values[name] for name in link.parameters}
        shared = _cancel_roots(
            link.predictor(self.first[:dim], self.second[:dim], values[SOFTENING], **own)
        )
        self.ends = [
            dict(zip([*variables, *design.node_data], x[dim:], strict=True))
            for x in (self.first, self.second)
        ]

        self.ties = []
        for ends in (self.ends, self.ends[::-1])[: design.directions]:
            weight, y, *data = _scalars(2 + len(design.pair_data))
            known = values | dict(zip(design.pair_data, data, strict=True))
            eta = reduce(add, (term.eta(*ends, known) for term in terms), shared)  # type: ignore[call-arg,arg-type]
            self.ties.append(Tie(weight, y, data, known, eta))
        self.eta, self.mean, self.log_probability = self._first_tie()
        self.scalars = [*self.first, *(x for part in self.parameters.values() for x in part)]
        self.columns = [
            *self.second,
            *(x for tie in self.ties for x in (tie.weight, tie.y, *tie.data)),
        ]
        outputs = [self.log_probability, self.mean, self._log_kernel(guarded=False)]
        self.key = graph_key(
            self.scalars + self.columns, outputs, self.n_free, family.logistic, _version()
        )
        self._strips: dict[str, Strip] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_strips": {}}  # Addresses mean nothing in another process.

    def is_symmetric(self) -> bool:
        """Whether eta is the same for either order of the nodes, at an arbitrary point."""
        inputs = [*self.first, *self.second, *self.scalars[len(self.first) :], *self.ties[0].data]
        eta = pytensor.function(inputs, self.eta, mode=INTERPRETED, on_unused_input="ignore")
        x, size = np.random.default_rng(0).uniform(0.3, 0.9, len(inputs)), len(self.first)
        swapped = np.r_[x[size : 2 * size], x[:size], x[2 * size :]]
        return bool(np.isclose(eta(*x), eta(*swapped), equal_nan=True))

    def _first_tie(self) -> tuple[Variable, Variable, Variable]:
        """Its eta, its mean, and its log probability given the reverse tie if that was observed."""
        tie, family = self.ties[0], self.family
        if family.dependent:
            reverse = self.ties[1].weight
            log_kernel = self._log_pair([pt.constant(1.0), reverse]) - self._log_pair(
                [pt.constant(0.0), reverse]
            )
            values = tie.values | {
                REVERSE_ETA: self.ties[1].eta,
                REVERSE_Y: self.ties[1].y,
                REVERSE_OBSERVED: reverse,
            }
        else:
            log_kernel, values = family.log_kernel(tie.eta, tie.y, tie.values), tie.values
        constant = family.log_constant(tie.y, values)
        return (
            tie.eta,
            family.mean(tie.eta, values),
            log_kernel if constant is None else log_kernel + constant,
        )

    def _log_pair(self, observed: list[Variable]) -> Variable:
        etas, ys = [tie.eta for tie in self.ties], [tie.y for tie in self.ties]
        return self.family.log_pair_kernel(etas, ys, observed, self.ties[0].values)

    def _log_kernel(self, guarded: bool) -> Variable:
        """The weighted sum over the pair's ties."""
        if self.family.dependent:
            value = self._log_pair([pt.switch(tie.weight, 1.0, 0.0) for tie in self.ties])
            weight = pt.maximum(*(tie.weight for tie in self.ties))
            return pt.switch(weight, weight * value, 0.0)
        parts = [
            tie.weight * self.family.log_kernel(tie.eta, tie.y, tie.values) for tie in self.ties
        ]
        return _total(
            pt.switch(tie.weight, x, 0.0) if guarded else x
            for tie, x in zip(self.ties, parts, strict=True)
        )

    @property
    def _any_weight(self) -> Variable:
        return _total(tie.weight for tie in self.ties)

    def _strip(
        self,
        name: str,
        derive: Callable[[], Results],
        precision: Precision = DOUBLE,
        ties: int = 2,
        from_second: bool = False,
    ) -> Strip:
        if name not in self._strips:
            columns = self.columns[: len(self.second) + ties * (2 + len(self.ties[0].data))]
            scalars, width = self.scalars, len(self.first)
            if from_second:
                scalars, columns = self.second + scalars[width:], self.first + columns[width:]
            key = graph_key([], [], self.key, name)
            self._strips[name] = Strip(key, scalars, columns, derive, precision)
        return self._strips[name]

    def pointwise(self, quantity: str) -> Strip:
        """`eta`, `mean` or `log_probability`, tie by tie. A dependent family reads reverses."""
        outputs = [getattr(self, quantity)]
        return self._strip(
            quantity, lambda: Results(outputs=outputs), ties=1 + self.family.dependent
        )

    def gradient(self, free: Collection[str], single: bool = False) -> Kernel:
        """The value, and its gradient with respect to the features and the `free` parameters."""
        fast, names = lambda: self._fast(free), sorted(free)
        return Kernel(
            self._strip(f"single {names}", fast, SINGLE).address if single else 0,
            self._strip(f"fast {names}", fast).address,
            self._strip(f"careful {names}", lambda: self._careful(free)).address,
            self.n_free,
        )

    def value(self, single: bool, from_second: bool) -> Strip:
        """The value alone, along the pairs of a first node or of a second."""

        def derive() -> Results:
            results = self._fast(())
            return replace(results, sums=results.sums[:1], outputs=())

        name, precision = f"value {single} {from_second}", SINGLE if single else DOUBLE
        return self._strip(name, derive, precision, from_second=from_second)

    def information(self) -> Kernel:
        """The diagonal of the Gauss-Newton curvature in the features."""

        def terms(tie: Tie) -> list[Variable | None]:
            eta = pt.dscalar()
            log_kernel = self.family.log_kernel(eta, tie.y, tie.values)
            curvature = graph_replace(
                -pytensor.grad(pytensor.grad(log_kernel, eta), eta), {eta: tie.eta}, strict=False
            )
            slopes = self._derivatives((), [(tie.eta, pt.constant(1.0, dtype=float))])
            squares = [None if x is None else tie.weight * curvature * pt.sqr(x) for x in slopes]
            return _guard(squares, pt.switch(pt.isinf(tie.eta), 0.0, tie.weight))

        address = self._strip(
            "information", lambda: self._results(None, _totals(map(terms, self.ties)))
        ).address
        return Kernel(0, address, address, self.n_free)

    def _derivatives(
        self, free: Collection[str], slopes: Iterable[tuple[Variable, Variable]]
    ) -> list[Variable | None]:
        """With respect to each parameter, then the first node's features, then the second's.

        `slopes` gives the derivative with respect to some parts of the formula.
        """
        known: dict[Variable, Variable] = {}
        for part, slope in slopes:
            known[part] = known[part] + slope if part in known else slope
        features = self.first[: self.n_free] + self.second[: self.n_free]
        wanted = [x for name in self.parameters if name in free for x in self.parameters[name]]
        reached = set(ancestors(list(known)))
        wanted = [x for x in wanted + features if x in reached]
        found = dict(zip(wanted, pytensor.grad(None, wanted, known_grads=known), strict=True))
        return [found.get(x) for x in [*self.scalars[len(self.first) :], *features]]

    def _results(
        self, value: Variable | None, terms: list[Variable | None], odds: Variable | None = None
    ) -> Results:
        split = len(terms) - self.n_free
        sums, outputs = [value, *terms[:split]], terms[split:]
        cleared = [x for tie in self.ties for x in (tie.y, *tie.data)]
        return Results(sums, outputs, odds, cleared, quick=True)

    def _careful(self, free: Collection[str]) -> Results:
        """For any weights. A tie that does not count, or whose outcome is certain, adds zeros."""
        if self.family.dependent:
            value = self._log_kernel(guarded=True)
            return self._results(
                value,
                _guard(
                    self._derivatives(free, [(value, pt.constant(1.0, dtype=float))]),
                    self._any_weight,
                ),
            )
        values, terms = [], []
        for tie in self.ties:
            value, size = self.family.log_kernel(tie.eta, tie.y, tie.values), tie.eta
            slope = value, tie.weight
            if (log_k := self._log_k(tie)) is not None:
                odds = exp_of(tie.eta)
                value, size = pt.switch(tie.y, log_k, -pt.log1p(odds)), odds - log_k
                slope = log_k, tie.weight * pt.switch(tie.y, 1.0, -odds)
            values.append(pt.switch(tie.weight, tie.weight * value, 0.0))
            terms.append(
                _guard(self._derivatives(free, [slope]), pt.switch(pt.isinf(size), 0.0, tie.weight))
            )
        return self._results(_total(values), _totals(terms))

    def _log_k(self, tie: Tie) -> Variable | None:
        """A tie whose probability is the link's own needs no detour through log odds."""
        return log_probability_in(tie.eta) if self.family.logistic else None

    def _fast(self, free: Collection[str]) -> Results:
        """A Bernoulli tie is y · lead - log(1 + odds): no logarithm.

        Other weights than 0 and 1 need y = 0, and the value holds while weight · odds is small.
        """
        if not self.family.logistic:
            value = self._log_kernel(guarded=False)
            return self._results(
                value, self._derivatives(free, [(value, pt.constant(1.0, dtype=float))])
            )
        values, slopes, all_odds = [], [], []
        for tie in self.ties:
            lead, odds = self._log_k(tie), exp_of(tie.eta)
            if lead is None:
                lead, odds, total = tie.eta, tie.weight * odds, odds + 1
                slope = tie.y - odds / total
            else:
                odds = (tie.weight - tie.y) * odds
                slope = tie.y - odds
            values.append(tie.y * lead)
            slopes.append((lead, slope))
            all_odds.append(odds)
        joint_odds = reduce(lambda a, b: a * (b + 1) + b, all_odds)
        return self._results(_total(values), self._derivatives(free, slopes), joint_odds)


def _scalars(count: int) -> list[Variable]:
    return [pt.dscalar() for _ in range(count)]


def _total(parts: Iterable[Variable]) -> Variable:
    return reduce(add, parts)


def _totals(rows: Iterable[list[Variable | None]]) -> list[Variable | None]:
    columns = ([x for x in column if x is not None] for column in zip(*rows, strict=True))
    return [_total(column) if column else None for column in columns]


def _guard(terms: list[Variable | None], live: Variable) -> list[Variable | None]:
    return [None if term is None else pt.switch(live, term, 0.0) for term in terms]


@cache
def _version() -> str:
    """Strips are derived here only if the disk lacks them, so this code belongs in their key."""
    return sha256(Path(__file__).read_bytes()).hexdigest()


def _cancel_roots(eta: Variable) -> Variable:
    """Replace sqrt(s)² by s: a link of the squared distance then takes no square root."""
    squares = {
        x: x.owner.inputs[0].owner.inputs[0]
        for x in ancestors([eta])
        if is_op(x, ps.Sqr) and is_op(x.owner.inputs[0], ps.Sqrt)
    }
    return graph_replace(eta, squares) if squares else eta
