"""Detection of categories that are too rare to score, although their targets are extreme."""

import warnings
from functools import partial

import numpy as np
from scipy.special import logsumexp

from softrules._utils.arrays import FloatArray, IntArray
from softrules._utils.partial_sums import PartialSums
from softrules.data.dataset import Batch, Dataset
from softrules.data.disclosure import sum_grouped_batches
from softrules.evaluation.drift_baseline import select_spread_indices
from softrules.model import Model
from softrules.model.redaction import find_unscored_categories
from softrules.schema.table import format_item_list
from softrules.tasks.target import Target

_FALSE_ALARM_RATE = 0.05  # an upper bound for a table, over all of its rare categories
_REFERENCE_ROWS = 2048
_TILTS = np.outer([1, -1], 2.0 ** np.arange(-1, 6)).ravel()  # per standard deviation


def find_rare_extremes(model: Model, dataset: Dataset, sample: Batch) -> tuple[str, ...]:
    """Warn of each unscored category with extreme residuals, and return the names of their columns.

    The residuals of `sample`, which represents `dataset`, say what is extreme.
    """
    if not (unscored := find_unscored_categories(model)):
        return ()
    collect = partial(_collect_residuals, model, dataset.target, unscored)
    [parts] = sum_grouped_batches(dataset, collect, "Checking rare categories")
    keys, residuals = map(np.concatenate, zip(*parts, strict=True))
    if not len(keys):
        return ()
    # The rows of one group count once, by their mean residual.
    keys, residuals, counts = _sum_by_key(keys, residuals)
    keys, sums, counts = _sum_by_key(keys[:, :2], residuals / counts[:, None])
    rows = sample.take_rows(select_spread_indices(len(sample.y), _REFERENCE_ROWS))
    log_p_values = _compute_tail_bound(
        _compute_residuals(model, dataset.target, rows), sums, counts
    )
    extremes: dict[int, list[str]] = {}
    for j, code in keys[log_p_values < np.log(_FALSE_ALARM_RATE / sums.size)].astype(int).tolist():
        extremes.setdefault(j, []).append(model.schema.columns[j].categories[code])
    for j, categories in extremes.items():
        warnings.warn(
            f"In {model.schema.columns[j].name!r}, {format_item_list(categories, 5)} is too rare "
            "to score, yet its outcomes are extreme. It gets no points, so its predictions may be "
            "far off: merge it with a similar category, or add a rule for it.",
            stacklevel=4,
        )
    return tuple(model.schema.columns[j].name for j in extremes)


def _compute_residuals(model: Model, target: Target, batch: Batch) -> FloatArray:
    residuals = target.to_outputs(batch.y) - model.rules.engine.compute_outputs(batch.X, 1)
    return residuals[:, list(model.rules.task.scored_outputs)]


def _collect_residuals(
    model: Model,
    target: Target,
    unscored: dict[int, list[int]],
    batch: Batch,
    groups: FloatArray | None,
) -> PartialSums:
    """Return the (column, code, individual) key and the residuals of each unscored cell."""
    masks = np.array([np.isin(batch.X[:, j], codes) for j, codes in unscored.items()])
    selected = np.flatnonzero(masks.any(axis=0))
    if not len(selected):
        return ([(np.zeros((0, 3)), np.zeros((0, len(model.rules.base))))],)
    positions, rows = np.nonzero(masks[:, selected])
    batch, indices = batch.take_rows(selected), np.array(list(unscored))[positions]
    individuals = np.full(len(rows), np.nan) if groups is None else groups[selected][rows]
    keys = np.column_stack([indices, batch.X[rows, indices], individuals])
    return ([(keys, _compute_residuals(model, target, batch)[rows])],)


def _sum_by_key(keys: FloatArray, values: FloatArray) -> tuple[FloatArray, FloatArray, IntArray]:
    """Return the distinct rows of `keys`, with the sum and count of `values`. NaN equals no key."""
    order = np.lexsort(keys.T[::-1])
    keys = keys[order]
    starts = np.flatnonzero(np.append(True, (keys[1:] != keys[:-1]).any(axis=1)))
    return keys[starts], np.add.reduceat(values[order], starts), np.diff(starts, append=len(keys))


def _compute_tail_bound(reference: FloatArray, sums: FloatArray, counts: IntArray) -> FloatArray:
    """Return the log of Chernoff's bound on the chance of each row of `sums`, at its worst output.

    Each is a sum of `counts` draws from the rows of `reference`, so no distribution is assumed.
    """
    bounds = np.zeros(len(sums))
    for residuals, totals in zip(reference.T, sums.T, strict=True):
        if (scale := np.abs(residuals).mean()) > 0:
            cumulants = logsumexp(np.outer(_TILTS, residuals / scale), axis=1, b=1 / len(residuals))
            exponents = np.outer(counts, cumulants) - np.outer(totals / scale, _TILTS)
            bounds = np.fmin(bounds, exponents.min(axis=1))
    # A value beyond all of `reference` is not known to be rarer than one of its rows.
    return np.maximum(bounds, -counts * np.log(len(reference)))
