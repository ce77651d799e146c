import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from numpy.testing import assert_allclose
from sklearn.base import clone

import softrules
from softrules import FuzzyRuleClassifier, InputError
from softrules.editing import operations
from softrules.model.structure import Condition
from softrules.reporting.rule_formatting import format_rule
from softrules.schema.encoding import encode_table
from tests.editing.helpers import LOAN_ROWS, compute_scores, reload_model
from tests.export.cases import make_mixed_table
from tests.models import (
    make_churn_estimator,
    make_churn_rows,
    make_churn_rules,
    make_credit_model,
    make_grade_model,
)

DEEP_ESTIMATOR = softrules.DeepTSKClassifier((20, 8, 4), random_state=0)


def fit_estimator(learner):
    X, signal = make_mixed_table(600, 0)
    return clone(learner).fit(X, signal > 2)


def test_edits_change_score_by_their_points_and_never_reuse_ids():
    model, rows = make_churn_estimator(), make_churn_rows()
    edited = model.drop_rule(3).add_rule("plan is trial", rows, points=2)
    change = edited.decision_function(rows) - model.decision_function(rows)
    # A missing value gets the mean membership.
    assert change == pytest.approx([2, 0.25, 0.5, 0.25, 0.25])
    assert [(rule.id, rule.coverage) for rule in edited.rules_][-1] == (4, 0.25)
    assert edited.model_.audit.edits == (
        "Dropped rule #3: IF plan is not trial (-0.25)",
        "Added rule #4: IF plan is trial (+2.00)",
    )
    assert model.model_ == make_churn_estimator().model_
    with pytest.raises(InputError, match="no rule 3"):
        edited.drop_rule(3)


def test_rename_terms_changes_only_names():
    model = make_churn_estimator().rename_terms("tenure", {"low": "new"})
    assert "tenure is new (up to 12; fully up to 1) AND" in str(model.rules_)
    assert model.rules_.layers == make_churn_rules().layers
    for feature, names in [("tenure", {"new": "high"}), ("tenure", ["a"]), ("plan", list("abc"))]:
        with pytest.raises(InputError, match=feature):
            model.rename_terms(feature, names)


@pytest.mark.parametrize("learner", [FuzzyRuleClassifier(), DEEP_ESTIMATOR], ids=["search", "deep"])
def test_added_rule_is_refitted_and_round_trips_through_file(learner, tmp_path):
    model, (X, _) = fit_estimator(learner), make_mixed_table(500, 5)
    y = model.classes_[((X["colour"] == "green") & ~X["member"]).to_numpy(int)]
    edited = model.drop_rule(1, X, y).add_rule("colour is green AND member is False", X, y)
    assert model.score(X, y) < 0.6 and edited.score(X, y) > 0.98
    assert edited.schema_ == model.schema_
    edited.save(tmp_path / "model.json")
    loaded = softrules.load(tmp_path / "model.json")
    np.testing.assert_array_equal(loaded.predict_proba(X), edited.predict_proba(X))
    assert len(loaded.model_.audit.edits) == 4
    with pytest.raises(InputError, match="every class"):
        model.refit(X[y == y[0]], y[y == y[0]])


def test_only_last_layer_rule_can_be_dropped_without_refit():
    model, (rows, _) = fit_estimator(DEEP_ESTIMATOR), make_mixed_table(60, 1)
    with pytest.raises(InputError, match="give X and y"):
        model.drop_rule(1)
    expected = model.decision_function(rows) - model.explain(rows).contributions[:, -1]
    assert model.drop_rule(32).decision_function(rows) == pytest.approx(expected)


def test_line_is_dropped_by_id_or_column_name(tmp_path):
    model = make_credit_model()
    dropped = operations.drop_rules(model, ["Records", 9])
    assert dropped == operations.drop_rules(model, [2, 9])
    assert dropped.audit.edits[0] == "Dropped line #2: Records"
    contributions = model.rules.engine.compute_contributions(encode_table(model.schema, LOAN_ROWS))
    assert_allclose(
        compute_scores(model) - compute_scores(dropped),
        contributions[:, 1] + contributions[:, 8],
        atol=1e-12,
    )
    extended = operations.add_rule(
        reload_model(dropped, tmp_path), "Records is yes", LOAN_ROWS, points=1
    )
    assert extended.rules.rules[-1].id == 10


