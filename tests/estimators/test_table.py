import numpy as np
from sklearn.utils.estimator_checks import parametrize_with_checks

from softrules.estimators.table import TableClassifier


class NearestMean(TableClassifier):
    """A minimal learner, so that any failed check is due to the base class."""

    def __init__(self, class_weight=None, categorical=None):
        self.class_weight = class_weight
        self.categorical = categorical

    def fit(self, X, y, sample_weight=None):
        dataset = self._prepare_training_dataset(X, y, sample_weight)
        values, labels, weights = dataset.batch.X, dataset.batch.y, dataset.batch.weight
        if dataset.target.class_weights is not None:
            weights = weights * dataset.target.class_weights[labels]
        memberships = np.eye(len(self.classes_))[labels] * weights[:, None]
        self.means_ = memberships.T @ np.nan_to_num(values) / memberships.sum(axis=0)[:, None]
        self.priors_ = np.log(memberships.sum(axis=0))
        return self

    def predict(self, X):
        values = np.nan_to_num(self._encode_table(X))
        distances = ((values[:, None] - self.means_) ** 2).sum(axis=2)
        return self.classes_[(self.priors_ - distances / (2 + distances.min(1)[:, None])).argmax(1)]


@parametrize_with_checks([NearestMean()])
def test_base_class_passes_sklearn_checks(estimator, check):
    check(estimator)
