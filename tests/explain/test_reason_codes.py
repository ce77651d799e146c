"""Reason codes against their definition."""

import itertools
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from softrules import DeepTSKClassifier, InputError
from softrules.model.structure import Line
from tests.evaluation.tables import make_risk_table
from tests.explain.cases import get_case
from tests.models import (
    LINE_MODELS,
    build_estimator,
    make_churn_estimator,
    make_churn_rows,
    make_loan_rows,
)

pytestmark = pytest.mark.filterwarnings("ignore::softrules.DriftWarning")


def compute_expected_reasons(model, rows, row, by):
    """Return the value of each reason for `row`, using only its explanation's tables."""
    explanation, totals = model.explain(rows)[row], Counter()
    score, conditions = explanation.score_indices[0], explanation.conditions()
    firings, contributions = explanation.firings[0], explanation.points[0]
    for component, firing, points in zip(model.rules_, firings, contributions, strict=True):
        is_line = isinstance(component, Line)
        mean = component.mean[score] if is_line else component.points[score] * component.coverage
        rule_rows = conditions[conditions["id"] == component.id]
        is_below_mean = len(rule_rows) > 1 and firing < component.coverage
        weights = 1 - rule_rows["fit"] if is_below_mean else rule_rows["fit"] * 0 + 1
        for feature, weight in zip(rule_rows["feature"], weights, strict=True):
            reason = component.id if by == "rule" else feature
            totals[reason] += (points - mean) * weight / weights.sum()
    return {name: value for name, value in totals.items() if value > 1e-9}


@pytest.mark.parametrize(
    ("make_model", "by"), [*itertools.product(LINE_MODELS, ["rule", "column"]), (None, "rule")]
)
def test_reasons_match_definition(make_model, by):
    model, rows = (
        (build_estimator(make_model()), make_loan_rows(20))
        if make_model
        else get_case("deep, 4 classes")
    )
    reasons = model.reasons(rows, 4, by=by)
    for row in range(20):
        values = compute_expected_reasons(model, rows, row, by)
        largest = sorted(values.values(), reverse=True)[:4]
        assert [values[name] for name in reasons.iloc[row].dropna()] == pytest.approx(largest)


def test_reasons_include_unfired_protective_rules():
    model, rows = make_churn_estimator(), make_churn_rows().set_axis(list("abcde"))
    # Row a: 1.5 × (1 - 0.3), -0.8 × (0 - 0.6) and -0.25 × (0 - 0.7).
    assert model.reasons(rows, 4).loc["a"].tolist() == [1, 2, 3, pd.NA]
    assert model.reasons(rows).loc["d"].isna().all()
    assert model.reasons(rows, 2, reference=rows[1:2]).loc["c"].tolist() == [3, pd.NA]
    with pytest.raises(InputError, match="at least 1"):
        model.reasons(rows, 0)


def test_unmet_rule_is_attributed_to_failing_condition():
    # Rule 9 protects those of medium seniority who are not freelance.
    model = build_estimator(LINE_MODELS[0]()).drop_rule(range(1, 9))
    rows = pd.DataFrame({"Seniority": [5, 30], "Job": ["freelance", "fixed"]})
    reasons = model.reasons(rows, 2, by="column")
    assert reasons["reason_1"].tolist() == ["Job", "Seniority"] and reasons["reason_2"].isna().all()


def test_columns_with_equal_wording_are_merged():
    model, rows = make_churn_estimator(), make_churn_rows()[:1]
    worded = model.reasons(rows, 2, by="column", wording={"tenure": "A new customer"})
    assert worded.iloc[0].tolist() == ["A new customer", "plan"]
    merged = model.reasons(rows, 2, by="column", wording={"tenure": "Terms", "plan": "Terms"})
    assert merged.iloc[0].dropna().tolist() == ["Terms"]
    with pytest.raises(InputError, match="'age', which is not a feature"):
        model.reasons(rows, by="column", wording={"age": "Young"})
    with pytest.raises(InputError, match="by column"):
        model.reasons(rows, wording={"plan": "Terms"})


def test_deep_model_reason_is_column_with_largest_ablation_drop():
    X, y, _ = make_risk_table(1000)
    model = DeepTSKClassifier((30, 20, 10)).fit(X, y)
    score = model.decision_function
    drops = pd.DataFrame({name: score(X) - score(X.assign(**{name: np.nan})) for name in X})
    expected = drops.idxmax(axis=1).where(drops.max(axis=1) > 1e-9)
    reasons = model.reasons(X, 1, by="column").reason_1
    assert reasons.fillna("").tolist() == expected.fillna("").tolist()
    assert reasons[model.predict(X) == "ill"].isin(["age", "income"]).mean() > 0.95
    assert model.reasons(X[:1], 1, reference=X[:1], by="column").isna().all(axis=None)
