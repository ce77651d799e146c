import numpy as np
import pytest

from softrules import DeepTSKClassifier, FuzzyRuleClassifier
from tests.evaluation.tables import make_risk_table, make_visit_table


@pytest.mark.parametrize("learner", [FuzzyRuleClassifier(), DeepTSKClassifier(6)])
def test_interval_contains_points_of_strongest_rule(learner):
    X, y, _ = make_risk_table(600)
    result = learner.fit(X, y).stability(X, y, resamples=20)
    strongest = max(result.rules, key=lambda rule: abs(rule.points[0].value))
    value, low, high = (getattr(strongest.points[0], end) for end in ("value", "low", "high"))
    assert [rule.rule for rule in result.rules] == [rule.id for rule in learner.rules_]
    assert low < value < high
    assert low * high > 0


def test_true_rule_recurs_and_rules_that_memorise_groups_do_not():
    X, y, _ = make_risk_table(600)
    assert FuzzyRuleClassifier().fit(X, y).stability(X, y, resamples=20).rules[0].recurrence > 0.7
    X, y, patient_ids = make_visit_table()
    result = FuzzyRuleClassifier().fit(X, y).stability(X, y, groups=patient_ids, resamples=20)
    assert np.mean([rule.recurrence for rule in result.rules]) < 0.4
