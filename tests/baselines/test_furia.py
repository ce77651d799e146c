import math

import numpy as np
import pandas as pd
import pytest

from benchmarks import datasets
from softrules import FURIAClassifier
from softrules.baselines.furia.fuzzification import (
    AT_LEAST,
    AT_MOST,
    Bound,
    FuzzyRule,
    find_purest_width,
)
from softrules.baselines.furia.ripper import (
    compute_holdout_weights,
    count_error_bits,
    count_rule_bits,
    grow_rule,
)
from softrules.baselines.rank_encoding import Histogram, RankedTable


def grow_rule_exhaustively(codes, is_category, n_levels, is_positive):
    """Grow a rule by evaluating every condition on every row."""
    mask, rule = np.ones(len(is_positive), bool), []
    while not is_positive[mask].all():
        log_precision = math.log((is_positive[mask].sum() + 1) / (mask.sum() + 1))
        candidates = []
        for feature, column in enumerate(codes):
            levels = sorted(set(column[mask]) - {-1})
            ranges = [(0, v) for v in levels] + [(v, n_levels) for v in reversed(levels)]
            for low, high in [(v, v) for v in levels] if is_category[feature] else ranges:
                candidate_mask = mask & (low <= column) & (column <= high)
                hits = is_positive[candidate_mask].sum()
                gain = hits * (math.log((hits + 1) / (candidate_mask.sum() + 1)) - log_precision)
                candidates.append((gain, hits, (feature, low, high), candidate_mask))
        gain, hits, condition, mask = max(candidates, key=lambda candidate: candidate[0])
        if gain <= 0 or hits < 2:
            break
        rule.append(condition)
    return rule


@pytest.mark.parametrize("seed", range(8))
def test_grow_rule_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(-1, 9, (4, 200)).astype(np.int32)
    is_positive = codes[0] - codes[1] + 4 * (codes[3] == 2) + rng.normal(0, 3, 200) > 1
    table = RankedTable(codes, np.full(4, 9), np.array([False, False, False, True]))
    histogram = Histogram.from_table(table, 2)
    rule = grow_rule(
        table, np.arange(200), is_positive.astype(np.int64), np.ones(200), 2.0, histogram
    )
    assert rule == grow_rule_exhaustively(codes, table.is_category, 9, is_positive) != []


def test_holdout_is_one_third_of_each_class():
    labels, weights = np.array([0, 1, 0, 0, 1, 0, 1]), np.array([1, 1, 1, 1, 1, 6, 1.0])
    assert compute_holdout_weights(labels, weights, 0).tolist() == [0, 0, 0, 1, 0, 2, 1]


def test_description_lengths_match_manual_calculation():
    assert count_rule_bits(2, 8) == pytest.approx((1 + 2 * 2 + 6 * math.log2(4 / 3)) / 2)
    # 4 of 15 rows covered, with 2 false alarms and 1 miss; the prior is 1/5.
    rate = 0.8 * 3 / 11
    expected = 4 + 4 - math.log2(rate) - 10 * math.log2(1 - rate)
    assert count_error_bits(4, 2, 15, 3) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_purest_width_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    excess = rng.integers(-5, 20, 80).astype(float)
    is_positive, weights = rng.random(80) < 0.4 + 0.4 * (abs(excess - 4) < 4), rng.random(80)
    memberships = {width: weights * (1 - excess / width).clip(0, 1) for width in excess[excess > 0]}
    expected = max(
        (membership[is_positive].sum() / membership.sum(), width)
        for width, membership in memberships.items()
    )
    assert find_purest_width(excess, is_positive, weights) == pytest.approx(expected)


def test_fuzzy_bounds_span_gap_between_classes():
    X = pd.DataFrame({"size": [1.1, 1.2, 1.2, 1.3, 2.3, 2.4, 2.4, 2.5]})
    model = FURIAClassifier().fit(X, list("aaaabbbb"))
    assert list(model.rules_) == [
        "IF size ≤ 1.3 (fading out at 2.3) THEN class is a (certainty 0.83)",
        "IF size ≥ 2.3 (fading out at 1.3) THEN class is b (certainty 0.83)",
    ]
    assert model.predict_proba(pd.DataFrame({"size": [1.55]}))[0] == pytest.approx([0.75, 0.25])


def test_uncovered_rows_use_stretched_rules_then_priors():
    model = FURIAClassifier().fit([[0.0, 0], [1, 1], [1, 0.5]], ["a", "b", "b"])
    model.fuzzy_rules_ = [
        FuzzyRule(0, (Bound(0, AT_MOST, 5), Bound(1, AT_MOST, 0)), (0.8, 0.9)),
        FuzzyRule(
            1, (Bound(0, AT_LEAST, 3), Bound(1, AT_MOST, 9), Bound(0, AT_MOST, 3)), (1, 0.5, 1)
        ),
    ]
    votes = np.array([0.8 * 2 / 4, 0.5 * 3 / 5])
    probabilities = model.predict_proba([[4, 1], [np.nan, 1]])
    assert probabilities == pytest.approx(np.array([votes / votes.sum(), [1 / 3, 2 / 3]]))


@pytest.mark.parametrize("name", ["splice", "penbased", "telco_churn"])
def test_accuracy_and_rule_count_are_close_to_keel(shared_data, name):
    keel = pd.read_csv(shared_data / "reference.csv", index_col=[0, 1]).loc["keel furia", name]
    split = datasets.split_dataset(*datasets.read_dataset(shared_data, name), 0)
    model = FURIAClassifier().fit(split.X_train, split.y_train)
    assert 100 * model.score(split.X_test, split.y_test) > keel["accuracy"] - 1.5
    assert len(model.rules_) == pytest.approx(keel["rules"], rel=0.2, abs=4)
