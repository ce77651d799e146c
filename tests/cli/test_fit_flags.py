import pytest

from softrules import load
from softrules.cli import estimator_options
from tests.evaluation.tables import make_risk_table


def test_fit_reports_leak_and_stability(run_command):
    X, y, _ = make_risk_table(200)
    X.assign(outcome=y, state=y).to_csv("t.csv", index=False)
    _, stdout, error = run_command("fit", "t.csv", "--stability")
    assert "Warning: 'outcome' alone predicts" in stdout
    assert "Stability over 50 resamples" in stdout
    assert error == ""


def test_fit_passes_terms_and_class_weights_to_model(run_command, risk_files):
    flags = ["--terms", "age:young=..-1,middle=0..0.5,old=1.5", "--class-weight", "ill=2"]
    stdout = run_command("fit", "train.csv", *flags, "--positive-class", "fine", "-o", "m.json")[1]
    model = load("m.json")
    assert model.rules_.variables[0].terms == ("young", "middle", "old")
    assert model.class_weight == {"ill": 2}
    assert "for fine" in stdout


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--group site --test train.csv", "shares groups with training"),
        ("--time day --test train.csv", "400 rows that are no later"),
        ("--time site", "must be numbers or dates"),
        ("--target state --group state", "is the target"),
        ("--group absent", "no column 'absent'"),
        ("--weight age", "Negative values"),
        ("--costs 5:0", "--costs takes"),
        ("--target-recall 90", "--target-recall must be"),
        ("--monotone age", "--monotone takes"),
        ("--terms age=3", "--terms takes"),
        ("--test test.csv -o test.csv", "also an input"),
    ],
)
def test_fit_prints_one_error_line_for_invalid_flag(run_command, risk_files, flags, cause):
    status, _, error = run_command("fit", "train.csv", *flags.split())
    assert (status, error.count("\n")) == (1, 1)
    assert cause in error


def test_fit_flag_values_may_contain_commas_and_operators():
    assert estimator_options.parse_costs(["<=50K=1,yes, often=5"]) == {"<=50K": 1, "yes, often": 5}
    assert estimator_options.parse_terms(["a:b:low=-1,very high=2"]) == {
        "a:b": {"low": -1, "very high": 2}
    }
