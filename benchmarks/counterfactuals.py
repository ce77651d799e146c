"""Compare counterfactuals for flagged test rows with optbinning's, on its own scorecard.

Run `python -m benchmarks.counterfactuals`. uv installs optbinning in a separate environment.
Each library trains on 75% of a dataset, and gets one thread and one warm-up call.
"""

import json
import os
import subprocess
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import datasets
from benchmarks.peers.runner import prepare_interpreter

DATASETS = ("german_credit", "telco_churn")
ROOT = Path(__file__).resolve().parents[1]


def load_binary_split(directory, name):
    """Return the first split of the dataset `name`, with target 1 for the minority class."""
    X, y = datasets.read_dataset(directory, name)
    return datasets.split_dataset(X, (y == y.value_counts().idxmin()).astype(int), 0)


def run_timed(function):
    """Return the result of `function()` and its duration in seconds."""
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def measure_softrules(split):
    """Return the metrics on `split`. A counterfactual is valid if the model predicts 0 for it."""
    from softrules import FuzzyRuleClassifier

    model = FuzzyRuleClassifier(n_jobs=1).fit(split.X_train, split.y_train)
    flagged = split.X_test[model.predict(split.X_test) == 1]
    model.counterfactuals(flagged[:1])
    changed, seconds = run_timed(lambda: model.counterfactuals(flagged))
    _, unbatched_seconds = run_timed(
        lambda: [model.counterfactuals(flagged[i : i + 1]) for i in range(20)]
    )
    changed = changed.dropna(how="all")
    changed = changed[model.predict(changed) == 0]
    original = flagged.loc[changed.index]
    change_counts = ((changed != original) & changed.notna()).sum(axis=1)
    metrics = compute_metrics(len(flagged), change_counts, seconds)
    return metrics | {"ms_for_one_row": 1000 * unbatched_seconds / 20}


def measure_optbinning(split, max_rows):
    """Return the metrics on `split`. Any solution, one bin per changed column, counts as valid."""
    from optbinning import BinningProcess, Scorecard
    from optbinning.scorecard import Counterfactual
    from sklearn.linear_model import LogisticRegression

    def create_binning(table):
        text_columns = list(table.select_dtypes(exclude="number"))
        return BinningProcess(list(table), categorical_variables=text_columns)

    object_dtypes = dict.fromkeys(split.X_train.select_dtypes(exclude="number"), object)
    X, y = split.X_train.astype(object_dtypes), split.y_train
    # The solver inverts the covariance of the binned columns, so drop linearly dependent ones.
    binned = create_binning(X).fit_transform(X, y)
    names = []
    for name in X:
        if np.linalg.matrix_rank(binned[[*names, name]].cov(), tol=1e-9) > len(names):
            names.append(name)
    X, X_test = X[names], split.X_test.astype(object_dtypes)[names]
    scorecard = Scorecard(create_binning(X), LogisticRegression(max_iter=1000)).fit(X, y)
    flagged = X_test[scorecard.predict(X_test) == 1][:max_rows]
    solver = Counterfactual(scorecard).fit(X)

    def count_changed_columns(i):
        solver.generate(query=flagged[i : i + 1], y=0, outcome_type="binary", n_cf=1)
        if solver.status not in ("OPTIMAL", "FEASIBLE"):
            return None
        return int((solver.display(show_only_changes=True).astype(str) != "-").sum(axis=1).iloc[0])

    count_changed_columns(0)
    counts, seconds = run_timed(lambda: list(map(count_changed_columns, range(len(flagged)))))
    return compute_metrics(len(flagged), [count for count in counts if count], seconds)


def compute_metrics(n_rows, change_counts, seconds):
    """Return a result row. `change_counts` has the changed columns per valid counterfactual."""
    return {
        "flagged": n_rows,
        "valid": len(change_counts) / n_rows,
        "columns": float(np.mean(change_counts)),
        "ms_per_row": 1000 * seconds / n_rows,
    }


def main():
    parser = datasets.create_parser(__doc__)
    parser.add_argument("--environments", type=Path, default=ROOT / "benchmarks/out/environments")
    parser.add_argument("--rows", type=int, default=30, help="flagged row count for optbinning")
    parser.add_argument("--side", choices=["ours", "peer"], help="run one library in this process")
    options = parser.parse_args()
    if options.side:
        measure_peer = partial(measure_optbinning, max_rows=options.rows)
        measure_split = measure_softrules if options.side == "ours" else measure_peer
        splits = (load_binary_split(options.data, name) for name in DATASETS)
        print(json.dumps([measure_split(split) for split in splits]))
        return
    thread_limits = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
    results = {}
    for side, name in (("ours", None), ("peer", "optbinning")):
        python = prepare_interpreter(name, options.environments)
        command = [python, "-m", __spec__.name, "--side", side]
        command += ["--data", options.data.resolve(), "--rows", str(options.rows)]
        output = subprocess.check_output(command, cwd=ROOT, env=os.environ | thread_limits)
        results[name or "softrules"] = pd.DataFrame(json.loads(output.splitlines()[-1]), DATASETS)
    print(pd.concat(results).round(2).to_string())
    ratios = results["optbinning"]["ms_per_row"] / results["softrules"]["ms_per_row"]
    print("\nTimes as fast as optbinning:", ratios.round(1).to_dict())


if __name__ == "__main__":
    main()
