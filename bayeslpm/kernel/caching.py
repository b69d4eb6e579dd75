"""Compiled code on disk, under a key that covers the formula and the code that compiles it."""

import threading
import uuid
from collections.abc import Callable, Sequence
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pytensor
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.link.numba.cache import compile_numba_function_src

from bayeslpm.runtime.compiling import c_function
from bayeslpm.runtime.precision import double_precision

# Functions stay loaded for the life of the process: other compiled code holds their addresses.
_LOADED: dict[str, Any] = {}
LOCK = threading.RLock()


@cache
def _code_version() -> str:
    """Whatever shapes compiled code is in this folder, or is part of a graph and so of its key."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    libraries = f"{pytensor.__version__} {numba.__version__}"
    return sha256(b"".join(map(Path.read_bytes, sources)) + libraries.encode()).hexdigest()


def graph_key(inputs: Sequence[Variable], outputs: Sequence[Variable], *context: object) -> str:
    """A digest of a graph's structure, equal for equal formulas in any process."""
    numbers = {variable: number for number, variable in enumerate(inputs)}
    parts: list[object] = [_code_version(), context, [str(x.type) for x in inputs]]

    def name(variable: Variable) -> object:
        if not isinstance(variable, Constant):
            return numbers[variable]
        data = variable.data
        return str(variable.type), data.tobytes() if isinstance(data, np.ndarray) else repr(data)

    for node in toposort(outputs, blockers=inputs):
        parts.append((_op_key(node.op), [name(x) for x in node.inputs]))
        for output in node.outputs:
            numbers[output] = len(numbers)
            parts.append(str(output.type))
    parts.append([name(x) for x in outputs])
    return sha256(repr(parts).encode()).hexdigest()[:40]


def _op_key(op: Any) -> object:
    inner = getattr(op, "scalar_op", None) or getattr(op, "core_op", None)
    if type(op).__module__.split(".")[0] not in ("pytensor", "pymc", "bayeslpm"):
        return uuid.uuid4()  # Someone else's operation may have been edited since the last run.
    if hasattr(op, "inner_inputs"):
        return str(op), graph_key(op.inner_inputs, op.inner_outputs)
    properties = [repr(getattr(op, name)) for name in getattr(op, "__props__", None) or ()]
    if inner is not None:
        return str(op), _op_key(inner)
    return type(op).__qualname__, str(op), properties


def compile_once(key: str, signature: Any, source: str, scope: Callable[[], dict[str, Any]]) -> Any:
    """The C function `entry` of `source`: from this process, from the disk, or compiled now."""
    with LOCK, double_precision:
        if key not in _LOADED:
            names = {"__name__": __name__, **scope()}
            function = compile_numba_function_src(source, "entry", names, cache_key=key)
            _LOADED[key] = c_function(signature, function)
        return _LOADED[key]
