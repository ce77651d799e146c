"""scikit-learn's random forest."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from benchmarks.peers.common import ModelSize, add_preprocessing


def make_classifier(n_threads):
    return add_preprocessing(RandomForestClassifier(n_jobs=n_threads, random_state=0))


def measure_size(model):
    rules = conditions = points = 0
    for tree in (estimator.tree_ for estimator in model[-1].estimators_):
        is_leaf = tree.children_left < 0
        rules += is_leaf.sum()
        conditions += (tree.compute_node_depths()[is_leaf] - 1).sum()
        points += np.count_nonzero(tree.value[is_leaf])
    return ModelSize(rules, conditions, points)
