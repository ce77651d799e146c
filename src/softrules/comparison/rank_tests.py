"""Friedman's test over datasets, and pairwise tests of the models (after Demšar, 2006).

Under the null hypothesis, all permutations of a dataset's ranks are equally likely. The p-values
use that distribution, because the asymptotic ones are too small on few datasets.
"""

import math
from dataclasses import dataclass
from itertools import combinations, permutations

import numpy as np
import pandas as pd
from scipy import stats

from softrules._utils.arrays import FloatArray, IntArray

ALPHA = 0.05
# The null distribution is sampled if enumerating it takes more cases than this for one dataset.
_MAX_ENUMERATED_CASES = 300_000
_SAMPLE_COUNT = 100_000


@dataclass(frozen=True)
class ModelRanking:
    """Models by average rank, best first. The tests need at least two datasets and two models."""

    average_ranks: pd.Series  # each model's mean rank over the datasets, where 1 is best
    n_sets: int  # the number of datasets
    chi_square: float  # Friedman's statistic
    chi_square_p: float  # its asymptotic p-value
    p: float  # its permutation p-value
    is_exact: bool  # whether `p` enumerates the permutations, and does not sample them
    critical_difference: float  # average ranks further apart than this differ at level `ALPHA`
    pairs: pd.DataFrame  # a row per pair of models: better, worse, z, and the exact p and p_holm

    def find_cliques(self) -> list[list[str]]:
        """Return the maximal runs of models whose ranks lie within the critical difference."""
        ranks = self.average_ranks
        cliques: list[list[str]] = []
        for rank in ranks:
            run = list(ranks.index[ranks.between(rank, rank + self.critical_difference + 1e-9)])
            if len(run) > 1 and not (cliques and run[-1] in cliques[-1]):
                cliques.append(run)
        return cliques


def rank_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """Rank each row of `scores` from the highest. Ties get their mean rank, and NaN ranks last."""
    # Round, because summation order changes the last digits of equal means.
    return scores.round(9).rank(axis=1, ascending=False, na_option="bottom")


def run_friedman_test(scores: pd.DataFrame) -> ModelRanking:
    """Rank and test `scores` (datasets × models), with a correction for ties."""
    ranks = rank_scores(scores)
    n, k = ranks.shape
    # Doubled, centred ranks are integers, so their sums compare exactly.
    centred = (2 * ranks - (k + 1)).astype(int)
    matrix = centred.to_numpy()
    statistic = int((matrix.sum(axis=0) ** 2).sum())
    chi_square = (k - 1) * statistic / int((matrix**2).sum()) if statistic else 0.0
    exact_distribution = _enumerate_rank_sums(matrix)
    sums, weights = exact_distribution or _sample_rank_sums(matrix)
    standard_error = math.sqrt(k * (k + 1) / (6 * n))
    nemenyi = stats.studentized_range.isf(ALPHA, k, np.inf) * standard_error / 2**0.5
    spread = np.quantile(np.ptp(sums, axis=1), 1 - ALPHA, weights=weights, method="inverted_cdf")
    return ModelRanking(
        average_ranks=ranks.mean().sort_values(kind="stable"),
        n_sets=n,
        chi_square=chi_square,
        chi_square_p=float(stats.chi2.sf(chi_square, k - 1)),
        p=float(np.average((sums**2).sum(axis=1) >= statistic, weights=weights)),
        is_exact=exact_distribution is not None,
        critical_difference=float(max(nemenyi, spread / (2 * n))),
        pairs=_run_pairwise_tests(centred, standard_error),
    )


def apply_holm_correction(p_values: FloatArray) -> FloatArray:
    """Adjust `p_values` by Holm's step-down method, preserving their order."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def _enumerate_rank_sums(ranks: IntArray) -> tuple[IntArray, FloatArray] | None:
    """Return the null distribution (sums, probabilities) of the column sums, or None if too big."""
    k = ranks.shape[1]
    sums, weights = ranks[:1], np.ones(1)
    for row in ranks[1:]:
        if len(sums) * math.factorial(k) > _MAX_ENUMERATED_CASES:
            return None
        orders = np.array(list(permutations(row)))
        cases = pd.DataFrame(np.sort(sums[:, None] + orders).reshape(-1, k))
        cases = cases.assign(weight=weights.repeat(len(orders)) / len(orders))
        merged = cases.groupby(list(range(k)), as_index=False).sum()
        weights, sums = merged.pop("weight").to_numpy(), merged.to_numpy()
    return sums, weights


def _sample_rank_sums(ranks: IntArray) -> tuple[IntArray, FloatArray]:
    """Sample that distribution, including the observed sums so that no p-value is 0."""
    rng = np.random.default_rng(0)
    sums = sum(rng.permuted(np.tile(row, (_SAMPLE_COUNT - 1, 1)), axis=1) for row in ranks)
    return np.vstack([sums, ranks.sum(axis=0)]), np.ones(_SAMPLE_COUNT)


def _run_pairwise_tests(centred: pd.DataFrame, standard_error: float) -> pd.DataFrame:
    """Run an exact two-sided test on each pair of column sums of the `centred` ranks."""
    n, k = centred.shape
    sums = centred.sum().sort_values(kind="stable")
    pairs = pd.DataFrame(combinations(sums.index, 2), columns=["better", "worse"])
    gaps = pairs["worse"].map(sums) - pairs["better"].map(sums)
    max_gap = 2 * (k - 1)
    probabilities: FloatArray = np.ones(1)
    for row in centred.to_numpy():
        shifted_gaps = [a - b + max_gap for a, b in permutations(row, 2)]
        counts = np.bincount(shifted_gaps, minlength=2 * max_gap + 1)
        probabilities = np.convolve(probabilities, counts / counts.sum())
    null_gaps = np.abs(np.arange(-n * max_gap, n * max_gap + 1))
    pairs["z"] = gaps / (2 * n) / standard_error
    pairs["p"] = [min(probabilities[null_gaps >= gap].sum(), 1.0) for gap in gaps]
    pairs["p_holm"] = apply_holm_correction(pairs["p"].to_numpy())
    return pairs.sort_values("p", kind="stable", ignore_index=True)
