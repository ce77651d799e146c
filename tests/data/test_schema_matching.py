import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from numpy.testing import assert_array_equal

from softrules import InputError
from softrules.data.schema_matching import read_matched_file
from softrules.data.training_table import read_training_file
from softrules.schema.encoding import encode_table
from softrules.schema.inference import infer_schema
from softrules.schema.options import ReadOptions
from softrules.tasks.classification.target import ClassificationTarget
from tests.io.samples import make_customers

FRAME = make_customers()
SCHEMA, VALUES = infer_schema(FRAME.drop(columns="churn"), "churn")
TARGET = ClassificationTarget("churn", np.array(["no", "yes"], dtype=object))


def encode_file(path, schema=SCHEMA):
    return encode_table(schema, read_matched_file(path, ReadOptions(), schema).X)


@pytest.mark.parametrize("csv_options", [{}, {"sep": ";", "decimal": ","}, {"sep": "\t"}])
@pytest.mark.parametrize("header", [True, False])
def test_single_row_file_is_encoded_as_in_training(write_file, csv_options, header):
    for i in range(5):
        row = (
            FRAME[i : i + 1].drop(columns="churn").to_csv(index=False, header=header, **csv_options)
        )
        assert_array_equal(encode_file(write_file(row)), VALUES[i : i + 1])


def test_empty_row_is_preserved_in_order(write_file):
    lines = FRAME[:3].iloc[:, ::-1].to_csv(index=False).splitlines()
    values = encode_file(write_file("\n".join([*lines[:2], ",,,,,,", *lines[2:]])))
    assert_array_equal(values, np.insert(VALUES[:3], 1, np.nan, axis=0))


def test_training_range_resolves_ambiguous_number(write_file):
    schema = infer_schema(pd.DataFrame({"pay": [900, 5000], "dose": [0.5, 3.0]}))[0]
    assert encode_file(write_file("pay;dose\n1.234;1.234\n"), schema).tolist() == [[1234, 1.234]]


def test_training_order_resolves_ambiguous_date_with_same_separator(write_file):
    file = read_training_file(
        write_file("day,x,y\n25/01/1970,1,a\n26/01/1970,2,b\n"), ReadOptions()
    )
    schema = infer_schema(file.X)[0]
    assert encode_file(write_file("day,x\n01/02/1970,1\n"), schema)[0, 0] == 31
    with pytest.raises(InputError, match="ambiguous date"):
        encode_file(write_file("day,x\n01-02-1970,1\n"), schema)


def test_single_column_file_is_parsed_with_decimal_comma(write_file):
    schema = infer_schema(pd.DataFrame({"body mass": [0.5, 3.0]}))[0]
    assert_array_equal(
        encode_file(write_file('body mass\n1,5\n""\n2,5\n'), schema), [[1.5], [np.nan], [2.5]]
    )


def test_headerless_file_may_have_target_at_training_index(write_file):
    path = write_file(FRAME[["churn", *SCHEMA.names]].to_csv(index=False, header=False))
    assert_array_equal(encode_file(path, replace(SCHEMA, target_position=0)), VALUES)
    with pytest.raises(InputError, match="the file has 7 and the model takes 6"):
        encode_file(path)


def test_first_row_of_known_categories_is_not_read_as_header(write_file):
    schema = infer_schema(pd.DataFrame({"a": ["n", "y"], "b": ["n", "y"]}))[0]
    assert encode_file(write_file("y,y\nn,n\nn,n\n"), schema).tolist() == [[1, 1], [0, 0], [0, 0]]


def test_labels_are_matched_to_model_classes(write_file):
    rows = FRAME[:4].assign(churn=["yes.", " NO", "", "no"])
    file = read_matched_file(write_file(rows.to_csv(index=False)), ReadOptions(), SCHEMA, TARGET)
    assert file.y.tolist() == ["yes", "no", "no"]
    assert file.get_raw_column("zip").tolist() == FRAME.zip[[0, 1, 3]].tolist()
    path = write_file(rows.assign(churn="maybe").to_csv(index=False))
    with pytest.raises(InputError, match="line 2, column 'churn': 'maybe' is not one of"):
        read_matched_file(path, ReadOptions(), SCHEMA, TARGET)
