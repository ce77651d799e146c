"""Compare C4.5 with Weka's J48, and FURIA with KEEL's recorded results and LightGBM's time.

Needs a Java development kit and Weka (Debian: default-jdk-headless and weka).
"""

import subprocess
import tempfile
import timeit
from functools import partial
from pathlib import Path

import arff
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from softrules import C45Classifier, FURIAClassifier

TIMED_DATASETS = ["adult", "magic"]
N_REPEATS = 4


def write_arff(split: datasets.Split, directory: Path) -> list[Path]:
    """Write `split` as a training and a test file, with categories as their training codes."""
    train = split.X_train.copy().assign(label=split.y_train.astype(str))
    test = split.X_test.copy().assign(label=split.y_test.astype(str))
    attributes = []
    for i, name in enumerate(train):
        attribute_type = "NUMERIC"
        if train[name].dtype.kind not in "iuf":
            levels = {*train[name].dropna(), *(test[name] if name == "label" else [])}
            codes = {level: f"v{code}" for code, level in enumerate(sorted(levels))}
            train[name], test[name] = train[name].map(codes), test[name].map(codes)
            attribute_type = list(codes.values())
        attributes.append((f"x{i}", attribute_type))
    directory.mkdir()
    paths = [directory / "train.arff", directory / "test.arff"]
    for path, table in zip(paths, [train, test], strict=True):
        rows = table.to_numpy(dtype=object, na_value=None).tolist()
        path.write_text(arff.dumps({"relation": "rows", "attributes": attributes, "data": rows}))
    return paths


def run_j48(splits: list[datasets.Split], jar: Path, n_repeats: int = 1) -> np.ndarray:
    """Return J48's accuracy, leaf count and fit seconds per split, from one Java process."""
    command = ["java", "-cp", jar, Path(__file__).with_name("TimeJ48.java"), str(n_repeats)]
    with tempfile.TemporaryDirectory() as directory:
        for i, split in enumerate(splits):
            command += write_arff(split, Path(directory, str(i)))
        output = subprocess.check_output(command, text=True)
    return np.loadtxt(output.splitlines(), ndmin=2)


def evaluate_model(model, split: datasets.Split) -> tuple[float, int]:
    """Fit `model` on `split`, and return its test accuracy in percent and its rule count."""
    model.fit(split.X_train, split.y_train)
    return 100 * model.score(split.X_test, split.y_test), len(model.rules_)


def build_accuracy_table(directory: Path, jar: Path) -> pd.DataFrame:
    names, splits = [], []
    for name in datasets.list_benchmark_datasets(directory):
        for split in datasets.iter_splits(*datasets.read_dataset(directory, name)):
            names.append(name)
            splits.append(split)
    table = pd.DataFrame(index=names)
    table[["C4.5", "C4.5 leaves"]] = [evaluate_model(C45Classifier(), split) for split in splits]
    table[["J48", "J48 leaves"]] = run_j48(splits, jar)[:, :2]
    table[["FURIA", "FURIA rules"]] = [evaluate_model(FURIAClassifier(), split) for split in splits]
    table = table.groupby(level=0).mean()
    keel = pd.read_csv(directory / "reference.csv", index_col="data").query("model == 'keel furia'")
    table["KEEL"], table["KEEL rules"] = keel["accuracy"], keel["rules"]
    return table


def time_fit(model, X: pd.DataFrame, y: pd.Series) -> float:
    """Return the minimum duration of `N_REPEATS` fits, in seconds."""
    return min(timeit.repeat(partial(model.fit, X, y), number=1, repeat=N_REPEATS))


def build_time_table(directory: Path, jar: Path) -> pd.DataFrame:
    splits = [
        datasets.split_dataset(*datasets.read_dataset(directory, name), 0)
        for name in TIMED_DATASETS
    ]
    table = pd.DataFrame({"J48": run_j48(splits, jar, N_REPEATS)[:, 2]}, index=TIMED_DATASETS)
    for name, (X, y, _, _) in zip(TIMED_DATASETS, splits, strict=True):
        booster = LGBMClassifier(n_jobs=1, verbose=-1)
        table.loc[name, "C4.5"] = time_fit(C45Classifier(), X, y)
        table.loc[name, "LightGBM"] = time_fit(booster, datasets.convert_to_categories(X), y)
        table.loc[name, "FURIA"] = time_fit(FURIAClassifier(), X, y)
    table["J48 / C4.5"] = table["J48"] / table["C4.5"]
    table["FURIA / LightGBM"] = table["FURIA"] / table["LightGBM"]
    return table


def main() -> None:
    parser = datasets.create_parser(__doc__)
    parser.add_argument("--weka", type=Path, default=Path("/usr/share/java/weka.jar"))
    parser.add_argument("--only", choices=["accuracy", "time"])
    options = parser.parse_args()
    with threadpool_limits(1):
        if options.only != "time":
            table = build_accuracy_table(options.data, options.weka)
            summary = {
                "mean": table.loc[:, :"FURIA rules"].mean(),
                "mean where KEEL finished": table.dropna().mean(),
                "median where KEEL finished": table.dropna().median(),
            }
            print(pd.concat([table, pd.DataFrame(summary).T]).round(2).to_string(na_rep=""))
        if options.only != "accuracy":
            print(f"\nSeconds to fit on one thread, best of {N_REPEATS}")
            print(build_time_table(options.data, options.weka).round(3).to_string())


if __name__ == "__main__":
    main()
