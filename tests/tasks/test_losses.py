"""Each loss against scikit-learn's value, and against numerical derivatives of its own."""

import warnings
from dataclasses import dataclass
from typing import get_args

import numpy as np
import pytest
from msgspec.structs import replace
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss, mean_poisson_deviance, mean_squared_error

from softrules import load
from softrules.model.labels import get_target
from softrules.model.serialization import write_model
from softrules.tasks.losses.base import Derivatives
from softrules.tasks.losses.log_loss import BinaryLogLoss, MultinomialLogLoss
from softrules.tasks.losses.regression import REGRESSION_LOSSES, PoissonLoss, SquaredError
from softrules.tasks.regression.task import LossName
from tests.models import make_claims_model, make_loan_rows

RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.uniform(0.5, 2, 12)
# A loss, some targets, a peer's mean loss, and the factor from that to ours.
CASES = [
    (BinaryLogLoss(1), np.arange(12) % 2, log_loss, 1),
    (BinaryLogLoss(0), np.arange(12) % 2, log_loss, 1),
    (MultinomialLogLoss(3), np.arange(12) % 3, log_loss, 1),
    (SquaredError(), RANDOM.normal(size=12), mean_squared_error, 0.5),
    (PoissonLoss(), RANDOM.poisson(1.5, 12).astype(float), mean_poisson_deviance, 0.5),
]


@pytest.mark.parametrize(("loss", "targets", "peer", "factor"), CASES)
def test_value_derivatives_and_intercept(loss, targets, peer, factor):
    scores = np.random.default_rng(1).normal(size=(loss.n_scores, len(targets)))
    value, gradient, hessian = loss.compute_derivatives(scores, targets, WEIGHTS)
    outputs = loss.link.apply_inverse(scores.T)
    expected = factor * peer(targets, outputs, sample_weight=WEIGHTS) * WEIGHTS.sum()
    assert value == pytest.approx(expected)

    for index in np.ndindex(scores.shape):
        step = np.zeros(scores.shape)
        step[index] = 1e-4
        above, below = (
            loss.compute_derivatives(scores + n, targets, WEIGHTS)[0] for n in (step, -step)
        )
        assert gradient[index] == pytest.approx((above - below) / 2e-4, abs=1e-6)
        assert hessian[index] == pytest.approx((above - 2 * value + below) / 1e-8, abs=1e-4)

    intercept = loss.fit_intercept(targets, WEIGHTS)[:, None] * np.ones(len(targets))
    assert_allclose(
        loss.compute_derivatives(intercept, targets, WEIGHTS).gradient.sum(axis=1), 0, atol=0.01
    )


@dataclass(frozen=True)
class PowerVarianceLoss(PoissonLoss):
    """A second loss under the log link, with a parameter: variance = mean ** `power`."""

    power: float = 1.5
    name = "power_variance"

    def compute_derivatives(self, scores, y, weight):
        a, b = (np.exp((k - self.power) * scores.clip(-30, 30)) for k in (1, 2))
        losses = b / (2 - self.power) - y * a / (1 - self.power)
        hessian = (2 - self.power) * b - (1 - self.power) * y * a
        return Derivatives(float((losses * weight).sum()), (b - y * a) * weight, hessian * weight)


def test_second_log_link_loss_is_restored_with_its_parameters(monkeypatch, tmp_path):
    monkeypatch.setitem(REGRESSION_LOSSES, PowerVarianceLoss.name, PowerVarianceLoss)
    loss, model = PowerVarianceLoss(1.25), make_claims_model()
    write_model(replace(model, rules=replace(model.rules, loss=loss.to_spec())), tmp_path / "m")
    estimator = load(tmp_path / "m")
    assert get_target(estimator.model_).loss == loss

    # The recalibrated intercept solves this loss's score equation, and not Poisson's.
    X = make_loan_rows(500).dropna()
    y = np.random.default_rng(0).gamma(2.0, 1.0, len(X))
    with warnings.catch_warnings(action="ignore"):
        means = estimator.recalibrate(X, y, slope=False).predict(X)
    assert (y * means**-0.25).sum() / (means**0.75).sum() == pytest.approx(1, abs=0.006)
    assert y.sum() / means.sum() != pytest.approx(1, abs=0.05)


def test_command_and_estimator_offer_every_regression_loss():
    assert set(get_args(LossName)) == set(REGRESSION_LOSSES)
