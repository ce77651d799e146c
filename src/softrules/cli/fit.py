"""The command `softrules fit`, which learns a model from a table."""

import warnings
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from softrules._utils.errors import InputError, LeakWarning, QualityWarning
from softrules._utils.output import check_output_paths, write_together
from softrules.cli import estimator_options, options
from softrules.cli.terminal import show_progress
from softrules.schema.options import ReadOptions
from softrules.tasks.registry import TASK_BY_LOSS
from softrules.tasks.regression.task import LossName

_MAX_STABILITY_BYTES = 1 << 30  # With --stability, a file up to this size is read into memory.


def _make_option(panel: str, text: str, metavar: Any = None, *flags: str, **limits: Any) -> Any:
    return typer.Option(*flags, help=text, metavar=metavar, rich_help_panel=panel, **limits)


Text = str | None
Texts = list[str] | None
# Variants of `typer.Option`, one for each panel of the help.
ModelOption = partial(_make_option, "The model")
DecisionOption = partial(_make_option, "The decision")
SplitOption = partial(_make_option, "Validation")


@options.add_read_options
def run_fit(
    table: options.TableArgument,
    target: options.TargetOption = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Save the model in this JSON file.")
    ] = None,
    report: Annotated[Path | None, typer.Option(help="Write an HTML report to this file.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON summary.")] = False,
    task: estimator_options.TaskOption = None,
    drop: options.DropOption = None,
    categorical: options.CategoricalOption = None,
    numeric: options.NumericOption = None,
    model: Annotated[
        Literal["rules", "deep-tsk"],
        ModelOption("A scorecard with rules, or the paper's deep TSK stack."),
    ] = "rules",
    loss: Annotated[
        LossName | None, ModelOption("Regression: poisson suits counts and positive values.")
    ] = None,
    no_check_target: Annotated[
        bool, ModelOption("Regression: a target such as -999 is real.", None, "--no-check-target")
    ] = False,
    max_rules: Annotated[int | None, ModelOption("rules: the most lines and rules.", min=1)] = None,
    max_conditions: Annotated[
        int | None, ModelOption("rules: the longest rule. 1 gives a pure scorecard.", min=1)
    ] = None,
    n_terms: Annotated[int | None, ModelOption("The terms of each number.", min=2)] = None,
    n_rules: Annotated[Text, ModelOption("deep-tsk: rules per layer, as 20,10,2.")] = None,
    n_candidates: Annotated[
        int | None, ModelOption("deep-tsk: rules drawn per rule kept. 1 is the paper's draw.")
    ] = None,
    gamma: Annotated[float | None, ModelOption("deep-tsk: the shift between layers.")] = None,
    c: Annotated[
        float | None, ModelOption("deep-tsk: the inverse ridge penalty.", None, "--C")
    ] = None,
    readout: Annotated[
        Literal["all", "last"] | None, ModelOption("deep-tsk: the layers that vote.")
    ] = None,
    terms: Annotated[
        Texts, ModelOption("Your own terms, as age:young=20,old=70. Repeatable.", "TEXT")
    ] = None,
    monotone: Annotated[
        Texts,
        ModelOption(
            "rules: how the risk or value may move as a column rises, as age=up,income=down.",
            "TEXT",
        ),
    ] = None,
    special_codes: Annotated[
        Texts, ModelOption("rules: values with their own points, as bureau=9998,9999.", "TEXT")
    ] = None,
    no_missing_indicator: Annotated[
        bool,
        ModelOption(
            "rules: a missing value counts as the average.", None, "--no-missing-indicator"
        ),
    ] = False,
    class_weight: Annotated[
        Texts, ModelOption("'balanced', or weights such as Yes=3.", "TEXT")
    ] = None,
    weight: Annotated[Text, ModelOption("The column of row weights.", "COLUMN")] = None,
    positive_class: Annotated[
        Text,
        DecisionOption(
            "The event. By default 1, true, yes or Y, or else the rarer class.", "CLASS"
        ),
    ] = None,
    threshold: Annotated[
        Text, DecisionOption("Predict it from this probability, or choose by 'balanced'.", "P")
    ] = None,
    costs: Annotated[
        Texts,
        DecisionOption(
            "A miss against a false alarm, as 5:1, or per class missed, as Yes=5.", "TEXT"
        ),
    ] = None,
    target_recall: Annotated[
        float | None, DecisionOption("Choose the threshold that gives this recall.", "RECALL")
    ] = None,
    score_scale: Annotated[
        Text,
        DecisionOption(
            "Credit points: 600,50,20 is 600 at odds of 50 to 1, and 20 more per doubling.", "TEXT"
        ),
    ] = None,
    test: Annotated[Text, SplitOption("Score on this table instead of on folds.", "FILE")] = None,
    group: Annotated[
        Text, SplitOption("Keep rows that share this value together.", "COLUMN")
    ] = None,
    time: Annotated[
        Text, SplitOption("Predict later rows from earlier ones only.", "COLUMN")
    ] = None,
    stability: Annotated[
        bool, SplitOption("Resample, to see which rules recur.", None, "--stability")
    ] = False,
    language: options.LanguageOption = None,
    seed: Annotated[int, ModelOption("Seeds the model and the folds.", min=0, max=2**32 - 1)] = 0,
    n_jobs: Annotated[int | None, ModelOption("Threads. By default, every core.", min=1)] = None,
    scheduler: Annotated[
        Text, typer.Option(metavar="ADDRESS", help="Fit on the Dask cluster with this scheduler.")
    ] = None,
    *,
    read: ReadOptions,
) -> None:
    """Learn a model from a table, and print it with its quality on held-out rows.

    The target is the last column unless --target names another. The saved model uses all rows.
    """
    check_output_paths([table, test or table], [output, report])
    parameters = {
        "loss": loss,
        "check_target": False if no_check_target else None,
        "max_rules": max_rules,
        "max_conditions": max_conditions,
        "n_terms": n_terms,
        "n_rules": estimator_options.parse_layer_sizes(n_rules),
        "n_candidates": n_candidates,
        "gamma": gamma,
        "C": c,
        "readout": readout,
        "terms": estimator_options.parse_terms(terms),
        "monotone": estimator_options.parse_monotone(monotone),
        "special_codes": estimator_options.parse_special_codes(special_codes),
        "missing_indicator": False if no_missing_indicator else None,
        "class_weight": estimator_options.parse_class_weight(class_weight),
        "positive_class": positive_class,
        "threshold": estimator_options.parse_threshold(threshold),
        "costs": estimator_options.parse_costs(costs),
        "target_recall": target_recall,
        "score_scale": estimator_options.parse_score_scale(score_scale),
        "language": language,
        "random_state": seed,
        "n_jobs": n_jobs,
    }
    from msgspec.structs import replace

    from softrules.cli import held_out, summary
    from softrules.data.loader import load_dataset
    from softrules.data.roles import Roles
    from softrules.io.sources.cluster import connect_to_cluster
    from softrules.tasks.targets import PARSERS

    def build_parser(task: str, target_name: str) -> Any:
        # The estimator validates the flags before the loader encodes any row.
        estimator = estimator_options.build_estimator(model, task, target_name, parameters)
        return PARSERS[task].from_parameters(estimator.get_params())

    roles = Roles(
        target=target,
        weight=weight or None,
        group=group or None,
        time=time or None,
        dropped=drop or (),
        categorical=categorical,
        numeric=numeric or (),
        task=task or (TASK_BY_LOSS[loss] if loss else None),
    )
    is_streamed = _is_streamed_input(table, scheduler, stability)
    with show_progress(), connect_to_cluster(scheduler), warnings.catch_warnings():
        warnings.simplefilter("ignore", LeakWarning)  # The summary lists leaks.
        warnings.simplefilter("ignore", QualityWarning)  # They follow the metrics.
        load = partial(load_dataset, parser=build_parser, n_jobs=n_jobs, on_cluster=bool(scheduler))
        loaded = load(table, roles, read, is_streamed=is_streamed)
        dataset, training = loaded.dataset, loaded.table
        parameters["categorical"] = training.categorical_columns or None
        task_name, target_name = training.parser.task_name, dataset.target.name
        estimator = estimator_options.build_estimator(model, task_name, target_name, parameters)
        estimator.fit(dataset, None)
        if not test:
            estimator.validate(dataset, None)
        if stability:
            estimator.stability(dataset, None)
        fitted = replace(estimator.model_, schema=training.build_full_schema(estimator.schema_))
        if test:
            source = table if is_streamed else training
            fitted = held_out.evaluate_test_file(fitted, test, read, roles, source)
        estimator = estimator.with_model(fitted)
        with write_together():
            if output:
                estimator.save(output)
            if report:
                estimator.report(training.X, training.y, report, **training.roles.to_arguments())
    if as_json:
        print(summary.format_summary_json(estimator.model_, loaded))
        return
    footer = f"Saved the model in {output}." if output else "To save the model, add -o model.json."
    print(summary.format_summary_text(estimator.model_, loaded), footer, sep="\n\n")


def _is_streamed_input(path: str, scheduler: str | None, stability: bool) -> bool:
    from softrules.io.sources.files import is_large_input

    if stability and (scheduler or is_large_input(path, _MAX_STABILITY_BYTES)):
        raise InputError(
            "--stability needs the table in memory, so it cannot be used with --scheduler, a "
            "directory or a file of over 1 GB"
        )
    return not stability and (bool(scheduler) or is_large_input(path))
