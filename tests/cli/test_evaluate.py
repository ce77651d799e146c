import io
import json
from pathlib import Path

import pandas as pd
import pytest

from softrules import load
from softrules.evaluation import aggregation


def test_evaluate_matches_held_out_metrics_of_fit(run_command, risk_files):
    roles = ["--group", "site", "--weight", "w"]
    flags = ["--time", "day", "--costs", "ill=5", "--test", "test.csv", "-o", "m.json", "--json"]
    summary = json.loads(run_command("fit", "train.csv", *roles, *flags)[1])
    assert summary["left_out"] == dict.fromkeys(["site", "day", "w"], "dropped")
    scores = json.loads(run_command("evaluate", "m.json", "test.csv", "--json", *roles)[1])
    assert scores == {**summary["held_out"], "subgroups": {}}
    predictions = pd.read_csv(io.StringIO(run_command("predict", "m.json", "test.csv")[1]))
    assert (predictions.prediction == "ill").equals(
        predictions.p_ill >= summary["decision"]["threshold"]
    )
    table = pd.crosstab(pd.read_csv("test.csv").state, predictions.prediction)
    assert scores["confusion"] == table.to_numpy().tolist()
    saved = Path("m.json").read_text()
    assert not any(text in saved for text in (".csv", "s0-1", "2020-"))


def test_evaluate_accepts_subgroup_column_unseen_in_training(run_command, risk_files):
    run_command("fit", "train.csv", "--drop", "site,day,w", "-o", "m.json")
    table = pd.read_csv("test.csv").assign(sex=["f", "m", "m", None] * 100)
    table.to_csv("new.csv", index=False)
    stdout = run_command("evaluate", "m.json", "new.csv", "--by", "sex", "--json")[1]
    subgroups = json.loads(stdout)["subgroups"]
    row_counts = {name: subgroup["rows"] for name, subgroup in subgroups.items()}
    assert row_counts == {"f": 100, "m": 200, "(missing)": 100}
    women = table[table.sex == "f"]
    assert subgroups["f"]["accuracy"]["value"] == pytest.approx(
        load("m.json").score(women, women.state)
    )
    assert (
        "Subgroups by sex (a test table)"
        in run_command("evaluate", "m.json", "new.csv", "--by", "sex")[1]
    )


def parse_rounded_json(stdout):
    """Parse JSON without the last digits of floats, which depend on the batch boundaries."""
    return json.loads(stdout, parse_float=lambda text: round(float(text), 9))


def test_directory_batches_give_same_metrics_as_one_file(run_command, risk_files, monkeypatch):
    Path("parts").mkdir()
    table = pd.read_csv("test.csv")
    for i in range(4):
        table[100 * i : 100 * i + 100].to_csv(f"parts/{i}.csv", index=False)
    roles = ["--group", "site", "--weight", "w", "--time", "day", "--json"]
    from_file, from_directory = (
        parse_rounded_json(
            run_command("fit", "train.csv", *roles, "--test", test, "-o", "m.json")[1]
        )["held_out"]
        for test in ("test.csv", "parts")
    )
    assert from_file == from_directory
    from_file, from_directory = (
        run_command("evaluate", "m.json", path, *roles, "--by", "w")
        for path in ("test.csv", "parts")
    )
    assert parse_rounded_json(from_file[1]) == parse_rounded_json(from_directory[1])
    assert list(json.loads(from_file[1])["periods"]) == ["2021-01", "2021-02", "2021-03", "2021-04"]
    assert (
        "on 400 rows"
        in run_command("evaluate", "m.json", "parts", "--recalibrate", "-o", "n.json")[2]
    )
    table[350:].to_csv("end.csv", index=False)
    assert (
        "50 of its 50 rows are training rows" in run_command("fit", "parts", "--test", "end.csv")[2]
    )
    monkeypatch.setattr(aggregation, "MAX_RETAINED_OUTPUTS", 200)
    _, stdout, error = run_command("evaluate", "m.json", "parts", "--json")
    assert json.loads(stdout)["confusion"] == json.loads(from_file[1])["confusion"]
    assert "Counts cover every row" in error


def test_evaluate_prints_optional_tables_and_recalibrates(run_command, risk_files):
    run_command("fit", "train.csv", "--drop", "site,day,w", "-o", "m.json")
    table = pd.read_csv("test.csv")
    table[(table.state == "ill") | (table.index % 4 == 0)].to_csv("clinic.csv", index=False)
    flags = ["evaluate", "m.json", "clinic.csv", "--bands", "--thresholds", "--drift"]
    stdout = run_command(*flags)[1]
    for text in ("run too low", "Score bands", "Decision curve for ill", "PSI"):
        assert text in stdout
    metrics = json.loads(run_command(*flags, "--json", "--recalibrate", "-o", "new.json")[1])
    assert metrics["observed_over_expected"]["low"] > 1
    assert all(metrics[name] for name in ("bands", "thresholds", "drift", "gini", "ks"))
    metrics = json.loads(run_command("evaluate", "new.json", "clinic.csv", "--json")[1])
    assert metrics["observed_over_expected"]["value"] == pytest.approx(1, abs=0.01)
    assert "training rows" in metrics["measured_on"]
    assert "go together" in run_command(*flags, "--recalibrate")[2]
