import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from softrules.data import in_memory
from softrules.data.in_memory import InMemoryDataset
from softrules.data.sampling import sample_distinct_rows
from softrules.tasks.regression.target import RegressionTarget
from tests.datasets import build_training_dataset

ROW_COUNT = 60_000
RNG = np.random.default_rng(0)


def compute_mean_and_fractions(batch):
    fractions = np.bincount(batch.y, batch.weight) / batch.weight.sum()
    return np.average(batch.X[:, 0], weights=batch.weight), fractions


TABLES = {
    "distinct": RNG.random(ROW_COUNT),
    "few patterns": RNG.choice([0, 0.5, 1], ROW_COUNT, p=[0.7, 0.2, 0.1]),
    "one common row": np.where(RNG.random(ROW_COUNT) < 0.5, 1, RNG.random(ROW_COUNT)),
    "skewed repeats": 1 / RNG.zipf(1.2, ROW_COUNT),
    "all repeated": np.tile(RNG.random(ROW_COUNT // 6), 6),
}


@pytest.mark.parametrize("name", TABLES)
def test_sample_is_unbiased_and_includes_every_class(name):
    labels = np.where(np.arange(ROW_COUNT) == 77, 2, np.arange(ROW_COUNT) % 4 == 0)
    dataset = build_training_dataset(TABLES[name][:, None], labels)
    sample = dataset.sample_rows(2000)
    (mean, fractions), (expected_mean, expected_fractions) = map(
        compute_mean_and_fractions, (sample, dataset.batch)
    )
    assert mean == pytest.approx(expected_mean, abs=0.02)
    assert_allclose(fractions, expected_fractions)
    assert sample.weight.sum() == pytest.approx(2000)
    assert 1900 < len(sample.y) < 4000 and sample.weight.max() < 4


@pytest.mark.parametrize("name", TABLES)
def test_sample_is_independent_of_row_order_and_batch_size(name, monkeypatch):
    X, y, order = TABLES[name][:, None], np.arange(ROW_COUNT) % 3, RNG.permutation(ROW_COUNT)
    expected = build_training_dataset(X, y).sample_rows(2000)
    monkeypatch.setattr(in_memory, "BATCH_ROWS", 777)
    sample = build_training_dataset(X[order], y[order]).sample_rows(2000)
    assert_array_equal(sample.X, expected.X)
    assert_allclose(sample.weight, expected.weight)


def build_regression_dataset(X, y):
    dataset = build_training_dataset(X, np.arange(len(y)) % 2)
    return InMemoryDataset(
        dataset.schema, RegressionTarget("y").fit_range(y), dataclasses.replace(dataset.batch, y=y)
    )


@pytest.mark.parametrize("name", ["distinct", "few patterns"])
def test_regression_sample_is_unbiased_unit_invariant_and_includes_outlier(name):
    X, y = TABLES[name][:, None], RNG.lognormal(0, 1, ROW_COUNT).round(2)
    y[77] = 500
    sample = build_regression_dataset(X, y).sample_rows(2000)
    assert np.average(sample.y, weights=sample.weight) == pytest.approx(y.mean(), rel=0.06)
    assert sample.y.max() == pytest.approx(500)
    rescaled = build_regression_dataset(X, 1.8 * y + 32).sample_rows(2000)
    assert_array_equal(rescaled.X, sample.X)
    assert_allclose(rescaled.y, 1.8 * sample.y + 32)


def test_rows_that_differ_only_in_offset_are_distinct():
    indices = np.arange(600)
    dataset = build_training_dataset(indices[:, None] % 2, indices % 2, offset=indices % 3)
    batch = sample_distinct_rows(dataset, np.array([50, 50])).batch
    expected = [(label, offset) for label in range(2) for offset in range(3)]
    assert sorted(zip(batch.y, batch.offset, strict=True)) == expected
    assert batch.weight.tolist() == [100] * 6


def test_sample_keeps_each_offset_with_its_row():
    x = TABLES["skewed repeats"]
    dataset = build_training_dataset(x[:, None], np.arange(ROW_COUNT) % 2, offset=-x)
    sample = dataset.sample_rows(2000)
    assert_array_equal(sample.offset, -sample.X[:, 0])


class TwoColumnTarget(RegressionTarget):
    def compute_hash_keys(self, y):
        return y.astype(np.intp)

    def assign_strata(self, y):
        return y[:, 0].astype(np.intp)


def test_sample_merges_duplicates_of_two_column_target():
    indices = np.arange(600)
    dataset = build_training_dataset(indices[:, None] % 2, indices % 2)
    batch = dataclasses.replace(dataset.batch, y=np.c_[indices % 2, indices % 3].astype(float))
    dataset = InMemoryDataset(dataset.schema, TwoColumnTarget("y"), batch)
    sample = sample_distinct_rows(dataset, np.full(dataset.target.n_strata, 50))
    assert sorted(sample.batch.y.tolist()) == [[i, j] for i in range(2) for j in range(3)]
    assert_array_equal(sample.batch.X[:, 0], sample.batch.y[:, 0])
    assert sample.copy_counts.tolist() == [100] * 6
