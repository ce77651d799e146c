"""Stepwise selection of basis functions on a quadratic model of the loss.

The model is a table of normal equations per score, on which the sweep operator adds or removes a
basis. Each gain is therefore conditional on a refit of all other active bases.
"""

from typing import Any, NamedTuple

import numpy as np

from softrules._utils.arrays import BoolArray, FloatArray, IntArray
from softrules._utils.kernels import kernel, subroutine


class QuadraticModel(NamedTuple):
    """The expansion of the penalised loss at `coefficients`, which belong to the leading bases."""

    gram: FloatArray
    coefficients: FloatArray
    ridge: FloatArray  # scores × bases, or 1 × bases
    tables: FloatArray  # the last column is the optimum, and the active block is -covariance


class CandidatePool(NamedTuple):
    """The inputs of selection per basis: the intercept, the active bases, then the candidates.

    An entry is a rule, or all bases of one line. Penalties are in units of the loss.
    """

    ridge: FloatArray
    penalties: FloatArray
    line_columns: IntArray  # -1 for a rule
    line_penalties: FloatArray  # per degree of freedom; 0 for a rule
    drop_corrections: FloatArray  # the factor by which the quadratic model underestimates drop loss
    signs: IntArray  # see `CoefficientPrior.signs`
    nats: FloatArray  # the loss that corresponds to 1 nat
    score_penalty: float  # for each additional score with a coefficient
    swap_penalty: float


@subroutine
def _sweep_pivot(table: FloatArray, k: int, sign: float) -> None:
    """Add basis `k` to the regression in `table` or, with a `sign` of -1, remove it."""
    inverse, pivot_row = 1 / table[k, k], table[k]
    for m in range(len(table)):
        row, factor = table[m], table[m, k] * inverse
        if m != k:
            for column in range(len(row)):
                row[column] -= factor * pivot_row[column]
            row[k] = sign * factor
    for column in range(len(pivot_row)):
        pivot_row[column] *= sign * inverse
    pivot_row[k] = -inverse


@kernel
def build_tables(
    gram: FloatArray, residuals: FloatArray, coefficients: FloatArray, ridge: FloatArray
) -> FloatArray:
    """Return `QuadraticModel.tables`, with the bases that have `coefficients` swept in."""
    (n_scores, n_bases), n_active = residuals.shape, coefficients.shape[1]
    tables = np.empty((n_scores, n_bases + 1, n_bases + 1))
    for s in range(n_scores):
        table = tables[s]
        table[n_bases, n_bases] = 0.0
        for k in range(n_bases):
            target = residuals[s, k]
            for m in range(n_active):
                target += gram[s, k, m] * coefficients[s, m]
            for m in range(n_bases):
                table[k, m] = gram[s, k, m]
            table[k, k] += ridge[min(s, len(ridge) - 1), k] + 3e-7 * gram[s, k, k]
            table[k, n_bases] = table[n_bases, k] = target
        for k in range(n_active):
            _sweep_pivot(table, k, 1.0)
    return tables


@kernel
def compute_evidence(tables: FloatArray, ridge: FloatArray, indices: IntArray) -> FloatArray:
    """Return (Σ coefficients², Σ degrees of freedom) over scores, by basis; 0 for the intercept."""
    evidence = np.empty((2, len(indices)))
    for a in range(len(indices)):
        k = indices[a]
        evidence[0, a] = evidence[1, a] = 0.0
        for s in range(len(tables) if k else 0):
            evidence[0, a] += tables[s, k, -1] * tables[s, k, -1]
            evidence[1, a] += max(1 + ridge[min(s, len(ridge) - 1), k] * tables[s, k, k], 0.0)
    return evidence


