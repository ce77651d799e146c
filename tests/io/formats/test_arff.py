import csv
import re
import subprocess
from pathlib import Path

import arff
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from softrules import InputError, read_table
from softrules.schema.inference import infer_schema

WEKA = Path("/usr/share/java/weka.jar")

words = st.text("ab ,'\"%{}\\é", min_size=1, max_size=5).map(lambda word: f"x{word}x")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.floats(-1e9, 1e9), words), min_size=1, max_size=8))
def test_liac_arff_output_round_trips(write_file, rows):
    attributes = [("a number", "REAL"), ("word", sorted({word for _, word in rows}))]
    content = arff.dumps({"relation": "r", "attributes": attributes, "data": rows})
    frame = read_table(write_file(content))
    assert list(frame) == ["a number", "word"]
    assert list(frame.itertuples(index=False, name=None)) == rows


def test_sparse_rows_default_to_zero_and_first_level(write_file):
    header = "@relation r\n@attribute y {b, a}\n@attribute x numeric\n@data\n"
    frame = read_table(write_file(header + "{0 a, 1 2.5}\n{}\n"))
    assert frame.to_dict("list") == {"y": ["a", "b"], "x": [2.5, 0]}
    with pytest.raises(InputError, match="line 5 is truncated"):
        read_table(write_file(header + "{0 a, 1 2"))


def test_keel_output_column_is_last(write_file):
    header = (
        "@relation r\n@attribute y{a,b}\n@attribute x real[0, 3]\n@inputs x\n@outputs y\n@data\n"
    )
    frame = read_table(write_file(header + "a, 1\nb, <null>\n"))
    assert (list(frame), frame.x.isna().tolist()) == (["x", "y"], [False, True])


HEADER = "@RELATION r % made up\n@attribute x numeric % a note\n@attribute 'c d' {'a b',no,'?'}\n"
EDGE_CASES = {
    "comments": (HEADER + "@data\n1,no % odd\n% whole\n2,'a b'%x\n", [1, 2], ["no", "a b"]),
    "whitespace": (HEADER + "@data\n1\t'a b'\n2 ,, no\n", [1, 2], ["a b", "no"]),
    "question marks": (HEADER + "@data\n1,'?'\n007,?\n", [1, 7], ["?", None]),
    "weights": (HEADER + "@data\n1,no,{5}\n{0 2},{3}\n{1 no}\n", [1, 2, 0], ["no", "a b", "no"]),
    "escapes": (
        "@relation r\n@attribute x real\n@attribute s string\n@data\n1,'it\\'s\\101'\n2,\"01\"\n",
        [1, 2],
        ["it'sA", "01"],
    ),
    "dates": (
        "@relation r\n@attribute x real\n@attribute d date 'MM.dd.yyyy HH:mm'\n@data\n"
        "1,'03.05.2024 08:30'\n{0 2}\n",
        [1, 2],
        [pd.Timestamp(2024, 3, 5, 8, 30), pd.Timestamp(0)],
    ),
    "months": (
        "@relation r\n@attribute x real\n@attribute d date yyyyMM\n@data\n1,202411\n",
        [1],
        [pd.Timestamp(2024, 11, 1)],
    ),
    "default dates": (
        "@relation r\n@attribute x real\n@attribute d date\n@data\n1,2024-03-05T08:30:00\n",
        [1],
        [pd.Timestamp(2024, 3, 5, 8, 30)],
    ),
}


def read_columns(path):
    frame = read_table(path).astype(object)
    return list(frame.where(frame.notna(), None).to_dict("list").values())


@pytest.mark.filterwarnings("ignore:.*row weights")
@pytest.mark.parametrize("name", EDGE_CASES)
def test_edge_cases_are_read_as_declared(write_file, name):
    content, *expected = EDGE_CASES[name]
    assert read_columns(write_file(content)) == expected


@pytest.mark.skipif(not WEKA.exists(), reason="Debian's weka is not installed")
@pytest.mark.parametrize("name", EDGE_CASES)
def test_weka_reads_same_values(write_file, name):
    content, *expected = EDGE_CASES[name]
    command = ["java", "-Duser.timezone=UTC", "-cp", WEKA]
    arguments = [
        "weka.filters.unsupervised.instance.SparseToNonSparse",
        "-i",
        write_file(content, "t.arff"),
    ]
    dense_output = subprocess.run(
        [*command, *arguments], capture_output=True, text=True, check=True
    ).stdout
    header, _, rows = re.sub(r",\{\d+\}", "", dense_output).partition("@data\n")
    cells = list(csv.reader(rows.strip().splitlines(), quotechar="'", escapechar="\\"))
    assert [float(row[0]) for row in cells] == expected[0]
    date_format = {"dates": "%m.%d.%Y %H:%M", "months": "%Y%m"}.get(name, "%Y-%m-%dT%H:%M:%S")
    expected_cells = [
        x.strftime(date_format) if " date" in header else x or "?" for x in expected[1]
    ]
    assert [row[1] for row in cells] == expected_cells


def test_ignored_weights_warn_and_quoted_question_mark_is_category(write_file):
    with pytest.warns(UserWarning, match="row weights"):
        frame = read_table(write_file(HEADER + "@data\n1,'?',{5}\n2,?\n3,no\n"))
    column = infer_schema(frame)[0].columns[1]
    assert (column.categories, column.has_missing) == (("?", "no"), True)


def test_keel_columns_without_role_are_dropped(write_file):
    header = "@relation r\n@attribute id integer\n@attribute x real\n@attribute y {a b, c}\n"
    frame = read_table(write_file(header + "@inputs x\n@outputs y\n@data\n1, 2.5, a b\n"))
    assert frame.to_dict("list") == {"x": [2.5], "y": ["a b"]}
