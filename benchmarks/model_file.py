"""Time saving and loading a wide model, and prediction, as ratios to LightGBM's times.

Run `python benchmarks/model_file.py`. Each time is the minimum of five runs, on one thread.
"""

import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np

from softrules import FuzzyRuleClassifier, load


def measure_cpu_time(function, n_calls):
    """Return the CPU seconds per call of `function` in the fastest of five runs of `n_calls`."""
    return min(timeit.repeat(function, timer=time.process_time, number=n_calls, repeat=5)) / n_calls


def compare_times(operation, function, peer_function, n_calls=1):
    milliseconds = 1e3 * measure_cpu_time(function, n_calls)
    peer_milliseconds = 1e3 * measure_cpu_time(peer_function, n_calls)
    times = f"{milliseconds:9.3f} ms  LightGBM {peer_milliseconds:9.3f} ms"
    print(f"{operation:28} {times}  {milliseconds / peer_milliseconds:6.3f}x")


def fit_models(n_rows, n_columns):
    """Return synthetic features, and a softrules and a LightGBM classifier fitted on them."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    y = np.sin(X[:, :8]).sum(axis=1) + X[:, 0] * X[:, 1] > rng.logistic(size=n_rows)
    peer = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1, max_bin=15 if n_columns > 100 else 255)
    return X, FuzzyRuleClassifier(n_jobs=1).fit(X, y), peer.fit(X, y)


def main():
    X, model, peer = fit_models(20_000, 20)
    for operation, rows, n_calls in ("predict 20,000 rows", X, 1), ("predict one row", X[:1], 200):
        predict = partial(model.predict_proba, rows)
        compare_times(operation, predict, partial(peer.predict_proba, rows), n_calls)
    _, model, peer = fit_models(300, 10_000)
    with tempfile.TemporaryDirectory() as directory:
        path, peer_path = Path(directory, "model.json"), Path(directory, "model.txt")
        save_peer = partial(peer.booster_.save_model, peer_path)
        compare_times("save, 10,000 columns", partial(model.save, path), save_peer)
        load_peer = partial(lightgbm.Booster, model_file=peer_path)
        compare_times("load, 10,000 columns", partial(load, path), load_peer)


if __name__ == "__main__":
    main()
