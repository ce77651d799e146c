import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from softrules import InputError
from softrules.tasks.classification.parser import ClassificationParser
from softrules.tasks.classification.target import ClassificationTarget
from softrules.tasks.inference import infer_task
from softrules.tasks.regression.parser import RegressionParser
from softrules.tasks.regression.parsing import parse_numeric_target
from softrules.tasks.regression.target import RegressionTarget

INDICES = np.arange(200)


def parse_classes(y, weights=1.0, **options):
    return ClassificationParser(**options).parse_target(y, np.full(len(y), weights, float))[0]


@pytest.mark.parametrize(
    ("non_event", "event"),
    [
        (0, 1),
        (0.0, 1.0),
        (-1, 1),
        ("-1", "+1"),
        (False, True),
        ("FALSE", "true"),
        ("no", "Yes"),
        ("N", "Y"),
        ("f", "t"),
    ],
)
def test_conventional_event_is_chosen_regardless_of_frequency(non_event, event):
    target = parse_classes([non_event, event, event, event])
    assert (target.labels[target.event], target.is_event_known) == (event, True)


def test_event_defaults_to_rarer_class_without_positive_class():
    y = ["bad", "good", "good"]
    assert (parse_classes(y).event, parse_classes(y).is_event_known) == (0, False)
    assert parse_classes(y, [5, 1, 1]).event == 1
    assert parse_classes(y, class_weight={"bad": 9}).event == 0
    assert parse_classes(y[:2]).event == 1
    explicit = parse_classes(y, positive_class="good")
    assert (explicit.event, explicit.is_event_known) == (1, True)


def test_fold_with_absent_class_keeps_event_and_class_weights():
    target = ClassificationTarget("y", np.array([*"abc"]), 2, class_weights=np.array([1.0, 2, 3]))
    folds = []
    outputs = target.predict_fold(
        np.array([2, 0]), 1, lambda *fold: folds.append(fold) or [[0.4, 0.6]]
    )
    [(fold_target, y)] = folds
    assert (outputs.tolist(), y.tolist()) == ([[0.4, 0, 0.6]], [1, 0])
    assert (fold_target.class_names, fold_target.event, fold_target.loss.link.name) == (
        ("a", "c"),
        1,
        "logit",
    )
    assert fold_target.class_weights.tolist() == [1, 3]


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (INDICES % 10, "classification"),
        (INDICES % 4 / 2, "classification"),
        ([f"name {i}" for i in INDICES], "classification"),
        (pd.Series(INDICES / 8, dtype="category"), "classification"),
        (INDICES, "regression"),
        (np.where(INDICES % 9, INDICES % 40 / 8, np.nan), "regression"),
        ([f"${i * 50:,}" for i in INDICES], "regression"),
        ([f"{i / 4}%" for i in INDICES], "regression"),
    ],
)
def test_task_is_inferred_from_target_values(y, task):
    assert infer_task(y) == task


def test_numeric_target_is_parsed_from_formatted_text():
    values = parse_numeric_target(["$1,250", None, "$80", "NA", "($5)"], 5)
    assert_array_equal(values, [1250, np.nan, 80, np.nan, -5])
    assert_array_equal(parse_numeric_target(pd.Series([1, None], dtype="Int64"), 2), [1, np.nan])
    with pytest.raises(InputError, match="row 3, column 'price': 'lots'"):
        parse_numeric_target(pd.Series(["1", "2", "lots"], name="price"), 3)


@pytest.mark.parametrize(
    ("y", "problem"),
    [
        ([1, -2], "negative"),
        ([0, 0], "0 in every row"),
        ([1, np.inf], "infinity"),
        ([None] * 2, "no values"),
    ],
)
def test_target_outside_domain_of_loss_raises(y, problem):
    with pytest.raises(InputError, match=problem):
        RegressionParser("poisson").parse_target(y, np.ones(2))


def test_hash_keys_are_invariant_to_unit_and_offset():
    celsius = np.arange(1025.0)
    keys = [
        RegressionTarget("t").fit_range(y).compute_hash_keys(y)
        for y in (celsius, 1.8 * celsius + 32, celsius / 1e9)
    ]
    assert len(set(keys[0])) == len(celsius)
    assert_array_equal(keys[0], keys[1])
    assert_array_equal(keys[0], keys[2])
