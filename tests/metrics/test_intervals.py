import numpy as np
import pytest
from scipy.stats import binom

from benchmarks import intervals as simulation
from softrules.metrics.intervals import SampleMean, estimate_proportion


@pytest.mark.parametrize("row_count", [3, 5, 7, 10, 15, 30, 50, 100])
def test_proportion_interval_covers_any_true_value(row_count):
    proportions, counts = np.linspace(0.005, 0.995, 199)[:, None], np.arange(row_count + 1)
    estimates = [
        estimate_proportion(SampleMean(count / row_count, 0.0, row_count)) for count in counts
    ]
    lows, highs = np.array([(e.low, e.high) for e in estimates]).T
    is_covered = (lows <= proportions) & (proportions <= highs)
    assert (binom.pmf(counts, row_count, proportions) * is_covered).sum(axis=1).min() >= 0.92


@pytest.mark.parametrize("name", ["5 events", "5 groups", "long tails", "regression, 5 groups"])
def test_every_interval_covers_population_value(name, monkeypatch):
    monkeypatch.setattr(simulation, "POPULATION_ROWS", 100_000)
    coverages = simulation.measure_coverage(simulation.SETTINGS[name], trials=300)
    assert len(coverages) >= 4
    assert coverages.min() >= 0.92, coverages
