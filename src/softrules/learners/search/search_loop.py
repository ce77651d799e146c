"""The search loop: fit the lines, then add, swap and drop bases until the gain stalls."""

import math

import numpy as np

from softrules._utils.arrays import FloatArray, IntArray
from softrules._utils.progress import report_progress
from softrules.learners.search import basis_encoding as encoding
from softrules.learners.search.active_set import ActiveSet
from softrules.learners.search.basis_encoding import COLUMN_SHIFT, MISSING, Basis
from softrules.learners.search.binning import BinnedData
from softrules.learners.search.candidates import CandidateGenerator, propose_standalone_rules
from softrules.learners.search.main_effects import list_initial_codes, screen_columns
from softrules.learners.search.objective import Objective, compute_scores
from softrules.learners.search.settings import SearchSettings
from softrules.learners.search.twins import find_twins

_PROGRESS_LABEL = "Searching for rules"
_MAX_INITIAL_BASES = 120
_REFINEMENT_ROUNDS = 3  # in which only lines are refined, before any rule is proposed
_RULES_ONLY_ENTRIES, _RULES_ONLY_ROUNDS = 3, 8  # the limits of the model that starts without lines
_SEPARABLE_LOSS = 0.1  # the fraction of the null loss under which classes are nearly separable
_DOMINANT_VARIANCE = 0.7  # the fraction of the score variance above which one rule dominates
_MAX_EXCEPTION_COVERAGE = 0.6  # of the rows that match a rule's narrower condition


def search_bases(
    binned: BinnedData, objective: Objective, settings: SearchSettings, column_factors: FloatArray
) -> ActiveSet:
    """Return the best lines and rules that the search finds within the limits of `settings`."""
    params = settings.get_hyperparameters(objective.loss)
    active = ActiveSet(binned, objective, params, column_factors)
    active.line_penalties, order = screen_columns(active)
    preferred = {*settings.user_variables, *settings.special_codes}
    preferred.update(np.flatnonzero(binned.directions).tolist())
    for twin, j in find_twins(binned, order, preferred).items():
        binned.representatives[twin] = j
    order = order[binned.representatives[order] == order]
    max_rules, max_conditions = settings.max_rules, min(settings.max_conditions, len(order))
    bases: list[Basis] = []
    for j in order[: max(2 * max_rules, 30)].tolist():
        if len(bases) < max(_MAX_INITIAL_BASES, 2 * max_rules):
            bases += [(code,) for code in list_initial_codes(binned, j)]
    active.fit_initial_lines(bases)
    _run_exchanges(active, CandidateGenerator(active, max_conditions, order), max_rules)
    if objective.loss.n_scores > 1:
        return active
    if max_conditions > 1 and active.n_entries > 1 and _is_rule_dominated(active):
        best = _try_rules_only(active, min(max_rules, _RULES_ONLY_ENTRIES), max_conditions, order)
        if best is not active:
            return best
    if active.line_columns and _rewrite_as_exceptions(active, max_rules):
        _rewrite_as_exceptions(active, max_rules)  # The other condition may need negation too.
    return active


def _run_exchanges(active: ActiveSet, generator: CandidateGenerator, max_rules: int) -> None:
    """Grow beyond `max_rules`, then shrink back to it while swapping in better rules."""
    params, scale = active.params, max(max_rules / 30, 1) ** 0.5
    max_excess = excess = math.ceil(params.excess_fraction * max_rules + 1)
    n_rounds, n_stalled = int(params.n_rounds * scale), 0
    active.exchange_bases([], max_rules + 2 * excess, 0)
    for _ in range(_REFINEMENT_ROUNDS):
        candidates = generator.propose_bases(include_rules=False)
        gain = active.exchange_bases(candidates, max_rules + excess, 8)
        if gain < 5 * active.nat + 0.02 * active.state.value:
            break
    for iteration in range(n_rounds):
        report_progress(_PROGRESS_LABEL, iteration, n_rounds)
        is_full = active.n_entries >= max_rules + excess
        if is_full or n_stalled or iteration > n_rounds / 2 or excess < max_excess:
            excess //= 2
        n_steps = int(min(params.initial_steps + iteration, params.max_steps * scale))
        gain = active.exchange_bases(generator.propose_bases(), max_rules + excess, n_steps)
        loss = active.state.value + params.stall_floor * active.null_loss
        n_stalled = n_stalled + 1 if gain < 0.5 * active.nat + params.stall_tolerance * loss else 0
        max_stalled = 2 if iteration or active.was_reverted else 1
        if n_stalled >= max_stalled and active.n_entries <= max_rules:
            break
    if params.length_penalty:  # Charging it from the start would exclude rules that lead to others.
        active.length_penalty = params.length_penalty
        active.exchange_bases([], max_rules, 0)
        active.exchange_bases(generator.propose_bases(), max_rules, int(params.max_steps))
    if active.n_entries > max_rules:
        active.exchange_bases([], max_rules, 0)
    report_progress(_PROGRESS_LABEL, n_rounds, n_rounds)


