"""Synthetic tables of several shapes. The target depends on a few of the columns, plus noise."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class Shape(NamedTuple):
    """The dimensions of a synthetic table. `n_classes` is 0 for regression."""

    n_rows: int
    n_numeric: int
    n_categorical: int
    n_levels: int = 5
    n_classes: int = 2


SHAPES = {
    "small": Shape(300, 8, 7),
    "wide": Shape(500, 10_000, 0),
    "many-class": Shape(20_000, 10, 0, n_classes=100),
    "text-heavy": Shape(30_000, 2, 20, n_levels=400),
    "large": Shape(500_000, 8, 7),
    "small-amounts": Shape(300, 8, 7, n_classes=0),
    "large-amounts": Shape(500_000, 8, 7, n_classes=0),
}


def describe_shape(name):
    shape = SHAPES[name]
    target = f"{shape.n_classes} classes" if shape.n_classes else "an amount"
    return f"{name}: {shape.n_rows:,} × {shape.n_numeric + shape.n_categorical:,}, {target}"


def generate_table(shape):
    """Return `(X, y)` for `shape`. Text columns are pandas categoricals, as LightGBM requires."""
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(shape.n_rows, shape.n_numeric))
    codes = (shape.n_levels * rng.random((shape.n_rows, shape.n_categorical)) ** 2).astype(int)
    effects = rng.normal(size=shape.n_levels)[codes[:, :3]]
    predictors = np.column_stack([numbers[:, :6], numbers[:, 0] * (numbers[:, 1] > 0), effects])
    scores = predictors @ rng.normal(size=(predictors.shape[1], shape.n_classes or 1))
    scores += rng.gumbel(size=scores.shape)
    levels = [f"Branch office {level}" for level in range(shape.n_levels)]
    columns = {f"number_{i}": (50 + 20 * x).round(2) for i, x in enumerate(numbers.T)}
    columns |= {f"text_{i}": pd.Categorical.from_codes(x, levels) for i, x in enumerate(codes.T)}
    if shape.n_classes:
        y = pd.Series(scores.argmax(axis=1), name="class").map("kind {}".format)
    else:
        y = pd.Series((1000 + 100 * scores[:, 0]).round(2), name="amount")
    return pd.DataFrame(columns), y
