import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_iris

from softrules import FuzzyRuleClassifier, FuzzyRuleRegressor, InputError, load
from softrules._utils.errors import LeakWarning
from softrules.data import in_memory
from softrules.evaluation.audit import compute_data_hash, find_leaking_columns
from tests.datasets import build_training_dataset
from tests.evaluation.tables import make_price_table, make_risk_table

X, y, _ = make_risk_table(1000)
IS_ILL = (y == "ill").to_numpy()
RNG = np.random.default_rng(0)


def test_data_hash_depends_on_content_but_not_on_order_or_batch_size(monkeypatch):
    data_hash = compute_data_hash(build_training_dataset(X, y))
    monkeypatch.setattr(in_memory, "BATCH_ROWS", 7)
    assert compute_data_hash(build_training_dataset(X[::-1], y[::-1])) == data_hash
    perturbed = X.copy()
    perturbed.iloc[5, 1] += 1e-9
    others = [(perturbed, y), (X, y[::-1]), (X[1:], y[1:]), (X.add_prefix("a"), y)]
    assert data_hash not in {compute_data_hash(build_training_dataset(*other)) for other in others}


@pytest.mark.parametrize(
    "column",
    [
        y,
        IS_ILL ^ (np.arange(1000) % 200 == 0),
        IS_ILL * RNG.uniform(10, 500, 1000),
        np.where(IS_ILL, RNG.random(1000), np.nan),
        np.where(IS_ILL, RNG.choice(list("aceg"), 1000), RNG.choice(list("bdfh"), 1000)),
    ],
    ids=["copy", "noisy copy", "numeric", "present if ill", "codes"],
)
def test_leaking_column_is_reported_for_classification(column):
    with pytest.warns(LeakWarning, match="'bill' alone"):
        audit = FuzzyRuleClassifier(random_state=3).fit(X.assign(bill=column), y).model_.audit
    assert (audit.leaks, audit.rows, audit.columns, audit.seed) == (("bill",), 1000, 4, 3)


def test_strong_features_rare_classes_and_sorted_rows_are_not_leaks():
    is_rare = np.arange(1000) < 20
    for table, labels in [
        load_iris(return_X_y=True),
        load_breast_cancer(return_X_y=True),
        (X.assign(flag=np.arange(1000) == 999), is_rare),
    ]:
        assert find_leaking_columns(build_training_dataset(table, labels)) == ()


def test_training_rows_with_infinity_are_not_treated_as_held_out():
    X = np.random.default_rng(0).normal(size=(100, 2))
    X[3, 0], y = np.inf, X.sum(axis=1) > 0
    model = FuzzyRuleClassifier(3).fit(X, y)
    assert "training rows" in model.evaluate(X, y).measured_on
    with pytest.raises(InputError, match="not held out"):
        model.report(X, y, held_out=True)


@pytest.mark.parametrize(
    "transform", [lambda y: y * 1.2, lambda y: -np.log(y), lambda y: y.round()]
)
def test_leaking_column_is_reported_for_regression(transform):
    table, prices = make_price_table(300)
    with pytest.warns(LeakWarning, match="'tax' alone"):
        model = FuzzyRuleRegressor().fit(table.assign(tax=transform(prices)), prices)
    assert model.model_.audit.leaks == ("tax",)


def test_strong_regression_feature_is_not_leak():
    table, prices = make_price_table(300)
    noisy_prices = prices + RNG.normal(0, 0.2 * prices.std(), 300)
    assert (
        FuzzyRuleRegressor().fit(table.assign(estimate=noisy_prices), prices).model_.audit.leaks
        == ()
    )


def test_record_and_report_keep_training_and_later_tables(tmp_path):
    later = [make_risk_table(count, seed=count)[:2] for count in (150, 320)]
    model = FuzzyRuleClassifier().fit(X, y)
    model.recalibrate(*later[0]).refit(*later[1]).save(tmp_path / "model.json")
    edited = load(tmp_path / "model.json")
    audit, html = edited.model_.audit, edited.report()
    hashes = [compute_data_hash(build_training_dataset(*table)) for table in [(X, y), *later]]
    records = [(record.rows, record.data_hash) for record in (audit, *audit.refits)]
    assert records == list(zip([1000, 150, 320], hashes, strict=True))
    assert f"<div>{hashes[0]}</div>" in html and "<dt>Training rows</dt><dd>1,000</dd>" in html
    assert all(f"{rows} rows, with the data hash {text}" in html for rows, text in records[1:])


def test_date_leaks_only_if_it_has_missing_values():
    days, is_late = pd.Series(pd.date_range("2020-01-01", periods=200)), np.arange(200) >= 150
    table = pd.DataFrame({"visit": days, "died_on": days.where(is_late)})
    assert find_leaking_columns(build_training_dataset(table, is_late)) == ("died_on",)
