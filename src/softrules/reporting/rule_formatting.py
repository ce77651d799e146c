"""Points, conditions, rules and lines as text."""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal

from softrules._utils.text import format_name
from softrules._utils.translation import Language, translate_message, translate_term
from softrules.model.category_order import find_natural_order
from softrules.model.structure import Condition, Line, Rule, RuleStructure, Variable, compute_knots
from softrules.reporting.line_cells import (
    build_line_cells,
    choose_label_suffix,
    find_named_knots,
    format_cell_labels,
    list_affected_scores,
)
from softrules.reporting.shape_naming import choose_notch_word, choose_shape_name, split_notch
from softrules.reporting.value_formatting import (
    format_interval,
    format_term,
    format_value,
    is_discrete,
)

PointsFormatter = Callable[[float], str]

_APPROXIMATE_DIGITS = 4  # significant digits of a deep regressor's largest points


def format_points(points: float, digits: int = 2) -> str:
    """Format `points` with `digits` decimals where that is exact, and otherwise with one more."""
    return f"{points + 0.0:+,.{digits + (round(points, digits) != points)}f}"


def count_point_decimals(rules: RuleStructure) -> int:
    """Return the decimals of the points: two, or as many as the target's unit needs."""
    if not rules.task.link.has_target_units:
        return 2
    rows = [rule.points for rule in rules.rules]
    if is_approximate(rules):
        largest = max((abs(points) for row in rows or [rules.base] for points in row), default=0)
        return max(0, _APPROXIMATE_DIGITS - 1 - math.floor(math.log10(largest or 1)))
    rows += [rules.base, *(row for line in rules.lines for row in (*line.points, line.missing))]
    return max(_count_decimals(points, 12) for row in rows for points in row)


def is_approximate(rules: RuleStructure) -> bool:
    """Return whether the page shortens the numbers of `rules`, as it does for a deep model."""
    return any(x.shift for x in rules.layers) or any(x.widths for x in rules.variables)


def build_points_formatter(rules: RuleStructure) -> PointsFormatter:
    """Return a function that prints the points of `rules` exactly, with any multiplier."""
    digits = count_point_decimals(rules)
    if is_approximate(rules):
        has_units = rules.task.link.has_target_units
        return (lambda points: f"{points:+z,.{digits}f}") if has_units else format_points

    def format_exactly(points: float) -> str:
        if not points:
            return "0"
        text = f"{points:+,.{max(digits, _count_decimals(points, 15))}f}"
        return text + rules.task.link.format_multiplier(points)

    return format_exactly


def _count_decimals(number: float, significant_digits: int) -> int:
    return max(0, -int(Decimal(f"{number:.{significant_digits}g}").as_tuple().exponent))


def format_scores(rules: RuleStructure, points: Sequence[float], formatter: PointsFormatter) -> str:
    """Format one score's `points` or, of many classes, the non-zero ones in descending order."""
    if len(points) == 1:
        return formatter(points[0])
    pairs = sorted(zip(points, format_class_labels(rules), strict=True), key=lambda pair: -pair[0])
    return ", ".join(f"{label} {formatter(p)}" for p, label in pairs if p) or "0"


def format_class_labels(rules: RuleStructure) -> list[str]:
    """Return the name of each class as it precedes its points."""
    names = list(map(format_name, rules.classes))
    suffix = choose_label_suffix(names)
    return [name + suffix for name in names]


def format_rule_points(rules: RuleStructure, points: tuple[float, ...]) -> str:
    """Format the `points` of a rule or of the intercept, as the page does."""
    return format_scores(rules, points, build_points_formatter(rules))


def is_presence_test(variable: Variable, condition: Condition) -> bool:
    """Return whether every value that is not missing has membership 1 in `condition`."""
    if variable.kind == "category":
        return condition.negated and not condition.terms
    has_all_terms = len(condition.terms) == len(variable.terms)
    return has_all_terms and not (condition.corners or variable.widths)


def format_condition(variable: Variable, condition: Condition, language: Language) -> str:
    name, terms = format_name(variable.name), condition.terms
    if not terms and not condition.negated:
        return translate_message("{} is missing", language, name)
    if variable.kind == "category" and len(terms) > 1 and (order := find_natural_order(variable)):
        terms = tuple(filter(set(terms).__contains__, order))
    labels = [format_term(variable, term, language) for term in terms]
    if is_presence_test(variable, condition):
        text = translate_message("{} is known", language, name)
    elif variable.kind != "category" and not variable.widths:
        text = _format_linear_condition(variable, condition, labels, language)
    elif not condition.negated:
        text = translate_message("{} is {}", language, name, _join_with_or(labels, language))
    elif len(labels) == 1:
        text = translate_message("{} is not {}", language, name, labels[0])
    else:
        text = translate_message("{} is none of {}", language, name, ", ".join(labels))
    return translate_message("{} (or missing)", language, text) if condition.missing == 1 else text


def _join_with_or(labels: Sequence[str], language: Language) -> str:
    separator = translate_message(" or ", language)
    return separator.join(filter(None, (", ".join(labels[:-1]), labels[-1])))


