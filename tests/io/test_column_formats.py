"""A model saves the source format of each column, and checks new files and frames against it."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from numpy.testing import assert_array_equal

from softrules import FuzzyRuleClassifier, InputError, load, read_table
from softrules.data.roles import Roles
from softrules.data.schema_matching import read_matched_file
from softrules.data.training_table import read_training_file
from softrules.schema.columns import UNSEEN_CODE
from softrules.schema.encoding import encode_table, find_present_columns
from softrules.schema.inference import infer_schema
from softrules.schema.options import ReadOptions
from softrules.tasks.classification.target import ClassificationTarget
from softrules.tasks.regression.target import RegressionTarget


def build_csv(*cells):
    return "x;y\n" + "".join(f"{cell};{'ab'[i % 2]}\n" for i, cell in enumerate(cells))


@pytest.fixture(params=["file", "frame from read_table", "frame of text"])
def encode_new_cells(request, write_file):
    """Return a function that encodes `new_cells` with the schema inferred from `training_cells`."""

    def encode_cells(training_cells, new_cells, new_options=None, **options):
        file = read_training_file(write_file(build_csv(*training_cells)), ReadOptions(**options))
        schema, path = infer_schema(file.X)[0], write_file(build_csv(*new_cells), "new.csv")
        if request.param == "file":
            table = read_matched_file(path, ReadOptions(**new_options or {}), schema).X
        elif new_options or request.param == "frame from read_table":
            table = read_table(path, header=True, **new_options or {})
        else:
            table = pd.DataFrame({"x": new_cells})
        return encode_table(schema, table)[:, 0]

    return encode_cells


@pytest.mark.parametrize(
    ("training_cells", "new_cells", "missing", "expected"),
    [
        (["20", "40", "-999"], ["-999", "-999.0", "30"], "-999", [np.nan, np.nan, 30]),
        (["20", "40"], ["-999", "30"], "-999", [np.nan, 30]),
        (["20,5", "40", "-999,0"], ["-999,0", "30,5"], "-999", [np.nan, 30.5]),
        (["red", "blue", "unknown"] * 4, ["unknown", "red"], "unknown", [np.nan, 1]),
    ],
)
def test_training_missing_codes_apply_to_new_rows(
    encode_new_cells, training_cells, new_cells, missing, expected
):
    assert_array_equal(encode_new_cells(training_cells, new_cells, missing=(missing,)), expected)


def test_saved_model_scores_missing_code_as_missing_value(write_file, tmp_path):
    rows = "".join(f"{age},{'bad' if age < 0 else 'good'}\n" for age in [*range(20, 60), -9] * 20)
    frame = read_table(write_file("age,y\n" + rows), missing=-9)
    FuzzyRuleClassifier().fit(frame[["age"]], frame.y).save(tmp_path / "m.json")
    assert load(tmp_path / "m.json").predict(np.array([[-9], [np.nan], [20]])).tolist() == [
        "bad",
        "bad",
        "good",
    ]


def test_missing_code_restored_after_reading_is_value(write_file):
    frame = read_table(write_file(build_csv(0, 5, 7)), missing=0)
    assert infer_schema(frame[["x"]].fillna(0))[0].columns[0].missing_codes == ()


@pytest.mark.parametrize(
    ("training_cells", "new_cells", "cause"),
    [
        (["25/01/2024", "26/01/2024"], ["01/02/2024", "02/13/2024"], "another order"),
        (
            ["25/01/2024", "26/01/2024"],
            ["14/02/2024", "15/02/2024", "02/13/2024"],
            "not a date|were day first",
        ),
        (["1,200.50", "3,400.25"], ["1,250", "2,750", "1,5"], "decimal"),
        (["5%", "20%"], ["0.12", "0.07"], "may be a fraction"),
        (["0.05", "0.2"], ["0.5%", "0.1%"], "write this column as fractions"),
        (["$5", "$20"], ["€7", "€9"], "is in €, but the training table was in \\$"),
        (["$5", "$20"], ["$7", "¥900", "$8"], "'¥900' is not in \\$"),
    ],
)
def test_rows_that_contradict_training_format_are_rejected(
    encode_new_cells, training_cells, new_cells, cause
):
    with pytest.raises(InputError, match=cause):
        encode_new_cells(training_cells, new_cells)


@pytest.mark.parametrize(
    ("training_cells", "new_cells", "new_options", "expected"),
    [
        (["25/01/1970", "26/01/1970"], ["01/02/1970", "01/13/1970"], {"day_first": False}, [1, 12]),
        (["5%", "20%"], ["0.5%", "0%"], None, [0.5, 0]),
        (["5%", "20%"], ["12", "7.5"], None, [12, 7.5]),
        (["$5", "$20"], ["7 USD", "9"], None, [7, 9]),
        (["1,5", "2,25"], ["1.5", "2.125", "2.5"], None, [1.5, 2.125, 2.5]),
    ],
)
def test_unambiguous_rows_in_other_format_are_accepted(
    encode_new_cells, training_cells, new_cells, new_options, expected
):
    assert encode_new_cells(training_cells, new_cells, new_options).tolist() == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["12%", "0.12", "7%"],
        ["$5", "¥500", "$7"],
        ["1 kg", "2 g", *(f"{i}.5 kg" for i in range(9))],
    ],
)
def test_mixed_units_are_rejected_in_training(write_file, cells):
    with pytest.raises(InputError, match=r"line 3, .* one unit"):
        read_table(write_file(build_csv(*cells)))


def test_durations_are_encoded_as_days_and_rejected_for_plain_numbers():
    durations = pd.DataFrame({"x": pd.to_timedelta([12, 36], "h")})
    schema, values = infer_schema(durations)
    assert (schema.columns[0].unit, values.tolist()) == ("days", [[0.5], [1.5]])
    assert_array_equal(encode_table(schema, durations.astype(str)), values)
    with pytest.raises(InputError, match="is a duration"):
        encode_table(infer_schema(pd.DataFrame({"x": [12, 36]}))[0], durations)


def test_category_case_is_ignored_except_in_format_1():
    schema = infer_schema(pd.DataFrame({"x": ["yes", "Zürich"]}))[0]
    new = pd.DataFrame({"x": ["Yes", "yES", "ZÜRICH", "zürich"]})
    assert encode_table(schema, new)[:, 0].tolist() == [1, 1, 0, 0]
    format_1_schema = replace(schema, columns=(replace(schema.columns[0], ignores_case=False),))
    assert (encode_table(format_1_schema, new) == UNSEEN_CODE).all()


def test_rare_spelling_is_merged_into_frequent_category():
    frame = pd.DataFrame(
        {"x": ["Lyon"] * 20 + ["lyon", "Lyon.", "Ｌｙｏｎ", "Oslo"] + ["paris"] * 5}
    )
    with pytest.warns(UserWarning, match="rare spelling .* was read as 'Lyon'"):
        schema, values = infer_schema(frame)
    assert schema.columns[0].categories == ("Lyon", "Oslo", "paris")
    assert values[:, 0].tolist() == [0] * 23 + [1] + [2] * 5
    assert_array_equal(encode_table(schema, frame), values)


def test_frequent_spellings_remain_separate_categories():
    with pytest.warns(UserWarning, match="look alike but stay apart"):
        schema, _ = infer_schema(pd.DataFrame({"x": ["Lyon"] * 20 + ["lyon"] * 9}))
    assert schema.columns[0].categories == ("Lyon", "lyon")


def test_unused_column_may_be_absent(write_file):
    schema = infer_schema(pd.DataFrame({"a": [1, 2], "b": [3, 4]}))[0]
    X = read_matched_file(write_file("B,c\n5,6\n"), ReadOptions(), schema).X
    assert (find_present_columns(schema, X), encode_table(schema, X, [1]).tolist()) == (
        [1],
        [[0, 5]],
    )
    with pytest.raises(InputError, match="lacks the model's column 'a'; it has 'c'"):
        encode_table(schema, X, [0])


def test_detection_limits_are_numbers_and_bands_are_categories(write_file):
    with pytest.warns(UserWarning, match="Read limits as the numbers"):
        frame = read_table(write_file(build_csv("<0.2", "< 0.2", "≥9", *np.arange(1, 9, 0.5))))
    assert frame.x[:4].tolist() == [0.2, 0.2, 9, 1]
    assert read_table(write_file(build_csv(*["1", "2", ">2"] * 5))).x.dtype == "category"


@pytest.mark.parametrize("template", ["${:,}", "{}%", "{:,} €"])
def test_target_with_unit_is_numeric(write_file, template):
    targets = [950 + 37 * i for i in range(40)]
    path = write_file("x\ty\n" + "".join(f"1\t{template.format(y)}\n" for y in targets) + "2\t\n")
    file = read_training_file(path, ReadOptions())
    assert (file.parser.task_name, file.y.tolist(), file.missing_target_count) == (
        "regression",
        targets,
        1,
    )
    schema = infer_schema(file.X.assign(x=targets), "y")[0]
    assert (
        read_matched_file(path, ReadOptions(), schema, RegressionTarget("y")).y.tolist() == targets
    )


def test_task_is_inferred_from_target_unless_declared(write_file):
    assert read_training_file("sample:cars", ReadOptions()).parser.task_name == "regression"
    declared = read_training_file(
        "sample:cars", ReadOptions(), Roles(categorical=["litres_per_100km"])
    )
    assert (declared.parser.task_name, declared.y.dtype) == ("classification", "category")
    assert (
        read_training_file("sample:cars", ReadOptions(), Roles(target="cylinders")).parser.task_name
        == "classification"
    )
    file = read_training_file(
        "sample:cars", ReadOptions(), Roles(target="cylinders", numeric=["cylinders"])
    )
    assert file.parser.task_name == "regression"
    with pytest.raises(InputError, match="line 42, column 'y': 'lots' is not a number"):
        read_training_file(
            write_file("x,y\n" + "".join(f"1,{i}.5\n" for i in range(40)) + "1,lots\n"),
            ReadOptions(),
        )


def test_missing_code_skips_binary_target_and_is_reported_for_multiclass(write_file):
    path, options = write_file("x,y\n0,0\n5,1\n7,0\n"), ReadOptions(missing=("0",))
    file = read_training_file(path, options)
    assert (file.y.tolist(), file.X.x.isna().tolist()) == ([0, 1, 0], [True, False, False])
    schema = infer_schema(file.X, "y")[0]
    assert read_matched_file(
        path, options, schema, ClassificationTarget("y", np.array([0, 1]))
    ).y.tolist() == [0, 1, 0]
    file = read_training_file(write_file("x,y\n3,0\n5,1\n7,2\n"), options)
    assert (file.y.tolist(), file.missing_target_count) == ([1, 2], 1)
    assert "`missing`" in file.notes[0]
