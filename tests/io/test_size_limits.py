import bz2
import gzip
import json
import lzma
import re
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from softrules import InputError, read_table
from softrules.io.formats import byte_source, sheet_extents, size_limits
from softrules.io.sources.files import open_file_source
from softrules.schema.options import ReadOptions
from tests.io.workbooks import WRITERS, read_archive, write_archive, write_ods_rows, write_xlsx

CELLS = {(row, column): 7.5 * row + column for row in range(12) for column in range(2)}
CODECS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}
ZIP_CODECS = zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA
READ_UNDER_MEMORY_CAP = """
import json, resource, sys
import psutil
from softrules import InputError, read_table

read_table("sample:cars")
cap = psutil.Process().memory_info().vms + (500 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sys.argv[1:]:
    try:
        print(json.dumps(read_table(path, header=False).shape), flush=True)
    except InputError as error:
        print(json.dumps(str(error)), flush=True)
"""


def write_sparse_arff(path, row_count, width):
    lines = ["@relation r", *(f"@attribute a{i} numeric" for i in range(width)), "@data"]
    path.write_text("\n".join([*lines, *(f"{{{i % width} 1}}" for i in range(row_count))]))


def write_oversized_files(directory):
    """Write small files that each take over 500 MB if they are expanded."""
    for suffix, write_workbook in WRITERS.items():
        last_cell = (65_535, 255) if suffix == "xls" else (1_048_575, 90)
        write_workbook(directory / f"stray.{suffix}", CELLS | {last_cell: 1})
    members, name = read_archive(directory / "stray.xlsx"), "xl/worksheets/sheet1.xml"
    variants = {
        "understated": re.sub(rb'ref="A1:\w+"', b'ref="A1:B12"', members[name]),
        "single_quotes": members[name].replace(b'"', b"'"),
        "prefixed": re.sub(rb"<(/?)", rb"<\1x:", members[name]).replace(b"xmlns", b"xmlns:x"),
    }
    for stem, xml in variants.items():
        write_archive(directory / f"{stem}.xlsx", members | {name: xml})
    xml = re.sub(
        rb'(?s)<row r="1".*</row>', b'<row><c t="s"><v>0</v></c></row>' * 30_000, members[name]
    )
    strings = {"xl/sharedStrings.xml": b"<sst><si><t>%s</t></si></sst>" % (b"x" * 30_000)}
    write_archive(directory / "shared_string.xlsx", members | {name: xml} | strings)
    row = '<table:table-row table:number-rows-repeated="{}">{}</table:table-row>'
    cell = '<table:table-cell table:number-columns-repeated="{}" office:value-type="string">'
    cell += "<text:p>{}</text:p></table:table-cell>"
    write_ods_rows(directory / "repeated.ods", row.format(10**6, cell.format(90, "x")))
    write_ods_rows(directory / "text.ods", row.format(1000, cell.format(90, "x" * 30_000)))
    write_sparse_arff(directory / "sparse.arff", 20_000, 5000)
    for suffix, compress in CODECS.items():  # Each codec allows concatenated streams.
        (directory / f"bomb.csv.{suffix}").write_bytes(compress(b"1,0\n" * 100_000) * 5000)
    text = pa.DictionaryArray.from_arrays(np.ones(3000, np.int32), ["a", "x" * 10**6])
    pq.write_table(pa.table({"x": text}), directory / "dictionary.parquet", store_schema=False)
    with pq.ParquetWriter(directory / "nulls.parquet", pa.schema({"x": pa.int8()})) as writer:
        for _ in range(11):
            writer.write_table(pa.table({"x": pa.nulls(10**7, pa.int8())}), 10**7)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_oversized_files_are_rejected_under_memory_cap(tmp_path):
    write_oversized_files(tmp_path)
    paths = sorted(tmp_path.iterdir())
    command = [sys.executable, "-c", READ_UNDER_MEMORY_CAP, *paths]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout + process.stderr
    for path, line in zip(paths, process.stdout.splitlines(), strict=True):
        assert re.match(f"{re.escape(str(path))}: .* limit ", str(json.loads(line)))


@pytest.mark.parametrize("suffix", WRITERS)
def test_workbook_with_distant_cell_within_limit_is_read(tmp_path, suffix):
    WRITERS[suffix](path := tmp_path / f"t.{suffix}", CELLS | {(60_000, 1): 3})
    frame = read_table(path, header=False)
    assert frame.iloc[:, 1].tolist() == [*(7.5 * np.arange(12) + 1), 3]


