"""Categories that are too rare to score."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from softrules import DriftWarning, FuzzyRuleClassifier, FuzzyRuleRegressor, load


def make_stage_table(stage_effect, seed=0):
    """Return 400 patients, of whom four have stage IV and the lowest risk by age."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.normal(60, 10, 400), "stage": rng.choice(["I", "II"], 400)})
    X.loc[:3] = 50.0, "IV"
    return X, (X.age - 70) / 6 + stage_effect * (X.stage == "II") + rng.logistic(size=400)


@pytest.mark.parametrize("stage_effect", [0, 2])
@pytest.mark.parametrize("is_regression", [False, True])
def test_extreme_rare_category_is_reported_but_not_saved(stage_effect, is_regression, tmp_path):
    X, score = make_stage_table(stage_effect)
    options = {"max_rules": 2 if stage_effect else 1}
    score[:4] = 5
    learner, y = (
        (FuzzyRuleRegressor(**options), score)
        if is_regression
        else (FuzzyRuleClassifier(**options), score > 0)
    )
    with pytest.warns(UserWarning, match="In 'stage', 'IV' is too rare to score"):
        fitted = learner.fit(X, y)
    assert (1 in fitted.rules_.used_indices) == bool(stage_effect)
    fitted.save(tmp_path / "model.json")
    assert '"IV"' not in (tmp_path / "model.json").read_text()
    for model in (fitted, load(tmp_path / "model.json")):
        with pytest.warns(DriftWarning, match="in 'stage', or ones too rare to score"):
            model.predict(X)
        assert "too rare to score, in 4 of 400 rows: 'IV'" in model.drift(X).format_findings()[0]
        assert model.drift_flags(X[3:5]).tolist() == ["stage: too rare to score", ""]
        assert not model.drift(X[4:])
        assert stage_effect or not model.drift(X[["age"]])


def test_rare_category_is_detected_in_partitions():
    X, score = make_stage_table(2)
    table = X.assign(y=(score > 0) | (X.stage == "IV")).sort_values("age", ignore_index=True)
    with pytest.warns(UserWarning, match="'IV' is too rare to score"):
        FuzzyRuleClassifier().fit(dd.from_pandas(table, 3), "y")


def test_ordinary_rare_categories_cause_no_warning():
    for seed in range(10):
        X, score = make_stage_table(2, seed)
        X.loc[:59, "stage"] = [f"code {i // 3}" for i in range(60)]
        with warnings.catch_warnings(action="error"):
            FuzzyRuleRegressor().fit(X, np.exp(score / 3)).predict(X)