def _format_linear_condition(
    variable: Variable, condition: Condition, labels: list[str], language: Language
) -> str:
    """Format a `condition` on linear terms, whose names are `labels`, with its knots."""
    name, terms, last = format_name(variable.name), condition.terms, len(variable.terms) - 1

    def append_shape(text: str, shape: Condition) -> str:
        if is_discrete(variable) and not shape.corners:
            return text
        return f"{text} ({format_shape(variable, compute_knots(variable, shape), language)})"

    if ramps := split_notch(condition):
        words = (translate_term(choose_notch_word(variable, ramp), language) for ramp in ramps)
        texts = [append_shape(format_name(x), ramp) for x, ramp in zip(words, ramps, strict=True)]
        return translate_message("{} is {}", language, name, _join_with_or(texts, language))
    if terms[-1] - terms[0] >= len(terms):  # The terms are not adjacent.
        texts = [append_shape(x, Condition(0, (t,))) for x, t in zip(labels, terms, strict=True)]
        return translate_message("{} is {}", language, name, _join_with_or(texts, language))
    if condition.corners:
        word, is_negated = choose_shape_name(variable, condition, not is_discrete(variable))
        label = format_name(translate_term(word, language))
        text = translate_message(
            "{} is not {}" if is_negated else "{} is {}", language, name, label
        )
    elif len(terms) > 1 and terms[0] == 0:
        text = translate_message("{} is at most {}", language, name, labels[-1])
    elif len(terms) > 1 and terms[-1] == last:
        text = translate_message("{} is at least {}", language, name, labels[0])
    elif len(terms) > 2:
        text = translate_message("{} is from {} to {}", language, name, labels[0], labels[-1])
    else:
        text = translate_message("{} is {}", language, name, _join_with_or(labels, language))
    return append_shape(text, condition)


def format_shape(variable: Variable, knots: list[tuple[float, float]], language: Language) -> str:
    """Format the support and the core of a ramp, a triangle or a trapezoid."""
    x = [format_value(variable, value) for value, _ in knots]
    if len(x) == 4:
        return translate_message("{} to {}; fully {} to {}", language, x[0], x[3], x[1], x[2])
    if len(x) == 3:
        return translate_message("{} to {}; fully at {}", language, x[0], x[2], x[1])
    if knots[1][1]:
        return translate_message("from {}; fully from {}", language, *x)
    return translate_message("up to {}; fully up to {}", language, *x[::-1])


def format_conditions(
    rules: RuleStructure, rule: Rule, language: Language, verbose: bool = False
) -> list[str]:
    """Format each condition of `rule`, with any imputed membership that the page states."""
    texts = []
    for condition in rule.conditions:
        is_imputed = condition.missing not in (0, 1)
        variable = rules.variables[condition.variable]
        text = format_condition(variable, condition, language)
        if is_imputed and (verbose or variable.has_missing):
            is_exact = not is_approximate(rules)
            if verbose or is_exact:
                text = append_imputed_membership(text, condition, language, 12 if is_exact else 2)
        texts.append(text)
    return texts


def append_imputed_membership(
    text: str, condition: Condition, language: Language, digits: int = 12
) -> str:
    """Append the membership of a missing value in `condition` to `text`, unless it is 0 or 1."""
    if condition.missing in (0, 1):
        return text
    membership = f"{condition.missing:.{digits}g}"
    return translate_message("{} (missing fits {})", language, text, membership)


def format_antecedent(conditions: Sequence[str], language: Language) -> str:
    if not conditions:
        return translate_message("ALWAYS", language)
    separator = translate_message(" AND ", language)
    return translate_message("IF {}", language, separator.join(conditions))


def format_rule(rules: RuleStructure, rule: Rule | Line, language: Language) -> str:
    """Format a rule's antecedent, or a line's column and all its points."""
    if isinstance(rule, Line):
        texts = format_line_points(rules, rule, language, build_points_formatter(rules))
        return f"{format_name(rules.variables[rule.variable].name)}: {'; '.join(texts)}"
    return format_antecedent(format_conditions(rules, rule, language), language)


def format_id(component: Line | Rule) -> str:
    """Format the id of a line or rule, with the mark of an adjusted effect."""
    return f"{component.id}{'*' if isinstance(component, Line) and component.adjusted else ''}"


def format_line_points(
    rules: RuleStructure,
    line: Line,
    language: Language,
    formatter: PointsFormatter,
    verbose: bool = False,
) -> list[str]:
    """Format the points of `line` as one text or, with many classes, one per affected class."""
    texts = []
    for score in list_affected_scores(line):
        cells = build_line_cells(rules, line, language, score, verbose, keeps_padding=verbose)
        prefix = f"{format_name(rules.classes[score])}: " if len(rules.base) > 1 else ""
        pairs = zip(format_cell_labels(cells), cells, strict=True)
        entries = (f"{label} {formatter(cell.points[0])}" for label, cell in pairs)
        texts.append(prefix + " · ".join(entries))
    return texts or ["0"]


def format_term_definition(variable: Variable, term: int, language: Language) -> str:
    """Format a `term` of a number or date, with its peak and its width or range."""
    peak = variable.peaks[term]
    width = f" ± {float(f'{variable.widths[term]:.3g}'):,g}" if variable.widths else ""
    if is_discrete(variable):
        return format_value(variable, peak)
    is_named = not variable.widths and peak in find_named_knots(variable, variable.peaks)
    is_open = is_named and term == 0, is_named and term == len(variable.peaks) - 1
    end = (variable.ends or variable.peaks)[term]
    core = format_interval(variable, peak, end, language, *is_open)
    return f"{format_term(variable, term, language)} {core}{width}"


def format_terms(variable: Variable, language: Language) -> str:
    """Format the definition of each term of a number or date."""
    terms = range(len(variable.peaks))
    return " · ".join(format_term_definition(variable, term, language) for term in terms)


def format_terms_note(rules: RuleStructure, language: Language) -> str:
    """Explain how to read the terms of the numbers and dates in `rules`."""
    if any(variable.widths for variable in rules.variables):
        if len(rules.layers) == 1:
            return translate_message("Terms are Gaussian (peak ± width).", language)
        return translate_message(
            "Terms are Gaussian (peak ± width). Later layers see slightly shifted values.", language
        )
    return translate_message(
        "A term fits fully at its peak and fades evenly to the next peak. AND multiplies.", language
    )
