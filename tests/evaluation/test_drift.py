"""Drift reports and row flags."""

import numpy as np
import pandas as pd
import pytest

from softrules import DriftWarning, FuzzyRuleClassifier, FuzzyRuleRegressor, load
from softrules.evaluation.domain_checks import VIOLATION_KINDS
from tests.models import build_estimator, make_churn_estimator, make_credit_model, make_loan_rows

ROWS = pd.DataFrame(
    {"tenure": [72, 73, np.nan, -np.inf, 5], "plan": ["trial", "new", None, "old", "new"]}
)


def test_domain_violations_are_counted_and_flagged():
    model = make_churn_estimator()
    assert model.drift(ROWS).to_frame()[list(VIOLATION_KINDS)][:2].to_numpy().tolist() == [
        [0, 0, 2],
        [3, 1, 0],
    ]
    assert model.drift_flags(ROWS)[:3].tolist() == [
        "",
        "tenure: out of range; plan: unseen category",
        "plan: newly missing",
    ]
    assert not model.drift(ROWS[:1])


def test_violation_counts_of_batches_add_up():
    drift = make_churn_estimator().drift
    assert str(drift(ROWS[:2]) + drift(ROWS[2:])) == str(drift(ROWS))
    assert "in 3 of 5 rows: 'new', 'old'" in str(drift(ROWS))


def test_only_most_frequent_range_violations_are_listed():
    rows = make_loan_rows(200).dropna().query("Job != 'pilot'")[:9].assign(Seniority=1, Income=50)
    for name, count in {"Seniority": 1, "Income": 9, "Amount": 4, "Children": 3}.items():
        rows.loc[rows.index[:count], name] = -1e6
    findings = build_estimator(make_credit_model()).drift(rows).format_findings()
    assert [text.split(" Training was")[0] for text in findings] == [
        "'Income' is out of its training range in 9 of 9 rows.",
        "'Amount' is out of its training range in 4 of 9 rows.",
        "'Children' is out of its training range in 3 of 9 rows.",
        "The range is also passed in 1 of the other columns, in at most 1 of 9 rows.",
    ]


def make_applicant_table(count, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": rng.lognormal(4, 0.5, count),
            "arrears": rng.poisson(0.3, count),
            "home": rng.choice(["owner", "rent", "family"], count, p=[0.6, 0.3, 0.1]),
        }
    )
    score = 8 - 2.5 * np.log(X.income) + 1.5 * X.arrears + 1.5 * (X.home == "rent")
    X.loc[rng.random(count) < 0.08, "income"] = np.nan
    return X, score + rng.logistic(size=count)


@pytest.fixture(scope="module")
def model():
    X, score = make_applicant_table(3000, 0)
    return FuzzyRuleClassifier().fit(X, score > 0)


def test_psi_matches_formula(model):
    before, after = make_applicant_table(3000, 0)[0], make_applicant_table(2000, 1)[0]
    after = after.assign(
        income=after.income * 0.8, home=np.resize(["owner", "rent", "family"], 2000)
    )
    baseline = model.model_.audit.baseline
    edges = {
        bins.column: [-np.inf, *bins.edges, np.inf] for bins in (*baseline.columns, baseline.score)
    }
    psi = model.drift(after).to_frame().set_index("column").psi
    for name, assign_bins in {
        "income": lambda X: pd.cut(X.income, edges["income"]),
        "home": lambda X: X.home,
        "(score)": lambda X: pd.cut(pd.Series(model.predict_proba(X)[:, 1]), edges[""]),
    }.items():
        a, b = (assign_bins(X).value_counts(normalize=True, dropna=False) for X in (before, after))
        assert psi[name] == pytest.approx(((b - a) * np.log(b / a)).sum())
    assert model.drift(before).to_frame().psi.max() == 0


def test_shifted_batch_is_reported(model, tmp_path):
    model.save(tmp_path / "m.json")
    drift, X = load(tmp_path / "m.json").drift, make_applicant_table(400, 1)[0]
    halved = drift(X.assign(income=X.income / 2))
    assert halved.shifted == ["income", "(score)"]
    assert "'income' has shifted down" in str(halved)
    assert "The probability of True has shifted up" in str(halved)
    all_missing = X.assign(income=np.nan)
    assert "'income' is missing in 100.0% of rows, against 8" in str(drift(all_missing))
    assert "income" in drift(all_missing[:15]).shifted
    assert "home" in drift(X.assign(home="rent")).shifted


@pytest.mark.parametrize("size", [1, 5, 20, 100, 1000])
def test_same_distribution_batches_report_no_shift(model, size):
    X = make_applicant_table(40 * size, size)[0]
    assert not any(model.drift(X[start : start + size]).shifted for start in range(0, len(X), size))


def test_chance_range_violations_are_not_reported(model):
    X = make_applicant_table(20_000, 5)[0].query("income < 600 or income != income")
    report = model.drift(X)
    assert report.to_frame()["out of range"].sum() > 0
    assert not report
    assert "range in 1 of 50" in str(model.drift(X[:50].assign(arrears=[99] + [0] * 49)))
    frequent = model.drift(X[:50].assign(arrears=[-1] * 4 + X.arrears[4:50].tolist()))
    assert frequent.format_findings() == ["'arrears' is out of its training range in 4 of 50 rows."]


def test_bin_counts_of_batches_add_up(model):
    X = make_applicant_table(500, 1)[0].sort_values("income")
    combined = model.drift(X[:250]) + model.drift(X[250:])
    assert combined.to_frame().equals(model.drift(X).to_frame())


