"""Stepwise selection, against exhaustive search."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from softrules.learners.search.stepwise_selection import CandidatePool, build_tables, select_bases

RIDGE = 0.5


@pytest.mark.parametrize("max_entries", [2, 8])
@pytest.mark.parametrize("seed", range(3))
def test_selection_finds_best_subset_and_counts_line_as_one_entry(seed, max_entries):
    rng = np.random.default_rng(seed)
    design = np.vstack([np.ones(400), rng.normal(size=(8, 400))])
    y = np.array([1, 0.5, 0.4, 0, 0.6, 0, 0.3, 0, 0]) @ design + rng.normal(size=400)
    gram, sums = design @ design.T, design @ y
    ridge = np.full(9, RIDGE)
    line_columns = np.array([-1, 7, 7, *[-1] * 6])

    def solve_subset(subset):
        """Return the net gain and the coefficients of the intercept and `subset`."""
        indices = [0, *subset]
        matrix = gram[np.ix_(indices, indices)] + RIDGE * np.eye(len(indices))
        coefficients = np.linalg.solve(matrix, sums[indices])
        return 0.5 * coefficients @ sums[indices] - 4 * len(subset), coefficients

    subsets = (subset for size in range(9) for subset in combinations(range(1, 9), size))
    feasible = (subset for subset in subsets if len(subset) - ({1, 2} <= {*subset}) <= max_entries)
    expected = max(feasible, key=lambda subset: solve_subset(subset)[0])
    tables = build_tables(gram[None], sums[None], np.zeros((1, 3)), ridge[None])
    is_active = np.arange(9) < 3
    neutral_fields = np.zeros(9), np.ones(9), np.zeros(9, np.int64), np.ones(9), 0.0, 0.0
    pool = CandidatePool(ridge, np.full(9, 4.0), line_columns, *neutral_fields)
    select_bases(tables, pool, max_entries, 20, is_active)
    assert tuple(np.flatnonzero(is_active)[1:]) == expected
    assert_allclose(tables[0, :-1, -1][is_active], solve_subset(expected)[1], rtol=1e-5)
