"""`softrules explain`: one row's contributions, reasons and counterfactual."""

import warnings
from functools import partial
from typing import Annotated

from typer import Option

from softrules._utils.errors import DriftWarning, InputError
from softrules.cli import options
from softrules.cli.options import Names
from softrules.cli.terminal import print_note, show_progress

_CHANGE = Option("--change", help="Add the smallest change that alters the prediction.")
_Constraint = partial(Option, metavar="COLUMN", rich_help_panel="With --change")
_TO = _Constraint(metavar="VALUE", help="The class to reach, or the value for a regressor.")
_MAX_COLUMNS = _Constraint(metavar="N", min=1, help="The maximum number of columns to change.")


@options.add_read_options
def run_explain(
    model_path: options.ModelArgument,
    table: options.TableArgument,
    row: Annotated[int, Option(min=1, help="The row number, from 1, excluding a header.")] = 1,
    change: Annotated[bool, _CHANGE] = False,
    fixed: Annotated[Names, _Constraint(help="It may not change. Repeatable.")] = None,
    increase_only: Annotated[Names, _Constraint(help="It may only increase. Repeatable.")] = None,
    decrease_only: Annotated[Names, _Constraint(help="It may only decrease. Repeatable.")] = None,
    to: Annotated[str | None, _TO] = None,
    max_columns: Annotated[int | None, _MAX_COLUMNS] = None,
    language: options.LanguageOption = None,
    *,
    read: options.ReadOptions,
) -> None:
    """Print the points that make up one row's prediction, and its main reasons."""
    if not change and (fixed or increase_only or decrease_only or to is not None or max_columns):
        flags = "--fixed, --increase-only, --decrease-only, --to and --max-columns"
        raise InputError(f"{flags} need --change")
    from softrules.data.schema_matching import read_matched_row
    from softrules.estimators.loading import load
    from softrules.explain.text import format_counterfactual

    estimator = load(model_path)
    language = language or estimator.rules_.language
    with show_progress():
        file = read_matched_row(table, read, estimator.schema_, row)
    with warnings.catch_warnings(action="ignore", category=DriftWarning):  # reported below
        explanation = estimator.explain(file.X)
        blocks = [explanation.to_text(language=language)]
        if change:
            changed = estimator.counterfactuals(
                file.X,
                fixed or (),
                increase_only=increase_only or (),
                decrease_only=decrease_only or (),
                to=None if to is None else explanation.target.convert_goal_text(to),
                max_columns=max_columns,
            )
            counterfactual = estimator.explain(changed) if changed.notna().any(axis=None) else None
            blocks.append(format_counterfactual(explanation, counterfactual, language))
    print_note(*file.table.notes)
    if drift_flags := estimator.drift_flags(file.X)[0]:
        print_note(f"This row is unlike the training rows ({drift_flags}).")
    print(*blocks, sep="\n\n")
