from itertools import combinations, product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from msgspec.structs import replace

from softrules import FuzzyRuleClassifier, InputError, read_table
from softrules.model.structure import Line, Variable
from softrules.schema.columns import Column
from softrules.tasks.decision import DecisionRule
from tests.explain.cases import CASES, get_case
from tests.models import (
    SHAPES,
    build_estimator,
    build_model,
    make_claims_model,
    make_credit_model,
    make_grade_model,
    make_loan_rows,
    make_price_model,
)

pytestmark = pytest.mark.filterwarnings("ignore::softrules.DriftWarning")

# The values at which the credit model's points have their extrema.
BREAKPOINTS = {
    "Seniority": [0, 2, 3, 4, 8, 12, 15, 40],
    "Records": ["no", "yes"],
    "Income": [10, 40, 60, 110, 300],
    "Job": ["fixed", "freelance", "others, or none", "partime"],
    "Amount": [1200, 2000],
    "Children": [0, 1, 2, 3],
    "Opened": pd.to_datetime(["2020-01-01", "2023-01-01"]),
}


def mark_changed_cells(rows, changed):
    return (changed != rows) & changed.notna()


def with_decision(model, **decision):
    return build_estimator(replace(model, decision=DecisionRule(**decision)))


def build_single_line_estimator(column, knots, points, codes=()):
    variable = Variable(column.name, column.kind, SHAPES, (column.low, 50.0, column.high))
    line = Line(1, 0, knots, tuple((p,) for p in points), codes=codes)
    rules = replace(make_credit_model().rules, variables=(variable,), base=(0.0,), lines=(line,))
    rules = replace(rules, layers=(replace(rules.layers[0], rules=()),))
    return build_estimator(build_model(rules, (column,)))


@pytest.mark.parametrize("name", CASES)
def test_every_counterfactual_alters_prediction(name):
    model, rows = get_case(name)
    rows = rows[:12]
    target_value = None if model.rules_.classes else float(np.median(model.predict(rows)))
    changed = model.counterfactuals(rows, to=target_value, max_columns=3)
    assert changed.index.equals(rows.index) and changed.columns.equals(rows.columns)
    is_solved = changed.notna().any(axis=1)
    assert is_solved.any() or name in ("no rules", "hostile") or not model.rules_.used_indices
    if is_solved.any():
        before, after = model.predict(rows[is_solved]), model.predict(changed[is_solved])
        is_reached = (
            after != before
            if target_value is None
            else (after - target_value) * (target_value - before) >= 0
        )
        assert is_reached.all()


@pytest.mark.parametrize("threshold", [0.04, 0.93])
def test_counterfactual_changes_minimum_number_of_columns(threshold):
    model = with_decision(make_credit_model(), threshold=threshold, positive=0)
    rows = make_loan_rows(12, 3)
    counts = mark_changed_cells(rows, model.counterfactuals(rows)).sum(axis=1)
    assert counts.min() >= 1 and counts.max() >= 3
    for index, count in counts[counts > 1].items():
        row = rows.loc[index].to_dict()
        trials = [
            row | dict(zip(names, values, strict=True))
            for names in combinations(BREAKPOINTS, count - 1)
            for values in product(*(BREAKPOINTS[name] for name in names))
        ]
        assert len(set(model.predict(pd.DataFrame([row, *trials])))) == 1


def test_no_change_can_be_shortened_by_one_step():
    model, rows = with_decision(make_credit_model(), threshold=0.12, positive=0), make_loan_rows(60)
    rows = rows.dropna().query("Seniority <= 40")
    changed, checked_count = model.counterfactuals(rows), 0
    for name, step in {"Seniority": 1, "Income": 10, "Children": 1}.items():
        change = changed[name] - rows[name]
        nearer = changed[change.abs() > step].copy()
        nearer[name] -= step * np.sign(change)
        if len(nearer):
            checked_count += len(nearer)
            assert (model.predict(nearer) == model.predict(rows.loc[nearer.index])).all()
    assert checked_count >= 10


def test_new_values_are_round_in_range_and_satisfy_constraints():
    model, rows = build_estimator(make_credit_model()), make_loan_rows()
    changed = model.counterfactuals(
        rows, ["Records", "Region"], increase_only="Seniority", decrease_only=["Amount", "Income"]
    )
    is_new = mark_changed_cells(rows, changed)
    assert not is_new[["Records", "Region"]].any(axis=None)
    new, old = changed[is_new], rows[is_new]
    assert new["Seniority"].count()
    assert (new["Seniority"] > old["Seniority"]).sum() == is_new["Seniority"].sum()
    assert new["Income"].count() and (new["Income"] < old["Income"]).sum() == is_new["Income"].sum()
    assert new["Seniority"].dropna().isin(range(41)).all()
    assert new["Income"].dropna().isin(range(10, 901, 10)).all()
    assert (new["Opened"].dropna().dt.day == 1).all()


def test_row_without_counterfactual_is_empty():
    model = build_estimator(make_credit_model())
    rows = make_loan_rows(30).assign(key=2**60 + np.arange(30))
    changed = model.counterfactuals(
        rows, fixed=[name for name in BREAKPOINTS if name != "Children"]
    )
    is_empty = changed.isna().all(axis=1)
    assert 0 < is_empty.sum() < len(rows)
    assert changed["key"][~is_empty].tolist() == rows["key"][~is_empty].tolist()
    assert model.counterfactuals(rows, fixed=BREAKPOINTS).isna().all(axis=None)
    assert model.counterfactuals(rows[:0]).shape == (0, 9)


