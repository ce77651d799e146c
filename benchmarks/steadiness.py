"""Measure the sensitivity of the default model to noise and resampling, and read its pages.

`noise_columns` is how many of ten added noise columns the printed model uses, averaged over splits.
`deviation` is the standard deviation of a test row's prediction between refits on 90% of the first
split's training rows, averaged over the test rows. The prediction is the probability of the row's
most probable class or, for regression, the value in standard deviations of the target.

The other measures are means over the pages of the splits. `opposing` counts the lines that oppose
their column's significant rank correlation, `zigzags` those that change direction more than once,
and `outside` the knots beyond the training range. `missing` is the fraction of two-class pages that
give over 0.7 points to values that were deleted at random, 3% of each complete column.
"""

import sys
import warnings

import numpy as np
import pandas as pd

from benchmarks import datasets, page_measures
from benchmarks.datasets import BINARY, MULTICLASS, REGRESSION
from benchmarks.peers import fuzzy_rules
from benchmarks.peers.measure import Trial


def generate_noise(index, seed):
    """Return seven numeric columns and three of four categories, with the row index `index`."""
    rng = np.random.default_rng(seed)
    columns = [*rng.normal(size=(7, len(index))), *rng.choice(list("abcd"), (3, len(index)))]
    return pd.DataFrame({f"pure_noise_{k}": column for k, column in enumerate(columns)}, index)


def count_noise_columns(model, X, y):
    """Return the mean number, over splits, of added noise columns that `model` prints."""
    counts = []
    for seed, split in enumerate(datasets.iter_splits(X, y)):
        noise = generate_noise(split.X_train.index, seed)
        rules_text = str(model.fit(split.X_train.join(noise), split.y_train).rules_)
        counts.append(sum(name in rules_text for name in noise))
    return np.mean(counts)


def measure_deviation(model, X, y, task, n_refits):
    """Return the mean standard deviation of test predictions over `n_refits` subsampled fits."""
    trial = Trial(datasets.split_dataset(X, y, 0), task)
    rng = np.random.default_rng(0)
    n_rows = len(trial.y_train)
    outputs = []
    for _ in range(n_refits):
        row_indices = rng.permutation(n_rows)[: int(0.9 * n_rows)]
        model.fit(trial.X_train.iloc[row_indices], trial.y_train[row_indices])
        # A subsample may lack a rare class, so outputs are aligned by class label.
        labels = None if task == REGRESSION else model.classes_
        outputs.append(pd.DataFrame(trial.get_predictor(model)(trial.X_test), columns=labels))
    by_row = pd.concat(outputs).fillna(0).groupby(level=0)
    if task == REGRESSION:
        return by_row.std()[0].mean() / trial.y_train.std()
    class_indices = by_row.mean().to_numpy().argmax(axis=1)
    return by_row.std().to_numpy()[np.arange(len(class_indices)), class_indices].mean()


def measure_pages(model, X, y, task):
    """Return the mean of each measure of the page over the splits."""
    records = []
    for seed, (X_train, y_train, _, _) in enumerate(datasets.iter_splits(X, y)):
        rules = model.fit(X_train, y_train).rules_
        record = {
            "characters": len(str(rules)),
            "lines": len(rules.lines),
            "zigzags": page_measures.count_zigzag_lines(rules, X_train),
            "outside": page_measures.count_outside_knots(rules, X_train),
        }
        if task != MULTICLASS:
            target = y_train == model.classes_[rules.event] if task == BINARY else y_train
            record["opposing"] = page_measures.count_opposing_lines(
                rules, X_train, target.to_numpy(float)
            )
        if task == BINARY:
            rules = model.fit(page_measures.delete_at_random(X_train, 0.03, seed), y_train).rules_
            complete_columns = set(X.columns[X.notna().all()])
            record["missing"] = page_measures.get_max_missing_points(rules, complete_columns) > 0.7
        records.append(record)
    return pd.DataFrame(records).mean()


def main():
    parser = datasets.create_parser(__doc__)
    datasets.add_dataset_options(parser)
    parser.add_argument("--refits", type=int, default=10)
    options = parser.parse_args()
    if options.refits < 2:
        parser.error(f"--refits must be at least 2 for a standard deviation, got {options.refits}")
    warnings.simplefilter("ignore")
    results = datasets.select_datasets(options)[["collection", "task"]]
    for name, task in results["task"].items():
        print(name, end=" ", file=sys.stderr, flush=True)
        X, y = datasets.read_dataset(options.data, name)
        factory = fuzzy_rules.make_regressor if task == REGRESSION else fuzzy_rules.make_classifier
        model = factory(n_threads=1)
        results.loc[name, "noise_columns"] = count_noise_columns(model, X, y)
        results.loc[name, "deviation"] = measure_deviation(model, X, y, task, options.refits)
        for measure, value in measure_pages(model, X, y, task).items():
            results.loc[name, measure] = value
    print(file=sys.stderr)
    groupings = (["collection", "task"], "collection")
    means = [results.groupby(keys).mean(numeric_only=True) for keys in groupings]
    print("\n\n".join(table.round(4).to_string() for table in [results, *means]))


if __name__ == "__main__":
    main()
