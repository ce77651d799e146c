"""Synthetic tables with known generating models."""

import numpy as np
import pandas as pd

from softrules.schema.encoding import encode_table
from tests.models import make_loan_rows


def make_risk_table(row_count, seed=0):
    """Return `X`, labels of which about a fifth are "ill", and the true probabilities."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-2, 2, (row_count, 3)), columns=["age", "income", "noise"])
    risk = 1 / (1 + np.exp(2 - 1.3 * X.age + 0.8 * X.income))
    y = pd.Series(np.where(rng.random(row_count) < risk, "ill", "fine"), name="state")
    return X, y, risk


def make_visit_table(patient_count=40, visit_count=10):
    """Return `X`, `y` and patient ids. The features identify the patient, but not the label."""
    rng = np.random.default_rng(0)
    patient_ids = np.arange(patient_count).repeat(visit_count)
    features = rng.normal(size=(patient_count, 8))[patient_ids]
    features += rng.normal(0, 0.01, features.shape)
    X = pd.DataFrame(features).add_prefix("x")
    return X, pd.Series(patient_ids % 2, name="y"), patient_ids


def make_shuffled_visit_table():
    """Return `make_visit_table` in an order that does not reveal the patients."""
    X, y, patient_ids = make_visit_table()
    order = np.random.default_rng(0).permutation(len(y))
    return X.iloc[order].reset_index(drop=True), y[order].reset_index(drop=True), patient_ids[order]


def make_price_table(row_count, seed=0):
    """Return `X` and a linear target with errors of standard deviation 10."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(0, 10, (row_count, 3)), columns=["size", "age", "noise"])
    prices = 200 + 9 * X["size"] - 4 * X.age + rng.normal(0, 10, row_count)
    return X, pd.Series(prices, name="price")


def simulate_loans(model, row_count, seed=0, shift=0.0, stretch=1.0):
    """Return `X`, and targets whose true score is `shift` + `stretch` × that of `model`."""
    rng = np.random.default_rng(seed + 1000)
    X, rules = make_loan_rows(row_count, seed), model.rules
    scores = rules.engine.compute_scores(encode_table(model.schema, X))
    outputs = rules.task.link.apply_inverse(shift + stretch * scores)
    if rules.classes:
        return X, np.array(rules.classes, object)[rng.multinomial(1, outputs).argmax(axis=1)]
    means = outputs[:, 0]
    return X, rng.poisson(means) if rules.link == "log" else rng.normal(means, 900)
