"""The labeled files on which `fit`, `evaluate` and `report` score a model."""

from collections.abc import Iterable, Iterator
from functools import partial

import pandas as pd
from msgspec.structs import replace

from softrules.cli.terminal import print_note
from softrules.data.roles import Roles, infer_time_column
from softrules.data.schema_matching import MatchedFile, read_matched_batches
from softrules.data.training_table import TrainingTable
from softrules.evaluation.holdout import LabeledFrame, evaluate_test_table
from softrules.io.formats.dispatch import wrap_file_errors
from softrules.io.sources.files import is_large_input
from softrules.model import Model
from softrules.model.labels import get_target
from softrules.schema.coercion import coerce_column, parse_float_column
from softrules.schema.columns import Column
from softrules.schema.options import ReadOptions
from softrules.schema.parsing import ColumnParser


def evaluate_test_file(
    model: Model, path: str, options: ReadOptions, roles: Roles, training: TrainingTable | str
) -> Model:
    """Return `model` with its metrics on the rows of the file at `path` that are not in `training`.

    `training` is a table in memory, or the path of a streamed one whose columns `roles` names.
    """
    target = get_target(model)
    read_batches = partial(read_matched_batches, read=options, schema=model.schema, target=target)

    def read_frames(path: str, batches: Iterable[MatchedFile] = ()) -> Iterator[LabeledFrame]:
        for batch in batches or read_batches(path):
            yield extract_labeled_frame(batch, roles)

    if isinstance(training, str):
        training_frames: Iterable[LabeledFrame] = read_frames(training)
    else:
        roles = Roles(**{role: values.name for role, values in training.roles.row_roles.items()})
        training_frames = [LabeledFrame(training.X, training.y, training.roles)]
    # A small file may be a pipe, which can be read only once.
    cached = [] if is_large_input(path) else list(read_batches(path))
    with wrap_file_errors(path):
        read_test = partial(read_frames, path, cached)
        result = evaluate_test_table(model, target, training_frames, read_test)
    for note in cached[0].table.notes if cached else ():
        print_note(note)
    return replace(model, audit=replace(model.audit, held_out=result))


def extract_labeled_frame(file: MatchedFile, names: Roles) -> LabeledFrame:
    """Return the rows of `file`, with the weight, group and time columns that `names` gives."""
    table, weights, times = file.table, None, None
    with wrap_file_errors(file.path):
        if names.weight:
            weights = parse_float_column(table, Column(names.weight, "number"))
        if names.time:
            index, column = table.resolve_column(names.time), infer_time_column(table, names.time)
            times = pd.Series(coerce_column(ColumnParser(table), index, column))
    groups = file.get_raw_column(names.group) if names.group else None
    return LabeledFrame(file.X, file.y, Roles(weight=weights, group=groups, time=times))