def test_to_selects_class_or_regression_value():
    grades, rows = build_estimator(make_grade_model()), make_loan_rows(40).dropna()
    changed = grades.counterfactuals(rows, to="C")
    assert (grades.predict(changed) == "C").all()
    assert (mark_changed_cells(rows, changed).any(axis=1) == (grades.predict(rows) != "C")).all()
    for make_model, target_value in ((make_price_model, 16_000), (make_claims_model, 1.0)):
        model = build_estimator(make_model())
        before, after = (
            model.predict(rows),
            model.predict(model.counterfactuals(rows, to=target_value)),
        )
        assert ((after - target_value) * (target_value - before) >= 0).all() and (
            before != after
        ).all()


def test_special_codes_and_missing_codes_are_never_proposed():
    column = Column("age", "number", low=-9.0, high=999.0, missing_codes=("51",))
    model = build_single_line_estimator(
        column, (-9.0, 20.0, 80.0, 999.0), (-3, 1, -1, 3), codes=(-9.0, 999.0)
    )
    changed = model.counterfactuals(pd.DataFrame({"age": [21, 79, 999]}))
    assert changed["age"].tolist() == [52, 49, 52] and changed["age"].dtype.kind == "i"


def test_skewed_feature_has_small_steps_in_dense_region():
    income = np.exp(np.random.default_rng(0).normal(10, 1.5, 1500)).round(2)
    X = pd.DataFrame({"income": income})
    model = FuzzyRuleClassifier().fit(X, income < 20_000 * np.exp(np.sin(np.arange(1500)) / 2))
    [new_income] = model.counterfactuals(pd.DataFrame({"income": [5000.5]}))["income"]
    assert new_income % 1000 == 0
    assert model.predict([[new_income - 1000]])[0] != model.predict([[new_income]])[0]


@pytest.mark.parametrize(
    "cells",
    [
        pd.Series([True, False]),
        pd.Series([1, 0]),
        pd.Series([1, 0], dtype="Int8"),
        pd.Series([7, 5], dtype="category"),
        pd.Series(["b", "a"], dtype="category"),
        pd.Series(["b", "a"], dtype="string"),
        pd.Series(pd.to_timedelta([9, 3], unit="D")),
        pd.Series(pd.to_datetime(["2024-01-03", "2024-01-01"]).tz_localize("Asia/Tokyo")),
    ],
    ids=lambda cells: str(cells.dtype),
)
@pytest.mark.filterwarnings("ignore:.* alone predicts")
def test_changed_column_keeps_dtype(cells):
    X = pd.DataFrame({"x": pd.concat([cells] * 30, ignore_index=True)})
    model = FuzzyRuleClassifier().fit(X, [1, 0] * 30)
    changed = model.counterfactuals(X[:2])
    assert changed["x"].dtype == cells.dtype and model.predict(changed).tolist() == [0, 1]


def test_duplicate_index_and_file_number_format_are_preserved(tmp_path):
    lines = [f"{k / 4:.2f}%;{k % 7 + 10}.03.2024;{int(k > 40)}" for k in range(80)]
    text = "\n".join(["rate;day;y", *(line.replace(".", ",", 1) for line in lines)])
    (tmp_path / "rates.csv").write_text(text)
    X = read_table(tmp_path / "rates.csv")
    model = FuzzyRuleClassifier(max_conditions=1).fit(X, X.pop("y") ^ (np.arange(80) % 9 == 0))
    rows = X.iloc[[3, 3, 70]]
    changed = model.counterfactuals(rows)
    assert changed.index.tolist() == [3, 3, 70] and model.predict(changed).tolist() == [1, 1, 0]


def test_result_is_independent_of_table_type():
    model, rows = build_estimator(make_credit_model()), make_loan_rows(8).dropna()
    expected = model.counterfactuals(rows)["Income"].tolist()
    for table in (pl.from_pandas(rows), rows.to_dict("records"), rows.astype(str), rows.to_numpy()):
        assert model.counterfactuals(table).iloc[:, 2].astype(float).tolist() == expected


@pytest.mark.parametrize(
    ("make_model", "options", "message"),
    [
        (make_credit_model, {"fixed": ["Salary"]}, "no feature 'Salary'"),
        (make_credit_model, {"increase_only": ["Job"]}, "no direction"),
        (make_credit_model, {"increase_only": "Income", "decrease_only": "Income"}, "in both"),
        (make_credit_model, {"to": "ugly"}, "ugly"),
        (make_credit_model, {"max_columns": 0}, "at least 1"),
        (make_price_model, {}, "value to reach"),
    ],
)
def test_invalid_options_raise_input_error(make_model, options, message):
    with pytest.raises(InputError, match=message):
        build_estimator(make_model()).counterfactuals(make_loan_rows(2), **options)


@pytest.mark.parametrize("name", ["german_credit", "telco_churn"])
def test_most_flagged_rows_get_counterfactual_of_few_columns(shared_data, name):
    X = pd.read_csv(shared_data / "suite" / f"{name}.csv")[:2000]
    y = X.pop("class")
    model = FuzzyRuleClassifier().fit(X[::2], y[::2])
    flagged = X[1::2][model.predict(X[1::2]) == y.value_counts().idxmin()]
    changed = model.counterfactuals(flagged).dropna(how="all")
    assert (model.predict(changed) == y.value_counts().idxmax()).sum() >= 0.9 * len(flagged)
    assert mark_changed_cells(flagged.loc[changed.index], changed).sum(axis=1).mean() <= 2.5
