"""InterpretML's explainable boosting machine. Its points are the cells of its look-up tables."""

import numpy as np
from interpret.glassbox import ExplainableBoostingClassifier

from benchmarks.peers.common import ModelSize


def make_classifier(n_threads, **params):
    # The default seed is fixed, and the reference results use it.
    return ExplainableBoostingClassifier(n_jobs=n_threads, **params)


def measure_size(model):
    return ModelSize(points=sum(np.count_nonzero(table) for table in model.term_scores_))
