"""imodels' RuleFit. Its points include those of its linear terms."""

import numpy as np
from imodels import RuleFitClassifier

from benchmarks.peers.common import ModelSize, add_preprocessing


def make_classifier(n_threads):
    return add_preprocessing(RuleFitClassifier(random_state=0))


def measure_size(model):
    rules = model[-1].rules_
    conditions = sum(len(rule.agg_dict) for rule in rules)
    return ModelSize(len(rules), conditions, np.count_nonzero(model[-1].coef))
