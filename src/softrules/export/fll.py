"""A model in the FuzzyLite Language: a zero-order Takagi-Sugeno engine that gives the scores.

Terms are formulas. FuzzyLite's built-in terms give a missing value membership 0 and, in C++, treat
values within 1e-6 as equal. So do its comparisons, and pyfuzzylite's min and max reject arrays.
"""

import json
import math
from decimal import Decimal
from itertools import pairwise
from typing import Any, NamedTuple

from msgspec.structs import asdict

from softrules._utils import expressions as nodes
from softrules._utils.errors import InputError
from softrules._utils.text import escape_unprintable
from softrules.export.input_tables import build_category_tables, get_missing_numbers
from softrules.export.names import Namespace, describe_components, to_identifier
from softrules.export.term_names import build_term_name
from softrules.model import Model
from softrules.model.lowering import Input, lower_model
from softrules.model.rulebase import RuleBase
from softrules.schema.columns import UNSEEN_CODE

# FuzzyLite's keywords, hedges and functions, which its rules cannot use as names.
_RESERVED_NAMES = """
    if is then and or with any extremely not seldom somewhat very x nan inf infinity
    gt ge eq neq le lt min max abs fabs ceil floor round exp log log10 log1p sqrt pow fmod pi
    sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh
"""
_WEIGHT = 1_000_000
_MAX_SUM_TERMS = 30  # a formula is evaluated recursively, so a long sum is split
_HEADER = f"""\
# Written by softrules. The outputs are scores, and the map's link says what they mean. Pass a
# category as its code, a date as days since 1970-01-01 and a missing value as nan. The lines that
# start with #| are the map: the names, the codes and the threshold or costs, as one JSON object.
# FuzzyLite for C++ skips a rule that fires by less than 1e-6, so each has a weight of {_WEIGHT}
# and its points are divided by that."""
_INPUT = "InputVariable: {}\n  enabled: true\n  range: {} {}\n  lock-range: true"
_OUTPUT = """OutputVariable: {}
  enabled: true
  range: {} {}
  lock-range: {}
  aggregation: none
  defuzzifier: WeightedSum TakagiSugeno
  default: nan
  lock-previous: false
  term: start Constant {}"""
_RULE_BLOCK = """RuleBlock: rules
  enabled: true
  conjunction: AlgebraicProduct
  disjunction: none
  implication: none
  activation: General"""


class _InputVariable(NamedTuple):
    """The range that x is locked to, and formulas for the factors' input and its missing flag."""

    low: float
    high: float
    value: str = "x"
    is_missing: str = "eq(x, nan)"


class _Rule(NamedTuple):
    id: int
    terms: list[nodes.FactorNode]
    points: list[float]


def export_model(model: Model) -> str:
    """Return the engine, after comments that map the model's names to the engine's."""
    program, descriptions = lower_model(model), describe_components(model.rules)
    intercepts, rule_list = _translate_scores(program.scores)
    rule_names, names = Namespace(), Namespace(_RESERVED_NAMES.split(), key=str.lower)
    rules = {rule_names.register_name(descriptions[rule.id][0]): rule for rule in rule_list}
    labels = model.rules.task.scored_outputs.values()
    outputs = {names.register_name(to_identifier(f"score {label}")): label for label in labels}
    all_terms = _build_term_names(model.rules, rules)
    inputs, propositions, lines = {}, {}, []
    for j, feature in program.inputs.items():
        name = names.register_name(to_identifier(feature.column.name))
        term_names = Namespace(_RESERVED_NAMES.split())
        inputs[name] = _describe_input(feature)
        terms = {factor: term for factor, term in all_terms.items() if factor.variable == j}
        variable = _build_input_variable(feature, list(terms))
        lines.append(_INPUT.format(name, *map(_format_number, (variable.low, variable.high))))
        for factor, requested_name in terms.items():
            term = term_names.register_name(requested_name)
            propositions[factor] = f"{name} is {term}"
            lines.append(f"  term: {term} Function {_format_factor(factor, variable)}")
    for k, name in enumerate(outputs):
        points = {key: rule.points[k] for key, rule in rules.items() if rule.points[k]}
        low = math.floor(intercepts[k] + sum(min(p, 0) for p in points.values()))
        high = math.ceil(intercepts[k] + sum(max(p, 0) for p in points.values()))
        limits = (0, max(high, 0), "true") if model.rules.nonnegative else (low, high, "false")
        lines.append(_OUTPUT.format(name, *limits, _format_number(intercepts[k])))
        for key, value in points.items():
            lines.append(f"  term: {key} Function {_format_operand(value)} / {_WEIGHT}")
    always, starts = f"{next(iter(outputs))} is any", (f"{name} is start" for name in outputs)
    lines += [_RULE_BLOCK, f"  rule: if {always} then {' and '.join(starts)}"]
    for key, rule in rules.items():
        antecedent = " and ".join(propositions[term] for term in rule.terms) or always
        if consequents := [f"{name} is {key}" for k, name in enumerate(outputs) if rule.points[k]]:
            lines.append(f"  # {escape_unprintable(descriptions[rule.id][1])}")
            lines.append(f"  rule: if {antecedent} then {' and '.join(consequents)} with {_WEIGHT}")
    header = f"{_HEADER}\n# Each output is a total. {model.rules.task.link.formula}"
    engine = f"Engine: {to_identifier(model.rules.target)}"
    return "\n".join([header, *_format_map(model, inputs, outputs), engine, *lines, ""])