@pytest.mark.parametrize("scan_bytes", [61, 1 << 18])
def test_xlsx_extent_equals_that_of_written_cells(tmp_path, monkeypatch, scan_bytes):
    monkeypatch.setattr(sheet_extents, "_SCAN_BYTES", scan_bytes)
    for cells in np.random.default_rng(0).integers(0, [9000, 900], (5, 8, 2)):
        write_xlsx(tmp_path / "t.xlsx", dict.fromkeys(map(tuple, cells.tolist()), 1))
        xml = read_archive(tmp_path / "t.xlsx")["xl/worksheets/sheet1.xml"]
        expected = sheet_extents.SheetExtent(*cells.max(axis=0) + 1, len(cells))
        assert sheet_extents.measure_xlsx_sheet(xml, b"") == expected
        assert sheet_extents.measure_xlsx_sheet(xml.replace(b'"', b"'"), b"") == expected


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(byte_source, "_UNCHECKED_BYTES", 100_000)
    monkeypatch.setattr(size_limits, "MAX_LOADED_BYTES", 500_000)
    monkeypatch.setattr(size_limits, "MAX_STREAMED_BYTES", 2_000_000)


def write_compressed(path, codec, content):
    if codec in CODECS:
        path.write_bytes(CODECS[codec](content))
    else:
        write_archive(path, {"t.csv": content}, codec)


@pytest.mark.usefixtures("small_limits")
@pytest.mark.parametrize("codec", [*CODECS, *ZIP_CODECS])
def test_streamed_bomb_is_rejected_after_ordinary_rows(tmp_path, codec):
    rows = pd.DataFrame(np.random.default_rng(0).random((100, 2)), columns=["x", "y"])
    content = rows.to_csv(index=False).encode() + b"1,1\n" * 600_000
    write_compressed(tmp_path / "t", codec, content)
    with pytest.raises(InputError, match="limit of 250 to 1"):
        open_file_source(tmp_path / "t", ReadOptions()).sum_batches(lambda _: (1,), "")


@pytest.mark.usefixtures("small_limits")
@pytest.mark.parametrize("codec", [*CODECS, *ZIP_CODECS])
def test_repetitive_file_is_read_up_to_limit_and_streamed_beyond_it(tmp_path, codec):
    write_compressed(path := tmp_path / "t", codec, b"x,y\n" + b"1,0\n" * 100_000)
    assert read_table(path).shape == (100_000, 2)
    write_compressed(path, codec, b"x,y\n" + b"1,0\n" * 400_000)
    source = open_file_source(path, ReadOptions())
    assert source.sum_batches(lambda table: (table.row_count,), "") == (400_000,)
    with pytest.raises(InputError, match="over 500,000 bytes"):
        read_table(path)


@pytest.mark.usefixtures("small_limits")
@pytest.mark.parametrize("codec", [*CODECS, *ZIP_CODECS])
def test_ordinary_file_longer_than_limit_is_read(tmp_path, codec):
    rows = pd.DataFrame(np.random.default_rng(0).integers(0, 99, (90_000, 2)), columns=["x", "y"])
    write_compressed(tmp_path / "t", codec, rows.to_csv(index=False).encode())
    assert (read_table(tmp_path / "t") == rows).all(axis=None)


@pytest.mark.usefixtures("small_limits")
@pytest.mark.parametrize(
    ("suffix", "member"),
    [
        ("xlsx", "xl/worksheets/sheet1.xml"),
        ("xlsx", "xl/sharedStrings.xml"),
        ("xlsb", "xl/worksheets/sheet1.bin"),
        ("ods", "content.xml"),
    ],
)
def test_workbook_member_bomb_is_rejected(tmp_path, suffix, member):
    WRITERS[suffix](path := tmp_path / f"t.{suffix}", CELLS)
    members = read_archive(path)
    write_archive(path, members | {member: members.get(member, b"") + b" " * 5_000_000})
    with pytest.raises(InputError, match="limit of 250 to 1"):
        read_table(path)


@pytest.mark.usefixtures("small_limits")
def test_parquet_page_bomb_is_rejected(tmp_path):
    table = pa.table({"x": ["x" * 100_000] * 50})
    pq.write_table(table, tmp_path / "t.parquet", compression="zstd", use_dictionary=False)
    with pytest.raises(InputError, match="limit of 250 to 1"):
        read_table(tmp_path / "t.parquet")


@pytest.mark.usefixtures("small_limits")
def test_zsav_bomb_is_rejected(tmp_path):
    pyreadstat = pytest.importorskip("pyreadstat")
    frame = pd.DataFrame(np.zeros((200_000, 4)), columns=list("abcd"))
    pyreadstat.write_sav(frame, tmp_path / "t.zsav", compress=True)
    with pytest.raises(InputError, match="limit of 250 to 1"):
        read_table(tmp_path / "t.zsav")


@pytest.mark.parametrize("encoding", [None, "DELTA_BYTE_ARRAY"])
def test_parquet_with_one_long_text_is_read(tmp_path, encoding):
    table = pa.table({"x": ["x" * 100_000, *["a", "b"] * 10_000]})
    options = {"use_dictionary": not encoding, "column_encoding": encoding}
    pq.write_table(table, tmp_path / "t.parquet", **options)
    assert read_table(tmp_path / "t.parquet").x.tolist() == table["x"].to_pylist()


def test_sparse_arff_within_limit_is_read(tmp_path):
    write_sparse_arff(tmp_path / "t.arff", 600, 200)
    assert (read_table(tmp_path / "t.arff").to_numpy() == np.tile(np.eye(200), (3, 1))).all()
