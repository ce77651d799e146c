from dataclasses import astuple, replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from softrules.data.dataset import Batch, concatenate_batches, hash_rows, hash_target_rows
from softrules.tasks.regression.parser import RegressionParser
from tests.datasets import build_training_dataset

BATCH = Batch(np.array([[0.5, np.nan], [-0.0, 2.0], [-0.0, 2.0]]), np.array([1, 0, 0]), np.ones(3))


def test_hashes_without_offset_are_those_that_saved_models_record():
    assert hash_rows(BATCH).tolist() == [
        0.6473047039220441,
        0.000698894286069951,
        0.000698894286069951,
    ]


@pytest.mark.parametrize(
    "fields", [{"offset": np.array([0.0, 1.0, 2.0])}, {"y": np.array([[1, 0], [0, 1], [0, 2]])}]
)
def test_offset_and_second_target_column_change_the_hash(fields):
    batch = replace(BATCH, **fields)
    assert len(set(hash_rows(batch))) == 3
    assert_array_equal(hash_rows(batch.take_rows([2, 0])), hash_rows(batch)[[2, 0]])


@pytest.mark.parametrize("offset", [None, np.array([0.1, 0.2, 0.3])])
def test_concatenation_restores_split_batch(offset):
    batch = replace(BATCH, y=np.arange(6).reshape(3, 2), offset=offset)
    restored = concatenate_batches([batch.take_rows([0]), batch.take_rows([1, 2])])
    for actual, expected in zip(astuple(restored), astuple(batch), strict=True):
        assert_array_equal(actual, expected)


def test_distinct_regression_rows_get_distinct_hashes():
    x, y = np.mgrid[:5, :15].reshape(2, -1).astype(float)
    dataset = build_training_dataset(x[:, None], y, None, parser=RegressionParser("squared_error"))
    assert len(set(hash_target_rows(dataset.target, dataset.batch))) == 75
