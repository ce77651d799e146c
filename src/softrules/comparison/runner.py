"""Execution of a study: every model on every split of every dataset."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd

from softrules._utils.errors import InputError
from softrules._utils.kernels import resolve_thread_count
from softrules._utils.output import FilePath
from softrules._utils.progress import report_progress
from softrules.comparison.checkpoint import Checkpoint
from softrules.comparison.datasets import StudyDataset, load_study_datasets
from softrules.comparison.models import assign_model_names, list_supported_tasks, prepare_estimator
from softrules.comparison.resampling import Resampling
from softrules.comparison.results import Study
from softrules.comparison.task_specs import TASK_SPECS
from softrules.comparison.trials import Trial
from softrules.comparison.workers import run_trials
from softrules.tasks.registry import TaskName


def compare(
    tables: Any,
    models: Any = None,
    *,
    target: str | int | None = None,
    task: TaskName | None = None,
    check_target: bool = True,
    repeats: int | None = None,
    folds: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    time_limit: float | None = None,
    checkpoint: FilePath | None = None,
) -> Study:
    """Evaluate classifiers or regressors on the same splits of `tables`, and rank them.

    Parameters
    ----------
    tables : path, data frame, tuple (X, y), or a list of those or a mapping from names
        The tables, whose targets are all categorical or all continuous.
    models : list or mapping from names, optional
        Names such as "furia", or scikit-learn estimators. By default the paper's classifiers and
        "rules" or, for regression, "rules", "ridge" and "boosting".
    target : str or int, optional
        The target column, by name or 1-based position. By default the last.
    task : {"classification", "regression"}, optional
        By default regression if the targets are continuous or a model is a regressor.
    check_target : bool, default=True
        Whether to refuse a regression target that looks like a missing-value code, such as -999.
    repeats : int, optional
        The number of random 75/25 splits (default 10), or of cross-validations (default 1).
    folds : int, optional
        Cross-validate with this many stratified folds.
    seed : int, default=0
        Seeds the splits, and each model whose `random_state` is None.
    n_jobs : int, optional
        The number of single-threaded processes. By default one per core.
    time_limit : float, optional
        The timeout for one model on one split, in seconds.
    checkpoint : path, optional
        A file that records each result, and from which a later call resumes.

    Returns
    -------
    Study
        Every trial's results, with the ranking and its tests.

    Examples
    --------
    >>> study = compare("sample:penguins", ["rules", "logistic"], repeats=3)
    >>> print(study.verdict)  # doctest: +SKIP
    """
    if task is not None and task not in TASK_SPECS:
        raise InputError(f"`task` must be {' or '.join(TASK_SPECS)}, not {task!r}")
    resampling = Resampling((1 if folds else 10) if repeats is None else repeats, folds, seed)
    models = {} if models is None else assign_model_names(models)
    for tasks in map(list_supported_tasks, models.values()):
        if task is None and len(tasks) == 1 and TASK_SPECS[tasks[0]].is_implied_by_models:
            task = tasks[0]
    datasets = load_study_datasets(tables, target, task, check_target)
    task = datasets[0].task
    models = models or {name: name for name in TASK_SPECS[task].default_models}
    estimators = {name: prepare_estimator(model, task) for name, model in models.items()}
    plan = [(dataset, estimators) for dataset in datasets]
    return run_study(plan, resampling, n_jobs, time_limit, checkpoint)


def run_study(
    plan: Sequence[tuple[StudyDataset, dict[str, Any]]],
    resampling: Resampling,
    n_jobs: int | None,
    time_limit: float | None,
    checkpoint: FilePath | None,
) -> Study:
    """Run each (dataset, models) of `plan`. A failure skips that model's other splits there."""
    if time_limit is not None and not 0 < time_limit < float("inf"):
        raise InputError(f"`time_limit` must be a finite number of seconds > 0, not {time_limit}")
    datasets = [dataset for dataset, _ in plan]
    task = datasets[0].task
    min_count = (resampling.folds or 4) * TASK_SPECS[task].min_rows_per_fold
    for dataset in datasets:
        if (count := dataset.split_unit_count) < min_count:
            unit = "rows" if dataset.groups is None else "groups of rows"
            raise InputError(f"{dataset.name}: {count} {unit} are too few: {min_count} are needed")
    trials = [
        Trial(dataset, name, model, resampling, split_index)
        for split_index in range(len(resampling))
        for dataset, models in plan
        for name, model in models.items()
    ]
    store = None if checkpoint is None else Checkpoint(Path(checkpoint), time_limit)
    results = {trial: result for trial in trials if store and (result := store.get_result(trial))}
    failed = {trial.names for trial, result in results.items() if result.status != "ok"}

    def iter_pending() -> Iterator[Trial]:
        return (trial for trial in trials if trial not in results and trial.names not in failed)

    def update_progress() -> None:
        report_progress("Comparing", len(trials) - sum(1 for _ in iter_pending()), len(trials))

    update_progress()
    with closing(run_trials(iter_pending(), resolve_thread_count(n_jobs), time_limit)) as stream:
        for trial, result in stream:
            results[trial] = result
            if result.status != "ok":
                failed.add(trial.names)
            if store:
                store.append_result(trial, result)
            update_progress()
    frame = pd.DataFrame(trial.to_record(results[trial]) for trial in trials if trial in results)
    tables = tuple(dataset.name for dataset in datasets)
    grouped = tuple(dataset.name for dataset in datasets if dataset.groups is not None)
    paths = tuple(dataset.path for dataset in datasets if dataset.path)
    return Study(frame, task, resampling, tables, tuple(plan[0][1]), grouped, paths)
