"""scikit-learn's logistic regression, with enough iterations to converge."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.peers.common import ModelSize, add_preprocessing


def make_classifier(n_threads):
    return add_preprocessing(LogisticRegression(max_iter=1000))


def measure_size(model):
    return ModelSize(points=np.count_nonzero(model[-1].coef_))
