"""`softrules evaluate`: a saved model's metrics on a labelled table."""

import json
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from softrules._utils.errors import DriftWarning, InputError
from softrules._utils.output import check_output_paths
from softrules.cli import options
from softrules.cli.flags import substitute_flags
from softrules.cli.terminal import print_note, show_progress

_TableOption = partial(Option, rich_help_panel="More tables")
_BANDS = _TableOption("--bands", help="Score bands, with the observed outcomes in each.")
_THRESHOLDS = _TableOption("--thresholds", help="The decision curve: metrics at each threshold.")
_DRIFT = _TableOption("--drift", help="Each column's stability index against training.")
_RECALIBRATE = Option("--recalibrate", help="Fit a slope and an intercept to the table. Needs -o.")
_OUTPUT = Option("--output", "-o", help="Save the recalibrated model to this file.")


@options.add_read_options
def run_evaluate(
    model_path: options.ModelArgument,
    table: options.TableArgument,
    by: Annotated[str | None, options.ColumnOption(help="Report metrics by subgroup.")] = None,
    time: options.PeriodOption = None,
    target: options.TargetOption = None,
    group: options.GroupOption = None,
    weight: options.WeightOption = None,
    bands: Annotated[bool, _BANDS] = False,
    thresholds: Annotated[bool, _THRESHOLDS] = False,
    show_drift: Annotated[bool, _DRIFT] = False,
    recalibrate: Annotated[bool, _RECALIBRATE] = False,
    output: Annotated[Path | None, _OUTPUT] = None,
    as_json: Annotated[bool, Option("--json", help="Print the metrics as JSON.")] = False,
    *,
    read: options.ReadOptions,
) -> None:
    """Evaluate a model on a table that has its target, with an interval for every metric."""
    if recalibrate != bool(output):
        raise InputError("--recalibrate and -o go together: -o names the file for the new model")
    check_output_paths([model_path, table], [output])
    from softrules.cli.held_out import extract_labeled_frame
    from softrules.data.roles import Roles
    from softrules.data.schema_matching import read_matched_batches, read_matched_sample
    from softrules.estimators.loading import load
    from softrules.evaluation.aggregation import merge_scored_batches
    from softrules.evaluation.drift import detect_drift
    from softrules.evaluation.scoring import ScoredRows, score_batch
    from softrules.io.sources.files import is_large_input
    from softrules.model.labels import get_target
    from softrules.reporting.results import to_evaluation_result

    estimator = load(model_path)
    model = estimator.model_
    model_target = get_target(model)
    notes: dict[str, None] = {}  # an ordered set
    drift: Any = None
    frame: Any = None  # the last batch, which is the entire table unless the input is large

    def score_batches() -> Iterator[ScoredRows]:
        nonlocal drift, frame
        for file in read_matched_batches(table, read, model.schema, model_target, target):
            frame = extract_labeled_frame(file, Roles(weight=weight, group=group, time=time))
            X, y, roles = frame
            columns = {"groups": roles.group, "times": roles.time}
            columns["by"] = file.get_raw_column(by) if by else None
            notes.update(dict.fromkeys(file.table.notes))
            batch_drift = detect_drift(model, X, sample_weight=roles.weight)
            drift = batch_drift if drift is None else drift + batch_drift
            yield score_batch(model, model_target, X, y, roles.weight, **columns)

    with show_progress():
        rows = merge_scored_batches(score_batches())
        result = rows.compute_metrics()
        subgroups = rows.compute_subgroup_metrics() if by else None
    tables = {"bands": result.score_bands() if bands else None}
    tables["thresholds"] = result.decision_curve() if thresholds else None
    tables["drift"] = drift.to_table() if show_drift else None
    if rows.expansion_factors is not None:
        source = f"a random sample of {len(rows.expansion_factors):,} rows"
        notes[f"Counts cover every row. Other metrics and all intervals are from {source}."] = None
    print_note(*notes, *(() if show_drift else drift.format_findings()))
    if output:
        if is_large_input(table):
            sample = read_matched_sample(table, read, model.schema, model_target, target)
            frame = extract_labeled_frame(sample, Roles(weight=weight))
        X, y, roles = frame
        with warnings.catch_warnings(action="ignore", category=DriftWarning):  # reported above
            recalibrated = estimator.recalibrate(X, y, roles.weight)
        recalibrated.save(output)
        print_note(f"{recalibrated.model_.audit.edits[-1]}. Saved the new model in {output}.")
    if as_json:
        frames = {key: value.to_frame() for key, value in tables.items() if value}
        extra = {key: json.loads(value.to_json(orient="records")) for key, value in frames.items()}
        extra["subgroups"] = {key: value.to_dict() for key, value in (subgroups or {}).items()}
        if time:
            periods = result.periods.items()
            extra["periods"] = {key: to_evaluation_result(row).to_dict() for key, row in periods}
        print(json.dumps(result.to_dict() | extra))
    else:
        decision = model.rules.task.format_decision(model.decision, model.rules.language)
        blocks = decision, substitute_flags(str(result)), time and result.by_period(), subgroups
        print(*filter(None, [*blocks, *tables.values()]), sep="\n\n")
