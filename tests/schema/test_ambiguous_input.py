"""Valid data that resembles footers, headers, identifiers or missing values, and true cases."""

import msgspec
import numpy as np
import pandas as pd
import pytest

from softrules import InputError, read_table
from softrules.data.roles import Roles
from softrules.data.schema_matching import read_matched_batches, read_matched_file
from softrules.data.streaming.profiling import profile_file
from softrules.data.training_table import read_training_file
from softrules.io.formats import delimited
from softrules.io.sources import files
from softrules.schema.columns import UNSEEN_CODE
from softrules.schema.encoding import encode_table
from softrules.schema.inference import infer_schema
from softrules.schema.options import ReadOptions
from softrules.tasks.classification.target import ClassificationTarget

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def make_patients(row_count=60):
    rng = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "site": rng.choice(["Lyon", "Oslo"], row_count),
            "age": rng.integers(20, 90, row_count),
            "change": rng.normal(0, 4, row_count).round(1),
            "y": rng.choice(["no", "yes"], row_count),
        }
    )


CSV_TEXT = make_patients().to_csv(index=False)
COLUMN_SUMS = f"{make_patients().age.sum()},{make_patients().change.sum():.1f}"


@pytest.mark.parametrize(
    ("last_line", "row_count"),
    [
        (f"All,{COLUMN_SUMS},", 60),
        (f"Total,{COLUMN_SUMS},Total", 60),
        (f"Toplam,{COLUMN_SUMS},", 60),
        (f",{COLUMN_SUMS},", 60),
        ("Source: registry,,,", 60),
        ("(60 rows)", 60),
        ("Total hip,55,2.1,", 61),
        ("All,55,,no", 61),
        ("Note: moved,,,no", 61),
    ],
)
def test_only_total_and_note_rows_are_removed_as_footer(write_file, last_line, row_count):
    assert len(read_table(write_file(f"{CSV_TEXT}{last_line}\n"))) == row_count


def test_streamed_file_detects_footer_only_in_last_batch(write_file, monkeypatch):
    monkeypatch.setattr(delimited, "TEXT_BATCH_BYTES", 20_000)
    frame = make_patients(12_000)
    frame["remark"] = "ok"
    frame.loc[::7, "remark"] = None
    text = frame.to_csv(index=False) + f"Total,{frame.age.sum()},,12000,\n"
    assert (
        profile_file(write_file(text), ReadOptions(), Roles(target="y")).target_reader.row_count
        == 12_000
    )
    monkeypatch.setattr(delimited, "TEXT_BATCH_BYTES", 300)
    frame = make_patients(300).assign(
        site=[f"Note: {i}" for i in range(300)], age=None, change=None
    )
    frame.loc[299, ["site", "age"]] = "Lyon", 50
    frame = frame[["site", "y", "age", "change"]]
    assert (
        profile_file(
            write_file(frame.to_csv(index=False)), ReadOptions(), Roles(target="y")
        ).target_reader.row_count
        == 300
    )


@pytest.mark.parametrize("row", ["S0,ND,ND", "S0,lost,lost"])
def test_first_row_with_text_in_numeric_columns_is_not_a_header(write_file, row):
    rows = "".join(f"S{i},{i / 7:.2f},{i / 3:.2f}\n" for i in range(1, 40))
    with pytest.raises(InputError, match="line 2, column 'lead'"):
        read_table(write_file(f"sample,lead,zinc\n{row}\n{rows}S40,lost,1.5\n"))


def test_header_row_takes_precedence_over_description_row(write_file):
    text = CSV_TEXT.replace("\n", "\nStudy site,Age at entry,Change in weight,Outcome\n", 1)
    assert list(read_table(write_file(text))) == list(make_patients())


def test_single_letter_row_before_empty_line_is_not_an_orange_header(write_file):
    assert len(read_table(write_file("cap,odor,ring\nc,s,t\n\n" + "x,f,t\nc,s,f\n" * 10))) == 21


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (r'"5\" pipe, bent"', '5" pipe, bent'),
        (r'"5\""', '5"'),
        (r"'O\'Hare, IL'", "O'Hare, IL"),
        ('"C:\\"', "C:\\"),
    ],
)
def test_backslash_before_quote_is_parsed(write_file, cell, expected):
    assert set(read_table(write_file(CSV_TEXT.replace("Lyon", cell))).site) == {expected, "Oslo"}


@pytest.mark.parametrize(("common", "rare"), [("AA", "Aa"), ("AAA", "Aaa"), ("AABB", "AaBb")])
def test_case_sensitive_codes_are_not_merged(common, rare):
    [column] = infer_schema(pd.DataFrame({"x": [common] * 58 + [rare] * 2}))[0].columns
    assert column.categories == (common, rare)


@pytest.mark.parametrize(
    ("name", "low", "high", "is_feature"),
    [
        ("NO", 1, 120, True),
        ("index", 80, 160, True),
        ("salary", 2e7, 9e7, True),
        ("created", 1.6e9, 1.7e9, True),
        ("order_no", 1e5, 1e6, False),
        ("Sample code number", 6e4, 1e7, False),
        ("caseid", 1e4, 6e6, False),
    ],
)
def test_measurements_are_distinguished_from_keys(name, low, high, is_feature):
    frame = make_patients(365).assign(**{name: np.random.default_rng(0).integers(low, high, 365)})
    assert (not infer_schema(frame)[0].left_out) == is_feature


