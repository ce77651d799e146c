"""Knot placement, and the assignment of rows to the nearest knot."""

import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal

from softrules.learners.search.knots import SENTINEL, SPIKE
from tests.learners.search.tables import bin_table


def test_knots_are_round_and_flag_spikes_and_sentinels():
    rng = np.random.default_rng(0)
    values = np.r_[rng.normal(0, 30, 900), np.zeros(200), np.full(60, 9999.0), [np.nan] * 9]
    binned, batch = bin_table(pd.DataFrame({"x": values}), rng.normal(size=len(values)))
    size, x = binned.n_bins[0], batch.X[:, 0]
    knots, flags = binned.knots[0, :size], binned.knot_flags[0, :size]
    assert (np.diff(knots) > 0).all()
    assert (list(knots[flags == SPIKE]), list(knots[flags == SENTINEL])) == ([0], [9999])
    assert np.mean([knot == float(f"{knot:.2g}") for knot in knots]) > 0.8
    assert knots[binned.grid[0]].max() < 200
    nearest = np.where(np.isnan(x), size, np.abs(np.nan_to_num(x)[:, None] - knots).argmin(axis=1))
    assert_array_equal(binned.column_bins[0], nearest)
    assert_array_equal(binned.bin_weights[0, : size + 1], np.bincount(nearest))
