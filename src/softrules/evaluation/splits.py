"""Validation splits that keep groups together and never train on later rows."""

import re
import warnings
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

from softrules._utils.arrays import Array, FloatArray, IntArray
from softrules._utils.errors import InputError
from softrules._utils.translation import Message
from softrules.data.dataset import Dataset, hash_rows
from softrules.data.in_memory import InMemoryDataset
from softrules.evaluation.audit import MAX_SAMPLE_ROWS
from softrules.evaluation.duplicates import find_replication
from softrules.evaluation.serial_blocks import assign_serial_blocks
from softrules.metrics.replication import MAX_EXPANDED_ROWS, merge_clusters, resolve_units
from softrules.model.rulebase import RuleBase
from softrules.schema.cells import to_floats

FOLD_COUNT = 5
MAX_CROSS_VALIDATION_ROWS = 10_000  # Above this, one fold measures accuracy to about a point.
_MAX_BALANCED_GROUPS = 200  # `StratifiedGroupKFold` is slow, and more groups balance by chance.
_MAX_UNDATED_FRACTION = 0.25
_MILLISECONDS_PER_DAY = 86_400_000
# New rows do not come with later dates of birth, but with the same range of them.
_BIRTH_DATE_NAME = re.compile(r"birth|(?<![a-z])(born|dob)(?![a-z])|出生|生日", re.IGNORECASE)

IndexPairs = list[tuple[IntArray, IntArray]]


class ValidationRows(NamedTuple):
    """Training rows with counts written out and copies merged, and how they depend on each other.

    The groups of `dataset` are contiguous blocks if `has_blocks`.
    """

    dataset: InMemoryDataset
    clusters: IntArray | None  # equal within a group and among copies
    row_counts: FloatArray  # the number of the table's rows that each stands for
    has_blocks: bool = False
    copy_count: int = 0

    @property
    def time_clusters(self) -> IntArray | None:
        """The clusters that a split by time must not divide. Its periods replace any blocks."""
        return None if self.has_blocks else self.clusters

    def take_rows(self, indices: IntArray) -> "ValidationRows":
        clusters = None if self.clusters is None else pd.factorize(self.clusters[indices])[0]
        dataset, row_counts = self.dataset.take_rows(indices), self.row_counts[indices]
        return self._replace(dataset=dataset, clusters=clusters, row_counts=row_counts)


class ValidationSplits(NamedTuple):
    """(Training, test) indices, and any `times` that order them. No row is tested twice."""

    method: Message
    index_pairs: IndexPairs
    times: Array | None = None


def build_validation_rows(dataset: Dataset, limit: int = MAX_EXPANDED_ROWS) -> ValidationRows:
    """Return the rows of `dataset`, or a sample if it is streamed. `limit` bounds its counts."""
    blocked = assign_serial_blocks(dataset)
    sample = blocked.to_memory(MAX_SAMPLE_ROWS)
    has_blocks = blocked is not dataset
    if sample.row_count < dataset.row_count and sample.groups is None:
        # A stream cannot be sorted by time, but its sample can.
        sample = assign_serial_blocks(sample).to_memory(MAX_SAMPLE_ROWS)
        has_blocks = sample.groups is not None
    batch, replication = sample.batch, find_replication(sample)
    clusters = merge_clusters(sample.groups, copies := replication.clusters)
    copy_count = 0 if copies is None else int((np.bincount(copies)[copies] > 1).sum())
    rows = ValidationRows(sample, clusters, np.ones(sample.row_count), has_blocks, copy_count)
    keys = [*np.atleast_2d(batch.y.T), batch.offset, sample.groups, sample.times]
    if not (units := resolve_units(replication, batch.weight, rows.row_counts, keys, limit)):
        return rows
    rows = rows.take_rows(units.row_indices)
    resolved = replace(rows.dataset, batch=replace(rows.dataset.batch, weight=units.weights))
    clusters = merge_clusters(rows.clusters, None)
    return rows._replace(dataset=resolved, clusters=clusters, row_counts=units.row_counts)


def compute_fold_groups(dataset: InMemoryDataset) -> IntArray | None:
    """Return a code per row, equal within a group and among copies, or None without either."""
    return merge_clusters(dataset.groups, find_replication(dataset).clusters)


def build_splits(
    rows: ValidationRows, seed: int, rules: RuleBase | None = None
) -> ValidationSplits:
    """Hold out later rows if there are times or if `rules` use a date, and otherwise folds."""
    dataset, is_small = rows.dataset, rows.dataset.row_count <= MAX_CROSS_VALIDATION_ROWS
    if dataset.times is not None:
        pairs = _split_by_time(to_floats(dataset.times), rows.time_clusters, is_small)
        method = Message("later rows, each period predicted from earlier ones")
        splits = ValidationSplits(method, pairs, dataset.times)
    else:
        splits = _split_by_date(rows, rules, is_small) or _split_into_folds(rows, seed, is_small)
    if rows.has_blocks:
        method = Message(
            "{}, in contiguous blocks as the rows are serially correlated", (splits.method,)
        )
    elif dataset.groups is not None:
        method = Message("{}, with groups kept apart", (splits.method,))
    elif rows.copy_count:
        arguments = splits.method, f"{rows.copy_count:,}"
        method = Message("{}, with {} identical rows kept together", arguments)
    else:
        return splits
    return splits._replace(method=method)


