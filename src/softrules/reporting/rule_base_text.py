"""A model as a conventional rule base: a table of membership functions, and IF-THEN rules.

A line becomes a rule per printed entry. The terms of its knots sum to 1 at every value.
"""

from collections.abc import Iterator, Sequence
from itertools import count

from softrules._utils.alignment import align_columns
from softrules._utils.text import format_name
from softrules._utils.translation import Language, Message, translate_message, translate_term
from softrules.model.structure import Condition, Line, Rule, RuleStructure, Variable, compute_knots
from softrules.reporting import page, rule_formatting, text_layout
from softrules.reporting.line_cells import build_line_cells, find_exact_values, find_named_knots
from softrules.reporting.shape_naming import (
    Knots,
    choose_notch_word,
    choose_shape_name,
    split_notch,
)
from softrules.reporting.value_formatting import format_term, format_value, is_discrete

_SHAPE_NAMES: dict[tuple[float, ...], Message] = {
    (0, 1): Message("rising"),
    (1, 0): Message("falling"),
    (0, 1, 0): Message("triangle"),
    (0, 1, 1, 0): Message("trapezoid"),
}
_SHAPE_NOTES = {
    "rising": Message("rising(a, b) is 0 up to a, and 1 from b."),
    "falling": Message("falling(a, b) is 1 up to a, and 0 from b."),
    "triangle": Message("triangle(a, b, c) is 1 at b, and 0 outside a to c."),
    "trapezoid": Message("trapezoid(a, b, c, d) is 1 from b to c, and 0 outside a to d."),
    "piecewise": Message("piecewise(a: m, b: n) is m up to a, and n from b."),
    "gaussian": Message("gaussian(c, w) is exp(-(x - c)² / (2 w²)), and a or b is a + b - a × b."),
}


def format_rule_base(
    rules: RuleStructure, language: Language, width: int = 100, verbose: bool = False
) -> str:
    """Return the IF-THEN text of `rules`. `verbose` is as for `format_page`."""
    writer = _RuleBaseWriter(rules, language, verbose)
    instruction = translate_message(", then add each rule's points", language) if rules else ""
    start = page.format_intercept(rules, writer.format_points)
    blocks = [
        text_layout.wrap_heading(rules.task.format_heading(start, instruction, language), width)
    ]
    # The rules come first, as they register the terms.
    rule_rows = list(writer.iter_rule_rows(width))
    blocks += [writer.format_term_table(), rule_rows]
    notes = [*writer.iter_notes(), *page.format_model_notes(rules, language, verbose)]
    if rules.scale:
        notes.append(page.format_scale_heading(rules, rules.scale, language)[0])
    return text_layout.join_blocks([*blocks, text_layout.wrap_notes(notes, width)])


