"""A study's results as a document of sections, independent of the output format."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from softrules.comparison.rank_tests import ALPHA, ModelRanking
from softrules.comparison.resampling import Resampling
from softrules.comparison.task_specs import StudyMetric
from softrules.comparison.verdict import format_p_value


class SectionTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    label_column_count: int = 1  # the leading columns, which hold names and not numbers
    highlighted_cells: Sequence[tuple[int, int]] = ()  # (row, column) indices


class Section(NamedTuple):
    title: str
    notes: list[str]
    table: SectionTable | None = None
    diagram: ModelRanking | None = None  # drawn only by formats that have images
    listing: str = ""  # preformatted text


class Document(NamedTuple):
    title: str
    verdict: str
    sections: list[Section]


def pivot_summary(summary: pd.DataFrame, column: str) -> pd.DataFrame:
    """Return `summary[column]` as tables × models, both in the study's order."""
    index = summary.index
    return summary[column].unstack().loc[index.unique("table"), index.unique("model")]


def format_statistic(value: float, decimals: int) -> str:
    return "–" if math.isnan(value) else f"{value:,.{decimals}f}"


def build_means_table(summary: pd.DataFrame, column: str, decimals: int) -> SectionTable:
    """Format `summary[column]` as tables × models, with a last row of means over the tables."""
    values, statuses = pivot_summary(summary, column), pivot_summary(summary, "status")
    format_cell = partial(format_statistic, decimals=decimals)
    cells = values.map(format_cell).where(statuses == "ok", statuses)
    rows = [list(row) for row in cells.itertuples()]
    if len(values) > 1:
        rows.append(["mean", *values.mean(skipna=False).map(format_cell)])
    return SectionTable(["table", *values.columns], rows)


def build_scores_section(
    summary: pd.DataFrame, splits: Resampling, metric: StudyMetric, grouped: Sequence[str] = ()
) -> Section:
    """Tabulate the test scores, and highlight each table's maximum."""
    notes = [f"Means over {splits}. Scaling and tuning see only the training rows."]
    if grouped:
        notes.append(
            "Copied rows, and rows that share an identifier, stay on one side of each split in: "
            f"{', '.join(grouped)}."
        )
    for (table_name, model), row in summary.query("status != 'ok'").iterrows():
        notes.append(f"{model} {row['status']} on {table_name}: {row['problem']}")
    scores = pivot_summary(summary, metric.test_column).round(metric.decimals)
    best_cells = [(i, j + 1) for i, j in np.argwhere(scores.eq(scores.max(axis=1), axis=0))]
    table = build_means_table(summary, metric.test_column, metric.decimals)
    title = f"Test {metric.name} ({metric.unit})" if metric.unit else f"Test {metric.name}"
    return Section(title, notes, table._replace(highlighted_cells=best_cells))


def build_details_section(summary: pd.DataFrame, metric: StudyMetric) -> Section:
    columns = {
        "rules": ("rules", 1),
        f"train {metric.unit or metric.name}": (metric.train_column, metric.decimals),
        f"test {metric.unit or metric.name}": (metric.test_column, metric.decimals),
        "±": ("test_deviation", metric.decimals),
        "fit s": ("fit_seconds", 3),
        "tune s": ("tuning_seconds", 2),
        "test s": ("predict_seconds", 3),
    }
    rows = []
    for (table_name, model), row in summary.iterrows():
        cells = [format_statistic(row[column], decimals) for column, decimals in columns.values()]
        if row["status"] != "ok":
            cells[2] = row["status"]
        rows.append([table_name if model == summary.index[0][1] else "", model, *cells])
    note = (
        f"± is the standard deviation of test {metric.name} over the splits. The seconds are those "
        "to fit the final model, to search for its settings, and to predict the test rows."
    )
    table = SectionTable(["table", "model", *columns], rows, 2)
    return Section(f"Rules, {metric.name} and time", [note], table)


def build_ranks_section(summary: pd.DataFrame, ranking: ModelRanking, title: str) -> Section:
    finished_counts = (pivot_summary(summary, "status") == "ok").sum()
    rows = [
        [model, f"{rank:.2f}", f"{finished_counts[model]} of {ranking.n_sets}"]
        for model, rank in ranking.average_ranks.items()
    ]
    method = "the exact test" if ranking.is_exact else "a permutation test"
    conclusion = "The models differ" if ranking.p < ALPHA else "No difference is shown"
    notes = [
        f"Friedman's chi-square({len(rows) - 1}) = {ranking.chi_square:.2f}, and "
        f"{format_p_value(ranking.p)} by {method}. {conclusion} at the {ALPHA:.0%} level.",
        f"The critical difference between average ranks is {ranking.critical_difference:.2f}.",
    ]
    table = SectionTable(["model", "average rank", "tables finished"], rows)
    return Section(title, notes, table, ranking)


def build_ranking_sections(summary: pd.DataFrame, ranking: ModelRanking | None) -> list[Section]:
    """Return the sections of average ranks and of pairwise tests, if there is a `ranking`."""
    if ranking is None:
        return []
    rows = [
        [better, worse, f"{z:.2f}", f"{p:.3g}", f"{p_holm:.3g}"]
        for better, worse, z, p, p_holm in ranking.pairs.itertuples(index=False)
    ]
    significant_cells = [(i, 4) for i in np.flatnonzero(ranking.pairs["p_holm"] < ALPHA).tolist()]
    note = (
        f"The p-values are exact. Pairs that differ at the {ALPHA:.0%} level after Holm's "
        f"correction: {len(significant_cells)}."
    )
    table = SectionTable(["ahead", "behind", "z", "p", "Holm's p"], rows, 2, significant_cells)
    pairs_section = Section("Pairs of models", [note], table)
    return [build_ranks_section(summary, ranking, "Ranking"), pairs_section]
