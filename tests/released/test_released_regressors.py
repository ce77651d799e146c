"""Regressors that releases saved still open whole and predict the same. Never rewrite them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from softrules import load
from tests.released.test_released import collect_leaves

MODELS = sorted(Path(__file__).parent.glob("[0-9]*/amounts/*.json"))


def test_format_2_regressor_fixtures_exist():
    assert {path.stem for path in MODELS if "0.2.0" in path.parts} == {"amounts", "counts"}


@pytest.mark.filterwarnings("ignore::softrules.DriftWarning")
@pytest.mark.parametrize("path", MODELS, ids=lambda p: f"{p.parents[1].name}-{p.stem}")
def test_predictions_and_fields_are_unchanged(path, tmp_path):
    model, rows = load(path), pd.read_csv(path.parents[1] / "rows.csv")
    expected = pd.read_csv(path.with_suffix(".csv"))
    np.testing.assert_allclose(model.predict(rows), expected.pop("prediction"), rtol=1e-9)
    if not expected.empty:
        np.testing.assert_allclose(model.predict_interval(rows), expected, rtol=1e-9)
    model.save(tmp_path / "again.json")
    released, resaved = (
        json.loads(p.read_bytes())["model"] for p in (path, tmp_path / "again.json")
    )
    assert collect_leaves(released) - collect_leaves(resaved) == set()
