"""Fits that released versions saved open whole, and predict the same."""

import json
from pathlib import Path

import numpy as np
import pytest
from saved import write

import bayeslpm as lpm

FILES = sorted(Path(write.__file__).parent.glob("format_*/*.nc"))


@pytest.mark.parametrize("path", FILES, ids=lambda x: f"{x.parent.name}/{x.stem}")
def test_a_released_versions_fit_loads_whole(path, tmp_path):
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    options = {"link": write.CUSTOM} if path.stem == "custom" else {}
    fit = lpm.load(path, **options)
    fit.save(tmp_path / "again.nc")
    for facts in map(write.facts, (fit, lpm.load(tmp_path / "again.nc", **options))):
        for name in ("predictions", "positions", "log_likelihood"):
            np.testing.assert_allclose(facts.pop(name), expected[name], rtol=1e-10)
        assert set(facts.pop("summary")) >= set(expected["summary"])
        stated = {x for x in expected["model"].splitlines() if not x.startswith("  eta_ij")}
        assert set(facts.pop("model").splitlines()) >= stated
        assert facts == {name: expected[name] for name in facts}
    if path.stem != "foreign":
        assert {x.name for x in fit.model.to_pymc().free_RVs} <= set(fit.idata["posterior"])


def test_the_files_cover_every_component_that_could_be_saved():
    text = b"".join(x.read_bytes() for x in FILES if x.parent.name == "format_1").decode("latin-1")
    names = """Logistic LogisticSquared Gaussian Polynomial Scaled Custom Bilinear Krein Mixture
        Ball Rectangular HalfLine Bernoulli Binomial Poisson NegativeBinomial Normal AbsDiff Match
        Sum Sender Receiver matrix_0 foreign_prior"""
    assert [name for name in names.split() if name not in text] == []
