import signal
import subprocess
import sys

import networkx as nx
import pandas as pd
import pytest
from helpers import attributed

import bayeslpm as lpm
from bayeslpm import cli, report


def test_help_needs_no_pymc():
    script = (
        "import sys\nfrom bayeslpm.cli import main\n"
        "try: main(['fit', '--help'])\nfinally: print('pymc' in sys.modules)"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "--sociality" in output and output.endswith("False\n")


def test_the_command_line(tmp_path, capsys):
    ties, out = str(tmp_path / "ties.csv"), tmp_path / "out"
    nx.to_pandas_edgelist(nx.karate_club_graph()).to_csv(ties, index=False)
    assert cli.main(["info", ties]) == 0
    assert "34 nodes, 78 edges" in capsys.readouterr().out
    assert cli.main(["fit", ties, "--out", str(out), "--seed", "1"]) == 0
    assert lpm.load(out / "fit.nc").converged and len(pd.read_csv(out / "positions.csv")) == 34
    assert "hubs are underpredicted" in (out / "report.html").read_text()
    assert cli.main(["compare", ties, "--dim", "1", "2", "--method", "map", "--folds", "2"]) == 0
    assert "elpd" in capsys.readouterr().out

    before = (out / "fit.nc").read_bytes()
    for arguments, cause in [
        (["fit", ties, "--out", str(out)], "--overwrite"),
        (["fit", ties, "--out", str(out), "--overwrite", "--match", "age"], "no attribute 'age'"),
        (["fit", ties, "--out", str(out), "--overwrite", "--dim", "-1"], "--dim"),
        (["info", str(tmp_path / "absent.csv")], "No such file"),
        (["info", str(out / "fit.nc")], "netCDF"),
    ]:
        assert cli.main(arguments) == 1
        error = capsys.readouterr().err
        assert cause in error and error.count("\n") == 1
    assert (out / "fit.nc").read_bytes() == before


def test_the_command_line_checks_its_folder_before_it_fits(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(cli.commands, "_read", pytest.fail)
    (tmp_path / "file").touch()
    assert cli.main(["fit", "ties.csv", "--out", str(tmp_path / "file" / "out")]) == 1
    assert "Cannot write in" in capsys.readouterr().err


@pytest.mark.parametrize("phase", ["sampling", "checking"])
def test_an_interrupted_command_keeps_old_and_new(phase, karate_fit, tmp_path, monkeypatch, capsys):
    ties, out = tmp_path / "ties.csv", tmp_path / "out"
    nx.to_pandas_edgelist(nx.karate_club_graph()).to_csv(ties, index=False)
    out.mkdir()
    earlier = [out / name for name in ("fit.nc", "positions.csv", "report.html")]
    for path in earlier:
        path.write_text("good")
    fit = lpm.Fit(karate_fit.model, karate_fit.idata)
    fit.diagnostics["interrupted"] = phase == "sampling"
    monkeypatch.setattr(lpm.Model, "sample", lambda *_, **__: fit)
    monkeypatch.setattr(report, "render", lambda *_: signal.raise_signal(signal.SIGINT))
    assert cli.main(["fit", str(ties), "--out", str(out), "--overwrite"]) == 130
    assert [path.read_text() for path in earlier] == ["good"] * 3
    assert "unfinished-1.nc" in capsys.readouterr().err
    assert lpm.load(out / "unfinished-1.nc").idata.identical(fit.idata)


def test_the_command_line_builds_a_regression_from_several_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    network = attributed(directed=True)
    nx.to_pandas_edgelist(network.to_networkx()).to_csv("ties.csv", index=False)
    network.attributes.assign(office=[1, 5] * 15).to_csv("nodes.csv")
    pairs = pd.DataFrame(network.observed_dyads(), columns=["source", "target"])
    pairs.assign(km=pairs.index % 7, hours=pairs.index % 2).to_csv("pairs.csv", index=False)
    options = """--directed --nodes nodes.csv --dim 0 --reciprocity --sociality sender --seed 1
        --sum office --factor office --match-by-level team --dyadic pairs.csv km
        --offset pairs.csv hours --method map --out out"""
    assert cli.main(["fit", "ties.csv", *options.split()]) == 0
    fit, kinds = lpm.load("out/fit.nc"), lpm.covariates
    terms = [kinds.Match("team", by_level=True), kinds.Sum("office", factor=True)]
    terms += [
        kinds.Dyadic(pd.read_csv("pairs.csv"), "km"),
        kinds.Offset(pd.read_csv("pairs.csv"), "hours"),
    ]
    same = lpm.Model(fit.network, 0, reciprocity=True, sociality="sender", covariates=terms)
    assert fit.summary().equals(same.find_map(random_seed=1).summary())
    assert "Positions" not in (tmp_path / "out" / "report.html").read_text()
    assert cli.main(["fit", "ties.csv", "--variances", "predictive", "--out", "other"]) == 1
    assert "goes with --method map" in capsys.readouterr().err
