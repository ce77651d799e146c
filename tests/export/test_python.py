import subprocess
import sys
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from softrules._utils.errors import InputError
from softrules.export import export
from tests.export import cases
from tests.export.cases import DATES, NOT_DATES, SPELLINGS
from tests.export.targets import assert_agrees, load_python_module, predict_with_library, run_python
from tests.models import (
    make_churn_estimator,
    make_churn_rows,
    make_credit_model,
    make_loan_rows,
    make_price_model,
)

pytestmark = pytest.mark.filterwarnings("ignore::softrules.DriftWarning")


def assert_matches_library(model, rows):
    assert_agrees(run_python(model.model_, rows), predict_with_library(model, rows))


def test_stacked_layers_match_library():
    assert_matches_library(*cases.fit_stacked_case())


@pytest.mark.parametrize(("names", "cells"), SPELLINGS)
def test_alternative_category_spellings_match_library(names, cells):
    assert_matches_library(cases.make_category_model(*names), pd.DataFrame({"c": cells}))


def test_numbers_and_dates_are_parsed_from_text():
    assert_matches_library(
        make_churn_estimator(), make_churn_rows().assign(tenure=[" 6.5 ", "", "NaN", "1e1", " "])
    )
    assert_matches_library(cases.make_date_model(), pd.DataFrame({"x": DATES}))
    assert_matches_library(
        cases.make_month_model(), pd.DataFrame({"x": ["2024-02", "2024-03", "missing"]})
    )
    assert_matches_library(
        cases.make_ramp_model(5.0, 20.0, unit="%"), pd.DataFrame({"x": ["12%", "7.5 %", "?"]})
    )


@pytest.mark.parametrize("seed", range(6))
def test_fraction_in_percent_column_raises_where_library_does(seed):
    rng = np.random.default_rng(seed)
    low, high = (0.0, -20.0, 5.0)[seed % 3], float(rng.choice([8, 30, 100, 400]))
    model = cases.make_ramp_model(low, high, unit="%")
    assert_matches_library(model, pd.DataFrame({"x": ["0.12%", "12.5%"]}))
    predict, rejected = load_python_module(model.model_)["predict"], []
    for cell in [0.55, -0.1, "0.55", 0, 1, *rng.uniform(-3, 12, 9).round(2).tolist()]:
        try:
            expected = model.predict(pd.DataFrame({"x": [cell]}))[0]
        except InputError:
            rejected.append(cell)
            with pytest.raises(ValueError, match="may be a fraction"):
                predict([cell])
        else:
            assert predict([cell]) == expected
    assert rejected[:3] == [0.55, -0.1, "0.55"]


def test_date_categories_match_library():
    rows = pd.DataFrame({"c": pd.to_datetime(["2024-01-05", "2024-03-01", None])})
    assert_matches_library(cases.make_category_model("2024-01-05", "2024-02-01"), rows)


def test_durations_are_converted_to_days():
    scores = load_python_module(cases.make_ramp_model(0.0, 30.0, unit="days").model_)["scores"]
    for cell in (
        timedelta(hours=36),
        pd.Timedelta(hours=36),
        np.timedelta64(129_600 * 10**9, "ns"),
    ):
        assert scores([cell]) == scores([1.5])
    with pytest.raises(ValueError, match="counts ticks"):
        scores([129_600])


@pytest.mark.parametrize("cell", NOT_DATES)
def test_non_iso_date_raises(cell):
    with pytest.raises(ValueError, match="not an ISO date"):
        load_python_module(cases.make_date_model().model_)["predict"]([cell])


def test_invalid_row_raises():
    predict = load_python_module(make_churn_estimator().model_)["predict"]
    with pytest.raises(ValueError, match="'tenure': '12 months' is not a plain number"):
        predict({"tenure": "12 months", "plan": "trial"})
    with pytest.raises(KeyError, match="plan"):
        predict({"tenure": 1})
    with pytest.raises(ValueError, match="3 values, not 2"):
        predict([1, "trial", 3])


def test_unavailable_output_raises():
    row = make_loan_rows(1).iloc[0]
    with pytest.raises(ValueError, match="no probabilities"):
        load_python_module(make_price_model())["predict_proba"](row)
    with pytest.raises(ValueError, match="no score scale"):
        load_python_module(make_credit_model())["credit_score"](row)


def test_file_needs_only_the_standard_library(tmp_path):
    source = (
        export(make_churn_estimator().model_, "python")
        + "print(predict_proba([6.5, 'monthly'])[1])"
    )
    (tmp_path / "model.py").write_text(source, encoding="utf-8")
    stdout = subprocess.check_output([sys.executable, "-I", "-S", tmp_path / "model.py"])
    assert float(stdout) == pytest.approx(
        make_churn_estimator().predict_proba(make_churn_rows())[1, 1]
    )
