"""The page: a model's intercept, lines and rules, with all that is needed to sum them by hand."""

import math
from collections.abc import Iterable, Iterator

from msgspec.structs import replace
from rich.cells import cell_len

from softrules._utils.alignment import align_columns, pad_text
from softrules._utils.text import format_name, quote_text
from softrules._utils.translation import Language, Message, mark_for_translation, translate_message
from softrules.metrics.estimates import ScoreScale
from softrules.model.scaling import scale_points
from softrules.model.structure import Line, Rule, RuleStructure
from softrules.reporting import rule_formatting
from softrules.reporting.line_cells import (
    build_line_cells,
    find_padded_end,
    is_monotone_line,
    list_affected_scores,
)
from softrules.reporting.rule_formatting import (
    PointsFormatter,
    format_line_points,
    format_rule_points,
)
from softrules.reporting.text_layout import (
    format_matrix,
    join_blocks,
    wrap_entry,
    wrap_heading,
    wrap_notes,
)
from softrules.reporting.value_formatting import format_value, is_discrete
from softrules.schema.columns import DURATION_UNIT

_MAX_PADDED_NAME = 24  # A longer column name does not widen the other lines.
_MAX_ALIGNED_ROWS = 3  # A longer entry starts under its column's name, and not beside it.


def format_page(
    rules: RuleStructure, language: Language, width: int = 100, verbose: bool = False
) -> str:
    """Return the page. Only if `verbose` does it cover values of a kind that training lacked."""
    layout = _PageLayout(rules, language, width, verbose)
    blocks = layout.format_tables(format_heading(rules, language))
    blocks.append(list(layout.format_legend()))
    blocks.append(wrap_notes(format_page_notes(rules, language, verbose), width))
    if rules.scale:
        layout = _PageLayout(to_credit_points(rules, rules.scale), language, width, verbose)
        blocks += layout.format_tables(format_scale_heading(rules, rules.scale, language))
    return join_blocks(blocks)


def format_heading(rules: RuleStructure, language: Language) -> list[str]:
    """State what the points mean, and their intercept."""
    start = format_intercept(rules, rule_formatting.build_points_formatter(rules))
    return rules.task.format_heading(start, _format_instruction(rules, language), language)


def format_intercept(rules: RuleStructure, formatter: PointsFormatter) -> str:
    """Format the intercept or, with many classes, that of every class."""
    if len(rules.base) == 1:
        return formatter(rules.base[0])
    pairs = zip(rule_formatting.format_class_labels(rules), rules.base, strict=True)
    return ", ".join(f"{label} {formatter(points)}" for label, points in pairs)


def _format_instruction(rules: RuleStructure, language: Language) -> str:
    if rules.lines and rules.rules:
        return translate_message(", then add each column's points and each rule's", language)
    if rules.lines:
        return translate_message(", then add each column's points", language)
    return translate_message(", then add each rule's points", language) if rules.rules else ""


def format_page_notes(rules: RuleStructure, language: Language, verbose: bool = False) -> list[str]:
    """Return the sentences under the tables: only those that `rules` need."""
    notes = [*_iter_line_notes(rules), *_iter_rule_notes(rules, verbose)]
    if len(rules.layers) > 1 and any(rules.variables[j].peaks for j in rules.used_indices):
        notes.append(Message("Later layers see slightly shifted values."))
    return [*_translate_notes(notes, language), *format_model_notes(rules, language, verbose)]


def format_model_notes(rules: RuleStructure, language: Language, verbose: bool) -> list[str]:
    """Return the notes that hold in every style of page, ending with the link's formula."""
    notes = [*_iter_missing_notes(rules, verbose), *_iter_caveats(rules)]
    notes += _iter_unit_notes(rules, language)
    texts = [*_translate_notes(notes, language), *format_monotone_notes(rules, language)]
    return [*texts, translate_message(rules.task.link.formula, language)]


def _translate_notes(notes: Iterable[Message], language: Language) -> list[str]:
    return [translate_message(note, language) for note in notes]


def _iter_line_notes(rules: RuleStructure) -> Iterator[Message]:
    if any(rules.variables[line.variable].kind != "category" for line in rules.lines):
        yield Message("Points run straight between values, and stay level beyond the ends.")
    ends = ((rules.variables[x.variable], x, side) for x in rules.lines for side in (-1, 1))
    if any(find_padded_end(*end) for end in ends):
        yield Message("“exactly” marks a special code. A value beyond the outermost counts as it.")
    if rules.lines:
        yield Message("Anything not listed gets 0.")


