"""RIPPER as FURIA runs it: crisp rules for one class against all others."""

from math import floor, log, log2

import numpy as np

from softrules._utils.arrays import BoolArray, FloatArray, IntArray
from softrules._utils.kernels import kernel
from softrules.baselines.rank_encoding import Histogram, RankedTable, fill_histogram

# A condition is (feature, lowest level, highest level). A missing value is below every level.
CrispRule = tuple[tuple[int, int, int], ...]

_MAX_SURPLUS_BITS = 64  # No rule is added this far above the minimum description length so far.


class Ripper:
    """A rule set under construction. `cover_counts` holds how many rules cover each row."""

    def __init__(
        self, table: RankedTable, is_positive: BoolArray, weights: FloatArray, min_rows: float
    ) -> None:
        self.table, self.weights, self.min_rows = table, weights, min_rows
        self.y = is_positive.astype(np.int64)
        self.positive_weights = weights * is_positive
        self.totals = float(weights.sum()), float(self.positive_weights.sum())
        self.n_conditions = int(np.where(table.is_category, 1, 2) @ table.level_counts)
        self.histogram = Histogram.from_table(table, 2)
        self.rules: list[CrispRule] = []
        self.cover_counts = np.zeros(len(weights), np.int32)

    def learn_rules(self, optimisations: int) -> list[CrispRule]:
        self._add_rules()
        for iteration in range(optimisations):
            self._optimize_rules(iteration % 3)
            self._add_rules()
            self._drop_redundant_rules()
        return self.rules

    def _add_rules(self) -> None:
        """Add unpruned rules for the positive rows that no rule covers."""
        surplus = 0.0
        while True:
            is_covered = self.cover_counts > 0
            rule = self._grow_rule((), self.weights * ~is_covered)
            mask = self._match_rows(rule)
            covered, hits = self._sum_weights(mask & ~is_covered)
            surplus += self._count_bits(rule, mask | is_covered)
            surplus = max(0.0, surplus - self._count_bits((), is_covered))
            if not rule or surplus > _MAX_SURPLUS_BITS or hits <= covered / 2:
                return
            self.rules.append(rule)
            self.cover_counts += mask

    def _optimize_rules(self, fold: int) -> None:
        """Compare each rule with a revision and a replacement, both pruned on `fold`."""
        is_remaining = np.ones(len(self.weights), bool)
        for index, rule in enumerate(self.rules):
            mask = self._match_rows(rule)
            if not (mask & is_remaining).any():
                continue
            self.cover_counts -= mask
            is_covered = self.cover_counts > 0
            weights = self.weights * is_remaining
            holdout = compute_holdout_weights(self.y, weights, fold)
            grow_weights, prune_weights = weights - holdout, holdout * ~is_covered
            revision = self._prune_rule(self._grow_rule(rule, grow_weights * mask), prune_weights)
            replacement = self._prune_rule(self._grow_rule((), grow_weights), prune_weights)
            masks = {rule: mask} | {r: self._match_rows(r) for r in (revision, replacement) if r}
            bits = {r: self._count_bits(r, masks[r] | is_covered) for r in masks}
            self.rules[index] = best = min(bits, key=bits.__getitem__)
            self.cover_counts += masks[best]
            is_remaining &= ~masks[best]

    def _drop_redundant_rules(self) -> None:
        for index, rule in reversed(list(enumerate(self.rules))):
            counts = self.cover_counts - self._match_rows(rule)
            if self._count_bits((), counts > 0) <= self._count_bits(rule, self.cover_counts > 0):
                del self.rules[index]
                self.cover_counts = counts

    def _grow_rule(self, prefix: CrispRule, weights: FloatArray) -> CrispRule:
        rows = np.flatnonzero(weights > 1e-9)
        y, weights = self.y[rows], weights[rows]
        return *prefix, *grow_rule(self.table, rows, y, weights, self.min_rows, self.histogram)

    def _prune_rule(self, rule: CrispRule, weights: FloatArray) -> CrispRule:
        """Return the shortest prefix of `rule` with the highest accuracy under `weights`."""
        rows = np.flatnonzero(weights > 1e-9)
        if not (rule and len(rows)):
            return rule
        margins = []
        for feature, low, high in rule:
            codes = self.table.codes[feature][rows]
            rows = rows[(codes >= low) & (codes <= high)]
            margins.append(weights[rows] @ (2.0 * self.y[rows] - 1))
        return rule[: int(np.argmax(margins)) + 1]

    def _match_rows(self, rule: CrispRule) -> BoolArray:
        mask = np.ones(len(self.weights), bool)
        for feature, low, high in rule:
            mask &= self.table.codes[feature] >= low
            mask &= self.table.codes[feature] <= high
        return mask

    def _sum_weights(self, mask: BoolArray) -> tuple[float, float]:
        """Return the weight of the rows in `mask`, and of the positive ones among them."""
        indicator = mask.astype(float)
        return float(self.weights @ indicator), float(self.positive_weights @ indicator)

    def _count_bits(self, rule: CrispRule, is_covered: BoolArray) -> float:
        """Return the description length of `rule`, and of the errors of predicting `is_covered`."""
        error_bits = count_error_bits(*self._sum_weights(is_covered), *self.totals)
        return count_rule_bits(len(rule), self.n_conditions) + error_bits


