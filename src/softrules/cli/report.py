"""`softrules report`: a model as one HTML page."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from softrules._utils.errors import InputError
from softrules._utils.output import check_output_paths
from softrules.cli import options
from softrules.cli.terminal import print_note, show_progress

_TABLE = Argument(metavar="[TABLE]", help="Labelled rows to evaluate the model on.")
_HELD_OUT = Option("--held-out", help="Declare that the table was not used in training.")
_EXAMPLES = Option(min=0, help="Include this many of the table's first rows in the page's form.")
_BY = options.ColumnOption(help="Report metrics by subgroup. Repeatable.")


@options.add_read_options
def run_report(
    model_path: options.ModelArgument,
    table: Annotated[str | None, _TABLE] = None,
    *,
    output: Annotated[Path, Option("--output", "-o", help="The HTML file to write.")],
    held_out: Annotated[bool, _HELD_OUT] = False,
    examples: Annotated[int, _EXAMPLES] = 0,
    by: Annotated[options.Names, _BY] = None,
    time: options.PeriodOption = None,
    group: options.GroupOption = None,
    weight: options.WeightOption = None,
    target: options.TargetOption = None,
    language: options.LanguageOption = None,
    read: options.ReadOptions,
) -> None:
    """Write one offline page with the model, its metrics, the audit record and a what-if form.

    The page contains none of the table's rows, unless you pass --examples.
    """
    if table is None and (held_out or examples or target or by or time or group or weight):
        flags = "--held-out, --examples, --by, --time, --group, --weight and --target"
        raise InputError(f"{flags} need a table")
    check_output_paths([model_path, table or model_path], [output])
    import pandas as pd

    from softrules.cli.held_out import extract_labeled_frame
    from softrules.data.roles import Roles
    from softrules.data.schema_matching import read_matched_sample
    from softrules.estimators.loading import load
    from softrules.model.labels import get_target

    estimator = load(model_path)
    X = y = None
    columns = {}
    if table:
        with show_progress():
            file = read_matched_sample(
                table, read, estimator.schema_, get_target(estimator.model_), target
            )
        file.check_held_out(held_out, estimator.model_.audit.rows)
        X, y, roles = extract_labeled_frame(file, Roles(weight=weight, group=group, time=time))
        columns = roles.to_arguments()
        columns["by"] = pd.concat(map(file.get_raw_column, by), axis=1) if by else None
        print_note(*file.table.notes, *estimator.drift(X, roles.weight).format_findings())
    estimator.report(
        X, y, output, held_out=held_out, examples=examples, language=language, **columns
    )
    print(f"Wrote the report to {output}.")
