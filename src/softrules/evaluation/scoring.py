"""Score a fitted model on labelled rows, and compute its metrics."""

import dataclasses
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from softrules._utils.arrays import FloatArray
from softrules._utils.errors import InputError
from softrules._utils.translation import Message
from softrules.data.dataset import Batch
from softrules.data.in_memory import InMemoryDataset
from softrules.data.roles import check_row_values, parse_times
from softrules.data.source_rows import get_source_mask
from softrules.evaluation import fingerprints
from softrules.evaluation.audit import compute_data_hash
from softrules.evaluation.domain_checks import TrainingDomain
from softrules.evaluation.serial_blocks import find_row_blocks
from softrules.metrics.estimates import ConformalMargins
from softrules.metrics.periods import group_by_period
from softrules.metrics.predictions import LabeledPredictions
from softrules.metrics.replication import infer_replication, merge_clusters, resolve_units
from softrules.metrics.results import MISSING_LABEL, EvaluationRecord
from softrules.metrics.serial_correlation import find_residual_blocks
from softrules.metrics.suppression import pool_small_subgroups
from softrules.model import Model
from softrules.model.labels import get_target
from softrules.model.training_summary import TableFingerprint
from softrules.reporting.results import EvaluationResult, SubgroupResults
from softrules.schema.cells import to_canonical_text, to_dictionary_column
from softrules.schema.encoding import clip_infinities, encode_table, find_present_columns
from softrules.schema.frames import to_table
from softrules.schema.table import Table
from softrules.tasks.labels import factorize_labels
from softrules.tasks.target import Target

