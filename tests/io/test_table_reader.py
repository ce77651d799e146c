import bz2
import csv
import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from softrules import InputError, read_table
from softrules.data.roles import Roles
from softrules.data.training_table import read_training_file
from softrules.schema.options import ReadOptions
from tests.datasets import build_training_dataset
from tests.io.samples import make_customers, summarize_file, summarize_frame

CUSTOMERS = make_customers()
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def to_csv_text(frame=CUSTOMERS, **csv_options):
    return frame.to_csv(index=False, lineterminator="\n", **csv_options)


def format_column(column, formatter, **csv_options):
    return to_csv_text(
        CUSTOMERS.assign(**{column: CUSTOMERS[column].map(formatter, na_action="ignore")}),
        **csv_options,
    )


def format_german(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


def build_zip(**members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


FILE_VARIANTS = {
    "clean": to_csv_text(),
    "tabs": to_csv_text(sep="\t"),
    "pipes": to_csv_text(sep="|"),
    "decimal commas": to_csv_text(sep=";", decimal=","),
    "quoted decimal commas": to_csv_text(decimal=","),
    "declared separator": "sep=;\n" + to_csv_text(sep=";"),
    "thousands": format_column("income", "{:,.2f}".format),
    "german thousands": format_column("income", format_german, sep=";", decimal=","),
    "spaced thousands": format_column("income", lambda x: f"{x:,.2f}".replace(",", "\u202f")),
    "dollars": format_column("income", "${:,.2f}".format),
    "euros": format_column("income", lambda x: f"{format_german(x)} €", sep=";", decimal=","),
    "percent": format_column("rate", "{}%".format),
    "brackets": format_column("rate", lambda x: f"({-x})" if x < 0 else x),
    "minus sign": format_column("rate", lambda x: str(x).replace("-", "−")),
    "full width": format_column("age", lambda x: "".join(chr(ord(c) + 0xFEE0) for c in str(x))),
    "bom": to_csv_text().encode("utf-8-sig"),
    "utf-16": to_csv_text(sep="\t").encode("utf-16"),
    "utf-16 without bom": to_csv_text().encode("utf-16-le"),
    "cp1252": to_csv_text().encode("cp1252"),
    "crlf": to_csv_text().replace("\n", "\r\n"),
    "cr": to_csv_text().replace("\n", "\r"),
    "no last line end": to_csv_text().rstrip(),
    "title": "Customers, as of May\n\n" + to_csv_text(),
    "padded title": "Customers,,,,,,\nExported:,2024-05-01,,,,,\n,,,,,,\n" + to_csv_text(),
    "footnote": to_csv_text() + "\nSource: the sales office\n",
    "empty rows": to_csv_text().replace("yes\n", "yes\n\n,,,,,,\n  \n"),
    "padded cells": to_csv_text().replace(",", " ,  "),
    "padded quotes": to_csv_text(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "trailing separators": to_csv_text().replace("\n", ",\n"),
    "trailing separators in rows": to_csv_text()
    .replace("yes\n", "yes,\n")
    .replace("no\n", "no,\n"),
    "question marks": to_csv_text(na_rep="?"),
    "NA": to_csv_text(na_rep="NA"),
    "whitespace cells": to_csv_text(na_rep=" "),
    "aligned": CUSTOMERS.to_string(index=False, col_space=12),
    "spaces": to_csv_text(sep=" ", na_rep="NA"),
    "gzip": gzip.compress(to_csv_text().encode()),
    "zstd": pa.compress(to_csv_text().encode(), "zstd", asbytes=True),
    "zip": build_zip(**{"data/t.csv": to_csv_text(), "__MACOSX/._t.csv": "?"}),
    "zipped Parquet": build_zip(t=CUSTOMERS.to_parquet()),
    "single quotes": to_csv_text(quoting=csv.QUOTE_ALL, quotechar="'"),
    "R": to_csv_text(quoting=csv.QUOTE_NONNUMERIC, na_rep="NA").replace('"NA"', "NA"),
    "formula errors": to_csv_text(na_rep="#DIV/0!"),
    "Stata missing values": to_csv_text(na_rep=".b"),
    "units": to_csv_text().replace("\n", "\nyears,EUR,%,,,,\n", 1),
    "dashes": to_csv_text().replace("\n", "\n-,-,-,,,,\n", 1),
    "units in cells": format_column("rate", "{} mg/dL".format),
    "two headers": "X1,X2,X3,X4,X5,X6,Y\n" + to_csv_text(),
    "groups of names": ",Money,,,Place,,\n" + to_csv_text(),
    "notes above": "Exported,2024-05-01,by,the,sales,office,Lyon\n" + to_csv_text(),
    "questions below": to_csv_text().replace(
        "\n",
        "\n"
        + ",".join(f"{n}: what would you say that it is at present?" for n in CUSTOMERS)
        + "\n",
        1,
    ),
    "totals": to_csv_text() + f"{CUSTOMERS.age.sum()},{CUSTOMERS.income.sum():.2f},,,Total,,\n",
    "totals under a number": to_csv_text() + "Total,1.5,,,,,\n",
    "totals and means": to_csv_text()
    + f",{CUSTOMERS.income.sum():.2f},,,Total,,\n,1.5,,,Median,,\n",
    "bare totals": to_csv_text() + f"{CUSTOMERS.age.sum()},{CUSTOMERS.income.sum():.2f},,,,,40\n",
    "padded footnote": to_csv_text() + ",,,,,,\nSource: the sales office,,,,,,\n",
    "SAS dates": format_column("joined", lambda x: f"{x:%d%b%Y}:00:00:00".upper()),
    "bzip2": bz2.compress(to_csv_text().encode()),
    **{
        pattern: to_csv_text(date_format=pattern)
        for pattern in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%Y", "%B %d, %Y")
    },
    "chinese dates": format_column("joined", lambda x: f"{x.year}年{x.month}月{x.day}日"),
    "zoned times": to_csv_text(date_format="%Y-%m-%dT02:30:00+02:30"),
    "clock times": to_csv_text(date_format="%m/%d/%Y 12:00 AM"),
}


@pytest.mark.parametrize("name", FILE_VARIANTS)
def test_every_text_variant_gives_same_dataset_as_frame(write_file, name):
    path = write_file(FILE_VARIANTS[name])
    assert summarize_file(path) == summarize_frame(CUSTOMERS)
    assert summarize_frame(read_table(path)) == summarize_frame(CUSTOMERS)


def test_workbook_and_parquet_give_same_dataset_as_frame(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as workbook:
        pd.DataFrame({"About": ["See the next sheet"]}).to_excel(
            workbook, sheet_name="a", index=False
        )
        CUSTOMERS.to_excel(workbook, sheet_name="b", index=False, startrow=2, startcol=1)
        workbook.sheets["b"]["B1"] = "Customers"
        CUSTOMERS[:20].to_excel(workbook, sheet_name="c", index=False)
    CUSTOMERS.set_axis(CUSTOMERS.index[::-1].tolist()).to_parquet(tmp_path / "t.parquet")
    assert summarize_file(tmp_path / "t.xlsx") == summarize_frame(CUSTOMERS)
    assert summarize_file(tmp_path / "t.parquet") == summarize_frame(CUSTOMERS)
    assert len(read_table(tmp_path / "t.xlsx", sheet="c")) == 20
    with pytest.raises(InputError, match="no sheet 'd': the sheets are 'a', 'b', 'c'"):
        read_table(tmp_path / "t.xlsx", sheet="d")


@pytest.mark.parametrize(
    ("encoding", "header", "words"),
    [
        ("gbk", "性别", ["男", "女"]),
        ("cp932", "都市", ["東京", "大阪"]),
        ("cp949", "도시", ["서울", "부산"]),
        ("cp1251", "город", ["Москва", "Казань"]),
        ("cp1250", "miasto", ["Łódź", "Gdańsk"]),
        ("cp1254", "şehir", ["İstanbul", "Eskişehir"]),
        ("big5", "性別", ["男", "女"]),
        ("cp1252", "city", ["São Paulo", "Lima"]),
        ("utf-8", "city", ["Neë Tônî-Diçnümô", "São Paulo"]),
    ],
)
def test_encoding_of_short_file_is_detected(write_file, encoding, header, words):
    frame = pd.DataFrame({"x": [1.5, 2.5, 3.5, 4.5], header: words * 2})
    assert read_table(write_file(to_csv_text(frame).encode(encoding)))[header].tolist() == words * 2


def test_shared_files_match_manifest(shared_data):
    for _, entry in pd.read_csv(shared_data / "files" / "MANIFEST.csv").iterrows():
        file = read_training_file(
            shared_data / "files" / entry.file, ReadOptions(), Roles(target=entry.target_index + 1)
        )
        dataset = build_training_dataset(file.X, file.y)
        actual = (
            dataset.row_count,
            len(file.input_names),
            len(dataset.target.class_names),
            file.X.isna().sum().sum(),
        )
        assert actual == (entry.rows, entry.features, entry.classes, entry.missing_cells), (
            entry.file
        )


def test_distant_cell_is_rejected_unless_only_formatted(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["a", "b"])
    workbook.active.append([1, 2])
    workbook.active["XFD900000"].number_format = "0.00"
    workbook.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx").shape == (1, 2)
    workbook.active["XFD900000"] = "x"
    workbook.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="row 900000 and column XFD"):
        read_table(tmp_path / "t.xlsx")


def test_bundled_sample_is_read_by_name():
    penguins = read_table("sample:penguins")
    assert penguins.species.value_counts().to_dict() == {
        "Adelie": 152,
        "Gentoo": 124,
        "Chinstrap": 68,
    }
    with pytest.raises(InputError, match="'sample:penguins'"):
        read_table("sample:puffins")


def test_non_numeric_cell_is_reported_with_line_number(write_file):
    lines = ("Title\n\n" + to_csv_text()).replace("\n", "\n\n", 5).splitlines()
    lines[19] = "about " + lines[19]
    with pytest.raises(InputError, match=r"line 20, column 'age': 'about \d+' is not a number"):
        read_table(write_file("\n".join(lines)))
    assert read_table(write_file("\n".join(lines)), categorical="age").age.dtype == "category"


def test_none_and_na_are_categories_in_text_columns(write_file):
    rows = "region,pool,size\n" + "NA,None,1.5\nEU,Big,NA\nAS,None,None\n" * 3
    frame = read_table(write_file(rows))
    assert frame.region[:3].tolist() == ["NA", "EU", "AS"]
    assert frame.pool[:3].tolist() == ["None", "Big", "None"]
    assert frame["size"].isna().sum() == 6


def test_na_is_missing_in_text_column_if_numeric_column_uses_it(write_file):
    frame = read_table(write_file("sex,mass\n" + "male,1.5\nNA,NA\nfemale,2\n" * 3))
    assert frame.sex.isna().sum() == 3


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ("x;y\n1,234;a\n5,678;b\n", "`decimal`", {"decimal": ","}, 1.234),
        ("x;y\n1.234;a\n5.678;b\n", "`decimal`", {"decimal": ","}, 1234),
        (
            "x,y\n1/2/2024,a\n3/4/2024,b\n",
            "`day_first=True`",
            {"day_first": True},
            pd.Timestamp(2024, 2, 1),
        ),
        ("x,y\nred,a\nblue,b\n", "`header=True`", {"header": True}, "red"),
        (
            "x,y\n1/13/2024,a\n13/1/2024,b\n2/2/2024,a\n3/3/2024,b\n",
            "not a date",
            {"categorical": "x"},
            "1/13/2024",
        ),
    ],
)
def test_ambiguous_file_is_rejected_until_option_is_set(
    write_file, content, message, options, expected
):
    with pytest.raises(InputError, match=message):
        read_table(write_file(content))
    assert read_table(write_file(content), **options).x[0] == expected


def test_other_columns_resolve_ambiguous_format(write_file):
    frame = read_table(
        write_file("a;b;c;d\n1.234;0,5;1/2/2024;25/2/2024\n5.678;1,5;3/4/2024;1/1/2024\n")
    )
    assert (frame.a[0], frame.c[0]) == (1234, pd.Timestamp(2024, 2, 1))


def test_custom_missing_codes_are_applied(write_file):
    frame = read_table(write_file("a,b\n1,unknown\n-999.0,x\n3,x\n"), missing=[-999, "unknown"])
    assert frame.isna().to_numpy().tolist() == [[False, True], [True, False], [False, False]]


def test_column_names_are_normalized_and_deduplicated(write_file):
    frame = read_table(write_file(' a ,a,a.1,,"x=""1""",年龄\n1,2,3,4,5,6\n'))
    assert list(frame) == ["a", "a.2", "a.1", "column_4", 'x="1"', "年龄"]


def test_target_and_drop_select_columns_and_unlabelled_rows_are_excluded(write_file):
    path = write_file("y,note,x\n1,a,0.5\n,b,total\n,,\nNA,c,1\n2,d,1.5\n")
    file = read_training_file(path, ReadOptions(), Roles(target="1", dropped=["NOTE"]))
    assert (file.y.tolist(), file.X.x.tolist()) == ([1, 2], [0.5, 1.5])
    assert (file.input_names, file.dropped_columns, file.missing_target_count) == (
        ("note", "x"),
        ("note",),
        2,
    )
    with pytest.raises(InputError, match="no column 'z': the columns are 'y', 'note', 'x'"):
        read_training_file(path, ReadOptions(), Roles(target="z"))


@pytest.mark.parametrize(
    "labels",
    [["-1", "1"], ["-1.0", "1.0"], ["01", "1"], ["TRUE", "FALSE"], ["+1", "-1"], ["None", "some"]],
)
def test_labels_keep_source_text(write_file, labels):
    file = read_training_file(write_file(f"x,y\n0.5,{labels[0]}\n1.5,{labels[1]}\n"), ReadOptions())
    assert [str(label) for label in file.y] == labels


INVALID_FILES = {
    "is empty": b" \n\n",
    "header but no rows": b"a,b,c\n",
    "binary": np.random.default_rng(0).bytes(4000),
    "corrupt or truncated": gzip.compress(to_csv_text().encode())[:-30],
    "corrupt workbook": b"PK\x03\x04" + bytes(100),
    "truncated .Parquet": CUSTOMERS.to_parquet()[:-30],
    "line 41 has 4 cells": to_csv_text().rsplit(",", 3)[0],
    "line 3 has 3 cells": "a,b\n1,2\n3,4,5\n6,7\n",
    "line 1 has 4 cells": "a,b,c,d\n1,2,3\n3,4,5\n6,7,1\n",
    "line 3 has an unclosed quote": 'a,b\n1,x\n2,"y\n3,z\n4,x\n',
    "line 4 has an unclosed quote": 'a,b\n1,x\n2,y\n3,"z',
    "line 2 has a quote": 'a,b\n1,"x\n2,"y\n3,z\n4,x\n',
    "line 3 has a quote that extends to line 5": 'a,b\n1,x\n2,"\n3,z\n4,"\n5,x\n',
    "select one with `sheet`": build_zip(a=to_csv_text(), b=to_csv_text()),
    "100,002 columns": "1," * 100_001 + "1\n",
    "longer than the limit": gzip.compress(b"x" * 17_000_000, 1),
    "line 6, column 'a': 'a' is not a number": "a,b\n1,x\n2,y\n3,x\n4,y\n" * 2,
    "JSON": '[{"a": 1, "b": 2}]',
}


@pytest.mark.parametrize("cause", INVALID_FILES)
def test_invalid_file_raises_one_line_error_with_cause(write_file, cause):
    with pytest.raises(InputError, match=f"table.csv: .*{cause}") as error_info:
        read_table(write_file(INVALID_FILES[cause]))
    assert "\n" not in str(error_info.value)