def _build_term_names(rule_base: RuleBase, rules: dict[str, _Rule]) -> dict[nodes.FactorNode, str]:
    """Name each term as its condition, or else after the first line or rule that has it."""
    conditions = {rule.id: rule.conditions for rule in rule_base.rules}
    names: dict[nodes.FactorNode, str] = {}
    for rule in rules.values():
        for term, condition in zip(rule.terms, conditions.get(rule.id, ()), strict=False):
            if name := build_term_name(rule_base.variables[term.variable], condition):
                names.setdefault(term, name)
    for rule_name, rule in rules.items():
        for term in rule.terms:
            names.setdefault(term, f"in_{rule_name}")
    return names


def _translate_scores(node: nodes.Expression) -> tuple[list[float], list[_Rule]]:
    """Return the intercepts and a rule per product. A line is normalized, as a term must be."""
    match node:
        case nodes.Constant(values):
            return list(values), []
        case nodes.Step(value=value):
            return _translate_scores(value)
        case nodes.Total(_, stage) if stage.shifts:
            raise InputError(
                "FLL cannot express stacked layers, where one layer's output shifts the next one's "
                "input: export to SQL, Python or ONNX, or fit a single layer"
            )
        case nodes.Total(start, stage):
            intercepts, rules = _translate_scores(start)
            for product in stage.products:
                terms, points = [stage.factors[k] for k in product.factors], list(product.points)
                if len(terms) == 1:
                    terms[0], low, span = _normalize_factor(terms[0])
                    intercepts = [x + low * p for x, p in zip(intercepts, points, strict=True)]
                    points = [span * p for p in points]
                rules.append(_Rule(product.id, terms, points))
            return intercepts, rules
    raise nodes.UnsupportedNodeError("FLL", node)


def _normalize_factor(factor: nodes.FactorNode) -> tuple[nodes.FactorNode, float, float]:
    """Return a term from 0 to 1, `low` and `span`, such that `factor` = `low` + `span` × term."""
    match factor:
        case nodes.Piecewise(_, missing, pairs):
            scalars = [missing]
        case nodes.Lookup(_, missing, pairs, default):
            scalars = [missing, default]
        case nodes.Gaussian():
            return factor, 0.0, 1.0
        case _:
            raise nodes.UnsupportedNodeError("FLL", factor)
    values = [*(y for _, y in pairs), *scalars]
    if min(values) >= 0 and max(values) <= 1:
        return factor, 0.0, 1.0
    low, span = min(values), max(values) - min(values) or 1.0
    missing, *defaults = ((y - low) / span for y in scalars)
    scaled: Any = tuple((x, (y - low) / span) for x, y in pairs)
    return type(factor)(factor.variable, missing, scaled, *defaults), low, span


