"""The PyMC variables that a likelihood adds to a model, for parameters that it was not passed."""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayeslpm.likelihood.regression import COEFFICIENT, Regression
from bayeslpm.priors import Prior, as_input, create, is_fixed
from bayeslpm.transforms import Standardised

_MADE: WeakKeyDictionary[pm.Model, dict[tuple[object, str], TensorVariable]] = WeakKeyDictionary()


class Variables:
    """Calls of one likelihood share its variables. Another's get numbers, as in `intercept_2`."""

    def __init__(self, owner: object, regression: Regression) -> None:
        self._owner, self._regression = owner, regression

    def _once(self, name: str, make: Callable[[str], TensorVariable]) -> TensorVariable:
        model = pm.modelcontext(None)
        made = _MADE.setdefault(model, {})
        if (self._owner, name) not in made:
            taken = {variable.name for variable in made.values()}
            names = (name + f"_{k}" * (k > 1) for k in count(1))
            unused = next(x for x in names if model.name_for(x) not in taken)
            if model.name_for(unused) in model.named_vars:
                raise ValueError(
                    f"The model has a variable {unused!r} already. Pass it to the likelihood as "
                    f"`{name}=`, or rename it."
                )
            made[self._owner, name] = make(unused)
        return made[self._owner, name]

    def parameter(self, name: str, source: Any, size: int | None = None) -> TensorVariable:
        if isinstance(source, TensorVariable):
            return source
        make = partial(create, parameter=source, size=size)
        return make(name) if is_fixed(source) else self._once(name, make)

    def derived(self, name: str, value: TensorVariable, labels: dict[str, list]) -> None:
        def make(own: str) -> TensorVariable:
            dims = {dim + own.removeprefix(name): x for dim, x in labels.items()}
            pm.modelcontext(None).add_coords(dims)
            return pm.Deterministic(own, value, dims=list(dims))

        self._once(name, make)

    def intercept(self, prior: Prior, coefficient: TensorVariable) -> TensorVariable:
        """The default intercept. Samplers move its value at the covariates' means."""
        shift = (coefficient * as_input(self._regression.anchors)).sum()
        mu, sigma = (as_input(prior.arguments[x]) for x in ("mu", "sigma"))
        return self._once("intercept", lambda x: _standardised_normal(x, mu - shift, sigma))

    def coefficient(self) -> TensorVariable:
        """One variable under default priors, and otherwise a stack of one for each covariate."""
        priors = list(self._regression.priors.values())

        def make(name: str) -> TensorVariable:
            dims = name.replace("coefficient", "covariate")
            pm.modelcontext(None).add_coord(dims, self._regression.names)
            if self._regression.by_default.all():
                sigma = as_input(self._regression.default_sigmas)
                return _standardised_normal(name, as_input(np.zeros(len(priors))), sigma, dims)
            parts = [self.parameter(f"{COEFFICIENT}_{k}", prior) for k, prior in enumerate(priors)]
            return pm.Deterministic(name, pt.stack(parts), dims=dims)

        return self._once(COEFFICIENT, make)


def _standardised_normal(
    name: str, mu: TensorVariable, sigma: TensorVariable, dims: str | None = None
) -> TensorVariable:
    return pm.Normal(name, mu, sigma, dims=dims, default_transform=Standardised())
