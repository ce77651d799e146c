"""Loading of the paper's datasets, under the paper's names or as UCI distributes them."""

from pathlib import Path

import pandas as pd

from softrules._utils.errors import InputError
from softrules.comparison.datasets import StudyDataset, get_file_stem
from softrules.data.roles import Roles
from softrules.data.training_table import read_training_file
from softrules.schema.options import ReadOptions

# The rules per layer with which the paper reports its best results.
RULES_PER_LAYER = {
    "balloons": (4, 3, 2),
    "climate": (5, 3, 2),
    "airline": (350, 100, 50),
    "balance_scale": (20, 10, 2),
    "abalone": (25, 5, 2),
    "yeast": (15, 4, 2),
}
_ALIASES = {
    "balloons": "balloons_all",
    "climate": "pop_failures",
    "airline": "airline_1990_1993",
    "balance_scale": "balance-scale",
}
_TABLE_SUFFIXES = {".csv", ".tsv", ".data", ".dat", ".arff", ".parquet", ".xlsx", ".gz"}
_BALLOON_STEMS = ("adult+stretch", "adult-stretch", "yellow-small", "yellow-small+adult-stretch")


def find_paper_datasets(directory: Path) -> dict[str, list[Path]]:
    """Return the files of each of the six datasets that `directory` has, in the paper's order."""
    paths = sorted(path for path in directory.iterdir() if path.suffix.lower() in _TABLE_SUFFIXES)
    balloon_paths = [directory / f"{stem}.data" for stem in _BALLOON_STEMS]
    paths_by_name = {}
    for name in RULES_PER_LAYER:
        stems = name, _ALIASES.get(name)
        matches = [path for path in paths if get_file_stem(path).lower() in stems]
        if len(matches) > 1:
            raise InputError(f"{matches[0].name} and {matches[1].name} both match {name}: keep one")
        if matches or (name == "balloons" and set(balloon_paths) <= set(paths)):
            paths_by_name[name] = matches or balloon_paths
    if not paths_by_name:
        names = ", ".join(f"{name}.csv" for name in RULES_PER_LAYER)
        raise InputError(f"{directory} contains none of the paper's datasets ({names})")
    return paths_by_name


def read_paper_dataset(name: str, paths: list[Path]) -> StudyDataset:
    """Read the dataset `name` from `paths`: one file, or the four UCI files of Balloons."""
    if len(paths) > 1:
        files = [read_training_file(path, ReadOptions(header=False)) for path in paths]
        X = pd.concat(file.X for file in files).set_axis(["color", "size", "act", "age"], axis=1)
        y = pd.concat(file.y for file in files).rename("inflated")
        return StudyDataset.from_table(name, X, y)
    target = 1 if paths[0].name == "balance-scale.data" else None
    file = read_training_file(paths[0], ReadOptions(), Roles(target=target, task="classification"))
    X = file.X.drop(columns=["Study", "Run"], errors="ignore")  # the climate simulations' indices
    return StudyDataset.from_table(name, X, file.y)
