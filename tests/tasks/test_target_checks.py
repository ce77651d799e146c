"""Task inference, and the checks of a target's values, on each route into training."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from softrules import FuzzyRuleClassifier, FuzzyRuleRegressor, InputError
from softrules.data.loader import load_dataset
from softrules.data.roles import Roles
from softrules.data.training_table import read_training_file
from softrules.schema.options import ReadOptions
from softrules.tasks.inference import infer_task
from softrules.tasks.regression.outliers import TargetTails, check_missing_codes
from softrules.tasks.targets import PARSERS

ROW_COUNT = 600
RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=ROW_COUNT)
SCORES = np.round(55 + 12 * NORMAL).astype(int)
ROUTES = ["memory", "file", "streamed", "dask"]


def replace_head(y, *values):
    return np.array([*values, *y[len(values) :]], object if isinstance(values[0], str) else None)


@pytest.fixture(params=ROUTES)
def load_target(request, tmp_path):
    """A function that loads a table with the target `y`, whose task is inferred by default."""

    def load_target(y, task=None):
        frame = pd.DataFrame({"x": NORMAL, "y": y})
        if request.param == "memory":
            parser = PARSERS[task or infer_task(frame["y"])]()
            return load_dataset(frame[["x"]], Roles(target=frame["y"]), parser=parser)
        source = tmp_path / "table.csv"
        frame.to_csv(source, index=False)
        return load_dataset(
            dd.from_pandas(frame, npartitions=3) if request.param == "dask" else source,
            Roles(target="y", task=task),
            parser=lambda task, _: PARSERS[task](),
            is_streamed=request.param != "file",
        )

    return load_target


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (SCORES, "regression"),
        (RNG.poisson(6, ROW_COUNT), "regression"),
        (RNG.poisson(12, ROW_COUNT) * (NORMAL > 0), "regression"),
        (RNG.integers(1, 11, ROW_COUNT) / 2, "regression"),
        (np.random.default_rng(1).integers(101, size=ROW_COUNT), "regression"),
        (np.random.default_rng(1).integers(18, 66, ROW_COUNT), "regression"),
        (np.random.default_rng(1).integers(21, size=ROW_COUNT) * 5, "regression"),
        (RNG.integers(1, 27, ROW_COUNT), "classification"),
        (np.arange(ROW_COUNT) % 45, "classification"),
        (
            RNG.choice(100 + 7 * np.arange(15), ROW_COUNT, p=RNG.dirichlet([3] * 15)),
            "classification",
        ),
        (RNG.binomial(5, 0.5, ROW_COUNT), "classification"),
    ],
)
def test_scores_and_counts_are_regression_and_codes_are_classes(load_target, y, expected):
    assert load_target(y).dataset.target.task.name == expected


def test_column_name_decides_an_ambiguous_task():
    assert infer_task(pd.Series(np.arange(ROW_COUNT) % 45, name="ExamScore")) == "regression"
    assert infer_task(pd.Series(SCORES, name="product_code")) == "classification"
    assert infer_task([f"{score:03}" for score in SCORES]) == "classification"
    assert infer_task([f"${score}" for score in SCORES // 4]) == "regression"


def test_task_of_a_frequency_table_follows_its_counts(tmp_path):
    y = np.arange(15).repeat(2)
    table = pd.DataFrame({"x": np.arange(30) % 2, "y": y, "count": 60 - (y - 7) ** 2})
    table.to_csv(path := tmp_path / "counts.csv", index=False)
    for weight, expected in [("count", "regression"), (None, "classification")]:
        file = read_training_file(path, ReadOptions(), Roles(target="y", weight=weight))
        assert file.parser.task_name == expected


def test_classifier_accepts_integer_scores_from_a_path_as_in_memory(tmp_path):
    frame = pd.DataFrame({"x": NORMAL, "y": (SCORES // 4).clip(8, 20)})
    assert infer_task(frame["y"]) == "regression"
    frame.to_csv(tmp_path / "table.csv", index=False)
    assert len(FuzzyRuleClassifier(1).fit(tmp_path / "table.csv", "y").classes_) == 13


def test_missing_code_error_names_value_and_remedies(load_target):
    y = np.where(np.arange(ROW_COUNT) % 100 == 0, -200, np.exp(NORMAL))
    with pytest.raises(InputError, match=r"is -200 in 6 rows.*`missing`.*`check_target=False`"):
        load_target(y)


def test_word_among_quantities_is_named(load_target):
    y = replace_head((SCORES // 5 / 4).astype(str), "Unrated", "Unrated")
    with pytest.raises(InputError, match=r"(row 1|line 2).*'Unrated' is not a number.*`missing`"):
        load_target(y)


def test_target_beyond_magnitude_limit_is_named_with_its_row(load_target):
    with pytest.raises(InputError, match=r"(row 2|line 3).*1\.797.*e\+308.*1e\+50.*`missing`"):
        load_target(replace_head(NORMAL, 0.5, np.finfo(float).max))
    with pytest.raises(InputError, match="limit is 1e-50: rescale it"):
        load_target(NORMAL * 1e-310)


@pytest.mark.parametrize(
    ("y", "pattern"),
    [
        (replace_head(np.where(NORMAL > 0, "Yes", "No"), "No", "Yes."), "'Yes.' is the only row"),
        (replace_head(1000 + NORMAL, 1000.5, 8200.5), "'8200.5' is far from every other"),
    ],
)
def test_suspect_row_is_named_once(load_target, y, pattern):
    loaded = load_target(y)
    [note] = [note for note in (*loaded.table.notes, *loaded.schema_notes) if pattern in note]
    assert "row 2," in note or "line 3," in note


@pytest.mark.parametrize(
    ("y", "codes"),
    [
        (np.exp(6 + NORMAL), [-999]),
        (np.exp(6 + NORMAL), [-200, -200]),
        (np.exp(NORMAL), [-9, -9, -8, -8, -7, -7]),
        (NORMAL, [-200, -200]),
        (NORMAL, [-9999.9]),
        (SCORES, [-99, 998, 999, 999]),
        (SCORES, [65535]),
        (NORMAL, [3.4028235e38]),
        (SCORES % 5, [99, 99]),
    ],
)
def test_every_missing_code_is_listed(y, codes):
    with pytest.raises(InputError, match=f"in {len(codes)} rows?,") as error:
        check_missing_codes(TargetTails.from_values(replace_head(y, *codes)), "y")
    assert all(str(code) in str(error.value) for code in codes)


@pytest.mark.parametrize(
    "y",
    [
        np.where(NORMAL > 2, 5000 + NORMAL, 100 + NORMAL),  # a rare group
        np.where(NORMAL > 2, 10_000, 100 + NORMAL),  # a fixed payment
        np.where(NORMAL > 0, 5000 + NORMAL, 0),  # zero-inflated
        np.exp(2 * NORMAL),
        np.minimum(SCORES + 30, 99),  # censored at a value that could be a code
        np.maximum(SCORES - 30, -1),
    ],
)
def test_real_extreme_values_raise_no_error_or_note(y):
    loaded = load_dataset(NORMAL[:, None], Roles(target=y), parser=PARSERS["regression"]())
    assert loaded.schema_notes == []


def test_tails_of_batches_add_up_to_those_of_the_table():
    first, second, both = map(TargetTails.from_values, (SCORES[:50], SCORES[50:], SCORES))
    assert (first + second).values.tolist() == both.values.tolist()
    assert (first + second).counts.tolist() == both.counts.tolist()


@pytest.mark.parametrize("method", ["refit", "recalibrate"])
def test_edit_refuses_a_missing_code(method):
    model = FuzzyRuleRegressor().fit(NORMAL[:, None], SCORES + 9 * np.roll(NORMAL, 1))
    with pytest.raises(InputError, match="is -999 in 2 rows"):
        getattr(model, method)(NORMAL[:, None], replace_head(SCORES, -999, -999))


def test_check_target_false_fits_a_value_that_looks_like_a_code():
    X, y = (NORMAL[:, None] > 1) * 1.0, np.where(NORMAL > 1, -200, SCORES / 50)
    with pytest.raises(InputError, match="check_target=False"):
        FuzzyRuleRegressor().fit(X, y)
    assert FuzzyRuleRegressor(check_target=False).fit(X, y).model_.audit.rows == ROW_COUNT
