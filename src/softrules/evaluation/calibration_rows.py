"""The choice of the errors on which a cross-validated model's prediction intervals are fitted."""

import numpy as np

from softrules.data.in_memory import InMemoryDataset
from softrules.metrics.estimates import ConformalMargins
from softrules.metrics.predictions import LabeledPredictions
from softrules.model import Model
from softrules.model.labels import get_target
from softrules.model.margins import estimate_optimism
from softrules.model.redaction import remap_categories

_MAX_OPTIMISM = 1.1  # held-out errors over training errors, up to which the latter are used


def fit_validation_margins(
    model: Model, held_out: LabeledPredictions, training: InMemoryDataset
) -> ConformalMargins | None:
    """Return margins from the `held_out` errors or, if as large, from `model`'s on `training`.

    A fold's model has other rules than the final one, and so errs most on other rows. Where the
    final model barely overfits, its own errors are used, scaled up to the held-out level.
    """
    if held_out.features is None:
        return None
    target, columns, batch = get_target(model), training.schema.columns, training.batch
    optimism = estimate_optimism(model.rules, training.row_count)
    if optimism <= _MAX_OPTIMISM and held_out.times is None:
        compute_outputs = remap_categories(model.rules, columns).engine.compute_outputs
        predictions = held_out.predicted, compute_outputs(held_out.features)[:, 0]
        errors, fitted_errors = np.abs(held_out.targets - predictions) @ held_out.weights
        if 0 < errors <= _MAX_OPTIMISM * fitted_errors:
            outputs = compute_outputs(batch.X)
            rows = LabeledPredictions(
                batch.y, outputs, outputs[:, 0], batch.weight, features=batch.X
            )
            return target.compute_margins(rows, columns, max(optimism, errors / fitted_errors))
    return target.compute_margins(held_out, columns)
