"""The chart of a line: its points and their 95% intervals, over the feature's histogram."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len

from softrules._utils.arrays import FloatArray
from softrules._utils.text import escape_unprintable, truncate_text
from softrules._utils.translation import Language, mark_for_translation, translate_message
from softrules.explain.charts import feature_charts
from softrules.explain.charts.feature_charts import MAX_CATEGORY_ROWS, MAX_LABEL_WIDTH
from softrules.explain.feature_distribution import estimate_distribution, estimate_feature_range
from softrules.explain.formatting import INTERVAL_Z, format_points_title
from softrules.model import Model
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Line
from softrules.reporting.charts import colors
from softrules.reporting.charts.axes import Axis, build_linear_axis
from softrules.reporting.charts.primitives import Chart, Series
from softrules.reporting.line_cells import build_line_cells
from softrules.reporting.value_formatting import format_value, is_discrete

_MAX_SCORES, _MAX_BANDS = len(colors.PALETTE), 3
# The fraction of the axis for each special code or missing value, and the limit for all of them.
_SPECIAL_WIDTH, _MAX_TOTAL_SPECIAL_WIDTH = 0.2, 0.9
# The points axis extends to intervals by at most this fraction of the range of the points.
_MAX_INTERVAL_PADDING = 0.35
# Category labels state frequencies only if less than this fraction of rows is of unknown ones.
_MAX_UNKNOWN_FRACTION = 0.1
# A line that spans less than this fraction of a shared axis gets a separate one.
_MIN_AXIS_FRACTION = 0.15


class _ChartEntry(NamedTuple):
    """A category group, special code or missing value. `points` and `errors` are per score."""

    label: str
    points: FloatArray
    errors: FloatArray
    row_fraction: float


def build_points_axis(rules: RuleBase, lines: Sequence[Line], language: Language) -> Axis:
    """Return one axis for all `lines`, so that their points can be compared."""
    points, errors = np.hstack([_build_point_table(line) for line in lines])
    padding = _MAX_INTERVAL_PADDING * np.ptp(points)
    limits = np.clip(
        _compute_bounds(points, errors), points.min() - padding, points.max() + padding
    )
    title = format_points_title(rules, language)
    return build_linear_axis(limits, title, lambda x: f"{x:+,.10g}" if x else "0", 0.04)


def _build_point_table(line: Line) -> FloatArray:
    """Return the points and errors: 2 × (knots + 1) × scores, ending with a missing value's."""
    zeros = (0.0,) * len(line.points[0])
    errors = [*(line.errors or (zeros,) * len(line.points)), line.missing_errors or zeros]
    return np.array([[*line.points, line.missing or zeros], errors])


