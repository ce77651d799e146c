import numpy as np
import pandas as pd
import pytest

from tests.explain.cases import CASES, get_case
from tests.models import (
    build_estimator,
    make_churn_estimator,
    make_churn_rows,
    make_claims_model,
    make_credit_model,
    make_grade_model,
    make_price_model,
)

pytestmark = pytest.mark.filterwarnings("ignore::softrules.DriftWarning")

APPLICANT = {
    "Seniority": 3.0, "Records": "yes", "Income": 170.0, "Job": "partime", "Amount": 1600.0,
    "Children": 1.0, "Opened": pd.Timestamp("2023-06-01"),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_contributions_sum_to_score_and_memberships_multiply_to_firing(name):
    model, rows = get_case(name)
    explanation = model.explain(rows)
    np.testing.assert_allclose(
        explanation.base + explanation.contributions.sum(axis=1), explanation.scores, atol=1e-9
    )
    if model.rules_.classes:
        np.testing.assert_array_equal(explanation.scores, model.decision_function(rows))
        np.testing.assert_array_equal(explanation.probabilities, model.predict_proba(rows))
    np.testing.assert_array_equal(explanation.predictions, model.predict(rows))
    products = explanation.conditions(1).groupby("id")["fit"].prod()
    expected = [products.get(rule.id, 1.0) for rule in model.rules_]
    np.testing.assert_allclose(explanation.firings[1], expected, atol=1e-12)
    assert "Total" in repr(explanation)


def test_explanation_matches_manual_calculation():
    explanation = make_churn_estimator().explain(make_churn_rows())
    assert explanation.contributions[1].tolist() == [0.75, -0.4, -0.25]
    assert explanation.to_frame().query("row == 1")["points"].tolist() == [0.75, -0.4, -0.25]
    assert explanation.conditions(1)["value"].tolist() == [6.5, "monthly", 6.5, "monthly"]
    assert "tenure = 6.5: fits 0.50" in explanation.to_text(1)
    assert "-1.000        Total" in explanation.to_text(1)
    assert "Not met: IF plan is not trial" in explanation.to_text(0)
    assert "tenure = 6.5：符合度 0.50" in explanation.to_text(1, "zh")


def test_displayed_points_are_signed_toward_event_class():
    model = build_estimator(make_credit_model())  # Its event is the first class.
    explanation = model.explain(APPLICANT)
    expected = [0.1, 1.45, 0.15, 0.45, 0, 0.25, 0.62 * 0.5, 0, -0.35 * 0.5]
    assert explanation.points[0] == pytest.approx(expected)
    assert explanation.to_frame().groupby("toward")["points"].sum()["bad"] == pytest.approx(
        sum(expected)
    )
    assert "+1.450        Records = yes" in explanation.to_text()
    assert "+1.415        Total" in explanation.to_text()
    assert explanation.base + explanation.contributions.sum() == pytest.approx(-1.415)
    assert model.decision_function(APPLICANT)[0] == pytest.approx(-1.415)


def test_regression_is_explained_in_target_units():
    identity = build_estimator(make_price_model()).explain(APPLICANT)
    poisson = build_estimator(make_claims_model()).explain(APPLICANT)
    assert "Prediction: 19,570." in identity.to_text() and "+2,900" in identity.to_text()
    assert identity.predictions[0] == pytest.approx(identity.base + identity.contributions.sum())
    assert poisson.predictions[0] == pytest.approx(
        np.exp(poisson.base + poisson.contributions.sum())
    )
    assert "toward" not in identity.to_frame() and not hasattr(identity, "probabilities")


def test_multiclass_text_lists_total_of_each_class():
    text = build_estimator(make_grade_model()).explain(APPLICANT).to_text()
    assert '+0.500        Total for "B"' in text and 'Total for "A"' in text


def test_notebook_html_has_tables_and_escapes_names():
    model, rows = get_case("hostile")
    html = model.explain(rows)._repr_html_()
    assert html.count("<table>") == 3 and "More rows: 5" in html and "</script" not in html


def test_later_layers_report_shifted_values():
    model, rows = get_case("deep, 4 classes")
    memberships = model.explain(rows).conditions(20).query("feature == 'count'")
    first, later = memberships[memberships.layer == 1], memberships[memberships.layer > 1]
    assert (first.seen == first.value).all()
    assert len(later) and (later.seen != later.value).all()
