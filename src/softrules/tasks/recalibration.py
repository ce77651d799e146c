"""Regress the targets on a model's scores under its loss, to measure or correct calibration."""

import numpy as np

from softrules._utils.arrays import FloatArray
from softrules._utils.errors import InputError
from softrules.metrics.calibration import MIN_CALIBRATION_ROWS, has_variation
from softrules.metrics.estimates import Estimate
from softrules.metrics.intervals import Z_95, compute_t_quantile
from softrules.metrics.predictions import LabeledPredictions
from softrules.tasks.losses.base import Loss
from softrules.tasks.target import Target

_MAX_NEWTON_STEPS = 30
_MAX_SCORE_STEP = 20  # per Newton step, for scores on a logarithmic scale


def estimate_calibration_slope(loss: Loss, rows: LabeledPredictions) -> Estimate | None:
    """Estimate the coefficient of the single score, which is 1 for a calibrated model."""
    [score] = loss.link.recover_scores(rows.outputs)
    if not has_variation(score) or len(score) < MIN_CALIBRATION_ROWS:
        return None
    design = np.array([np.ones(len(score)), score - score.mean()])
    return _estimate_last_coefficient(loss, rows, score, design, 1.0)


def estimate_calibration_intercept(loss: Loss, rows: LabeledPredictions) -> Estimate | None:
    """Estimate the intercept at a slope of 1, which is 0 for a calibrated model."""
    [score] = loss.link.recover_scores(rows.outputs)
    return _estimate_last_coefficient(loss, rows, score, np.ones((1, len(score))), 0.0)


def fit_recalibration(
    target: Target, rows: LabeledPredictions, fit_slope: bool = True
) -> tuple[tuple[float, ...], float]:
    """Return the (intercepts, slope) for which intercept + slope × score fits `rows` best."""
    target.check_refit_targets(rows.targets, "recalibrating")
    scores = target.loss.link.recover_scores(rows.outputs)
    fit_slope = fit_slope and has_variation(scores)
    means = scores.mean(axis=1)
    centered = (scores - means[:, None]) * fit_slope
    if len(scores) > 1:
        updates = _fit_multiple_scores(target.loss, rows, scores, centered)
    else:
        design = np.vstack([np.ones_like(centered), centered][: 1 + fit_slope])
        updates = _fit_newton(target.calibration_loss, rows, scores[0], design)
    if updates is None:
        raise InputError(
            "these rows are too few, or too cleanly separated, to recalibrate on: "
            "give more rows, or fit the intercept alone with `slope=False`"
        )
    slope_update = float(updates[-1]) if fit_slope else 0.0
    if slope_update <= -1:
        raise InputError(
            f"the calibration slope on these rows is {1 + slope_update:.2g}: the scores run the "
            "wrong way, which recalibrating cannot correct"
        )
    return tuple((updates[: len(scores)] - slope_update * means).tolist()), 1 + slope_update


def _fit_newton(
    loss: Loss, rows: LabeledPredictions, offset: FloatArray, design: FloatArray
) -> FloatArray | None:
    """Return the coefficients of `design` (features × rows), or None if they diverge."""
    y, weights = rows.targets, rows.design.normalized_weights
    coefficients = np.zeros(len(design))
    score_unit = float(np.abs(y).max()) if loss.link.has_target_units else 1.0
    current = loss.compute_derivatives(offset[None], y, weights)
    for _ in range(_MAX_NEWTON_STEPS):
        try:
            step = np.linalg.solve(
                design * current.hessian @ design.T, design @ current.gradient[0]
            )
        except np.linalg.LinAlgError:
            return None
        score_step = float(np.abs(step @ design).max())
        if score_step <= 1e-7 * score_unit:
            return coefficients - step
        if not loss.link.has_target_units:
            step *= min(1.0, _MAX_SCORE_STEP / score_step)
        previous_value = current.value
        for _ in range(_MAX_NEWTON_STEPS):
            scores = offset + (coefficients - step) @ design
            current = loss.compute_derivatives(scores[None], y, weights)
            if current.value <= previous_value * (1 + 1e-9):
                break
            step /= 2
        coefficients -= step
    return None


def _estimate_last_coefficient(
    loss: Loss, rows: LabeledPredictions, score: FloatArray, design: FloatArray, baseline: float
) -> Estimate | None:
    """Return `baseline` plus the last coefficient of `design`, with a sandwich interval."""
    if (coefficients := _fit_newton(loss, rows, score, design)) is None:
        return None
    weights, fitted = rows.design.normalized_weights, score + coefficients @ design
    _, [gradient], [hessian] = loss.compute_derivatives(fitted[None], rows.targets, weights)
    directions = np.linalg.solve(design * hessian @ design.T, design)
    influences, quantile = directions[-1] * gradient, Z_95
    # The variance if the fitted probabilities are true.
    min_variance = float((directions[-1] ** 2 * hessian) @ weights)
    if loss.has_dispersion:
        leverages = (directions * design).sum(axis=0) * hessian
        influences, min_variance = influences / (1 - leverages).clip(0.01), 0.0
        # Satterthwaite's degrees of freedom: a few rows may carry most of the variance.
        squares = (influences / (np.abs(influences).max() or 1.0)) ** 2
        degrees_of_freedom = 2 * squares.sum() ** 2 / (squares @ squares or 1)
        quantile = compute_t_quantile(min(len(score) - 1, degrees_of_freedom))
    variance = max(min_variance, float(influences @ influences))
    variance *= rows.design.compute_design_effect(influences)
    value, margin = baseline + float(coefficients[-1]), quantile * variance**0.5
    return Estimate(value, value - margin, value + margin)


def _fit_multiple_scores(
    loss: Loss, rows: LabeledPredictions, scores: FloatArray, centered: FloatArray
) -> FloatArray | None:
    """Return a shift for each of the `scores`, followed by the coefficient of `centered`."""
    from scipy.optimize import minimize

    y, weights = rows.targets, rows.design.normalized_weights
    # Scaled by their curvatures, common and rare classes converge at the same rate.
    hessian = loss.compute_derivatives(scores, y, weights).hessian
    units = (np.append(hessian.sum(axis=1), (hessian * centered**2).sum()) + 1e-4) ** -0.5

    def compute_objective(scaled_updates: FloatArray) -> tuple[float, FloatArray]:
        updates = scaled_updates * units
        new_scores = scores + updates[:-1, None] + updates[-1] * centered
        value, gradient, _ = loss.compute_derivatives(new_scores, y, weights)
        return value, np.append(gradient.sum(axis=1), (gradient * centered).sum()) * units

    options = {"ftol": 1e-14, "gtol": 1e-9}
    best = minimize(compute_objective, 0 * units, jac=True, method="L-BFGS-B", options=options)
    shifts = (best.x * units)[:-1]  # A shift that all classes share changes no probability.
    return np.append(shifts - shifts.mean(), best.x[-1] * units[-1]) if best.fun > 1e-6 else None