@kernel
def compute_step(
    model: QuadraticModel, indices: IntArray
) -> tuple[FloatArray, FloatArray, FloatArray, float]:
    """Return the (start, step, covariance, descent rate) of a Newton step for the bases `indices`.

    The start is `model.coefficients`, adjusted to compensate for the bases that were dropped.
    """
    gram, coefficients, ridge, tables = model
    (n_scores, n_active), size = coefficients.shape, len(indices)
    start, step = np.empty((n_scores, size)), np.empty((n_scores, size))
    covariance, descent = np.empty((n_scores, size, size)), 0.0
    dropped, projection = np.empty(gram.shape[1]), np.empty(size)
    for s in range(n_scores):
        for k in range(n_active):
            dropped[k] = coefficients[s, k]
        for a in range(size):
            dropped[indices[a]] = 0.0
        for a in range(size):
            projection[a] = 0.0
            for k in range(n_active):
                projection[a] += gram[s, indices[a], k] * dropped[k]
        for a in range(size):
            start[s, a] = coefficients[s, indices[a]] if indices[a] < n_active else 0.0
            for b in range(size):
                covariance[s, a, b] = -tables[s, indices[a], indices[b]]
                start[s, a] += covariance[s, a, b] * projection[b]
            step[s, a] = tables[s, indices[a], -1] - start[s, a]
        for a in range(size):
            descent += ridge[min(s, len(ridge) - 1), indices[a]] * step[s, a] ** 2
            for b in range(size):
                descent += step[s, a] * gram[s, indices[a], indices[b]] * step[s, b]
    return start, step, covariance, descent


@kernel
def select_bases(
    tables: FloatArray, pool: CandidatePool, max_entries: int, n_steps: int, is_active: BoolArray
) -> None:
    """Update `is_active` and `tables` by up to `n_steps` additions or swaps, and any drops.

    A basis or entry is dropped, for good, if it gains less than its penalty or exceeds the limit.
    """
    size = len(is_active)
    gains, dofs, block = np.empty(size), np.empty(size), np.empty((size, size + 1))
    # An entry's id is the index of its first basis. `entry_sizes` counts its active bases.
    entries, entry_sizes = np.empty(size, np.int64), np.empty(size, np.int64)
    members = np.empty(size, np.int64)
    for k in range(1, size):
        entries[k], entry_sizes[k], gains[k] = k, 0, 0.0
        for m in range(k - 1, 0, -1):
            entries[k] = m if pool.line_columns[m] == pool.line_columns[k] >= 0 else entries[k]
        entry_sizes[entries[k]] += is_active[k]
    for _ in range(4 * size):
        dropped = _update_gains(tables, pool, is_active, gains, dofs)
        added = dropped_entry = n_entries = 0
        min_drop_loss = np.inf
        for entry in range(1, 0 if dropped else size):
            n_members, k = 0, entry
            while n_members < entry_sizes[entry]:
                members[n_members] = k
                n_members, k = n_members + (is_active[k] and entries[k] == entry), k + 1
            if n_members:
                n_entries += 1
                drop_loss = _compute_drop_loss(tables, pool, members[:n_members], block)
                if drop_loss < min_drop_loss:
                    dropped_entry, min_drop_loss = entry, drop_loss
        if dropped or (min_drop_loss >= 0 and n_entries <= max_entries):
            dropped_entry = 0
        if not dropped and not dropped_entry:
            if n_steps:
                limit_cost = min_drop_loss if n_entries == max_entries else 0.0
                selection = is_active, gains, dofs, entries, entry_sizes
                added, dropped = _find_best_move(tables, pool, selection, limit_cost)
            if not added:
                break
            n_steps -= 1
        for i in range(size):
            k = i if i else added  # In a swap, add before dropping.
            is_drop = i > 0 and is_active[k] and (k == dropped or entries[k] == dropped_entry)
            if is_drop or (added > 0 and i == 0):
                for s in range(len(tables)):
                    _sweep_pivot(tables[s], k, -1.0 if is_drop else 1.0)
                entry_sizes[entries[k]] += -1 if is_drop else 1
                is_active[k], gains[k] = not is_drop, -np.inf if is_drop else 0.0


