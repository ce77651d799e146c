"""The firings of encoded bases and the scan for conditions, against NumPy and brute force."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from softrules.learners.search import basis_encoding as encoding
from softrules.learners.search.basis_encoding import COLUMN_SHIFT, MISSING, PRESENT, SLOT_MASK
from softrules.learners.search.candidate_scan import ParentRules, ResidualWindow, scan_parents
from softrules.learners.search.condition_search import ScanContext, create_scan_buffers
from softrules.learners.search.settings import Penalties
from tests.learners.search.tables import bin_table

NO_PENALTIES = Penalties(*[0.0] * len(Penalties._fields))
RIDGE = 0.5


def encode_condition(j, rise=(0, 0), fall=(0, 0)):
    return j << COLUMN_SHIFT | PRESENT | rise[0] | rise[1] << 8 | fall[0] << 16 | fall[1] << 24


def compute_firings(binned, *bases):
    firings = np.empty((len(bases), binned.values.shape[1]), np.float32)
    encoding.write_firings(binned, encoding.pack_bases(list(bases)), firings)
    return firings.astype(float)


def find_best_child(binned, parent, residuals, moved=0):
    """Return the scan's best (code, gain) for `parent`, under an unpenalised squared error."""
    width, ones = int(binned.n_bins.max()) + 2, np.ones(len(residuals), np.float32)
    derivatives = np.column_stack([residuals, ones]).astype(np.float32)
    sums = np.empty((len(binned.n_bins) + 1, width, 2), np.float32)
    no_lines = np.zeros(len(binned.n_bins)), np.zeros(0, np.int64)
    window = ResidualWindow(0, derivatives, 0 * ones, np.array([float(len(ones))]), *no_lines, sums)
    codes, gains = np.zeros((1, 2), np.int64), np.full((1, 2), -np.inf)
    moves = np.array([moved]), np.ones((1, 1))
    parents = ParentRules(encoding.pack_bases([(parent,)]), np.zeros(1), codes, gains, *moves)
    context = ScanContext(True, NO_PENALTIES, RIDGE, *create_scan_buffers(1, width))
    scan_parents(binned, parents, window, context)
    return int(codes[0, gains.argmax()]), gains.max()


def compute_gain(firing, residuals):
    return 0.5 * (firing @ residuals) ** 2 / (len(firing) * firing.var() + RIDGE)


@pytest.fixture(scope="module")
def binned():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "on": rng.integers(2, size=900),
            "x": np.where(rng.random(900) < 0.1, np.nan, rng.integers(15, size=900) * 10),
            "kind": rng.choice([*"abcdefg"], 900),
        }
    )
    return bin_table(X, rng.normal(size=900))[0]


def test_encoders_match_documented_bit_layout():
    falling = encoding.set_ramp(3 << COLUMN_SHIFT, encoding.FALL, 8, 12)
    band = encoding.set_ramp(falling, encoding.RISE, 2, 5)
    assert band == encode_condition(3, (2, 5), (8, 12))
    assert encoding.decode_ramps(encoding.set_ramp(band, encoding.FALL, 6, 7)) == (2, 5, 6, 7)
    assert encoding.encode_peak(3, 4) == encode_condition(3, (3, 4), (4, 5))


def test_firing_is_product_of_memberships_and_line_imputes_mean(binned):
    knots, (_, x, kind) = binned.knots[1], binned.values
    band, categories = encode_condition(1, (2, 5), (8, 12)), 2 << COLUMN_SHIFT | 0b100101
    memberships = np.interp(x, knots[[2, 5, 8, 12]], [0, 1, 1, 0])
    is_listed = np.isin(kind, [0, 2, 5])
    bases = (categories, band), (categories, band | MISSING), (band,)
    rule, rule_with_missing, line = compute_firings(binned, *bases)
    assert_allclose(rule, is_listed * np.nan_to_num(memberships), atol=1e-6)
    assert_allclose(rule_with_missing, is_listed * np.nan_to_num(memberships, nan=1), atol=1e-6)
    assert_allclose(line, np.nan_to_num(memberships, nan=np.nanmean(memberships)), atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_scan_finds_optimal_category_list(binned, seed):
    rng, parent = np.random.default_rng(seed), encode_condition(0, (0, 1))
    residuals = rng.normal(0, 1.5, 7)[binned.values[2].astype(int)] + rng.normal(size=900)
    residuals -= residuals.mean()
    codes = [2 << COLUMN_SHIFT | slots for slots in range(1, 2**7 - 1)]
    firings = compute_firings(binned, *[(code, parent) for code in codes])
    gains = [compute_gain(firing, residuals) for firing in firings]
    best_code, gain = find_best_child(binned, parent, residuals)
    assert best_code & SLOT_MASK == codes[np.argmax(gains)] & SLOT_MASK
    assert gain == pytest.approx(max(gains), rel=1e-4)


@pytest.mark.parametrize(
    "ramps", [{"rise": (3, 9)}, {"fall": (6, 7)}, {"rise": (1, 4), "fall": (9, 13)}]
)
def test_scan_and_ramp_move_recover_true_ramp(binned, ramps):
    parent, expected = encode_condition(0, (0, 1)), encode_condition(1, **ramps)
    [y] = compute_firings(binned, (expected, parent))
    code, gain = find_best_child(binned, parent, y - y.mean())
    assert (code, gain) == (expected, pytest.approx(compute_gain(y, y - y.mean()), rel=1e-4))

    widened = encode_condition(1, **{side: (a - 1, b + 1) for side, (a, b) in ramps.items()})
    residuals = y - compute_firings(binned, (widened, parent))[0]
    assert find_best_child(binned, parent, residuals - residuals.mean(), widened)[0] == expected
