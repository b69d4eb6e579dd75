"""Two public networks to learn with."""

from importlib.resources import as_file, files
from typing import Any

from bayeslpm.data.network import Network
from bayeslpm.data.networks import Networks
from bayeslpm.data.reading.read import read_network
from bayeslpm.data.reading.several import read_networks

__all__ = ["airports", "monks"]


def monks() -> Networks:
    """Who liked whom among 18 novices in a monastery, at three times before it broke apart.

    The ties are directed, and each node has the `group` that Sampson saw it in. The data are from
    Sampson (1968), *A novitiate in a period of change*, as distributed with the Python package
    dynetlsm under the MIT licence.

    >>> list(lpm.datasets.monks())
    [1, 2, 3]
    """
    return _read(read_networks, "monks", time="time", directed=True)


def airports() -> Network:
    """The passengers who flew between 745 airports of the United States in December 2010.

    The ties are undirected. Each node has its `city`, and most a `latitude` and a `longitude`. The
    data are from the US Research and Innovative Technology Administration, in the public domain,
    and were compiled by Gábor Csárdi.

    >>> lpm.datasets.airports().n_nodes
    745
    """
    return _read(read_network, "airports", directed=False)


def _read(reader: Any, name: str, **options: Any) -> Any:
    with as_file(files(__name__)) as folder:
        return reader(folder / f"{name}.edges.csv", nodes=folder / f"{name}.nodes.csv", **options)
