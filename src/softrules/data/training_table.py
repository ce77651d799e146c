"""A training table split into features, target and roles, and its reading from a file."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import msgspec
import pandas as pd

from softrules._utils.arrays import BoolArray
from softrules._utils.errors import InputError
from softrules._utils.output import FilePath
from softrules._utils.translation import mark_for_translation
from softrules.data.roles import NO_ROLES, Roles
from softrules.io import typed_frames
from softrules.io.typed_frames import build_frame, find_empty_rows, resolve_column_indices
from softrules.schema.cells import to_canonical_text, to_dictionary_column
from softrules.schema.columns import ExcludedColumn, Schema
from softrules.schema.missing import apply_missing_codes
from softrules.schema.options import ReadOptions
from softrules.schema.parsing import ColumnParser
from softrules.schema.table import Table, format_item_list
from softrules.schema.tokens import MISSING_TOKENS
from softrules.schema.type_inference import parse_columns
from softrules.tasks.inference import get_declared_task, infer_file_task
from softrules.tasks.parsers import TargetColumn, TargetParser
from softrules.tasks.targets import PARSERS


@dataclass(frozen=True)
class TrainingTable:
    """The `features` and targets `y` of a table, with the values of its per-row `roles`.

    From a file, the features are typed and every row has a target. For a streamed table, the rows
    are a sample, and the counts are those of the full table.
    """

    features: Table
    y: Any
    parser: TargetParser
    roles: Roles = NO_ROLES
    input_names: tuple[str, ...] = ()  # all of the file's columns except the target
    dropped_columns: tuple[str, ...] = ()
    categorical_columns: tuple[str, ...] = ()
    target_index: int | None = None
    missing_target_count: int = 0
    source_mask: BoolArray | None = None  # marks these rows among those of the file
    class_counts: Mapping[Any, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()  # the reader's decisions

    @cached_property
    def X(self) -> pd.DataFrame:
        """The typed `features` as a data frame."""
        table = self.features
        columns = map(table.get_column, range(len(table.names)))
        return build_frame(table.names, columns, table.row_count, table.column_formats)

    def build_full_schema(self, schema: Schema) -> Schema:
        """Return `schema` with all of the file's columns, as a later file may have no header."""
        reason = mark_for_translation("dropped")
        excluded = (*schema.left_out, *(ExcludedColumn(x, reason) for x in self.dropped_columns))
        return msgspec.structs.replace(
            schema, names=self.input_names, left_out=excluded, target_position=self.target_index
        )


def read_training_file(path: FilePath, read: ReadOptions, roles: Roles = NO_ROLES) -> TrainingTable:
    """Read and type the rows of the file that have a target."""
    from softrules.io.formats.dispatch import open_table, wrap_file_errors

    roles = replace(
        roles,
        dropped=[key for key in roles.dropped if key not in roles.row_roles.values()],
        categorical=[*roles.categorical_names, *filter(None, [roles.group])],
        numeric=[*roles.numeric, *filter(None, [roles.weight, roles.offset])],
    )
    expected = typed_frames.get_column_names([roles.target, *roles.dropped, *roles.categorical])
    with wrap_file_errors(path):
        table = open_table(path, read, expected)
        index = resolve_target_index(table, roles)
        if read.missing:
            table = _apply_training_codes(table, read.missing, index)
        declared = (resolve_column_indices(table, x) for x in (roles.categorical, roles.numeric))
        task = roles.task or get_declared_task(*[index in indices for indices in declared])
        inferred_task = task or infer_file_task(table, index, roles.weight)
        parser = PARSERS[inferred_task](is_declared=bool(task))
        columns = ColumnParser(table)
        target = parser.read_column(columns, index)
        if not target.present_mask.any():
            raise InputError(f"the target {target.y.name!r} is empty: name another with `target`")
        is_missing = ~target.present_mask
        n_missing = int((is_missing & ~find_empty_rows(table)).sum()) if is_missing.any() else 0
        result = build_training_table(columns, target, parser, roles, n_missing)
    return _extract_roles(result, table, roles)


