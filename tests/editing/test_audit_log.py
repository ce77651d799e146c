import numpy as np

from softrules import FuzzyRuleClassifier
from tests.export.cases import make_mixed_table


def test_new_rule_does_not_reuse_id_removed_by_shrink():
    X, signal = make_mixed_table(400, 0)
    model = FuzzyRuleClassifier(6).fit(X, signal > 2)
    shrunk = model.shrink(1, X, signal > 2)
    new_rule = shrunk.add_rule("colour is blue AND member is True", X, points=1).rules_.rules[-1]
    assert len(model.rules_) > 2
    assert new_rule.id == len(model.rules_) + 1


def test_edit_keeps_threshold_and_replaces_its_reason():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    model = FuzzyRuleClassifier(target_recall=0.9).fit(X, X.sum(axis=1) > rng.normal(size=400))
    before, after = model.model_.decision, model.drop_rule(1).model_.decision
    assert "recall" in str(before.reason)
    assert (after.threshold, str(after.reason)) == (
        before.threshold,
        "kept from before the rules were edited",
    )
