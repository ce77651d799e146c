"""A small table with every column type, and comparable summaries of training datasets."""

import numpy as np
import pandas as pd

from softrules.data.training_table import read_training_file
from softrules.schema.options import ReadOptions
from tests.datasets import build_training_dataset


def make_customers(rows=40):
    rng = np.random.default_rng(0)
    days = pd.to_timedelta(rng.integers(0, 900, rows), "D")
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 90, rows),
            "income": rng.uniform(500, 90_000, rows).round(2),
            "rate": rng.uniform(-8, 22, rows).round(1),
            "joined": pd.Timestamp("2021-01-01") + days,
            "city": rng.choice(["Zürich", "New York", "São Paulo"], rows),
            "zip": rng.choice(["01234", "10115", "00501"], rows),
            "churn": rng.choice(["yes", "no"], rows),
        }
    )
    frame.loc[[3, 9], "rate"] = np.nan
    return frame


def summarize_dataset(dataset):
    """Return the columns, encoded values and labels of `dataset` as comparable lists."""
    columns = [(c.name, c.kind, c.categories) for c in dataset.schema.columns]
    values = np.nan_to_num(dataset.batch.X, nan=-123.0).tolist()
    return columns, values, dataset.target.labels[dataset.batch.y].tolist()


def summarize_frame(frame):
    return summarize_dataset(build_training_dataset(frame.iloc[:, :-1], frame.iloc[:, -1]))


def summarize_file(path, **options):
    file = read_training_file(path, ReadOptions(**options))
    return summarize_dataset(build_training_dataset(file.X, file.y))


def make_customers_with_signal(rows):
    """Return `rows` customers whose label depends on age and city."""
    frame, noise = make_customers(rows), np.random.default_rng(1).normal(0, 8, rows)
    risk = frame.age + 15 * (frame.city == "Zürich") + noise
    return frame.assign(churn=np.where(risk > 60, "yes", "no"))