def _iter_rule_notes(rules: RuleStructure, verbose: bool) -> Iterator[Message]:
    if not rules.rules:
        return
    if any(variable.widths for variable in rules.variables):
        yield Message("A rule adds its points × how well it fits (0 to 1).")
        yield Message("Terms are Gaussian (peak ± width).")
        return
    conditions = [(rules.variables[c.variable], c) for x in rules.rules for c in x.conditions]
    conditions = [(v, c) for v, c in conditions if v.kind != "category" and c.terms]
    discrete = {v: None for v, c in conditions if is_discrete(v) and not c.corners}
    if (
        verbose
        or rule_formatting.is_approximate(rules)
        or any(c.corners or v not in discrete for v, c in conditions)
    ):
        yield Message(
            "A rule adds points × fit. A fit runs straight from 0 to 1 (fully), and AND multiplies."
        )
    else:
        yield Message("A rule adds its points if all its conditions hold.")
    entries = []
    for variable in discrete if verbose else ():
        values = (format_value(variable, peak) for peak in variable.peaks)
        entries.append(f"{format_name(variable.name)} ({', '.join(values)})")
    if listing := " · ".join(entries):
        yield Message("Fits run straight between these values, and level beyond: {}", (listing,))


def _iter_missing_notes(rules: RuleStructure, verbose: bool) -> Iterator[Message]:
    if verbose and rules.rules:
        yield Message("A missing value fits 0 unless stated.")
        return
    indices = {c.variable for rule in rules.rules for c in rule.conditions if not c.missing}
    variables = (rules.variables[j] for j in sorted(indices))
    if names := ", ".join(format_name(v.name) for v in variables if v.has_missing):
        yield Message("A missing value of {} fits 0 unless stated.", (names,))


def _iter_caveats(rules: RuleStructure) -> Iterator[Message]:
    if any(line.adjusted for line in rules.lines):
        yield Message(
            "* Adjusted effect: it holds given the other columns. Alone, this column trends the "
            "other way."
        )
    for line in rules.lines:
        name, *twins = (format_name(rules.variables[j].name) for j in (line.variable, *line.twins))
        if twins:
            fields = name, ", ".join(twins)
            yield Message("The points of {} also stand for its duplicates in training: {}", fields)


def _iter_unit_notes(rules: RuleStructure, language: Language) -> Iterator[Message]:
    names = {*(rules.variables[j].name for j in rules.used_indices), *rules.task.unit_names}
    entries = []
    for name, unit in rules.units:
        if name in names:
            label = Message("days") if unit == DURATION_UNIT else format_name(unit)
            entries.append(translate_message("{} in {}", language, format_name(name), label))
    if entries:
        yield Message("Units: {}", (" · ".join(entries),))


def format_monotone_notes(rules: RuleStructure, language: Language) -> Iterator[str]:
    for sign, template in (
        (1, mark_for_translation("Monotone: the total never falls with a rise in {}.")),
        (-1, mark_for_translation("Monotone: the total never rises with a rise in {}.")),
    ):
        if names := ", ".join(format_name(v.name) for v in rules.variables if v.monotone == sign):
            yield translate_message(template, language, names)
    lines = ((x, rules.variables[x.variable].monotone) for x in rules.lines if x.codes)
    if any(sign and not is_monotone_line(line, sign) for line, sign in lines):
        yield translate_message("A value marked “exactly” is exempt from that.", language)


def to_credit_points(rules: RuleStructure, scale: ScoreScale) -> RuleStructure:
    """Return `rules` as a regression on the credit score, rounded for reading."""
    digits = max(0, 2 - math.floor(math.log10(scale.doubling)))
    scaled = scale_points(rules, scale.factor, [scale.offset], digits)
    return replace(scaled, task_name="regression", classes=(), link="identity", scale=None)


def format_scale_heading(rules: RuleStructure, scale: ScoreScale, language: Language) -> list[str]:
    """State what a credit score means, and its intercept."""
    score, odds, doubling = (f"{x:,.15g}" for x in (scale.score, scale.odds, scale.doubling))
    event, credit = quote_text(rules.classes[rules.event]), to_credit_points(rules, scale)
    start = format_rule_points(credit, credit.base).removeprefix("+")
    definition = Message(
        "Score: {} at odds of {} to 1 against {}, and {} more each time the odds double.",
        (score, odds, event, doubling),
    )
    fields = start, _format_instruction(rules, language)
    instruction = Message("The same model in these points, rounded. Start at {}{}.", fields)
    return [translate_message(definition, language), translate_message(instruction, language)]


