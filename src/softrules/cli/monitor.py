"""`softrules monitor`: a batch with no target against the training rows."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from softrules._utils.errors import InputError
from softrules._utils.output import check_output_paths, write_text
from softrules.cli import options
from softrules.cli.terminal import print_note, show_progress


@options.add_read_options
def run_monitor(
    model_path: options.ModelArgument,
    table: options.TableArgument,
    report: Annotated[Path | None, Option(help="Write an HTML report to this file.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
    weight: options.WeightOption = None,
    language: options.LanguageOption = None,
    *,
    read: options.ReadOptions,
) -> None:
    """Compare a table with the training rows: drift, missing rates and the decision rate.

    The table needs no target. The report contains none of its rows.
    """
    check_output_paths([model_path, table], [report])
    from msgspec.structs import replace

    from softrules.data.schema_matching import read_matched_batches
    from softrules.evaluation.drift import sum_drift_reports
    from softrules.model.serialization import read_model

    model, notes = read_model(model_path), dict[str, None]()
    model = replace(model, rules=replace(model.rules, language=language or model.rules.language))

    def iter_batches() -> Iterator[tuple[Any, Any]]:
        for file in read_matched_batches(table, read, model.schema):
            notes.update(dict.fromkeys(file.table.notes))
            yield file.X, file.get_raw_column(weight) if weight else None

    with show_progress():
        drift = sum_drift_reports(model, iter_batches())
    if not drift.row_count:
        raise InputError(f"{table} has no rows{' with a weight above zero' if weight else ''}")
    print_note(*notes)
    if report:
        from softrules.explain.report.monitoring import render_monitoring_report

        write_text(report, render_monitoring_report(model, drift))
        print_note(f"Wrote the report to {report}.")
    print(json.dumps(drift.to_dict()) if as_json else drift)
