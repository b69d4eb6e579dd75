"""What a move of a few nodes needs of the model, recorded from the model's own graph."""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph import Variable
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import graph_inputs, toposort

from bayeslpm.components import Scale
from bayeslpm.inference.density import Density, simplified
from bayeslpm.inference.posterior import Posterior
from bayeslpm.kernel.program import CDensity, Program
from bayeslpm.likelihood.op import PairSum
from bayeslpm.runtime.precision import double_precision


class Conditional(NamedTuple):
    """Functions of a vector. The law has `n_law` parameters, in their natural units.

    The last of them is the side of a single node.
    """

    unpack: CDensity
    """From the model's vector to the kernel's features in every network; then for each, the
    kernel's parameters and its weight on positions; the positions; and the law's parameters."""
    prior: CDensity
    """From the law's parameters and one node's positions to their log density."""
    whole_prior: CDensity
    """The same for all nodes together."""
    pack: CDensity
    """From the model's vector and every position to those positions as that vector holds them."""
    n_law: int


@double_precision
def conditional(posterior: Posterior, density: Density) -> Conditional:
    """Raises `UnsupportedGraph` if the interpreter lacks an operation of the model."""
    model, law, (n, dim) = density.model, posterior.law, posterior.shape
    vector, size = pt.dvector(), density.size
    scaled = vector[:size] * density.units
    pieces = {
        value: value.type.filter_variable(scaled[part].reshape(density.shapes[name]))
        for value, (name, part) in zip(density.value_variables, density.slices.items(), strict=True)
    }

    def of_vector(graph: Variable) -> Variable:
        return clone_replace(model.replace_rvs_by_values([graph]), pieces)[0]

    names = [x.name for x in law.blocks(Scale()) if x.name != law.name]
    values = {x: pt.constant(posterior.fixed[x]) for x in names if x not in model.named_vars}
    free, n_law = [x for x in names if x not in values], 0
    for name in free:
        sizes = [len(model.coords[x]) for x in model.named_vars_to_dims.get(name, ())]
        start, n_law = n_law, n_law + int(np.prod(sizes))
        values[name] = vector[start:n_law].reshape(sizes)

    n_law += 1  # The side of a single node.

    shape, width = posterior.shape_of(law), law.frames * dim

    def by_frame(paths: Variable, count: int) -> Variable:
        """Here a node's positions lie together."""
        return paths.reshape((count, *shape[:-2], dim)).swapaxes(0, -2)

    def prior(count: int) -> CDensity:
        own = law.on_side(vector[n_law - 1]) if count < n else law
        positions = by_frame(vector[n_law:], count)
        logp = pm.logp(own.distribution(values, (*shape[:-2], count, dim)), positions).sum()
        return _record(vector, n_law + count * width, simplified(logp), vector[:1])

    sums = [
        next(x for x in toposort([y]) if isinstance(x.op, PairSum))
        for y in model.potentials[-len(posterior.likelihoods) :]
    ]
    variable = model[law.name]
    weights = map(pt.as_tensor, posterior.weights(posterior.fixed | dict(model.named_vars)))
    parts = [x.inputs[0] for x in sums]
    parts += [
        y.astype("float64")
        for x in zip((x.inputs[1] for x in sums), weights, strict=True)
        for y in x
    ]
    parts += [variable.swapaxes(0, -2), *(model[x] for x in free), pt.zeros(1)]
    unpacked = pt.concatenate([x.ravel() for x in parts])

    position = by_frame(vector[size:], n)
    if (transform := model.rvs_to_transforms[variable]) is not None:
        position = of_vector(transform.forward(position, *variable.owner.inputs))
    packed = position.ravel() / density.units[density.slices[law.name]]

    unpack, pack = (
        _record(vector, size, vector[0], of_vector(unpacked)),
        _record(vector, size + n * width, vector[0], packed),
    )
    return Conditional(unpack, prior(1), prior(n), pack, n_law)


def _record(vector: Variable, size: int, *outputs: Variable) -> CDensity:
    shared = (x for x in graph_inputs(outputs) if isinstance(x, SharedVariable))
    given = {x: np.asarray(x.get_value(borrow=True)) for x in shared}
    return Program(vector, size, outputs, given, [], lambda _: None).bind([], [], threads=False)
