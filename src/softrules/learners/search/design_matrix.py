"""Basis functions in the data's units, for the final fit, and their decoding from the search."""

from collections.abc import Mapping
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from softrules._utils.arrays import Float32Array, FloatArray
from softrules.data.dataset import Batch, Dataset
from softrules.learners.search.active_set import ActiveSet
from softrules.learners.search.basis_encoding import COLUMN_SHIFT, MISSING, PRESENT, decode_ramps
from softrules.learners.search.binning import ColumnLayout
from softrules.learners.search.regularization import RULE, CoefficientPrior
from softrules.learners.search.settings import SearchSettings
from softrules.learners.search.special_codes import list_padding_knots
from softrules.model.firing import PackedProducts, compute_firings, pack_products
from softrules.model.naming import build_term_names
from softrules.model.plan import Factor, LookupFactor, PiecewiseFactor, build_factor
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Condition, Layer, Rule, Variable
from softrules.schema.columns import Column

LineBasis = PiecewiseFactor | LookupFactor


class ModelDesign(NamedTuple):
    """A model whose bases are the intercept, the centred `line_bases`, and the rules."""

    rules: RuleBase
    line_bases: list[LineBasis]
    coefficients: FloatArray
    prior: CoefficientPrior
    spikes: set[tuple[int, float]]  # (column, value) of each spike or sentinel
    prunable_columns: set[int]  # whose lines may lose redundant knots
    twins: Mapping[int, int] = {}  # from each excluded duplicate column to its representative

    def pack_products(self) -> PackedProducts:
        factors: list[Factor] = [*self.line_bases]
        products = [[], *([k] for k in range(len(factors)))]
        for rule in self.rules.rules:
            products.append(list(range(len(factors), len(factors) + len(rule.conditions))))
            factors += [build_factor(self.rules.variables[c.variable], c) for c in rule.conditions]
        return pack_products(factors, products)

    def compute_firings(self, batch: Batch) -> Float32Array:
        return compute_firings(self.pack_products(), batch.X.T).astype(np.float32)

    def list_columns(self) -> list[list[int]]:
        """Return the column indices of each basis."""
        rules = ([c.variable for c in rule.conditions] for rule in self.rules.rules)
        return [[], *([basis.variable] for basis in self.line_bases), *rules]

    def group_by_entry(self) -> list[list[int]]:
        """Return the basis indices of each line, and then of each rule."""
        lines: dict[int, list[int]] = {}
        for k, basis in enumerate(self.line_bases, 1):
            lines.setdefault(basis.variable, []).append(k)
        rule_indices = range(1 + len(self.line_bases), self.coefficients.shape[1])
        return [*lines.values(), *([k] for k in rule_indices)]


def tabulate_bases(bases: list[Any]) -> tuple[FloatArray, FloatArray]:
    """Return a line's knots, and the values of `bases` at each knot and for a missing value."""
    if isinstance(bases[0], LookupFactor):
        values = [(*basis.values, basis.missing) for basis in bases]
        return np.array(bases[0].categories, float), np.array(values).T
    ramps: list[Any] = [basis for basis in bases if len(basis.values) > 1] or bases
    knots = np.array(sorted({knot for ramp in ramps for knot in ramp.knots}))
    values = [(*np.interp(knots, basis.knots, basis.values), basis.missing) for basis in bases]
    return knots, np.array(values).T


