"""The results of a study, and their output formats."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from softrules._utils.errors import InputError
from softrules._utils.output import FilePath, check_output_paths, write_atomically, write_text
from softrules.comparison import rendering, sections
from softrules.comparison.rank_tests import ModelRanking, rank_scores, run_friedman_test
from softrules.comparison.resampling import Resampling
from softrules.comparison.task_specs import TASK_SPECS, StudyMetric
from softrules.comparison.verdict import format_verdict
from softrules.io.csv_writer import write_csv

_TIME_COLUMNS = ["fit_seconds", "tuning_seconds", "predict_seconds"]


@dataclass(frozen=True, repr=False, eq=False)
class Study:
    """The results of `compare`. Print it, display it in a notebook, or call a `save_*` method.

    `trials` has a row per table, model and split. `task` is "classification", ranked by accuracy,
    or "regression", ranked by R². `tables` and `models` are the names in order, and `grouped` the
    tables whose splits keep duplicate rows, or rows with the same identifier, together.
    """

    trials: pd.DataFrame
    task: str
    splits: Resampling
    tables: tuple[str, ...]
    models: tuple[str, ...]
    grouped: tuple[str, ...] = ()
    _input_paths: tuple[Path, ...] = ()

    @property
    def metric(self) -> StudyMetric:
        return TASK_SPECS[self.task].metric

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Means by table and model, which are NaN if the model failed on any split of the table."""
        keys = ["table", "model"]
        train, test = self.metric.train_column, self.metric.test_column
        index = pd.MultiIndex.from_product([self.tables, self.models], names=keys)
        groups = self.trials.groupby(keys)
        summary = groups[["rules", train, test, *_TIME_COLUMNS]].mean().reindex(index)
        summary.insert(3, "test_deviation", groups[test].std())
        failures = self.trials.query("status != 'ok'").groupby(keys).first().reindex(index)
        summary.loc[failures["status"].notna()] = float("nan")
        summary["rank"] = rank_scores(summary[test].unstack().dropna(how="all")).stack()
        summary["status"] = failures["status"].fillna("ok")
        summary["problem"] = failures["problem"].fillna("")
        return summary

    @cached_property
    def ranking(self) -> ModelRanking | None:
        """Average ranks and their tests, or None unless two models and two tables have scores."""
        scores = sections.pivot_summary(self.summary, self.metric.test_column).dropna(how="all")
        is_testable = min(scores.dropna(axis=1, how="all").shape) > 1
        return run_friedman_test(scores) if is_testable else None

    @property
    def verdict(self) -> str:
        """The result, in a few sentences."""
        scores = sections.pivot_summary(self.summary, self.metric.test_column)
        return format_verdict(scores, self.ranking, self.metric)

    def to_frame(self) -> pd.DataFrame:
        """Return `summary` with the table and the model as columns."""
        return self.summary.reset_index()

    def select_models(self, *models: str) -> "Study":
        """Return the study restricted to `models`."""
        if unknown_models := [model for model in models if model not in self.models]:
            raise InputError(f"the study has no model {unknown_models[0]!r}")
        trials = self.trials[self.trials["model"].isin(models)]
        return Study(trials, self.task, self.splits, self.tables, models, self.grouped)

    def build_document(self) -> sections.Document:
        body = [sections.build_scores_section(self.summary, self.splits, self.metric, self.grouped)]
        body += sections.build_ranking_sections(self.summary, self.ranking)
        body.append(sections.build_details_section(self.summary, self.metric))
        title = f"Comparison of {TASK_SPECS[self.task].estimator_type}s"
        return sections.Document(title, self.verdict, body)

    def __repr__(self) -> str:
        return rendering.render_text(self.build_document())

    def _repr_html_(self) -> str:
        # Omit the style sheet, which would apply to the entire notebook.
        return rendering.render_html(self.build_document(), "body.html")

    def save_html(self, path: FilePath) -> None:
        """Write a self-contained HTML page to `path`."""
        write_text(path, rendering.render_html(self.build_document(), "study.html"))

    def save_latex(self, path: FilePath) -> None:
        """Write tables for \\input to `path`. They need the packages booktabs and longtable."""
        check_output_paths(self._input_paths, [path])
        write_text(path, rendering.render_latex(self.build_document()))

    def save_csv(self, path: FilePath) -> None:
        """Write `summary` to `path`."""
        check_output_paths(self._input_paths, [path])
        write_csv(self.to_frame().round(6).items(), path)

    def save_diagram(self, path: FilePath) -> None:
        """Write the critical-difference diagram to `path`, as PDF, SVG or PNG by its suffix."""
        from softrules.comparison.diagram import render_diagram

        image_format = get_diagram_format(Path(path), len(self.tables), len(self.models))
        if self.ranking is None:
            raise InputError("too few models finished for a diagram")
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(render_diagram(self.ranking, image_format))


def get_diagram_format(path: Path, n_tables: int, n_models: int) -> str:
    """Return the image format of `path`, or raise if a study of this size has no diagram."""
    if min(n_tables, n_models) < 2:
        raise InputError("a diagram needs at least two tables and two models")
    if path.suffix.lower() not in (".pdf", ".svg", ".png"):
        raise InputError(f"the diagram's file name must end in .pdf, .svg or .png: {path.name!r}")
    return path.suffix.lower()[1:]
