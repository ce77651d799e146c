"""An affine transformation of a model's scores."""

from collections.abc import Sequence
from typing import TypeVar

from msgspec.structs import replace

from softrules.model.structure import Line, Rule, RuleStructure

StructureT = TypeVar("StructureT", bound=RuleStructure)


def scale_points(
    rules: StructureT, factor: float, offsets: Sequence[float], digits: int | None = None
) -> StructureT:
    """Return rules whose scores are `offsets` + `factor` × the old, with points to `digits`."""

    def round_points(points: float) -> float:
        return float(points if digits is None else round(points, digits)) + 0.0

    def scale_row(row: Sequence[float]) -> tuple[float, ...]:
        return tuple(round_points(factor * points) for points in row)

    def scale_errors(row: Sequence[float]) -> tuple[float, ...]:
        return tuple(abs(factor) * error for error in row)

    def scale_line(line: Line) -> Line:
        return replace(
            line,
            points=tuple(map(scale_row, line.points)),
            missing=scale_row(line.missing),
            errors=tuple(map(scale_errors, line.errors)),
            missing_errors=scale_errors(line.missing_errors),
            mean=tuple(factor * mean + 0.0 for mean in line.mean),
            spread=abs(factor) * line.spread,
        )

    def scale_rule(rule: Rule) -> Rule:
        return replace(rule, points=scale_row(rule.points), errors=scale_errors(rule.errors))

    base = tuple(round_points(a + factor * b) for a, b in zip(offsets, rules.base, strict=True))
    layers = tuple(replace(x, rules=tuple(map(scale_rule, x.rules))) for x in rules.layers)
    return replace(rules, base=base, lines=tuple(map(scale_line, rules.lines)), layers=layers)
