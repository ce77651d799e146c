"""The search alternates with `Loss.refit_parameters`, and saves the final loss."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

from softrules.learners.search import training
from softrules.tasks.links import LogLink
from softrules.tasks.losses.base import Derivatives, Loss, sum_losses
from tests.learners.search.tables import make_regression_dataset, make_settings


@dataclass(frozen=True)
class NegativeBinomialLoss(Loss):
    """Counts with the variance mean + `alpha` × mean²."""

    alpha: float = 0.01

    name = "negative_binomial"
    link = LogLink()
    has_fitted_parameters = True

    def fit_intercept(self, y, weight):
        return np.log([np.average(y, weights=weight)])

    def compute_derivatives(self, scores, y, weight):
        y, means = y.astype(scores.dtype), np.exp(scores)
        ratios = 1 + self.alpha * means
        losses = (y + 1 / self.alpha) * np.log(ratios / (1 + self.alpha * y))
        losses += y * (np.log(np.maximum(y, 1)) - scores)
        gradient = (means - y) / ratios * weight
        return Derivatives(sum_losses(losses, weight), gradient, means / ratios * weight)

    def refit_parameters(self, scores, y, weight):
        means = np.exp(scores[0])
        excess_variances = ((y - means) ** 2 - means) / means**2
        return replace(self, alpha=float(np.average(excess_variances, weights=weight)))


@pytest.fixture
def dataset():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(0, 1, 6000), "noise": rng.normal(size=6000)})
    y = rng.poisson(np.exp(1 + 2 * X.x) * rng.gamma(2, 0.5, len(X)))  # alpha is 0.5.
    return make_regression_dataset(X, y, "poisson")


@pytest.fixture
def searched_losses(monkeypatch):
    """The loss of each call of `search_bases`."""
    losses, search_bases = [], training.search_bases

    def record_loss(binned, objective, *options):
        losses.append(objective.loss)
        return search_bases(binned, objective, *options)

    monkeypatch.setattr(training, "search_bases", record_loss)
    return losses


def test_parameters_are_refitted_between_three_searches_and_saved(dataset, searched_losses):
    rules = training.learn_rules(dataset, NegativeBinomialLoss(), make_settings(2))
    first, second, third = searched_losses
    assert first.alpha == 0.01
    assert first != second != third
    assert third.alpha == pytest.approx(0.5, abs=0.04)
    assert rules.loss == third.to_spec()
    assert ([line.variable for line in rules.lines], rules.rules) == ([0], ())


def test_loss_without_fitted_parameters_is_searched_once(dataset, searched_losses):
    rules = training.learn_rules(dataset, dataset.target.loss, make_settings(2))
    assert searched_losses == [dataset.target.loss]
    assert rules.loss == dataset.target.loss.to_spec()