class _RuleBaseWriter:
    """Formats the rules of `rules`, and collects the terms that they use."""

    def __init__(self, rules: RuleStructure, language: Language, verbose: bool) -> None:
        self._rules, self._language, self._verbose = rules, language, verbose
        self._terms: dict[int, dict[str, str]] = {}  # by variable: the function of each term
        self._shapes: set[str] = set()
        self.format_points = rule_formatting.build_points_formatter(rules)
        if rule_formatting.is_approximate(rules):
            self.format_points = lambda points: f"{points:+.9g}" if points else "0"

    def iter_rule_rows(self, width: int) -> Iterator[str]:
        rules, language = self._rules, self._language
        entries = [entry for line in rules.lines for entry in self._iter_line_rules(line)]
        id_width = max([len(x) for x, _ in entries] + [len(str(x.id)) for x in rules], default=0)
        for depth, layer in enumerate(rules.layers, 1):
            if len(rules.layers) > 1:
                yield translate_message("Layer {}", language, depth)
            shift = layer.shift if depth < len(rules.layers) and layer.rules else None
            shift = shift if shift and any(map(any, shift.projection)) else None
            for k, rule in enumerate(layer.rules):
                text = self._format_rule(self._format_conditions(rule), rule.points)
                if shift:
                    text += " · " + ", ".join(_format_shifts(shift.weights[k]))
                entries.append((str(rule.id), text))
            for id_, text in entries:
                yield from text_layout.wrap_entry(f"{id_:<{id_width}}  ", text, width, id_width + 2)
            entries = []
            for j, factors in enumerate(zip(*shift.projection, strict=True)) if shift else ():
                if any(factors) and j in rules.used_indices:
                    fields = depth + 1, format_name(rules.variables[j].name)
                    text = translate_message("Layer {} adds to {}: ", language, *fields)
                    products = (f"{x:+.9g} × s{k}" for k, x in enumerate(factors, 1) if x)
                    yield from text_layout.wrap_entry(text, ", ".join(products), width, 2)

    def format_term_table(self) -> list[str]:
        titles = Message("column"), Message("term"), Message("membership function")
        rows = [[translate_message(title, self._language) for title in titles]]
        for j, terms in sorted(self._terms.items()):
            name = format_name(self._rules.variables[j].name)
            variable = self._rules.variables[j]
            gaussian = range(len(variable.widths))
            labels = [format_term(variable, k, self._language) for k in gaussian]
            rows += [[name, term, terms[term]] for term in labels or terms if term in terms]
        return align_columns(rows) if self._terms else []

    def iter_notes(self) -> Iterator[str]:
        rules, notes = self._rules, []
        if rules:
            notes.append(Message("A rule adds its points × the product of its memberships."))
        if self._shapes - {"gaussian"}:
            notes.append(Message("Memberships run straight between the stated values."))
        notes += [note for shape, note in _SHAPE_NOTES.items() if shape in self._shapes]
        if gaussian := [v for j in rules.used_indices if (v := rules.variables[j]).widths]:
            ranges = (
                f"{format_name(v.name)} ({_format_numbers(v, [v.peaks[0], v.peaks[-1]])})"
                for v in gaussian
            )
            notes.append(Message("First limit each value to its range: {}", (" · ".join(ranges),)))
        if any(x.shift and any(map(any, x.shift.projection)) for x in rules.layers[:-1]):
            notes.append(
                Message("Each layer sums its own s1, s2 and so on like points, to shift the next.")
            )
        return (translate_message(note, self._language) for note in notes)

    def _format_rule(self, conditions: Sequence[str], points: Sequence[float]) -> str:
        antecedent = rule_formatting.format_antecedent(conditions, self._language)
        consequent = rule_formatting.format_scores(self._rules, points, self.format_points)
        return translate_message("{} THEN {}", self._language, antecedent, consequent)

    def _iter_line_rules(self, line: Line) -> Iterator[tuple[str, str]]:
        """Yield the id and text of a rule for each entry of `line`."""
        rules, language, j = self._rules, self._language, line.variable
        variable, name = rules.variables[j], format_name(rules.variables[j].name)
        cells = build_line_cells(rules, line, language, verbose=True, keeps_padding=True)
        for number, cell in enumerate(cells, 1):
            if cell.kind == "number":
                word, knots = self._describe_cell(line, cell.value_indices)
                text = self._format_predicate(j, word, knots)
            elif cell.kind == "category":
                condition = Condition(j, cell.value_indices)
                text = rule_formatting.format_condition(variable, condition, language)
            else:
                text = translate_message("{} is missing", language, name)
            id_ = f"{line.id}.{number}{'*' if line.adjusted else ''}"
            yield id_, self._format_rule([text], cell.points)

    def _describe_cell(self, line: Line, indices: Sequence[int]) -> tuple[str, Knots]:
        """Return the name and the knots of the term that is 1 at these `indices` of `line`."""
        variable, first, last = self._rules.variables[line.variable], indices[0], indices[-1]
        before, after = line.corners[max(first - 1, 0) : first], line.corners[last + 1 : last + 2]
        low, high = line.corners[first], line.corners[last]
        knots = dict.fromkeys(before, 0.0) | dict.fromkeys(
            [low] * len(before) + [high] * len(after), 1.0
        )
        knots |= dict.fromkeys(after, 0.0)
        start, end = (_format_numbers(variable, [x], 15) for x in (low, high))
        name = Message("about {}", (start,)) if low == high else Message("{} to {}", (start, end))
        if not (before and after):
            name = Message("at least {}", (start,)) if before else Message("at most {}", (end,))
        name = Message("exactly {}", (start,)) if low in find_exact_values(variable, line) else name
        word = translate_message(name, self._language).replace(" ", "_")
        if (term := find_named_knots(variable, line.corners).get(low)) is not None:
            word = translate_term(variable.terms[term], self._language)
        return word, list(knots.items())

    def _format_conditions(self, rule: Rule) -> list[str]:
        texts, language = [], self._language
        for condition in rule.conditions:
            j, variable = condition.variable, self._rules.variables[condition.variable]
            text = rule_formatting.format_condition(variable, condition, language)
            is_crisp = variable.kind == "category" or not condition.terms
            if not (is_crisp or rule_formatting.is_presence_test(variable, condition)):
                if variable.widths:  # The page's wording already names its terms.
                    for term in condition.terms:
                        self._add_gaussian_term(j, term)
                else:
                    word = self._format_term_name(variable, condition)
                    text = self._format_predicate(j, word, compute_knots(variable, condition))
                    if condition.missing == 1:
                        text = translate_message("{} (or missing)", language, text)
            if self._verbose or variable.has_missing:
                text = rule_formatting.append_imputed_membership(text, condition, language)
            texts.append(text)
        return texts

    def _format_term_name(self, variable: Variable, condition: Condition) -> str:
        """Return the page's words for `condition` as one name, so that "not" is no operator."""
        language, terms = self._language, condition.terms
        if ramps := split_notch(condition):
            words = [translate_term(choose_notch_word(variable, x), language) for x in ramps]
            return translate_message(" or ", language).replace(" ", "_").join(words)
        if condition.corners:
            word, is_negated = choose_shape_name(variable, condition, not is_discrete(variable))
            word = translate_term(word, language)
            return (
                f"{translate_message('not', language)}_{word}".replace(" ", "_")
                if is_negated
                else word
            )
        words = [translate_term(variable.terms[term], language) for term in terms]
        if len(terms) > 2 and terms[-1] - terms[0] < len(terms):
            return translate_message("{} to {}", language, words[0], words[-1]).replace(" ", "_")
        return translate_message(" or ", language).replace(" ", "_").join(words)

    def _add_gaussian_term(self, index: int, term: int) -> None:
        variable, language = self._rules.variables[index], self._language
        peak, width = _format_numbers(variable, [variable.peaks[term]]), variable.widths[term]
        function = translate_message("gaussian({}, {})", language, peak, f"{width:.12g}")
        name = format_term(variable, term, language)
        self._terms.setdefault(index, {})[name] = function
        self._shapes.add("gaussian")

    def _format_predicate(self, index: int, word: str, knots: Knots) -> str:
        """Return "x is `word`" for the variable at `index`, and define `word` by `knots`."""
        variable = self._rules.variables[index]
        name = format_name(variable.name)
        if not knots:
            return translate_message("{} is known", self._language, name)
        values, memberships = zip(*knots, strict=True)
        shape, arguments = _SHAPE_NAMES.get(memberships), _format_numbers(variable, values, 15)
        if not shape:
            pairs = zip(arguments.split(", "), memberships, strict=True)
            shape, arguments = Message("piecewise"), ", ".join(f"{x}: {y:g}" for x, y in pairs)
        function = f"{translate_message(shape, self._language)}({arguments})"
        terms = self._terms.setdefault(index, {})
        # Another function of the same `word` takes a numeric suffix.
        names = (format_name(f"{word}_{k}" if k > 1 else word) for k in count(1))
        term = next(x for x in names if terms.setdefault(x, function) == function)
        self._shapes.add(shape.phrase)
        return translate_message("{} is {}", self._language, name, term)


def _format_numbers(variable: Variable, values: Sequence[float], digits: int = 12) -> str:
    """Format `values` with no thousands separator, since a comma separates them."""
    if variable.kind == "date":
        return ", ".join(format_value(variable, value) for value in values)
    return ", ".join(f"{value + 0.0:.{digits}g}" for value in values)


def _format_shifts(weights: Sequence[float]) -> Iterator[str]:
    return (f"s{k} {weight:+.9g}" for k, weight in enumerate(weights, 1))