def count_rule_bits(length: int, n_conditions: int) -> float:
    """Return the description length of `length` of the `n_conditions`, halved for redundancy."""
    if length == 0:
        return 0.0
    length_bits = log2(length) + (2 * log2(log2(length)) if length > 1 else 0)
    return 0.5 * (length_bits + _count_subset_bits(n_conditions, length, length / n_conditions))


def count_error_bits(covered: float, hits: float, total: float, positives: float) -> float:
    """Return the description length of the errors of a rule set with `hits` true positives."""
    uncovered, prior = total - covered, positives / total
    false_alarms, misses = covered - hits, positives - hits
    errors = false_alarms + misses
    if covered > uncovered:
        alarm_rate, miss_rate = prior * errors / covered, misses / max(uncovered, 1e-12)
    else:
        alarm_rate, miss_rate = false_alarms / max(covered, 1e-12), (1 - prior) * errors / uncovered
    alarm_bits = _count_subset_bits(covered, false_alarms, alarm_rate)
    return log2(total + 1) + alarm_bits + _count_subset_bits(uncovered, misses, miss_rate)


def _count_subset_bits(size: float, subset_size: float, probability: float) -> float:
    """Return the bits that identify `subset_size` of `size` items, each with `probability`."""
    probability = min(max(probability, 1e-12), 1 - 1e-12)
    return -subset_size * log2(probability) - (size - subset_size) * log2(1 - probability)


@kernel
def _compute_gain(hits: float, covered: float, precision: float, best_gain: float) -> float:
    """Return FOIL's gain in nats, or 0 if an upper bound on it does not exceed `best_gain`."""
    # The bound log x ≤ x - 1 avoids a division and a logarithm for most candidates.
    if hits * (hits + 1) <= (best_gain + hits) * precision * (covered + 1):
        return 0.0
    return hits * log((hits + 1) / ((covered + 1) * precision))


@kernel
def grow_rule(
    table: RankedTable,
    rows: IntArray,
    y: IntArray,
    weights: FloatArray,
    min_rows: float,
    histogram: Histogram,
) -> list[tuple[int, int, int]]:
    """Add the best condition until `rows` are pure, or none gains and keeps `min_rows` positives.

    `y` (1 for a positive row, else 0) and `weights` are aligned with `rows`. All are overwritten.
    """
    rule = [(0, 0, 0)][:0]  # Numba infers the type of the empty list from the literal.
    sums = histogram.sums
    while True:
        positives, covered = 0.0, 0.0
        for i in range(len(rows)):
            positives += weights[i] * y[i]
            covered += weights[i]
        if positives <= 0 or covered - positives < 1e-9:
            return rule
        precision = (positives + 1) / (covered + 1)
        best, best_gain, best_hits = (0, 0, 0), 1e-9, 0.0
        for feature in range(len(table.level_counts)):
            n_levels, is_category = table.level_counts[feature], table.is_category[feature]
            count = fill_histogram(table.codes[feature], n_levels, rows, y, weights, histogram)
            # Scan ascending for "at most" and single categories, then descending for "at least".
            for is_descending in range(0 if count == 0 else 1 if is_category else 2):
                hits, false_alarms = 0.0, 0.0
                for step in range(count):
                    i = count - 1 - step if is_descending else step
                    hits = sums[i, 1] + (0.0 if is_category else hits)
                    false_alarms = sums[i, 0] + (0.0 if is_category else false_alarms)
                    gain = _compute_gain(hits, hits + false_alarms, precision, best_gain)
                    if gain > best_gain:
                        low = histogram.levels[i] if is_descending or is_category else 0
                        high = n_levels if is_descending else histogram.levels[i]
                        best, best_gain, best_hits = (feature, low, high), gain + 1e-9, hits
        if best_hits < min_rows - 1e-9:
            return rule
        rule.append(best)
        codes, end = table.codes[best[0]], 0
        for i in range(len(rows)):
            row = rows[i]
            rows[end], y[end], weights[end] = row, y[i], weights[i]
            end += best[1] <= codes[row] <= best[2]
        rows, y, weights = rows[:end], y[:end], weights[:end]


@kernel
def compute_holdout_weights(y: IntArray, weights: FloatArray, fold: int) -> FloatArray:
    """Return each row's weight in the pruning `fold`: every third unit of each class's weight."""
    holdout = np.zeros(len(weights))
    phases = np.full(2, float(fold))  # each class's cumulative weight, modulo 3
    for i in range(len(weights)):
        if weights[i] > 0:
            start = phases[y[i]]
            end = start + weights[i]
            cycles = floor(end / 3)
            phases[y[i]] = end = end - 3 * cycles
            holdout[i] = min(weights[i], cycles + max(end - 2, 0.0) - max(start - 2, 0.0))
    return holdout
