"""Charts drawn with Matplotlib. User text is never parsed as a formula."""

import textwrap
from functools import cache, partial
from typing import Any

from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from softrules._utils.text import truncate_text
from softrules.reporting.charts import colors
from softrules.reporting.charts.primitives import Chart, Series

_X_TITLE_WIDTH, _Y_TITLE_WIDTH, _LEGEND_WIDTH, _X_AXIS_WIDTH = 40, 32, 30, 38  # in characters
_CHINESE_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",  # the name that Matplotlib reads from the file of all Noto's regions
    "Noto Sans SC",
    "Source Han Sans SC",
    "Microsoft YaHei",
    "PingFang SC",
    "Hiragino Sans GB",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    "SimHei",
    "Arial Unicode MS",
)


def create_figure(width: float, height: float) -> Figure:
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained")


def create_axes(width: float = 5.0, height: float = 3.4) -> Axes:
    return hide_spines(create_figure(width, height).subplots())


def hide_spines(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def draw_chart(chart: Chart, ax: Axes) -> Axes:
    """Draw `chart` on `ax`, without its note."""
    x, y, text_properties = chart.x, chart.y, get_text_properties()
    if x.scale:
        ax.set_xscale("function", functions=(x.transform, x.inverse_transform))
    for left, right, height in chart.bars:
        ax.axvspan(left, right, 0, height, color=colors.LIGHT_GREY, linewidth=0, zorder=0)
    lines = {series.label: _draw_series(ax, series, chart.is_horizontal) for series in chart.series}
    value_axis = x if chart.is_horizontal else y
    if value_axis.low < -0.1 * value_axis.high and all(s.style != "dashes" for s in chart.series):
        (ax.axvline if chart.is_horizontal else ax.axhline)(0, color="0.7", linewidth=0.6, zorder=1)
    for axis, ticks in ((ax.xaxis, x.select_ticks(width=_X_AXIS_WIDTH).ticks), (ax.yaxis, y.ticks)):
        values, texts = [value for value, _ in ticks], [text for _, text in ticks]
        axis.set_ticks(values, texts, size="small", **text_properties)
    ax.set(xlim=(x.low, x.high), ylim=(y.low, y.high))
    if labels := list(filter(None, lines)):
        is_outside = len(labels) > 3 or any(series.bounds for series in chart.series)
        anchor: dict[str, Any] = {"loc": 2, "bbox_to_anchor": (1, 1)} if is_outside else {}
        # Set the labels afterwards, because `legend` hides one that starts with an underscore.
        legend = ax.legend([lines[k] for k in labels], ["-"] * len(labels), frameon=False, **anchor)
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set(text=truncate_text(label, _LEGEND_WIDTH), size="small", **text_properties)
    return set_axis_labels(ax, x.title, y.title)


def draw_chart_with_note(chart: Chart, ax: Axes) -> Axes:
    """Draw `chart` on `ax`, under its note on a nonlinear scale or on omitted data."""
    note = textwrap.fill(chart.note, 60)
    ax.set_title(note, loc="right", size="x-small", color=colors.GREY, **get_text_properties())
    return draw_chart(chart, ax)


def _draw_series(ax: Axes, series: Series, is_horizontal: bool) -> Any:
    x, y, color, _, style, bounds = series
    if bounds and style == "dots":
        (ax.hlines if is_horizontal else ax.vlines)(y if is_horizontal else x, *bounds, color, lw=1)
    elif bounds:
        ax.fill_between(x, *bounds, color=color, alpha=0.16, linewidth=0)
    spec = {"line": "-", "dashes": "--", "dots": "o"}[style]
    return ax.plot(x, y, spec, color=color, markersize=4, lw=1 if style == "dashes" else 1.6)[0]


@cache
def find_chinese_fonts() -> list[str]:
    installed = font_manager.get_font_names()
    return [name for name in _CHINESE_FONTS if name in installed][:1]


def get_text_properties() -> dict[str, Any]:
    """Return text properties that disable formula parsing and add a Chinese fallback font."""
    return {"parse_math": False, "family": [*rcParams["font.family"], *find_chinese_fonts()]}


def set_axis_labels(ax: Axes, x_title: str, y_title: str = "") -> Axes:
    wrap_text = partial(textwrap.fill, max_lines=3, placeholder=" …")
    ax.set_xlabel(wrap_text(x_title, _X_TITLE_WIDTH), **get_text_properties())
    ax.set_ylabel(wrap_text(y_title, _Y_TITLE_WIDTH), **get_text_properties())
    return ax