class BasisDecoder:
    """Converts the codes of `active` to variables, line bases and conditions."""

    def __init__(
        self, active: ActiveSet, layout: ColumnLayout, dataset: Dataset, settings: SearchSettings
    ) -> None:
        self._active, self._binned, self._slots = active, active.binned, layout.slots
        self._user_variables, self._target = settings.user_variables, dataset.target
        self._variables = tuple(starmap(self._build_variable, enumerate(dataset.schema.columns)))

    def _build_variable(self, j: int, column: Column) -> Variable:
        name, kind, binned = column.name, column.kind, self._binned
        if kind == "category":
            return Variable(name, kind, column.categories)
        monotone, knots = int(binned.directions[j]), binned.knots[j]
        if j in self._user_variables:
            return replace(self._user_variables[j], monotone=monotone)
        if binned.is_crisp[j] and kind == "number":
            peaks = tuple(knots[: binned.n_bins[j]].tolist())
            return Variable(name, kind, tuple(f"{x:.15g}" for x in peaks), peaks, monotone=monotone)
        peaks = tuple(dict.fromkeys(knots.take(binned.grid[j]).tolist()))
        return Variable(name, kind, build_term_names(len(peaks), kind), peaks, monotone=monotone)

    def build_design(self) -> tuple[ModelDesign, Float32Array]:
        """Return the design of the selected bases, and their firings on the search's rows."""
        active, weights = self._active, self._active.objective.weights
        is_rule = active.selected.kinds == RULE
        order, stop = np.argsort(is_rule, kind="stable"), int((~is_rule).sum())
        bases = [active.selected.bases[k] for k in order.tolist()]
        firings, coefficients = active.firings[order], active.coefficients.take(order, axis=1)
        means = firings[1:stop] @ weights / weights.sum()
        firings[1:stop] -= means[:, None]
        coefficients[:, 0] += coefficients[:, 1:stop] @ means
        codes = [basis[0] for basis in bases[1:stop]]
        line_bases = list(map(self._decode_line_basis, codes, means.tolist()))
        antecedents = (tuple(map(self._decode_condition, rule[::-1])) for rule in bases[stop:])
        layer = Layer(tuple(Rule(0, conditions, (), 0.0) for conditions in antecedents))
        rules = RuleBase.from_target(self._target, self._variables, (layer,))
        prior = CoefficientPrior._make(field[order] for field in active.build_prior())
        spikes = {spike for code in codes for spike in self._list_spikes(code)}
        prunable = set(np.flatnonzero(~self._binned.is_crisp).tolist())
        pairs = enumerate(self._binned.representatives.tolist())
        twins = {twin: j for twin, j in pairs if twin != j}
        return ModelDesign(rules, line_bases, coefficients, prior, spikes, prunable, twins), firings

    def _list_spikes(self, code: int) -> list[tuple[int, float]]:
        """Return the spikes that the line basis `code` separates from their neighbours."""
        j, binned = code >> COLUMN_SHIFT, self._binned
        indices = [] if j in self._slots else _decode_vertices(code)[0]
        if binned.is_code[j, indices].any():
            return []
        step_ends = [k for low, high in pairwise(indices) if high == low + 1 for k in (low, high)]
        return [(j, float(binned.knots[j, k])) for k in step_ends if binned.knot_flags[j, k]]

    def _compute_memberships(self, code: int) -> list[float]:
        """Return the membership in `code` of each bin, without the missing bin."""
        j = code >> COLUMN_SHIFT
        knots = self._binned.knots[j, : self._binned.n_bins[j]]
        if j in self._slots:
            return [float(code >> slot & 1) for slot in range(len(knots))]
        indices, values = _decode_vertices(code)
        return np.interp(knots, knots[indices], values).tolist()

    def _decode_line_basis(self, code: int, mean: float) -> LineBasis:
        """Return the line basis `code`, less its `mean`."""
        j, binned = code >> COLUMN_SHIFT, self._binned
        if j in self._slots:
            centered = np.append(np.subtract(self._compute_memberships(code), mean), 0)
            *values, missing = centered[self._slots[j]].tolist()
            return LookupFactor(j, tuple(range(len(values))), tuple(values), 0.0, missing)
        indices, values = _decode_vertices(code)
        knots = binned.knots[j, indices].tolist()
        if binned.is_crisp[j]:  # It has a knot at each value, or at both ends of each term.
            variable, values = self._variables[j], self._compute_memberships(code)
            peaks = variable.peaks if j in self._user_variables else binned.knots[j].tolist()
            pairs = {*zip(peaks, values, strict=False), *zip(variable.ends, values, strict=False)}
            knots, values = map(list, zip(*sorted(pairs), strict=True))
        missing = 1 - mean if code & MISSING else 0.0
        return PiecewiseFactor(j, tuple(knots), tuple(value - mean for value in values), missing)

    def _decode_condition(self, code: int) -> Condition:
        j, binned, has_missing_bit = code >> COLUMN_SHIFT, self._binned, code & MISSING != 0
        memberships, n_terms = self._compute_memberships(code), len(self._variables[j].terms)
        # Too rare a missing value gets the mean membership. A 1 would print as "or missing".
        weights = binned.bin_weights[j, : len(memberships)]
        missing = min(round(float(weights @ memberships / weights.sum()), 2), 0.99)
        if j in self._slots:
            slots = self._slots[j]
            is_listed = np.append(memberships, has_missing_bit)[slots[:-1]] != has_missing_bit
            missing = memberships[slots[-1]] if slots[-1] < len(memberships) else missing
            return Condition(j, tuple(np.flatnonzero(is_listed).tolist()), missing, has_missing_bit)
        missing = float(has_missing_bit) if binned.has_missing[j] else missing
        indices, values = _decode_vertices(code)
        if len(indices) == 1:  # It tests only whether the value is missing.
            return Condition(j, tuple(range(n_terms if code & PRESENT else 0)), missing)
        if binned.is_crisp[j] and n_terms == len(memberships):
            return Condition(j, tuple(t for t in range(n_terms) if memberships[t] > 0.5), missing)
        low = int(n_terms > 3)  # the index of the term "low", which follows "very low"
        term = n_terms // 2 if values[0] == values[-1] else low if values[0] else n_terms - 1 - low
        knots = binned.knots[j, indices].tolist()
        for inner, outer in ((1, 0), (-2, -1)):  # A step to a special code is made just beside it.
            if binned.is_code[j, indices[outer]] and len(indices) != 3:
                padding = np.array(list_padding_knots(binned.values[j], [knots[outer]]))
                knots[inner] = float(padding[np.abs(padding - knots[inner]).argmin()])
        vertices = tuple(zip(knots, values, strict=True))
        return Condition(j, (term,), missing, corners=vertices)


def _decode_vertices(code: int) -> tuple[list[int], list[float]]:
    """Return the knot indices at which the slope of `code` changes, and its values there."""
    a, b, c, d = decode_ramps(code)
    vertices = ({a: 0.0, b: 1.0} if b else {}) | ({c: 1.0, d: 0.0} if d else {})
    vertices = dict(sorted(vertices.items())) or {0: float(code & PRESENT != 0)}
    return list(vertices), list(vertices.values())
