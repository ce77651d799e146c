"""Closed-form leave-one-out ridge scores, and the sizes of unscreened layers by them."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from msgspec.structs import replace
from scipy.linalg import solve_triangular
from scipy.linalg.blas import dtrmm

from softrules._utils.arrays import FloatArray
from softrules._utils.kernels import make_slices
from softrules.data.dataset import Dataset
from softrules.data.in_memory import InMemoryDataset
from softrules.data.sampling import DistinctRowSample
from softrules.learners.deep_tsk.layer_stack import LayerStack
from softrules.learners.deep_tsk.products import BLOCK_ROWS
from softrules.learners.deep_tsk.random_layers import LayerSampler
from softrules.model.structure import Layer

_RULE_COUNTS = (1, 2, 3, 4, 6, 8, 11, 15, 20, 25, 30, 40, 50, 65, 80, 100, 125, 150)
_MAX_DEPTH = 3
# More rules must gain this fraction of the remaining error or, if smaller, of the error removed.
_TOLERANCE = 0.01


def iter_left_out_scores(
    stack: LayerStack, ends: list[int], sample: DistinctRowSample
) -> Iterator[tuple[slice, FloatArray]]:
    """Yield each block of `sample` with its scores (ends × rows × outputs).

    For each of `ends`, the readout uses only the rules before that index. One Cholesky factor
    serves all of them, because its leading block is the factor of the leading rules.
    """
    start, (firing_centers, target_centers) = stack.readout_start, stack.compute_centers()
    factor, cross = stack.factorize_readout()
    whitener = solve_triangular(factor, np.eye(len(factor)), lower=True)
    coefficients = whitener @ cross
    spans = [slice(low - start, high - start) for low, high in pairwise([start, *ends])]
    for block in make_slices(len(sample.unit_weights), BLOCK_ROWS):
        firings = stack.rules.engine.compute_firings(sample.batch.X[block])[:, start:]
        whitened = dtrmm(1.0, whitener, firings - firing_centers, side=1, lower=1, trans_a=1).T
        scores = np.cumsum([whitened[span].T @ coefficients[span] for span in spans], axis=0)
        norms = np.cumsum([np.einsum("kn,kn->n", whitened[k], whitened[k]) for k in spans], axis=0)
        norms += stack.ridge.is_screened / stack.total_weight
        leverage = np.minimum(norms * sample.unit_weights[block], 1 - 1e-9)[:, :, None]
        targets = stack.ridge.coding.encode_targets(sample.batch.y[block])
        yield block, (scores + target_centers - leverage * targets) / (1 - leverage)


def select_layers(
    stack: LayerStack, sampler: LayerSampler, dataset: Dataset, sample: DistinctRowSample
) -> list[Layer]:
    """Draw surplus rules for each layer and keep the best prefix, until a layer gains nothing."""
    batch = sample.batch
    dataset = InMemoryDataset(dataset.schema, dataset.target, batch, n_jobs=1)
    # The sample is the training set here, so a row's leverage follows its weight in the sample.
    sample = sample._replace(unit_weights=batch.weight / sample.copy_counts)
    coding = stack.ridge.coding
    targets = coding.encode_targets(batch.y)
    deviations = targets - np.average(targets, axis=0, weights=batch.weight)
    null_error = np.average((deviations**2).sum(axis=1), weights=batch.weight)
    layers: list[Layer] = []
    previous_error, rule_count = np.inf, _RULE_COUNTS[-1]
    for _ in range(_MAX_DEPTH):
        pool = sampler.draw_layer(rule_count, layers)
        counts = [count for count in _RULE_COUNTS if count <= rule_count]
        ends = [len(stack.gram) + count for count in counts]
        errors = np.zeros(len(counts))
        for block, scores in iter_left_out_scores(stack.append_layer(pool, dataset), ends, sample):
            errors += (batch.weight[block] @ coding.compute_errors(scores, targets[block])).sum(1)
        errors /= batch.weight.sum()
        tolerance = _TOLERANCE * min(errors.min(), abs(null_error - errors.min())) + 1e-9
        best = int(np.argmax(errors <= errors.min() + tolerance))
        if errors[best] + tolerance >= previous_error:
            break
        previous_error, rule_count = errors[best], counts[best]
        layers.append(replace(pool, rules=pool.rules[:rule_count]))
        stack = stack.append_layer(layers[-1], dataset)
    return layers
