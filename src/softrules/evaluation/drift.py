"""Drift of a batch from the training rows: distribution shifts and out-of-domain values."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from softrules._utils.arrays import FloatArray, IntArray
from softrules._utils.errors import InputError
from softrules._utils.text import format_class, format_name, format_number, format_percent
from softrules._utils.translation import Language, mark_for_translation, translate_message
from softrules.data.loader import compute_together, is_dask_frame, is_path, iter_tables
from softrules.data.schema_matching import read_matched_batches
from softrules.evaluation.domain_checks import VIOLATION_KINDS, TrainingDomain
from softrules.evaluation.drift_counts import DriftCounts, count_drift, list_histograms
from softrules.evaluation.drift_statistics import ColumnDrift, compute_shift, has_rate_shift
from softrules.model import Model
from softrules.model.training_summary import DriftBaseline
from softrules.reporting import drift_tables
from softrules.reporting.result_table import ResultTable, TabularResult
from softrules.schema import encoding, frames
from softrules.schema.columns import Column
from softrules.schema.options import ReadOptions
from softrules.schema.table import Table, format_item_list
from softrules.tasks.regression.parsing import parse_numeric_target
from softrules.tasks.weights import validate_sample_weight

SCORE_COLUMN_NAME = "(score)"
_MAX_RANGE_FINDINGS = 3
_SMALL_BATCH_ROWS = 100
_FALSE_ALARM_RATE = 0.001
_SHIFT_TEMPLATES = {
    0: mark_for_translation("{} has shifted since training (PSI {})."),
    1: mark_for_translation("{} has shifted up since training (PSI {})."),
    -1: mark_for_translation("{} has shifted down since training (PSI {})."),
}
_VIOLATION_TEMPLATES = (
    mark_for_translation("{} has unseen categories in {} of {} rows: {}."),
    mark_for_translation("{} is missing in {} of {} rows, and never was in training."),
    mark_for_translation("{} is out of its training range in {} of {} rows."),
)


@dataclass(frozen=True, repr=False)
class DriftReport(TabularResult):
    """A batch against the training rows: in each used column, the score and the predictions.

    Print it for the tables and findings, or call `to_frame` or `to_dict` for the metrics. It is
    true if it has a finding. The reports of a table's batches add up to that of the table.
    """

    model: Model
    counts: DriftCounts

    def __add__(self, other: "DriftReport") -> "DriftReport":
        return DriftReport(self.model, self.counts + other.counts)

    def __bool__(self) -> bool:
        return bool(self.format_findings())

    def __repr__(self) -> str:
        return f"{self.to_table()}\n\n{self.decision_rates()}"

    def _repr_html_(self) -> str:
        return self.to_table()._repr_html_() + self.decision_rates()._repr_html_()

    @property
    def row_count(self) -> int:
        """The number of rows in the batch."""
        return int(self.counts.weight_moments[0])

    @property
    def shifted(self) -> list[str]:
        """The columns, and "(score)", whose distribution or missing fraction clearly changed."""
        return [name for name, shift in self._shifts.items() if shift.is_shifted]

    def to_frame(self) -> pd.DataFrame:
        """Return the `psi` and violation counts, with a row per used column and for the score."""
        frame = self.to_table().to_frame()
        return frame.set_axis(frame["column"].tolist())

    def to_dict(self) -> dict[str, Any]:
        """Return every metric and finding as JSON types, with None for one that is unknown."""
        bins = {name: table.records for name, table in self.distributions("en").items()}
        *columns, score = (
            {key.replace(" ", "_"): x if x == x else None for key, x in record.items()}
            | {"bins": bins.get(record["column"], [])}
            for record in self.to_table().records
        )
        findings = self.format_findings()
        return {
            "rows": self.row_count,
            "training_rows": self.model.audit.last_fit.rows,
            "drifted": bool(findings),
            "shifted": self.shifted,
            "findings": findings,
            "columns": columns,
            "score": {key: score[key] for key in ("psi", "shifted", "bins")},
            "decision_rates": self.decision_rates().records,
        }

    def to_table(self, language: Language | None = None) -> ResultTable:
        """Return the metrics as a table, with the findings as its notes."""
        language = language or self.model.rules.language
        rows, records, names = [], [], (column.name for column in self._columns)
        counts_by_name = dict(zip(names, self.counts.violation_counts.tolist(), strict=True))
        for name, shift in self._shifts.items():
            counts = counts_by_name.get(name, [0] * len(VIOLATION_KINDS))
            record = {"column": name, "psi": shift.psi, "shifted": shift.is_shifted}
            record["missing_in_training"], record["missing"] = shift[1:3]
            records.append(record | dict(zip(VIOLATION_KINDS, counts, strict=True)))
            psi, *fractions = (None if math.isnan(x) else x for x in shift[:3])
            label, texts = format_name(name), [*map(format_percent, fractions), f"{sum(counts):,}"]
            if name == SCORE_COLUMN_NAME:
                label, texts = translate_message("(score)", language), [""] * 3
            status = translate_message("shifted", language) * shift.is_shifted
            rows.append((label, format_number(psi, ".2f"), *texts, status))
        headings = [
            translate_message("column", language),
            translate_message("PSI", language),
            translate_message("missing in training", language),
            translate_message("missing now", language),
            translate_message("odd values", language),
        ]
        row_count = f"{self.row_count:,}"
        title = translate_message("{} rows against the training rows", language, row_count)
        notes = self.format_findings(language) or [self.format_no_drift(language)]
        return ResultTable(title, [*headings, ""], rows, records, notes, (0, 5))

    def decision_rates(self, language: Language | None = None) -> ResultTable:
        """Return the fraction of rows predicted as each class, or else the mean prediction."""
        language = language or self.model.rules.language
        return drift_tables.build_decision_table(self.model, self._decisions, language)

    def distributions(self, language: Language | None = None) -> dict[str, ResultTable]:
        """Return the fraction of rows in each bin, for each column that has bins and "(score)"."""
        language = language or self.model.rules.language
        return {
            column.name or SCORE_COLUMN_NAME: drift_tables.build_bin_table(
                self.model, column, histogram, counts, language
            )
            for (column, histogram), counts in zip(
                list_histograms(self.model), self.counts.sums[1:], strict=True
            )
            if histogram
        }

    def format_findings(
        self, language: Language | None = None, *, has_values: bool = True
    ) -> list[str]:
        """Return a sentence for each difference from the training rows, with shifts first.

        Without `has_values`, no sentence quotes a value of the batch.
        """
        language = language or self.model.rules.language
        return [*self._format_shifts(language), *self._format_violations(language, has_values)]

    def format_no_drift(self, language: Language) -> str:
        """State what was checked, for a report that has no finding."""
        text = mark_for_translation(
            "No column has shifted, and no value is unseen, newly missing or far out of range."
        )
        if not self.model.audit.baseline:
            text = mark_for_translation(
                "No value is unseen, newly missing or far out of range. This model keeps no bins "
                "of its training rows, so shifts were not checked."
            )
        elif self.row_count < _SMALL_BATCH_ROWS:
            text = mark_for_translation(
                "No value is unseen, newly missing or far out of range. No shift shows, but so few "
                "rows can show only a large one."
            )
        return translate_message(text, language)

    @cached_property
    def _columns(self) -> list[Column]:
        return TrainingDomain(self.model).columns

    @property
    def _baseline(self) -> DriftBaseline:
        return self.model.audit.baseline or DriftBaseline()

    @property
    def _effective_rows(self) -> float:
        _, total, square_total = self.counts.weight_moments.tolist()
        return float(total**2 / square_total) if total else 0.0

    @property
    def _alpha(self) -> float:
        """The level of one test: two for each column and the score, and one for the decisions."""
        return _FALSE_ALARM_RATE / (2 * len(self.counts.sums) - 1)

    @cached_property
    def _shifts(self) -> dict[str, ColumnDrift]:
        shifts = dict.fromkeys([*(x.name for x in self._columns), SCORE_COLUMN_NAME], ColumnDrift())
        pairs = zip(list_histograms(self.model), self.counts.sums[1:], strict=True)
        for (column, histogram), new in pairs:
            if histogram and new.any():
                # Weights change the fractions in the bins, but add no evidence.
                old = np.array(histogram.counts, float)
                old *= (self._baseline.effective_rows or old.sum()) / old.sum()
                new = new * (self._effective_rows / new.sum())
                shift = compute_shift(old, new, bool(histogram.edges), self._alpha)
                shifts[column.name or SCORE_COLUMN_NAME] = shift
        return shifts

    @cached_property
    def _decisions(self) -> list[drift_tables.DecisionDrift]:
        rules, baseline, total = self.model.rules, self._baseline, self.counts.weight_moments[1]
        sizes, decisions = (baseline.effective_rows, self._effective_rows), []
        for k in rules.task.scored_outputs:
            old = baseline.predictions[k] if baseline.predictions else None
            new = float(self.counts.sums[0][k] / total) if total else None
            is_shifted = False
            if rules.task.link.has_probability_outputs and old is not None and new is not None:
                is_shifted = has_rate_shift((old, new), sizes, self._alpha / len(rules.base))
            decisions.append(drift_tables.DecisionDrift(k, old, new, is_shifted))
        return decisions

    def _count_significant_violations(self) -> IntArray:
        """Return `violation_counts` without the out-of-range counts that chance explains."""
        counts = self.counts.violation_counts.copy()
        fraction = self.row_count / (self.row_count + self.model.audit.rows)
        # The probability that so many of the pooled rows' extreme values are in the new rows.
        p_values = fraction ** counts[:, 2] * (1 + counts[:, 2] * (1 - fraction))
        counts[:, 2] *= self.counts.is_far_outside | (p_values * len(counts) < _FALSE_ALARM_RATE)
        return counts

    def _format_shifts(self, language: Language) -> Iterator[str]:
        rules = self.model.rules
        for i, (name, shift) in enumerate(self._shifts.items()):
            is_score = name == SCORE_COLUMN_NAME
            subject = rules.task.format_score_subject(language) if is_score else repr(name)
            if shift.has_value_shift:
                template = _SHIFT_TEMPLATES[shift.direction]
                yield translate_message(template, language, subject, f"{shift.psi:.2f}")
            if shift.has_missing_shift and not self.counts.violation_counts[i, 1]:
                text = mark_for_translation("{} is missing in {} of rows, against {} in training.")
                fractions = shift.missing_fraction, shift.training_missing_fraction
                yield translate_message(text, language, subject, *map(format_percent, fractions))
        for k, old, new, is_shifted in self._decisions:
            if is_shifted:
                text = mark_for_translation(
                    "{} is predicted for {} of rows, against {} in training."
                )
                fields = format_class(rules.classes[k]), format_percent(new), format_percent(old)
                yield translate_message(text, language, *fields)

    def _format_violations(self, language: Language, has_values: bool) -> Iterator[str]:
        counts, row_count = self._count_significant_violations(), f"{self.row_count:,}"
        ranked = np.argsort(-counts[:, 2], kind="stable")
        omitted = ranked[_MAX_RANGE_FINDINGS : np.count_nonzero(counts[:, 2])]
        counts[omitted, 2] = 0
        for i, kind in np.argwhere(counts):
            column, template, details = self._columns[i], _VIOLATION_TEMPLATES[kind], []
            if kind == 0:
                examples = format_item_list(self.counts.unseen_categories[i])
                details = [examples if has_values else translate_message("not listed", language)]
                if column.unlisted or column.name in self.model.audit.rare_extremes:
                    template = mark_for_translation(
                        "{} has unseen categories, or ones too rare to score, in {} of {} rows: {}."
                    )
            fields = repr(column.name), f"{counts[i, kind]:,}", row_count, *details
            sentence = translate_message(template, language, *fields)
            yield " ".join([sentence, *self._format_advice(i, kind, language)])
        if len(omitted):
            text = mark_for_translation(
                "The range is also passed in {} of the other columns, in at most {} of {} rows."
            )
            max_count = f"{self.counts.violation_counts[omitted[0], 2]:,}"
            yield translate_message(text, language, f"{len(omitted):,}", max_count, row_count)

    def _format_advice(self, i: int, kind: int, language: Language) -> Iterator[str]:
        column = self._columns[i]
        if kind == 0 and column.name in self.model.audit.rare_extremes:
            text = mark_for_translation(
                "They get no points, although a rare one had extreme outcomes in training."
            )
            yield translate_message(text, language)
        elif kind == 2 and self.counts.is_far_outside[i] and column.low < column.high:
            text = mark_for_translation("Training was within {} to {}: check the unit.")
            if column.kind == "date":
                text = mark_for_translation(
                    "They lie beyond training, which was within {} to {}: no trend is continued."
                )
            bounds = (drift_tables.format_bound(column, x) for x in (column.low, column.high))
            yield translate_message(text, language, *bounds)


def detect_drift(
    model: Model, X: Any, n_jobs: int | None = None, sample_weight: Any = None
) -> DriftReport:
    """Return the drift of `X`, which is a table in memory, a path or a Dask data frame.

    `sample_weight` has a value per row of a table in memory, or is the name of a column.
    """
    batches: Iterable[tuple[Any, Any]]
    if (is_path(X) or is_dask_frame(X)) and not isinstance(sample_weight, str | None):
        raise InputError("with a path or a Dask data frame for X, `sample_weight` names a column")
    if is_path(X):
        files = read_matched_batches(X, ReadOptions(), model.schema)
        batches = ((x.X, sample_weight and x.get_raw_column(sample_weight)) for x in files)
    else:
        if not is_dask_frame(X):
            X, sample_weight = compute_together(X, sample_weight)
        batches = ((table, sample_weight) for table in iter_tables(X, model.schema))
    return sum_drift_reports(model, batches, n_jobs)


def sum_drift_reports(
    model: Model, batches: Iterable[tuple[Any, Any]], n_jobs: int | None = None
) -> DriftReport:
    """Return the drift of `batches`: tables in memory, with their weights, a name or None."""

    def check_batch(X: Any, weights: Any) -> DriftReport:
        table = frames.to_table(X)
        if isinstance(weights, str):
            weights = X[table.names[table.resolve_column(weights)]]
        if np.ndim(weights):
            weights = parse_numeric_target(weights, len(weights))
        weights = validate_sample_weight(weights, table.row_count)
        if not weights.all():
            table, weights = table.take_rows(np.flatnonzero(weights)), weights[weights > 0]
        encoded_rows = encoding.encode_table(model.schema, table, model.rules.used_indices)
        outputs = model.rules.engine.compute_outputs(encoded_rows, n_jobs)
        return DriftReport(model, count_drift(model, table, encoded_rows, outputs, weights))

    return reduce(add, (check_batch(*batch) for batch in batches))


def build_drift_report(
    model: Model, table: Table, encoded_rows: FloatArray, outputs: FloatArray
) -> DriftReport:
    """Return the drift of `table`, from its `encoded_rows` and the model's `outputs` for them."""
    weights = np.ones(table.row_count)
    return DriftReport(model, count_drift(model, table, encoded_rows, outputs, weights))
