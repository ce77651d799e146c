import errno
import json
import re

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from softrules import InputError, load
from softrules.cli import app
from softrules.io import csv_writer
from softrules.io.sources import files
from tests.io.samples import make_customers_with_signal

pytestmark = pytest.mark.usefixtures("small_batches")

FRAME = make_customers_with_signal(2000)


def run_command(command):
    return app(command.split(), standalone_mode=False)


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch, small_batches):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    FRAME[:1200].to_csv("data/a.csv", index=False)
    FRAME[1200:].to_csv("data/b.csv", index=False)
    FRAME.to_csv("t.csv", index=False)
    return tmp_path


def test_streamed_summary_equals_in_memory_summary(capsys, monkeypatch):
    run_command("fit data --json --drop zip --target-recall 0.9 --report r.html")
    streamed = json.loads(capsys.readouterr().out)
    monkeypatch.setattr(files, "STREAMING_MIN_BYTES", 1 << 30)
    run_command("fit t.csv --json --drop zip --target-recall 0.9")
    in_memory = json.loads(capsys.readouterr().out)
    assert streamed.pop("notes") != in_memory.pop("notes")
    assert streamed == in_memory


def test_held_out_metrics_state_that_rows_were_sampled(capsys, monkeypatch):
    monkeypatch.setattr("softrules.evaluation.splits.MAX_SAMPLE_ROWS", 600)
    run_command("fit t.csv -o m.json")
    audit = load("m.json").model_.audit
    assert audit.rows == 2000 and "within a sample" in str(audit.held_out.measured_on)
    assert f"yes ({(FRAME.churn == 'yes').sum():,})" in capsys.readouterr().out


def test_streamed_predictions_keep_row_order_and_one_date_format(directory):
    run_command("fit t.csv -o m.json")
    sorted_frame = FRAME.sort_values("joined", key=lambda dates: dates.dt.day)
    sorted_frame.to_csv("new.csv", index=False, date_format="%d/%m/%Y")
    run_command("predict m.json new.csv -o p.csv --keep age --strict")
    predictions = pd.read_csv("p.csv")
    assert predictions.age.tolist() == sorted_frame.age.tolist()
    assert_allclose(predictions.p_yes, load("m.json").predict_proba(sorted_frame)[:, 1])


def test_report_on_large_input_uses_sample(capsys):
    run_command("fit t.csv -o m.json")
    run_command("report m.json data -o r.html")
    assert re.search(r"random sample of 4\d\d of the 2,000 rows", capsys.readouterr().err)
    assert "<html" in load("m.json").report("data", "churn")
    with pytest.raises(InputError, match="as many rows as the training table"):
        run_command("report m.json data -o r.html --held-out")


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_failure_during_predict_preserves_existing_output(directory, monkeypatch, failure):
    run_command("fit t.csv -o m.json")
    (directory / "p.csv").write_text("old")
    expected_files, calls, convert_column = (
        set(directory.iterdir()),
        [],
        csv_writer._to_arrow_column,
    )

    def convert_or_fail(values):
        calls.append(1)
        if len(calls) > 20:
            raise failure
        return convert_column(values)

    monkeypatch.setattr(csv_writer, "_to_arrow_column", convert_or_fail)
    try:
        assert run_command("predict m.json t.csv -o p.csv") == 130
    except OSError as error:
        assert error is failure
    assert set(directory.iterdir()) == expected_files and (directory / "p.csv").read_text() == "old"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit data --stability", "--stability needs the table in memory"),
        ("fit data -o data/a.csv", "is inside an input"),
    ],
)
def test_invalid_flags_with_directory_raise(command, message):
    with pytest.raises(InputError, match=message):
        run_command(command)


def test_weights_groups_times_and_a_test_file_are_streamed(capsys, monkeypatch):
    indices = FRAME.index
    table = FRAME.assign(w=1 + indices % 3, g=indices // 4, t=indices // 10)
    table[:1500].to_csv("train.csv", index=False)
    table[1500:].to_csv("test.csv", index=False)
    fit = "fit train.csv --json --target churn --weight w --group g --time t -o m.json"
    commands = [
        fit,
        f"{fit} --test test.csv",
        "evaluate m.json test.csv --json --weight w --group g",
    ]

    def iter_outputs():
        for command in commands:
            run_command(command)
            yield json.loads(capsys.readouterr().out) | {"notes": None}
        run_command("explain m.json test.csv --row 480")
        yield capsys.readouterr().out

    streamed = list(iter_outputs())
    monkeypatch.setattr(files, "STREAMING_MIN_BYTES", 1 << 30)
    assert streamed == list(iter_outputs())
