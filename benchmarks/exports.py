"""Time writing each export, and scoring rows with it, beside the library's own prediction.

python -m benchmarks.exports [ROWS]
"""

import sqlite3
import sys
import time

import duckdb
import numpy as np
import onnxruntime
import pandas as pd

from softrules import FuzzyRuleClassifier

PYTHON_ROWS = 5_000


def make_table(n_rows, rng):
    """Return X and y: ten numbers, three categorical columns and a date, with one interaction."""
    X = pd.DataFrame(rng.normal(size=(n_rows, 10)).round(3)).add_prefix("x")
    signal = X.to_numpy() @ np.linspace(0.3, 1, 10) + 2 * (X["x0"] > 0) * (X["x1"] > 0)
    for name, size in {"flag": 2, "job": 8, "branch": 200}.items():
        codes = rng.integers(size, size=n_rows)
        X[name], signal = [f"{name} {code}" for code in codes], signal + np.sin(codes)
    days = rng.integers(18_000, 19_000, n_rows)
    X["opened"] = pd.to_datetime(days, unit="D")
    return X, signal + (days - 18_500) / 300 + rng.logistic(size=n_rows) > 0


def measure_seconds(function):
    """Return the minimum CPU time of three calls of `function`."""
    times = []
    for _ in range(3):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def iter_scorers(model, X):
    """Yield each engine's name, export options, row count and scoring function."""
    sqlite_connection, duckdb_connection = (
        sqlite3.connect(":memory:"),
        duckdb.connect(config={"threads": 1}),
    )
    X.to_sql("data", sqlite_connection)
    duckdb_connection.from_df(X).create("data")
    for name, connection in {"sqlite": sqlite_connection, "duckdb": duckdb_connection}.items():
        options = {"to": "sql", "dialect": name}
        query = f'SELECT SUM("p_True") FROM ({model.export(**options)})'
        yield name, options, len(X), lambda c=connection, q=query: c.execute(q).fetchall()

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.export("onnx"), settings)
    cells = X.assign(opened=(X["opened"] - pd.Timestamp(0)).dt.days.astype(float))
    feed = {
        graph_input.name: cells[[graph_input.name]].to_numpy()
        for graph_input in session.get_inputs()
    }
    yield "onnx", {"to": "onnx"}, len(X), lambda: session.run(None, feed)

    module, rows = {}, X[:PYTHON_ROWS].to_dict("records")
    exec(model.export("python"), module)
    yield "python", {"to": "python"}, len(rows), lambda: list(map(module["predict"], rows))


def main(n_rows):
    X, y = make_table(n_rows, np.random.default_rng(0))
    model = FuzzyRuleClassifier(random_state=0, n_jobs=1).fit(X[:20_000], y[:20_000])
    print(f"{len(model.rules_)} lines and rules\n\nengine   write, ms   score, µs a row")
    print(
        f"library  {'':9}   {measure_seconds(lambda: model.predict_proba(X)) / n_rows * 1e6:15.2f}"
    )
    for name, options, rows, score in iter_scorers(model, X):
        export_seconds = measure_seconds(lambda options=options: model.export(**options))
        print(f"{name:8} {export_seconds * 1e3:9.1f}   {measure_seconds(score) / rows * 1e6:15.2f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
