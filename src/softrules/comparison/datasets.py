"""The datasets of a comparison study."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from softrules._utils.arrays import IntArray
from softrules._utils.errors import InputError
from softrules.comparison.models import deduplicate_names
from softrules.data.loader import compute_together, is_path, load_dataset
from softrules.data.roles import Roles
from softrules.data.training_table import TrainingTable, read_training_file
from softrules.estimators.sklearn_private import take_rows
from softrules.evaluation.serial_blocks import assign_serial_blocks
from softrules.evaluation.splits import compute_fold_groups
from softrules.schema.frames import to_table
from softrules.schema.options import ReadOptions
from softrules.tasks.inference import infer_task
from softrules.tasks.registry import TaskName
from softrules.tasks.targets import PARSERS


@dataclass(frozen=True, eq=False)
class StudyDataset:
    """A table's rows that have a target. `digest` identifies their content.

    Folds keep `strata` in proportion, and `groups` (copies, or an identifier's rows) together.
    """

    name: str
    X: Any
    y: pd.Series
    task: TaskName
    strata: IntArray
    groups: IntArray | None
    digest: str
    path: Path | None = None  # of the file that the rows were read from

    @classmethod
    def from_table(
        cls,
        name: str,
        X: Any,
        y: Any,
        task: Any = None,
        check_target: bool = True,
        use_blocks: bool = False,
    ) -> "StudyDataset":
        """Load `X` and `y`, inferring the `task` from `y` if it is None.

        With `use_blocks`, serially correlated rows are grouped in contiguous blocks.
        """
        parameters = {"is_declared": bool(task), "check_target": check_target}
        parser = PARSERS[task or infer_task(y)].from_parameters(parameters)
        loaded, table, notes = load_dataset(X, Roles(target=y), parser=parser)
        for note in notes:
            warnings.warn(note, stacklevel=2)
        if use_blocks and (blocked := assign_serial_blocks(loaded)) is not loaded:
            note = f"The rows of {name} are serially correlated, so they are split in blocks."
            warnings.warn(note, stacklevel=2)
            loaded = blocked
        dataset = loaded.to_memory(loaded.row_count)
        target, encoded_y = dataset.target, dataset.batch.y
        if table.missing_target_count:
            X = take_rows(X, np.flatnonzero(target.encode_targets(y, table.features.row_count)[1]))
        dtype = "category" if table.parser.is_declared and parser.has_labels else None
        y = pd.Series(target.decode_targets(encoded_y), name=target.name, dtype=dtype)
        strata, groups = target.assign_strata(encoded_y), compute_fold_groups(dataset)
        digest = joblib.hash((X, encoded_y, target.class_names))
        return cls(name, X, y, target.task.name, strata, groups, digest)

    @property
    def split_unit_count(self) -> int:
        """The number of rows, or of groups, to split."""
        return len(self.y) if self.groups is None else len(np.unique(self.groups))


def load_study_datasets(
    tables: Any, target: Any, task: TaskName | None, check_target: bool = True
) -> list[StudyDataset]:
    """Load one table, a list or a mapping from names. A file is named by its stem."""
    if not isinstance(tables, Mapping):
        is_pair = isinstance(tables, tuple) and len(tables) == 2 and not is_path(tables[0])
        sources = tables if isinstance(tables, list | tuple) and not is_pair else [tables]
        names = (get_file_stem(x) if is_path(x) else f"table {i}" for i, x in enumerate(sources, 1))
        tables = dict(zip(deduplicate_names(names), sources, strict=True))
    if not tables:
        raise InputError("there are no tables to compare on")
    datasets = [
        _load_source(str(name), source, target, task, check_target)
        for name, source in tables.items()
    ]
    if len(examples := {dataset.task: dataset.name for dataset in datasets}) > 1:
        clauses = (f"{examples[x]} {PARSERS[x].diagnosis}" for x in sorted(examples, reverse=True))
        remedy = "compare them separately, or set one `task` for all"
        raise InputError(f"the target of {', and that of '.join(clauses)}: {remedy}")
    return datasets


def get_file_stem(path: Any) -> str:
    return Path(str(path).removesuffix(".gz")).stem


def _load_source(
    name: str, source: Any, target: Any, task: str | None, check_target: bool
) -> StudyDataset:
    path = Path(source).expanduser().absolute() if is_path(source) else None
    if path:
        source = read_training_file(source, ReadOptions(), Roles(target=target, task=task))
    if isinstance(source, TrainingTable):
        # Labels are declared only by the user, whereas numbers are not inferred a second time.
        task = task if source.parser.has_labels else source.parser.task_name
        source = source.X, source.y
    try:
        is_pair = isinstance(source, tuple)
        parts = compute_together(*source) if is_pair else compute_together(source)
        X, y = parts if is_pair else _split_frame(parts[0], target)
        dataset = StudyDataset.from_table(name, X, y, task, check_target, use_blocks=True)
        return replace(dataset, path=path)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def _split_frame(frame: Any, target: str | int | None) -> tuple[Any, Any]:
    """Return the features of `frame` and its column `target`, by default the last."""
    table = to_table(frame)
    index = len(table.names) - 1 if target is None else table.resolve_column(target)
    feature_indices = [i for i in range(len(table.names)) if i != index]
    return take_rows(frame, feature_indices, axis=1), take_rows(frame, index, axis=1)
