"""Files that earlier releases saved still open whole and predict the same. Never rewrite them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from softrules import load

RELEASES = sorted(Path(__file__).parent.glob("[0-9]*"))
MODELS = [path for release in RELEASES for path in sorted(release.glob("*.json"))]
for_released_models = pytest.mark.parametrize(
    "path", MODELS, ids=lambda p: f"{p.parent.name}-{p.stem}"
)


def test_format_1_fixtures_exist():
    names = {path.stem for path in MODELS if path.parent.name == "0.1.0"}
    assert names == {"two_classes", "many_classes", "deep"}


@for_released_models
def test_predictions_are_unchanged(path):
    model, rows = load(path), pd.read_csv(path.with_name("rows.csv"))
    expected = pd.read_csv(path.with_suffix(".csv"))
    assert model.predict(rows).tolist() == expected.pop("prediction").tolist()
    assert model.classes_.tolist() == list(expected)
    np.testing.assert_allclose(model.predict_proba(rows), expected, rtol=0, atol=1e-9)


def collect_leaves(value, key_path=()):
    if not isinstance(value, dict | list):
        return {(key_path, value)}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return {leaf for key, child in children for leaf in collect_leaves(child, (*key_path, key))}


@for_released_models
def test_resaving_keeps_every_field(path, tmp_path):
    load(path).save(tmp_path / "again.json")
    released, resaved = (
        json.loads(p.read_bytes())["model"] for p in (path, tmp_path / "again.json")
    )
    assert collect_leaves(released) - collect_leaves(resaved) == set()
