import pytest
from msgspec.structs import replace

from softrules import DeepTSKClassifier, InputError
from softrules.evaluation.diff import diff_models
from softrules.model.redaction import redact_model
from softrules.model.scaling import scale_points
from softrules.tasks.decision import DecisionRule
from tests.evaluation.tables import make_risk_table, simulate_loans
from tests.models import LINE_MODELS, build_estimator, make_credit_model, make_price_model


@pytest.mark.parametrize("make_model", LINE_MODELS)
def test_model_equals_its_redacted_copy(make_model):
    result = diff_models(
        make_model(), redact_model(make_model()), None, *simulate_loans(make_model(), 100)
    )
    assert (result.changes, result.changed_predictions) == ([], 0)
    assert "the same lines" in str(result)


def test_flipping_event_class_gives_no_changes():
    model = make_credit_model()
    flipped = replace(model, rules=replace(scale_points(model.rules, -1, [0]), event=1))
    result = diff_models(model, flipped, None, *simulate_loans(model, 100))
    assert (result.changes, result.changed_predictions) == ([], 0)
    assert result.qualities[0].gini == result.qualities[1].gini


def test_lines_and_rules_are_matched_by_structure_and_not_by_id():
    old = build_estimator(make_credit_model())
    X, y = simulate_loans(make_credit_model(), 400)
    X.index += 1000
    new = old.drop_rule([2, 8]).set_points("Income", 40, 1.5, X)
    new = new.add_rule("Region is north AND Records is yes", X, points=0.9)
    lines = tuple(replace(line, id=line.id + 50) for line in new.rules_.lines)
    rules, decision = replace(new.rules_, lines=lines), DecisionRule(0.3, 0)
    new = new.with_model(replace(new.model_, rules=rules, decision=decision))
    result = diff_models(old.model_, new.model_, None, X, y)
    assert [change[:4] for change in result.changes] == [
        ("dropped", "line", 2, None),
        ("dropped", "rule", 8, None),
        ("added", "rule", None, 10),
        ("changed", "line", 3, 53),
        ("changed", "decision", None, None),
    ]
    is_changed = old.predict(X) != new.predict(X)
    assert result.changed.index.tolist() == X.index[is_changed].tolist()
    assert result.changed["new"].tolist() == new.predict(X)[is_changed].tolist()
    assert result.qualities == (old.evaluate(X, y), new.evaluate(X, y))
    assert f"changes in {is_changed.sum()} of 400 rows" in str(result)
    assert len(result.to_frame()) == 5


def test_models_of_different_tasks_are_rejected():
    with pytest.raises(
        InputError, match="one predicts 'bad', 'good', the other a regression target"
    ):
        diff_models(make_credit_model(), make_price_model(), None, None, None)


def test_deep_models_with_equal_rule_text_differ_in_gaussian_terms():
    X, y, _ = make_risk_table(200)
    old, new = (DeepTSKClassifier(10).fit(table, y) for table in (X, X.assign(age=X.age * 2)))
    [change] = old.diff(new).changes
    assert (change.kind, change.new[:4]) == ("terms", "age:")
