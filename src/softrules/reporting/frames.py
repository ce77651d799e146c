"""A rule base as data frames. pandas is imported where it is used, as `show` does not need it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from softrules._utils.translation import Language, translate_message
from softrules.model.structure import Line, RuleStructure
from softrules.reporting.line_cells import build_line_cells, count_cell_rows, list_affected_scores
from softrules.reporting.rule_formatting import format_rule

if TYPE_CHECKING:
    import pandas as pd


def build_rule_frame(rules: RuleStructure, language: Language) -> "pd.DataFrame":
    """Return a data frame with a row for each line and rule."""
    import pandas as pd

    records = []
    for line in rules.lines:
        text = format_rule(rules, line, language)
        records.append((line.id, 1, text, 1, 1.0, *_find_extreme_points(rules, line), "line"))
    for depth, layer in enumerate(rules.layers, 1):
        for rule in layer.rules:
            text, size = format_rule(rules, rule, language), len(rule.conditions)
            records.append((rule.id, depth, text, size, rule.coverage, *rule.points, "rule"))
    scores = ["points"] if len(rules.base) == 1 else [f"points_{c}" for c in rules.classes]
    columns = ["id", "layer", "rule", "n_conditions", "coverage", *scores, "kind"]
    return pd.DataFrame(records, columns=columns)


def _find_extreme_points(rules: RuleStructure, line: Line) -> list[float]:
    rows = (*line.points, line.missing or (0.0,) * len(rules.base))
    return [max(points, key=abs) for points in zip(*rows, strict=True)]


def build_points_frame(rules: RuleStructure, language: Language) -> "pd.DataFrame":
    """Return a data frame with a row for each number of points on the page."""
    import pandas as pd

    columns = ["id", "column", "value", "class", "points", "row_count"]
    frame = pd.DataFrame(list(_iter_point_records(rules, language)), columns=columns)
    if len(rules.base) == 1:
        del frame["class"]
    else:
        frame["class"] = [rules.classes[score] for score in frame["class"]]
    return frame.astype({"points": float, "row_count": float})


def _iter_point_records(rules: RuleStructure, language: Language) -> Iterator[tuple[Any, ...]]:
    for score, points in enumerate(rules.base):
        yield 0, "", translate_message("start", language), score, points, rules.row_count
    for line in rules.lines:
        name = rules.variables[line.variable].name
        cells = build_line_cells(rules, line, language, verbose=True)
        for score in list_affected_scores(line):
            for cell in cells:
                row_count = count_cell_rows(line, cell)
                yield line.id, name, cell.label, score, cell.points[score], row_count
    for rule in rules.rules:
        names = dict.fromkeys(rules.variables[c.variable].name for c in rule.conditions)
        text = format_rule(rules, rule, language)
        for score, points in enumerate(rule.points):
            if points or len(rule.points) == 1:
                yield rule.id, ", ".join(names), text, score, points, rule.row_count
