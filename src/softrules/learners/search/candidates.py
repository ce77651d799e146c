"""Candidate generation: line bases, new rules, and variants of the selected bases.

As in Friedman's Fast MARS, a parent rule's priority for the next scan is its last gain.
"""

import math
from itertools import combinations
from typing import Any

import numpy as np

from softrules._utils.arrays import FloatArray, IntArray
from softrules.learners.search import basis_encoding as encoding
from softrules.learners.search.active_set import ActiveSet
from softrules.learners.search.basis_encoding import COLUMN_SHIFT, Basis, list_parents
from softrules.learners.search.candidate_scan import ParentRules, ResidualWindow, scan_parents
from softrules.learners.search.condition_search import ScanContext, create_scan_buffers
from softrules.learners.search.main_effects import list_initial_codes
from softrules.learners.search.regularization import REFINEMENT, RULE
from softrules.learners.search.settings import Penalties

_INITIAL_PARENTS, _MAX_COLUMNS = 40, 1000  # The first round scans more, up to this column count.
_MAX_BEND_SEEDS = 6
_N_EXPANDED = 3  # the best new rules, which are extended and varied before evaluation
_MIN_HESSIAN = 0.04  # of the mean hessian: a row whose firing leaves it less is skipped
_MIN_LINE_GAIN, _MIN_MOVE_GAIN = 0.4, 0.2  # in nats, to propose a line basis or a moved ramp
_AGING_RATE = 0.3  # nats added to a parent's priority per round since its last scan
_WINDOW_ROWS, _WINDOW_HESSIAN = 5000, 800.0  # the minimum size of a rule scan's rotating window
_MAX_RESIDUAL = 4.0  # in standard deviations, so that a few outliers propose no rule

Gains = dict[Basis, float]


