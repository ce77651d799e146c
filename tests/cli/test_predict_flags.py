import io
from pathlib import Path

import pandas as pd

from softrules import load, read_table

TABLE = "sample:penguins"


def test_predict_strict_rejects_distribution_shift_within_range(run_command, risk_files):
    run_command("fit", "train.csv", "--drop", "site,day,w", "-o", "m.json")
    pd.read_csv("train.csv").query("age > 0.5").to_csv("old.csv", index=False)
    status, _, error = run_command("predict", "m.json", "old.csv", "--strict", "-o", "out.csv")
    assert (status, Path("out.csv").exists()) == (1, False)
    assert "'age' has shifted up" in error


def test_predict_flags_or_rejects_out_of_domain_rows(run_command, risk_files):
    run_command("fit", "train.csv", "--drop", "site,day,w", "-o", "m.json")
    Path("new.csv").write_text("age,income,noise\n0,0,0\n9,,0\n")
    _, stdout, error = run_command("predict", "m.json", "new.csv", "--flag")
    assert pd.read_csv(io.StringIO(stdout))["flags"].fillna("").tolist() == [
        "",
        "age: out of range; income: newly missing",
    ]
    assert "'income' is missing in 1 of 2 rows" in error
    assert run_command("predict", "m.json", "new.csv", "--strict", "-o", "out.csv")[0] == 1
    assert not Path("out.csv").exists()
    assert run_command("predict", "m.json", "train.csv", "--strict")[0] == 0


def test_predict_adds_reason_columns(penguin_model, run_command):
    stdout = run_command("predict", penguin_model, TABLE, "--reasons", 12)[1]
    actual = pd.read_csv(io.StringIO(stdout)).filter(like="reason_")
    expected = load(penguin_model).reasons(read_table(TABLE), 12)
    pd.testing.assert_frame_equal(actual.astype("Int64"), expected)
