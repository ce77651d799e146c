"""A chart in SVG coordinates. Its labels remain text, in the reader's fonts."""

from typing import Any, NamedTuple

import numpy as np
from rich.cells import cell_len

from softrules._utils.arrays import FloatArray
from softrules.reporting.charts.primitives import Chart, Series

SVG_WIDTH = 324
_TOP_MARGIN, _RIGHT_MARGIN, _BOTTOM_MARGIN = 6, 14, 20
_ROW_HEIGHT, _CHARACTER_WIDTH = 19, 6.4


class SvgPath(NamedTuple):
    css_class: str
    commands: str
    color: str = "currentColor"


class SvgChart(NamedTuple):
    """A laid-out `chart`, without the axis titles, which the page can wrap."""

    chart: Chart
    height: float
    clip_height: float  # of the paths
    paths: list[SvgPath]
    texts: list[tuple[float, float, str, str]]  # x, y, anchor and text
    legend: dict[str, Series]


def build_svg_chart(chart: Chart, height: float = 135) -> SvgChart:
    """Lay out `chart` in a plot area of `height`, or of one row per category if horizontal."""
    if chart.is_horizontal:
        label_count = len({series.label for series in chart.series})
        height = max(_ROW_HEIGHT, 6 * label_count) * max(len(chart.y.ticks), 2)
    left = 11 + _CHARACTER_WIDTH * max((cell_len(text) for _, text in chart.y.ticks), default=0)
    width, bottom = SVG_WIDTH - _RIGHT_MARGIN - left, _TOP_MARGIN + height

    def to_x(values: Any) -> FloatArray:
        return (left + chart.x.to_fraction(values).clip(0, 1) * width).round(1)

    def to_y(values: Any) -> FloatArray:
        return (bottom - chart.y.to_fraction(values) * height).round(1)

    paths, texts = [], []
    for start, end, fraction in chart.bars:
        x0, x1 = to_x([start, end])
        paths.append(SvgPath("rows", f"M{x0} {bottom}H{x1}v{-fraction * height:.1f}H{x0}z"))
    for value, text in chart.y.ticks:
        texts.append((left - 5, float(to_y(value)) + 4, "end", text))
        if not chart.is_horizontal:
            commands = f"M{left:.1f} {to_y(value)}h{width:.1f}"
            paths.append(SvgPath("grid" if value else "zero", commands))
    # Select the ticks again, because long labels on the y axis shorten the x axis.
    for value, text in chart.x.select_ticks(width=width / _CHARACTER_WIDTH).ticks:
        half_width = _CHARACTER_WIDTH * cell_len(text) / 2
        center = min(max(float(to_x(value)), half_width), SVG_WIDTH - half_width)
        texts.append((center, bottom + 16, "middle", text))
        commands = f"M{to_x(value)} {_TOP_MARGIN if chart.is_horizontal else bottom}V{bottom + 4}"
        paths.append(SvgPath("grid" if value and chart.is_horizontal else "zero", commands))
    for series in chart.series:
        x, y, is_dots = to_x(series.x), to_y(series.y), series.style == "dots"
        if series.bounds:
            low, high = map(to_x if chart.is_horizontal else to_y, series.bounds)
            if is_dots:
                template = "M{2} {1}H{3}" if chart.is_horizontal else "M{0} {2}V{3}"
                commands = "".join(map(template.format, x, y, low, high))
            else:
                commands = _format_polyline(np.append(x, x[::-1]), np.append(low, high[::-1])) + "z"
            paths.append(SvgPath("interval" if is_dots else "band", commands, series.color))
        commands = "".join(map("M{} {}h0".format, x, y)) if is_dots else _format_polyline(x, y)
        paths.append(SvgPath(series.style, commands, series.color))
    legend = {series.label: series for series in chart.series if series.label}
    return SvgChart(chart, bottom + _BOTTOM_MARGIN, bottom + 4, paths, texts, legend)


def _format_polyline(x: FloatArray, y: FloatArray) -> str:
    return "M" + " ".join(map("{} {}".format, x, y)) if len(x) else ""
