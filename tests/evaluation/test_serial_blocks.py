import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from softrules import FuzzyRuleClassifier, FuzzyRuleRegressor, compare
from softrules.evaluation import serial_blocks, splits
from softrules.metrics.serial_correlation import find_serial_blocks
from tests.datasets import build_training_dataset

pytestmark = pytest.mark.filterwarnings("ignore::softrules._utils.errors.QualityWarning")


def make_sensor_table(row_count=2000, seed=0):
    """Return slowly drifting features, and an unrelated drifting signal."""
    series = lfilter([1], [1, -0.99], np.random.default_rng(seed).normal(size=(5, row_count)))
    return pd.DataFrame(series[:4].T).add_prefix("sensor"), pd.Series(series[4], name="y")


@pytest.mark.parametrize("has_timestamp", [False, True])
def test_unrelated_drifts_validate_at_chance_and_give_small_model(has_timestamp):
    X, signal = make_sensor_table()
    y = signal > signal.median()
    if has_timestamp:  # The timestamp restores the order of shuffled rows.
        X = X.assign(time=pd.date_range("2024", periods=len(X), freq="h"))
        X = X.sample(frac=1, random_state=0)
        y = y[X.index]
    model = FuzzyRuleClassifier().fit(X, y)
    result = model.validate(X, y)
    assert "contiguous blocks" in result.measured_on
    assert result.roc_auc.low < 0.5 < result.roc_auc.high
    assert len(model.rules_) <= 3


@pytest.mark.parametrize("dtype", [int, str])
def test_discrete_drifts_validate_at_chance(dtype):
    X, signal = make_sensor_table()
    X, y = (X // 5).astype(int), signal > signal.median()
    X = X if dtype is int else "level " + X.astype(str)
    result = FuzzyRuleClassifier().fit(X, y).validate(X, y)
    assert "contiguous blocks" in result.measured_on
    assert result.roc_auc.low < 0.5


def test_replicated_factorial_design_has_no_blocks():
    X = np.tile(np.indices((4, 5, 6)).reshape(3, -1).T.repeat(3, axis=0), (4, 1)).astype(float)
    y = X @ [3, 2, 1] + np.random.default_rng(0).normal(size=len(X))
    assert find_serial_blocks(X, y[:, None], ["number"] * 3) is None


def test_study_splits_serial_rows_in_blocks():
    X, signal = make_sensor_table()
    with pytest.warns(UserWarning, match="serially correlated"):
        study = compare((X, signal), ["rules"], repeats=2, n_jobs=1)
    assert study.to_frame()["test_r2"].item() < 0.2


def test_true_effect_survives_blocks():
    X, noise = make_sensor_table()
    y = X.sensor0 + 0.3 * noise
    result = FuzzyRuleRegressor().fit(X, y).validate(X, y)
    assert "contiguous blocks" in result.measured_on
    assert result.r2.value > 0.75


def test_evaluation_intervals_widen_for_serial_rows():
    X, noise = make_sensor_table()
    y, order = X.sensor0 + noise, np.random.default_rng(0).permutation(len(X))
    model = FuzzyRuleRegressor().fit(X, y)
    serial, shuffled = (model.evaluate(X.iloc[i], y.iloc[i]).mae for i in (slice(None), order))
    assert serial.value == pytest.approx(shuffled.value)
    assert serial.high - serial.low > 3 * (shuffled.high - shuffled.low)


@pytest.mark.parametrize("has_classes", [False, True])
@pytest.mark.parametrize("keys", ["y", "a", "site", "site a", "y a", "site y", "hidden"])
def test_sorted_table_has_no_blocks(keys, has_classes):
    rng = np.random.default_rng(0)
    a, site, hidden = rng.normal(size=1500), rng.integers(12, size=1500), rng.normal(size=1500)
    b = a + site % 3 + hidden + 0.2 * rng.normal(size=1500)
    y = np.sin(2 * a) + b + 0.3 * rng.normal(size=1500)
    table = pd.DataFrame({"a": a, "a2": a**2, "site": site, "b": b, "hidden": hidden})
    table = table.assign(y=y > 1 if has_classes else y).sort_values(keys.split())
    X, y = table[["a", "a2", "site", "b"]].to_numpy(), table.y.to_numpy()
    outputs = np.eye(2)[y.astype(int)] if has_classes else y[:, None]
    assert find_serial_blocks(X, outputs, ["number", "number", "category", "number"]) is None


def test_adjacent_copies_are_not_serial_correlation():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 3)).repeat(9, axis=0), rng.integers(2, size=200).repeat(9)
    dataset = build_training_dataset(X, y)
    assert serial_blocks.assign_serial_blocks(dataset) is dataset


@pytest.mark.parametrize("is_sampled", [False, True])
@pytest.mark.parametrize("source", ["file", "dask"])
def test_streamed_rows_get_blocks(source, is_sampled, tmp_path, monkeypatch):
    if is_sampled:
        monkeypatch.setattr(serial_blocks, "MAX_SAMPLE_ROWS", 1000)
        monkeypatch.setattr(splits, "MAX_SAMPLE_ROWS", 1000)
    X, signal = make_sensor_table()
    table = X.assign(y=signal > signal.median())
    if source == "dask":
        table = pytest.importorskip("dask.dataframe").from_pandas(table, npartitions=1)
    else:
        table.to_csv(table := tmp_path / "sensors.csv", index=False)
    model = FuzzyRuleClassifier().fit(table, "y")
    result = model.validate(table, "y")
    assert "contiguous blocks" in result.measured_on
    assert result.roc_auc.low < 0.5 and len(model.rules_) <= 3


@pytest.mark.parametrize(("name", "is_ordered"), [("day", True), ("birth_date", False)])
def test_date_predictor_is_validated_on_later_rows(name, is_ordered):
    rng = np.random.default_rng(0)
    days = rng.permutation(600)
    X = pd.DataFrame({name: pd.Timestamp("2020") + pd.to_timedelta(days, "D")})
    X.loc[:9, name], y = pd.NaT, 100 + days / 2 + rng.normal(size=600)
    y[:10] = y.mean()
    model = FuzzyRuleRegressor().fit(X, y)
    result = model.validate(X, y)
    assert result.measured_on.startswith("later rows by 'day'") == is_ordered
    # The line is flat beyond the last training date, so errors grow over each period.
    low, high = model.predict_interval(X[10:11])[0]
    assert (high - low > 30) == is_ordered