_MAX_SUBGROUPS = 100
_MAX_RECALIBRATION_BINS, _MIN_BIN_VALUES = 10, 5  # distinct predictions
_SOURCE_BY_OVERLAP = {
    "": Message("a test table"),
    "some": Message("a table that seems to hold training rows, which flatter the model"),
    "all": Message("the training rows, which flatter the model"),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScoredRows(LabeledPredictions):
    """The predictions of `model` for the rows of a table that have a target and a weight."""

    model: Model
    # An item per fingerprint of the model, which is None if the table lacks its columns.
    fingerprint_counts: tuple[fingerprints.FingerprintCounts | None, ...]
    has_training_hash: bool  # A model of format 1 has a data hash, but no fingerprints.
    subgroup_column: str
    domain_flags: Any  # from `TrainingDomain.compute_flags`
    source_row_count: int  # including the rows with no target or no weight
    missing_target_count: int
    has_weights: bool

    @cached_property
    def resolved(self) -> LabeledPredictions:
        return resolve_replication(get_target(self.model), self)

    @property
    def training_overlap(self) -> str:
        """Whether the model is known to be fitted to "all" or "some" of these rows, or else ""."""
        pairs = zip(self.model.audit.fingerprints, self.fingerprint_counts, strict=False)
        overlaps = {fingerprints.classify_overlap(f, counts) for f, counts in pairs if counts}
        return "all" if self.has_training_hash or "all" in overlaps else max(overlaps, default="")

    def list_warnings(self) -> tuple[Message, ...]:
        warnings = []
        if count := self.missing_target_count:
            warnings.append(Message("Rows with no target were left out: {}.", (f"{count:,}",)))
        if self.model.audit.weighted and not self.has_weights:
            warnings.append(
                Message(
                    "The model was fitted with weights, but these rows have none. If they were "
                    "sampled as the training rows were, give `sample_weight`."
                )
            )
        return tuple(warnings)

    def compute_metrics(self) -> EvaluationResult:
        overlap = self.training_overlap
        result = compute_metrics(self.model, self.resolved, _SOURCE_BY_OVERLAP[overlap], overlap)
        return replace(result, warnings=self.list_warnings() + result.warnings)

    def compute_subgroup_metrics(self) -> SubgroupResults:
        """Return the metrics for each of the sorted `subgroup_labels`, with missing values last."""
        rows, overlap = self.resolved, self.training_overlap
        codes, labels = factorize_labels(pd.Series(rows.subgroup_labels))
        if len(labels) > _MAX_SUBGROUPS:
            raise InputError(
                f"there are {len(labels):,} subgroups, and the limit is {_MAX_SUBGROUPS}: "
                "bin the column into ranges"
            )
        names = [*map(to_canonical_text, labels), MISSING_LABEL]
        ordered = sorted(pd.unique(codes).tolist(), key=lambda code: (code < 0, code))
        subgroups = {names[code]: np.flatnonzero(codes == code) for code in ordered}
        source, results = _SOURCE_BY_OVERLAP[overlap], {}
        for name, indices in pool_small_subgroups(rows, subgroups).items():
            result = compute_metrics(self.model, rows.take_rows(indices), source, overlap)
            results[name] = replace(result, warnings=())
        return SubgroupResults(results, self.subgroup_column)


def score_batch(
    model: Model,
    target: Target,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    groups: Any = None,
    times: Any = None,
    by: Any = None,
    n_jobs: int | None = None,
    keep_features: bool = False,
) -> ScoredRows:
    """Score `X`. Each of `groups`, `times` and `by` has a value per row, or names a column."""
    table, schema, audit = to_table(X), model.schema, model.audit
    if groups is None and schema.group in table.names:
        groups = schema.group
    raw_y = y
    y, weights = target.encode_rows(y, sample_weight, table.row_count)
    source_mask = get_source_mask(X, len(y))
    source_row_count = len(y) if source_mask is None else len(source_mask)
    missing_count = source_row_count - len(y)
    if not weights.all():
        missing_count += int((~target.encode_targets(raw_y, len(y))[1]).sum())
    selection: Any = slice(None) if weights.all() else np.flatnonzero(weights)
    groups, times, by = (
        None if role is None else _resolve_role(table, role, name).iloc[selection]
        for name, role in {"groups": groups, "times": times, "by": by}.items()
    )
    if not weights.all():
        table, y, weights = table.take_rows(selection), y[selection], weights[selection]

    present = {schema.columns[i].name: i for i in find_present_columns(schema, table)}
    needs_hash = not audit.fingerprints and table.row_count == audit.rows
    hashed_names = present if needs_hash else {n for f in audit.fingerprints for n in f.columns}
    hashed_indices = [present[name] for name in hashed_names if name in present]
    keep_features = keep_features and model.rules.task.has_intervals
    extra_indices = present.values() if keep_features else hashed_indices
    X = encode_table(schema, table, sorted({*model.rules.used_indices, *extra_indices}))
    outputs = model.rules.engine.compute_outputs(X, n_jobs)
    batch = Batch(clip_infinities(schema, X), y, weights)
    data_hash = compute_data_hash(InMemoryDataset(schema, target, batch)) if needs_hash else None

    @cache
    def hash_columns(names: tuple[str, ...]) -> FloatArray:
        return fingerprints.hash_features(schema, batch.X, [present[x] for x in names], table)

    def count_matches(fingerprint: TableFingerprint) -> fingerprints.FingerprintCounts | None:
        if not present.keys() >= set(fingerprint.columns):
            return None
        return fingerprints.compute_fingerprint_counts(
            fingerprint, hash_columns(fingerprint.columns), y
        )

    used_names = tuple(schema.columns[i].name for i in model.rules.used_indices)
    hashed = (f.columns for f in audit.fingerprints if present.keys() >= set(f.columns))
    hashes = hash_columns(max([*hashed, used_names], key=len))
    times = None if times is None else parse_times(times)
    blocks = None if groups is not None else find_row_blocks(schema, target, batch, times)
    return ScoredRows(
        y,
        outputs,
        model.rules.task.predict_encoded(outputs, model.decision),
        weights,
        None if groups is None else pd.util.hash_array(groups.to_numpy()),
        times,
        None if by is None else by.to_numpy(),
        features=batch.X if keep_features else None,
        clusters=blocks,
        feature_hashes=hashes,
        row_numbers=None if source_mask is None else np.flatnonzero(source_mask)[selection] + 1,
        model=model,
        fingerprint_counts=tuple(map(count_matches, audit.fingerprints)),
        has_training_hash=data_hash == audit.data_hash,
        subgroup_column="" if by is None or by.name is None else str(by.name),
        domain_flags=TrainingDomain(model).compute_flags(X),
        source_row_count=source_row_count,
        missing_target_count=missing_count,
        has_weights=sample_weight is not None,
    )


def resolve_replication(target: Target, rows: LabeledPredictions) -> LabeledPredictions:
    """Return `rows` with counts written out, or with copies merged and in clusters."""
    assert rows.feature_hashes is not None
    observed = target.to_outputs(rows.targets)
    recalibrate = partial(_recalibrate_in_bins, rows, observed)
    replication = infer_replication(rows.feature_hashes, rows.weights, observed, recalibrate)
    keys = [rows.targets, rows.outputs[:, 0], rows.groups, rows.times, rows.subgroup_labels]
    if not (units := resolve_units(replication, rows.weights, rows.row_counts, keys)):
        return rows
    clusters = merge_clusters(rows.design.groups, replication.clusters)
    rows = dataclasses.replace(rows, clusters=clusters).take_rows(units.row_indices)
    return dataclasses.replace(
        rows,
        weights=units.weights,
        expansion_factors=units.row_counts,
        clusters=merge_clusters(rows.clusters, None),
    )


def compute_metrics(
    model: Model, rows: LabeledPredictions, source: Message, overlap: str = ""
) -> EvaluationResult:
    """Measure `model` on `rows` and on each of their periods. `source` describes the rows."""
    result = _measure_rows(model, rows, source, overlap)
    if rows.times is None:
        return result
    periods: dict[str, EvaluationRecord] = {}
    for name, row_indices in pool_small_subgroups(rows, group_by_period(rows.times)).items():
        full = _measure_rows(model, rows.take_rows(row_indices), source, overlap)
        periods[name] = replace(
            full, calibration=(), trade_off=(), roc=(), source=None, scale=None, warnings=()
        )
    return replace(result, periods=periods)


def compute_audit_metrics(
    model: Model,
    held_out: LabeledPredictions,
    source: Message,
    margins: ConformalMargins | None = None,
    warnings: tuple[Message, ...] = (),
) -> EvaluationResult:
    """Return the metrics for the audit record, with the margins of any prediction intervals.

    By default, `margins` are fitted to the errors on `held_out`.
    """
    margins = margins or get_target(model).compute_margins(held_out, model.schema.columns)
    result = compute_metrics(model, held_out, source)
    return replace(result, margins=margins, warnings=warnings + result.warnings)


def _recalibrate_in_bins(rows: LabeledPredictions, observed: FloatArray, _: float) -> FloatArray:
    """Add each bin's mean residual to the outputs, so that miscalibration is not read as copies."""
    values, ranks = np.unique(rows.outputs[:, 0], return_inverse=True)
    bin_count = np.clip(len(values) // _MIN_BIN_VALUES, 1, _MAX_RECALIBRATION_BINS)
    bins, residuals = ranks * bin_count // len(values), observed - rows.outputs
    sums = np.column_stack([np.bincount(bins, rows.weights * x) for x in residuals.T])
    return rows.outputs + (sums / np.bincount(bins, rows.weights)[:, None])[bins]


def _measure_rows(
    model: Model, rows: LabeledPredictions, source: Message, overlap: str
) -> EvaluationResult:
    target, row_weights = get_target(model), rows.weights / rows.row_counts
    if rows.times is not None and rows.design.groups is None:
        # Rows of one time are shuffled, as their order in the table means nothing.
        order = np.random.default_rng(0).permutation(len(rows.times))
        order = order[np.argsort(rows.times[order], kind="stable")]
        blocks = find_residual_blocks((target.to_outputs(rows.targets) - rows.outputs)[order])
        if blocks is not None:
            rows = dataclasses.replace(rows, clusters=blocks[np.argsort(order)])
    return EvaluationResult(
        str(source),
        **target.compute_metrics(rows, model.decision, model.audit.costs),
        weighted=bool(np.ptp(row_weights) > 1e-9 * row_weights.max()),
        source=source,
        seen=overlap,
        scale=model.rules.scale,
        language=model.rules.language,
        task=model.rules.task_name,
    )


def _resolve_role(table: Table, role: Any, parameter: str) -> pd.Series:
    if not isinstance(role, str):
        return check_row_values(role, parameter, table.row_count)
    column_index = table.resolve_column(role)
    cells = table.get_column(column_index)
    if not isinstance(cells, np.ndarray):
        cells = to_dictionary_column(cells)
        cells = np.array([*cells.levels, None], object)[cells.codes]
    return pd.Series(cells, name=table.names[column_index])
