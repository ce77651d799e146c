"""Pools of random candidate rules, held as arrays of indices into a table of conditions."""

from functools import cache
from math import ceil
from typing import NamedTuple

import numpy as np

from softrules._utils.arrays import Array, FloatArray, IntArray
from softrules._utils.kernels import kernel
from softrules.learners.deep_tsk.random_layers import Antecedent, LayerSampler
from softrules.model.firing import compute_firings, pack_antecedents
from softrules.model.structure import Condition, Variable

_TermSet = tuple[tuple[int, ...], bool]  # a condition's terms, and whether it is negated

_MAX_ADJACENT_TERMS = 3  # in a condition on a number
_MAX_CATEGORY_OPTIONS = 24  # the negated categories, and likewise the subsets, of a feature
_DRAWS_PER_CANDIDATE = 2  # Duplicates are discarded.
_MIN_MEMBERSHIP = 1e-4  # A product of smaller ones could be subnormal in float32, and so slow.


class CandidatePool(NamedTuple):
    """Rules as rows of `indices` into `conditions`. The index -1 pads a short rule."""

    variables: tuple[Variable, ...]
    conditions: list[Condition]
    indices: IntArray

    def get_antecedent(self, index: int) -> Antecedent:
        return tuple(self.conditions[k] for k in self.indices[index].tolist() if k >= 0)

    def count_conditions(self) -> IntArray:
        return np.count_nonzero(self.indices >= 0, axis=1)

    def compute_firings(self, inputs: FloatArray) -> Array:
        """Return the firings (candidates × rows) in float32, for `inputs` (variables × rows)."""
        packed = pack_antecedents(self.variables, [*([c] for c in self.conditions), []])
        memberships = compute_firings(packed, inputs).astype(np.float32)
        memberships *= memberships >= _MIN_MEMBERSHIP
        firings = np.empty((len(self.indices), inputs.shape[1]), np.float32)
        _multiply_rows(memberships, self.indices, firings)
        return firings


@kernel
def _multiply_rows(factors: Array, indices: IntArray, products: Array) -> None:
    """Multiply the rows of `factors` that each row of `indices` lists. The last factor is 1."""
    for k in range(len(indices)):
        product = products[k]
        first, second = factors[indices[k, 0]], factors[indices[k, 1]]
        for i in range(len(product)):
            product[i] = first[i] * second[i]
        for j in range(2, indices.shape[1]):
            if indices[k, j] >= 0:
                factor = factors[indices[k, j]]
                for i in range(len(product)):
                    product[i] *= factor[i]


class PoolSampler:
    """Draws pools of rules, with the features and the random generator of `sampler`."""

    def __init__(self, sampler: LayerSampler) -> None:
        self._sampler = sampler
        self._max_length = len(sampler.features)
        if sampler.mean_conditions:
            self._max_length = min(self._max_length, ceil(sampler.mean_conditions) + 1)
        self._options = list(map(self._list_term_sets, sampler.features.tolist()))
        self._option_counts = np.array(list(map(len, self._options)), int)
        self._conditions: dict[tuple[int, int], Condition] = {}

    def draw_pool(self, size: int) -> CandidatePool:
        """Return up to `size` distinct random rules."""
        rng, variables = self._sampler.rng, self._sampler.variables
        if not self._options:
            return CandidatePool(variables, [], np.empty((0, 2), np.int64))
        features = self._draw_features(_DRAWS_PER_CANDIDATE * size)
        # A code is a feature and one of its options. The padding code sorts last.
        stride = int(self._option_counts.max())
        padding = len(self._options) * stride
        codes = features * stride + rng.integers(self._option_counts[features])
        codes = np.sort(np.where(features < 0, padding, codes))
        hashes = codes @ rng.integers(2**62, size=codes.shape[1])
        codes = codes[np.sort(np.unique(hashes, return_index=True)[1])[:size]]
        distinct = np.unique(codes[codes < padding])
        conditions = [self._get_condition(*divmod(code, stride)) for code in distinct.tolist()]
        indices = np.where(codes < padding, np.searchsorted(distinct, codes), -1)
        return CandidatePool(variables, conditions, indices)

    def _draw_features(self, rule_count: int) -> IntArray:
        """Return a row of distinct features for each rule, padded with -1."""
        rng, n_features = self._sampler.rng, len(self._options)
        width = max(self._max_length, 2)
        if self._sampler.mean_conditions is None:  # a fair coin for each feature
            features = np.tile(np.arange(width) % n_features, (rule_count, 1))
            features = rng.permuted(features, axis=1)
        else:
            features = rng.integers(n_features, size=(rule_count, width))
        lengths = rng.binomial(n_features, self._sampler.feature_rate, rule_count)
        features[np.arange(width) >= lengths.clip(1, self._max_length)[:, None]] = -1
        features.sort()
        features[:, 1:][np.diff(features) == 0] = -1
        return features

    def _get_condition(self, feature: int, option: int) -> Condition:
        if (key := (feature, option)) not in self._conditions:
            index, term_set = int(self._sampler.features[feature]), self._options[feature][option]
            self._conditions[key] = self._sampler.build_condition(index, *term_set)
        return self._conditions[key]

    def _list_term_sets(self, index: int) -> list[_TermSet]:
        """Return the conditions that a candidate may have on the variable at `index`."""
        means = self._sampler.means[index]
        if self._sampler.variables[index].kind != "category":
            return _list_adjacent_terms(len(means))
        # Rounding keeps the order of tied categories independent of the order of the rows.
        common = np.argsort(-means.round(10), kind="stable")[: np.count_nonzero(means)].tolist()
        term_sets: list[_TermSet] = [((k,), False) for k in common]
        if len(means) > 2:
            term_sets += [((k,), True) for k in common[:_MAX_CATEGORY_OPTIONS]]
        for _ in range(min(2 * len(common) - 4, _MAX_CATEGORY_OPTIONS)):
            condition = self._sampler.draw_condition(index)
            if 1 < len(condition.terms) < len(means) - 1:
                term_sets.append((condition.terms, condition.negated))
        return list(dict.fromkeys(term_sets))


@cache
def _list_adjacent_terms(term_count: int) -> list[_TermSet]:
    return [
        (tuple(range(start, start + length)), False)
        for length in range(1, min(_MAX_ADJACENT_TERMS, term_count - 1) + 1)
        for start in range(term_count - length + 1)
    ]
