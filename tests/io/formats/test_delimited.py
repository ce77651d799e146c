import csv
import io
from contextlib import suppress

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from softrules import InputError, read_table
from softrules.io.formats import delimited
from softrules.io.formats.byte_source import ByteSource
from softrules.io.formats.dispatch import is_splittable, open_batches
from softrules.io.formats.text_decoding import TextFile
from softrules.schema.options import ReadOptions
from tests.io.samples import make_customers

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
allow_function_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
cells = st.text('ab1,;\t"\n é年', max_size=6).map(lambda cell: f"x{cell}")


@allow_function_fixtures
@given(
    st.lists(st.tuples(cells, cells, cells), min_size=1, max_size=12),
    st.sampled_from(",;\t"),
    st.integers(1, 200),
)
def test_csv_module_output_round_trips_at_any_batch_size(write_file, monkeypatch, rows, sep, size):
    stream, starts = io.StringIO(), []
    writer = csv.writer(stream, delimiter=sep, lineterminator="\n")
    for row in [("a", "b", "c"), *rows]:
        starts.append(stream.getvalue().count("\n") + 1)
        writer.writerow(row)
    monkeypatch.setattr(delimited, "TEXT_BATCH_BYTES", size)
    file = TextFile(ByteSource(write_file(stream.getvalue())), None)
    reader = delimited.DelimitedReader(file, ReadOptions(sep=sep, header=True, quote="double"), ())
    batches = list(reader._iter_batches(None, 0))
    assert [tuple(row.values()) for table, _ in batches for row in table.to_pylist()] == rows
    assert [line for _, line_numbers in batches for line in line_numbers] == starts[1:]


@allow_function_fixtures
@given(st.data())
def test_corrupt_file_is_read_or_raises_input_error(write_file, data):
    content = make_customers(12).to_csv(index=False).encode()
    offset, length = data.draw(st.integers(0, len(content))), data.draw(st.integers(0, 600))
    replacement = data.draw(st.binary(max_size=4) | st.sampled_from([b'"', b"\n", b";", b",,"]))
    with suppress(InputError):
        assert (
            len(read_table(write_file(content[:offset] + replacement + content[offset + length :])))
            <= 14
        )


@pytest.mark.parametrize(
    ("content", "names", "row_count"),
    [
        ("1,2,a\n3,4,b\n5,6,a\n", ["column_1", "column_2", "column_3"], 3),
        ("1,5;2,5\n3,5;4,5\n", ["column_1", "column_2"], 2),
        ("a b\n1,5 2,5\n3,5 4,5\n", ["a", "b"], 2),
        ("y,n,a\nn,y,b\ny,n,a\n", ["column_1", "column_2", "column_3"], 3),
        ("colour,size\n" + "red,big\nblue,small\n" * 3, ["colour", "size"], 6),
        ("2019,2020,2021,y\n" + "1,7,3,a\n4,5,9,b\n" * 3, ["2019", "2020", "2021", "y"], 6),
        ("0,1,y\n" + "0.5,7,a\n4,5,b\n" * 3, ["0", "1", "y"], 6),
        ("0,1,2,3,target\n0.5,7,1,1,0\n4,5,2,2,1\n", ["0", "1", "2", "3", "target"], 2),
        ('"a" "b"\n"1" 0.5 7\n"2" 1.5 3\n', ["column_1", "a", "b"], 2),
        (",a\n0,0.5\n1,1.5\n", ["column_1", "a"], 2),
        ("# made by hand, in May\na,b\n1,2\n3,4\n", ["a", "b"], 2),
        ("Author,Ann\n\na,b\n1,2\n3,4\n5,1\n", ["a", "b"], 3),
        ("# a,b\n1,2\n3,4\n", ["a", "b"], 2),
        ("# a b c\n1 2 7\n3 4 1\n", ["a", "b", "c"], 2),
        ("7,,\n1,2,7\n3,4,1\n", ["column_1", "column_2", "column_3"], 3),
        ("a,,,y\n1,x,2.5,p\n2,x,3.5,q\n", ["a", "column_2", "column_3", "y"], 2),
        (",b,,\n1,7,2.5,4\n2,3,3.5,1\n", ["column_1", "b", "column_3", "column_4"], 2),
        (
            ",left,,right,\nid,x,y,x,y\n1,7,2,4,5\n2,3,3,1,1\n",
            ["id", "left x", "left y", "right x", "right y"],
            2,
        ),
        ("y\tx\tn\nd\td\ts\nclass\t\tmeta\n1\t2\tAnn\n0\t3\tBo\n", ["x", "n", "y"], 2),
        ("a,tags\n1,x;y\n2,y;z\n3,x;z\n", ["a", "tags"], 3),
        ('n,address\n1,"5 High St\nLyon, France"\n2,x\n', ["n", "address"], 2),
        ("hip,age\npartial,50\npartial,60\ntotal,70\n", ["hip", "age"], 3),
        ("height\n1.5\n2.5\n", ["height"], 2),
        ("a,b\n1,5'10\"\n2,6'1\"\n", ["a", "b"], 2),
    ],
)
def test_layout_is_detected(write_file, content, names, row_count):
    frame = read_table(write_file(content))
    assert (list(frame), len(frame)) == (names, row_count)


