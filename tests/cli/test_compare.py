import pandas as pd
import pytest
from sklearn.datasets import load_iris
from typer.testing import CliRunner

from softrules import InputError, compare
from softrules.cli import app
from softrules.comparison.trials import Trial

COMMAND = "compare iris.csv sample:penguins --models c45,furia,logistic --folds 2 --n-jobs 1"


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load_iris(as_frame=True).frame.to_csv("iris.csv", index=False)
    return tmp_path


def invoke_command(command):
    return CliRunner().invoke(app, command, catch_exceptions=False)


def test_compare_matches_library_and_writes_every_format(directory):
    result = invoke_command(f"{COMMAND} --report s.html --csv s.csv --latex s.tex --diagram s.pdf")
    assert "Friedman's chi-square(2)" in result.stdout
    assert {path.name for path in directory.iterdir()} == {
        "iris.csv",
        "s.html",
        "s.csv",
        "s.tex",
        "s.pdf",
    }
    study = compare(
        ["iris.csv", "sample:penguins"], ["c45", "furia", "logistic"], folds=2, n_jobs=1
    )
    expected = study.summary["test_accuracy"].tolist()
    assert pd.read_csv("s.csv")["test_accuracy"].tolist() == pytest.approx(expected)


def test_compare_resumes_from_hidden_checkpoint(directory, monkeypatch):
    calls, evaluate_model = [], Trial.evaluate_model

    def interrupt_eighth_trial(trial):
        calls.append(trial)
        if len(calls) == 8:
            raise KeyboardInterrupt
        return evaluate_model(trial)

    monkeypatch.setattr(Trial, "evaluate_model", interrupt_eighth_trial)
    assert "again to resume" in invoke_command(COMMAND).stderr
    assert "Test accuracy" in invoke_command(COMMAND).stdout
    assert len(calls) == 13
    assert [path.name for path in directory.iterdir()] == ["iris.csv"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--csv iris.csv", "is also an input"),
        ("--diagram ranks.pdf", "at least two tables"),
        ("iris.csv --diagram ranks.doc", "must end in"),
        ("--models svm", "no model 'svm'"),
        ("--target 1 --models furia", "no model 'furia' for regression"),
    ],
)
def test_invalid_option_raises_before_writing_files(directory, options, message):
    with pytest.raises(InputError, match=message):
        invoke_command(f"compare iris.csv {options}")
    assert [path.name for path in directory.iterdir()] == ["iris.csv"]
