"""The public datasets, their splits, and the reference results of peers on them.

Each collection's MANIFEST.csv lists its datasets, with paths relative to the data directory.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

DEFAULT_DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"
COLLECTION_DIRECTORIES = {"benchmark": ".", "field": "field", "regression": "regression"}
# The values are row labels in the result tables.
BINARY = "two classes"
MULTICLASS = "many classes"
REGRESSION = "amounts"


class Split(NamedTuple):
    """The training and test rows of a dataset."""

    X_train: pd.DataFrame
    y_train: pd.Series
    X_test: pd.DataFrame
    y_test: pd.Series


def create_parser(description: str | None) -> argparse.ArgumentParser:
    """Return an argument parser that has the option `--data`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data", type=Path, default=DEFAULT_DATA_DIRECTORY, help="the directory of MANIFEST.csv"
    )
    return parser


def add_dataset_options(parser: argparse.ArgumentParser) -> None:
    """Add `--collection` and `--sets`, which `select_datasets` reads, to `parser`."""
    collections = list(COLLECTION_DIRECTORIES)
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--collection", nargs="+", choices=collections, default=collections)
    group.add_argument("--sets", nargs="+", metavar="SET", help="datasets in place of collections")


def select_datasets(options: argparse.Namespace) -> pd.DataFrame:
    """Return the catalog rows that `options.sets` or `options.collection` selects."""
    for collection in ["benchmark"] if options.sets else options.collection:
        path = options.data / COLLECTION_DIRECTORIES[collection] / "MANIFEST.csv"
        if not path.is_file():
            raise SystemExit(f"{path} does not exist: pass the data directory with --data.")
    if options.sets:
        return find_datasets(options.data, options.sets)
    catalog = read_catalog(options.data)
    is_requested = catalog["collection"].isin(options.collection)
    return catalog[is_requested & catalog["in_benchmark"].ne(False)]


def find_datasets(directory: Path, names: list[str]) -> pd.DataFrame:
    """Return the catalog row of each distinct name in `names`. Exit if a name is unknown."""
    catalog = read_catalog(directory)
    if unknown_names := set(names) - set(catalog.index):
        raise SystemExit(f"No MANIFEST.csv lists {', '.join(sorted(unknown_names))}.")
    return catalog.loc[list(dict.fromkeys(names))]


def read_manifest(directory: Path) -> pd.DataFrame:
    """Return one row per dataset in `directory`, indexed by name."""
    return pd.read_csv(directory / "MANIFEST.csv", index_col="name")


def read_catalog(directory: Path) -> pd.DataFrame:
    """Concatenate the existing collections' manifests, adding columns `collection` and `task`."""
    catalog = pd.concat(
        read_manifest(directory / subdirectory).assign(collection=collection)
        for collection, subdirectory in COLLECTION_DIRECTORIES.items()
        if (directory / subdirectory).is_dir()
    )
    is_regression = catalog["collection"] == "regression"
    tasks = np.select([is_regression, catalog["classes"] == 2], [REGRESSION, BINARY], MULTICLASS)
    return catalog.assign(task=tasks)


def list_benchmark_datasets(directory: Path) -> list[str]:
    """Return the names of the datasets that accuracy is averaged over."""
    return list(read_manifest(directory).query("in_benchmark").index)


def read_reference(directory: Path, collection: str) -> pd.DataFrame:
    """Return the mean metrics per dataset and model in reference.csv; empty if it is missing."""
    path = directory / COLLECTION_DIRECTORIES[collection] / "reference.csv"
    reference = pd.read_csv(path) if path.is_file() else pd.DataFrame(columns=["data", "model"])
    return reference.rename(columns={"name": "data"})


def read_dataset(directory: Path, name: str) -> tuple[pd.DataFrame, pd.Series]:
    """Return `(X, y)`, where `y` is the last column. Only an empty cell is a missing value."""
    path = directory / read_catalog(directory).loc[name, "file"]
    table = pd.read_csv(path, keep_default_na=False, na_values=[""], low_memory=False)
    return table.iloc[:, :-1], table.iloc[:, -1]


def convert_to_categories(X: pd.DataFrame) -> pd.DataFrame:
    """Return `X` with its non-numeric columns as pandas categoricals, as LightGBM requires."""
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))


def split_dataset(X: pd.DataFrame, y: pd.Series, seed: int) -> Split:
    """Shuffle the rows with `seed`, and use the first 75% for training and the rest for testing."""
    order = np.random.RandomState(seed).permutation(len(y))
    train, test = np.split(order, [int(0.75 * len(y))])
    return Split(X.iloc[train], y.iloc[train], X.iloc[test], y.iloc[test])


def iter_splits(
    X: pd.DataFrame, y: pd.Series, n_splits: int | None = None, first_seed: int = 0
) -> Iterator[Split]:
    """Yield `n_splits` splits with consecutive seeds: by default 5 below 2,500 rows, else 1."""
    for offset in range(n_splits or (5 if len(y) < 2500 else 1)):
        yield split_dataset(X, y, first_seed + offset)
