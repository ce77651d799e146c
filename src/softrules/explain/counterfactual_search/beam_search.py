"""A beam search for a set of moves that reaches a goal. The report's script takes the same steps.

It tries every single move, then extends the best sets by one feature at a time. The first sets that
reach the goal are shrunk toward the row for as long as they still reach it. Throughout, `sets` is
candidates × moves, and `rows` holds the index of each candidate's row.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from softrules._utils.arrays import BoolArray, FloatArray, IntArray
from softrules._utils.kernels import make_slices
from softrules.explain.counterfactual_search.moves import CandidateMoves
from softrules.tasks.target import OutputMargin

BEAM_WIDTH = 24  # sets of moves that are extended, per row
MAX_REFINED_SETS = 4  # sets that reach the goal and are shrunk, per row
BACKTRACK_STEP_COUNT = 16
MAX_STALLED_STEPS = 3  # added features without a better margin, after which a row is abandoned

_CELLS_PER_BLOCK = 1 << 19


@dataclass(frozen=True)
class CounterfactualSearch:
    """`distances` is rows × moves, and infinite where a move is not permitted."""

    encoded_rows: FloatArray
    moves: CandidateMoves
    distances: FloatArray
    margin_function: OutputMargin  # of changed encoded rows

    def search_rows(self, max_columns: int) -> FloatArray:
        """Return the rows after their best moves, unchanged if none are needed or found."""
        changed = self.encoded_rows.copy()
        margins = self.margin_function(self.encoded_rows, np.arange(len(changed)))
        rows: IntArray = np.flatnonzero(margins <= 0)
        sets: IntArray = np.zeros((len(rows), 0), np.intp)
        best_margins = [np.full(len(changed), -np.inf)] * MAX_STALLED_STEPS
        for depth in range(max_columns):
            if not len(rows):
                break
            rows, sets = self._extend_sets(rows, sets)
            margins = self._compute_margins(rows, sets)
            if len(valid := np.flatnonzero(margins > 0)):
                solved, best = self._select_smallest(rows[valid], sets[valid], margins[valid])
                changed[solved] = self._apply_moves(solved, best)
                is_unsolved = ~np.isin(rows, solved)
                rows, sets, margins = rows[is_unsolved], sets[is_unsolved], margins[is_unsolved]
            if not depth:
                keep_mask = self.moves.is_breakpoint[sets[:, 0]]
                rows, sets, margins = rows[keep_mask], sets[keep_mask], margins[keep_mask]
            beam = _select_per_group(rows, [-margins], BEAM_WIDTH)
            best_margins.append(best_margins[-1].copy())
            np.maximum.at(best_margins[-1], rows[beam], margins[beam])
            beam = beam[(best_margins[-1] > best_margins[-1 - MAX_STALLED_STEPS])[rows[beam]]]
            rows, sets = rows[beam], sets[beam]
        return changed

    def _extend_sets(self, rows: IntArray, sets: IntArray) -> tuple[IntArray, IntArray]:
        """Return the distinct extensions of `sets` by a move in another feature."""
        is_allowed = np.isfinite(self.distances[rows])
        for move in sets.T:
            is_allowed &= self.moves.is_breakpoint & ~self._mark_same_feature(move)
        parents, added = np.nonzero(is_allowed)
        rows, sets = rows[parents], np.sort(np.column_stack([sets[parents], added]), axis=1)
        distinct = _find_distinct(rows, sets) if sets.shape[1] > 1 else slice(None)
        return rows[distinct], sets[distinct]

    def _select_smallest(
        self, rows: IntArray, sets: IntArray, margins: FloatArray
    ) -> tuple[IntArray, IntArray]:
        """Return each distinct row with the smallest of its `sets`, which all reach the goal."""
        if sets.shape[1] > 1:
            order = np.argsort(-margins, kind="stable")
            order = order[_find_distinct(rows[order], self.moves.variable_indices[sets[order]])]
            order = order[_select_per_group(rows[order], [-margins[order]], MAX_REFINED_SETS)]
            rows, sets = rows[order], self._shrink_sets(rows[order], sets[order])
            margins = self._compute_margins(rows, sets)
        squared_distances = np.square(self.distances[rows[:, None], sets]).sum(axis=1)
        best = _select_per_group(rows, [squared_distances, margins], 1)
        return rows[best], sets[best]

    def _shrink_sets(self, rows: IntArray, sets: IntArray) -> IntArray:
        """Shrink all moves jointly, so that none stays at an extreme, and then each separately."""
        starts, ends = self.moves.find_nearest_moves(self.encoded_rows[rows], sets), sets
        for step in reversed(range(BACKTRACK_STEP_COUNT)):
            trials = starts + (ends - starts) * step // BACKTRACK_STEP_COUNT
            sets = np.where((self._compute_margins(rows, trials) > 0)[:, None], trials, sets)
        for k in range(sets.shape[1]):
            is_no_farther = self.distances[rows] <= self.distances[rows, sets[:, k], None]
            parents, replacements = np.nonzero(self._mark_same_feature(sets[:, k]) & is_no_farther)
            trials = sets[parents]
            trials[:, k] = replacements
            margins = self._compute_margins(rows[parents], trials)
            sort_keys = [margins <= 0, self.distances[rows[parents], replacements], margins]
            sets = trials[_select_per_group(parents, sort_keys, 1)]
        return sets

    def _mark_same_feature(self, move_indices: IntArray) -> BoolArray:
        return self.moves.variable_indices == self.moves.variable_indices[move_indices, None]

    def _compute_margins(self, rows: IntArray, sets: IntArray) -> FloatArray:
        margins = np.empty(len(rows))
        block_size = 1 + _CELLS_PER_BLOCK // (self.encoded_rows.shape[1] + 1)
        for block in make_slices(len(rows), block_size):
            changed = self._apply_moves(rows[block], sets[block])
            margins[block] = self.margin_function(changed, rows[block])
        return margins

    def _apply_moves(self, rows: IntArray, sets: IntArray) -> FloatArray:
        changed, moves = self.encoded_rows.T.take(rows, axis=1).T, self.moves
        changed[np.arange(len(rows))[:, None], moves.variable_indices[sets]] = moves.values[sets]
        return changed


def _select_per_group(groups: IntArray, sort_keys: list[Any], count: int) -> IntArray:
    """Return the indices of the first `count` members of each group, ordered by `sort_keys`."""
    order = np.lexsort((*sort_keys[::-1], groups))
    sorted_groups = groups[order]
    return order[np.arange(len(order)) - sorted_groups.searchsorted(sorted_groups) < count]


def _find_distinct(rows: IntArray, sets: IntArray) -> IntArray:
    """Return the sorted indices of the first occurrence of each (row, set) pair."""
    order = np.lexsort((*sets.T, rows))
    pairs = np.column_stack([rows, sets])[order]
    is_first = np.ones(len(order), bool)
    is_first[1:] = (pairs[1:] != pairs[:-1]).any(axis=1)
    return np.sort(order[is_first])
