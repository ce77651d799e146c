"""Synthetic tables."""

import numpy as np
import pandas as pd


def make_mixed_table(n_rows, n_classes=2, seed=0):
    """Return numbers on different scales, a category and missing values, with noisy labels."""
    rng = np.random.default_rng(seed)
    a, b, c, d = rng.random((4, n_rows))
    plan = rng.choice(["annual", "monthly", "trial"], n_rows)
    signal = np.sin(4 * a) + 2 * b * c + (plan == "trial") + rng.normal(0, 0.3, n_rows)
    labels = np.digitize(signal, np.linspace(0, 2.5, n_classes + 1)[1:-1])
    X = pd.DataFrame(
        {"age": 18 + 70 * a, "pay": 1e5 * b, "dose": c / 1e3, "noise": d, "plan": plan}
    )
    X = X.mask((rng.random(X.shape) < 0.05) & X.columns.isin(["pay", "plan"]))
    return X, np.array(list("abcdef"))[labels]


def make_regression_table(n_rows, seed=0):
    """Return the features of `make_mixed_table`, and a positive number with an R² of about 0.9."""
    X, _ = make_mixed_table(n_rows, seed=seed)
    noise = np.random.default_rng([1, seed]).normal(0, 0.2, n_rows)
    signal = np.sin(X["age"] / 18) + 1e3 * X["dose"] + (X["plan"] == "trial")
    return X, 5000 + 1000 * (signal + noise).to_numpy(float)
