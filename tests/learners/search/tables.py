"""Synthetic tables, and accessors of fitted models, for the tests of the search."""

import numpy as np
import pandas as pd

from softrules.learners.search.binning import bin_rows
from softrules.learners.search.objective import Objective
from softrules.learners.search.sampling import draw_sample
from softrules.learners.search.settings import SearchSettings
from softrules.tasks.regression.parser import RegressionParser
from tests.datasets import build_training_dataset


def make_settings(n_columns):
    return SearchSettings(30, 3, 5, {}, np.zeros(n_columns, np.int64), 1)


def make_regression_dataset(X, y, loss="squared_error"):
    return build_training_dataset(X, y, None, parser=RegressionParser(loss))


def bin_table(X, y):
    """Return the `BinnedData` of `X` for the numeric target `y`, and the batch that was binned."""
    dataset = make_regression_dataset(X, y)
    loss = dataset.target.loss
    batch = draw_sample(dataset, loss).batch
    return bin_rows(dataset.schema, Objective(loss, batch, 1), make_settings(X.shape[1]))[0], batch


def make_clinic_classes(n_rows, seed=0, n_classes=2):
    """Return (X, y) with numbers at several scales, categories and informative missing values."""
    X, risk = make_clinic_risk(n_rows, seed)
    return X, np.array(pd.qcut(risk, n_classes, labels=[f"c{i}" for i in range(n_classes)]))


def make_clinic_risk(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(20, 90, n_rows),
            "dose": rng.lognormal(-6, 1, n_rows),
            "pulse": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(70, 12, n_rows)),
            "ward": rng.choice([*"ABCDEFG", None], n_rows),
            "smoker": rng.choice(["yes", "no"], n_rows),
        }
    )
    risk = (X.age - 55) / 12 + np.log(X.dose) + 6 + 2 * X.pulse.isna() + 2 * X.ward.isin([*"BE"])
    risk += 3 * ((X.smoker == "yes") & (X.ward != "A") & ~(X.pulse < 70))
    return X, risk + rng.logistic(size=n_rows)


def draw_labels(scores, rng):
    """Draw binary labels whose log odds are `scores`."""
    return rng.random(len(scores)) < 1 / (1 + np.exp(-scores))


def get_line(model, name):
    [line] = [x for x in model.rules_.lines if model.rules_.variables[x.variable].name == name]
    return line


def get_rule_columns(model):
    """Return the set of column names in each rule of `model`."""
    names = [variable.name for variable in model.rules_.variables]
    return [frozenset(names[c.variable] for c in rule.conditions) for rule in model.rules_.rules]
