import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from tests.evaluation.tables import simulate_loans
from tests.models import (
    build_estimator,
    make_claims_model,
    make_credit_model,
    make_grade_model,
    make_price_model,
)

CREDIT_MODEL = build_estimator(make_credit_model())
X, y = simulate_loans(make_credit_model(), 600)
IS_BAD = y == "bad"


def test_subgroup_results_form_one_table():
    result = CREDIT_MODEL.evaluate_by(X, y, "Records")
    table = result.to_frame().set_index("subgroup")
    flagged = pd.Series(CREDIT_MODEL.predict(X) == "bad")
    flagged_rates = flagged.groupby(X.Records).mean()
    assert list(result) == list(table.index) == ["no", "yes", "(missing)"]
    assert table.flagged_ratio["yes"] == pytest.approx(flagged_rates["yes"] / flagged_rates["no"])
    assert table.recall["yes"] == pytest.approx(flagged[IS_BAD & (X.Records == "yes")].mean())
    assert table.false_alarms["no"] == pytest.approx(flagged[~IS_BAD & (X.Records == "no")].mean())
    assert result["no"] == CREDIT_MODEL.evaluate(X[X.Records == "no"], y[X.Records == "no"])
    assert len(repr(result)) < 1000


def test_zero_recall_leads_report_with_recommendation():
    model = make_credit_model()
    low_risk_model = build_estimator(replace(model, rules=replace(model.rules, base=(-9.0,))))
    lines = str(low_risk_model.evaluate(X, y)).splitlines()
    assert [line.split()[0] for line in lines[1:4]] == ["ROC", "Balanced", "Sensitivity"]
    assert f"0 of {IS_BAD.sum()} found" in lines[3]
    assert "`threshold`" in " ".join(lines[-3:])
    assert "run too low" in lines[-1]


def test_subgroup_labels_are_escaped_in_html():
    html = CREDIT_MODEL.evaluate_by(X, y, np.where(IS_BAD, "<script>", "a & b"))._repr_html_()
    assert "<td" in html
    assert "&lt;script&gt;" in html
    assert "<script>" not in html


@pytest.mark.parametrize(
    "make_model", [make_credit_model, make_grade_model, make_price_model, make_claims_model]
)
@pytest.mark.parametrize("rows", [[0], [0, 0, 0, 0, 0, 0], [0, 1], [0, 1, 2, 3, 4, 5, 6]])
@pytest.mark.parametrize("is_grouped", [False, True])
def test_tiny_tables_give_ordered_intervals_without_nan(make_model, rows, is_grouped):
    table, targets = simulate_loans(make_model(), 10)
    groups = np.zeros(len(rows)) if is_grouped else None
    with np.errstate(all="raise", under="ignore"):
        result = build_estimator(make_model()).evaluate(
            table.iloc[rows], targets[rows], groups=groups
        )
    estimates = result.to_frame().dropna()
    assert result.rows == len(rows)
    assert ((estimates.low <= estimates.value) & (estimates.value <= estimates.high)).all()
    assert "nan" not in f"{result} {result.score_bands()} {result.to_dict()}"
