"""`softrules export`: a model in another language."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from softrules import export as exports
from softrules._utils.errors import InputError
from softrules._utils.output import check_output_paths, write_atomically
from softrules.cli.options import LanguageOption, ModelArgument
from softrules.cli.reason_options import ReasonsByOption, WordingOption, parse_reason_options
from softrules.export.names import TERMINAL_CONTROL
from softrules.io.sources.directories import has_table_suffix
from softrules.model.serialization import read_model


def run_export(
    model: ModelArgument,
    to: Annotated[exports.ExportName, Option(help="The language to write.")],
    dialect: Annotated[exports.DialectName, Option(help="SQL: the database.")] = "sqlite",
    table: Annotated[str, Option(help="SQL: the table or view to score.")] = "data",
    keep: Annotated[
        list[str] | None, Option(help="SQL: a column to copy, such as a key. May be repeated.")
    ] = None,
    reasons: Annotated[int, Option(min=0, help="SQL and Python: each row's top reasons.")] = 0,
    reasons_by: ReasonsByOption = None,
    reason_wording: WordingOption = None,
    interval: Annotated[
        float | None,
        Option(metavar="COVERAGE", help="SQL, Python and ONNX: add a regressor's interval."),
    ] = None,
    language: LanguageOption = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A file to write, not standard output.")
    ] = None,
) -> None:
    """Write a model as SQL, a Python file, ONNX, FuzzyLite's FLL or LaTeX tables."""
    check_output_paths(filter(None, [model, reason_wording]), [output])
    if output and has_table_suffix(output) and output.is_file():
        raise InputError(f"cannot write {output}: it is a table, so choose another name")
    is_terminal = _is_terminal(output)
    if to == "onnx" and is_terminal:
        raise InputError("ONNX is binary: pass an output file with -o")
    options = parse_reason_options(reasons or to == "python", reasons_by, reason_wording)
    options["reasons_by"] = options.pop("by")
    options |= {"dialect": dialect, "table": table, "keep": keep or (), "reasons": reasons}
    content = exports.export(read_model(model), to, interval=interval, language=language, **options)
    if is_terminal and isinstance(content, str) and (match := TERMINAL_CONTROL.search(content)):
        # Most SQL dialects have no escape sequence for a name.
        problem = f"a name has the control character {match[0]!r}, which a terminal would execute"
        raise InputError(f"{problem}: pass an output file with -o")
    data = content.encode() if isinstance(content, str) else content
    if output is None:
        sys.stdout.buffer.write(data)
    else:
        with write_atomically(output) as temporary_path:
            temporary_path.write_bytes(data)


def _is_terminal(output: Path | None) -> bool:
    if output is None:
        return sys.stdout.isatty()
    if not output.is_char_device():
        return False
    with output.open("wb") as device:
        return device.isatty()
