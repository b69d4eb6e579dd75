"""The command line's options for a model, and the models that they describe."""

from __future__ import annotations

import argparse
import warnings
from itertools import product
from pathlib import Path
from typing import Any

import bayeslpm as lpm

_LINKS = ["logistic", "logistic-squared", "gaussian", "polynomial", "bilinear"]
_ADDITIVE = ("Sum", "Sender", "Receiver")


def add_model_options(command: argparse.ArgumentParser, several: bool) -> None:
    add, nargs = command.add_argument_group("the model").add_argument, "+" if several else 1
    add("--dim", type=int, nargs=nargs, default=[1, 2, 3] if several else [2], metavar="D")
    add("--link", choices=_LINKS, nargs=nargs, default=["logistic"])
    add("--clusters", type=_clusters, nargs=nargs, default=[1], metavar="K", help="or auto")
    add("--family", help="bernoulli (default), poisson, negative-binomial, normal or ordinal")
    add("--trials", metavar="N|FILE", help="fit the binomial family: its trials, or each pair's")
    add("--zero-inflated", action="store_true", help="extra zeros among counts")
    add("--reciprocity", action="store_true", help="the two ties of a pair depend on each other")
    add(
        "--sociality",
        nargs="?",
        const=True,
        default=False,
        choices=["sender", "receiver", "shared", "correlated"],
        help="random effects for each node",
    )
    add("--previous", action="store_true", help="with --time: the pair's value in the wave before")
    repeated: dict[str, Any] = {"action": "append", "default": [], "metavar": "COLUMN"}
    for name in ("AbsDiff", "Match", *_ADDITIVE):
        add(f"--{name.lower()}", **repeated, help="a covariate")
    add("--match-by-level", **repeated, help="a covariate for each level that two nodes share")
    add("--factor", **repeated, help="read these numbers as categories")
    repeated |= {"nargs": "+", "metavar": ("FILE", "COLUMN")}
    add("--dyadic", **repeated, help="covariates from a table of pairs, or one from a matrix")
    add("--offset", **repeated, help="the same, with the coefficient 1")


def _clusters(text: str) -> int | None:
    if text != "auto" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is neither a whole number nor auto")
    return None if text == "auto" else int(text)


def build_models(
    arguments: argparse.Namespace, data: lpm.Network | lpm.Networks
) -> dict[str, lpm.Model]:
    """One for each combination of the options that take several values."""
    shared = {name: getattr(arguments, name) for name in ("sociality", "reciprocity")}
    shared |= {"family": _family(arguments), "covariates": _covariates(arguments)}
    models = {}
    for dim, link, k in product(arguments.dim, arguments.link, arguments.clusters):
        law = None if k == 1 or not dim else lpm.positions.Mixture(k)
        name = f"dim={dim}, {link}" + f", {k or 'inferred'} clusters" * (law is not None)
        models[name] = lpm.Model(data, dim, link=link, positions=law, **shared)
    return models


def _family(arguments: argparse.Namespace) -> Any:
    family, trials = arguments.family or "bernoulli", arguments.trials
    if trials is not None or family == "binomial":
        if arguments.family not in (None, "binomial") or trials is None:
            raise ValueError("--trials and the binomial family go together.")
        whole = trials.lstrip("-").isdecimal()
        family = lpm.families.Binomial(int(trials) if whole else _by_pair(trials, None))
    return lpm.families.ZeroInflated(family) if arguments.zero_inflated else family


def _covariates(arguments: argparse.Namespace) -> list[Any]:
    kinds = lpm.covariates
    additive = [(name, x) for name in _ADDITIVE for x in getattr(arguments, name.lower())]
    used = {x for _, x in additive}.union(arguments.match, arguments.match_by_level)
    if unused := set(arguments.factor) - used:
        raise ValueError(f"--factor {unused.pop()} needs --sum, --sender or --receiver of it too.")
    terms: list[Any] = [*map(kinds.AbsDiff, arguments.absdiff), *map(kinds.Match, arguments.match)]
    terms += [kinds.Match(x, by_level=True) for x in arguments.match_by_level]
    terms += [getattr(kinds, name)(x, factor=x in arguments.factor) for name, x in additive]
    for kind, files in ((kinds.Dyadic, arguments.dyadic), (kinds.Offset, arguments.offset)):
        for path, *columns in files:
            for column in columns or [None]:
                terms.append(kind(_by_pair(path, column), column or Path(path).stem))
    return terms + [kinds.Previous()] * arguments.previous


def _by_pair(path: str, column: str | None) -> lpm.Network:
    """Read as directed, so that a pair's two rows are compared and not merged."""
    with warnings.catch_warnings(action="ignore", category=lpm.ReadingNote):
        return lpm.read_network(path, directed=True, bipartite=False, weight=column)
