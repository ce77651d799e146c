import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from softrules import load
from tests.evaluation.tables import (
    make_price_table,
    make_risk_table,
    make_shuffled_visit_table,
    make_visit_table,
)


@pytest.mark.parametrize("flag", ["--group", "--time"])
def test_cross_validation_separates_groups_and_periods(run_command, flag):
    X, y, patient_ids = make_shuffled_visit_table()
    X.assign(patient=patient_ids, y=y).to_csv("t.csv", index=False)
    random_split, separated_split = (
        json.loads(run_command("fit", "t.csv", "--json", option, "patient")[1])
        for option in ("--drop", flag)
    )
    assert (
        separated_split["held_out"]["accuracy"]["low"]
        < 0.5
        < 0.65
        < random_split["held_out"]["accuracy"]["low"]
    )


def test_held_out_file_excludes_training_rows(run_command):
    X, y, _ = make_risk_table(900)
    table = X.assign(state=y)
    for name, rows in {"train": table[:400], "mixed": table[370:], "new": table[400:]}.items():
        rows.to_csv(f"{name}.csv", index=False)
    mixed, new = (
        json.loads(run_command("fit", "train.csv", "--test", f"{name}.csv", "--json")[1])[
            "held_out"
        ]
        for name in ("mixed", "new")
    )
    assert mixed == new | {"measured_on": "a test table, less 30 training rows"}
    status, _, error = run_command("fit", "new.csv", "--test", "new.csv", "--report", "r.html")
    assert (status, Path("r.html").exists()) == (1, False)
    assert "500 of its 500 rows are training rows" in error


def test_held_out_file_with_few_distinct_rows_retains_all_rows(run_command):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(4, size=(1500, 4))).add_prefix("x")
    table["y"] = table.x0 + rng.normal(size=1500) > 2
    table[:900].to_csv("train.csv", index=False)
    table[900:].to_csv("test.csv", index=False)
    metrics = json.loads(run_command("fit", "train.csv", "--test", "test.csv", "--json")[1])[
        "held_out"
    ]
    assert (metrics["rows"], metrics["measured_on"]) == (600, "a test table")
    assert "not held out" in run_command("fit", "train.csv", "--test", "train.csv")[2]


def test_held_out_file_excludes_training_identifiers(run_command):
    X, y, patient_ids = make_visit_table()
    table = X.assign(patient_id=patient_ids, y=y)
    is_training = (patient_ids < 30) & (np.arange(400) % 10 < 7)
    table[is_training].to_csv("train.csv", index=False)
    table[~is_training].to_csv("test.csv", index=False)
    metrics = json.loads(run_command("fit", "train.csv", "--test", "test.csv", "--json")[1])[
        "held_out"
    ]
    assert metrics["rows"] == 100
    assert "less 90 rows whose 'patient_id' is in training" in metrics["measured_on"]


def test_held_out_file_calibrates_prediction_intervals(run_command):
    for name, seed in (("train.csv", 0), ("test.csv", 1)):
        pd.concat(make_price_table(500, seed), axis=1).to_csv(name, index=False)
    assert "RMSE" in run_command("fit", "train.csv", "--test", "test.csv", "-o", "m.json")[1]
    X, y = make_price_table(500, 1)
    low, high = load("m.json").predict_interval(X).T
    # The spread is fitted to these rows, and its leave-one-out correction widens the intervals.
    assert 0.9 <= ((low <= y) & (y <= high)).mean() <= 0.91
    assert (
        json.loads(run_command("evaluate", "m.json", "test.csv", "--json")[1])["r2"]["value"] > 0.8
    )


def test_chance_matches_with_oversampled_training_rows_are_retained(run_command):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(5, size=(1500, 4))).add_prefix("x")
    table["y"] = np.arange(1500) % 25 == 0
    copies = table[:1000].query("y").sample(900, replace=True, random_state=0)
    pd.concat([table[:1000], copies]).to_csv("train.csv", index=False)
    table[1000:].to_csv("test.csv", index=False)
    summary = json.loads(run_command("fit", "train.csv", "--test", "test.csv", "--json")[1])
    assert summary["held_out"]["rows"] == 500
