"""The metrics of class probabilities and predicted classes."""

from typing import Any

import numpy as np

from softrules.metrics import intervals
from softrules.metrics.calibration import compute_calibration_bins, compute_calibration_metrics
from softrules.metrics.estimates import Estimate
from softrules.metrics.predictions import LabeledPredictions
from softrules.metrics.ranking import RankedPredictions
from softrules.metrics.results import find_averaged_classes


def compute_classification_metrics(
    rows: LabeledPredictions, class_names: tuple[str, ...], event: int, costs: Any
) -> dict[str, Any]:
    """Return fields of an `EvaluationRecord`. `costs` is true × predicted, or None."""
    y, probabilities, predicted, design = rows.targets, rows.outputs, rows.predicted, rows.design
    n_classes, is_correct = len(class_names), predicted == y

    def estimate_accuracy(mask: Any) -> Estimate | None:
        if not mask.any():
            return None
        return intervals.estimate_proportion(design.take_rows(mask).compute_mean(is_correct[mask]))

    recalls = [estimate_accuracy(y == k) for k in range(n_classes)]
    class_totals = np.bincount(y, design.normalized_weights, n_classes)
    confusion = np.bincount(y * n_classes + predicted, rows.row_counts, n_classes**2).round()
    averaged = find_averaged_classes(confusion.reshape(n_classes, -1).sum(axis=1).tolist())
    aligned = rows.to_aligned().outputs
    squared_errors, roc_aucs, pr_aucs, ranking = np.zeros(len(y)), [], [], None
    for k in [event] if n_classes == 2 else range(n_classes):
        is_event = y == k
        squared_errors += (probabilities[:, k] - is_event) ** 2
        if k in averaged and not is_event.all():
            ranking = RankedPredictions(is_event, aligned[:, k], design)
            roc_aucs.append(ranking.estimate_roc_auc())
            pr_aucs.append(ranking.estimate_pr_auc())
    averaged_recalls = [recall for k in averaged if (recall := recalls[k])]
    max_brier = 1 if n_classes == 2 else 2
    metrics = {
        "classes": class_names,
        "positive": event,
        "confusion": tuple(map(tuple, confusion.astype(int).reshape(n_classes, -1).tolist())),
        "recalls": tuple(recalls),
        "accuracy": intervals.estimate_proportion(design.compute_mean(is_correct)),
        "balanced_accuracy": intervals.average_independent(averaged_recalls),
        "roc_auc": intervals.average_dependent(roc_aucs),
        "pr_auc": intervals.average_dependent(pr_aucs),
        "brier": intervals.estimate_bounded_mean(design.compute_mean(squared_errors), max_brier),
        "majority_class": class_names[class_totals.argmax()],
        "majority_accuracy": float(class_totals.max() / class_totals.sum()),
    }
    if costs:
        mean_cost = design.compute_mean(np.array(costs)[y, predicted])
        metrics["cost"] = intervals.estimate_bounded_mean(mean_cost, float(np.max(costs)))
    if n_classes > 2:
        is_likeliest = y == probabilities.argmax(axis=1)
        bins = compute_calibration_bins(is_likeliest, probabilities.max(axis=1), rows)
        return metrics | {"calibration": bins}
    metrics |= compute_calibration_metrics(y == event, probabilities[:, event], rows)
    metrics["precision"] = estimate_accuracy(predicted == event)
    metrics["flagged"] = float(np.average(predicted == event, weights=design.weights))
    if ranking:
        metrics["gini"] = intervals.rescale_estimate(roc_aucs[0], 2, -1)
        metrics["ks"] = ranking.estimate_ks()
        metrics["roc"] = ranking.compute_roc_curve()
        if aligned is not probabilities:
            ranking = RankedPredictions(y == event, probabilities[:, event], design)
        metrics["trade_off"] = ranking.compute_operating_points()
    return metrics