class _PageLayout:
    """Lays out the tables of `rules` as lines of text, of at most `width` terminal cells."""

    def __init__(self, rules: RuleStructure, language: Language, width: int, verbose: bool) -> None:
        self._rules, self._language, self._width, self._verbose = rules, language, width, verbose
        self._id_width = max([2, *(len(str(component.id)) for component in rules)])
        self._formatter = rule_formatting.build_points_formatter(rules)
        self._has_one_score = len(rules.base) == 1

    def format_tables(self, heading: list[str]) -> list[list[str]]:
        """Return the text lines of `heading`, of the table of lines and of the table of rules."""
        format_lines = self._format_line_table if self._has_one_score else self._format_class_tables
        return [
            heading if self._has_one_score else wrap_heading(heading, self._width),
            list(format_lines()) if self._rules.lines else [],
            list(self._format_rule_table()) if self._rules.rules else [],
        ]

    def format_legend(self) -> Iterator[str]:
        """Define the Gaussian terms, which have too many numbers to be written into the rules."""
        rules = self._rules
        variables = [rules.variables[j] for j in rules.used_indices if rules.variables[j].widths]
        names = [format_name(variable.name) for variable in variables]
        indent = max(map(cell_len, names), default=0) + 3
        for name, variable in zip(names, variables, strict=True):
            terms = rule_formatting.format_terms(variable, self._language)
            yield from wrap_entry(pad_text(name, indent), terms, self._width, indent)

    def _format_id_cell(self, line: Line | None) -> str:
        """Return the id of `line` or the column's title, with the gap that follows it."""
        text = rule_formatting.format_id(line) if line else "#"
        return text.rjust(self._id_width + text.endswith("*")).ljust(self._id_width + 2)

    def _format_line_table(self) -> Iterator[str]:
        rules, language, width = self._rules, self._language, self._width
        names = [format_name(rules.variables[line.variable].name) for line in rules.lines]
        title = translate_message("column", language)
        name_width = max(x for x in map(cell_len, [title, *names]) if x <= _MAX_PADDED_NAME)
        titles = pad_text(title, name_width + 2) + translate_message("points", language)
        yield self._format_id_cell(None) + titles
        indent = self._id_width + 4
        for line, name in zip(rules.lines, names, strict=True):
            prefix = f"{self._format_id_cell(line)}{pad_text(name, name_width)}  "
            [text] = format_line_points(rules, line, language, self._formatter, self._verbose)
            rows = wrap_entry(prefix, text, width, indent + name_width)
            if len(rows) > _MAX_ALIGNED_ROWS:
                rows = [prefix.rstrip(), *wrap_entry(" " * indent, text, width, indent)]
            yield from rows

    def _format_class_tables(self) -> Iterator[str]:
        """Yield a table per line, of classes × values or, if that is too wide, its transpose."""
        rules, language, width = self._rules, self._language, self._width - self._id_width - 2
        yield self._format_id_cell(None) + translate_message("column and values", language)
        for line in rules.lines:
            cells = build_line_cells(rules, line, language, None, self._verbose, self._verbose)
            table = [[format_name(rules.variables[line.variable].name), *(x.label for x in cells)]]
            for score in list_affected_scores(line):
                points = (self._formatter(cell.points[score]) for cell in cells)
                table.append([f"{format_name(rules.classes[score])}:", *points])
            first, *others = format_matrix(table, width)
            yield self._format_id_cell(line) + first
            yield from (" " * (self._id_width + 2) + row for row in others)

    def _format_rule_table(self) -> Iterator[str]:
        rules, language, formatter = self._rules, self._language, self._formatter

        def format_cells(rule: Rule) -> list[str]:
            coverage = "<1%" if rule.coverage < 0.005 else f"{rule.coverage:.0%}"
            points = [formatter(rule.points[0])] if self._has_one_score else []
            return [f"{rule.id:>{self._id_width}}", *points, coverage, "."]

        points_title = [translate_message("points", language)] if self._has_one_score else []
        # The final "." keeps the gap before the rule's text, and is removed after alignment.
        titles = ["#", *points_title, translate_message("rows", language), "."]
        rows = [titles, *map(format_cells, rules.rules)]
        prefixes = (text[:-1] for text in align_columns(rows, right_aligned=range(3)))
        yield next(prefixes) + translate_message("rule", language)
        for depth, layer in enumerate(rules.layers, 1):
            if len(rules.layers) > 1:
                yield translate_message("Layer {}", language, depth)
            for rule, prefix in zip(layer.rules, prefixes, strict=False):
                conditions = rule_formatting.format_conditions(rules, rule, language, self._verbose)
                text = rule_formatting.format_antecedent(conditions, language)
                yield from self._wrap_rule(prefix, text, rule)

    def _wrap_rule(self, prefix: str, text: str, rule: Rule) -> list[str]:
        """Wrap the `text` of `rule` and, with many classes, its points after an arrow."""
        indent = cell_len(prefix)
        rows = wrap_entry(prefix, text, self._width, indent)
        if self._has_one_score:
            return rows
        points = rule_formatting.format_scores(self._rules, rule.points, self._formatter)
        if cell_len(last := f"{rows[-1]} → {points}") <= self._width:
            return [*rows[:-1], last]
        return rows + wrap_entry(f"{'':{indent}}→ ", points, self._width, indent + 2)
