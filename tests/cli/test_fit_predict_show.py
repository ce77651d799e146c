import io
import json
import subprocess
import sys

import pandas as pd
import pytest

from softrules import __version__, load, read_table
from tests.io.samples import make_customers
from tests.models import make_churn_estimator


@pytest.mark.parametrize("flags", [[], ["--model", "deep-tsk", "--n-rules", "20,5"]])
def test_fit_show_and_predict_agree_on_sample_data(run_command, flags):
    status, stdout, _ = run_command("fit", "sample:penguins", "-o", "m.json", *flags)
    model, penguins = load("m.json"), read_table("sample:penguins")
    assert (status, model.model_.audit.rows) == (0, 344)
    assert run_command("show", "m.json")[1] == f"{model.rules_}\n"
    assert str(model.rules_) in stdout
    assert "always predicting Adelie gives 44.2%" in stdout
    predictions = pd.read_csv(io.StringIO(run_command("predict", "m.json", "sample:penguins")[1]))
    assert list(predictions) == ["prediction", "p_Adelie", "p_Chinstrap", "p_Gentoo"]
    assert predictions.prediction.tolist() == model.predict(penguins).tolist()
    assert predictions.iloc[:, 1:].to_numpy() == pytest.approx(model.predict_proba(penguins))


def test_summary_lists_inferred_types_and_flags_override_them(run_command):
    frame = make_customers().assign(row=range(40), code=[f"{i:03}" for i in range(40)])
    frame.loc[0, "churn"] = None
    frame.to_csv("t.csv", index=False)
    stdout = run_command("fit", "t.csv", "--target", "churn")[1]
    assert "Dates       joined" in stdout
    assert "1 row with no label, row (identifier), code (identifier)" in stdout
    flags = ["--drop", "rate,city", "--categorical", "age", "--numeric", "row", "-o", "m.json"]
    summary = json.loads(run_command("fit", "t.csv", "--target", 7, "--json", *flags)[1])
    assert summary["features"] == [name for name in frame if name != "churn"]
    assert (summary["rows"], summary["target"], summary["classes"]) == (39, "churn", ["no", "yes"])
    assert (summary["kinds"]["age"], summary["kinds"]["row"]) == ("category", "number")
    assert summary["left_out"] == {"code": "identifier", "rate": "dropped", "city": "dropped"}
    assert run_command("predict", "m.json", "t.csv", "--keep", "code", "-o", "out.csv")[0] == 0
    assert pd.read_csv("out.csv", dtype=str).code.tolist() == frame.code.tolist()


def test_model_from_headerless_file_predicts_headerless_test_file(run_command, shared_data):
    run_command("fit", shared_data / "files" / "adult.data", "-o", "m.json")
    run_command(
        "predict", "m.json", shared_data / "files" / "adult.test", "--keep", 15, "-o", "out.csv"
    )
    predictions = pd.read_csv("out.csv")
    assert len(predictions) == 1999
    assert (predictions.prediction + "." == predictions.column_15).mean() > 0.82


def test_keep_column_named_prediction_is_renamed(run_command, tmp_path):
    make_churn_estimator().save("m.json")
    (tmp_path / "t.csv").write_text("plan,tenure,prediction\ntrial,3,=old\n")
    header, row = run_command("predict", "m.json", "t.csv", "--keep", "prediction")[1].splitlines()
    assert (header, row[:6]) == ("prediction.1,prediction,p_No,p_Yes", "'=old,")


def test_predict_reports_unseen_categories(run_command, tmp_path):
    make_churn_estimator().save("m.json")
    (tmp_path / "t.csv").write_text("plan,tenure\nweekly,3\ntrial,3\n")
    assert "in 1 of 2 rows: 'weekly'" in run_command("predict", "m.json", "t.csv")[2]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit absent.csv -o m.json", "absent.csv: No such file"),
        ("fit t.csv -o t.csv", "t.csv is also an input"),
        ("fit t.csv -o link.csv", "link.csv is also an input"),
        ("fit t.csv -o m.json --report m.json", "also another output"),
        ("fit t.csv -o nowhere/m.json", "no directory nowhere"),
        ("fit t.csv -o m.json --target income --costs 5:1", "'income' is taken as regression"),
        ("fit t.csv --n-candidates 5", "--n-candidates does not apply to --model rules"),
        ("fit t.csv --task classification --loss poisson", "--loss does not apply here"),
        ("fit t.csv --task regression", "is not a number"),
        ("fit t.csv --threshold 2", "--threshold must be"),
        ("fit t.csv --score-scale 600,50", "--score-scale takes SCORE,ODDS,DOUBLING"),
        ("predict m.json t.csv --interval 0.9", "--interval is for regression"),
        ("predict m.json t.csv --interval 90", "between 0 and 1"),
        ("predict m.json t.csv --reasons-by column", "how many reasons"),
        ("fit t.csv --gamma 1", "--gamma does not apply to --model rules"),
        ("fit t.csv --max-rules many", "--max-rules"),
        ("predict m.json t.csv -o m.json", "m.json is also an input"),
        ("predict m.json t.csv", "lacks the model's column 'tenure', 'plan'"),
        ("show t.csv", "not a softrules model file"),
    ],
)
def test_error_is_one_line_and_changes_no_file(run_command, tmp_path, command, message):
    make_customers().to_csv("t.csv", index=False)
    make_churn_estimator().save("m.json")
    (tmp_path / "link.csv").hardlink_to("t.csv")
    expected_files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, stdout, error = run_command(*command.split())
    assert (bool(status), stdout, error.count("\n")) == (True, "", 1)
    assert message in error
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == expected_files


def test_show_imports_no_heavy_library(tmp_path):
    make_churn_estimator().save(tmp_path / "m.json")
    code = "from softrules.cli import main; main()"
    command = [sys.executable, "-X", "importtime", "-c", code, "show", tmp_path / "m.json"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert imported & {"typer", "numpy", "pandas", "sklearn", "pyarrow", "numba"} == {"typer"}


def test_version_flag_prints_version(run_command):
    assert run_command("--version") == (0, f"softrules {__version__}\n", "")
