"""CatBoost with its defaults and its own handling of categories and missing numbers."""

import numpy as np
from catboost import CatBoostClassifier, CatBoostRegressor

from benchmarks.peers.common import ModelSize

SILENT_PARAMS = {"verbose": False, "allow_writing_files": False}


class FrameAdapter:
    """A wrapper that declares categorical columns and fills their missing values for CatBoost."""

    def __init__(self, booster):
        self.booster = booster

    def fit(self, X, y):
        self._categorical_columns = list(X.select_dtypes("category"))
        self.booster.fit(self._fill_categories(X), y, cat_features=self._categorical_columns)
        return self

    def predict(self, X):
        return self.booster.predict(self._fill_categories(X))

    def predict_proba(self, X):
        return self.booster.predict_proba(self._fill_categories(X))

    def _fill_categories(self, X):
        columns = {name: X[name].astype("string").fillna("") for name in self._categorical_columns}
        return X.assign(**columns)


def make_classifier(n_threads):
    return FrameAdapter(CatBoostClassifier(thread_count=n_threads, random_seed=0, **SILENT_PARAMS))


def make_regressor(n_threads):
    return FrameAdapter(CatBoostRegressor(thread_count=n_threads, random_seed=0, **SILENT_PARAMS))


def measure_size(model):
    leaf_counts = model.booster.get_tree_leaf_counts().astype(int)
    # CatBoost trees are symmetric, so the depth of every leaf is log2 of the leaf count.
    conditions = (leaf_counts * np.log2(leaf_counts)).sum()
    points = np.count_nonzero(model.booster.get_leaf_values())
    return ModelSize(leaf_counts.sum(), conditions, points)
