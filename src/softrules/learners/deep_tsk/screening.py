"""Screen pools of random rules, and choose their number by cross-validating the screening."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.linalg import cho_solve

from softrules._utils.arrays import Array, FloatArray, IntArray
from softrules.data.dataset import Dataset
from softrules.data.in_memory import InMemoryDataset
from softrules.learners.deep_tsk.calibration import MIN_TEMPERATURE, HeldOutScores, fit_calibration
from softrules.learners.deep_tsk.candidates import CandidatePool, PoolSampler
from softrules.learners.deep_tsk.folds import ScreeningRows
from softrules.learners.deep_tsk.forward_selection import ForwardSelection
from softrules.learners.deep_tsk.layer_stack import LayerStack
from softrules.learners.deep_tsk.random_layers import LayerSampler
from softrules.model.structure import Layer

_MAX_LAYER_SIZES = (50, 75, 125)  # if the size is automatic
_ROUND_RULES = 25  # A larger layer is screened in rounds, each with a pool of its own.
_MAX_POOL_SIZE = 5_000  # unless one rule has more candidates
_RULE_PENALTY = 0.1  # Each rule must remove this fraction of one row's variance.
# More rules must gain this fraction of the remaining error or, if smaller, of the error removed.
_TOLERANCE = 0.01
# Cross-validation stops at this multiple of the best rule count, plus this many rules.
_STOP_FACTOR, _STOP_MARGIN = 1.25, 10
_MIN_DROP_LOSS = 2  # in residual variances, as in Akaike's criterion
_MIN_ROWS_PER_PENALTY = 50


class Round(NamedTuple):
    """A pool, of which the layer at index `depth` keeps up to `rule_count` rules."""

    depth: int
    pool: CandidatePool
    rule_count: int


class RuleScreener:
    """Selects layers for the empty `stack`, on the `rows` of `dataset`."""

    def __init__(
        self, stack: LayerStack, sampler: LayerSampler, dataset: Dataset, rows: ScreeningRows
    ) -> None:
        self._stack, self._sampler, self._rows = stack, sampler, rows
        self._dataset = InMemoryDataset(dataset.schema, dataset.target, rows.batch, n_jobs=1)
        self._targets = stack.ridge.coding.encode_targets(rows.batch.y)
        # The targets of two classes are each other's negative, so one is enough.
        self._fitted_targets = self._targets.T[-len(stack.rules.base) :]
        self._row_count = float(rows.batch.weight.sum())
        self._penalty = min(stack.ridge.penalty, 1, self._row_count / _MIN_ROWS_PER_PENALTY)
        self._inputs = self._compute_inputs(stack)

    def screen_layers(self, sizes: Sequence[int], n_candidates: int) -> tuple[list[Layer], float]:
        """Return unfitted layers of at most `sizes`, or of a selected size if that is empty.

        Also return the temperature of the held-out folds, unless leave-one-out scores suffice.
        """
        ridge, rows = self._stack.ridge, self._rows
        # Those scores ignore groups, but cross-validating a very large stack takes too long.
        is_grouped = rows.has_groups and sum(sizes) <= sum(_MAX_LAYER_SIZES)
        needs_temperature = ridge.coding.has_classes and (is_grouped or not rows.is_minority)
        if sizes:
            rounds = list(self._draw_rounds(sizes, n_candidates))
            held_out = self._cross_validate(rounds) if needs_temperature else None
            layers = self._select_layers(rounds)
        else:
            limits = [sum(_MAX_LAYER_SIZES)] if ridge.readout == "last" else _MAX_LAYER_SIZES
            rounds, held_out = self._select_size(self._draw_rounds(limits, n_candidates))
            layers = self._prune_layers(self._select_layers(rounds))
        if held_out and needs_temperature:
            return layers, fit_calibration(held_out, has_bias=True, is_size_selected=not sizes)[0]
        return layers, MIN_TEMPERATURE

    def _draw_rounds(self, layer_sizes: Sequence[int], n_candidates: int) -> Iterator[Round]:
        """Yield the rounds of each layer, with `n_candidates` for each rule."""
        sampler = PoolSampler(self._sampler)
        step = int(np.clip(_MAX_POOL_SIZE // n_candidates, 1, _ROUND_RULES))
        for depth, size in enumerate(layer_sizes):
            for start in range(0, size, step):
                rule_count = min(step, size - start)
                yield Round(depth, sampler.draw_pool(rule_count * n_candidates), rule_count)

    def _select_size(self, rounds: Iterable[Round]) -> tuple[list[Round], HeldOutScores]:
        """Return the fewest leading rules of `rounds` whose held-out error is near the lowest."""
        selection = self._start_selection(1 - self._rows.held_out)
        cells = np.nonzero(self._rows.held_out)
        weights = (self._rows.held_out * self._rows.batch.weight)[cells] / self._row_count
        targets = self._fitted_targets.T[cells[1]].astype(np.float32)

        def compute_error() -> float:
            scores = targets - selection.residuals[cells[0], :, cells[1]]
            return float((weights @ self._stack.ridge.coding.compute_errors(scores, targets)).sum())

        errors, steps = [compute_error()], list[Round]()
        penalty = _RULE_PENALTY * errors[0] / self._row_count
        best_count, residuals = 0, {0: selection.residuals.copy()}  # of the acceptable counts
        for round_, _ in _iter_steps(selection, rounds, self._inputs):
            steps.append(round_)
            errors.append(compute_error() + penalty * len(steps))
            if errors[-1] < (lowest := min(errors[:-1])):
                residuals[len(steps)], lowest = selection.residuals.copy(), errors[-1]
            limit = lowest + _TOLERANCE * min(lowest, errors[0] - lowest)
            residuals = {count: x for count, x in residuals.items() if errors[count] <= limit}
            best_count = min(residuals)
            if len(steps) >= _STOP_FACTOR * best_count + _STOP_MARGIN:
                break
        groups = (list(group) for _, group in groupby(steps[:best_count], id))
        selected = [group[0]._replace(rule_count=len(group)) for group in groups]
        return selected, self._build_scores(residuals[best_count])

    def _cross_validate(self, rounds: Sequence[Round]) -> HeldOutScores:
        """Return the scores of each fold's rows, from a screening of `rounds` on the other rows."""
        if self._stack.ridge.readout == "last":
            rounds = [round_ for round_ in rounds if round_.depth == rounds[-1].depth]
        selection = self._start_selection(1 - self._rows.held_out)
        for _ in _iter_steps(selection, rounds, self._inputs):
            pass
        return self._build_scores(selection.residuals)

    def _select_layers(self, rounds: Sequence[Round]) -> list[Layer]:
        """Return the unfitted layers, each of which is selected on its own shifted input."""
        stack, inputs, layers = self._stack, self._inputs, list[Layer]()
        selection = self._start_selection()
        for _, layer_rounds in groupby(rounds, lambda round_: round_.depth):
            if layers:
                stack = stack.append_layer(layers[-1], self._dataset)
                inputs = self._compute_inputs(stack)
            if stack.ridge.readout == "last":  # The layer must explain the whole target.
                selection = self._start_selection()
            steps = _iter_steps(selection, layer_rounds, inputs)
            if not (antecedents := [x.pool.get_antecedent(best[0]) for x, best in steps]):
                break
            layers.append(self._sampler.build_layer(antecedents, layers))
        return layers or [Layer(())]

    def _prune_layers(self, layers: Sequence[Layer]) -> list[Layer]:
        """Return `layers` without the rules that later selections have made redundant."""
        stack = self._stack
        for layer in layers:
            stack = stack.append_layer(layer, self._dataset)
        factor, cross = stack.factorize_readout()
        inverse = cho_solve((factor, True), np.eye(len(factor)))
        weights = inverse @ cross
        deviations = self._targets - stack.target_means
        error = self._rows.batch.weight @ (deviations**2).sum(axis=1) - (weights * cross).sum()
        min_drop_loss = _MIN_DROP_LOSS / len(self._fitted_targets) ** 0.5 * error / self._row_count
        keep_mask = np.ones(len(factor), bool)
        while len(indices := np.flatnonzero(keep_mask)) > 1:
            drop_losses = (weights[indices] ** 2).sum(axis=1) / inverse[indices, indices]
            if drop_losses.min() >= min_drop_loss:
                break
            k = indices[drop_losses.argmin()]
            ratios = inverse[:, k, None] / inverse[k, k]
            weights, inverse = weights - ratios * weights[k], inverse - ratios * inverse[k]
            keep_mask[k] = False
        is_kept, pruned = iter(keep_mask), list[Layer]()
        for layer in layers:
            if antecedents := [rule.conditions for rule in layer.rules if next(is_kept)]:
                pruned.append(self._sampler.build_layer(antecedents, pruned))
        return pruned or list(layers)

    def _start_selection(self, fractions: FloatArray | float = 1.0) -> ForwardSelection:
        weights = np.atleast_2d(fractions * self._rows.batch.weight)
        return ForwardSelection(self._fitted_targets, weights, self._penalty)

    def _compute_inputs(self, stack: LayerStack) -> FloatArray:
        """Return the input (variables × rows) of the layer that follows `stack`."""
        engine = replace(stack.rules, layers=(*stack.rules.layers, Layer(()))).engine
        *_, (inputs, _) = engine.iter_layers(self._rows.batch.X)
        return np.ascontiguousarray(inputs)

    def _build_scores(self, residuals: Array) -> HeldOutScores:
        folds, indices = np.nonzero(self._rows.held_out)
        scores = self._fitted_targets.T[indices] - residuals[folds, :, indices]
        if scores.shape[1] < self._targets.shape[1]:
            scores = np.hstack([-scores, scores])
        weights = (self._rows.held_out * self._rows.batch.weight)[folds, indices]
        return HeldOutScores(scores, self._targets[indices], weights, self._row_count)


def _iter_steps(
    selection: ForwardSelection, rounds: Iterable[Round], inputs: FloatArray
) -> Iterator[tuple[Round, IntArray]]:
    """Advance `selection` through `rounds`, and yield each step's round and candidate indices."""
    for round_ in rounds:
        firings, lengths = round_.pool.compute_firings(inputs), round_.pool.count_conditions()
        for best in selection.iter_steps(firings, lengths, round_.rule_count):
            yield round_, best
