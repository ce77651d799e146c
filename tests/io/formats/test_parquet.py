from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from numpy.testing import assert_array_equal

from softrules import read_table
from softrules.data.schema_matching import read_matched_file
from softrules.data.training_table import read_training_file
from softrules.schema.encoding import encode_table
from softrules.schema.inference import infer_schema
from softrules.schema.options import ReadOptions

INTEGERS = np.arange(24) % 3 + 1
DATES = [date(2024, n, 1) for n in INTEGERS]
PANDAS_COLUMNS = {
    "period": (pd.PeriodIndex(DATES, freq="M"), "date"),
    "interval": (pd.IntervalIndex.from_arrays(INTEGERS, INTEGERS + 1), "category"),
    "duration": (pd.to_timedelta(INTEGERS, "h"), "number"),
    "categorical numbers": (pd.Categorical(INTEGERS), "category"),
    "categorical dates": (pd.Categorical(pd.to_datetime(DATES)), "category"),
    "categorical digits": (pd.Categorical(map(str, INTEGERS)), "category"),
    "decimal": ([Decimal(int(n)) / 8 + 1 for n in INTEGERS], "number"),
    "half float": (INTEGERS.astype(np.float16) / 8, "number"),
    "zoned": (pd.to_datetime(DATES).tz_localize("Asia/Tokyo"), "date"),
    "nullable": (pd.array([None, *INTEGERS[1:]], "Int8"), "number"),
    "boolean": (pd.array([None, *(INTEGERS[1:] > 1)], "boolean"), "category"),
    "time": ([time(n) for n in INTEGERS], "category"),
    "bytes": ([b"x" * n for n in INTEGERS], "category"),
    "lists": ([[1] * n for n in INTEGERS], "nested"),
    "records": ([{"a": n} for n in INTEGERS], "nested"),
}
POLARS_COLUMNS = {
    "enum": (pl.Series(list(map(str, INTEGERS))).cast(pl.Enum(["3", "2", "1"])), "category"),
    "categorical": (pl.Series(list(map(str, INTEGERS))).cast(pl.Categorical), "category"),
    "duration": (pl.Series([timedelta(hours=int(n)) for n in INTEGERS]), "number"),
    "decimal": (pl.Series(INTEGERS / 8).cast(pl.Decimal(10, 3)), "number"),
    "date": (pl.Series(DATES), "date"),
    "time": (pl.Series([time(n) for n in INTEGERS]), "category"),
    "array": (pl.Series(np.c_[INTEGERS, INTEGERS]), "nested"),
    "null": (pl.Series([None] * len(INTEGERS)), "empty"),
}


@pytest.mark.parametrize(
    ("library", "name"),
    [*((pd, name) for name in PANDAS_COLUMNS), *((pl, name) for name in POLARS_COLUMNS)],
)
def test_frame_and_parquet_file_give_same_schema_and_encoding(tmp_path, library, name):
    cells, kind = (PANDAS_COLUMNS if library is pd else POLARS_COLUMNS)[name]
    path = tmp_path / "t.parquet"
    frame = library.DataFrame({"x": cells, "z": INTEGERS / 7})
    (frame.to_parquet if library is pd else frame.write_parquet)(path)
    schema, values = infer_schema(frame)
    assert (schema.left_out[0].reason if schema.left_out else schema.columns[0].kind) == kind
    assert infer_schema(read_table(path))[0] == schema
    assert_array_equal(encode_table(schema, read_table(path)), values)
    assert_array_equal(
        encode_table(schema, read_matched_file(path, ReadOptions(), schema).X), values
    )


@pytest.mark.parametrize("kind", [pa.int64(), pa.decimal128(30)])
def test_long_integer_key_with_nulls_keeps_all_digits(tmp_path, kind):
    keys = [1234567890123456789, None, 1234567890123456790]
    table = pa.table({"id": pa.array(keys, kind), "x": [0.5, 1, 2]})
    pyarrow.parquet.write_table(table, path := tmp_path / "t.parquet")
    schema = infer_schema(table.select(["x"]))[0]
    raw_keys = read_matched_file(path, ReadOptions(), schema).get_raw_column("id")
    assert raw_keys.tolist() == [key and str(key) for key in keys]


def test_spark_timestamps_support_year_9999(tmp_path):
    table = pa.table({"until": [datetime(9999, 12, 31)]})
    pyarrow.parquet.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    assert read_table(tmp_path / "t.parquet").until[0] == datetime(9999, 12, 31)


def test_named_index_is_not_target_or_feature_unless_declared(tmp_path):
    frame = pd.DataFrame({"region": ["n", "s"] * 12, "x": INTEGERS / 7, "y": INTEGERS})
    frame.set_index("region").to_parquet(tmp_path / "t.parquet")
    file = read_training_file(tmp_path / "t.parquet", ReadOptions())
    assert (file.y.name, infer_schema(file.X)[0].left_out[0].reason) == ("y", "index")
    assert not infer_schema(file.X, categorical="region")[0].left_out
