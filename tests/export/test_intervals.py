"""Prediction intervals and the floor at zero, in each export on its real engine."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from softrules import FuzzyRuleRegressor, InputError, load
from tests.estimators import test_intervals as cases
from tests.export import targets

pytestmark = pytest.mark.filterwarnings("ignore::softrules.DriftWarning")


@pytest.fixture(params=["spread", "log link", "edited", "floor", "released"])
def interval_case(request):
    """A model, rows with missing and unseen values, and the library's results for them."""
    X = cases.make_heteroscedastic_table(60, seed=3)[0]
    X.loc[:2, "segment"], X.loc[3:4, "depth"] = ["other", None, "fleet"], [-50, 50]
    loss = "poisson" if request.param == "log link" else "squared_error"
    model = cases.fit_validated_model(cases.make_heteroscedastic_table, loss)
    if request.param == "edited":
        model = model.drop_rule("z")
    elif request.param == "floor":
        model, X = cases.fit_validated_model(cases.make_spend_table), cases.make_spend_table(60)[0]
    elif request.param == "released":
        directory = Path(__file__).parents[1] / "released" / "0.2.0" / "amounts"
        model, X = load(directory / "amounts.json"), pd.read_csv(directory.parent / "rows.csv")[:20]
    expected = pd.DataFrame({"prediction": model.predict(X)})
    expected[["low", "high"]] = model.predict_interval(X, 0.8)
    return model, X, expected


def test_sql_interval_equals_library(database, interval_case):
    model, X, expected = interval_case
    database.load_table(X)
    targets.assert_agrees(database.run_export(model, interval=0.8), expected)


def test_python_interval_equals_library(interval_case):
    model, X, expected = interval_case
    predict_interval = targets.load_python_module(model.model_, interval=0.8)["predict_interval"]
    bounds = list(map(predict_interval, X.to_dict("records")))
    np.testing.assert_allclose(bounds, expected[["low", "high"]], 1e-9, 1e-9)


def test_onnx_interval_equals_library(interval_case):
    model, X, expected = interval_case
    session = onnxruntime.InferenceSession(model.export("onnx", interval=0.8))
    feed = {
        x.name: X[[x.name]].fillna("").astype(str).to_numpy(object)
        if x.type == "tensor(string)"
        else X[[x.name]].to_numpy(float)
        for x in session.get_inputs()
    }
    result = session.run(["prediction", "low", "high"], feed)
    np.testing.assert_allclose(np.transpose(result), expected, 1e-9, 1e-9)


@pytest.mark.parametrize("run_export", [targets.run_fuzzylite, targets.run_pyfuzzylite])
def test_fll_output_stops_at_zero(run_export):
    model, X = cases.fit_validated_model(cases.make_spend_table), cases.make_spend_table(60)[0]
    assert model.predict(X).min() == 0
    targets.assert_agrees(run_export(model.model_, X), targets.predict_with_library(model, X))


def test_interval_is_refused_where_it_cannot_be_exported():
    with pytest.raises(InputError, match="not of fll"):
        cases.fit_spread_model().export("fll", interval=0.9)
    with pytest.raises(InputError, match="between 0 and 1"):
        cases.fit_spread_model().export("sql", interval=90)
    with pytest.raises(InputError, match="validate it first"):
        FuzzyRuleRegressor().fit(*cases.make_spend_table(60)).export("sql", interval=0.9)
