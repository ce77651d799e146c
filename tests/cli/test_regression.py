import io
import json

import numpy as np
import pandas as pd
import pytest

from softrules import FuzzyRuleRegressor, load


@pytest.fixture
def flat_table(run_command):
    def write_flats(path, row_count, seed):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame({"area": rng.uniform(20, 120, row_count).round(1)})
        frame["zone"] = rng.choice(["north", "south"], row_count)
        rent = 400 + 10 * frame["area"] + 300 * (frame["zone"] == "south")
        frame["rent"] = (rent + rng.normal(0, 50, row_count)).round()
        frame.assign(rent=frame["rent"].map("${:,.0f}".format)).to_csv(path, index=False)
        return frame

    return write_flats("flats.csv", 600, 0), write_flats("later.csv", 1500, 1)


def test_continuous_target_is_fitted_and_reported_as_regression(run_command, flat_table, tmp_path):
    with (tmp_path / "flats.csv").open("a") as file:
        file.write("50,north,\n")
    stdout = run_command("fit", "flats.csv", "-o", "m.json")[1]
    assert "Task        regression by squared error" in stdout
    assert "1 row with no target" in stdout and "RMSE" in stdout
    summary = json.loads(run_command("fit", "flats.csv", "--json")[1])
    assert (summary["task"], summary["classes"], summary["rows"]) == ("regression", [], 600)
    assert summary["held_out"]["rmse"]["value"] == pytest.approx(50, abs=8)
    X, y = flat_table[0][["area", "zone"]], flat_table[0]["rent"]
    assert load("m.json").predict(X) == pytest.approx(FuzzyRuleRegressor().fit(X, y).predict(X))


@pytest.mark.parametrize("flags", [[], ["--test", "flats2.csv"]])
def test_intervals_have_nominal_coverage_on_new_rows(run_command, flat_table, flags):
    flat_table[1][:600].to_csv("flats2.csv", index=False)
    run_command("fit", "flats.csv", "-o", "m.json", *flags)
    predictions = pd.read_csv(
        io.StringIO(run_command("predict", "m.json", "later.csv", "--interval", 0.8)[1])
    )
    assert list(predictions) == ["prediction", "low", "high"]
    is_covered = flat_table[1]["rent"].between(predictions["low"], predictions["high"])[600:]
    assert is_covered.mean() == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize(
    ("flags", "task", "link"),
    [
        ([], "classification", "softmax"),
        (["--task", "regression"], "regression", "identity"),
        (["--loss", "poisson"], "regression", "log"),
    ],
)
def test_few_integers_are_classes_unless_flag_selects_regression(run_command, flags, task, link):
    x = np.random.default_rng(0).random(200)
    pd.DataFrame({"x": x, "visits": (7 * x).astype(int)}).to_csv("t.csv", index=False)
    stdout = run_command("fit", "t.csv", "-o", "m.json", *flags)[1]
    assert f"Task        {task}" in stdout
    assert ("add --task regression" in stdout) == (not flags)
    assert load("m.json").rules_.link == link


@pytest.mark.parametrize("flags", [["--task", "classification"], ["--categorical", "code"]])
def test_many_numbers_can_be_declared_as_classes(run_command, flags):
    codes = np.arange(32).repeat(2)[:-3]
    pd.DataFrame({"x": codes % 4, "code": codes + 0.5}).to_csv("t.csv", index=False)
    summary = json.loads(run_command("fit", "t.csv", "--json", *flags)[1])
    assert (summary["task"], len(summary["classes"])) == ("classification", 31)
