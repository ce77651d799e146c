"""`softrules diff`: the differences between two models."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from softrules._utils.errors import InputError
from softrules._utils.output import check_output_paths
from softrules.cli import options
from softrules.cli.terminal import print_note

if TYPE_CHECKING:
    from softrules.data.schema_matching import MatchedFile

_TABLE_HELP = "Rows to predict with both models, and to evaluate if they have a target."
_OUTPUT_HELP = "Write the rows whose prediction changes, as CSV."
_KEEP_HELP = "Copy this column, such as an id, to that file."


@options.add_read_options
def run_diff(
    old: Annotated[Path, Argument(metavar="OLD", help="The earlier model file.")],
    new: Annotated[Path, Argument(metavar="NEW", help="The later model file.")],
    table: Annotated[str | None, Argument(metavar="[TABLE]", help=_TABLE_HELP)] = None,
    output: Annotated[Path | None, Option("--output", "-o", help=_OUTPUT_HELP)] = None,
    keep: Annotated[options.Names, options.ColumnOption(help=_KEEP_HELP)] = None,
    target: options.TargetOption = None,
    as_json: Annotated[bool, Option("--json", help="Print the comparison as JSON.")] = False,
    *,
    read: options.ReadOptions,
) -> None:
    """Compare two models: their lines and rules and, on a table, their predictions and metrics."""
    if table is None and (output or target):
        raise InputError("-o and --target need a table")
    if keep and not output:
        raise InputError("--keep needs -o, which lists the changed rows")
    check_output_paths([old, new, table or old], [output])
    from softrules.data.schema_matching import match_table, read_matched_file
    from softrules.evaluation import diff
    from softrules.evaluation.scoring import score_batch
    from softrules.io.csv_writer import write_csv
    from softrules.io.formats.dispatch import wrap_file_errors
    from softrules.model.labels import get_target
    from softrules.model.serialization import read_model

    models = diff.align_events(read_model(old), read_model(new))
    result = diff.ModelDiff(models[1], diff.find_model_changes(*models))
    if table:
        file = read_matched_file(table, read, models[1].schema)
        new_target = get_target(models[1])
        metrics = []
        with wrap_file_errors(table):
            inputs = (match_table(table, file.table, model.schema).X for model in models)
            changed = diff.find_changed_predictions(*models, new_target, *inputs)
            target = target or _find_target_name(file)
            for model in models if target else ():
                rows = match_table(table, file.table, model.schema, get_target(model), target)
                metrics.append(score_batch(model, new_target, rows.X, rows.y).compute_metrics())
        metric_pair = (metrics[0], metrics[1]) if metrics else None
        row_count = file.table.row_count
        result = diff.ModelDiff(models[1], result.changes, row_count, changed, metric_pair)
        print_note(*file.table.notes)
        if output:
            indices = changed.index.to_numpy()
            columns = map(file.get_raw_column, keep or ())
            copied = [(str(column.name), column.iloc[indices]) for column in columns]
            write_csv([("row", indices + 1), *copied, *changed.items()], output)
    print(json.dumps(result.to_dict()) if as_json else result)


def _find_target_name(file: "MatchedFile") -> str | None:
    """Return the target's name, or None if `file` lacks that column or has no value in it."""
    from softrules.io.sources.row_sample import compute_present_mask

    index = file.table.find_column(file.schema.target)
    has_values = index is not None and compute_present_mask(file.table.get_column(index)).any()
    return file.schema.target if has_values else None
