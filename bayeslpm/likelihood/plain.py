"""A pair's formula over a list of pairs, in ordinary PyTensor."""

from typing import Any

import numpy as np
from pytensor.graph.replace import vectorize_graph
from pytensor.tensor import TensorVariable

from bayeslpm.families.family import REVERSE_ETA, REVERSE_OBSERVED, REVERSE_Y
from bayeslpm.likelihood.design import Design
from bayeslpm.likelihood.formula import PairFormula
from bayeslpm.priors import Values, as_data, as_input


def pair_inputs(
    formula: PairFormula, design: Design, pairs: np.ndarray, features: TensorVariable
) -> dict[Any, TensorVariable]:
    """A vector over `pairs` for each scalar input of the formula that varies by pair."""
    data = map(np.nan_to_num, design.data_at(pairs).values())
    inputs = dict(zip(formula.ties[0].data, map(as_input, data), strict=True))
    for end, nodes in zip((formula.first, formula.second), pairs.T, strict=True):
        index = as_data(None, nodes.copy())
        inputs |= {x: features[:, k][index] for k, x in enumerate(end)}
    return inputs


def plain_distribution(
    formula: PairFormula,
    design: Design,
    pairs: np.ndarray,
    features: TensorVariable,
    values: Values,
) -> TensorVariable:
    """The family's `.dist` of `pairs`. Of two dependent ties, the later is given the earlier."""
    parameters = {
        x: values[name][k] if values[name].ndim else values[name]
        for name, scalars in formula.parameters.items()
        for k, x in enumerate(scalars)
    }

    def eta(pairs: np.ndarray) -> TensorVariable:
        inputs = pair_inputs(formula, design, pairs, features) | parameters
        return vectorize_graph(formula.eta, inputs) + as_input(np.zeros(len(pairs)))

    known = {**values, **design.data_at(pairs)}
    if design.family.dependent:
        observed, y, *_ = design.observed_values(pairs[:, ::-1])
        given = observed * (pairs[:, 0] > pairs[:, 1])
        known |= {REVERSE_ETA: eta(pairs[:, ::-1]), REVERSE_Y: y, REVERSE_OBSERVED: given}
    return design.family.distribution(eta(pairs), known)
