"""The deep TSK paper's layout: a column per rule and a row per feature, then the terms."""

from collections.abc import Sequence
from itertools import zip_longest

from softrules._utils.text import format_name
from softrules._utils.translation import mark_for_translation, translate_message
from softrules.export import latex_text
from softrules.export.latex_text import format_bold, format_cell, format_table, wrap_cell
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Rule
from softrules.reporting import rule_formatting

_MAX_RULE_COLUMNS = 4
_MAX_UNBROKEN_ROWS = 20  # a longer block may break across pages


def format_deep_tsk_tables(rules: RuleBase, notes: Sequence[str]) -> list[str]:
    """Return the table of rules, with `notes` in its caption, and any table of terms."""
    n_columns = max(1, min(_MAX_RULE_COLUMNS, max(len(layer.rules) for layer in rules.layers)))
    language, blocks = rules.language, []
    for depth, layer in enumerate(rules.layers, 1):
        prefix = translate_message("Layer {}", language, depth) + ": " if rules.layers[1:] else ""
        for start in range(0, len(layer.rules), n_columns):
            blocks.append(_format_block(rules, prefix, layer.rules[start : start + n_columns]))
    intercepts = zip(rules.task.scored_outputs.values(), rules.base, strict=True)
    starts = ", ".join(f"{format_name(label)} {_format_points(x)}" for label, x in intercepts)
    formula = mark_for_translation(
        "A total is its start plus each rule's points × how well the rule fits (0 to 1)."
    )
    caption = [
        translate_message("Rules for {}.", language, format_name(rules.target)),
        translate_message(formula, language),
        translate_message("Start: {}.", language, starts),
        translate_message(rules.task.link.formula, language),
    ]
    widths = [0.26, *[0.74 / n_columns] * n_columns]
    body = "\n\\midrule[\\heavyrulewidth]\n".join(blocks)
    return [format_table(" ".join([*caption, *notes]), widths, body), *_format_term_tables(rules)]


def _format_block(rules: RuleBase, prefix: str, block: Sequence[Rule]) -> str:
    """Return the rules of `block` side by side, with the features that any of them uses."""
    heading = [prefix + translate_message("IF", rules.language)]
    heading += [translate_message("Rule {}", rules.language, rule.id) for rule in block]
    variables = sorted({c.variable for rule in block for c in rule.conditions})
    conditions: list[list[str]] = []
    for j in variables:
        name = wrap_cell(format_name(rules.variables[j].name))
        cells = (_format_conditions(rules, rule, j) for rule in block)
        conditions += map(list, zip_longest(name, *cells, fillvalue=""))
    keyword, points = format_bold(translate_message("THEN", rules.language)), []
    for k, label in enumerate(rules.task.scored_outputs.values()):
        if any(rule.points[k] for rule in block):
            numbers = (format_cell(_format_points(rule.points[k])) for rule in block)
            points.append([f"{keyword} {format_cell(format_name(label))}", *numbers])
    is_unbroken = len(variables) == len(conditions) <= _MAX_UNBROKEN_ROWS - len(points)
    row_end = r" \\*" if is_unbroken else r" \\"
    lines = [" & ".join(map(format_bold, heading)) + r" \\*"]
    for rows in (conditions, points):
        lines += [r"\noalign{\nobreak\vskip 4pt}", *(" & ".join(row) + row_end for row in rows)]
    return "\n".join(lines).removesuffix("*")


def _format_conditions(rules: RuleBase, rule: Rule, index: int) -> list[str]:
    """Return cells such as "low or medium", for the conditions on the variable at `index`."""
    variable, language = rules.variables[index], rules.language
    conditions = (c for c in rule.conditions if c.variable == index)
    if not (texts := [rule_formatting.format_condition(variable, c, language) for c in conditions]):
        return [rf"{{\tiny {translate_message('Can be ignored', language)}}}"]
    terms = (t.removeprefix(format_name(variable.name)).strip().removeprefix("is ") for t in texts)
    return wrap_cell(translate_message(" AND ", language).join(terms))


def _format_term_tables(rules: RuleBase) -> list[str]:
    variables = [rules.variables[j] for j in rules.used_indices if rules.variables[j].peaks]
    if not variables:
        return []
    language = rules.language
    caption = translate_message("The terms and their peaks.", language)
    caption += f" {rule_formatting.format_terms_note(rules, language)}"
    rows = [[format_name(v.name), rule_formatting.format_terms(v, language)] for v in variables]
    heading = [translate_message("Feature", language), translate_message("Terms", language)]
    return [format_table(caption, [0.25, 0.75], latex_text.format_rows(rows), heading)]


def _format_points(points: float) -> str:
    return latex_text.format_minus(rule_formatting.format_points(points)) if points else "0"
