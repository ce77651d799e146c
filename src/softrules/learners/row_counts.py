"""The training weight that each number of a rule base rests on, whichever learner fitted it."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from softrules._utils.arrays import FloatArray
from softrules._utils.kernels import kernel
from softrules._utils.partial_sums import PartialSums
from softrules.data.dataset import Batch, Dataset
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Line, Variable


def add_row_counts(rules: RuleBase, dataset: Dataset) -> RuleBase:
    """Return `rules` with the row counts of its lines, rules and intercept on `dataset`."""
    if rules.row_count is not None and rules.layers[0].shift:
        return rules  # The deep TSK learner has summed the firings of every row.
    firing_rules = replace(rules, lines=())
    sums = dataset.sum_batches(partial(_sum_batch, rules.lines, firing_rules), "Counting rows")
    total, firing_sums, *line_sums = sums
    lines = zip(rules.lines, map(round_counts, line_sums), strict=True)
    counts = iter(round_counts(firing_sums))
    return replace(
        rules,
        row_count=round_counts(total)[0],
        lines=tuple(replace(line, row_counts=row_counts) for line, row_counts in lines),
        layers=tuple(
            replace(layer, rules=tuple(replace(x, row_count=next(counts)) for x in layer.rules))
            for layer in rules.layers
        ),
    )


def has_same_row_counts(rules: RuleBase, X: FloatArray, weights: FloatArray) -> bool:
    """Return whether the encoded rows `X` give the counts of `rules`, as its training rows do."""
    sums = _sum_batch(rules.lines, replace(rules, lines=()), Batch(X, weights, weights))
    saved = [rules.row_count], [rule.row_count for rule in rules.rules]
    counts = (*saved, *(line.row_counts for line in rules.lines))
    return rules.row_count is not None and all(map(are_counts_equal, counts, sums))


def are_counts_equal(saved: Sequence[float | None], sums: FloatArray) -> bool:
    """Return whether `sums` equal all the `saved` counts that are known."""
    pairs = zip(saved, sums.tolist(), strict=False)
    return all(count is None or math.isclose(count, x, rel_tol=1e-7) for count, x in pairs)


def round_counts(counts: FloatArray) -> tuple[float, ...]:
    """Round `counts` to 9 significant digits, which removes the effect of summation order."""
    return tuple([float(f"{count:.9g}") for count in counts.tolist()])


def sum_line_weights(
    line: Line, variable: Variable, values: FloatArray, weights: FloatArray
) -> FloatArray:
    """Return the weight at each knot or category of `line`, and then that of missing `values`."""
    values, weights = np.ascontiguousarray(values, float), np.ascontiguousarray(weights, float)
    if variable.kind != "category":
        return _sum_knot_weights(np.array(line.corners, float), values, weights)
    # Bin 0 holds the unseen categories of a refit, which no number rests on.
    bins = np.nan_to_num(values, nan=len(variable.terms)).astype(np.intp) + 1
    return np.bincount(bins, weights, len(variable.terms) + 2)[1:].astype(float)


def _sum_batch(lines: Sequence[Line], rules: RuleBase, batch: Batch) -> PartialSums:
    X, weights, firing_sums = batch.X, batch.weight, np.zeros(len(rules.rules))
    for block in rules.engine.split_rows(X) if rules.rules else ():
        firing_sums += rules.engine.compute_products(X[block]) @ weights[block]
    line_sums = (
        sum_line_weights(line, rules.variables[line.variable], X[:, line.variable], weights)
        for line in lines
    )
    return weights.sum(keepdims=True), firing_sums, *line_sums


@kernel
def _sum_knot_weights(knots: FloatArray, values: FloatArray, weights: FloatArray) -> FloatArray:
    """Split each of `weights` between the two `knots` around its value, as points are."""
    sums = np.zeros(len(knots) + 1)
    for i in range(len(values)):
        value, k = values[i], 0
        for knot in knots:
            k += knot <= value
        if value != value:
            sums[-1] += weights[i]
        elif k == 0 or k == len(knots):
            sums[max(k - 1, 0)] += weights[i]
        else:
            fraction = (value - knots[k - 1]) / (knots[k] - knots[k - 1])
            sums[k - 1] += weights[i] * (1 - fraction)
            sums[k] += weights[i] * fraction
    return sums
