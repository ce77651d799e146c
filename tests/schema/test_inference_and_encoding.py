from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from softrules import InputError
from softrules.schema.columns import UNSEEN_CODE
from softrules.schema.encoding import encode_table
from softrules.schema.inference import infer_schema
from tests.io.samples import make_customers

X = make_customers().drop(columns="churn")
SCHEMA, VALUES = infer_schema(X)


def infer_single_column(cells, **options):
    schema, values = infer_schema(pd.DataFrame({"x": cells}), **options)
    return schema, values[:, 0]


@pytest.mark.parametrize(
    "table",
    [
        X.convert_dtypes(),
        X.convert_dtypes(dtype_backend="pyarrow"),
        X.astype(object),
        X.astype(str),
        X.astype({"city": pd.CategoricalDtype(["Zürich", "Oslo", "São Paulo", "New York"])}),
        X.assign(joined=X.joined.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
        X.assign(joined=X.joined.dt.date, income=X.income.map(lambda x: Decimal(str(x)))),
        pl.from_pandas(X),
        pl.from_pandas(X).cast({"city": pl.Categorical, "joined": pl.Date}),
        pl.from_pandas(X).cast({"age": pl.Int128}),
        pa.Table.from_pandas(X),
        X.to_dict("records"),
        X.to_dict("list"),
        X.to_records(index=False),
    ],
)
def test_all_frame_types_give_equal_schema_and_encoding(table):
    schema, values = infer_schema(table)
    assert schema == SCHEMA
    assert_array_equal(values, VALUES)
    assert_array_equal(encode_table(SCHEMA, table), VALUES)


def test_numbers_categories_and_dates_encode_as_documented():
    frame = pd.DataFrame({"n": [1.5, None], "c": ["b", "a"], "d": [date(1970, 1, 11), None]})
    assert_array_equal(infer_schema(frame)[1], [[1.5, 1, 10], [np.nan, 0, np.nan]])


def test_columns_are_matched_by_name_and_arrays_by_position():
    assert_array_equal(encode_table(SCHEMA, X.iloc[:, ::-1].assign(extra=1)), VALUES)
    assert_array_equal(encode_table(SCHEMA, X.rename(columns=str.upper)), VALUES)
    assert_array_equal(encode_table(SCHEMA, X.to_numpy()), VALUES)
    assert_array_equal(encode_table(SCHEMA, X.to_numpy().tolist()), VALUES)
    with pytest.raises(InputError, match="lacks the model's column 'rate'; it has 'speed'"):
        encode_table(SCHEMA, X.rename(columns={"rate": "speed"}))


def test_columns_with_default_integer_labels_may_be_reordered():
    frame = pd.DataFrame(np.random.default_rng(0).random((5, 3)))
    schema, values = infer_schema(frame)
    assert_array_equal(encode_table(schema, frame[[2, 0, 1]]), values)


def test_single_row_encoding_equals_table_encoding():
    assert_array_equal(
        np.vstack([encode_table(SCHEMA, X[i : i + 1]) for i in range(len(X))]), VALUES
    )


def test_dict_of_scalars_is_one_row():
    assert_array_equal(encode_table(SCHEMA, X.iloc[0].to_dict()), VALUES[:1])


def test_only_requested_columns_are_encoded():
    assert_array_equal(encode_table(SCHEMA, X, [1, 4]), np.where([0, 1, 0, 0, 1, 0], VALUES, 0))


@pytest.mark.parametrize(
    ("training_cells", "new_cells", "expected_codes"),
    [
        ([1, 2], ["1", "2.0", " 2 ", "3"], [0, 1, 1, UNSEEN_CODE]),
        (["1", "2"], [1.0, 2.0, np.nan], [0, 1, np.nan]),
        ([True, False], ["TRUE", "false", "1", "?"], [1, 0, 1, np.nan]),
        (["01", "1"], ["01", "1", "001"], [0, 1, UNSEEN_CODE]),
        (["01", "02"], ["1", "02"], [UNSEEN_CODE, 1]),
        (["01", "02"], [1, 2], [0, 1]),
        (["NA", "é"], ["NA", "e\u0301", "null", None], [0, 1, np.nan, np.nan]),
        (["Yes", "yes"], ["yes", "Yes", "YES"], [1, 0, UNSEEN_CODE]),
    ],
)
@pytest.mark.parametrize("repeats", [1, 40])
def test_categories_match_across_representations(
    training_cells, new_cells, expected_codes, repeats
):
    schema, _ = infer_single_column(training_cells, categorical=["x"])
    assert_array_equal(
        encode_table(schema, pd.DataFrame({"x": new_cells * repeats}))[:, 0],
        expected_codes * repeats,
    )


@given(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=20), st.sampled_from([".", ","]))
def test_formatted_numbers_parse_to_python_float_values(numbers, mark):
    texts = [f"{number:,.2f}" for number in [*numbers, 0.5, 7]]
    swapped = [t.translate(str.maketrans(",.", ".,")) if mark == "," else t for t in texts]
    assert infer_single_column(swapped)[1].tolist() == [
        float(text.replace(",", "")) for text in texts
    ]


