import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from softrules import FuzzyRuleClassifier
from tests.learners.test_row_counts import ROW_COUNT, assert_counts_match, make_table


@pytest.mark.parametrize("source", ["file", "dask"])
def test_counts_and_declared_order_cover_all_batches(small_batches, tmp_path, source):
    (X, y), order = make_table(), ["c", "Ann", "a", "b"]
    weights = np.resize([0.5, 2, 1.25], ROW_COUNT)
    table = X.assign(plan=pd.Categorical(X.plan, order, ordered=True), y=y, weight=weights)
    table.to_parquet(path := tmp_path / "table.parquet")
    rows = path if source == "file" else dd.from_pandas(table, npartitions=4)
    model = FuzzyRuleClassifier().fit(rows, "y", "weight")
    assert_counts_match(model, X, weights)
    assert model.model_.schema.columns[1].order == tuple(order)
