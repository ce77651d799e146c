import numpy as np
import pandas as pd
import pytest

from benchmarks import datasets
from softrules import C45Classifier
from softrules.baselines.c45.pruning import estimate_leaf_errors


@pytest.fixture
def weather():
    """Quinlan's 14-row weather table."""
    outlooks = {"s": "sunny", "o": "overcast", "r": "rainy"}
    X = pd.DataFrame(
        {
            "outlook": [outlooks[letter] for letter in "ssorrrossrsoor"],
            "temperature": [85, 80, 83, 70, 68, 65, 64, 72, 69, 75, 75, 72, 81, 71],
            "humidity": [85, 90, 86, 96, 80, 70, 65, 95, 70, 80, 70, 90, 75, 91],
            "windy": ["yes" if letter == "T" else "no" for letter in "FTFFFTTFFFTTFT"],
        }
    )
    return X, pd.Series(
        ["yes" if letter == "y" else "no" for letter in "nnyyynynyyyyyn"], name="play"
    )


def test_weather_table_gives_textbook_tree(weather):
    assert list(C45Classifier().fit(*weather).rules_) == [
        "IF outlook is overcast THEN play is yes (4 of 4 rows)",
        "IF outlook is rainy AND windy is no THEN play is yes (3 of 3 rows)",
        "IF outlook is rainy AND windy is yes THEN play is no (2 of 2 rows)",
        "IF outlook is sunny AND humidity ≤ 75 THEN play is yes (2 of 2 rows)",
        "IF outlook is sunny AND humidity > 75 THEN play is no (3 of 3 rows)",
    ]


@pytest.mark.parametrize("outlook", [None, "snow"])
def test_missing_or_unseen_value_is_distributed_over_branches(weather, outlook):
    row = pd.DataFrame([{"outlook": outlook, "temperature": 70, "humidity": 90, "windy": "no"}])
    probabilities = C45Classifier().fit(*weather).predict_proba(row)
    assert probabilities[0] == pytest.approx([5 / 14, 9 / 14])


@pytest.mark.parametrize(("n_rows", "rate"), [(6, 0.206), (9, 0.143), (1, 0.75)])
def test_error_limit_of_pure_leaf_is_binomial(n_rows, rate):
    errors = estimate_leaf_errors(np.array([n_rows, 0.0]), (0.25, 0.6745))
    assert errors / n_rows == pytest.approx(rate, abs=5e-4)


def test_noise_gives_single_leaf():
    rng = np.random.default_rng(0)
    model = C45Classifier().fit(rng.random((400, 3)), rng.random(400) < 0.1)
    assert [rule.split(" (")[0] for rule in model.rules_] == ["ALWAYS class is False"]


def test_tree_depth_can_exceed_recursion_limit():
    X, y = np.arange(1100.0)[:, None], np.arange(1100) % 2
    model = C45Classifier().fit(X, y, np.full(1100, 100))
    assert len(model.rules_) == 1100
    assert model.score(X, y) == 1


@pytest.mark.parametrize(
    ("name", "accuracy", "leaf_count"),
    [("hypothyroid", 99.47, 11), ("telco_churn", 79.67, 219), ("magic", 85.72, 264)],
)
def test_accuracy_and_leaf_count_match_weka_j48(shared_data, name, accuracy, leaf_count):
    split = datasets.split_dataset(*datasets.read_dataset(shared_data, name), 0)
    model = C45Classifier().fit(split.X_train, split.y_train)
    assert 100 * model.score(split.X_test, split.y_test) == pytest.approx(accuracy, abs=0.01)
    assert len(model.rules_) == leaf_count
