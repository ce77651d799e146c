"""The entries in which a line is printed, in every view of the page."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise, takewhile
from typing import Literal, NamedTuple

from softrules._utils.translation import Language, translate_message
from softrules.model.category_order import find_natural_order
from softrules.model.naming import build_term_names
from softrules.model.structure import Line, RuleStructure, Variable
from softrules.reporting.value_formatting import (
    format_interval,
    format_term,
    format_value,
    is_discrete,
)

_MAX_ORDERED_CATEGORIES = 31  # More are codes rather than a scale, and are grouped by points.
_MAX_LISTED_ZEROS = 12
_MAX_CODE_GAP = 0.02  # from a special code to the next knots, as a fraction of its line's range
_MAX_PADDING = 1 + 1e-9  # from a special code to its padding knots, with no training value between


class LineCell(NamedTuple):
    """The values of a line that print as one entry.

    `knot_indices` index its `corners`, and `value_indices` its `row_counts`. They differ for
    categories, since one with no points has no knot.
    """

    label: str
    points: tuple[float, ...]
    kind: Literal["number", "category", "missing"]
    knot_indices: tuple[int, ...]
    value_indices: tuple[int, ...]


def format_cell_labels(cells: Sequence[LineCell]) -> list[str]:
    """Return the label of each of `cells` as it precedes its points."""
    colon = choose_label_suffix(cell.label for cell in cells if cell.kind == "category")
    return [cell.label + (" →" if cell.kind == "number" else colon) for cell in cells]


def choose_label_suffix(labels: Iterable[str]) -> str:
    """Return a colon if one of `labels` ends like a number, and could run into its points."""
    return ":" if any(label[-1] in "0123456789+-" for label in labels) else ""


def build_line_cells(
    rules: RuleStructure,
    line: Line,
    language: Language,
    score: int | None = None,
    verbose: bool = False,
    keeps_padding: bool = False,
) -> list[LineCell]:
    """Return the printed entries of `line`, for the score at index `score` or for all scores.

    Categories follow their natural order or else their points, and neighbours of equal points are
    one cell, as is a constant interval. Unless `verbose`, a long list at 0 is only counted.
    Unless `keeps_padding`, the constant interval up to a special code prints as an open range.
    """
    variable, cells = rules.variables[line.variable], list[LineCell]()
    scores = slice(None) if score is None else slice(score, score + 1)
    points = [row[scores] for row in line.points]
    if any(map(any, points)) and variable.kind == "category":
        cells += _iter_category_cells(variable, line.corners, points, language, verbose)
    elif any(map(any, points)):
        cells += _iter_numeric_cells(variable, line, points, language)
        cells = cells if keeps_padding else _merge_padding(variable, line, cells, language)
    if any(missing := line.missing[scores]):
        label = translate_message("missing", language)
        cells.append(LineCell(label, missing, "missing", (), (-1,)))
    return cells


def _iter_category_cells(
    variable: Variable,
    codes: Sequence[float],
    points: list[tuple[float, ...]],
    language: Language,
    verbose: bool,
) -> Iterator[LineCell]:
    knots = {int(code): k for k, code in enumerate(codes) if any(points[k])}
    zeros, hidden = (0.0,) * len(points[0]), set(variable.rare).difference(knots)
    order = find_natural_order(variable)
    by_term = {
        term: points[knots[term]] if term in knots else zeros
        for term in order or range(len(variable.terms))
        if term not in hidden
    }
    terms, is_ordered = list(by_term), bool(order) and len(by_term) <= _MAX_ORDERED_CATEGORIES
    is_ordered = is_ordered or bool(variable.order)
    if not is_ordered and len(zeros) == 1:
        terms.sort(key=by_term.__getitem__, reverse=True)
    elif not is_ordered:  # No score leads, so equal columns only join the first of them.
        first_indices = {by_term[term]: k for k, term in reversed(list(enumerate(terms)))}
        terms.sort(key=lambda term: first_indices[by_term[term]])
    for cell_points, group in groupby(terms, by_term.__getitem__):
        members = tuple(group)
        label = ", ".join(format_term(variable, term, language) for term in members)
        is_long_list = not any(cell_points) and len(members) > _MAX_LISTED_ZEROS
        if is_long_list and not (verbose or is_ordered):
            label = translate_message("{} others", language, f"{len(members):,}")
        indices = tuple(knots[term] for term in members if term in knots)
        yield LineCell(label, cell_points, "category", indices, members)


def _iter_numeric_cells(
    variable: Variable, line: Line, points: list[tuple[float, ...]], language: Language
) -> Iterator[LineCell]:
    knots, codes = line.corners, {code: code for code in find_exact_values(variable, line)}
    terms, last = find_named_knots(variable, knots), len(variable.terms) - 1
    keys = [(row, terms.get(x), codes.get(x)) for x, row in zip(knots, points, strict=True)]
    for (cell_points, term, code), group in groupby(range(len(knots)), keys.__getitem__):
        indices = tuple(group)
        low, high = knots[indices[0]], knots[indices[-1]]
        if code is not None:
            label = translate_message("exactly {}", language, format_value(variable, code))
        elif term is None:
            label = format_interval(variable, low, high, language)
        else:
            is_open = low == knots[0] and term == 0, high == knots[-1] and term == last
            interval = format_interval(variable, low, high, language, *is_open)
            label = f"{format_term(variable, term, language)} ({interval})"
        yield LineCell(label, cell_points, "number", indices, indices)


def _merge_padding(
    variable: Variable, line: Line, cells: list[LineCell], language: Language
) -> list[LineCell]:
    """Join the `cells` of each end's padding knots to the nearest regular one, as an open range."""
    lower, upper = (find_padded_end(variable, line, side) for side in (-1, 1))
    for indices in filter(None, (lower, upper)):
        members = [cell for cell in cells if set(cell.knot_indices) & set(indices)]
        merged = tuple(k for cell in members for k in cell.knot_indices)
        is_open = bool(set(lower) & set(merged)), bool(set(upper) & set(merged))
        bound = line.corners[merged[0 if is_open[1] else -1]]
        label = format_interval(variable, bound, bound, language, *is_open)
        if all(is_open) or len(merged) + len(line.codes) == len(line.corners):
            label = translate_message("any other value", language)
        innermost = members[0 if indices is upper else -1]
        cell = LineCell(label, innermost.points, "number", merged, merged)
        cells = [cell if x is innermost else x for x in cells if x is innermost or x not in members]
    return cells