@pytest.mark.parametrize("ragged", ["1,5;2,5", "1,5;2,5;a b;c"])
def test_one_ragged_line_does_not_change_separator(write_file, ragged):
    rows = ["x, m;y, m;name", *["1,5;2,5;a b"] * 20]
    with pytest.raises(InputError, match=r"line 8 has \d cells, but the table has 3"):
        read_table(write_file("\n".join([*rows[:7], ragged, *rows[7:]])))


def test_header_line_selects_header_row(write_file):
    path = write_file("made,by\nward,three\ncolour,size\nred,big\nblue,small\n")
    assert read_table(path, header_line=3).to_dict("list") == {
        "colour": ["red", "blue"],
        "size": ["big", "small"],
    }
    with pytest.raises(InputError, match="empty from line 9"):
        read_table(path, header_line=9)


def test_stray_quotes_are_literal_with_quote_none(write_file):
    path = write_file('note\tage\nok\t1\n"\t2\nok\t3\n"\t4\n')
    with pytest.raises(InputError, match=r'line 3 .* `quote="none"`'):
        read_table(path)
    assert read_table(path, quote="none").age.tolist() == [1, 2, 3, 4]


def test_only_unquoted_na_is_missing_if_all_text_is_quoted(write_file):
    frame = read_table(write_file('"region","x"\n"NA",1\nNA,2\n"Asia",NA\n'))
    assert (frame.region[0], frame.region.isna().tolist()) == ("NA", [False, True, False])


def test_encoding_is_detected_after_long_ascii_prefix(write_file):
    content = "x,city\n" + "1,Lima\n" * 20_000 + "2,São Paulo\n"
    with pytest.warns(UserWarning, match="Read the text as windows-1252"):
        assert read_table(write_file(content.encode("cp1252"))).city.iloc[-1] == "São Paulo"


def test_byte_spans_give_rows_and_line_numbers_of_full_file(write_file):
    lines = [b"Title\n", b"x,y\n", *(b"%d,a\n" % (i % 7) for i in range(50))]
    path, split_offset = write_file(b"".join(lines)), len(b"".join(lines[:20]))
    assert is_splittable(path, ReadOptions())
    [first] = open_batches(path, ReadOptions(), (), range(split_offset))
    [second] = open_batches(path, ReadOptions(), (), range(split_offset, path.stat().st_size), 20)
    assert [*first.line_numbers, *second.line_numbers] == list(range(3, 53))
    assert second.get_column(0).to_pylist() == [str(i % 7) for i in range(18, 50)]


@pytest.mark.parametrize(
    ("sample_cell", "late_cell", "expected"),
    [
        ("10115", "02134", "02134"),
        ("7", "7.5", 7.5),
        ("1.5", "n/a", None),
        ("1.5", '"1,200.5"', 1200.5),
        ("2024-01-05", "5 March 2024", pd.Timestamp(2024, 3, 5)),
    ],
)
def test_late_cell_overrides_type_inferred_from_sample(
    write_file, sample_cell, late_cell, expected
):
    last = read_table(write_file("x,y\n" + f"{sample_cell},a\n" * 500 + f"{late_cell},b\n")).x.iloc[
        -1
    ]
    assert pd.isna(last) if expected is None else last == expected


def test_returned_frame_is_writable(write_file):
    frame = read_table(write_file("x,y\n1,2.5\n3,4.5\n"))
    frame.loc[0, "x"] = 5
    assert frame.x.tolist() == [5, 3]


def test_numbers_are_parsed_after_long_run_of_missing_code(write_file):
    rows = "low,a\n" * 130 + "".join(f"{i}.5,b\n" for i in range(400))
    assert read_table(write_file("x,y\n" + rows), missing="low").x.sum() == 80_000


def test_header_line_above_short_rows_raises_input_error(tmp_path):
    (path := tmp_path / "t.csv").write_text("title\na,b,c,d\n1,2,3,4\n5\n6,7,8\n9,1,2\n3,4,5\n")
    with pytest.raises(InputError, match="line 2 has 4 names, but the rows have 3 cells"):
        read_table(path, header_line=2)
