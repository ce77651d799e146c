import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from softrules import InputError
from softrules.data.loader import load_dataset
from softrules.data.roles import Roles
from softrules.tasks.classification.parser import ClassificationParser

X = np.arange(60) % 17 * 0.125 + 1.001
FRAME = pd.DataFrame({"x": X.round(3), "y": np.arange(60) % 2})


def load_batch(directory):
    loaded = load_dataset(directory, Roles(target="y"), parser=ClassificationParser(), n_jobs=1)
    return loaded.dataset.sample_rows(10_000)


def test_files_are_read_in_natural_order_and_empty_files_are_skipped(tmp_path):
    for i in range(12):
        FRAME[5 * i : 5 * i + 5].to_parquet(tmp_path / f"part.{i}.parquet")
    FRAME[:0].to_parquet(tmp_path / "a.parquet")
    pd.DataFrame().to_parquet(tmp_path / "b.parquet")
    FRAME[:0].to_csv(tmp_path / "c.csv", index=False)
    pd.DataFrame().to_csv(tmp_path / "d.csv")
    (tmp_path / "e.csv").touch()
    assert_array_equal(load_batch(tmp_path).X[:, 0], FRAME.x)


@pytest.mark.parametrize(
    "other_frame",
    [FRAME.astype(str), FRAME.astype({"y": float}), FRAME.astype({"y": "category"})],
    ids=["text", "floats", "categories"],
)
def test_compatible_column_types_are_reconciled(tmp_path, other_frame):
    FRAME.to_parquet(tmp_path / "a.parquet")
    other_frame.to_parquet(tmp_path / "b.parquet")
    batch = load_batch(tmp_path)
    assert_allclose(batch.X[:, 0], [*FRAME.x] * 2)
    assert batch.y.tolist() == [*FRAME.y] * 2


@pytest.mark.parametrize(
    "other_frame",
    [FRAME.assign(x=pd.Timestamp("2024-01-01")), FRAME.astype({"y": bool})],
    ids=["dates", "booleans"],
)
def test_incompatible_column_types_raise(tmp_path, other_frame):
    FRAME.to_parquet(tmp_path / "a.parquet")
    other_frame.to_parquet(tmp_path / "b.parquet")
    with pytest.raises(InputError, match=r"numbers.* in .*a\.parquet, but .* in .*b\.parquet"):
        load_batch(tmp_path)


@pytest.mark.parametrize("float_format", ["%.3f", "%.2f"])
@pytest.mark.parametrize("file_name", ["a.csv", "z.csv"])
def test_different_decimal_marks_raise(tmp_path, file_name, float_format):
    FRAME.to_csv(tmp_path / file_name, index=False, float_format="%.3f")
    FRAME.to_csv(tmp_path / "b.csv", index=False, sep=";", decimal=",", float_format=float_format)
    with pytest.raises(InputError, match=r"column 'x' holds .* save the files alike"):
        load_batch(tmp_path)


@pytest.mark.parametrize(
    ("log", "name"),
    [("_delta_log/00.json", "Delta Lake"), ("metadata/v1.metadata.json", "Iceberg")],
)
@pytest.mark.parametrize("subdirectory", ["", "data"])
def test_table_with_transaction_log_raises(tmp_path, log, name, subdirectory):
    for file in (tmp_path / log, tmp_path / "data/a.parquet"):
        file.parent.mkdir()
        FRAME.to_parquet(file)
    with pytest.raises(InputError, match=name):
        load_batch(tmp_path / subdirectory)


@pytest.mark.parametrize("name", [None, "row"])
def test_index_written_by_dask_is_not_a_feature(tmp_path, name):
    table = FRAME.set_axis(pd.Index(np.arange(60) % 7, name=name))
    dd.from_pandas(table, npartitions=12, sort=False).to_parquet(tmp_path)
    assert_array_equal(load_batch(tmp_path).X, dd.read_parquet(tmp_path)[["x"]].compute())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("first_name", ["permits.csv", "_2023.csv"])
@pytest.mark.parametrize("name", ["license.csv", "_2024.csv", "README", "_old/a.csv"])
def test_conventionally_ignored_name_is_read_if_columns_match(tmp_path, first_name, name):
    (tmp_path / "_old").mkdir()
    FRAME.to_csv(tmp_path / first_name, index=False)
    FRAME[["y", "x"]].to_csv(tmp_path / name, index=False)
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "LICENSE").write_text("Copyright, 2024\nUse it freely, with credit\n")
    (tmp_path / ".permits.csv.crc").write_bytes(b"crc\0")
    assert_array_equal(load_batch(tmp_path).X[:, 0], [*FRAME.x] * 2)


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("_codes.csv", "code,label\n1,a\n", "having other columns"),
        ("_extra.txt", "x,y,z\n1,0,2\n", "having other columns"),
        ("license.parquet", "PAR1\0", "not readable as a table"),
        (".backup.csv", "x,y\n1,0\n", "hidden or temporary"),
        ("_temporary/0/part.csv", "x,y\n1,0\n", "hidden or temporary"),
    ],
)
def test_skipped_table_is_named(tmp_path, name, content, reason):
    FRAME.to_csv(tmp_path / "a.csv", index=False)
    (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    with pytest.warns(UserWarning, match=f"skipped as {reason}: .*{path.name}"):
        assert len(load_batch(tmp_path).y) == len(FRAME)


@pytest.mark.filterwarnings("error")
def test_parquet_summary_files_are_not_read(tmp_path):
    frame = dd.from_pandas(FRAME, npartitions=2)
    frame.to_parquet(tmp_path, write_index=False, write_metadata_file=True)
    assert len(load_batch(tmp_path).y) == len(FRAME)