@subroutine
def _update_gains(
    tables: FloatArray, pool: CandidatePool, active: BoolArray, gains: FloatArray, dofs: FloatArray
) -> int:
    """Fill `gains` and `dofs`, and return the active basis furthest below its penalty, or 0.

    A basis whose coefficient would have a forbidden sign gets a negative gain.
    """
    worst, min_net_gain = 0, 0.0
    for k in range(1, len(active)):
        if gains[k] == -np.inf:
            continue
        gain = dof = 0.0
        for s in range(len(tables)):
            pivot = max(abs(tables[s, k, k]), 1e-30)
            gain += 0.5 * tables[s, k, -1] * tables[s, k, -1] / pivot
            dof += max(1 - pool.ridge[k] * (pivot if active[k] else 1 / pivot), 0.0)
        is_forbidden = pool.signs[k] * tables[0, k, -1] < 0 or pool.signs[k] > 1
        gains[k], dofs[k] = -1 - gain if is_forbidden else gain, dof
        penalty = pool.penalties[k] + pool.score_penalty * dof if pool.penalties[k] else 0.0
        if active[k] and gains[k] * pool.drop_corrections[k] - penalty < min_net_gain:
            worst, min_net_gain = k, gains[k] * pool.drop_corrections[k] - penalty
    return worst


@subroutine
def _compute_drop_loss(
    tables: FloatArray, pool: CandidatePool, members: IntArray, block: FloatArray
) -> float:
    """Return the loss increase from dropping all of `members`, less their penalties."""
    size, correction = len(members), 1.0
    gain = dof = penalty = 0.0
    for s in range(len(tables)):
        for a in range(size):
            k = members[a]
            dof += 1 + pool.ridge[k] * tables[s, k, k]
            penalty += pool.penalties[k] / len(tables)
            correction = max(correction, pool.drop_corrections[k])
            block[a, size] = tables[s, k, -1]
            for b in range(size):
                block[a, b] = -tables[s, k, members[b]]
        for a in range(size):  # Gaussian elimination gives the Wald statistic.
            inverse = 1 / max(block[a, a], 1e-30)
            gain += 0.5 * block[a, size] * block[a, size] * inverse
            for b in range(a + 1, size):
                for column in range(a + 1, size + 1):
                    block[b, column] -= block[b, a] * inverse * block[a, column]
    return gain * correction - penalty - _compute_entry_penalty(pool, members[0], max(dof, 0.0))


@subroutine
def _compute_entry_penalty(pool: CandidatePool, k: int, dof: float) -> float:
    """Return the penalty of the entry of basis `k`. A null line gains `dof` / 2 ± O(√dof) nats."""
    penalty, half_nat = pool.line_penalties[k], 0.5 * pool.nats[k]
    if not penalty:
        return pool.score_penalty * dof
    threshold = half_nat * dof + (penalty - half_nat) * min(dof, np.sqrt(dof))
    return max(threshold, penalty * min(dof, 1.0))


@subroutine
def _find_best_move(
    tables: FloatArray, pool: CandidatePool, selection: Any, limit_cost: float
) -> tuple[int, int]:
    """Return the bases to (add, drop), with 0 for none. A new entry costs `limit_cost` extra."""
    is_active, gains, dofs, entries, entry_sizes = selection
    added, dropped, max_gain = 0, 0, 0.0
    for k in range(1, len(is_active)):
        if is_active[k] or gains[k] <= 0:
            continue
        net_gain = gains[k] - pool.penalties[k]
        score_cost, entry_cost = pool.score_penalty * dofs[k], 0.0
        if not entry_sizes[entries[k]]:
            entry_penalty = _compute_entry_penalty(pool, k, dofs[k])
            entry_cost = max(limit_cost + entry_penalty - score_cost, 0.0)
        if net_gain - score_cost - entry_cost > max_gain:
            added, dropped, max_gain = k, 0, net_gain - score_cost - entry_cost
        for r in range(1, len(is_active)):
            gain = net_gain + pool.penalties[r] - pool.swap_penalty if is_active[r] else -np.inf
            if entries[r] != entries[k]:
                gain += limit_cost * (entry_sizes[entries[r]] == 1) - entry_cost
            s, correction = 0, 0.75 + 0.25 * pool.drop_corrections[r]
            while gain > max_gain and s < len(tables):  # Subtract the drop loss of `r`, given `k`.
                ratio = tables[s, k, r] / tables[s, k, k]
                beta = tables[s, r, -1] - ratio * tables[s, k, -1]
                gain -= 0.5 * correction * beta * beta / (ratio * tables[s, k, r] - tables[s, r, r])
                s += 1
            if gain > max_gain:
                added, dropped, max_gain = k, r, gain
    return added, dropped