class LineChartBuilder:
    """Builds the chart of `line`, over `encoded_rows` or, if None, the training histogram."""

    def __init__(
        self, model: Model, line: Line, encoded_rows: FloatArray | None, language: Language
    ) -> None:
        self.model = model
        self.line = line
        self.language = language
        self.variable = model.rules.variables[line.variable]
        self.values, self.weights = estimate_distribution(model, line.variable, encoded_rows)
        self.points, self.errors = _build_point_table(line)
        order = np.argsort(-np.ptp(self.points, axis=0), kind="stable")
        self.affected_scores = [score for score in order if self.points[:, score].any()]
        self.scores = sorted(self.affected_scores[:_MAX_SCORES]) or [0]

    def build_chart(self, points_axis: Axis) -> Chart:
        """Return the chart on the shared `points_axis`, unless the points are too small for it."""
        language, notes = self.language, []
        axis = build_points_axis(self.model.rules, [self.line], language)
        if axis.high - axis.low < _MIN_AXIS_FRACTION * (points_axis.high - points_axis.low):
            points_axis = axis._replace(title=points_axis.title)
            note = mark_for_translation("Its points are small, and are drawn on a finer scale.")
            notes.append(translate_message(note, language))
        if len(self.affected_scores) > _MAX_SCORES:
            note = mark_for_translation("The {} classes that it moves most are drawn.")
            notes.append(translate_message(note, language, _MAX_SCORES))
        is_category = self.variable.kind == "category"
        builder = self._build_category_chart if is_category else self._build_numeric_chart
        chart = builder(points_axis)
        return chart._replace(note=" ".join([*notes, chart.note]).strip())

    def _build_numeric_chart(self, points_axis: Axis) -> Chart:
        line, variable, values, weights = self.line, self.variable, self.values, self.weights
        extent = estimate_feature_range(self.model, line.variable)
        if extent.special_codes and len(ordinary := values[values <= extent.high]):
            # Below a high special code, the model has only an estimate of the ordinary maximum.
            extent = extent._replace(high=max([ordinary.max(), extent.low, *extent.knots]))
        knots = np.array([x for x in line.corners if extent.low <= x <= extent.high])
        axis = feature_charts.build_feature_axis(variable, extent, knots.tolist())
        grid = feature_charts.build_grid(axis, knots)
        bars = feature_charts.compute_histogram_bars(axis, values, weights)
        entries = [
            _ChartEntry(format_value(variable, code), *self._interpolate_points(code), fraction)
            for code in extent.special_codes
            if not extent.low <= code <= extent.high
            if (fraction := weights[values == code].sum()) or code in line.corners
        ] + self._list_missing_entries()
        # Special codes and missing values are drawn to the right of the ordinary values.
        step = min(_SPECIAL_WIDTH, _MAX_TOTAL_SPECIAL_WIDTH / max(len(entries), 1))
        offsets = 1.02 + step * np.arange(1, len(entries) + 1)
        max_height = max((height for _, _, height in bars), default=1.0)
        for offset, entry in zip(offsets, entries, strict=True):
            left, right = axis.from_fraction([offset - 0.02, offset + 0.02])
            bars.append((left, right, min(entry.row_fraction, max_height)))
        positions, series = axis.from_fraction(offsets), []
        for score in self.scores:
            series += self._build_curve(score, grid, knots)
            series += self._build_entry_dots(score, positions, entries)
        low, high = axis.from_fraction([-0.04, offsets[-1] + step / 2 if entries else 1.04])
        ticks = [*zip(positions.tolist(), (entry.label for entry in entries), strict=True)]
        ticks += sorted(axis.ticks, key=lambda tick: tick[0] not in line.corners)
        axis = axis._replace(low=low, high=high).select_ticks(ticks)
        note = feature_charts.format_axis_note(axis, self.language)
        return Chart(axis, points_axis, series, feature_charts.scale_bars(bars, 0.3), note)

    def _build_curve(self, score: int, grid: FloatArray, knots: FloatArray) -> list[Series]:
        """Return the series of `score`: a line over `grid`, and a dot at each of `knots`."""
        color, label = self._get_style(score)
        points, errors = (table[score] for table in self._interpolate_points(knots))
        if is_discrete(self.variable) and len(self.variable.peaks) == 2:  # No value lies between.
            return [s._replace(label=label) for s in self._build_dots(color, knots, points, errors)]
        has_band = self.line.errors and len(self.scores) <= _MAX_BANDS  # More would overlap.
        dots = self._build_dots(color, knots, points, None if has_band else errors)
        points, errors = (table[score] for table in self._interpolate_points(grid))
        band = _compute_bounds(points, errors) if has_band else None
        return [Series(grid, points, color, label, "line", band), *dots]

    def _interpolate_points(self, x: FloatArray | float) -> tuple[FloatArray, FloatArray]:
        """Return the points and their errors at `x`, with a first axis of scores."""
        points = [np.interp(x, self.line.corners, column) for column in self.points[:-1].T]
        errors = [np.interp(x, self.line.corners, column) for column in self.errors[:-1].T]
        return np.array(points), np.array(errors)

    def _build_category_chart(self, points_axis: Axis) -> Chart:
        line, terms, language = self.line, self.variable.terms, self.language
        codes, weights = self.values, self.weights
        fractions = np.bincount(codes[codes >= 0].astype(int), weights[codes >= 0], len(terms))
        entries, note = [], ""
        for cell in build_line_cells(self.model.rules, line, language):
            if cell.kind == "category":
                group, indices = list(cell.value_indices), list(cell.knot_indices)
                label = _format_group_label([escape_unprintable(terms[c]) for c in group], language)
                points, errors = np.array(cell.points), self.errors[indices].max(0, initial=0)
                entries.append(_ChartEntry(label, points, errors, sum(fractions[group])))
        if len(entries) > MAX_CATEGORY_ROWS:
            note = translate_message(
                "The highest and the lowest of {} groups are drawn.", language, len(entries)
            )
            entries.sort(key=lambda entry: entry.points.tolist(), reverse=True)
            entries = entries[: MAX_CATEGORY_ROWS // 2] + entries[-MAX_CATEGORY_ROWS // 2 :]
        entries += self._list_missing_entries()
        positions, series = np.arange(len(entries), dtype=float), []
        for k, score in enumerate(self.scores):
            offset = (k - (len(self.scores) - 1) / 2) * 0.6 / len(self.scores)
            for dots in self._build_entry_dots(score, positions + offset, entries):
                series.append(dots._replace(x=dots.y, y=dots.x, label=self._get_style(score)[1]))
        is_reliable = len(weights) and weights[codes < 0].sum() < _MAX_UNKNOWN_FRACTION
        labels = [f"{e.label} ({e.row_fraction:.0%})" if is_reliable else e.label for e in entries]
        category_axis = feature_charts.build_category_axis(self.variable, labels)
        return Chart(points_axis, category_axis, series, note=note, is_horizontal=True)

    def _list_missing_entries(self) -> list[_ChartEntry]:
        """Return the entry for a missing value, if that has points."""
        label = translate_message("missing", self.language)
        fraction = float(self.weights[np.isnan(self.values)].sum())
        entry = _ChartEntry(label, self.points[-1], self.errors[-1], fraction)
        return [entry] if any(self.line.missing) else []

    def _get_style(self, score: int) -> tuple[str, str]:
        """Return the color and label of `score`. Classes have fixed colors if there are enough."""
        rules = self.model.rules
        if len(rules.base) == 1:
            return colors.TEXT, ""
        index = score if len(rules.base) <= len(colors.PALETTE) else self.scores.index(score)
        return colors.PALETTE[index], escape_unprintable(rules.classes[score])

    def _build_entry_dots(
        self, score: int, x: FloatArray, entries: list[_ChartEntry]
    ) -> list[Series]:
        table = np.array([(entry.points[score], entry.errors[score]) for entry in entries])
        return self._build_dots(self._get_style(score)[0], x, *table.reshape(-1, 2).T)

    def _build_dots(
        self, color: str, x: FloatArray, points: FloatArray, errors: FloatArray | None
    ) -> list[Series]:
        """Return a series per color. With one score, the sign of `points` overrides `color`."""
        dot_colors = np.full(len(points), color)
        if len(self.model.rules.base) == 1:
            dot_colors[points > 0], dot_colors[points < 0] = colors.POSITIVE, colors.NEGATIVE
        series = []
        for dot_color in dict.fromkeys(dot_colors.tolist()):
            mask = dot_colors == dot_color
            bounds = None if errors is None else _compute_bounds(points[mask], errors[mask])
            series.append(Series(x[mask], points[mask], dot_color, "", "dots", bounds))
        return series


def _compute_bounds(points: FloatArray, errors: FloatArray) -> tuple[FloatArray, FloatArray]:
    return points - INTERVAL_Z * errors, points + INTERVAL_Z * errors


def _format_group_label(names: list[str], language: Language) -> str:
    """Join `names` if they fit, and otherwise return the first with a count of the others."""
    if len(names) == 1 or cell_len(", ".join(names)) <= MAX_LABEL_WIDTH:
        return truncate_text(", ".join(names), MAX_LABEL_WIDTH)
    count = len(names) - 1
    width = MAX_LABEL_WIDTH - cell_len(translate_message("{} + {} more", language, "", count))
    return translate_message("{} + {} more", language, truncate_text(names[0], width), count)
