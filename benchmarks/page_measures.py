"""Measures of whether a reviewer can accept a model's lines, given its training rows."""

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

SIGNIFICANCE_LEVEL = 0.05


def iter_numeric_lines(rules, X):
    """Yield each numeric line's column of `X`, knots and points, without its special codes."""
    for line in rules.lines:
        variable = rules.variables[line.variable]
        if variable.kind == "number":
            is_regular = ~np.isin(line.corners, line.codes)
            x = pd.to_numeric(X[variable.name], errors="coerce").to_numpy(float)
            yield x, np.array(line.corners), np.array(line.points), is_regular


def count_opposing_lines(rules, X, y):
    """Count the lines whose points oppose their column's significant rank correlation with `y`.

    `y` is numeric, and rises with the score.
    """
    count = 0
    for x, knots, points, _ in iter_numeric_lines(rules, X):
        is_present = ~np.isnan(x)
        contributions = np.interp(x[is_present], knots, points[:, 0])
        correlation, p_value = spearmanr(x[is_present], y[is_present])
        if p_value < SIGNIFICANCE_LEVEL and np.ptp(contributions):
            count += correlation * spearmanr(x[is_present], contributions)[0] < 0
    return count


def count_zigzag_lines(rules, X):
    """Count the lines that change direction more than once, in any score."""
    count = 0
    for _, _, points, is_regular in iter_numeric_lines(rules, X):
        signs = (np.sign(steps[steps != 0]) for steps in np.diff(points[is_regular], axis=0).T)
        count += any(np.count_nonzero(np.diff(directions)) > 1 for directions in signs)
    return count


def count_outside_knots(rules, X):
    """Count the knots of lines and rules that lie outside their column's range in `X`."""
    knots = [(line.variable, knot) for line in rules.lines for knot in line.corners]
    conditions = (condition for rule in rules.rules for condition in rule.conditions)
    knots += [(c.variable, knot) for c in conditions for knot, _ in c.corners]
    count = 0
    for j, knot in knots:
        if rules.variables[j].kind == "number":
            x = pd.to_numeric(X[rules.variables[j].name], errors="coerce")
            count += not x.min() <= knot <= x.max()
    return count


def delete_at_random(X, fraction, seed):
    """Return `X` with `fraction` of the values of each complete column missing at random."""
    is_deleted = np.random.default_rng(seed).random(X.shape) < fraction
    return X.mask(is_deleted & X.notna().all().to_numpy())


def get_max_missing_points(rules, columns):
    """Return the greatest absolute points that a line of `columns` gives to a missing value."""
    lines = (line for line in rules.lines if rules.variables[line.variable].name in columns)
    return max((abs(points) for line in lines for points in line.missing), default=0.0)
