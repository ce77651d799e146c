"""Time `read_table` against pandas on clean CSV files, and schema inference on data frames.

Run `python benchmarks/reading.py`. The readers are interleaved, first on all cores by wall-clock
time, and then on one thread by CPU time.
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from softrules import read_table
from softrules.schema.encoding import encode_table
from softrules.schema.inference import infer_schema


def generate_table(n_rows: int, **column_counts: int) -> pd.DataFrame:
    """Return a synthetic table with `column_counts[kind]` columns of each kind."""
    rng = np.random.default_rng(0)
    words = ["private", "self-employed", "civil servant", "retired", "student"]
    generators = {
        "floats": lambda: rng.normal(50, 20, n_rows).round(4),
        "integers": lambda: rng.integers(0, 100, n_rows),
        "nullable": lambda: np.where(rng.random(n_rows) < 0.1, np.nan, rng.random(n_rows).round(4)),
        "words": lambda: rng.choice(words, n_rows),
        "cities": lambda: rng.choice(["Zürich", "São Paulo", "Oslo"], n_rows),
        "dates": lambda: np.datetime64("2020-01-01") + rng.integers(0, 900, n_rows),
    }
    return pd.DataFrame(
        {f"{kind}{i}": generators[kind]() for kind, n in column_counts.items() for i in range(n)}
    )


def build_dtype_options(frame: pd.DataFrame) -> dict[str, object]:
    """Return the `pd.read_csv` options that give categories and dates, as `read_table` does."""
    text_columns = frame.select_dtypes(exclude=["number", "datetime"])
    date_columns = list(frame.select_dtypes("datetime"))
    return {"dtype": dict.fromkeys(text_columns, "category"), "parse_dates": date_columns}


def measure_min_times(
    *calls: Callable[[], object], n_repeats: int = 5, clock: Callable[[], float] = time.process_time
) -> list[float]:
    """Return the minimum seconds of each of `calls` over `n_repeats` interleaved runs."""
    seconds = np.zeros((n_repeats, len(calls)))
    for repeat, index in np.ndindex(seconds.shape):
        start = clock()
        calls[index]()
        seconds[repeat, index] = clock() - start
    return seconds.min(axis=0).tolist()


def main() -> None:
    n_cores = pa.cpu_count()
    mixed = generate_table(100_000, floats=4, integers=4, nullable=2, words=3, cities=1, dates=1)
    cases = {
        "20 floats": (generate_table(100_000, floats=20), {}),
        "20 integers": (generate_table(100_000, integers=20), {}),
        "3 columns": (generate_table(100_000, floats=1, integers=1, words=1), {}),
        "mixed": (mixed, {}),
        "mixed, NA and CRLF": (mixed, {"lineterminator": "\r\n", "na_rep": "NA"}),
    }
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "table.csv"
        for name, (frame, csv_options) in cases.items():
            frame.to_csv(path, index=False, **csv_options)
            calls = [partial(read, path) for read in (read_table, pd.read_csv)]
            calls.append(partial(pd.read_csv, path, **build_dtype_options(frame)))
            for n_threads, clock in ((n_cores, time.perf_counter), (1, time.process_time)):
                pa.set_cpu_count(n_threads)
                seconds, pandas_seconds, typed_seconds = measure_min_times(*calls, clock=clock)
                print(
                    f"{name:20} threads: {n_threads} {seconds * 1e3:4.0f} ms, "
                    f"{seconds / pandas_seconds:.2f}x pandas, "
                    f"{seconds / typed_seconds:.2f}x with the same types"
                )
    for n_rows, n_text_columns in ((400, 3), (37_000, 8)):
        frame = generate_table(n_rows, floats=3, integers=3, words=n_text_columns)
        calls = [partial(infer_schema, frame), partial(encode_table, infer_schema(frame)[0], frame)]
        infer_ms, encode_ms = 1e3 * np.array(measure_min_times(*calls, n_repeats=20))
        print(f"{n_rows:,} rows: learn_schema {infer_ms:.2f} ms, encode {encode_ms:.2f} ms")


if __name__ == "__main__":
    main()
