"""Merge the scored batches of a table of any size in bounded memory."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from softrules._utils.arrays import FloatArray, IntArray
from softrules._utils.errors import InputError
from softrules.data.loader import compute_together, is_dask_frame, is_path
from softrules.evaluation.scoring import ScoredRows, score_batch
from softrules.model import Model
from softrules.model.labels import get_target
from softrules.tasks.target import Target

MAX_RETAINED_OUTPUTS = 2_000_000  # rows × outputs: a million rows of two classes
_MAX_RETAINED_FEATURES = 20_000_000  # rows × columns


def score_table(
    model: Model, target: Target, X: Any, y: Any, weights: Any, n_jobs: int | None, **roles: Any
) -> ScoredRows:
    """Apply `score_batch` to `X`, which is a table in memory, a path or a Dask data frame."""
    keep_features = roles.pop("keep_features", False)
    score = partial(score_batch, model, target, n_jobs=n_jobs, keep_features=keep_features)
    if not (is_path(X) or is_dask_frame(X)):
        X, y, weights, *values = compute_together(X, y, weights, *roles.values())
        return score(X, y, weights, **dict(zip(roles, values, strict=True)))
    from softrules.data.scoring_input import read_scoring_batches

    batches = read_scoring_batches(X, y, weights, roles, model.schema, target)
    return merge_scored_batches(score(*args, **kwargs) for args, kwargs in batches)


def merge_scored_batches(batches: Iterable[ScoredRows]) -> ScoredRows:
    """Concatenate `batches` or, above `MAX_RETAINED_OUTPUTS`, return a reweighted random sample.

    The sample is stratified by true class, predicted class and subgroup, so counts, accuracy and
    recalls stay exact, and rare strata retain all their rows.
    """
    rng = np.random.default_rng(0)
    retained: list[ScoredRows] = []
    sampling_keys: list[FloatArray] = []
    totals, is_sampled = pd.DataFrame(), False
    source_row_count = 0
    for batch in batches:
        batch = _offset_rows(batch, source_row_count)
        source_row_count += batch.source_row_count
        retained.append(batch)
        # The rows of a group share a key, so that they are sampled together.
        keys = rng.random(len(batch.targets)) if batch.groups is None else batch.groups / 2.0**64
        sampling_keys.append(keys)
        totals = _sum_strata(batch).add(totals, fill_value=0) if len(totals) else _sum_strata(batch)
        row_limit = MAX_RETAINED_OUTPUTS // max(2, batch.outputs.shape[1])
        if batch.features is not None:
            row_limit = min(row_limit, _MAX_RETAINED_FEATURES // batch.features.shape[1])
        if sum(map(len, sampling_keys)) > 1.25 * row_limit:
            rows, keys = _concatenate_rows(retained), np.concatenate(sampling_keys)
            indices = _sample_strata(pd.factorize(_assign_strata(rows))[0], keys, row_limit)
            retained, sampling_keys, is_sampled = [rows.take_rows(indices)], [keys[indices]], True
    if not retained:
        raise InputError("no row has a target")
    rows = _concatenate_rows(retained)
    if not is_sampled:
        return rows
    factors = (totals / _sum_strata(rows)).loc[_assign_strata(rows)]
    weights = rows.weights * factors["weight"].to_numpy()
    return replace(rows, weights=weights, expansion_factors=factors["rows"].to_numpy())


def _offset_rows(batch: ScoredRows, offset: int) -> ScoredRows:
    """Return `batch` with its row numbers and blocks counted after `offset` earlier rows."""
    numbers, blocks = (x if x is None else x + offset for x in (batch.row_numbers, batch.clusters))
    return replace(batch, row_numbers=numbers, clusters=blocks)


def _concatenate_rows(batches: list[ScoredRows]) -> ScoredRows:
    if len(batches) == 1:
        return batches[0]
    if any(batch.clusters is not None for batch in batches):
        # In a batch without blocks, each row is its own.
        batches = [
            replace(x, clusters=-np.array(x.row_numbers)) if x.clusters is None else x
            for x in batches
        ]
    names = batches[0].get_arrays()
    fields: dict[str, Any] = {k: np.concatenate([getattr(b, k) for b in batches]) for k in names}
    counts = zip(*(batch.fingerprint_counts for batch in batches), strict=True)
    fields["fingerprint_counts"] = tuple(first and sum(others, first) for first, *others in counts)
    fields["domain_flags"] = np.bitwise_or.reduce([batch.domain_flags for batch in batches])
    fields["missing_target_count"] = sum(batch.missing_target_count for batch in batches)
    return replace(batches[0], **fields, has_training_hash=False)


def _assign_strata(rows: ScoredRows) -> IntArray:
    strata = get_target(rows.model).assign_evaluation_strata(rows.targets, rows.predicted)
    if rows.subgroup_labels is None:
        return strata
    return strata + pd.util.hash_array(rows.subgroup_labels).view(np.int64)


def _sum_strata(rows: ScoredRows) -> pd.DataFrame:
    codes, strata = pd.factorize(_assign_strata(rows))
    sums = {"rows": np.bincount(codes), "weight": np.bincount(codes, rows.weights)}
    return pd.DataFrame(sums, strata)


def _sample_strata(strata: IntArray, keys: FloatArray, row_limit: int) -> IntArray:
    """Select about `row_limit` rows: the lowest `keys` of each stratum, up to a common quota."""
    sizes = np.bincount(strata)
    ascending = np.sort(sizes)
    quotas = (row_limit - (ascending.cumsum() - ascending)) / np.arange(len(sizes), 0, -1)
    quota = max(1, int(quotas[np.argmax(ascending > quotas)]))
    order = np.argsort(strata + keys / 2)
    return order[np.arange(len(order)) - (sizes.cumsum() - sizes).repeat(sizes) < quota]
