"""`Likelihood`: the distribution of a network's dyads, given positions and parameters."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.replace import vectorize_graph
from pytensor.tensor import TensorVariable

from bayeslpm import families, links
from bayeslpm.components import Block, Scale
from bayeslpm.covariates import AnyCovariate, Covariate, Dyadic, Previous
from bayeslpm.data.network import Network
from bayeslpm.data.networks import stacked
from bayeslpm.data.reading.convert import as_network
from bayeslpm.effects import node_effects
from bayeslpm.kernel.loops import PairTable, map_pairs, sum_pairs
from bayeslpm.likelihood.design import Design
from bayeslpm.likelihood.formula import SOFTENING, PairFormula
from bayeslpm.likelihood.op import PairSum
from bayeslpm.likelihood.plain import pair_inputs, plain_distribution
from bayeslpm.likelihood.regression import COEFFICIENT, OFFSET, Regression
from bayeslpm.likelihood.variables import Variables
from bayeslpm.priors import (
    INTERPRETED,
    Parameter,
    Values,
    VariableFactory,
    as_data,
    as_input,
    is_fixed,
    typical,
)
from bayeslpm.runtime.limits import require_memory
from bayeslpm.runtime.precision import double_precision
from bayeslpm.spaces import NoSpace
from bayeslpm.terms import Term

type Arrays = tuple[np.ndarray, np.ndarray]
type Terms = Sequence[AnyCovariate | Term]

# Keeps the derivative of a distance finite, and zero, where two points coincide.
NO_SOFTENING = 1e-200
_RESERVED = (SOFTENING, OFFSET, COEFFICIENT, "position", "node", "dim", "chain", "draw")


class Likelihood:
    """The fused log-likelihood of a network, for use in your own PyMC model.

    Calling it gives a PyTensor scalar. Parameters that you do not pass take the number or the
    prior that the link or family has for them. Several calls in one model share those variables.

    >>> likelihood = lpm.Likelihood(nx.karate_club_graph(), dim=2)
    >>> with pm.Model():
    ...     position = pm.StudentT("position", nu=5, sigma=2, shape=(34, 2))
    ...     ties = pm.Potential("ties", likelihood(position, intercept=pm.Normal("b", 0, 3)))

    With `sociality=True`, pass `sociality` (or `sender` and `receiver`, if directed). With
    covariates, you may pass the vector `coefficient`, in the order of `covariate_names`.
    `others` are further networks on the same nodes that share its default priors; see `on`.
    """

    @double_precision
    def __init__(
        self,
        data: Any,
        dim: int | None = None,
        *,
        link: links.Link | str | None = None,
        family: families.Family | str = "bernoulli",
        covariates: Terms = (),
        sociality: bool | str | Parameter = False,
        reciprocity: bool | Parameter = False,
        by_side: bool = True,
        others: Sequence[Network] = (),
    ) -> None:
        link = links.as_link(link)
        if odd := [
            x for x in covariates if not isinstance(x, Covariate | Dyadic | Previous | Term)
        ]:
            raise TypeError(f"{odd[0]!r} is not a covariate, such as Match('group').")
        self.network = network = as_network(data)
        networks = [network, *others]
        if (whole := stacked(networks)).n_dyads < 1:
            raise ValueError("The network has no observed pair of nodes, so nothing to model.")
        self.dim = link.resolve_dim(dim)
        self.space = link.space(self.dim) if self.dim else NoSpace(0)
        family = families.as_family(family).for_network(whole)
        if reciprocity:
            by_default = isinstance(reciprocity, bool | np.bool_)
            family = family.with_reciprocity(None if by_default else reciprocity)
        for each in networks:
            family.check(each)
        self.scale = scale = family.scale(whole)
        self.position_scale = Scale(unit=scale.unit ** (1 / link.degree))
        self.link, self.family = link.with_defaults(scale), family.with_defaults(scale)
        self.link.check()
        self.regression = Regression(
            [x for x in covariates if not isinstance(x, Term)], networks, link, scale
        )
        self.covariate_names, self.coefficients = self.regression.names, self.regression.priors
        own_terms = [x.with_defaults(scale) for x in covariates if isinstance(x, Term)]
        self.terms = [
            *[self.regression] * bool(self.coefficients),
            *node_effects(network, sociality, scale, by_side),
            *own_terms,
        ]
        self.node_laws = [law for term in self.terms for law in term.node_laws]
        self.effects = tuple(law.name for law in self.node_laws)
        self._parts = [self.link, self.family, *own_terms]
        self.parameters = {k: x for part in self._parts for k, x in part.parameters.items()}
        names = [*_RESERVED, *self.effects, *(k for part in self._parts for k in part.parameters)]
        if clash := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"The model already uses the name {clash[0]!r}; rename yours.")
        self.sizes: dict[str, int | None] = {
            k: x.sizes.get(k) for x in self._parts for k in x.parameters
        }
        self.sizes |= {COEFFICIENT: len(self.coefficients)} if self.coefficients else {}
        self.sizes |= {OFFSET: None} if self.regression.has_offset else {}
        self.design = Design(network, self.family, self.terms, self.dim > 0)
        self.formula = PairFormula(
            self.link, self.family, self.terms, self.design, self.dim, self.sizes
        )
        if own_terms and network.triangular and not self.formula.is_symmetric():
            raise ValueError("On an undirected network, a term must treat both nodes alike.")
        if self.coefficients:
            has_constant = self.regression.is_centred or self.link.has_free_intercept
            likelihoods = [self, *map(self.on, others)]
            columns = [x.covariate_values(x.design.probe_pairs()) for x in likelihoods]
            self.regression.refuse_collinear(np.hstack(columns), has_constant)

    def on(self, network: Network) -> Self:
        """The same formula and priors, for another network on the same nodes."""
        other = copy.copy(self)
        vars(other).pop("table", None)
        other.network, other.design = (
            network,
            Design(network, self.family, self.terms, self.dim > 0),
        )
        return other

    @property
    def blocks(self) -> list[Block]:
        """Its variables that are not by node."""
        parts = [*self._parts, *[self.regression] * bool(self.coefficients)]
        return [x for part in parts for x in part.blocks(self.scale)]

    @cached_property
    def table(self) -> PairTable:
        return self.design.exact_table()

    @double_precision
    def covariate_values(self, pairs: np.ndarray) -> np.ndarray:
        """x_ij as (covariate, pair)."""
        formula = self.formula
        columns = self.regression.columns(formula.ends[0], formula.ends[1], formula.ties[0].values)
        features = pt.constant(np.pad(self.design.attributes, [(0, 0), (formula.n_free, 0)]))
        columns = vectorize_graph(columns, pair_inputs(formula, self.design, pairs, features))
        return np.array(pytensor.function([], columns, mode=INTERPRETED)())

    def start(self, network: Network, rng: np.random.Generator) -> dict[str, Any]:
        """Where a search begins, for the parameters and for the terms' variables."""
        values, regression = (
            {name: typical(x) for name, x in self.parameters.items()},
            self.regression,
        )
        values |= self.link.start(network.density) if self.family.sparse else {}
        priors = zip(self.coefficients.values(), regression.by_default, strict=True)
        values[COEFFICIENT] = slopes = np.array(
            [0.0 if default else typical(x) for x, default in priors]
        )
        values |= {name: slopes[k] for name, k in regression.parts.items()}
        if regression.anchors.any():
            values[links.INTERCEPT] = values[links.INTERCEPT] - slopes @ regression.anchors
        return values | {
            k: x for term in self.terms for k, x in term.start(network, self.scale, rng).items()
        }

    def variables(self, given: Values, may_create: bool) -> tuple[dict[str, Any], set[str]]:
        """Every parameter of the formula, and the names of those that need a gradient."""
        allowed = [*self.parameters, *self.effects, *[COEFFICIENT] * bool(self.coefficients)]
        if unknown := set(given) - set(allowed):
            raise TypeError(f"The model has no parameter {unknown.pop()!r}; it has {allowed}.")
        sources = {name: [given.get(name, prior)] for name, prior in self.parameters.items()}
        if self.coefficients:
            slopes = given.get(COEFFICIENT, self.coefficients.values())
            is_tensor = isinstance(slopes, TensorVariable)
            sources[COEFFICIENT] = (
                [slopes[k] for k in range(len(self.coefficients))] if is_tensor else list(slopes)
            )
            if len(sources[COEFFICIENT]) != len(self.coefficients):
                raise ValueError(f"`coefficient` needs a value for each of {self.covariate_names}.")
        lacking = {name for name in self.effects if name not in given}
        if not may_create:
            lacking |= {
                k for k, x in sources.items() if any(isinstance(y, VariableFactory) for y in x)
            }
        if lacking:
            raise TypeError(f"Pass a value for {', '.join(sorted(lacking))}.")
        free = {name for name, x in sources.items() if not all(map(is_fixed, x))}
        make, regression, values = (
            Variables(self.formula, self.regression),
            self.regression,
            {},
        )
        if slopes := sources.pop(COEFFICIENT, None):
            parts = (make.parameter(f"{COEFFICIENT}_{k}", x) for k, x in enumerate(slopes))
            own = may_create and COEFFICIENT not in given
            values[COEFFICIENT] = vector = make.coefficient() if own else pt.stack(list(parts))
            if regression.has_offset:
                values[OFFSET] = -(vector * as_input(regression.origins)).sum()
                free.add(OFFSET)
            elif regression.anchors.any() and links.INTERCEPT not in given:
                values[links.INTERCEPT] = make.intercept(*sources.pop(links.INTERCEPT), vector)  # type: ignore[call-arg]
        values |= {
            name: make.parameter(name, x, self.sizes[name]) for name, (x,) in sources.items()
        }
        if may_create and free & self.family.parameters.keys() - given.keys():
            for name, x in self.family.derived(values).items():
                make.derived(name, x, self.family.labels)
        softening = as_data(SOFTENING, np.array(NO_SOFTENING))
        softening.tag.softens = True  # A search finds it by this, and raises it.
        return {SOFTENING: softening, **values}, free

    def _by_node(self, values: Any) -> TensorVariable:
        """A tensor in the order of the nodes; a table is joined by label."""
        if isinstance(values, pd.Series | pd.DataFrame):
            values = values.to_numpy()[np.argsort(self.network.locate(values.index))]
        return pt.as_tensor(values).astype("float64")

    def _node_features(self, position: Any, given: Values) -> TensorVariable:
        n = self.network.n_nodes
        position = self._by_node(position if self.dim else np.zeros((n, 0)))
        shape = position.type.shape
        if len(shape) != 2 or shape[0] not in (None, n) or shape[1] not in (None, self.dim):
            raise ValueError(f"`position` must have shape {(n, self.dim)}; got {shape}.")
        parts = [
            *[position] * bool(self.dim),
            *(self._by_node(given[name])[:, None] for name in self.effects),
        ]
        if self.design.node_data:
            parts.append(as_data("attributes", self.design.attributes))
        features = pt.concatenate(parts, axis=1)
        # The loops do not check their indices, so the shape must be right.
        return pt.specify_shape(
            features, (as_data("n_nodes", np.array(n)), len(self.formula.first))
        )

    @double_precision
    def __call__(self, position: Any, **parameters: Any) -> TensorVariable:
        """The log-likelihood as a PyTensor scalar; each observed dyad counts once."""
        in_model = pm.Model.get_context(error_if_none=False) is not None
        return self._fused(position, parameters, *self.variables(parameters, in_model))

    def _fused(self, position: Any, given: Values, values: Values, free: set[str]) -> Any:
        parts = [pt.atleast_1d(values[name]).astype("float64") for name in self.formula.parameters]
        data = [
            as_data(name, x)
            for name, x in {"single": np.array(False), **self.table._asdict()}.items()
        ]
        vector = pt.specify_shape(
            pt.concatenate(parts), len(self.formula.scalars) - len(self.formula.first)
        )
        total, *_ = PairSum(self.formula, free)(self._node_features(position, given), vector, *data)
        by_tie = {
            name: as_data(name, x.values_at(self.network.edges))
            for name, x in self.family.pair_data(self.network).items()
        }
        if self.family.log_constant(pt.dvector(), {**values, **by_tie}) is None:
            return total
        # Without data by pair, equal values have equal constants.
        weights = self.network.weights
        levels, counts = (
            (weights, np.ones(len(weights))) if by_tie else np.unique(weights, return_counts=True)
        )
        constants = self.family.log_constant(as_data("levels", levels), {**values, **by_tie})
        return total + (as_data("counts", counts.astype(np.float64)) * constants).sum()

    @double_precision
    def value(self, position: Any, **parameters: Any) -> float:
        """The log-likelihood at numeric values."""
        values, _ = self.variables(parameters, may_create=False)
        return float(self._fused(position, parameters, values, set()).eval(mode=INTERPRETED))

    @double_precision
    def observe(self, name: str, position: Any, **parameters: Any) -> TensorVariable:
        """Add the dyads to the current model as an ordinary observed variable, without the Op."""
        remedy = "Use the fused likelihood."
        require_memory(100 * self.dim * self.network.n_dyads, "A variable for every dyad", remedy)
        values, _ = self.variables(parameters, may_create=True)
        pairs, model = self.network.observed_dyads(), pm.modelcontext(None)
        features = self._node_features(position, parameters)
        dyads = plain_distribution(self.formula, self.design, pairs, features, values)
        dims = f"{name}_dyad" if "dyad" in model.coords else "dyad"
        model.add_coord(dims, range(len(pairs)))
        return model.register_rv(dyads, name, observed=self.design.response(pairs), dims=dims)

    def arrays(self, draws: Values, nodes: np.ndarray | slice = slice(None)) -> Arrays:
        """The loops' (draw, node, feature) and (draw, parameter) arrays."""
        position, attributes = draws["position"][:, nodes], self.design.attributes[nodes]
        attributes = np.broadcast_to(attributes, (len(position), *attributes.shape))
        effects = [draws[name][:, nodes, None] for name in self.effects]
        values = {name: draws.get(name, self.parameters.get(name)) for name in self.sizes}
        if self.regression.has_offset:
            values[OFFSET] = -values[COEFFICIENT] @ self.regression.origins
        columns = [np.full(len(position), NO_SOFTENING)]
        for name, size in self.sizes.items():
            columns.append(
                np.broadcast_to(values[name], (len(position), size) if size else len(position))
            )
        features = np.concatenate([position, *effects, attributes], axis=2)
        return np.ascontiguousarray(features, dtype=np.float64), np.column_stack(columns)

    def arrays_at(self, point: Values) -> Arrays:
        """`arrays` of one draw."""
        return self.arrays({name: np.asarray(x)[None] for name, x in point.items()})

    def by_end(self, point: Values) -> tuple[np.ndarray, np.ndarray] | None:
        """What each node adds to eta at a tie's start, and at its end, in the terms that say so."""
        parts = [x for term in self.terms if (x := term.by_end(point)) is not None]
        return (sum(x[0] for x in parts), sum(x[1] for x in parts)) if parts else None  # type: ignore[return-value]

    def mean_covariate_effect(self, point: Values) -> float:
        """What the covariates and constants add to the eta of an average pair."""
        return sum(term.typical_value(point) for term in self.terms)

    def pointwise(
        self,
        quantity: str,
        arrays: Arrays,
        pairs: np.ndarray,
        y: np.ndarray | float = 0.0,
        rows: np.ndarray | None = None,
        reverse_y: np.ndarray | None = None,
    ) -> np.ndarray:
        """`eta`, `mean` or `log_probability` of `y`, as (draw, pair). Sorted pairs run fastest.

        If `arrays` hold only some nodes, `rows` says where each of `pairs` lies in them. Under a
        dependent family, the result is given `reverse_y`, as in `Design.reverse_values`.
        """
        address, values = self.formula.pointwise(quantity).address, self.design.tie_values(pairs, y)
        if self.family.dependent:
            values = np.concatenate(
                [values, self.design.reverse_values(quantity, pairs, reverse_y)]
            )
        rows = np.array(pairs if rows is None else rows, dtype=np.int32, order="C")
        return map_pairs(address, *arrays, rows, values)

    def information(self, point: Values, table: PairTable | None = None) -> np.ndarray:
        """How sharply the data pin each node's coordinates and effects, the others held fixed."""
        if not self.formula.n_free:
            return np.zeros((self.network.n_nodes, 0))
        (features,), (parameters,) = self.arrays_at(point)
        # Unsoftened, the curvature at coincident points has no direction.
        parameters[0] = 1e-4 * self.position_scale.unit**2
        _, by_node = sum_pairs(
            self.formula.information(), table or self.table, features, parameters
        )
        units = np.repeat(
            [self.position_scale.unit, self.scale.unit], [self.dim, len(self.effects)]
        )
        return np.fmin(np.nan_to_num(by_node[:, : len(units)]).clip(0), 1e12 / units**2)
