import numpy as np
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from softrules import DeepTSKRegressor, load
from softrules.cli import app
from softrules.io.formats import parquet
from softrules.io.sources import files
from tests.learners.deep_tsk.tables import make_regression_table

X, Y = make_regression_table(500)
X_NEW, Y_NEW = make_regression_table(200, seed=1)


@pytest.fixture(scope="module")
def fitted_model():
    return DeepTSKRegressor((12, 4)).fit(X, Y)


@pytest.mark.parametrize("unit", [1, 1e-9, 1e12])
def test_default_model_is_accurate_and_small_in_any_unit(unit):
    fitted_model = DeepTSKRegressor().fit(X, Y * unit)
    assert fitted_model.score(X_NEW, Y_NEW * unit) > 0.8
    assert len(fitted_model.rules_) < 25


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_mistyped_target_does_not_flatten_model():
    y = np.append(1000 * Y[0], Y[1:])
    assert DeepTSKRegressor().fit(X, y).score(X_NEW, Y_NEW) > 0.75


def test_streamed_model_equals_in_memory_model(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "STREAMING_MIN_BYTES", 100)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 600)
    X.assign(cost=Y).to_parquet(tmp_path / "t.parquet")
    streamed = DeepTSKRegressor().fit(tmp_path / "t.parquet", "cost")
    assert_allclose(streamed.predict(X_NEW), DeepTSKRegressor().fit(X, Y).predict(X_NEW))


def test_rules_and_intercept_sum_to_prediction(fitted_model):
    firings = np.hstack([layer.firings for layer in fitted_model.layer_outputs(X_NEW)])
    assert_allclose(
        firings @ fitted_model.consequents_["target"] + fitted_model.rules_.base,
        fitted_model.predict(X_NEW),
    )


def test_edited_model_is_refitted(fitted_model):
    edited = fitted_model.drop_rule(1, X, Y).add_rule("IF plan is annual AND age is high", X, Y)
    assert len(edited.rules_) == len(fitted_model.rules_)
    assert edited.score(X_NEW, Y_NEW) > 0.7


def test_command_fits_saves_and_reports_regressor(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(cost=Y).to_csv("t.csv", index=False)
    command = "fit t.csv --model deep-tsk --n-candidates 10 --n-rules 8,3 -o m.json --report r.html"
    result = CliRunner().invoke(app, f"{command} --terms age:young=25,old=70")
    assert result.exit_code == 0, result.output
    expected = DeepTSKRegressor((8, 3), n_candidates=10, terms={"age": {"young": 25, "old": 70}})
    assert_allclose(load("m.json").predict(X_NEW), expected.fit(X, Y).predict(X_NEW), rtol=1e-6)
    assert "Layer 2" in (tmp_path / "r.html").read_text(encoding="utf-8")
