"""The credit workflow of the command: the event, scores, reason codes and drift."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from softrules import load

FIT_ARGUMENTS = ("fit", "loans.csv", "-o", "m.json")


def make_applicants(row_count, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"income": rng.uniform(20, 120, row_count).round()})
    frame["arrears"] = rng.choice(["no", "yes"], row_count, p=[0.8, 0.2])
    log_odds = 1 - frame["income"] / 25 + 2 * (frame["arrears"] == "yes")
    frame["status"] = np.where(rng.logistic(size=row_count) < log_odds, "bad", "good")
    return frame


@pytest.fixture(autouse=True)
def loan_table(run_command):
    make_applicants(1000, 0).to_csv("loans.csv", index=False)


def read_predictions(run_command, *flags, table="loans.csv"):
    status, stdout, errors = run_command("predict", "m.json", table, *flags)
    assert status == 0, errors
    return pd.read_csv(io.StringIO(stdout))


def test_summary_reports_rarer_class_as_event(run_command):
    assert (
        "Event       bad, the rarer class (--positive-class names another)"
        in run_command(*FIT_ARGUMENTS)[1]
    )
    assert json.loads(run_command(*FIT_ARGUMENTS, "--json")[1])["event"] == "bad"
    assert "Event       good\n" in run_command(*FIT_ARGUMENTS, "--positive-class", "good")[1]


@pytest.mark.parametrize(
    "option",
    [
        "--costs 5:1",
        "--threshold 0.2",
        "--target-recall 0.8",
        "--monotone income=down",
        "--score-scale 600,50,20",
    ],
)
def test_event_dependent_option_requires_positive_class(run_command, option):
    status, _, error = run_command(*FIT_ARGUMENTS, *option.split())
    assert status == 1 and option.split()[0] in error and "--positive-class" in error
    assert run_command(*FIT_ARGUMENTS, *option.split(), "--positive-class", "bad")[0] == 0


def test_score_increases_by_twenty_points_when_odds_double(run_command):
    stdout = run_command(*FIT_ARGUMENTS, "--positive-class", "bad", "--score-scale", "600,50,20")[1]
    assert str(load("m.json").model_.audit.held_out.score_bands()) in stdout
    predictions = read_predictions(run_command)
    expected = 600 + 20 * np.log2(predictions["p_good"] / predictions["p_bad"] / 50)
    assert predictions["score"].tolist() == pytest.approx(expected.tolist())


def test_reasons_use_column_names_or_custom_wording(run_command, tmp_path):
    run_command(*FIT_ARGUMENTS)
    (tmp_path / "new.csv").write_text("income,arrears\n22,no\n110,yes\n110,no\n")
    flags = {"table": "new.csv"}
    reasons = read_predictions(run_command, "--reasons", 1, "--reasons-by", "column", **flags)[
        "reason_1"
    ]
    assert reasons.fillna("").tolist() == ["income", "arrears", ""]
    (tmp_path / "words.csv").write_text('column,wording\nincome,"Income, before tax, is too low"\n')
    reasons = read_predictions(
        run_command, "--reasons", 1, "--reason-wording", "words.csv", **flags
    )["reason_1"]
    assert reasons[:2].tolist() == ["Income, before tax, is too low", "arrears"]


def test_drifted_column_is_reported_and_fails_under_strict(run_command):
    run_command(*FIT_ARGUMENTS)
    later = make_applicants(500, 1)
    later.to_csv("same.csv", index=False)
    later.assign(income=(later["income"] / 2).clip(20)).to_csv("poorer.csv", index=False)
    assert run_command("predict", "m.json", "same.csv", "--strict")[::2] == (0, "")
    status, _, notes = run_command("predict", "m.json", "poorer.csv")
    assert status == 0 and "'income'" in notes and "PSI" in notes
    status, stdout, error = run_command("predict", "m.json", "poorer.csv", "--strict")
    assert (status, stdout) == (1, "") and "'income'" in error


def test_missing_code_from_training_applies_to_prediction(run_command, tmp_path):
    frame = make_applicants(1000, 0)
    frame.loc[(frame["status"] == "bad") & (frame.index % 2 == 0), "income"] = -999
    frame.to_csv("loans.csv", index=False)
    run_command(*FIT_ARGUMENTS, "--missing=-999")
    (tmp_path / "new.csv").write_text("income,arrears\n-999,no\n,no\n")
    code_probability, missing_probability = read_predictions(run_command, table="new.csv")["p_bad"]
    assert code_probability == missing_probability > 0.8


def test_repeating_identifier_groups_folds(run_command):
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.random((150, 3)), columns=[*"abc"])
    people = people.assign(customer_id=range(150), y=rng.integers(0, 2, 150))
    visits = people.loc[np.arange(900) % 150].assign(balance=rng.random(900))
    visits.to_csv("t.csv", index=False)
    summary = json.loads(run_command("fit", "t.csv", "--target", "y", "--json")[1])
    assert "customer_id" in summary["left_out"] and "groups the folds" in summary["notes"][0]
    assert summary["held_out"]["roc_auc"]["value"] < 0.65


def test_time_flag_adds_metrics_per_period(run_command):
    opened = pd.date_range("2021-01-01", periods=1000).strftime("%Y-%m-%d")
    make_applicants(1000, 0).assign(opened=opened).to_csv("loans.csv", index=False)
    stdout = run_command(*FIT_ARGUMENTS, "--target", "status", "--time", "opened")[1]
    held_out = load("m.json").model_.audit.held_out
    assert len(held_out.periods) > 1 and str(held_out.by_period()) in stdout


def test_rare_category_variant_is_noted_in_summary(run_command):
    frame = make_applicants(1000, 0)
    frame.loc[0, "arrears"] = "Yes."
    frame.to_csv("loans.csv", index=False)
    _, stdout, errors = run_command(*FIT_ARGUMENTS, "--json")
    assert "'Yes.'" in json.loads(stdout)["notes"][0] and not errors


@pytest.mark.parametrize("flags", [[], ["--test", "later.csv"]])
def test_streamed_table_accepts_weights_groups_and_times(run_command, tmp_path, flags):
    frame = make_applicants(1500, 0).assign(w=np.arange(1500) % 3 + 1, house=np.arange(1500) // 3)
    frame["day"] = np.arange(1500) // 30
    frame[:1200].to_csv("loans.csv", index=False)
    frame[1200:].to_csv("later.csv", index=False)
    (tmp_path / "parts").mkdir()
    for part in (0, 1):
        frame[600 * part : 600 * (part + 1)].to_csv(f"parts/{part}.csv", index=False)
    flags = [*flags, "--json", "--target", "status"]
    flags += ["--weight", "w", "--group", "house", "--time", "day"]
    in_memory, streamed = (
        json.loads(run_command("fit", table, *flags)[1]) for table in ("loans.csv", "parts")
    )
    assert "Streamed the table in batches." in streamed["notes"]
    assert list(streamed["kinds"]) == ["income", "arrears"]
    assert streamed["held_out"]["weighted"]
    assert streamed["held_out"]["roc_auc"] == pytest.approx(
        in_memory["held_out"]["roc_auc"], abs=0.01
    )
