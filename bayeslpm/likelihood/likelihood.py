"""`Likelihood`: the distribution of a network's dyads, given positions and parameters."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.replace import vectorize_graph
from pytensor.tensor import TensorVariable

from bayeslpm import families, links
from bayeslpm.covariates import Covariate, Dyadic
from bayeslpm.io.convert import as_network
from bayeslpm.likelihood.coefficients import Coefficients
from bayeslpm.likelihood.curve import DISTANCES
from bayeslpm.likelihood.design import Design, probe_pairs, refuse_collinear
from bayeslpm.likelihood.formula import OFFSET, SOFTENING, PairFormula, coefficient_name
from bayeslpm.likelihood.loops import PairTable, map_pairs
from bayeslpm.likelihood.op import PairSum, sum_pairs
from bayeslpm.likelihood.variables import Variables
from bayeslpm.limits import require_memory
from bayeslpm.priors import (
    INTERPRETED,
    Scale,
    Values,
    VariableFactory,
    as_input,
    double_precision,
    is_fixed,
    typical,
)

# Keeps the derivative of a distance finite, and zero, where two points coincide.
NO_SOFTENING = 1e-200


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
    """

    @double_precision
    def __init__(
        self,
        data: Any,
        dim: int | None = None,
        *,
        link: links.Link | None = None,
        family: families.Family | str = "bernoulli",
        covariates: Sequence[Covariate | Dyadic] = (),
        sociality: bool = False,
    ) -> None:
        link = links.Logistic() if link is None else link
        if not isinstance(link, links.Link):
            raise TypeError(f"`link` must be a link such as links.Logistic(); got {link!r}.")
        self.network = network = as_network(data)
        if network.n_dyads < 1:
            raise ValueError("The network has no observed pair of nodes, so nothing to model.")
        self.dim = link.resolve_dim(dim)
        family = families.as_family(family)
        family.check(network)
        self.scale = family.scale(network)
        self.position_scale = Scale(unit=self.scale.unit ** (1 / link.degree))
        self.link, self.family = link.with_defaults(self.scale), family.with_defaults(self.scale)
        effects = ("sender", "receiver") if network.directed else ("sociality",)
        self.effects: tuple[str, ...] = effects if sociality else ()
        self.design = design = Design(network, family, covariates)
        self.covariate_names = design.names
        self._check_link()
        self.formula = PairFormula(
            self.link, self.family, self.dim, len(self.effects), design.combines, len(design.dyadic)
        )
        self.parameters = self.link.parameters | self.family.parameters
        if design.names:
            self._refuse_collinear(link)
        self.regression = Coefficients(design, link, self.scale)
        self.coefficients = self.regression.priors

    def _check_link(self) -> None:
        link, names = self.link, self.link.parameters
        taken = {SOFTENING, OFFSET, "position", "coefficient", "node", "dim", "chain", "draw"}
        taken |= {*self.effects, *self.family.parameters}
        if clash := taken & set(names):
            raise ValueError(f"The model already uses the name {clash.pop()!r}; rename yours.")
        if isinstance(link, links.Scaled) and not (
            is_fixed(link.s) or is_fixed(names.get("tau", 1))
        ):
            raise ValueError("A free `s` and a free `tau` cannot be told apart; fix one.")
        inner = link.link if isinstance(link, links.Scaled) else link
        if isinstance(inner, links.Custom):
            _check_custom(inner)

    def _refuse_collinear(self, given_link: links.Link) -> None:
        design = self.design
        columns = self.covariate_values(probe_pairs(design))
        free = [k for k, term in enumerate(design.terms) if not is_fixed(term.prior)]
        centred = not given_link.has_given_intercept and any(x.center for x in design.terms)
        has_constant = centred or not is_fixed(self.parameters.get("intercept", 0.0))
        refuse_collinear([design.names[k] for k in free], columns[free], has_constant)

    @double_precision
    def covariate_values(self, pairs: np.ndarray) -> np.ndarray:
        """x_ij as (covariate, pair)."""
        columns = vectorize_graph(self.formula.covariates, self._pair_inputs(pairs))
        return np.array(pytensor.function([], columns, mode=INTERPRETED)()).reshape(-1, len(pairs))

    def mean_covariate_effect(self, values: Values) -> float:
        """What the covariates add to the eta of an average pair."""
        offsets = self.regression.means - self.regression.origins
        return float(values["coefficient"] @ offsets) if self.coefficients else 0.0

    def anchored(self, values: Values) -> dict[str, Any]:
        """`values`, with the intercept moved from where its prior holds to covariates of zero."""
        if not self.regression.anchors.any():
            return dict(values)
        shift = values["coefficient"] @ self.regression.anchors
        return {**values, "intercept": values["intercept"] - shift}

    @property
    def signs(self) -> np.ndarray | None:
        """Each coordinate's sign in an inner-product link; None for a link of distance."""
        return (
            None if self.link.translates else np.repeat([1.0, -1.0], self.link.signature(self.dim))
        )

    @property
    def feature_units(self) -> np.ndarray:
        """The units that the data give to a node's coordinates and effects."""
        return np.repeat([self.position_scale.unit, self.scale.unit], [self.dim, len(self.effects)])

    @cached_property
    def table(self) -> PairTable:
        return self.design.exact_table()

    def _variables(self, given: Values, may_create: bool) -> tuple[dict[str, Any], set[str]]:
        """Every parameter of the formula, and the names of those that need a gradient."""
        allowed = [*self.parameters, *self.effects, *["coefficient"] * bool(self.coefficients)]
        if unknown := set(given) - set(allowed):
            raise TypeError(f"The model has no parameter {unknown.pop()!r}; it has {allowed}.")
        names = list(map(coefficient_name, range(len(self.coefficients))))
        coefficients = given.get("coefficient", list(self.coefficients.values()))
        if not isinstance(coefficients, TensorVariable):
            coefficients = list(coefficients)
            if len(coefficients) != len(names):
                raise ValueError(f"`coefficient` needs a value for each of {self.covariate_names}.")
        sources = {name: given.get(name, prior) for name, prior in self.parameters.items()}
        sources |= {name: coefficients[k] for k, name in enumerate(names)}
        lacking = {name for name in self.effects if name not in given}
        if not may_create:
            unset = [name for name, x in sources.items() if isinstance(x, VariableFactory)]
            lacking |= {"coefficient" if name in names else name for name in unset}
        if lacking:
            raise TypeError(f"Pass a value for {', '.join(sorted(lacking))}.")
        free = {name for name, source in sources.items() if not is_fixed(source)}
        variables, regression = Variables(self, self.regression), self.regression
        if names:
            if may_create and "coefficient" not in given:
                vector = variables.coefficient()
            else:
                vector = pt.stack([variables.scalar(name, sources[name]) for name in names])
            sources |= {name: vector[k] for k, name in enumerate(names)}
            if OFFSET in self.formula.parameters:
                sources[OFFSET] = -(vector * as_input(regression.origins)).sum()
                free |= {OFFSET}
            elif regression.anchors.any() and "intercept" not in given:
                sources["intercept"] = variables.intercept(sources["intercept"], vector)
        values = {name: variables.scalar(name, source) for name, source in sources.items()}
        return {SOFTENING: _data(SOFTENING, np.array(NO_SOFTENING)), **values}, free

    def _by_node(self, values: Any) -> TensorVariable:
        """A tensor in the order of the nodes; a table is joined by label."""
        if isinstance(values, pd.Series | pd.DataFrame):
            values = values.to_numpy()[np.argsort(self.network.locate(values.index))]
        return pt.as_tensor(values).astype("float64")

    def _node_features(self, position: Any, given: Values) -> TensorVariable:
        position, n = self._by_node(position), self.network.n_nodes
        shape = position.type.shape
        if len(shape) != 2 or shape[0] not in (None, n) or shape[1] not in (None, self.dim):
            raise ValueError(f"`position` must have shape {(n, self.dim)}; got {shape}.")
        parts = [position, *(self._by_node(given[name])[:, None] for name in self.effects)]
        if self.design.combines:
            parts.append(_data("attributes", self.design.attributes))
        features = pt.concatenate(parts, axis=1)
        # The loops do not check their indices, so the shape must be right.
        return pt.specify_shape(features, (_data("n_nodes", np.array(n)), len(self.formula.first)))

    @double_precision
    def __call__(self, position: Any, **parameters: Any) -> TensorVariable:
        """The log-likelihood as a PyTensor scalar; each observed dyad counts once."""
        in_model = pm.Model.get_context(error_if_none=False) is not None
        return self._fused(position, parameters, *self._variables(parameters, in_model))

    def _fused(self, position: Any, given: Values, values: Values, free: set[str]) -> Any:
        vector = pt.stack([values[name] for name in self.formula.parameters]).astype("float64")
        table = [_data(name, array) for name, array in self.table._asdict().items()]
        total, *_ = PairSum(self.formula, free)(
            self._node_features(position, given), vector, *table
        )
        if self.family.log_constant(pt.dvector(), values) is None:
            return total
        levels, counts = np.unique(self.network.weights, return_counts=True)
        constants = self.family.log_constant(_data("levels", levels), values)
        return total + (_data("counts", counts.astype(np.float64)) * constants).sum()

    @double_precision
    def value(self, position: Any, **parameters: Any) -> float:
        """The log-likelihood at numeric values."""
        values, _ = self._variables(parameters, may_create=False)
        return float(self._fused(position, parameters, values, set()).eval(mode=INTERPRETED))

    @double_precision
    def observe(self, name: str, position: Any, **parameters: Any) -> TensorVariable:
        """Add the dyads to the current model as an ordinary observed variable, without the Op."""
        remedy = "Use the fused likelihood."
        require_memory(100 * self.dim * self.network.n_dyads, "A variable for every dyad", remedy)
        values, _ = self._variables(parameters, may_create=True)
        pairs = self.network.observed_dyads()
        inputs = self._pair_inputs(pairs, self._node_features(position, parameters))
        inputs |= {x: values[key] for key, x in self.formula.parameters.items()}
        eta = vectorize_graph(self.formula.eta, inputs)
        model = pm.modelcontext(None)
        dims = f"{name}_dyad" if "dyad" in model.coords else "dyad"
        model.add_coord(dims, range(len(pairs)))
        observed = self.design.response(pairs)
        return self.family.observe(name, eta, values, observed=observed, dims=dims)

    def _pair_inputs(self, pairs: np.ndarray, features: Any = None) -> dict[Any, TensorVariable]:
        """A vector over `pairs` for each scalar input of the formula that varies by pair."""
        formula = self.formula
        if features is None:
            features = pt.constant(np.pad(self.design.attributes, [(0, 0), (formula.n_free, 0)]))
        dyadic = self.design.pair_values(pairs)[2:]
        inputs = dict(zip(formula.dyadic, map(as_input, dyadic), strict=True))
        for end, nodes in zip((formula.first, formula.second), pairs.T, strict=True):
            index = _data(None, nodes.copy())
            inputs |= {x: features[:, k][index] for k, x in enumerate(end)}
        return inputs

    def arrays(self, draws: Values) -> tuple[np.ndarray, np.ndarray]:
        """The loops' (draw, node, feature) and (draw, parameter) arrays."""
        position = draws["position"]
        attributes = self.design.attributes
        attributes = np.broadcast_to(attributes, (len(position), *attributes.shape))
        effects = [draws[name][..., None] for name in self.effects]
        scalars = [draws.get(name, fixed) for name, fixed in self.parameters.items()]
        scalars += list(draws["coefficient"].T) if self.coefficients else []
        if OFFSET in self.formula.parameters:
            scalars.append(-draws["coefficient"] @ self.regression.origins)
        columns = np.broadcast_arrays(np.full(len(position), NO_SOFTENING), *scalars)
        features = np.concatenate([position, *effects, attributes], axis=2)
        return np.ascontiguousarray(features), np.column_stack(columns)

    def node_effects(self, values: Values) -> tuple[np.ndarray, np.ndarray] | None:
        """What each node adds to eta as the first end of a pair, and as the second."""
        return (values[self.effects[0]], values[self.effects[-1]]) if self.effects else None

    def pointwise(
        self,
        quantity: str,
        arrays: tuple[np.ndarray, np.ndarray],
        pairs: np.ndarray,
        y: np.ndarray | float = 0.0,
    ) -> np.ndarray:
        """`eta`, `mean` or `log_probability` of `y`, as (draw, pair). Sorted pairs run fastest."""
        address = self.formula.pointwise(quantity).address
        rows = np.array(pairs, dtype=np.int32, order="C")
        return map_pairs(address, *arrays, rows, self.design.pair_values(pairs, y))

    def information(self, point: Values, table: PairTable | None = None) -> np.ndarray:
        """How sharply the data pin each node's coordinates and effects, the others held fixed."""
        features, parameters = self.arrays({name: np.asarray(x)[None] for name, x in point.items()})
        # Unsoftened, the curvature at coincident points has no direction.
        parameters[0, 0] = 1e-4 * self.position_scale.unit**2
        strip, n_free = self.formula.information(), self.formula.n_free
        table = self.table if table is None else table
        _, by_node = sum_pairs([strip, strip], features[0], n_free, parameters[0], table)
        most = 1e12 / self.feature_units**2
        return np.fmin(np.nan_to_num(by_node[:, :n_free]).clip(0), most)


def _data(name: str | None, array: np.ndarray) -> TensorVariable:
    """Data as a run-time input of any size, so that compiled code serves every network."""
    return pytensor.shared(array, name=name, borrow=True)


def _check_custom(link: links.Custom) -> None:
    x, values = pt.dscalar(), {name: as_input(typical(p)) for name, p in link.parameters.items()}
    formula = pt.as_tensor(link.formula(x, **values))
    distances = DISTANCES[DISTANCES < 100][::10]
    with np.errstate(all="ignore"):
        results = vectorize_graph(formula, {x: pt.constant(distances)}).eval(mode=INTERPRETED)
    results = np.broadcast_to(results, distances.shape)
    wrong = np.isnan(results) | ((link.gives == "probability") & ((results < 0) | (results > 1)))
    if wrong.any():
        raise ValueError(
            f"The custom link gives {results[wrong][0]:.3g} at distance {distances[wrong][0]:.3g}, "
            "but a probability must lie in [0, 1]. Correct the formula or its parameters."
        )
