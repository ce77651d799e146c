"""The elements of a chart, in data units."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from softrules._utils.arrays import FloatArray
from softrules.reporting.charts import colors
from softrules.reporting.charts.axes import Axis

Bar = tuple[float, float, float]  # left edge, right edge and height


class Series(NamedTuple):
    """`bounds` are the lower and upper limits of a line's band, or of each dot's interval."""

    x: FloatArray
    y: FloatArray
    color: str = colors.TEXT
    label: str = ""
    style: Literal["line", "dashes", "dots"] = "line"
    bounds: tuple[FloatArray, FloatArray] | None = None


class Chart(NamedTuple):
    """`bars` are drawn behind the series, with heights as fractions of the chart's.

    If `is_horizontal`, each category is a row, and intervals run along the x axis.
    """

    x: Axis
    y: Axis
    series: list[Series]
    bars: Sequence[Bar] = ()
    note: str = ""
    is_horizontal: bool = False
