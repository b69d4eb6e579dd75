"""The `bayeslpm` command. Heavy modules are imported only by the commands that use them."""

from __future__ import annotations

import argparse
import inspect
import os
import re
import sys
import tempfile
import warnings
from itertools import count
from pathlib import Path
from typing import Any, NoReturn

import bayeslpm as lpm
from bayeslpm.cli.model_options import add_model_options, build_models
from bayeslpm.runtime.interrupts import Stop, handling_interrupts

_OUTPUTS = ("fit.nc", "positions.csv", "report.html")
# How the library's messages spell an option, and how it is spelled here.
_SPELLINGS = {
    r"directed=True or directed=False": "--directed or --undirected",
    r"header=True or False": "--header or --no-header",
    r"(?:as_network\()?directed=False\)?": "--undirected",
    r"(?:take all by|use) read_networks or as_networks, with": "use",
    r"\b(time|layer)=True": r"--\1",
    r"`(time|layer)`": r"--\1",
    r"covariates\.Previous\(\)|Previous\(\)": "--previous",
    r"`directed`": "--directed or --undirected",
    r"(reciprocity|sociality)=True": r"--\1",
    r'(method|variances|sociality|holdout)="(\w+)"': r"--\1 \2",
    r"weight=False": "--unweighted",
    r"bipartite=True": "--bipartite",
    r'layout="(\w+)"': r"--layout \1",
    r"bipartite=False": "--one-mode",
    r"missing_values=\[\]": "--missing-values with no code after it",
    r'missing_values=\[("[^"]*")\]': r"--missing-values \1",
    r"\bsource=(\S+|\"[^\"]*\"), target=": r"--source \1 --target ",
    r"\b(weight|network|decimal|time|layer)=": r"--\1 ",
    r"`(max|missing)_(draws|values)`": r"--\1-\2",
    r"`(nodes|weight|separator|encoding|bipartite|source|target|network|decimal)`": r"--\1",
    r"`(dim|family|draws|folds|cores|color|reciprocity|trials)`": r"--\1",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"bayeslpm: {message}. See `{self.prog} --help`.\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="bayeslpm", description="Fit latent position models to a network file.")
    parser.add_argument("--version", action="version", version=lpm.__version__)
    commands = parser.add_subparsers(required=True, metavar="{info,fit,compare}")
    info = commands.add_parser("info", help="show how a file is read")
    fit = commands.add_parser("fit", help="fit a model; write the fit, positions and a report")
    compare = commands.add_parser("compare", help="rank models by cross-validation")
    for command, run in ((info, _info), (fit, _fit), (compare, _compare)):
        command.set_defaults(run=run)
        _add_reading_options(command)
    for command in (fit, compare):
        add_model_options(command, several=command is compare)
        _add_fitting_options(command)
    fit.add_argument("--out", type=Path, required=True, metavar="DIR", help="where results go")
    fit.add_argument("--overwrite", action="store_true", help="replace earlier results")
    fit.add_argument("--draws", type=int, help="draws a chain (default: until converged)")
    fit.add_argument("--color", metavar="COLUMN", help="colour the nodes by this attribute")
    compare.add_argument("--folds", type=int, default=5)
    compare.add_argument(
        "--holdout", choices=["pairs", "last"], default="pairs", help="last: forecast the last wave"
    )
    return parser


def _add_reading_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("file", type=Path, help="a table, a workbook or a network file")
    add = command.add_argument_group("reading the file").add_argument
    add("--nodes", type=Path, metavar="FILE", help="a node table: attributes and isolates")
    add("--directed", action="store_const", const=True)
    add("--undirected", dest="directed", action="store_const", const=False)
    add("--bipartite", nargs="?", const=True, metavar="COLUMN", help="two sides, by this attribute")
    add("--one-mode", dest="bipartite", action="store_const", const=False, help="no two sides")
    add("--weight", metavar="COLUMN", help="the column of weights")
    add("--unweighted", dest="weight", action="store_const", const=False)
    add("--source", metavar="COLUMN", help="where ties start: a name, or a position from 0")
    add("--target", metavar="COLUMN", help="where ties end")
    add("--missing-values", nargs="*", metavar="CODE", help="codes that mean not observed")
    add("--network", metavar="NAME", help="which network, matrix or sheet of several")
    add(
        "--time",
        nargs="?",
        const=True,
        metavar="COLUMN",
        help="waves: by a column, or the file's own",
    )
    add("--layer", nargs="?", const=True, metavar="COLUMN", help="layers, in the same way")
    add("--layout", choices=["edges", "matrix", "adjacency"])
    add("--decimal", choices=[".", ","], metavar="MARK", help="a point or a comma")
    add("--header", action=argparse.BooleanOptionalAction)
    add("--separator")
    add("--encoding", default="utf-8-sig")


def _add_fitting_options(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--method",
        choices=["auto", "nuts", "langevin", "map"],
        default="auto",
        help="auto (default) is NUTS up to 1,000 nodes, and Langevin beyond",
    )
    command.add_argument(
        "--variances",
        choices=["posterior", "predictive"],
        help="with --method map: posterior means (default), or tuned to predict ties",
    )
    command.add_argument("--max-draws", type=int, help="the most draws of a chain in one round")
    command.add_argument("--seed", type=int, help="makes the result repeatable")
    command.add_argument("--cores", type=int)


def _read(arguments: argparse.Namespace) -> lpm.Network | lpm.Networks:
    names = inspect.signature(lpm.read_network).parameters.keys() & vars(arguments)
    options = {x: getattr(arguments, x) for x in names}
    with warnings.catch_warnings(action="ignore", category=lpm.ReadingNote):  # Printed with it.
        if arguments.time is None and arguments.layer is None:
            return lpm.read_network(arguments.file, **options)
        if options.pop("network") is not None:
            raise ValueError("--network picks one network, and --time and --layer take all.")
        return lpm.read_networks(
            arguments.file, time=arguments.time, layer=arguments.layer, **options
        )


def _one(data: lpm.Network | lpm.Networks) -> lpm.Network:
    return data.pooled if isinstance(data, lpm.Networks) else data


def _info(arguments: argparse.Namespace) -> None:
    from bayeslpm.statistics import Statistics

    network = _one(data := _read(arguments))
    print(_respell(repr(data)))
    if network.n_edges and network is data:
        statistics = Statistics(network)
        print(f"density: {network.density:.4g}")
        for name in ("mean_degree", "max_degree", "isolates", "components", "transitivity"):
            print(f"{name.replace('_', ' ')}: {getattr(statistics, name):.6g}")
        print(f"weights: {network.weights.min():g} to {network.weights.max():g}")
    print(f"first nodes: {list(network.nodes[:5])}")
    print(f"node attributes: {list(network.attributes)}")


def _fit(arguments: argparse.Namespace) -> None:
    folder = arguments.out
    _check_folder(folder, arguments.overwrite)
    network = _one(data := _read(arguments))
    if arguments.color is not None and arguments.color not in network.attributes:
        raise ValueError(f"`color` must be one of the attributes {list(network.attributes)}.")
    (model,) = build_models(arguments, data).values()
    print(_respell(repr(model)))
    options = _fitting_options(arguments)
    if arguments.method == "map":
        _progress("Searching for the posterior mode.")
        fit = model.find_map(**options)
    else:
        _progress("Sampling.")
        fit = model.sample(method=arguments.method, **options)
    print(f"\n{fit!r}\n{fit.summary().to_string()}")
    if arguments.clusters == [None] and model.dim and not fit.is_point_estimate:
        print(f"\n{fit.cluster_count().round(3).to_string()}")
    # The fit is safe on disk at once, but earlier results make way only for a whole new set.
    folder.mkdir(parents=True, exist_ok=True)
    names = (f"unfinished-{k}.nc" for k in count(1))
    pending = next(folder / name for name in names if not (folder / name).exists())
    fit.save(pending)
    try:
        if fit.diagnostics.get("interrupted"):
            raise KeyboardInterrupt
        _publish(fit, pending, arguments)
    finally:
        if pending.exists():
            _progress(f"The fit is kept as {pending}; bayeslpm.load opens it.")


def _fitting_options(arguments: argparse.Namespace) -> dict[str, Any]:
    options = {x: getattr(arguments, x, None) for x in ("draws", "max_draws", "variances", "cores")}
    given = {name: x for name, x in options.items() if x is not None}
    if arguments.method == "map" and given.keys() & {"draws", "max_draws"}:
        raise ValueError("--method map takes no draws; leave out one of the options.")
    if arguments.method != "map" and "variances" in given:
        raise ValueError("--variances goes with --method map; add that, or leave it out.")
    return given | {"random_seed": arguments.seed}


def _check_folder(folder: Path, overwrite: bool) -> None:
    for path in (folder / name for name in _OUTPUTS):
        if os.path.isdir(path):
            raise IsADirectoryError(f"{path} is a folder. Move it, or choose another --out.")
        if os.path.exists(path) and not overwrite:
            raise FileExistsError(f"{path} exists. Choose another --out, or add --overwrite.")
    nearest = next(x for x in (folder, *folder.absolute().parents) if os.path.exists(x))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise OSError(
            f"Cannot write in {nearest}: {error.strerror}. Choose another --out."
        ) from None


def _publish(fit: lpm.Fit, pending: Path, arguments: argparse.Namespace) -> None:
    from bayeslpm import report, storage

    _progress("Checking the fit against simulated networks.")
    replicates = 200 if fit.network.n_edges < 50_000 else 120
    check = lpm.posterior_predictive_check(fit, replicates, random_seed=arguments.seed)
    print(f"\n{check!r}")
    text = report.render(fit, check, arguments.file.name, arguments.color)
    saved, positions, page = paths = [arguments.out / name for name in _OUTPUTS]
    # Ctrl-C waits for these few steps, and a failed write leaves every earlier file in place.
    with (
        handling_interrupts(Stop()),
        storage.replacing(saved) as new_fit,
        storage.replacing(positions) as new_positions,
        storage.replacing(page) as new_page,
    ):
        fit.to_csv(new_positions)
        new_page.write_text(text, "utf-8")
        pending.replace(new_fit)
    print(f"\nWrote {', '.join(map(str, paths))}")


def _compare(arguments: argparse.Namespace) -> None:
    models = build_models(arguments, network := _read(arguments))
    print(_respell(repr(network)))
    _progress(f"Fitting {len(models)} models.")
    options = _fitting_options(arguments) | {"holdout": arguments.holdout}
    table = lpm.compare(models, folds=arguments.folds, method=arguments.method, **options)
    print(table.to_string(float_format="{:.3f}".format))


def _progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _respell(message: str) -> str:
    for pattern, option in _SPELLINGS.items():
        message = re.sub(pattern, option, message)
    return message


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    _progress(f"warning: {_respell(str(message))}")


def main(argv: list[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        if "method" in arguments:
            _fitting_options(arguments)  # Refused before the file is read.
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            arguments.run(arguments)
    except (ValueError, OSError, MemoryError) as error:
        _progress(f"bayeslpm: {_respell(' '.join(str(error).split()) or 'out of memory.')}")
        return 1
    except KeyboardInterrupt:
        _progress("bayeslpm: interrupted.")
        return 130
    return 0
