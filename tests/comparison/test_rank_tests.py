from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from softrules.comparison.rank_tests import apply_holm_correction, rank_scores, run_friedman_test


@pytest.mark.parametrize("seed", range(6))
def test_friedman_statistic_matches_scipy_with_ties(seed):
    scores = np.random.default_rng(seed).integers(0, 4, (12, 3 + seed))
    ranking, expected = run_friedman_test(pd.DataFrame(scores)), stats.friedmanchisquare(*scores.T)
    assert (ranking.chi_square, ranking.chi_square_p) == pytest.approx(tuple(expected))


def test_ranking_matches_worked_example_with_ties():
    scores = pd.DataFrame({"a": [9, 8, 7, 5], "b": [8, 8, 5, 6], "c": [7, 6, 5, 4]})
    ranking = run_friedman_test(scores)
    # Ranks: 1 2 3 / 1.5 1.5 3 / 1 2.5 2.5 / 2 1 3. Their sums are 5.5, 7 and 11.5.
    assert ranking.average_ranks.to_dict() == {"a": 1.375, "b": 1.75, "c": 2.875}
    # 12 / (4·3·4) · 211.5 - 3·4·4 = 4.875, and two tied pairs divide it by 1 - 12 / 96.
    assert ranking.chi_square == pytest.approx(39 / 7)
    assert ranking.pairs[["better", "worse"]].sum(axis=1).tolist() == ["ac", "bc", "ab"]
    assert ranking.pairs["z"].tolist() == pytest.approx(np.array([1.5, 1.125, 0.375]) * 2**0.5)
    # Tables of Nemenyi's test give 2.343 for three models.
    assert ranking.critical_difference == pytest.approx(2.343 * 0.5**0.5, abs=1e-3)


@pytest.mark.parametrize("shape", [(7, 2), (2, 3), (4, 3), (3, 4), (2, 5)])
def test_p_values_match_full_enumeration(shape):
    scores = np.random.default_rng(1).integers(0, 4, shape) + np.arange(shape[1])
    ranking, ranks = run_friedman_test(pd.DataFrame(scores)), stats.rankdata(-scores, axis=1)
    null_sums = np.array(list(product(*map(permutations, ranks)))).sum(axis=1)
    observed_sums = ranks.sum(axis=0)
    assert ranking.is_exact
    assert ranking.p == pytest.approx(np.mean(null_sums.var(axis=1) >= observed_sums.var() - 1e-9))
    for a, b, p in ranking.pairs[["better", "worse", "p"]].itertuples(index=False):
        assert p == pytest.approx(
            np.mean(abs(null_sums[:, a] - null_sums[:, b]) >= observed_sums[b] - observed_sums[a])
        )
    assert (
        np.mean(np.ptp(null_sums, axis=1) / shape[0] > ranking.critical_difference + 1e-9) <= 0.05
    )


def test_sampled_p_value_approximates_exact_p_value(monkeypatch):
    scores = pd.DataFrame(np.random.default_rng(0).random((6, 4)) + np.arange(4) / 5)
    exact = run_friedman_test(scores)
    monkeypatch.setattr("softrules.comparison.rank_tests._MAX_ENUMERATED_CASES", 0)
    sampled = run_friedman_test(scores)
    assert (exact.is_exact, sampled.is_exact) == (True, False)
    assert sampled.p == pytest.approx(exact.p, abs=0.003)


def test_four_wins_on_four_datasets_are_not_significant():
    ranking = run_friedman_test(pd.DataFrame({"a": [2] * 4, "b": [1] * 4}))
    assert ranking.chi_square_p < 0.05
    assert (ranking.p, ranking.pairs["p_holm"][0], ranking.find_cliques()) == (
        0.125,
        0.125,
        [["a", "b"]],
    )


def test_holm_correction_is_monotonic():
    assert apply_holm_correction(np.array([0.04, 0.01, 0.011, 0.6, 0.7])) == pytest.approx(
        [0.12, 0.05, 0.05, 1, 1]
    )


def test_failures_tie_for_last_rank_and_rounding_errors_tie():
    scores = pd.DataFrame([[np.nan, 0.1 + 0.2, np.nan, 0.3]])
    assert rank_scores(scores).to_numpy().tolist() == [[3.5, 1.5, 3.5, 1.5]]


def test_equal_scores_give_p_value_one():
    ranking = run_friedman_test(pd.DataFrame(np.ones((4, 3))))
    assert (ranking.chi_square_p, ranking.p) == (1, 1)


def test_two_agreeing_datasets_give_p_value_one_half():
    assert run_friedman_test(pd.DataFrame({"a": [2, 2], "b": [1, 1]})).p == 0.5


def test_cliques_are_maximal_runs_within_critical_difference():
    ranking = run_friedman_test(pd.DataFrame([[4, 3, 2, 1]] * 10, columns=list("abcd")))
    assert 1 < ranking.critical_difference < 2
    assert ranking.find_cliques() == [["a", "b"], ["b", "c"], ["c", "d"]]
