"""Tell a training table's copied rows from rows that coincide, and counts from other weights."""

from dataclasses import replace

import numpy as np
import pandas as pd

from softrules._utils.arrays import FloatArray
from softrules._utils.kernels import limit_fit_threads
from softrules.data.dataset import Batch, Dataset, hash_rows
from softrules.data.in_memory import InMemoryDataset
from softrules.evaluation.audit import MAX_SAMPLE_ROWS
from softrules.learners.search.settings import SearchSettings
from softrules.learners.search.training import learn_rules
from softrules.metrics.replication import Replication, infer_replication

_SEARCH_LIMITS = 30, 3, 5  # the search's `max_rules`, `max_conditions` and `n_terms`
_MIN_PURE_CORRELATION = 0.9
_MIN_SPARSITY = 1000  # possible patterns per observed one, above which no rows coincide
_MAX_SPARSITY_ROWS = 2000
# Among more patterns with fewer repeats per row, equal rows stay together without a fit to judge.
_MAX_FITTED_PATTERNS, _MAX_HARMLESS_REPEATS = 5000, 1.5


def find_replication(dataset: InMemoryDataset, outputs: FloatArray | None = None) -> Replication:
    """Classify the equal rows of `dataset` by their residuals from `outputs`.

    By default those are of the search learner, so that the answer is the same for any estimator.
    """
    X, y, weights = dataset.batch.X, dataset.batch.y, dataset.batch.weight
    hashes = _hash_patterns(dataset)

    def fit_outputs(correlation: float) -> FloatArray | None:
        first_rows = np.unique(hashes, return_index=True)[1]
        if correlation > _MIN_PURE_CORRELATION and _is_sparse(X[first_rows[:_MAX_SPARSITY_ROWS]]):
            return None
        if outputs is not None:
            return outputs
        is_harmless = _count_repeats(hashes, weights) < _MAX_HARMLESS_REPEATS
        if is_harmless and len(first_rows) > _MAX_FITTED_PATTERNS:
            return None
        settings = SearchSettings(*_SEARCH_LIMITS, {}, np.zeros(X.shape[1], int), dataset.n_jobs)
        with limit_fit_threads():
            rules = learn_rules(replace(dataset, groups=None), dataset.target.loss, settings)
        return rules.engine.compute_outputs(np.asfortranarray(X), dataset.n_jobs)

    return infer_replication(hashes, weights, dataset.target.to_outputs(y), fit_outputs)


def assign_copy_groups(dataset: Dataset) -> Dataset:
    """Return `dataset` with its copies as groups, if it has no groups and many copied rows."""
    if dataset.has_groups or dataset.row_count > MAX_SAMPLE_ROWS:
        return dataset
    rows = dataset.to_memory(MAX_SAMPLE_ROWS)
    if _count_repeats(_hash_patterns(rows), rows.batch.weight) < _MAX_HARMLESS_REPEATS:
        return dataset
    clusters = find_replication(rows).clusters
    return dataset if clusters is None else replace(rows, groups=clusters)


def _hash_patterns(dataset: InMemoryDataset) -> FloatArray:
    batch = dataset.batch
    return hash_rows(Batch(batch.X, np.zeros(len(batch.y), np.intp), batch.weight))


def _count_repeats(hashes: FloatArray, weights: FloatArray) -> float:
    """Return the mean number of rows that share a row's hash. An integer weight counts as rows."""
    counts = np.where(weights == np.rint(weights), weights, 1.0)
    sizes = np.bincount(pd.factorize(hashes)[0], counts)
    return float(sizes @ sizes / sizes.sum())


def _is_sparse(patterns: FloatArray) -> bool:
    """Return whether the distinct `patterns` fill little of the grid of their columns' values."""
    log_size = sum(np.log(len(pd.unique(column))) for column in patterns.T)
    return bool(log_size > np.log(_MIN_SPARSITY * len(patterns)))