def _split_into_folds(rows: ValidationRows, seed: int, is_small: bool) -> ValidationSplits:
    pairs = (_split_blocks(rows) or _split_at_random(rows, seed))[: None if is_small else 1]
    method = Message("{}-fold cross-validation", (str(len(pairs)),))
    return ValidationSplits(method if is_small else Message("one split"), pairs)


def _split_blocks(rows: ValidationRows) -> IndexPairs:
    """Make each fold a run of blocks, last first, unless that takes whole classes from training."""
    dataset = rows.dataset
    if not rows.has_blocks or dataset.groups is None or rows.clusters is None:
        return []
    sizes = np.bincount(dataset.groups)
    block_folds = ((sizes.cumsum() - sizes / 2) * FOLD_COUNT / sizes.sum()).astype(np.intp)
    folds = (
        pd.Series(block_folds[dataset.groups]).groupby(rows.clusters).transform("min").to_numpy()
    )
    if dataset.target.task.link.has_probability_outputs:
        strata = dataset.target.assign_strata(dataset.batch.y)
        cells = strata * FOLD_COUNT + folds
        if np.mean(2 * np.bincount(cells)[cells] > np.bincount(strata)[strata]) > 0.5:
            return []
    masks = [folds == fold for fold in np.unique(folds)[::-1]]
    return [(np.flatnonzero(~x), np.flatnonzero(x)) for x in masks if not x.all()]


def _split_at_random(rows: ValidationRows, seed: int) -> IndexPairs:
    dataset, hashes = rows.dataset, hash_rows(rows.dataset.batch)
    # Sorting gives a table of counts the same folds as its written-out rows, in any order.
    has_equal_rows = len(pd.unique(hashes)) < len(hashes)
    order = np.argsort(hashes, kind="stable") if has_equal_rows else np.arange(len(hashes))
    groups = None if rows.clusters is None else pd.factorize(rows.clusters[order])[0]
    folds = _split_folds(dataset.target.assign_strata(dataset.batch.y)[order], groups, seed)
    return [(order[train], order[test]) for train, test in folds]


def _split_by_date(
    rows: ValidationRows, rules: RuleBase | None, is_small: bool
) -> ValidationSplits | None:
    """Order the rows by the first date column that `rules` use. Undated rows are not tested."""
    for index in rules.used_indices if rules else ():
        column, days = rows.dataset.schema.columns[index], rows.dataset.batch.X[:, index]
        if column.kind != "date" or _BIRTH_DATE_NAME.search(column.name):
            continue
        if (is_undated := np.isnan(days)).mean() <= _MAX_UNDATED_FRACTION:
            with suppress(InputError):
                pairs = _split_by_time(
                    np.where(is_undated, -np.inf, days), rows.time_clusters, is_small
                )
                method = Message(
                    "later rows by {}, each period predicted from earlier ones",
                    (repr(column.name),),
                )
                times = np.rint(days * _MILLISECONDS_PER_DAY).astype("M8[ms]")
                return ValidationSplits(method, pairs, times)
    return None


def _split_folds(strata: IntArray, groups: IntArray | None, seed: int) -> IndexPairs:
    n_groups = len(strata) if groups is None else groups.max() + 1
    if n_groups < 2:
        raise InputError("all rows are in one group, so none can be held out")
    if groups is not None and n_groups > _MAX_BALANCED_GROUPS:
        # Each group is assigned to a fold as one row of its rarest stratum.
        commonest_first = np.argsort(-np.bincount(strata)[strata], kind="stable")
        rarest_strata = np.empty(n_groups, np.intp)
        rarest_strata[groups[commonest_first]] = strata[commonest_first]
        masks = (np.isin(groups, test) for _, test in _split_folds(rarest_strata, None, seed))
        return [(np.flatnonzero(~is_test), np.flatnonzero(is_test)) for is_test in masks]
    n_folds = min(FOLD_COUNT, n_groups)
    can_stratify = np.bincount(strata).max() >= n_folds
    if groups is None:
        splitter = StratifiedKFold if can_stratify else KFold
    else:
        splitter = StratifiedGroupKFold if can_stratify and n_groups > FOLD_COUNT else GroupKFold
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
        pairs = splitter(n_folds, shuffle=True, random_state=seed).split(strata, strata, groups)
        return [(train, test) for train, test in pairs if len(train) and len(test)]


def _split_by_time(times: FloatArray, groups: IntArray | None, is_small: bool) -> IndexPairs:
    """Test the later half of the rows in five periods if `is_small`, or else the last fifth."""
    # `TimeSeriesSplit` would separate rows of the same time.
    later = times[times > times.min()]
    if not len(later):
        raise InputError("all rows have the same time, so no later ones can be held out")
    levels = 0.5 + np.arange(FOLD_COUNT) / FOLD_COUNT / 2 if is_small else [1 - 1 / FOLD_COUNT]
    starts = np.unique(np.maximum(np.quantile(times, levels, method="higher"), later.min()))
    pairs: IndexPairs = []
    for fold, (start, end) in enumerate(zip(starts, [*starts[1:], np.inf], strict=True)):
        is_train, is_test = times < start, (start <= times) & (times < end)
        if groups is not None:
            # Of the groups in both sets, a fifth are tested and the others are trained on.
            shared_groups = np.intersect1d(groups[is_train], groups[is_test])
            is_train &= ~np.isin(groups, shared_groups[fold::FOLD_COUNT])
            is_test &= ~np.isin(groups, groups[is_train])
        if is_train.any() and is_test.any():
            pairs.append((np.flatnonzero(is_train), np.flatnonzero(is_test)))
    if not pairs:
        raise InputError("there are too few groups to hold out later rows of other groups")
    return pairs