def test_baseline_excludes_unused_columns_and_rare_categories():
    X, score = make_applicant_table(600, 0)
    X = X.assign(shoe=np.arange(600) % 2 + 41.5)
    X.loc[:3, "home"] = "castle"
    model = FuzzyRuleRegressor(max_rules=3, max_conditions=1).fit(X, score)
    histograms = {bins.column: bins for bins in model.model_.audit.baseline.columns}
    assert set(histograms) == {"income", "arrears", "home"}
    assert histograms["home"].categories == ("owner", "rent", "family")
    assert histograms["home"].counts[-2:] == (4, 0)
    assert "(score)" in model.drift(X.assign(arrears=2)).shifted


def compute_psi(old, new):
    a, b = (pd.Series(x).value_counts(normalize=True) for x in (old, new))
    return ((b - a) * np.log(b / a)).sum()


@pytest.mark.parametrize("spike", [0, 40, -1])
def test_column_with_one_dominant_value_has_true_psi(spike):
    rng = np.random.default_rng(0)
    old, new = (spike + 3 * (rng.random(5000) < rate) * np.sign(spike or 1) for rate in (0.02, 0.3))
    model = FuzzyRuleRegressor().fit(pd.DataFrame({"x": old}), old + rng.normal(size=5000))
    psi = model.drift(pd.DataFrame({"x": new})).to_frame().psi
    assert psi.tolist() == pytest.approx([compute_psi(old, new)] * 2)


def test_shift_within_nonzero_values_is_reported():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"debt": rng.lognormal(7, 1, 4000) * (rng.random(4000) < 0.07)})
    model = FuzzyRuleRegressor().fit(X, np.log1p(X.debt) + rng.normal(size=4000))
    assert "debt" in model.drift(X * 10).shifted


@pytest.mark.parametrize("scale", [1, 1e-3, 37.5])
def test_undersampled_model_is_compared_with_its_population(scale):
    X, score = make_applicant_table(30_000, 0)
    y = score > 3
    is_sampled = y | (np.arange(len(y)) % 20 == 0)
    weights = scale * np.where(y, 1, 20)[is_sampled]
    model = FuzzyRuleClassifier().fit(X[is_sampled], y[is_sampled], weights)
    assert model.model_.audit.weighted
    assert not model.drift(make_applicant_table(3000, 1)[0])
    assert model.drift(X[is_sampled]).shifted
    assert model.drift(X[is_sampled], weights).to_frame().psi.max() < 1e-4


def test_class_balancing_weights_do_not_change_the_baseline():
    X, score = make_applicant_table(3000, 0)
    model = FuzzyRuleClassifier().fit(X, score > 3, np.where(score > 3, 10, 1))
    assert model.drift(X).to_frame().psi.max() == 0


def test_count_table_has_the_baseline_of_its_rows():
    X, score = make_applicant_table(3000, 0)
    table = X[["arrears", "home"]].assign(arrears=X.arrears.clip(0, 2), y=score > 0)
    counts = table.value_counts().reset_index()
    model = FuzzyRuleClassifier().fit(counts[["arrears", "home"]], counts.y, counts["count"])
    assert model.model_.audit.baseline.effective_rows == 3000
    assert model.drift(table).to_frame().psi.tolist() == [0, 0, 0]


@pytest.mark.parametrize("has_zeros", [False, True])
def test_value_in_wrong_unit_warns(has_zeros):
    rng = np.random.default_rng(0)
    glucose = rng.normal(126, 30, 500).clip(50).round()
    glucose[:8] *= not has_zeros
    model = FuzzyRuleRegressor().fit(pd.DataFrame({"glucose": glucose}), rng.normal(glucose, 9))
    for value in (11.1, 2000):
        row = pd.DataFrame({"glucose": [value]})
        with pytest.warns(DriftWarning, match="far outside the training range in 'glucose'"):
            model.predict(row)
        assert "check the unit" in model.drift(row).format_findings()[0]
        assert model.drift_flags(row).tolist() == ["glucose: out of range"]
    assert not any(model.drift(pd.DataFrame({"glucose": [x]})) for x in (35, 260, glucose[0]))


def test_date_beyond_training_warns():
    X = pd.DataFrame({"day": pd.date_range("2020-01-07", periods=700)})
    model = FuzzyRuleRegressor().fit(
        X, np.arange(700) + np.random.default_rng(0).normal(0, 60, 700)
    )
    assert not model.drift(X)
    for row in (X[-1:] + pd.Timedelta(days=7), X[:1] - pd.Timedelta(days=7)):
        with pytest.warns(DriftWarning, match="dates beyond the training period in 'day'"):
            model.predict(row)
        assert "beyond training" in model.drift(row).format_findings()[0]


def test_edit_discards_training_decision_rate(model):
    X = make_applicant_table(100, 1)[0]
    assert model.drift(X).decision_rates().records[0]["in_training"] > 0
    assert model.drop_rule(1).drift(X).decision_rates().records[0]["in_training"] is None


def test_birth_dates_beyond_the_range_by_chance_are_not_reported():
    rng = np.random.default_rng(0)
    days = rng.normal(0, 900, (20, 300)).round()
    old, *batches = (pd.DataFrame({"born": pd.to_datetime(x, unit="D")}) for x in days)
    model = FuzzyRuleRegressor().fit(old, rng.normal(days[0], 500))
    reports = list(map(model.drift, batches))
    assert sum(report.to_frame()["out of range"].sum() for report in reports) > 5
    assert sum(map(bool, reports)) <= 2
