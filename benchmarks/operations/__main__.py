"""Time every public operation against a peer or a baseline, and print a Markdown table of ratios.

A ratio below 1 means that softrules is faster. Rows also go to standard error as they are measured.
"""

import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.operations import commands, library
from benchmarks.operations.fits import measure_fit, measure_fit_in_subprocess
from benchmarks.operations.tables import SHAPES, describe_shape, generate_table
from benchmarks.operations.timing import Measurement, format_row, format_table

PARTS = ("start", *SHAPES, "flights")
_EXTREME_SHAPES = ("wide", "many-class")
_LEARNERS = ("rules", "LightGBM")


def measure_synthetic_table(name, directory, n_threads, include_commands):
    """Yield a `Measurement` per operation on a table of the shape `SHAPES[name]`."""
    X, y = generate_table(SHAPES[name])
    table = X.assign(**{y.name: y})
    path = directory / "table.csv"
    if name == "large":
        table[:100_000].to_csv(path, index=False, sep=";", decimal=",")
        yield library.time_reading("large, first 100,000 rows", path, sep=";", decimal=",")
    table.to_csv(path, index=False)
    # `--test` rejects training rows, so perturb one column.
    test_table = table[:100].assign(number_0=X["number_0"][:100] + 0.005)
    test_table.to_csv(directory / "test.csv", index=False)
    yield library.time_reading(name, path)
    is_extreme = name in _EXTREME_SHAPES
    measure_learner = measure_fit_in_subprocess if is_extreme else measure_fit
    fit, peer_fit = (measure_learner(learner, X, y, n_threads) for learner in _LEARNERS)
    target_ratio = 2 if is_extreme else 0.5
    yield Measurement("fit", name, fit.seconds, peer_fit.seconds, "LightGBM", target_ratio)
    if is_extreme:
        peaks = fit.peak_gigabytes, peer_fit.peak_gigabytes
        yield Measurement("fit, peak memory (aim: 2 GB)", name, *peaks, "LightGBM", unit="GB")
    if SHAPES[name].n_classes:
        deep_fit = measure_fit("deep-tsk", X, y, n_threads)
        yield Measurement("fit, deep TSK", name, deep_fit.seconds, peer_fit.seconds, "LightGBM")
    yield from library.time_prediction(name, X, fit.model, peer_fit.model)
    yield from library.time_explanation(name, X, y, fit)
    yield from library.time_evaluation(name, X, y, fit)
    yield from library.time_reasons(name, X, fit.model, peer_fit.model)
    yield from library.time_serialization(name, directory, fit.model, peer_fit.model)
    if name.startswith("small"):
        yield library.time_comparison(name, X, y, fit.model, n_threads)
    if include_commands:
        yield from commands.time_table_commands(name, directory, peer_fit.seconds)


def measure_flights(data_directory, n_threads):
    X, y = datasets.read_dataset(data_directory, "nycflights13")
    X, y, _, _ = datasets.split_dataset(datasets.convert_to_categories(X), y, 0)
    fit, peer_fit = (measure_fit(learner, X, y, n_threads) for learner in _LEARNERS)
    yield Measurement("fit", "nycflights13", fit.seconds, peer_fit.seconds, "LightGBM", 0.5)


def limit_threads(n_threads):
    """Limit this process and its child processes to `n_threads` threads."""
    os.environ |= {f"{name}_NUM_THREADS": str(n_threads) for name in ("OMP", "OPENBLAS", "MKL")}
    pa.set_cpu_count(n_threads)
    threadpool_limits(n_threads)
    with suppress(pd.errors.OptionError):  # Older pandas versions read with one thread.
        pd.set_option("mode.max_threads", n_threads)


def main():
    parser = datasets.create_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--threads", type=int, default=cpu_count(), help="for softrules and peers")
    parser.add_argument("--no-commands", action="store_true", help="skip the commands on tables")
    options = parser.parse_args()
    limit_threads(options.threads)
    rows = []
    for part in options.only:
        with tempfile.TemporaryDirectory() as directory:
            if part == "start":
                measurements = commands.time_startup(Path(directory))
            elif part != "flights":
                measurements = measure_synthetic_table(
                    part, Path(directory), options.threads, not options.no_commands
                )
            elif options.data.is_dir():
                measurements = measure_flights(options.data, options.threads)
            else:
                print(f"Skipping nycflights13: {options.data} is not a directory", file=sys.stderr)
                continue
            for row in measurements:
                print(format_row(row), file=sys.stderr)
                rows.append(row)
    if rows:
        shapes = "".join(f"- {describe_shape(part)}\n" for part in options.only if part in SHAPES)
        print(f"Threads: {options.threads}\n\n{shapes}\n{format_table(rows)}")


if __name__ == "__main__":
    main()
