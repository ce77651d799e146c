"""Arguments and options that several commands share."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from softrules._utils.translation import Language
from softrules.schema.options import ReadOptions as ReadOptions

_TABLE_HELP = (
    "A text, Excel, Parquet, ARFF, Stata, SAS or SPSS file, a directory, sample:penguins or "
    "sample:cars."
)
TableArgument = Annotated[str, typer.Argument(metavar="TABLE", help=_TABLE_HELP)]
ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")]
LanguageOption = Annotated[Language | None, typer.Option(help="The language of the rules.")]

Names = list[str] | None
ColumnOption = partial(typer.Option, metavar="COLUMN")
TargetOption = Annotated[str | None, ColumnOption(help="The target: a name, or an index from 1.")]
DropOption = Annotated[Names, ColumnOption(help="Exclude this column. Repeatable.")]
CategoricalOption = Annotated[Names, ColumnOption(help="Read as categorical. Repeatable.")]
NumericOption = Annotated[Names, ColumnOption(help="Read as numeric. Repeatable.")]
PeriodOption = Annotated[str | None, ColumnOption(help="Also report metrics by time period.")]
GroupOption = Annotated[str | None, ColumnOption(help="Treat rows with equal values as dependent.")]
WeightOption = Annotated[str | None, ColumnOption(help="The column of row weights.")]

_READ_OPTIONS: dict[str, tuple[Any, str, str]] = {
    "sep": (str, "--sep", "The separator: a character, 'tab' or 'space'."),
    "quote": (str, "--quote", "The quote character: 'double', 'single' or 'none'."),
    "encoding": (str, "--encoding", "The text encoding, such as utf-8, cp1252 or gbk."),
    "header": (bool, "--header/--no-header", "Whether the first row is a header."),
    "header_line": (int, "--header-line", "The line number of the header, from 1."),
    "sheet": (str, "--sheet", "A workbook's sheet or a zip's file: a name, or an index from 1."),
    "decimal": (str, "--decimal", "The decimal mark: '.' or ','."),
    "day_first": (bool, "--day-first/--month-first", "The field order of a date such as 1/2/2024."),
    "missing": (list[str], "--missing", "An additional missing-value marker. Repeatable."),
}
_READ_PANEL = "Reading the table (detected from the file by default)"


def add_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the keyword-only parameter `read: ReadOptions` of `command` by a flag per field."""

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        fields = {name: arguments.pop(name) for name in _READ_OPTIONS}
        fields["missing"] = tuple(fields["missing"] or ())
        command(**arguments, read=ReadOptions(**fields))

    parameters = [p for p in inspect.signature(command).parameters.values() if p.name != "read"]
    for name, (value_type, flag, text) in _READ_OPTIONS.items():
        option = typer.Option(flag, help=text, show_default=False, rich_help_panel=_READ_PANEL)
        annotation = Annotated[value_type | None, option]  # type: ignore[valid-type]
        kind = inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter(name, kind, default=None, annotation=annotation))
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {p.name: p.annotation for p in parameters}
    return run_command
