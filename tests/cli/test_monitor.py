import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from softrules import FuzzyRuleClassifier, FuzzyRuleRegressor
from tests.evaluation.test_drift import make_applicant_table

SCRIPT = "<script>alert(1)</script>"


@pytest.fixture
def monitored_batch(run_command):
    X, score = make_applicant_table(1500, 0)
    X = X.replace("family", SCRIPT)
    model = FuzzyRuleClassifier().fit(X, (score > 0).rename("bad"))
    model.save("model.json")
    new = make_applicant_table(900, 1)[0].replace("family", SCRIPT)
    new = new.assign(income=new.income / 2, w=np.arange(900) % 3)
    new.loc[:199, "income"], new.loc[0, "home"] = np.nan, "Quillon"
    new.to_csv("new.csv", index=False)
    with pytest.warns(UserWarning, match="unseen"):
        return X, new, model.predict(X), model.predict(new)


def test_json_figures_match_direct_counts(run_command, monitored_batch):
    X, new, old_predictions, new_predictions = monitored_batch
    status, output, _ = run_command("monitor", "model.json", "new.csv", "--json")
    result = json.loads(output)
    assert (status, result["rows"], result["training_rows"]) == (0, 900, 1500)
    assert result["drifted"] and result["shifted"] == ["income", "(score)"]
    income, _, home = result["columns"]
    assert income["missing_in_training"] == pytest.approx(X.income.isna().mean())
    assert income["missing"] == pytest.approx(new.income.isna().mean())
    fractions = {entry["bin"]: entry["in_batch"] for entry in home["bins"]}
    assert fractions["rent"] == pytest.approx((new.home == "rent").mean())
    assert home["unseen_category"] == 1
    [rate] = result["decision_rates"]
    assert rate["in_training"] == pytest.approx(old_predictions.mean(), abs=1e-6)
    assert rate["in_batch"] == pytest.approx(new_predictions.mean()) and rate["shifted"]
    weighted = json.loads(
        run_command("monitor", "model.json", "new.csv", "--json", "--weight=w")[1]
    )
    expected = np.average(new_predictions, weights=new.w)
    assert weighted["decision_rates"][0]["in_batch"] == pytest.approx(expected)


def test_directory_gives_the_figures_of_one_file(run_command, monitored_batch):
    Path("parts").mkdir()
    for start in range(0, 900, 300):
        monitored_batch[1][start : start + 300].to_csv(f"parts/{start}.csv", index=False)
    expected = run_command("monitor", "model.json", "new.csv")[1]
    assert "Decision rate" in expected and "'income' has shifted down" in expected
    assert run_command("monitor", "model.json", "parts")[1] == expected


@pytest.mark.parametrize(("language", "heading"), [("en", "Decision rate"), ("zh", "决策比例")])
def test_report_escapes_text_and_omits_unseen_values(
    run_command, monitored_batch, language, heading
):
    arguments = "monitor", "model.json", "new.csv", "--report", "r.html", "--language", language
    status, output, _ = run_command(*arguments)
    html = Path("r.html").read_text(encoding="utf-8")
    assert status == 0 and heading in output and heading in html
    assert "Quillon" in output and "Quillon" not in html
    assert "<script" not in html and "&lt;script&gt;" in html


def test_report_does_not_overwrite_an_input(run_command, monitored_batch):
    status, _, error = run_command("monitor", "model.json", "new.csv", "--report", "new.csv")
    assert status == 1 and "new.csv" in error and len(pd.read_csv("new.csv")) == 900


def test_regressor_reports_mean_prediction(run_command):
    X, score = make_applicant_table(500, 0)
    model = FuzzyRuleRegressor().fit(X, score)
    model.save("model.json")
    X[:100].to_csv("new.csv", index=False)
    [means] = json.loads(run_command("monitor", "model.json", "new.csv", "--json")[1])[
        "decision_rates"
    ]
    assert means["in_training"] == pytest.approx(model.predict(X).mean(), rel=1e-5)
    assert means["in_batch"] == pytest.approx(model.predict(X[:100]).mean())


@pytest.mark.parametrize("name", ["0.1.0/many_classes.json", "0.2.0/two_classes.json"])
def test_released_model_has_no_training_decision_rate(run_command, name):
    path = Path(__file__).parents[1] / "released" / name
    shutil.copy(path.with_name("rows.csv"), "new.csv")
    status, output, _ = run_command("monitor", path, "new.csv", "--json", "--report", "r.html")
    rates = json.loads(output)["decision_rates"]
    assert status == 0 and all(x["in_training"] is None and x["in_batch"] >= 0 for x in rates)
