"""Conversion of a final fit to lines and rules, with rounded points in the target's units."""

import math
from typing import Any

import numpy as np
from msgspec.structs import replace

from softrules._utils.arrays import FloatArray
from softrules.learners.search.design_matrix import tabulate_bases
from softrules.learners.search.final_fit import FinalFit
from softrules.learners.search.sampling import BatchScaler
from softrules.model.plan import LookupFactor
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Layer, Line, Rule

_STEPS_PER_NOISE = 80  # points in the target's units are rounded to at most noise / this
_MAX_LISTED_TIES = 8  # a larger group of categories with equal points can be the baseline


class RuleBaseBuilder:
    """Builds the rule base of `fit`. `spreads` has each entry's standard deviation over rows."""

    def __init__(self, fit: FinalFit, scaler: BatchScaler) -> None:
        self._fit, self._entries = fit, fit.design.group_by_entry()
        link = fit.design.rules.task.link
        self._unit, shift = link.unscale_scores(scaler.unit, scaler.center)
        self._decimals, self._min_points = link.point_decimals, link.min_category_points
        if link.has_target_units:
            noise = scaler.unit * max(math.sqrt(fit.noise), 0.01)
            self._min_points *= noise
            self._decimals = -math.floor(math.log10(noise / _STEPS_PER_NOISE))
        self._points = fit.coefficients * self._unit
        self._base = self._points[:, 0] + shift + scaler.loading * self._unit
        covariance = fit.moments - np.outer(fit.moments[0], fit.moments[0])
        products = covariance * (fit.coefficients.T @ fit.coefficients)
        self.spreads = np.sqrt([max(products[k][:, k].sum(), 0.0) for k in self._entries])

    def build_rule_base(self) -> RuleBase:
        """Return the fitted rule base, in which every line has the id 0."""
        rules = self._fit.design.rules
        n_lines, spreads = len(self._entries) - len(rules.rules), self.spreads * self._unit
        lines = tuple(map(self._build_line, self._entries[:n_lines], spreads.tolist()))
        layer = Layer(tuple(map(self._build_rule, rules.rules, self._entries[n_lines:])))
        return replace(rules, base=self._round_points(self._base), lines=lines, layers=(layer,))

    def estimate_drop_losses(self) -> FloatArray:
        """Estimate the loss increase from dropping each entry and refitting the others."""
        coefficients, covariance = self._fit.coefficients, self._fit.covariance
        blocks = ((coefficients[:, k, None], covariance[:, k][:, :, k]) for k in self._entries)
        return np.array([0.5 * (x * np.linalg.solve(block, x)).sum() for x, block in blocks])

    def _round_points(self, points: FloatArray, extra_decimals: int = 0) -> Any:
        digits = self._decimals + extra_decimals
        if points.ndim > 1:
            return tuple([tuple([round(x, digits) + 0.0 for x in row]) for row in points.tolist()])
        return tuple([round(x, digits) + 0.0 for x in points.tolist()])

    def _build_rule(self, rule: Rule, members: list[int]) -> Rule:
        [k] = members
        points = self._round_points(self._points[:, k])
        errors = self._round_points(self._unit * np.sqrt(np.abs(self._fit.covariance[:, k, k])), 1)
        coverage = round(min(float(self._fit.moments[0, k]), 1.0), 6)
        return replace(rule, points=points, errors=errors, coverage=coverage)

    def _build_line(self, members: list[int], spread: float) -> Line:
        fit, design = self._fit, self._fit.design
        bases, coefficients = [design.line_bases[k - 1] for k in members], self._points[:, members]
        j, (knots, matrix) = bases[0].variable, tabulate_bases(bases)
        variances = (matrix @ fit.covariance[:, members][:, :, members] * matrix).sum(axis=2)
        values, errors = matrix @ coefficients.T, self._unit * np.sqrt(np.abs(variances.T))
        mean, indices = coefficients @ fit.moments[0, members], list(range(len(knots)))
        if isinstance(bases[0], LookupFactor):
            baseline = _find_baseline(values[:-1])
            values, mean = (values - baseline) * (values != 0), mean - baseline
            self._base = self._base + baseline
            values[np.abs(values) < self._min_points] = 0
            indices = np.flatnonzero(values[:-1].any(axis=1)).tolist() or [0]
        elif j in design.prunable_columns:
            indices = _prune_knots(knots, values, np.full(values.shape, 0.6 * self._min_points))
        *points, missing = self._round_points(values[[*indices, -1]])
        *errors, missing_errors = self._round_points(errors[[*indices, -1]], 1)
        line = Line(0, j, tuple(knots[indices].tolist()), tuple(points), errors=tuple(errors))
        if any(missing):
            line = replace(line, missing=missing, missing_errors=missing_errors)
        codes = tuple(knot for knot in line.corners if (j, knot) in design.spikes)
        mean = self._round_points(mean, 1)
        twins = tuple(sorted(twin for twin, column in design.twins.items() if column == j))
        line = replace(line, adjusted=j in fit.adjusted_columns, twins=twins)
        return replace(line, mean=mean, spread=float(f"{spread:.4g}"), codes=codes)


def _prune_knots(knots: FloatArray, values: FloatArray, tolerances: FloatArray) -> list[int]:
    """Return the knot indices to keep, so that no dropped knot moves by over its tolerance."""
    indices, inherited = np.arange(len(knots)), np.zeros(len(knots))
    while len(indices) > 2:
        x, y = knots[indices], values[indices]
        fractions = (x[1:-1] - x[:-2]) / (x[2:] - x[:-2])
        interpolated = np.vstack([y[1], y[:-2] + fractions[:, None] * (y[2:] - y[:-2]), y[-2]])
        errors = (np.abs(interpolated - y) / tolerances[indices]).max(axis=1) + inherited[indices]
        if errors[k := int(errors.argmin())] > 1:
            break
        inherited[indices[max(k - 1, 0) : k + 2]] = errors[k]  # The neighbours inherit it.
        indices = np.delete(indices, k)
    return indices.tolist()


def _find_baseline(values: FloatArray) -> FloatArray:
    """Return the mode of `values` if it is frequent and small enough to omit, or else zeros."""
    if len(values) > _MAX_LISTED_TIES:
        unique, counts = np.unique(values, axis=0, return_counts=True)
        mode = unique[counts.argmax()]
        if counts.max() > _MAX_LISTED_TIES and np.abs(mode).max() < 0.5 * np.abs(values).max():
            return mode
    return np.zeros(values.shape[1])