def find_padded_end(variable: Variable, line: Line, side: int) -> list[int]:
    """Return the knots over which `line` is constant up to the special codes at one of its ends.

    `side` is -1 for the lower end and 1 for the upper. The indices run inward, and exclude codes.
    """
    knots, codes = line.corners, set(find_exact_values(variable, line)) - {0.0}
    order = list(range(len(knots)))[::-side]
    regular = [k for k in order if knots[k] not in codes]
    if knots[order[0]] not in codes or not regular or find_named_knots(variable, knots):
        return []
    indices = list(takewhile(lambda k: line.points[k] == line.points[regular[0]], regular))
    span = [knots[k] for k in order[: order.index(indices[-1]) + 1]]
    gaps = (abs(a - b) for a, b in pairwise(span) if a in codes or b in codes)
    is_padded = (len(indices) > 1 or len(regular) == 1) and max(gaps) <= _MAX_PADDING
    return indices if is_padded and set(line.codes) <= codes | set(knots).difference(span) else []


def is_monotone_line(line: Line, direction: int) -> bool:
    """Return whether each score's points in `line` run in `direction` or, for 0, in any one."""
    columns = map(list, zip(*line.points, strict=True))
    steps = [direction] if direction else [1, -1]
    return all(any(sorted(points) == points[::step] for step in steps) for points in columns)


def find_exact_values(variable: Variable, line: Line) -> list[float]:
    """Return the `codes` of `line` that stand apart from its trend, unlike a frequent count."""
    knots, max_gap = line.corners, _MAX_CODE_GAP * (line.corners[-1] - line.corners[0])
    if line.codes and not is_monotone_line(line, variable.monotone):
        max_gap = math.inf if variable.monotone else max(max_gap, 1)
    if len(line.codes) == len(knots) - 1 and all(line.codes) and not is_discrete(variable):
        max_gap = max(max_gap, 1)  # The only other knot is padding, as in (9998, 9999).
    gaps = [0.0, *(right - left for left, right in pairwise(knots)), 0.0]
    return [x for k, x in enumerate(knots) if x in line.codes and max(gaps[k : k + 2]) <= max_gap]


def find_named_knots(variable: Variable, knots: Sequence[float]) -> dict[float, int]:
    """Return the user's term at each of its peaks and ends, for a line with these `knots`."""
    defaults = build_term_names(len(variable.terms), variable.kind)
    user_terms = [t for t, term in enumerate(variable.terms) if term != defaults[t]]
    if user_terms and set(variable.peaks) <= set(knots):  # defined by the user, not just renamed
        user_terms = list(range(len(defaults)))
    bounds = () if is_discrete(variable) else (variable.peaks, variable.ends)
    return {values[t]: t for values in bounds if values for t in user_terms}


def list_affected_scores(line: Line) -> list[int]:
    """Return the indices of the scores to which `line` gives any points."""
    columns = zip(*line.points, *filter(None, [line.missing]), strict=True)
    return [score for score, points in enumerate(columns) if any(points)]


def count_cell_rows(line: Line, cell: LineCell) -> float | None:
    """Return the training weight that `cell` rests on, or None if it is unknown."""
    counts = [line.row_counts[k] for k in cell.value_indices] if line.row_counts else [None]
    return None if None in counts else sum(filter(None, counts), 0.0)
