import numpy as np
import onnxruntime
import pandas as pd
import pytest

from softrules._utils.errors import InputError
from softrules.export import export
from softrules.tasks.decision import DecisionRule
from tests.export import cases
from tests.export.targets import assert_agrees, predict_with_library, run_onnx
from tests.models import make_credit_model, make_price_model

pytestmark = pytest.mark.filterwarnings("ignore::softrules.DriftWarning")


def assert_matches_library(model, rows):
    assert_agrees(run_onnx(model.model_, rows), predict_with_library(model, rows), 1e-6)


def test_graph_has_documented_inputs_and_outputs():
    session = onnxruntime.InferenceSession(export(make_credit_model(), "onnx"))
    inputs = {graph_input.name: graph_input.type for graph_input in session.get_inputs()}
    assert list(inputs) == ["Seniority", "Records", "Income", "Job", "Amount", "Children", "Opened"]
    assert (inputs["Job"], inputs["Opened"]) == ("tensor(string)", "tensor(double)")
    assert all(graph_input.shape == ["n", 1] for graph_input in session.get_inputs())
    outputs = [(output.name, output.shape) for output in session.get_outputs()]
    assert outputs == [("prediction", ["n"]), ("probabilities", ["n", 2])]
    (prediction,) = onnxruntime.InferenceSession(export(make_price_model(), "onnx")).get_outputs()
    assert (prediction.name, prediction.type) == ("prediction", "tensor(double)")


def test_stacked_layers_match_library():
    assert_matches_library(*cases.fit_stacked_case())


@pytest.mark.parametrize(("names", "cells"), cases.SPELLINGS)
def test_alternative_category_spellings_match_library(names, cells):
    texts = ["" if cell is None else str(cell) for cell in cells]
    assert_matches_library(cases.make_category_model(*names), pd.DataFrame({"c": texts}))


def test_date_categories_match_library():
    days = pd.to_datetime(["2024-01-05", "2024-02-01 08:30", "2024-02-01", None], format="ISO8601")
    assert_matches_library(
        cases.make_category_model("2024-01-05", "2024-02-01 08:30:00"), pd.DataFrame({"c": days})
    )


def test_threshold_is_inclusive_and_tie_goes_to_first_class():
    model, rows = (
        cases.build_test_estimator([cases.make_numeric_variable("a")], [], base=(0.0,)),
        pd.DataFrame({"a": [np.nan]}),
    )
    assert run_onnx(model.model_, rows)["prediction"][0] == "no"
    model = cases.replace_model_fields(model, decision=DecisionRule(threshold=0.5))
    assert run_onnx(model.model_, rows)["prediction"][0] == "yes"


def test_input_named_like_an_output_is_rejected():
    with pytest.raises(InputError, match='input named "prediction"'):
        export(
            cases.build_test_estimator([cases.make_numeric_variable("prediction")], []).model_,
            "onnx",
        )