def _is_rule_dominated(active: ActiveSet) -> bool:
    """Return whether a few rules might explain the target of a single-score model."""
    is_separable = active.state.value < _SEPARABLE_LOSS * active.null_loss
    if is_separable and not active.objective.loss.has_dispersion:
        return True
    rules = [k for k, basis in enumerate(active.selected.bases) if len(basis) > 1]
    if not rules or active.n_entries > 4 * _RULES_ONLY_ENTRIES:
        return False
    variances = active.coefficients[0, rules] ** 2 * active.firings[rules].var(axis=1)
    scores = compute_scores(active.coefficients, active.firings)
    return variances.max() > _DOMINANT_VARIANCE * scores.var()


def _try_rules_only(
    active: ActiveSet, max_entries: int, max_conditions: int, order: IntArray
) -> ActiveSet:
    """Fit a small model without initial lines, and return it or `active`, whichever has less BIC.

    If one or two rules determine the target, lines fitted first can approximate them well enough
    to exclude them, and noise then adds more entries.
    """
    penalty = 0.5 * math.log(float(active.objective.weights.sum()) + 1)

    def compute_bic(model: ActiveSet) -> float:
        bases, penalties = model.selected.bases, model.selected.penalties
        columns = [code >> COLUMN_SHIFT for k in np.flatnonzero(penalties) for code in bases[k]]
        dof = model.dof + 2 * sum(not active.binned.n_categories[j] for j in columns)
        return model.state.value / active.noise + penalty * dof + penalties.sum()

    params = active.params._replace(
        dispersion_power=0, loss_power=0, no_line_penalty=0, rules_power=0
    )
    rules_only = ActiveSet(active.binned, active.objective, params, active.column_factors)
    rules_only.line_penalties = np.full(len(active.line_penalties), penalty)
    generator = CandidateGenerator(rules_only, max_conditions, order)
    standalone_rules = propose_standalone_rules(active, max_conditions)
    for iteration in range(_RULES_ONLY_ROUNDS):
        proposals = dict.fromkeys(generator.propose_bases() + standalone_rules)
        candidates = [basis for basis in proposals if basis not in rules_only.selected.bases]
        is_second_half = iteration >= _RULES_ONLY_ROUNDS / 2
        gain = rules_only.exchange_bases(candidates, max_entries if is_second_half else 1, 2)
        loss_gap = (rules_only.state.value - active.state.value) / active.null_loss
        if loss_gap > 0.7 * 0.6**iteration or (is_second_half and gain < rules_only.nat):
            break
    return min(active, rules_only, key=compute_bic)


def _rewrite_as_exceptions(active: ActiveSet, max_rules: int) -> bool:
    """Move main effects out of two-condition rules into lines, and return whether any moved.

    If most rows of `a` match `b`, then "IF a AND b" is mostly the effect of `a`. The same scores
    result from adding its coefficient to the line of `a`, and subtracting it "IF a AND not b".
    """
    binned = active.binned
    model = dict(zip(active.selected.bases, active.coefficients[0].tolist(), strict=True))
    rules: list[Basis] = [basis for basis in model if len(basis) == 2]
    bases = rules + [(code,) for rule in rules for code in rule]
    firings = np.empty((len(bases), len(active.objective.weights)), np.float32)
    encoding.write_firings(binned, encoding.pack_bases(bases), firings)
    coverage = dict(zip(bases, (firings @ active.objective.weights).tolist(), strict=True))
    line_columns, is_changed = set(active.line_columns), False
    max_lines = len(line_columns) + max(max_rules - active.n_entries, 0)
    for rule in rules:
        narrow, broad = sorted(rule, key=lambda code: coverage[(code,)])
        j, negated = narrow >> COLUMN_SHIFT, encoding.negate_condition(binned, broad, True)
        is_monotone = binned.directions[j] or binned.directions[broad >> COLUMN_SHIFT]
        is_fixed = is_monotone or binned.has_codes[broad >> COLUMN_SHIFT]
        is_main_effect = coverage[rule] > _MAX_EXCEPTION_COVERAGE * coverage[(narrow,)]
        if is_main_effect and negated and not is_fixed and len(line_columns | {j}) <= max_lines:
            coefficient, exception = model.pop(rule), encoding.add_condition((narrow,), negated)
            for basis, sign in (*_expand_condition(binned, narrow), (exception, -1)):
                model[basis] = model.get(basis, 0.0) + sign * coefficient
            line_columns.add(j)
            is_changed = True
    if is_changed:
        active.replace_bases(model)
    return is_changed


def _expand_condition(binned: BinnedData, code: int) -> list[tuple[Basis, int]]:
    """Approximate the rule condition `code` by a signed sum of the intercept and line bases."""
    j = code >> COLUMN_SHIFT
    if code & MISSING and binned.n_categories[j]:
        return [((), 1), ((encoding.negate_condition(binned, code),), -1)]
    missing = [((j << COLUMN_SHIFT | MISSING,), 0)] if binned.has_missing[j] else []
    return [((code & ~MISSING if any(encoding.decode_ramps(code)) else code,), 1), *missing]
