"""FuzzyRuleClassifier and FuzzyRuleRegressor. As a baseline, 0.1.0 has no regressor or lines."""

import numpy as np

import softrules
from benchmarks.peers.common import ModelSize


def make_classifier(n_threads, **params):
    return softrules.FuzzyRuleClassifier(n_jobs=n_threads, random_state=0, **params)


def make_regressor(n_threads, **params):
    return softrules.FuzzyRuleRegressor(n_jobs=n_threads, random_state=0, **params)


def measure_size(model):
    rule_base = model.rules_
    rules = [entry for entry in rule_base if hasattr(entry, "conditions")]
    return ModelSize(
        rules=len(rules),
        conditions=sum(len(rule.conditions) for rule in rules),
        points=sum(np.count_nonzero(entry.points) for entry in rule_base),
        lines=len(rule_base) - len(rules),
        characters=len(str(rule_base)),
    )
