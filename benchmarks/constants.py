"""Measure the sensitivity of the search to each hyperparameter, by halving and doubling it.

The splits have seeds from 100, so they differ from those that `benchmarks.accuracy` reports. For
each collection, the output has the value tried, the change in log loss or R² with its standard
error over the sets, the change in the number of lines and rules, and the ratio of CPU time to fit.
"""

import sys
import time
import warnings
from pathlib import Path
from typing import get_type_hints

import numpy as np
import pandas as pd
from sklearn.utils.parallel import Parallel, delayed

from benchmarks import datasets
from benchmarks.accuracy import OUTPUT_DIRECTORY
from benchmarks.datasets import BINARY, MULTICLASS, REGRESSION
from benchmarks.peers.measure import Trial
from softrules import FuzzyRuleClassifier, FuzzyRuleRegressor
from softrules.learners.search.settings import (
    CLASSIFICATION_DEFAULTS,
    MULTICLASS_DEFAULTS,
    REGRESSION_DEFAULTS,
)

FIRST_SEED = 100
DEFAULTS = "defaults"
DEFAULTS_BY_TASK = {
    BINARY: CLASSIFICATION_DEFAULTS,
    MULTICLASS: MULTICLASS_DEFAULTS,
    REGRESSION: REGRESSION_DEFAULTS,
}
ZERO_SUBSTITUTE = 0.2  # multiplied instead of a hyperparameter whose default is 0


class HyperparameterMixin:
    """Passes the attribute `hyperparameters` to the search."""

    hyperparameters = None

    def _build_settings(self, schema, target):
        settings = super()._build_settings(schema, target)
        return settings._replace(hyperparameters=self.hyperparameters)


class Classifier(HyperparameterMixin, FuzzyRuleClassifier):
    pass


class Regressor(HyperparameterMixin, FuzzyRuleRegressor):
    pass


def iter_variants(params, factor):
    """Yield (name, value, variant) for each field of `params`, multiplied alone by `factor`."""
    for name, field_type in get_type_hints(type(params)).items():
        default = getattr(params, name)
        if isinstance(default, tuple):
            for inner_name, value, group in iter_variants(default, factor):
                yield f"{name}.{inner_name}", value, params._replace(**{name: group})
        else:
            value = field_type((default or ZERO_SUBSTITUTE) * factor)
            yield name, value, params._replace(**{name: value})


def build_candidates(defaults, names, factors):
    """Return (value, hyperparameters) by label, for `names` and `factors`, in field order."""
    candidates = {}
    for variants in zip(*(iter_variants(defaults, factor) for factor in factors), strict=True):
        for factor, (name, value, params) in zip(factors, variants, strict=True):
            if names & {name, name.partition(".")[0]}:
                candidates[f"{name} × {factor:g}"] = value, params
    return candidates | {DEFAULTS: (np.nan, defaults)}  # Last, as a split's first fits are slower.


def measure_fit(trial, task, params):
    """Return the test metrics, size and CPU seconds of a fit with the hyperparameters `params`."""
    model = (Regressor if task == REGRESSION else Classifier)(n_jobs=1)
    model.hyperparameters = params
    start = time.process_time()
    model.fit(trial.X_train, trial.y_train)
    seconds = time.process_time() - start
    return {**trial.compute_test_metrics(model), "size": len(model.rules_), "seconds": seconds}


def measure_dataset(directory, name, task, parameter_names, factors, n_splits):
    """Return a record per split and candidate. Candidates alternate, to get equal machine load."""
    warnings.simplefilter("ignore")
    splits = datasets.iter_splits(*datasets.read_dataset(directory, name), n_splits, FIRST_SEED)
    defaults = DEFAULTS_BY_TASK[task]
    records = []
    for seed, split in enumerate(splits, FIRST_SEED):
        trial = Trial(split, task)
        warm_up = measure_fit(trial, task, defaults)
        for label, (value, params) in build_candidates(defaults, parameter_names, factors).items():
            try:
                result = measure_fit(trial, task, params)
                if result["seconds"] > 3 * warm_up["seconds"]:  # It may have compiled a kernel.
                    result = measure_fit(trial, task, params)
            except Exception as error:  # Doubling may take a hyperparameter out of its range.
                result = {"failure": f"{type(error).__name__}: {error}".splitlines()[0]}
            records.append(
                {"data": name, "seed": seed, "constant": label, "value": value, **result}
            )
    print(name, end=" ", file=sys.stderr, flush=True)
    return records


def compute_changes(fits, metric):
    """Return a row per candidate, comparing each of `fits` with the defaults on the same split."""
    table = fits.set_index(["constant", "data", "seed"])
    table = table.reindex(columns=[metric, "size", "seconds"])
    table["seconds"] = np.log(table["seconds"])
    table = table.reset_index("constant")
    defaults = table[table["constant"] == DEFAULTS].drop(columns="constant").loc[table.index]
    table[defaults.columns] -= defaults.to_numpy()
    per_dataset = table.groupby(["constant", "data"], sort=False).mean().drop(DEFAULTS, level=0)
    by_constant = per_dataset.groupby("constant", sort=False)
    means = by_constant.mean()
    means.insert(1, "±", by_constant[metric].sem())
    means["time"] = np.exp(means.pop("seconds"))
    return means


def format_report(fits):
    tables = {}
    for collection, group in fits.groupby("collection", sort=False):
        metric, decimals = ("r2", 2) if collection == "regression" else ("log_loss", 4)
        rounding = {metric: decimals, "±": decimals, "size": 1, "time": 2}
        tables[collection] = compute_changes(group, metric).round(rounding)
        values = group.groupby("constant")["value"].first().map("{:g}".format)
        tables[collection].insert(0, "value", values)
    text = pd.concat(tables, axis=1).to_string(na_rep="-")
    if "failure" in fits:
        failures = fits.groupby(["constant", "failure"], sort=False).size()
        text += f"\n\nFailed fits, which are left out above\n{failures.to_string()}"
    return text


def main():
    parser = datasets.create_parser(__doc__)
    datasets.add_dataset_options(parser)
    add = parser.add_argument
    add("--only", nargs="+", metavar="CONSTANT", help="such as n_rounds or penalties[.rule]")
    add("--factors", nargs="+", type=float, default=[0.5, 2])
    add("--splits", type=int, help="per set; by default five below 2,500 rows, and otherwise one")
    add("--jobs", type=int, default=1, help="sets to measure in parallel")
    add(
        "--output", type=Path, default=OUTPUT_DIRECTORY / "constants.csv", help="gets a row per fit"
    )
    options = parser.parse_args()

    leaf_names = [name for name, *_ in iter_variants(CLASSIFICATION_DEFAULTS, 1)]
    valid_names = dict.fromkeys([*CLASSIFICATION_DEFAULTS._fields, *leaf_names])
    names = set(options.only or valid_names)
    if invalid_names := sorted(names - set(valid_names)):
        parser.error(f"--only got {', '.join(invalid_names)}: choose from {', '.join(valid_names)}")
    catalog = datasets.select_datasets(options)
    records = Parallel(options.jobs)(
        delayed(measure_dataset)(options.data, name, task, names, options.factors, options.splits)
        for name, task in catalog["task"].items()
    )
    print(file=sys.stderr)
    fits = pd.concat(map(pd.DataFrame, records)).join(catalog["collection"], on="data")
    options.output.parent.mkdir(parents=True, exist_ok=True)
    fits.to_csv(options.output, index=False)
    print(f"{format_report(fits)}\n\nEvery fit is in {options.output}")


if __name__ == "__main__":
    main()
