"""`softrules compare`: several models on the same splits."""

from typing import Annotated

from typer import Argument, Option

from softrules._utils.output import check_output_paths
from softrules.cli import options, studies
from softrules.cli.estimator_options import TaskOption
from softrules.cli.terminal import print_note, show_progress
from softrules.comparison.task_specs import TASK_SPECS

_MODELS_HELP = "Comma-separated. " + " ".join(
    f"For {task}, any of {', '.join(spec.models)}; by default the first {len(spec.default_models)}."
    for task, spec in TASK_SPECS.items()
)
_REPEATS_HELP = "The number of random 75/25 splits (10), or of cross-validations (1)."


@options.add_read_options
def run_compare(
    tables: Annotated[list[str], Argument(metavar="TABLE...", help="Files, or sample:penguins.")],
    models: Annotated[options.Names, Option(metavar="NAMES", help=_MODELS_HELP)] = None,
    target: options.TargetOption = None,
    task: TaskOption = None,
    no_check_target: Annotated[
        bool, Option("--no-check-target", help="Regression: a target such as -999 is real.")
    ] = False,
    drop: options.DropOption = None,
    categorical: options.CategoricalOption = None,
    numeric: options.NumericOption = None,
    repeats: Annotated[int | None, Option(metavar="N", help=_REPEATS_HELP)] = None,
    folds: Annotated[int | None, Option(metavar="K", help="Use K-fold cross-validation.")] = None,
    seed: Annotated[int, Option(metavar="N", help="The random seed of the splits.")] = 0,
    n_jobs: studies.JobsOption = None,
    time_limit: Annotated[float | None, studies.TIME_LIMIT_OPTION] = None,
    checkpoint: studies.CheckpointOption = None,
    report: studies.ReportOption = None,
    csv: studies.CsvOption = None,
    latex: studies.LatexOption = None,
    diagram: studies.DiagramOption = None,
    *,
    read: options.ReadOptions,
) -> None:
    """Evaluate several models on the same splits of your tables, and rank them."""
    check_output_paths(tables, [report, csv, latex, diagram, checkpoint])
    from softrules.comparison import datasets, results, runner
    from softrules.comparison.models import deduplicate_names
    from softrules.data.roles import Roles
    from softrules.data.training_table import read_training_file

    models = list(dict.fromkeys(" ".join(models or ()).replace(",", " ").lower().split()))
    if diagram:
        default_count = min(len(spec.default_models) for spec in TASK_SPECS.values())
        results.get_diagram_format(diagram, len(tables), len(models) or default_count)
    files = {}
    roles = Roles(
        target=target, dropped=drop or (), categorical=categorical, numeric=numeric or (), task=task
    )
    table_names = deduplicate_names(map(datasets.get_file_stem, tables))
    for name, table in zip(table_names, tables, strict=True):
        files[name] = file = read_training_file(table, read, roles)
        summary = f"{len(file.y):,} rows, predicting {file.y.name}."
        if file.missing_target_count:
            summary += f" Rows with no target, left out: {file.missing_target_count:,}."
        print_note(*(f"{name}: {note}" for note in (summary, *file.notes)))
    with studies.manage_checkpoint(checkpoint, tables, target, task, models, folds, seed) as path:
        with show_progress():
            study = runner.compare(
                files,
                models or None,
                task=task,
                check_target=not no_check_target,
                repeats=repeats,
                folds=folds,
                seed=seed,
                n_jobs=n_jobs,
                time_limit=time_limit,
                checkpoint=path,
            )
        studies.write_outputs(study, report, csv, latex, diagram)