def test_count_column_with_key_like_name_is_not_excluded():
    sizes = np.random.default_rng(0).geometric(0.3, 500)
    assert not infer_schema(make_patients(500).assign(household_number=sizes))[0].left_out


@pytest.mark.parametrize("token", ["NA", ".", "NULL", "\\N"])
def test_null_token_in_boolean_column_is_missing(write_file, token):
    path = write_file("x,y\n" + f"1,TRUE\n2,FALSE\n3,{token}\n" * 5)
    assert (
        read_table(path).y.isna().sum()
        == read_training_file(path, ReadOptions()).missing_target_count
        == 5
    )


def test_class_that_resembles_null_token_adds_note(write_file):
    file = read_training_file(write_file("x,y\n" + "1,EU\n2,US\n3,NA\n" * 5), ReadOptions())
    assert file.y.nunique() == 3 and "Took 'NA' for a class" in file.notes[0]


def test_na_in_last_row_of_numeric_column_is_missing(write_file):
    frame = read_table(write_file(make_patients(500).to_csv(index=False) + "NA,NA,1.5,no\n\n"))
    assert len(frame) == 501 and frame.iloc[-1].isna().tolist() == [True, True, False, False]


def test_format_1_retains_its_category_encoding(write_file):
    schema = infer_schema(pd.DataFrame({"x": ["a", "b", "NA"] * 5}))[0]
    column = msgspec.structs.replace(schema.columns[0], ignores_case=False)
    format_1_schema = msgspec.structs.replace(schema, columns=(column,))
    error_tokens = pd.DataFrame({"x": ["#DIV/0!", ".a", "#N/A"]})
    np.testing.assert_array_equal(
        encode_table(format_1_schema, error_tokens)[:, 0], [UNSEEN_CODE, UNSEEN_CODE, np.nan]
    )
    assert np.isnan(encode_table(schema, error_tokens)).all()
    from_r = read_matched_file(write_file('"x","z"\n"a",1\nNA,2\n'), ReadOptions(), format_1_schema)
    assert from_r.X.x.tolist() == ["a", "NA"]


def test_missing_code_is_not_applied_to_streamed_binary_target(write_file, monkeypatch):
    monkeypatch.setattr(delimited, "TEXT_BATCH_BYTES", 200)
    monkeypatch.setattr(files, "STREAMING_MIN_BYTES", 100)
    text = "x,y\n" + "0,0\n5,0\n" * 100 + "7,1\n0,1\n" * 50
    path, options = write_file(text), ReadOptions(missing=("0",))
    profile = profile_file(path, options, Roles())
    assert profile.target_reader.label_counts.tolist() == [200, 100]
    assert profile.typed_sample.X.x.isna().sum() == 150
    batches = read_matched_batches(
        path,
        options,
        infer_schema(profile.typed_sample.X, "y")[0],
        ClassificationTarget("y", np.array([0, 1])),
    )
    assert sum(len(batch.y) for batch in batches) == 300
    assert profile_file(
        write_file(text + "9,2\n"), options, Roles()
    ).target_reader.labels.tolist() == [1, 2]


def test_comma_in_dollar_values_is_thousands_separator():
    values = infer_schema(pd.DataFrame({"price": ["$18,632", "$21,040"]}))[1]
    assert values[:, 0].tolist() == [18632, 21040]


def test_decimal_mark_different_from_training_raises(write_file):
    schema = infer_schema(read_table(write_file("x;y\n1,5;a\n2,25;b\n"))[["x"]])[0]
    with pytest.raises(InputError, match="another decimal mark"):
        encode_table(schema, read_table(write_file('x,y\n"1,250",a\n')))


@pytest.mark.parametrize("tokens", [("No", "Yes"), ("n", "y"), ("F", "T")])
def test_stored_booleans_match_boolean_tokens(tokens):
    schema = infer_schema(pd.DataFrame({"x": tokens * 5}))[0]
    assert encode_table(schema, pd.DataFrame({"x": [True, False]}))[:, 0].tolist() == [1, 0]


def test_stored_boolean_matches_token_whose_opposite_is_unseen():
    schema = infer_schema(pd.DataFrame({"x": ["f", None] * 5}))[0]
    encoded = encode_table(schema, pd.DataFrame({"x": [False, True]}))
    assert encoded[:, 0].tolist() == [0, UNSEEN_CODE]


def test_directory_ignores_readme_and_rejects_codes_without_leading_zeros(tmp_path):
    (tmp_path / "README.md").write_text("# Patients\n\nOne file a year.\n")
    make_patients().assign(ward=["01", "02"] * 30).to_parquet(tmp_path / "a.parquet")
    assert profile_file(tmp_path, ReadOptions(), Roles(target="y")).target_reader.row_count == 60
    make_patients().assign(ward=[1, 2] * 30).to_parquet(tmp_path / "b.parquet")
    with pytest.raises(InputError, match="'ward' holds codes with leading zeros"):
        profile_file(tmp_path, ReadOptions(), Roles(target="y"))