@pytest.mark.parametrize(
    ("line", "value", "text"),
    [
        (1, 3, "Seniority: 0 → +0.85 · 3 → +0.50 · 15 → -0.80"),
        ("Income", "1,000", "Income: 40 → +0.90 · 300 → -0.60 · 1,000 → +0.50 · missing +1.10"),
        ("Income", None, "Income: 40 → +0.90 · 300 → -0.60 · missing +0.50"),
        ("Records", "no", "Records: yes +1.45 · no +0.50"),
        ("Opened", pd.Timestamp("2023-01-01"), "Opened: 2020-01-01 → -0.20 · 2023-01-01 → +0.50"),
    ],
)
def test_set_points_updates_knot_mean_and_spread(line, value, text, tmp_path):
    model = reload_model(
        operations.set_points(make_credit_model(), line, value, 0.5, LOAN_ROWS), tmp_path
    )
    index = [format_rule(model.rules, rule, "en") for rule in model.rules].index(text)
    X = encode_table(model.schema, LOAN_ROWS)
    contributions = model.rules.engine.compute_contributions(X)[:, index, 0]
    edited_line = model.rules.lines[index]
    expected = contributions.mean(), contributions.std()
    assert (*edited_line.mean, edited_line.spread) == pytest.approx(expected)
    assert model.audit.edits[0].endswith("→ +0.50")


def test_multiclass_set_points_changes_only_named_classes():
    model = operations.set_points(make_grade_model(), "Records", "yes", {"B": 0.2}, LOAN_ROWS)
    assert model.rules.lines[1].points[1] == (-1.45, 0.2, 1.45)


@pytest.mark.parametrize(
    ("line", "value", "points", "message"),
    [
        (7, 1, 1, "is a rule"),
        ("Amount", 1, 1, "has no line"),
        ("Records", "maybe", 1, "no category 'maybe'"),
        ("Income", "2,5", 1, "not a number"),
        ("Income", 5, np.nan, "finite"),
        ("Income", 5, "many", "must be a number"),
    ],
)
def test_invalid_set_points_raises_specific_error(line, value, points, message):
    with pytest.raises(InputError, match=message):
        operations.set_points(make_credit_model(), line, value, points, LOAN_ROWS)


@pytest.mark.parametrize("points", [1, {"bad": 1}, {"good": -1}])
def test_points_are_log_odds_of_event(points):
    model = make_credit_model()
    edited = operations.add_rule(model, "Region is north", LOAN_ROWS, points=points)
    values = encode_table(model.schema, LOAN_ROWS[LOAN_ROWS.Region == "north"])
    before, after = (m.rules.engine.compute_outputs(values)[:, 0] for m in (model, edited))
    assert_allclose(after / (1 - after), np.e * before / (1 - before))


def test_missing_value_gets_mean_membership_only_if_unseen_in_training():
    model = operations.add_rule(
        make_credit_model(), "Records is yes AND Job is fixed", LOAN_ROWS, points=1
    )
    fraction = round((LOAN_ROWS.Records.dropna() == "yes").mean(), 2)
    assert model.rules.rules[-1].conditions == (Condition(1, (1,), fraction), Condition(3, (0,)))


def test_add_rule_rejects_monotone_violation():
    X, signal = make_mixed_table(400, 0)
    model = FuzzyRuleClassifier(3, monotone={"count": 1}).fit(X, signal > 2)
    increasing_rule = "count is high (from 2; fully from 3.5) AND colour is blue"
    assert len(model.add_rule(increasing_rule, X, points=1).rules_) == len(model.rules_) + 1
    with pytest.raises(InputError, match="monotone constraint on 'count'"):
        model.add_rule(increasing_rule, X, points=-1)
    with pytest.raises(InputError, match="monotone"):
        model.add_rule("count is medium (1 to 3; fully at 2) AND colour is blue", X, signal > 2)


def test_add_rule_enforces_monotone_constraint_when_first_class_is_event():
    X, signal = make_mixed_table(400, 0)
    model = FuzzyRuleClassifier(3, monotone={"count": 1}, positive_class=False).fit(X, signal < 2)
    increasing_rule = "count is high (from 2; fully from 3.5) AND colour is blue"
    with pytest.raises(InputError, match="monotone constraint on 'count'"):
        model.add_rule(increasing_rule, X, points={True: 5})
    edited = model.add_rule(increasing_rule, X, points={False: 5})
    blue = X.assign(colour="blue")
    before, after = (edited.predict_proba(blue.assign(count=X["count"] + step)) for step in (0, 2))
    assert (after[:, 0] >= before[:, 0] - 1e-12).all()


def test_edits_enforce_decreasing_constraint():
    model = make_credit_model()
    variables = (replace(model.rules.variables[0], monotone=-1), *model.rules.variables[1:])
    model = replace(model, rules=replace(model.rules, variables=variables))
    increasing_rule = "Seniority is high (from 10; fully from 12)"
    operations.add_rule(
        operations.set_points(model, 1, 30, -0.9, LOAN_ROWS), increasing_rule, LOAN_ROWS, points=-1
    )
    for edit in (
        lambda: operations.set_points(model, 1, 30, -0.7, LOAN_ROWS),
        lambda: operations.add_rule(model, increasing_rule, LOAN_ROWS, points=1),
        lambda: operations.add_rule(model, "Seniority is medium", LOAN_ROWS),
    ):
        with pytest.raises(InputError, match="monotone constraint on 'Seniority'"):
            edit()
