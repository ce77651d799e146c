import numpy as np
import pytest

from softrules.evaluation import aggregation, audit
from softrules.evaluation.scoring import score_batch
from softrules.model.labels import get_target
from tests.evaluation.tables import simulate_loans
from tests.models import make_credit_model, make_price_model


def score_batches(model, X, y, batch_size):
    for start in range(0, len(X), batch_size):
        rows = slice(start, start + batch_size)
        yield score_batch(model, get_target(model), X[rows], y[rows], by="Region")


@pytest.mark.parametrize("make_model", [make_credit_model, make_price_model])
def test_merged_batches_give_same_metrics_as_full_table(make_model):
    X, y = simulate_loans(make_model(), 900)
    model = audit.record_refit(make_model(), get_target(make_model()), X, y)
    [full_table] = score_batches(model, X, y, 900)
    merged = aggregation.merge_scored_batches(score_batches(model, X, y, 200))
    assert merged.compute_metrics() == full_table.compute_metrics()
    assert merged.compute_subgroup_metrics() == full_table.compute_subgroup_metrics()
    assert merged.training_overlap == "all"


def test_sampling_above_row_limit_preserves_exact_counts(monkeypatch):
    monkeypatch.setattr(aggregation, "MAX_RETAINED_OUTPUTS", 8000)
    X, y = simulate_loans(make_credit_model(), 20_000)
    [full_table] = score_batches(make_credit_model(), X, y, 20_000)
    sample = aggregation.merge_scored_batches(score_batches(make_credit_model(), X, y, 1000))
    result, exact = sample.compute_metrics(), full_table.compute_metrics()
    assert len(sample.targets) <= 5000
    assert (result.confusion, result.weighted) == (exact.confusion, False)
    assert result.accuracy.value == pytest.approx(exact.accuracy.value)
    assert result.roc_auc.low < exact.roc_auc.value < result.roc_auc.high
    assert np.array_equal(
        sample.compute_subgroup_metrics().to_frame().rows,
        full_table.compute_subgroup_metrics().to_frame().rows,
    )
