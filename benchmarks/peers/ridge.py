"""scikit-learn's ridge regression, with its penalty chosen by leave-one-out."""

import numpy as np
from sklearn.linear_model import RidgeCV

from benchmarks.peers.common import ModelSize, add_preprocessing


def make_regressor(n_threads):
    return add_preprocessing(RidgeCV(np.logspace(-3, 3, 13)))


def measure_size(model):
    return ModelSize(points=np.count_nonzero(model[-1].coef_))
