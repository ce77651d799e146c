"""The search's encoding of a basis function: a tuple of condition codes, in decreasing order.

A basis of one condition belongs to that column's line, and a longer one is a rule. A code holds
its column index above the following bits. The code 0 stands for no condition.

- A categorical condition has a bit for each slot that it matches.
- A numeric condition has four bytes of knot indices: it rises from the first to the second, and
  falls from the third to the fourth. Two zeros mean no ramp. It needs `PRESENT` to match a value.
  A *valley* falls before it rises. It is the complement of a band, and only a final rule has one.
- With `MISSING`, the condition matches the missing bin.
"""

from itertools import combinations, zip_longest
from typing import Any

import numpy as np

from softrules._utils.arrays import Float32Array, IntArray
from softrules._utils.kernels import kernel, subroutine
from softrules.learners.search.binning import MAX_SLOTS, BinnedData

COLUMN_SHIFT = 45
PRESENT = 1 << 32
MISSING = 1 << MAX_SLOTS
SLOT_MASK = MISSING - 1
# Kernels pass NumPy scalars, because Numba compiles a callee again for each Python literal.
ZERO: Any = np.int64(0)
RISE, FALL = ZERO, ZERO + 1

Basis = tuple[int, ...]


def pack_bases(bases: list[Basis]) -> IntArray:
    """Return a row of codes for each of `bases`, padded with zeros to at least 2 columns."""
    codes = np.zeros((len(bases), max([2, *map(len, bases)])), np.int64)
    for position, column in enumerate(zip_longest(*bases, fillvalue=0)):
        codes[:, position] = column
    return codes


def add_condition(rule: Basis, code: int) -> Basis:
    return tuple(sorted((*rule, code), reverse=True))


def list_parents(rule: Basis) -> list[Basis]:
    """Return `rule` without each of its conditions, in their order."""
    return list(combinations(rule, len(rule) - 1))[::-1]


def negate_condition(binned: BinnedData, code: int, allows_valley: bool = False) -> int:
    """Return the complement of `code`. For a band that is 0, unless `allows_valley`."""
    j, rise, fall = code >> COLUMN_SHIFT, code & 0xFFFF, code >> 16 & 0xFFFF
    if binned.n_categories[j]:
        return code ^ (MISSING | (1 << int(binned.n_bins[j])) - 1)
    if rise and fall and not allows_valley:
        return 0
    negated = code & ~0xFFFFFFFF | rise << 16 | fall if rise or fall else code ^ PRESENT
    return negated ^ MISSING * int(binned.has_missing[j])


@kernel
def set_ramp(code: int, side: int, start: int, end: int) -> int:
    """Return `code` with its `side` (RISE or FALL) running from knot `start` to knot `end`."""
    return code & ~(0xFFFF << 16 * side) | PRESENT | (start | end << 8) << 16 * side


@kernel
def encode_peak(j: int, k: int) -> int:
    """Return the condition that matches only knot `k` of column `j`."""
    return set_ramp(set_ramp(j << COLUMN_SHIFT, RISE, k - 1, k), FALL, k, k + 1)


@kernel
def decode_ramps(code: int) -> tuple[int, int, int, int]:
    """Return the knot indices (a, b, c, d) of `code`: it rises over a to b, and falls c to d."""
    return code & 255, code >> 8 & 255, code >> 16 & 255, code >> 24 & 255


@subroutine
def compute_membership(binned: BinnedData, code: int, k: int) -> float:
    """Return the membership of bin `k` in the condition `code`."""
    j = code >> COLUMN_SHIFT
    if k == binned.n_bins[j]:
        return 1.0 * (code & MISSING != 0)
    if binned.n_categories[j]:
        return float(code >> k & 1)
    (a, b, c, d), knots = decode_ramps(code), binned.knots[j]
    if k < b and not (0 < d <= a and k < d):
        return (knots[k] - knots[a]) / (knots[b] - knots[a]) if k > a else 0.0
    if d and k > c and not (d <= a and k >= b):
        return (knots[d] - knots[k]) / (knots[d] - knots[c]) if k < d else 0.0
    return 1.0 * (code & PRESENT != 0)


@subroutine
def average_membership(binned: BinnedData, code: int) -> float:
    """Return the weighted mean membership in `code` of the rows outside the missing bin."""
    j, mean, total = code >> COLUMN_SHIFT, 0.0, 1e-30
    for k in range(binned.n_bins[j]):
        weight = binned.bin_weights[j, k]
        mean, total = mean + weight * compute_membership(binned, code, k), total + weight
    return mean / total


@subroutine
def write_firing(
    binned: BinnedData, codes: IntArray, is_line: bool, first_row: int, out: Float32Array
) -> None:
    """Write the product of the memberships in `codes`. The missing bin may get the mean."""
    for i in range(len(out)):
        out[i] = 1
    for position in range(len(codes)):
        code, j = codes[position], codes[position] >> COLUMN_SHIFT
        if not code:
            continue
        mean = (
            average_membership(binned, code)
            if is_line or not (binned.has_missing[j] or binned.n_categories[j])
            else 0.0
        )
        missing = np.float32(1.0 if code & MISSING else mean)
        if binned.n_categories[j] or not code & PRESENT:
            bins, missing_bin = binned.column_bins[j, first_row:], np.uint8(binned.n_bins[j])
            slots = code & SLOT_MASK if binned.n_categories[j] else 0
            low, high = np.uint32(slots & 0xFFFFFFFF), np.uint32(slots >> 32)
            for i in range(len(out)):  # 32-bit words allow vector instructions.
                bits = np.uint32(low if bins[i] < 32 else high) & np.uint32(1 << (bins[i] & 31))
                out[i] *= missing if bins[i] == missing_bin else np.float32(1 if bits else 0)
            continue
        (a, b, c, d), knots, x = decode_ramps(code), binned.knots[j], binned.values[j, first_row:]
        start, rise, no_rise = knots[a], 1 / (knots[b] - knots[a]) if b else 0.0, 0.0 if b else 1.0
        end, fall, no_fall = knots[d], 1 / (knots[d] - knots[c]) if d else 0.0, 0.0 if d else 1.0
        is_valley = 0 < d <= a
        for i in range(len(out)):
            rising, falling = (x[i] - start) * rise + no_rise, (end - x[i]) * fall + no_fall
            value = np.float32(max(rising, falling) if is_valley else min(rising, falling))
            value = min(max(value, np.float32(0)), np.float32(1))
            out[i] *= missing if np.isnan(x[i]) else value


@kernel
def write_firings(binned: BinnedData, bases: IntArray, out: Float32Array) -> None:
    """Write the values of the packed `bases` to `out` (bases × rows)."""
    for k in range(len(bases)):
        write_firing(binned, bases[k], bases[k, 1] == 0, ZERO, out[k])
