"""The temperature, and the bias of two classes, that turn ridge scores into probabilities."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from softrules._utils.arrays import FloatArray

MIN_TEMPERATURE, _MAX_TEMPERATURE = 0.005, 100.0


class HeldOutScores(NamedTuple):
    """Ridge `scores` and ±1 `targets` (rows × classes), of rows that the fit did not see."""

    scores: FloatArray
    targets: FloatArray
    weights: FloatArray
    row_count: float  # of independent observations


def fit_calibration(
    held_out: HeldOutScores,
    *,
    has_bias: bool,
    is_size_selected: bool = False,
    min_temperature: float = MIN_TEMPERATURE,
) -> tuple[float, FloatArray]:
    """Return the T and b that minimise the log loss of softmax(scores / T + b).

    b is 0 unless `has_bias` and there are two classes: with more, it lowers the accuracy.
    """
    scores, row_count = np.ascontiguousarray(held_out.scores.T), held_out.row_count
    labels, weights = (held_out.targets.T + 1) / 2, held_out.weights / held_out.weights.sum()
    # Pseudo-rows with random labels keep the probabilities of a small separable table below 1.
    pseudo_count = 1.0
    if is_size_selected:
        # These scores selected the size, so they are optimistic by about a standard error.
        error_rate = weights @ (scores.argmax(axis=0) != labels.argmax(axis=0))
        standard_error = np.sqrt(row_count * error_rate * max(1 - error_rate, 0))
        pseudo_count += 2 * standard_error / (len(labels) - 1)
    labels += pseudo_count / (row_count + pseudo_count) * ((labels @ weights)[:, None] - labels)
    label_score, priors = (labels * scores).sum(axis=0) @ weights, labels @ weights

    def compute_loss(parameters: FloatArray) -> tuple[float, FloatArray]:
        slope, biases = parameters[0], parameters[1:]
        logits = slope * scores + biases[:, None]
        maxima = logits.max(axis=0)
        odds = np.exp(logits - maxima)
        totals = odds.sum(axis=0)
        loss = (maxima + np.log(totals)) @ weights - slope * label_score - biases @ priors
        slope_gradient = (odds * scores).sum(axis=0) @ (weights / totals) - label_score
        return loss, np.append(slope_gradient, odds @ (weights / totals) - priors)

    bounds = [
        (1 / _MAX_TEMPERATURE, 1 / np.clip(min_temperature, MIN_TEMPERATURE, _MAX_TEMPERATURE))
    ]
    bounds += [(-np.inf, np.inf) if has_bias and len(labels) == 2 else (0, 0)] * len(labels)
    start, options = np.append(1.0, np.zeros(len(labels))), {"ftol": 1e-12, "gtol": 1e-7}
    best = minimize(compute_loss, start, jac=True, bounds=bounds, options=options).x
    return float(1 / best[0]), best[1:]
