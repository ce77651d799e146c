import json
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score, roc_auc_score

from softrules import FuzzyRuleClassifier, FuzzyRuleRegressor, load
from softrules._utils.errors import QualityWarning
from softrules.cli import app
from softrules.data.source_rows import absorb_empty_batches
from tests.evaluation.tables import make_price_table, make_risk_table

pytestmark = pytest.mark.filterwarnings("ignore::softrules._utils.errors.QualityWarning")


def run_command(capsys, *arguments):
    app(list(map(str, arguments)), standalone_mode=False)
    return " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("estimator", "baseline"), [(FuzzyRuleClassifier, "chance"), (FuzzyRuleRegressor, "the mean")]
)
def test_model_of_noise_is_no_better_than_constant(estimator, baseline):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150, 3)), rng.integers(2, size=150)
    model, text = estimator().fit(X, y), f"no better than {baseline}"
    with pytest.warns(QualityWarning, match=text):
        result = model.validate(X, y)
    assert (
        text in str(result) and text in model.report() and text in result.to_dict()["warnings"][0]
    )


def test_sound_model_has_no_warning():
    X, y, _ = make_risk_table(400)
    model = FuzzyRuleClassifier().fit(X, y)
    with warnings.catch_warnings(action="error"):
        assert model.validate(X, y).to_dict()["warnings"] == []


def test_few_events_are_reported_and_saved(tmp_path, capsys):
    rng = np.random.default_rng(0)
    for name in ("train", "test"):
        table = pd.DataFrame(rng.normal(size=(60, 25))).add_prefix("x")
        table.assign(y=rng.permutation(60) < 8).to_csv(tmp_path / f"{name}.csv", index=False)
    for flags in ([], ["--test", tmp_path / "test.csv"]):
        text = run_command(capsys, "fit", tmp_path / "train.csv", "-o", tmp_path / "m.json", *flags)
        assert "too small" in text and "8; columns: 25" in text
        assert "too small" in load(tmp_path / "m.json").report()


@pytest.mark.parametrize("source", ["frame", "file", "directory", "dask"])
def test_evaluate_counts_missing_targets_and_names_dominant_rows(source, tmp_path):
    model = FuzzyRuleRegressor().fit(*make_price_table(200))
    X, y = make_price_table(300, seed=1)
    y[5:8], y[200:], y[[20, 150]] = np.nan, np.nan, (9000, -4000)
    table = X.assign(price=y)
    table.to_csv(tmp_path / "rows.csv", index=False)
    arguments = {"frame": (X, y), "file": (tmp_path / "rows.csv", "price")}.get(source)
    if source == "directory":
        (directory := tmp_path / "parts").mkdir()
        for start in (0, 100, 200):
            table[start : start + 100].to_csv(directory / f"{start:03}.csv", index=False)
        arguments = directory, "price"
    elif source == "dask":
        arguments = pytest.importorskip("dask.dataframe").from_pandas(table, 3), "price"
    with pytest.warns(QualityWarning) as caught:
        model.evaluate(*arguments)
    text = " ".join(str(warning.message) for warning in caught)
    assert "no target were left out: 103." in text and "rows 21, 151 " in text


def test_empty_batches_join_their_neighbours():
    masks = [np.array(x, bool) for x in ([0], [1, 0], [0], [1], [0, 0])]
    joined = [(batch, mask.tolist()) for batch, mask in absorb_empty_batches(enumerate(masks))]
    assert joined == [(1, [0, 1, 0, 0]), (3, [1, 0, 0])]


def test_fit_names_dominant_rows_without_their_values(tmp_path, capsys):
    X, y = make_price_table(300)
    y[3], y[[40, 250]] = np.nan, (87654.3, 76543.2)
    X.assign(price=y).to_csv(tmp_path / "rows.csv", index=False)
    paths = tmp_path / "m.json", tmp_path / "r.html"
    text = run_command(capsys, "fit", tmp_path / "rows.csv", "-o", paths[0], "--report", paths[1])
    assert "rows 41, 251 " in text
    for path in paths:
        saved = path.read_text(encoding="utf-8").replace(",", "")
        assert "87654.3" not in saved and "76543.2" not in saved


def test_heavy_tail_is_not_reported_as_faulty_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 2)), (rng.random(3000) < 0.05) * rng.lognormal(7, 1.5, 3000)
    assert np.sort(y**2)[-10:].sum() > 0.6 * y @ y
    with pytest.warns(QualityWarning, match="no better than the mean"):
        assert not FuzzyRuleRegressor().fit(X, y).validate(X, y).warnings


def test_weighted_model_warns_if_evaluated_without_weights():
    X, y, _ = make_risk_table(300)
    weights = np.where(y == "ill", 1, 9.5)
    model = FuzzyRuleClassifier().fit(X, y, weights)
    with pytest.warns(QualityWarning, match="fitted with weights"):
        model.evaluate(X, y)
    assert "fitted with weights" in model.report(X + 0.01, y)
    assert not model.evaluate(X, y, weights).warnings


def test_one_row_class_is_left_out_of_means():
    X, y, risk = make_risk_table(400)
    y[0] = "ill."
    result = FuzzyRuleClassifier().fit(X, y).validate(X, y)
    assert result.roc_auc.value > roc_auc_score(y == "ill", risk) - 0.05
    assert result.balanced_accuracy.value > 0.65
    assert "left out of the means" in str(result)


def test_sensitivity_and_specificity_are_named():
    X, y, _ = make_risk_table(400)
    model = FuzzyRuleClassifier(positive_class="fine").fit(X, y)
    result, predicted = model.evaluate(X, y), model.predict(X)
    saved = json.loads(json.dumps(result.to_dict()))
    for name, label in (("sensitivity", "fine"), ("specificity", "ill")):
        expected = pytest.approx(recall_score(y, predicted, pos_label=label))
        assert getattr(result, name).value == expected and saved[name]["value"] == expected
        assert f"{name.title()} (recall of {label})" in str(result)
        assert name in str(model.evaluate_by(X, y, X.age > 0))
