"""The design that refits the points of a rule base, with its knots and groups of categories."""

from itertools import pairwise

import numpy as np

from softrules._utils.arrays import FloatArray
from softrules.data.dataset import Batch
from softrules.learners.search.binning import MIN_BIN_ROWS
from softrules.learners.search.constraints import compute_rule_sign
from softrules.learners.search.design_matrix import LineBasis, ModelDesign
from softrules.learners.search.objective import Objective
from softrules.learners.search.regularization import CoefficientPrior
from softrules.learners.search.settings import SearchSettings
from softrules.learners.search.special_codes import separate_codes
from softrules.model.plan import LookupFactor, PiecewiseFactor
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Line

_RefitBasis = tuple[LineBasis, FloatArray, int]


def build_refit_design(
    rules: RuleBase, objective: Objective, target_unit: float, settings: SearchSettings
) -> ModelDesign:
    """Return the design that refits `rules`, with the same knots and groups of categories."""
    pairs = [
        pair for line in rules.lines for pair in _split_line(rules, line, objective.batch, settings)
    ]
    bases, points = [basis for basis, *_ in pairs], [row for _, row, _ in pairs]
    unit = target_unit if objective.loss.link.has_target_units else 1.0
    intercept = objective.fit_intercept()[:, 0].astype(float) * unit
    intercept -= sum(np.multiply(rule.points, rule.coverage) for rule in rules.rules)
    initial = np.array([intercept, *points, *(rule.points for rule in rules.rules)]).T / unit

    rule_signs = [
        compute_rule_sign(rules.variables, rule, settings.directions) for rule in rules.rules
    ]
    signs = np.array([0, *(sign for *_, sign in pairs), *rule_signs], np.int64)
    initial = np.ascontiguousarray(np.where((initial * signs < 0) | (signs == 2), 0.0, initial))
    ones = np.ones(len(signs))
    variances = ones * (np.sum(initial[:, 1:] ** 2) + 1) / (np.count_nonzero(initial) + 1)
    prior = CoefficientPrior(variances, variances, np.arange(len(signs)), ones, signs)
    spikes = {(line.variable, value) for line in rules.lines for value in line.codes}
    return ModelDesign(rules, bases, initial, prior, spikes, set())


def _split_line(
    rules: RuleBase, line: Line, batch: Batch, settings: SearchSettings
) -> list[_RefitBasis]:
    """Return the centred bases of `line`, each with its current points and required sign."""
    j, x = line.variable, batch.X[:, line.variable]
    is_present, missing_points = ~np.isnan(x), np.array(line.missing or np.zeros(len(rules.base)))
    pairs: list[_RefitBasis] = []
    if rules.variables[j].kind == "category":
        size, listed = len(rules.variables[j].terms), np.array(line.corners, np.intp)
        indices = np.where(x >= 0, x, size + is_present).astype(np.intp)
        weights = np.bincount(indices, batch.weight, size + 2)[:-1]
        points = np.zeros((size + 1, len(rules.base)))
        points[listed], points[-1] = line.points, missing_points
        is_fitted = points.any(axis=1) | (weights >= MIN_BIN_ROWS)
        is_fitted[listed], is_fitted[-1] = True, bool(line.missing)
        for row in np.unique(points[is_fitted], axis=0):
            in_group = is_fitted & (points == row).all(axis=1)
            mean = weights[in_group].sum() / (weights[is_fitted].sum() + 1e-30)
            *values, missing = (in_group - mean * is_fitted).tolist()
            pairs.append((LookupFactor(j, tuple(range(size)), tuple(values), 0.0, missing), row, 0))
        return pairs

    by_knot = dict(zip(line.corners, np.array(line.points), strict=True))
    direction = settings.directions[j]
    # A released format lists a spike at 0 among the codes of a monotone line, which binds it.
    codes = [code for code in line.codes if code or not direction or j in settings.special_codes]
    spans = list(pairwise(knot for knot in line.corners if knot not in codes))
    ramps = [PiecewiseFactor(j, ends, (0.0, 1.0), 0.0) for ends in spans]
    ramps, indicators = separate_codes(j, ramps, codes, line.corners if codes else (), batch)
    for ramp, (start, end) in zip(ramps, spans, strict=True):
        rise = by_knot[end] - by_knot[start]
        pairs.append((ramp, rise, direction if rise.any() else 2))  # A level stretch stays level.
    pairs += [(basis, by_knot[code], 0) for basis, code in zip(indicators, codes, strict=True)]
    if line.missing or not pairs:
        mean = float(np.average(~is_present, weights=batch.weight))
        pairs.append((PiecewiseFactor(j, line.corners[:1], (-mean,), 1 - mean), missing_points, 0))
    return pairs