def resolve_target_index(table: Table, roles: Roles) -> int:
    """Return the index of `roles.target`, by default that of the last column without a role."""
    if len(table.names) < 2:
        raise InputError("only one column was found: if there are more, set the separator `sep`")
    dropped = resolve_column_indices(table, roles.dropped)
    reserved = dropped.union(map(table.resolve_column, roles.row_roles.values()))
    last_index = max(set(range(len(table.names))) - reserved, default=0)
    index = last_index if roles.target is None else table.resolve_column(roles.target)
    if index in dropped:
        raise InputError(f"the target {table.names[index]!r} cannot be dropped")
    return index


def build_training_table(
    columns: ColumnParser, target: TargetColumn, parser: TargetParser, roles: Roles, n_missing: int
) -> TrainingTable:
    """Type the features of the rows that have a `target`, which `parser` read from `columns`."""
    names = columns.table.names
    keys = roles.dropped, roles.categorical_names, roles.numeric
    dropped, categorical, numeric = (resolve_column_indices(columns.table, x) for x in keys)
    target_index = names.index(target.y.name)
    indices = [i for i in range(len(names)) if i != target_index and i not in dropped]
    table = typed_frames.filter_rows(columns.table, target.present_mask).select_columns(indices)
    table = replace(table.drop_unused_levels(), column_formats=columns.column_formats)
    features = ColumnParser(table)
    declared = ({j for j, i in enumerate(indices) if i in x} for x in (categorical, numeric))
    get_column = parse_columns(features, *declared).__getitem__
    typed = Table(table.names, True, table.row_count, get_column, is_typed=True)
    return TrainingTable(
        replace(typed, column_formats=features.column_formats),
        target.y,
        parser,
        input_names=names[:target_index] + names[target_index + 1 :],
        dropped_columns=tuple(names[i] for i in sorted(dropped)),
        categorical_columns=tuple(names[i] for i in indices if i in categorical),
        target_index=target_index,
        missing_target_count=n_missing,
        source_mask=target.present_mask,
        class_counts=target.class_counts,
        notes=(*table.notes, *columns.notes, *features.notes),
    )


def collect_raw_labels(table: Table, index: int) -> set[str]:
    """Return the distinct values of column `index` as text, without the missing tokens."""
    levels = to_dictionary_column(table.get_column(index)).levels
    return set(map(to_canonical_text, levels)) - MISSING_TOKENS


def is_missing_code_a_class(labels: set[str], codes: Collection[str]) -> bool:
    """Return whether a missing code such as 0 is one of two `labels`, so only for the features."""
    return len(labels) == 2 and not labels.isdisjoint(map(to_canonical_text, codes))


def _apply_training_codes(table: Table, codes: Collection[str], target_index: int) -> Table:
    labels = collect_raw_labels(table, target_index)
    if len(labels) > 2 and (masked := labels.intersection(map(to_canonical_text, codes))):
        listing = format_item_list(sorted(masked))
        note = f"The target {listing} counts as no value, as `missing` names it."
        table = replace(table, notes=(*table.notes, note))
    is_exempt = is_missing_code_a_class(labels, codes)
    return apply_missing_codes(table, codes, target_index if is_exempt else None)


def _extract_roles(table: TrainingTable, source: Table, roles: Roles) -> TrainingTable:
    """Move the columns of `source` that have per-row `roles` from the features to `table.roles`."""
    features, series = table.features, {}
    names = {role: source.names[source.resolve_column(x)] for role, x in roles.row_roles.items()}
    for role, name in names.items():
        if name not in features.names:
            state = "the target" if name == table.y.name else "dropped"
            raise InputError(f"{name!r} is {state}, so it cannot also give the {role}")
        data = features.get_column(features.names.index(name))
        series[role] = build_frame([name], [data], features.row_count, {})[name]
    moved = tuple(dict.fromkeys(names.values()))
    return replace(
        table,
        features=features.select_columns(i for i, x in enumerate(features.names) if x not in moved),
        roles=Roles(**series),
        dropped_columns=table.dropped_columns + moved,
        categorical_columns=tuple(x for x in table.categorical_columns if x not in moved),
    )