@pytest.mark.filterwarnings("ignore:Read a column of whole numbers")
@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["29.85", " ", "1889.5"], "number"),
        (["0", "1", "2", "3+"] * 10, "category"),
        (["01", "02", "11"], "category"),
        (["1.2.10", "1.3.11", "1.2.10"], "category"),
        (["A17", "204", "B9", "310"] * 10, "category"),
        (["1.5", "2.5", *[""] * 500], "number"),
        (["2020-01", "2020-03", "2021-03"], "date"),
        (["JAN2020", "2020m3", "03/2021", "2020年4月", "May-21"], "date"),
        (["2009-10", "2010-11", "2011-12"], "category"),
        (["3", "4", "5", "6", "8"] * 6 + ["rotary"], "category"),
        (["36 months", "60 months"], "category"),
        ([True, np.nan, False], "category"),
        (["1 Mar 2024", "2024-03-02", ""], "date"),
    ],
)
def test_column_kind_is_inferred_from_cells(cells, kind):
    assert infer_single_column(cells)[0].columns[0].kind == kind


def test_invalid_cell_in_number_or_date_column_raises():
    numbers = [str(i / 4) for i in range(100)]
    for cells in ([*numbers, "five"], [*numbers, *["low"] * 30], [*map(float, numbers), "five"]):
        with pytest.raises(InputError, match=r"row 101, column 'x': '.*' is not a number"):
            infer_single_column(cells)
    with pytest.raises(InputError, match="row 1, column 'age': 'old' is not a number"):
        encode_table(SCHEMA, X.assign(age="old"))
    with pytest.raises(InputError, match="'joined': '44762' is not a date"):
        encode_table(SCHEMA, X.assign(joined=44762))


def test_excluded_columns_have_expected_reasons():
    n_rows = len(X)
    frame = X.assign(
        one=1,
        nothing=None,
        infinite=np.inf,
        position=np.random.default_rng(0).permutation(n_rows),
        line=[f"{i}.0" for i in range(n_rows)],
        patient_id=np.arange(n_rows) * 977,
        code=[f"C{i}" for i in range(n_rows)],
        remark=[f"seen on day {i}" for i in range(n_rows)],
        year=np.arange(1980, 1980 + n_rows),
    )
    reasons = {column.name: column.reason for column in infer_schema(frame)[0].left_out}
    assert reasons == {
        "one": "constant",
        "nothing": "empty",
        "infinite": "empty",
        "position": "row number",
        "line": "row number",
        "patient_id": "identifier",
        "code": "identifier",
        "remark": "free text",
    }
    assert "code" in [c.name for c in infer_schema(frame, categorical=["code"])[0].columns]
    with pytest.raises(InputError, match=r"no column can serve as a feature .*one: constant"):
        infer_schema(frame[["one"]])


def test_infinities_are_clipped_without_mutating_input():
    array = np.asfortranarray([[1.0], [np.inf], [3.0], [-np.inf]])
    assert infer_schema(array)[1][:, 0].tolist() == [1, 3, 3, 1]
    assert np.isinf(array).sum() == 2


def test_ten_thousand_categories_are_encoded():
    schema, values = infer_single_column([f"c{i % 10_000:04}" for i in range(30_000)])
    assert len(schema.columns[0].categories) == 10_000
    assert_array_equal(values, np.arange(30_000) % 10_000)