def _format_map(model: Model, inputs: dict[str, Any], outputs: dict[str, str]) -> list[str]:
    scale = model.rules.scale
    content = {
        "inputs": inputs,
        "outputs": outputs,
        "link": model.rules.link,
        "classes": model.rules.classes,
        "decision": asdict(model.decision) | {"reason": str(model.decision.reason)},
        "scale": scale and {"offset": scale.offset, "factor": scale.factor},
    }
    # JSON escapes replace the characters that an FLL reader might treat as a line ending.
    lines = json.dumps(content, indent=1, ensure_ascii=False).split("\n")
    escaped = ("".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in x) for x in lines)
    return [f"#| {line}" for line in escaped]


def _describe_input(feature: Input) -> dict[str, Any]:
    column = feature.column
    entry: dict[str, Any] = {"column": column.name, "kind": column.kind}
    if column.kind == "category":
        exact = build_category_tables(column, feature.codes).exact
        codes = {text: int(column.codes[category]) for text, category in exact.items() if category}
        entry |= {"codes": codes, "unseen": int(UNSEEN_CODE), "missing": column.missing_codes}
    return entry


def _build_input_variable(feature: Input, factors: list[nodes.FactorNode]) -> _InputVariable:
    if feature.column.kind == "category":
        return _InputVariable(UNSEEN_CODE, len(feature.column.categories))
    knots = [x for f in factors if isinstance(f, nodes.Piecewise) for x, _ in f.knots]
    low, high = feature.bounds or (min(knots, default=0.0), max(knots, default=0.0))
    if not (codes := get_missing_numbers(feature.column)):
        return _InputVariable(low, high)
    # The range extends past the declared missing values, so that no other value is locked to one.
    tests = ["eq(x, nan)", *(f"eq(pow(0, abs(x - {_format_operand(code)})), 1)" for code in codes)]
    value = f"({_format_piecewise(((low, low), (high, high)), 'x')})" if feature.bounds else "x"
    margin = high - low or 1.0
    bounds = min(low, min(codes) - margin), max(high, max(codes) + margin)
    return _InputVariable(*bounds, value, f"({' + '.join(tests)})")


def _format_factor(factor: nodes.FactorNode, variable: _InputVariable) -> str:
    x, is_missing = variable.value, variable.is_missing
    match factor:
        case nodes.Piecewise(knots=knots):
            value = _format_piecewise(knots, x)
        case nodes.Lookup(entries=entries, default=default):
            offsets = (f"{_format_operand(y - default)} * eq(x, {code})" for code, y in entries)
            value = _format_sum([_format_operand(default), *offsets])
        case nodes.Gaussian(terms=terms):
            distances = (f"({x} - {_format_operand(p)}) / {_format_number(w)}" for p, w in terms)
            complements = (f"(1 - exp(0 - 0.5 * pow({distance}, 2)))" for distance in distances)
            value = f"1 - {' * '.join(complements) or 1}"
        case _:
            raise nodes.UnsupportedNodeError("FLL", factor)
    # Formulas have no conditional, but pow(value, 0) is 1 even for nan.
    return f"pow({value}, 1 - {is_missing}) * pow({_format_number(factor.missing)}, {is_missing})"


def _format_number(value: float) -> str:
    """Format `value` exactly and without an exponent, whose sign would be read as an operator."""
    return f"{Decimal(repr(float(value) + 0.0)):f}".removesuffix(".0")


def _format_operand(value: float) -> str:
    return f"(0 - {_format_number(-value)})" if value < 0 else _format_number(value)


def _format_piecewise(knots: nodes.Pairs, x: str) -> str:
    terms = [_format_operand(knots[0][1])]
    for (start, y0), (end, y1) in pairwise(knots):
        if y1 != y0:
            ramp = f"({x} - {_format_operand(start)}) / {_format_number(end - start)}"
            terms.append(f"{_format_operand(y1 - y0)} * (abs({ramp}) - abs({ramp} - 1) + 1) / 2")
    return _format_sum(terms)


def _format_sum(terms: list[str]) -> str:
    while len(terms) > _MAX_SUM_TERMS:
        starts = range(0, len(terms), _MAX_SUM_TERMS)
        terms = [f"({' + '.join(terms[i : i + _MAX_SUM_TERMS])})" for i in starts]
    return " + ".join(terms)
