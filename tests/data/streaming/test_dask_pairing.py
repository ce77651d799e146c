"""After a shuffle, Dask orders rows differently in each run, so X and y must share one run."""

import itertools

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from softrules import FuzzyRuleClassifier, InputError
from softrules.baselines import C45Classifier
from softrules.data.loader import compute_together
from softrules.io.sources.cluster import build_delayed_partitions

pytestmark = pytest.mark.filterwarnings("ignore::softrules.LeakWarning")

ROW_COUNT = 600
KEYS = np.random.default_rng(0).permutation(ROW_COUNT)
FRAME = pd.DataFrame({"key": KEYS, "x": KEYS / 7, "y": KEYS >= 300, "weight": 1 + KEYS % 3})


def merge_frames():
    left = dd.from_pandas(FRAME[["key", "x"]], npartitions=4)
    right = dd.from_pandas(FRAME.drop(columns="x").sort_values("key"), npartitions=3)
    return left.merge(right, on="key", broadcast=False)


def reorder_each_run():
    """Return `FRAME` with each partition in another order on every computation."""
    seeds = itertools.count()

    def reorder_rows(partition):
        return partition.sample(frac=1, random_state=next(seeds), ignore_index=True)

    return dd.from_pandas(FRAME, npartitions=2).map_partitions(reorder_rows, meta=FRAME[:0])


@pytest.mark.parametrize(
    "transform",
    [
        lambda frame: frame,
        lambda frame: frame[frame.weight > 0].repartition(npartitions=7),
        lambda frame: frame.shuffle("weight", ignore_index=True),
        lambda frame: frame.assign(copy=frame.weight).set_index("copy"),
    ],
    ids=["merge", "repartition", "shuffle", "set_index"],
)
def test_partitions_computed_one_at_a_time_hold_each_row_once_with_its_values(transform):
    frame = transform(merge_frames())
    arguments = {"y": frame.y, "sample_weight": frame.weight, "groups": frame.key}
    partitions, names = build_delayed_partitions(frame[["x"]], arguments, is_sequential=True)
    rows = pd.concat(partition.compute().to_frame() for partition in partitions)
    actual = rows[["x", *names.values()]].sort_values("x").to_numpy()
    assert (actual == FRAME[["x", "y", "weight", "key"]].sort_values("x").to_numpy()).all()


@pytest.fixture(scope="module")
def fitted_model():
    return FuzzyRuleClassifier().fit(FRAME[["x"]], FRAME.y, FRAME.weight)


def test_fit_after_merge_equals_fit_in_memory(fitted_model):
    frame = merge_frames()
    fitted = FuzzyRuleClassifier().fit(frame[["x"]], frame.y, frame.weight)
    assert fitted.model_.audit.data_hash == fitted_model.model_.audit.data_hash
    assert fitted.score(frame[["x"]], frame.y, frame.weight) > 0.95


@pytest.mark.parametrize(
    "measure",
    [
        lambda fitted_model, X, y, weight: fitted_model.score(X, y, weight),
        lambda fitted_model, X, y, weight: fitted_model.refit(X, y, weight).predict_proba(FRAME),
        lambda fitted_model, X, y, weight: fitted_model.shrink(1, X, y, weight).predict_proba(
            FRAME
        ),
        lambda fitted_model, X, y, _: fitted_model.rule_statistics(X, y).select_dtypes("number"),
        lambda _, X, y, weight: C45Classifier().fit(X, y, weight).score(X, y, weight),
    ],
    ids=["score", "refit", "shrink", "rule_statistics", "baseline"],
)
def test_method_on_reordered_rows_equals_method_in_memory(fitted_model, measure):
    frame = reorder_each_run()
    expected = measure(fitted_model, FRAME[["x"]], FRAME.y, FRAME.weight)
    assert_allclose(measure(fitted_model, frame[["x"]], frame.y, frame.weight), expected, atol=1e-3)


def slice_one_array(frame):
    array = frame[["x", "y", "weight"]].astype(float).to_dask_array(lengths=True)
    return array[:, :1], array[:, 1], array[:, 2]


@pytest.mark.parametrize("make_frame", [merge_frames, reorder_each_run])
def test_dask_arrays_stay_paired(make_frame):
    X, y, weight = slice_one_array(make_frame())
    fitted = FuzzyRuleClassifier().fit(X, y, weight)
    assert fitted.score(X, y, weight) > 0.95
    assert fitted.evaluate(X, y, weight).accuracy.value > 0.95


def test_arrays_from_separate_shuffles_raise():
    frame = merge_frames()
    for X, y in [(frame[["x"]].values, frame.y.values), (frame[["x"]].compute(), frame.y)]:
        with pytest.raises(InputError, match="separate runs"):
            FuzzyRuleClassifier().fit(X, y)
    frame = frame.persist()
    assert (
        FuzzyRuleClassifier()
        .fit(frame[["x"]].values, frame.y.values)
        .score(FRAME[["x"]].values, FRAME.y)
        > 0.95
    )


def test_series_with_other_rows_raises():
    frame = dd.from_pandas(FRAME, npartitions=2)
    with pytest.raises(InputError, match="different rows"):
        compute_together(frame[["x"]], frame.y[frame.x > 5])
