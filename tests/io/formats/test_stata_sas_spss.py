from datetime import date

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from softrules import InputError, read_table
from softrules.data.schema_matching import read_matched_file
from softrules.schema.encoding import encode_table
from softrules.schema.inference import infer_schema
from softrules.schema.options import ReadOptions

pyreadstat = pytest.importorskip("pyreadstat")

FRAME = pd.DataFrame(
    {
        "sex": [1.0, 2, 2, 1, np.nan],
        "age": [0.0, 41, 57, 63, 99],
        "seen": [date(2024, 3, day) for day in range(1, 6)],
        "city": ["Lyon", "Oslo", "", "Lyon", "Oslo"],
    }
)
LABELS = {"sex": {1: "male", 2: "female"}, "age": {99: "refused"}}


def test_stata_reads_labels_and_dates_and_warns_of_labelled_numbers(tmp_path):
    path = tmp_path / "t.dta"
    pyreadstat.write_dta(FRAME, path, variable_value_labels=LABELS)
    with pytest.warns(
        UserWarning, match="'age' as numbers, though some have labels: '99 = refused'"
    ):
        frame = read_table(path)
    assert frame.sex[:4].tolist() == ["male", "female", "female", "male"]
    assert (frame.seen[1], frame.isna().sum().tolist()) == (pd.Timestamp(2024, 3, 2), [1, 0, 0, 1])


def test_stata_extended_missing_values_are_missing(tmp_path):
    frame, path = pd.DataFrame({"x": [1.5, "a", 2.5], "y": 1}), tmp_path / "t.dta"
    pyreadstat.write_dta(frame, path, missing_user_values={"x": ["a"]})
    assert_array_equal(read_table(path).x, [1.5, np.nan, 2.5])


def test_spss_missing_codes_are_applied_and_saved_in_schema(tmp_path):
    path, ranges = tmp_path / "t.sav", {"age": [{"lo": 90, "hi": 99}, -1]}
    pyreadstat.write_sav(FRAME, path, variable_value_labels=LABELS, missing_ranges=ranges)
    frame = read_table(path)
    assert_array_equal(frame.age, [0, 41, 57, 63, np.nan])
    assert (frame.sex[1], frame.seen[1]) == ("female", pd.Timestamp(2024, 3, 2))
    schema = infer_schema(frame[["age"]])[0]
    assert np.isnan(encode_table(schema, pd.DataFrame({"age": [99, -1]}))).all()


def test_labelled_value_is_numeric_for_numeric_feature(tmp_path):
    path = tmp_path / "t.sav"
    pyreadstat.write_sav(FRAME[4:], path, variable_value_labels=LABELS)
    schema = infer_schema(FRAME[["age"]])[0]
    assert encode_table(schema, read_matched_file(path, ReadOptions(), schema).X).tolist() == [[99]]


def test_sas_transport_preserves_zeros_and_dates(tmp_path):
    pyreadstat.write_xport(FRAME, tmp_path / "t.xpt", file_format_version=5)
    frame = read_table(tmp_path / "t.xpt")
    assert (frame.age.tolist(), frame.seen[1]) == ([0, 41, 57, 63, 99], pd.Timestamp(2024, 3, 2))


@pytest.mark.parametrize("writer", ["write_dta", "write_sav", "write_xport"])
def test_truncated_file_is_rejected(tmp_path, writer):
    getattr(pyreadstat, writer)(FRAME, path := tmp_path / "t")
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(InputError, match="corrupt"):
        read_table(path)


@pytest.mark.parametrize("version", [5, 8])
def test_sas_transport_preserves_accents_and_trailing_rows_with_empty_text(tmp_path, version):
    frame = pd.DataFrame({"age": range(33), "city": ["Zürich"] * 30 + [""] * 3})
    pyreadstat.write_xport(frame, tmp_path / "t.xpt", file_format_version=version)
    result = read_table(tmp_path / "t.xpt")
    assert result.age.tolist() == list(range(33))
    assert result.city.value_counts().to_dict() == {"Zürich": 30}
