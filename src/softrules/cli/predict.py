"""`softrules predict`: a prediction for each row of a table."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from softrules._utils.errors import InputError
from softrules._utils.output import check_output_paths
from softrules.cli.options import ModelArgument, TableArgument, add_read_options
from softrules.cli.reason_options import ReasonsByOption, WordingOption, parse_reason_options
from softrules.cli.terminal import print_note, show_progress
from softrules.schema.options import ReadOptions


@add_read_options
def run_predict(
    model: ModelArgument,
    table: TableArgument,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write this CSV file instead of printing.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Copy this column, such as an id, too. Repeatable."),
    ] = None,
    interval: Annotated[
        float | None,
        typer.Option(metavar="COVERAGE", help="Regression: add an interval with this coverage."),
    ] = None,
    flag: Annotated[
        bool, typer.Option("--flag", help="Add a column that names each row's anomalous values.")
    ] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Reject anomalous values, and a table with drift.")
    ] = False,
    reasons: Annotated[
        int, typer.Option(min=0, max=100, help="Add this many reasons for each prediction.")
    ] = 0,
    reasons_by: ReasonsByOption = None,
    reason_wording: WordingOption = None,
    *,
    read: ReadOptions,
) -> None:
    """Write each row's predicted class and probabilities, or its predicted value, as CSV."""
    check_output_paths([model, table, reason_wording or table], [output])
    if interval is not None and not 0 < interval < 1:
        raise InputError(f"--interval must be between 0 and 1, such as 0.9, not {interval:g}")
    import pandas as pd

    from softrules.data.schema_matching import read_matched_batches
    from softrules.estimators import loading, prediction
    from softrules.explain.reason_codes import ReasonRanker
    from softrules.io.csv_writer import write_csv_batches
    from softrules.io.sources.files import is_large_input
    from softrules.model.labels import get_target
    from softrules.schema.table import deduplicate_column_names

    estimator, notes = loading.load(model), dict[str, None]()
    fitted, rules = estimator.model_, estimator.rules_
    reason_options = parse_reason_options(reasons, reasons_by, reason_wording)
    if interval and not fitted.margins:
        raise InputError(
            f"--interval is for regression with held-out errors, and {model} has none: "
            "validate a regressor first"
        )
    ranker = ReasonRanker(rules, reasons, **reason_options) if reasons else None
    # Labels are written as the text of their saved values, without a string per row.
    labels: Any = pd.Categorical(list(map(str, getattr(fitted.labels, "values", ()))))
    target, n_jobs = get_target(fitted, labels), estimator.n_jobs
    predictor = prediction.Predictor(fitted, target, n_jobs, coverage=interval, ranker=ranker)
    extras = {"credit_score": rules.scale, "interval": interval, "reasons": reasons, "flags": flag}
    outputs = ["prediction", "outputs", "drift", *(name for name in extras if extras[name])]

    def iter_frames(requested: list[Any]) -> Iterator[dict[str, Any]]:
        for batch in read_matched_batches(table, read, fitted.schema):
            notes.update(dict.fromkeys(batch.table.notes))
            copied = [batch.get_raw_column(name) for name in keep or ()]
            yield predictor.predict_frame(batch.X, requested) | {"copied": copied}

    def iter_csv_batches() -> Iterator[list[tuple[str, Any]]]:
        drift = None
        for frame in frames or iter_frames(outputs):
            drift = frame["drift"] if drift is None else drift + frame["drift"]
            names, columns = zip(*predictor.iter_columns(frame), strict=True)
            # A copied column is written first, but it takes the suffix if its name is a duplicate.
            unique = deduplicate_column_names([*names, *(c.name for c in frame["copied"])])
            named_columns = list(zip(unique, [*columns, *frame["copied"]], strict=True))
            yield named_columns[len(names) :] + named_columns[: len(names)]
        notes.update(dict.fromkeys(() if drift is None else drift.format_findings()))

    with show_progress():
        # A small file may be a pipe, which can be read only once.
        frames = [] if is_large_input(table) else list(iter_frames(outputs))
        # Every batch is checked first, since printed rows cannot be retracted.
        drifts = (frame["drift"] for frame in frames or iter_frames(["drift"]))
        if strict and (drift := sum(drifts, next(drifts))):
            findings = " ".join(drift.format_findings())
            raise InputError(f"{table} is unlike the training table: {findings}")
        write_csv_batches(iter_csv_batches(), output)
    for text in notes:
        print_note(text)
