"""The word for a condition's own ramp or trapezoid, chosen so that it is true of its knots."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from softrules.model.naming import build_term_names
from softrules.model.structure import Condition, Variable

Knots = Sequence[tuple[float, float]]

# A ramp with at least this membership at the median peak is worded "not low" or "not high".
_MIN_MEDIAN_MEMBERSHIP = 0.75
# A hump is "medium" unless its core lies within this fraction of either end of the peaks.
_OUTER_FRACTION = 0.35
# By the word whose negation each replaces.
_COMPARATIVES = {"high": "lower", "low": "higher", "late": "earlier", "early": "later"}


def classify_shape(knots: Knots) -> int:
    """Return 0 if `knots` cover low values, 1 for middle values and 2 for high values."""
    return int(1 + knots[-1][1] - knots[0][1])


def choose_shape_name(variable: Variable, condition: Condition, is_named: bool) -> tuple[str, bool]:
    """Return the term name for the `corners` of `condition`, and whether it is negated.

    The names of `variable` are used only if `is_named`, and only where their peaks agree.
    """
    knots, peaks, term = condition.corners, variable.peaks, condition.terms[0]
    side, last = classify_shape(knots), len(peaks) - 1
    words = build_term_names(7, variable.kind)
    low, fairly_low, medium, fairly_high, high = words[1:-1]
    memberships = [interpolate_knots(knots, peak) for peak in peaks]
    is_named = is_named and last > 1
    is_custom = is_named and variable.terms[term] not in words
    median_membership = interpolate_knots(knots, median(peaks))
    if side == 1:
        if is_custom and memberships[term] >= 0.5:
            return variable.terms[term], False
        positions = [(peak, k / max(last, 1)) for k, peak in enumerate(peaks)]
        start, end = (interpolate_knots(positions, knots[k][0]) for k in (1, -2))
        if median_membership >= 0.5 or (end >= _OUTER_FRACTION and start <= 1 - _OUTER_FRACTION):
            return medium, False
        return fairly_low if end < _OUTER_FRACTION else fairly_high, False
    direction = side - 1
    if median_membership >= _MIN_MEDIAN_MEMBERSHIP:
        # Name the innermost term on the other side whose peak the ramp excludes.
        opposite = [k for k in range(last + 1) if (2 * k - last) * direction < 0][::-direction]
        excluded = [k for k in opposite if memberships[k] < _MIN_MEDIAN_MEMBERSHIP]
        if is_named and excluded:
            return variable.terms[excluded[0]], True
        return low if direction > 0 else high, True
    # A ramp beyond the peak of an inner term is a stronger case of that term.
    is_true = memberships[term] > 0 or 0 < term < last
    if is_named and is_true and (2 * term - last) * direction > 0:
        return variable.terms[term], False
    return high if direction > 0 else low, False


def split_notch(condition: Condition) -> list[Condition]:
    """Return the falling and the rising ramp of a `condition` that excludes a band, or else []."""
    knots = condition.corners
    if len(knots) < 3 or not knots[0][1]:
        return []
    return [Condition(condition.variable, (0,), corners=ramp) for ramp in (knots[:2], knots[-2:])]


def choose_notch_word(variable: Variable, ramp: Condition) -> str:
    """Return "low" or "high" for `ramp`, or its comparative if it covers the middle too."""
    word, is_negated = choose_shape_name(variable, ramp, is_named=False)
    return _COMPARATIVES[word] if is_negated else word


def interpolate_knots(knots: Knots, value: float) -> float:
    """Interpolate (x, y) `knots` at `value`, with constant ends. `show` loads no NumPy."""
    for (start, left), (end, right) in pairwise(knots):
        if start < value <= end:
            return left + (right - left) * (value - start) / (end - start)
    return knots[0][1] if value <= knots[0][0] else knots[-1][1]