class CandidateGenerator:
    """Proposes bases. The first parents are conditions on the leading columns of `order`."""

    def __init__(self, active: ActiveSet, max_conditions: int, order: IntArray) -> None:
        self._active, self._max_conditions = active, max_conditions
        n_scores, width = active.objective.loss.n_scores, int(active.binned.n_bins.max()) + 2
        self._sums = np.empty((len(active.binned.n_bins) + 1, width, 2 * n_scores), np.float32)
        self._buffers = create_scan_buffers(n_scores, width)
        columns = order[: 4 * _INITIAL_PARENTS].tolist()
        self._seeds = [seed for j in columns for seed in self._list_seeds(j)]
        self._priorities: Gains = {}
        self._gain_factors: dict[tuple[int, ...], float] = {}  # by a rule's columns
        self._last_rules: list[Basis] = []
        self._iteration = 0

    def _list_seeds(self, j: int) -> list[Basis]:
        binned, column = self._active.binned, j << COLUMN_SHIFT
        size, grid = int(binned.n_bins[j]), binned.grid[j].tolist()
        if size < 2 or self._max_conditions < 2:
            return []
        if binned.n_categories[j]:
            slots = np.argsort(-binned.bin_weights[j, :size], kind="stable")[size == 2 : 6]
            return [(column | 1 << slot,) for slot in slots.tolist()]
        low, high = grid[len(grid) // 4], grid[-1 - len(grid) // 4]
        if binned.is_crisp[j]:
            low, high = (size - 1) // 2, (size + 1) // 2
        elif low == high:
            low, high = grid[0], grid[-1]
        side = encoding.FALL if binned.is_code[j, size - 1] else encoding.RISE
        return [(encoding.set_ramp(column, side, low, high),)] if low < high else []

    def propose_bases(self, include_rules: bool = True) -> list[Basis]:
        """Return unselected bases that fit the current residuals."""
        self._iteration += 1
        self._active_bases = set(self._active.selected.bases)
        self._prepare_scan()
        bases = self._propose_line_bases() + self._propose_moved_ramps()
        bases += self._propose_rules() if self._seeds and include_rules else []
        return [basis for basis in dict.fromkeys(bases) if basis not in self._active_bases]

    def _prepare_scan(self) -> None:
        """Arrange this round's residuals and penalties for `scan_parents`."""
        active, weights = self._active, self._active.objective.weights
        _, gradient, hessian = active.state
        n_scores, n_rows = hessian.shape
        residuals, curvature = -gradient, hessian
        if active.objective.loss.has_dispersion:
            bound = np.sqrt(hessian * (weights * np.float32(_MAX_RESIDUAL**2 * active.noise)))
            residuals = np.minimum(np.maximum(residuals, -bound), bound)
        else:  # A confidently misclassified row has no curvature, which would inflate gains.
            curvature = hessian + gradient**2 / (4 * weights)
        derivatives = np.empty((n_rows, 2 * n_scores), np.float32)
        derivatives.T[:n_scores], derivatives.T[n_scores:] = residuals, curvature
        totals = hessian.sum(axis=1, dtype=float) + 1e-9
        min_hessian = np.float32(_MIN_HESSIAN * totals.sum() / n_rows)
        min_firings = min_hessian / (curvature.sum(axis=0) + np.float32(1e-20))
        min_length = max(_WINDOW_ROWS, int(n_rows * min(_WINDOW_HESSIAN / totals.sum(), 1)))
        self._n_windows = n_windows = max(n_rows // min_length, 1)
        start = self._iteration % n_windows * (n_rows // n_windows)
        self._explained = np.zeros(len(active.binned.n_bins))
        self._explained[list(active.line_columns)] = active.params.explained_fraction
        line_codes = [basis[0] for basis in active.selected.bases if len(basis) == 1]
        shared: Any = self._explained, np.array(line_codes, np.int64), self._sums
        self._all_rows = ResidualWindow(0, derivatives, min_firings, totals, *shared)
        rows = derivatives[start : start + n_rows // n_windows], min_firings[start:]
        self._window = ResidualWindow(start, *rows, totals / n_windows, *shared)
        rates = (rate * active.nat * active.discount for rate in active.params.penalties)
        self._rates = Penalties(*rates)._replace(extra_score=active.score_penalty)

    def _scan_parents(
        self, parents: list[Basis], explained: list[float], n_columns: int, moves: Any = None
    ) -> tuple[IntArray, FloatArray]:
        """Return the best (codes, gains). `moves` is the `moved` and `coefficients` of parents."""
        is_rule, active = parents != [()] or moves is not None, self._active
        moves = moves or (np.zeros(len(parents), np.int64), np.zeros((0, 0)))
        codes = np.zeros((len(parents), 2 * n_columns), np.int64)
        gains = np.full(codes.shape, -np.inf)
        rules = ParentRules(encoding.pack_bases(parents), np.array(explained), codes, gains, *moves)
        ridge = active.noise / active.kind_variances[RULE if is_rule else REFINEMENT]
        context = ScanContext(is_rule, self._rates, ridge, *self._buffers)
        scan_parents(active.binned, rules, self._window if is_rule else self._all_rows, context)
        return codes, gains

    def _propose_line_bases(self) -> list[Basis]:
        active = self._active
        best_codes, gains = self._scan_parents([()], [1.0], int(active.params.n_candidates) // 2)
        codes = best_codes[0, ::2][gains[0, ::2] > _MIN_LINE_GAIN * active.nat].tolist()
        for j in _get_columns(codes[:3]):
            if not active.binned.n_categories[j]:
                codes += list_initial_codes(active.binned, j)
        return [(code,) for code in codes]

    def _propose_moved_ramps(self) -> list[Basis]:
        """Return the selected refinements and rules, each with the ramps of one condition moved."""
        active, limit = self._active, int(self._active.params.n_candidates)
        bases, indices = active.selected.bases, np.flatnonzero(active.selected.penalties).tolist()
        moves = [
            (k, code, parent)
            for k in (indices[self._iteration % 2 :: 2] if len(indices) > limit else indices)
            for code, parent in zip(bases[k], list_parents(bases[k]), strict=True)
            if code & encoding.PRESENT and not active.binned.n_categories[code >> COLUMN_SHIFT]
        ]
        if not moves:
            return []
        indices, moved, parents = map(list, zip(*moves, strict=True))
        explained = [active.params.explained_fraction / 2] * len(moves)
        arrays = np.array(moved), active.coefficients.T[indices]
        codes, gains = self._scan_parents(parents, explained, 1, arrays)
        best: dict[int, Basis] = {}
        n_improved = (gains > _MIN_MOVE_GAIN * active.nat).sum()
        for m in np.argsort(-gains[:, 0], kind="stable")[:n_improved].tolist():
            best.setdefault(indices[m], encoding.add_condition(parents[m], int(codes[m, 0])))
        return list(best.values())[: limit // 2]

    def _propose_rules(self) -> list[Basis]:
        active, params, priorities = self._active, self._active.params, self._priorities
        rules = [basis for basis in active.selected.bases if len(basis) > 1]
        accepted = {_get_columns(rule) for rule in self._last_rules if rule in self._active_bases}
        for key in set(map(_get_columns, self._last_rules)) - accepted:
            self._gain_factors[key] = self._gain_factors.get(key, 1.0) * params.rejection_decay
        # A line's bend may hold for only some rows, which a symmetric seed cannot show.
        bends = np.flatnonzero(active.selected.kinds == REFINEMENT)[:_MAX_BEND_SEEDS]
        seeds = self._seeds + [active.selected.bases[k] for k in bends]
        queue = list(dict.fromkeys(self._list_relatives(rules) + seeds))
        queue.sort(key=lambda parent: -priorities.get(parent, math.inf))
        is_initial = not priorities and len(self._explained) <= _MAX_COLUMNS
        parents = queue[: _INITIAL_PARENTS if is_initial else int(params.n_parents)]
        gains = self._extend_parents(parents, priorities)
        best = sorted(gains, key=gains.__getitem__, reverse=True)[:_N_EXPANDED]
        relatives = dict.fromkeys(self._list_relatives(best))
        gains |= self._extend_parents([rule for rule in relatives if rule not in parents], {})
        best = sorted(gains, key=gains.__getitem__, reverse=True)[: int(params.n_candidates)]
        self._last_rules = [rule for rule in best if gains[rule] > 0]
        shorter = [parent for rule in rules if len(rule) > 2 for parent in list_parents(rule)]
        return self._last_rules + shorter[self._iteration % 4 :: 4]

    def _list_relatives(self, rules: list[Basis]) -> list[Basis]:
        """Return those of `rules` that can be extended, followed by the parents of all."""
        extensible = [rule for rule in rules if len(rule) < self._max_conditions]
        return extensible + [parent for rule in rules for parent in list_parents(rule)]

    def _estimate_explained(self, parent: Basis) -> float:
        """Estimate the fraction of `parent` that the model explains."""
        if parent in self._active_bases:
            return 0.99
        if len(parent) > 1:
            return self._active.params.explained_fraction / 2
        return self._explained[parent[0] >> COLUMN_SHIFT]

    def _extend_parents(self, parents: list[Basis], priorities: Gains) -> Gains:
        """Return the best children of `parents` with their net gains, and update `priorities`."""
        codes, gains = self._scan_parents(parents, list(map(self._estimate_explained, parents)), 2)
        penalty = self._rates.condition * (math.log(len(self._explained)) + 2) / self._n_windows
        children = {}
        for p, parent in enumerate(parents):
            max_gain = -1e30
            for code, gain in zip(codes[p].tolist(), gains[p].tolist(), strict=True):
                child = encoding.add_condition(parent, code)
                if gain > -math.inf and child not in self._active_bases:
                    if gain > 0 and self._gain_factors:
                        gain *= self._gain_factors.get(_get_columns(child), 1.0)
                    children[child] = gain - penalty * (len(parent) - 0.5)
                    max_gain = max(max_gain, gain)
            priorities[parent] = max_gain - _AGING_RATE * self._active.nat * self._iteration
        return children


def _get_columns(rule: Basis) -> tuple[int, ...]:
    return tuple([code >> COLUMN_SHIFT for code in rule])


def propose_standalone_rules(active: ActiveSet, max_conditions: int) -> list[Basis]:
    """Return rules that might replace the model: its rules, those with a condition negated, and
    conjunctions of the strongest bases of different lines, oriented to the same sign.
    """
    bases, binned, coefficients = active.selected.bases, active.binned, active.coefficients[0]
    effects = np.abs(coefficients) * active.firings.std(axis=1) * (active.selected.kinds != RULE)
    strongest = [k for k in np.argsort(-effects, kind="stable")[:5].tolist() if effects[k]]
    rules = [basis for basis in bases if len(basis) > 1]
    rules += [
        encoding.add_condition(parent, negated)
        for rule in rules
        for code, parent in zip(rule, list_parents(rule), strict=True)
        if (negated := encoding.negate_condition(binned, code))
    ]
    pairs = {k: (encoding.negate_condition(binned, bases[k][0]), bases[k][0]) for k in strongest}
    for sign in (1, -1):
        codes = {pair[bool(coefficients[k] * sign > 0)] for k, pair in pairs.items()} - {0}
        for length in range(2, min(max_conditions, 3) + 1):
            rules += combinations(sorted(codes, reverse=True), length)
    return [rule for rule in rules if len(set(_get_columns(rule))) == len(rule)]
