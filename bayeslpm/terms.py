"""Terms: additions to eta beside the link. Write your own by subclassing `Term`."""

from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pytensor.tensor import TensorVariable

from bayeslpm.components import Component, Scale
from bayeslpm.data.network import Network
from bayeslpm.positions.node_law import NodeLaw
from bayeslpm.priors import Values

__all__ = ["Term"]

type Node = Mapping[str, TensorVariable]


class Term(Component):
    """The base of additions to eta. Pass one among a model's `covariates`.

    A subclass declares its parameters as fields, names the data that it reads, and writes `eta`.
    """

    equation: ClassVar[str] = "a term"
    attributes: ClassVar[tuple[str, ...]] = ()
    """The numeric node attributes that `eta` reads."""

    def eta(self, first: Node, second: Node, values: Values) -> TensorVariable:
        """The addition for the tie from `first` to `second`, in PyTensor scalars.

        Each node maps its attributes and its variables by name. `values` holds the parameters and
        the pair's data.
        """
        raise NotImplementedError

    def node_data(self, network: Network) -> dict[str, np.ndarray]:
        return {name: network.attribute(name).to_numpy(dtype=float) for name in self.attributes}

    def new_node_data(self, network: Network, attributes: Mapping[Hashable, Any]) -> list[float]:
        """`node_data` of a node that is not in the network."""
        return [float(new_value(network, attributes, name)) for name in self.attributes]

    def pair_data(self, network: Network) -> dict[str, Network]:
        """Values by pair, each as the weights of a network on the same nodes."""
        return {}

    @property
    def node_laws(self) -> tuple[NodeLaw, ...]:
        """The priors of the term's variables by node."""
        return ()

    def by_end(self, values: Values) -> tuple[np.ndarray, np.ndarray] | None:
        """If the term is a sum of one number from each end of a tie: those, for every node."""
        return None

    def upper_bound(self, values: Values) -> float:
        """The most that the term adds to any pair's eta, beyond what `by_end` gives."""
        return np.inf if self.by_end(values) is None else 0.0

    def typical_value(self, values: Values) -> float:
        """What the term adds to an average pair's eta, beyond what `by_end` gives."""
        return 0.0

    def start(self, network: Network, scale: Scale, rng: np.random.Generator) -> dict[str, Any]:
        """Where a search begins. Other variables begin at the centres of their priors."""
        return {
            law.name: rng.normal(0, 0.05 * scale.unit, network.n_nodes) for law in self.node_laws
        }


def new_value(network: Network, attributes: Mapping[Hashable, Any], name: Hashable) -> Any:
    value = attributes.get(name)
    if value is None or pd.isna(value) is True:
        raise ValueError(f"Give the new node's {name!r} in `attributes`.")
    if pd.api.types.is_numeric_dtype(network.attributes[name]) and not isinstance(
        value, Real | np.bool_
    ):
        raise ValueError(f"The new node's {name!r} must be a number; got {value!r}.")
    return value
