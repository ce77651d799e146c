"""Evaluate a model on a test table, checking its overlap with the training table."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from softrules._utils.arrays import BoolArray, FloatArray
from softrules._utils.errors import InputError
from softrules._utils.translation import Message
from softrules.data.dataset import Batch
from softrules.data.in_memory import InMemoryDataset
from softrules.data.roles import NO_ROLES, Roles, parse_times
from softrules.evaluation.aggregation import merge_scored_batches
from softrules.evaluation.duplicates import find_replication
from softrules.evaluation.fingerprints import hash_features, hash_with_targets
from softrules.evaluation.sample_size import check_sample_size
from softrules.evaluation.scoring import ScoredRows, compute_audit_metrics, score_batch
from softrules.model import Model
from softrules.reporting.results import EvaluationResult
from softrules.schema.cells import to_canonical_text, to_floats
from softrules.schema.encoding import clip_infinities, encode_table, find_present_columns
from softrules.schema.frames import to_table
from softrules.schema.table import format_item_list
from softrules.tasks.target import Target
from softrules.tasks.weights import validate_sample_weight

# If a larger fraction of rows match by chance, excluding the matches would bias the test.
_MAX_CHANCE_MATCH_RATE = 0.1
_MAX_Z_SCORE = 3


class LabeledFrame(NamedTuple):
    """A batch of rows that all have a target."""

    X: pd.DataFrame
    y: Any
    roles: Roles = NO_ROLES


class _TrainingIndex:
    """The hashes, groups and latest time of the training rows, in the columns of `test_X`."""

    def __init__(self, model: Model, target: Target, frames: Iterable[LabeledFrame], test_X: Any):
        self.schema, self.target = model.schema, target
        self.columns = find_present_columns(model.schema, test_X)
        self.groups: set[str] = set()
        self.max_time = -np.inf
        self.output_totals, self.sample_size = np.zeros(len(target.task.output_names)), 0.0
        all_hashes, deduplicated = [], []
        for frame in frames:
            batch, hashes = self._hash_frame(frame)
            outputs = model.rules.engine.compute_outputs(batch.X)
            has_counts, distinct = _find_distinct_rows(
                InMemoryDataset(model.schema, target, batch), outputs, hashes
            )
            all_hashes.append(hashes)
            # Counts are written out, though two of a row suffice to show that rows match by chance.
            counts = (batch.weight if has_counts else np.ones(len(hashes)))[distinct]
            deduplicated.append(hashes[distinct].repeat(counts.clip(1, 2).astype(np.intp)))
            self.output_totals += counts @ target.to_outputs(batch.y[distinct])
            self.sample_size += counts.sum()
            self.groups |= set(self._extract_groups(frame))
            if frame.roles.time is not None:
                self.max_time = max(self.max_time, _extract_times(frame).max())
        self.hashes = np.unique(np.concatenate(all_hashes))
        # New rows match training rows about as often as those, deduplicated, matched each other.
        repeats = np.unique(np.concatenate(deduplicated), return_counts=True)[1]
        self.row_count = repeats.sum()
        self.match_rate = 1 - np.count_nonzero(repeats == 1) / self.row_count

    def match_rows(self, frame: LabeledFrame) -> BoolArray:
        hashes = self._hash_frame(frame)[1]
        return self.hashes.take(np.searchsorted(self.hashes, hashes), mode="clip") == hashes

    def match_groups(self, frame: LabeledFrame) -> BoolArray:
        is_match = self._extract_groups(frame).isin(self.groups)
        return is_match.reindex(range(len(frame.X)), fill_value=False).to_numpy()

    def is_chance_overlap(self, match_count: int, row_count: int) -> bool:
        expected = row_count * self.match_rate
        variance = expected * (1 - self.match_rate) * (1 + 2 * row_count / self.row_count)
        return match_count <= expected + _MAX_Z_SCORE * variance**0.5

    def _extract_groups(self, frame: LabeledFrame) -> pd.Series:
        groups = frame.roles.group
        # An inferred group, such as a customer, may recur in a later period.
        if groups is None and frame.roles.time is None:
            groups = frame.X.get(self.schema.group)
        codes, names = pd.factorize(pd.Series([] if groups is None else groups))
        return pd.Series(np.array([*map(to_canonical_text, names), None], object)[codes]).dropna()

    def _hash_frame(self, frame: LabeledFrame) -> tuple[Batch, FloatArray]:
        table = to_table(frame.X)
        X = clip_infinities(self.schema, encode_table(self.schema, table, self.columns))
        y = self.target.encode_targets(frame.y, table.row_count)[0]
        hashes = hash_with_targets(hash_features(self.schema, X, self.columns, table), y)
        return Batch(X, y, validate_sample_weight(frame.roles.weight, len(y))), hashes


def evaluate_test_table(
    model: Model,
    target: Target,
    training: Iterable[LabeledFrame],
    read_test: Callable[[], Iterable[LabeledFrame]],
) -> EvaluationResult:
    """Return the metrics on the rows of `read_test`, which is called twice, not in `training`.

    With groups and times, the test rows must share no group with `training`, and be later.
    """
    index = None
    row_count = match_count = grouped_count = early_count = 0
    for frame in read_test():
        index = index or _TrainingIndex(model, target, training, frame.X)
        is_shared = index.match_groups(frame)
        if frame.roles.group is not None and is_shared.any():
            names = sorted(set(map(to_canonical_text, np.asarray(frame.roles.group)[is_shared])))
            raise InputError(f"it shares groups with training: {format_item_list(names, 5)}")
        if frame.roles.time is not None:
            early_count += int((_extract_times(frame) <= index.max_time).sum())
        row_count += len(is_shared)
        match_count += int(index.match_rows(frame).sum())
        grouped_count += int(is_shared.sum())
    assert index
    if early_count:
        raise InputError(f"it has {early_count:,} rows that are no later than all of training")
    has_overlap = not index.is_chance_overlap(match_count, row_count)
    if has_overlap and (match_count == row_count or index.match_rate > _MAX_CHANCE_MATCH_RATE):
        overlap = f"{match_count:,} of its {row_count:,} rows are training rows"
        raise InputError(f"{overlap}, so it is not held out")
    if grouped_count == row_count:
        raise InputError(
            f"every row shares its {model.schema.group!r} with training, so none is held out: "
            "if it is a later period, name the column of times with `times`"
        )

    def score_new_rows() -> Iterable[ScoredRows]:
        for frame in read_test():
            is_new = ~(index.match_groups(frame) | (has_overlap and index.match_rows(frame)))
            X, y, roles = frame
            weights = is_new * (1.0 if roles.weight is None else np.asarray(roles.weight, float))
            if is_new.any():
                yield score_batch(
                    model,
                    target,
                    X,
                    y,
                    weights,
                    groups=roles.group,
                    times=roles.time,
                    keep_features=True,
                )

    rows, source = merge_scored_batches(score_new_rows()), Message("a test table")
    if rows.training_overlap == "all":
        raise InputError("it is the training table, so it is not held out")
    if grouped_count:
        arguments = f"{grouped_count:,}", repr(model.schema.group)
        source = Message("a test table, less {} rows whose {} is in training", arguments)
    elif has_overlap:
        source = Message("a test table, less {} training rows", (f"{match_count:,}",))
    sizes = index.output_totals, index.sample_size, len(model.schema.columns)
    warnings = check_sample_size(target, *sizes) + rows.list_warnings()
    return compute_audit_metrics(model, rows.resolved, source, warnings=warnings)


def _find_distinct_rows(
    dataset: InMemoryDataset, outputs: FloatArray, hashes: FloatArray
) -> tuple[bool, BoolArray]:
    """Return whether the weights are counts, and the mask of the rows that copy no earlier one.

    Even among copies, equal rows may coincide, as often as their values' frequencies predict.
    """
    replication = find_replication(dataset, outputs)
    if replication.clusters is None:
        return replication.has_counts, np.ones(len(hashes), bool)
    expected = np.full(len(hashes), float(len(hashes)))
    for column in dataset.batch.X.T:
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        expected *= np.bincount(codes)[codes] / len(codes)
        if expected.max() < 0.5:
            break
    earlier_counts = pd.Series(hashes).groupby(hashes).cumcount().to_numpy()
    return False, earlier_counts <= 2 * expected


def _extract_times(frame: LabeledFrame) -> FloatArray:
    return to_floats(parse_times(pd.Series(frame.roles.time)))
