"""Ranking metrics: how well probabilities separate events from non-events."""

import numpy as np

from softrules._utils.arrays import BoolArray, FloatArray
from softrules.metrics import intervals
from softrules.metrics.estimates import Estimate, OperatingPoint
from softrules.metrics.intervals import SampleDesign, SampleMean, estimate_proportion

_THRESHOLDS = (0.01, 0.02, *(step / 20 for step in range(1, 20)))
_ROC_POINT_COUNT = 50
_KOLMOGOROV_95 = 1.358  # the 95th percentile of Kolmogorov's distribution


class RankedPredictions:
    """Events and non-events, at least one of each, sorted once by descending probability."""

    def __init__(self, is_event: BoolArray, probabilities: FloatArray, design: SampleDesign):
        self.is_event, self.design = is_event, design
        negated, self.ranks = np.unique(-probabilities, return_inverse=True)
        self.thresholds = -negated
        # Cumulative fractions of the total weight: 0, and then one per threshold.
        self.true_positives, self.false_positives = (
            np.append(0, np.bincount(self.ranks, design.normalized_weights * mask).cumsum())
            for mask in (is_event, ~is_event)
        )
        self.tpr = self.true_positives / self.true_positives[-1]
        self.fpr = self.false_positives / self.false_positives[-1]

    def estimate_roc_auc(self) -> Estimate:
        """Apply DeLong's method: a row's term is its concordance with the other class."""
        tpr, fpr = ((rates[1:] + rates[:-1]) / 2 for rates in (self.tpr, self.fpr))
        terms = np.where(self.is_event, 1 - fpr[self.ranks], tpr[self.ranks])
        # With half the weight on each class, the area is a mean with twice these terms' deviations.
        class_totals = np.where(self.is_event, self.true_positives[-1], self.false_positives[-1])
        balanced = self.design._replace(weights=self.design.normalized_weights / class_totals)
        area = balanced.compute_mean(terms)
        size = min(mean.effective_size for mean in self._compute_class_means(terms))
        variance = 4 * area.variance / area.effective_size * size
        return intervals.estimate_bounded_mean(SampleMean(area.value, variance, size))

    def estimate_pr_auc(self) -> Estimate:
        """Estimate average precision, with the wider of a binomial and an influence interval."""
        flagged = (self.true_positives + self.false_positives)[1:]
        precisions, recall_steps = self.true_positives[1:] / flagged, np.diff(self.tpr)
        area = min(1.0, float(recall_steps @ precisions))
        # A row is flagged at its own threshold and at every lower one.
        gains, losses = (
            (recall_steps * change / flagged)[::-1].cumsum()[::-1][self.ranks]
            for change in (1 - precisions, precisions)
        )
        direct = (precisions[self.ranks] - area) / self.true_positives[-1]
        influence = self.design.compute_mean(np.where(self.is_event, direct + gains, -losses))
        size = self._compute_class_means(precisions[self.ranks])[0].effective_size
        if influence.variance > 1e-20:
            size = min(size, area * (1 - area) * influence.effective_size / influence.variance)
        size = max(size, 1e-3)
        # Each event counts toward its own precision, which biases a small sample upward.
        low = estimate_proportion(SampleMean(max(0.0, area - 0.25 / size), 0.0, size)).low
        return Estimate(area, low, estimate_proportion(SampleMean(area, 0.0, size)).high)

    def estimate_ks(self) -> Estimate:
        """Estimate the Kolmogorov-Smirnov distance between the two classes' probabilities."""
        gaps = self.tpr - self.fpr
        index = int(np.abs(gaps).argmax())
        tpr, fpr = self._compute_class_means((self.ranks < index).astype(float))
        negated_fpr = intervals.rescale_estimate(estimate_proportion(fpr), -1)
        half_gap = intervals.average_independent([estimate_proportion(tpr), negated_fpr])
        gap = intervals.rescale_estimate(half_gap, 2 if gaps[index] >= 0 else -2)
        # A maximum is biased upward, so the lower bound is simultaneous over all thresholds.
        margin = _KOLMOGOROV_95 * (1 / tpr.effective_size + 1 / fpr.effective_size) ** 0.5
        return Estimate(gap.value, max(0.0, gap.value - margin), min(1.0, gap.high))

    def compute_roc_curve(self) -> tuple[tuple[float, float], ...]:
        """Return (false positive rate, recall) pairs, evenly spaced along the curve."""
        lengths = self.tpr + self.fpr
        indices = np.unique(np.searchsorted(lengths, np.linspace(0, lengths[-1], _ROC_POINT_COUNT)))
        points = np.column_stack([self.fpr[indices], self.tpr[indices]]).round(4)
        return tuple(map(tuple, points.tolist()))

    def compute_operating_points(self) -> tuple[OperatingPoint, ...]:
        return tuple(map(self._compute_operating_point, _THRESHOLDS))

    def _compute_operating_point(self, threshold: float) -> OperatingPoint:
        index, odds = np.count_nonzero(self.thresholds >= threshold), threshold / (1 - threshold)
        tp, fp = float(self.true_positives[index]), float(self.false_positives[index])
        return OperatingPoint(
            threshold,
            recall=float(self.tpr[index]),
            specificity=float(1 - self.fpr[index]),
            precision=tp / (tp + fp) if index else None,
            flagged=min(1.0, round(tp + fp, 12)),
            net_benefit=tp - fp * odds,
            net_benefit_of_all=float(self.true_positives[-1] - self.false_positives[-1] * odds),
        )

    def _compute_class_means(self, terms: FloatArray) -> list[SampleMean]:
        masks = self.is_event, ~self.is_event
        return [self.design.take_rows(mask).compute_mean(terms[mask]) for mask in masks]
