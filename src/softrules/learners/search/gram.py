"""Weighted sums over the values of basis functions, `firings` (bases × rows)."""

from typing import Any

import numpy as np

from softrules._utils.arrays import Float32Array, FloatArray
from softrules._utils.kernels import kernel, make_slices, map_in_threads, subroutine
from softrules._utils.partial_sums import reduce_sums
from softrules.tasks.losses.base import Derivatives

_TILE_ROWS = 1024  # small enough for the processor's cache
_MIN_HESSIAN = 0.02  # of a score's mean hessian: if most rows have less, those rows are skipped
_MAX_SLICES, _MIN_SLICE_NANOSECONDS = 8, 600_000  # the limits on splitting work among threads


def compute_gram(
    firings: Float32Array,
    hessian: Float32Array,
    cached: FloatArray,
    n_jobs: int | None,
    can_skip: bool = False,
) -> FloatArray:
    """Return Σ hessian·f·fᵀ per score. `cached` is its leading block, which may be empty.

    With `can_skip`, rows of negligible hessian may be left out. That needs a ridge of about 1.
    """
    n_bases, n_rows = firings.shape
    n_cached, n_padded = cached.shape[1] // 4 * 4, (n_bases + 3) // 4 * 4

    def sum_slice(rows: slice) -> tuple[FloatArray]:
        gram = np.zeros((len(hessian), n_padded, n_padded))
        tile = np.zeros((n_padded + 1, min(n_rows, _TILE_ROWS) // 32 * 32 + 48), np.float32)
        _accumulate_gram(
            firings, hessian, (rows.start, rows.stop, n_cached, int(can_skip)), tile, gram
        )
        return (gram,)

    # The slices depend only on the work, so the result does not depend on the thread count.
    work = n_rows * len(hessian) ** 0.5 * n_bases * (0.1 + (n_bases - n_cached**2 / n_bases) / 200)
    n_slices = 1
    while n_slices < _MAX_SLICES and work > 2 * n_slices * _MIN_SLICE_NANOSECONDS:
        n_slices *= 2
    slices = make_slices(n_rows, -(-n_rows // n_slices))
    [gram] = reduce_sums(map_in_threads(sum_slice, slices, n_jobs))
    gram = np.ascontiguousarray(gram[:, :n_bases, :n_bases])
    gram[:, :n_cached, :n_cached] = cached[:, :n_cached, :n_cached]
    return gram


@kernel
def _accumulate_gram(
    firings: Float32Array, hessian: Float32Array, bounds: Any, tile: Float32Array, gram: FloatArray
) -> None:
    start, stop, n_cached, can_skip = bounds
    roots, rows = tile[-1], np.empty(stop - start + 1, np.uint32)
    for s in range(len(hessian)):
        h, total, n_rows = hessian[s, start:stop], np.float32(0), 0
        for i in range(len(h)):
            total += h[i]
        for i in range(len(h)):
            rows[n_rows] = i
            n_rows += h[i] * len(h) > _MIN_HESSIAN * min(float(total), len(h))
        is_sparse = can_skip == 1 and 2 * n_rows < len(h)
        for first in range(0, n_rows if is_sparse else len(h), _TILE_ROWS):
            length = min(_TILE_ROWS, (n_rows if is_sparse else len(h)) - first)
            indices, padded_length = rows[first:], (length + 31) // 32 * 32
            for i in range(length):
                roots[i] = np.sqrt(h[indices[i] if is_sparse else np.uint32(first + i)])
            for k in range(len(firings)):
                firing, dense, out = firings[k, start:], firings[k, start + first :], tile[k]
                for i in range(length if is_sparse else 0):
                    out[i] = roots[i] * firing[indices[i]]
                for i in range(0 if is_sparse else length):
                    out[i] = roots[i] * dense[i]
                for i in range(length, padded_length):
                    out[i] = 0
            _add_products(tile, padded_length, n_cached, gram[s])
        for k in range(len(firings)):
            for m in range(k):
                gram[s, m, k] = gram[s, k, m]


@subroutine
def _add_products(x: Float32Array, length: int, n_cached: int, out: FloatArray) -> None:
    """Add the lower triangle of x @ x.T to `out`, in 4 × 4 blocks whose sums stay in registers."""
    for k in range(n_cached, len(out), 4):
        for m in range(0, k + 1, 4):
            aw = av = ay = az = bw = bv = by = bz = np.float32(0)
            cw = cv = cy = cz = dw = dv = dy = dz = np.float32(0)
            for i in range(length):
                a, b, c, d = x[k, i], x[k + 1, i], x[k + 2, i], x[k + 3, i]
                w, v, y, z = x[m, i], x[m + 1, i], x[m + 2, i], x[m + 3, i]
                aw, av, ay, az = aw + a * w, av + a * v, ay + a * y, az + a * z
                bw, bv, by, bz = bw + b * w, bv + b * v, by + b * y, bz + b * z
                cw, cv, cy, cz = cw + c * w, cv + c * v, cy + c * y, cz + c * z
                dw, dv, dy, dz = dw + d * w, dv + d * v, dy + d * y, dz + d * z
            sums = (aw, av, ay, az, bw, bv, by, bz, cw, cv, cy, cz, dw, dv, dy, dz)
            for index in range(16):
                out[k + index // 4, m + index % 4] += sums[index]


@kernel
def compute_sandwich_ratios(
    firings: Float32Array, state: Derivatives, weights: Float32Array, noise: float, ridge: Any
) -> FloatArray:
    """Return each basis's ratio of sandwich variance to model-based variance, at least 1."""
    _, gradient, hessian = state
    squares, curvatures = np.empty(len(weights), np.float32), np.empty(len(weights), np.float32)
    total, ratios = np.float32(1e-20), np.empty(len(firings))
    for i in range(len(weights)):
        squares[i] = curvatures[i] = 0
    for s in range(len(gradient)):
        for i in range(len(weights)):
            squares[i] += gradient[s, i] * gradient[s, i] / weights[i]
            curvatures[i] += hessian[s, i]
            total += hessian[s, i]
    for k in range(len(firings)):
        firing = firings[k]
        mean = sandwich = expected = np.float32(1e-20)
        for i in range(len(firing)):
            mean += curvatures[i] * firing[i]
        mean /= total
        for i in range(len(firing)):
            square = (firing[i] - mean) * (firing[i] - mean)
            sandwich, expected = sandwich + squares[i] * square, expected + curvatures[i] * square
        ratios[k] = max((sandwich / noise + ridge[k]) / (expected + ridge[k]), 1)
    return ratios
