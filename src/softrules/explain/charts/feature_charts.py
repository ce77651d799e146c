"""Charts along one feature: its axis, histogram, terms and partial dependence."""

from collections.abc import Iterable
from itertools import cycle, repeat

import numpy as np

from softrules._utils.arrays import FloatArray
from softrules._utils.errors import InputError
from softrules._utils.text import escape_unprintable, truncate_text
from softrules._utils.translation import Language, translate_message
from softrules.explain import feature_distribution as distribution
from softrules.explain.feature_distribution import FeatureRange, estimate_feature_range
from softrules.explain.inputs import subsample_rows
from softrules.model import Model
from softrules.model.firing import evaluate_factors
from softrules.model.plan import build_factor
from softrules.model.structure import Condition, Variable
from softrules.reporting.charts import axes
from softrules.reporting.charts.axes import Axis
from softrules.reporting.charts.colors import PALETTE
from softrules.reporting.charts.primitives import Bar, Chart, Series
from softrules.reporting.rule_formatting import format_term_definition
from softrules.reporting.value_formatting import format_value, is_discrete

MAX_LABEL_WIDTH = 24
MAX_CATEGORY_ROWS = 14  # in a chart of categories

_GRID_SIZE, _BAR_COUNT, _MAX_PARTIAL_DEPENDENCE_ROWS = 61, 30, 500
# An axis is compressed if the feature's spread is less than this fraction of its range.
_MIN_SPREAD_FRACTION = 0.25


def build_feature_axis(variable: Variable, extent: FeatureRange, knots: Iterable[float]) -> Axis:
    """Return the axis of a number or date over `extent`, with ticks at `knots` where they fit."""
    low, high = extent.low, extent.high
    if low == high:
        low, high = low - (abs(low) or 1.0), high + (abs(low) or 1.0)
    axis = Axis(low, high, title=escape_unprintable(variable.name))
    ticks = axes.compute_tick_values(low, high, 4)
    if variable.kind == "date":
        ticks = _compute_date_ticks(low, high)
    elif is_discrete(variable):
        ticks = list(variable.peaks)
    elif extent.spread < _MIN_SPREAD_FRACTION * (high - low):
        axis = _compress_axis(axis, extent)
        powers = np.floor(np.log10([axis.scale, max(abs(low), abs(high))])).astype(int)
        decades = [float(f"1e{power}") for power in range(powers[1], powers[0] - 1, -1)]
        ticks = [0.0, *(n * x for n in (1, -1, 3, -3) for x in decades), *ticks]
    return axis.select_ticks((x, format_value(variable, x)) for x in (*knots, *ticks))


def _compress_axis(axis: Axis, extent: FeatureRange) -> Axis:
    """Make `axis` logarithmic away from its dense end or, with two tails, from the median."""
    end = min(extent.low, extent.high, key=lambda end: abs(end - extent.median))
    center = end if abs(end - extent.median) <= extent.spread else extent.median
    distances = [abs(x - center) for x in (*extent.knots, extent.median) if x != center]
    scale = max(min([*distances, extent.spread]) / 2, extent.spread / 100)
    return axis._replace(center=center, scale=scale)


def _compute_date_ticks(low: float, high: float) -> list[float]:
    unit = "Y" if high - low > 800 else "M" if high - low > 70 else "D"
    first, last = np.array([low, high]).astype("datetime64[D]").astype(f"datetime64[{unit}]")
    step = max(1, (last - first).astype(int) // 12)
    return np.arange(first, last + 1, step).astype("datetime64[D]").astype(float).tolist()


def build_category_axis(variable: Variable, labels: list[str]) -> Axis:
    """Return an axis with a row for each of `labels`, from the top down."""
    title = escape_unprintable(variable.name)
    return Axis(max(len(labels), 1) - 0.5, -0.5, list(enumerate(labels)), title)


def format_axis_note(axis: Axis, language: Language) -> str:
    note = translate_message("The axis is compressed where rows are few.", language)
    return note if axis.scale else ""


def build_grid(axis: Axis, knots: Iterable[float]) -> FloatArray:
    """Return values evenly spaced on `axis`, merged with the `knots` within its limits."""
    visible_knots = [x for x in knots if axis.low <= x <= axis.high]
    return np.union1d(axis.from_fraction(np.linspace(0, 1, _GRID_SIZE)), visible_knots)


def compute_histogram_bars(axis: Axis, values: FloatArray, weights: FloatArray) -> list[Bar]:
    """Return the histogram of `values` on `axis`, as weight per width of the narrowest bar."""
    is_visible = (values >= axis.low) & (values <= axis.high)
    values, weights = values[is_visible], weights[is_visible]
    edges = axis.from_fraction(np.linspace(0, 1, _BAR_COUNT + 1))
    is_integral, span = not np.any(values % 1), axis.high - axis.low
    if is_integral and span >= 1:
        # Put the edges between integers, so that adjacent bars cover equally many.
        step = np.ceil(span / _BAR_COUNT)
        rounded_edges = np.unique(np.append(np.ceil(edges[:-1]), axis.high + 1))
        uniform_edges = np.arange(np.ceil(axis.low), axis.high + step + 1, step)
        edges = (rounded_edges if axis.scale else uniform_edges) - 0.5
    counts, _ = np.histogram(values.clip(edges[0], edges[-1]), edges, weights=weights)
    widths = np.diff(axis.to_fraction(edges))
    heights = counts * widths.min() / widths
    inset = 0.42 if is_integral and span < 10 else 0.0
    bars = zip(edges[:-1] + inset, edges[1:] - inset, heights, strict=True)
    return [bar for bar in bars if bar[2]]


def scale_bars(bars: list[Bar], max_height: float) -> list[Bar]:
    """Return the non-empty `bars`, scaled so that the tallest has `max_height`."""
    tallest = max((height for _, _, height in bars), default=1.0)
    return [(left, right, height / tallest * max_height) for left, right, height in bars if height]


def build_membership_chart(
    model: Model, index: int, encoded_rows: FloatArray | None, language: Language
) -> Chart:
    """Plot the memberships of the rules' ramps on feature `index` or, with none, of its terms."""
    variable, extent = model.rules.variables[index], estimate_feature_range(model, index)
    conditions = {
        translate_message("Rule {}", language, rule.id): condition
        for rule in model.rules.rules
        for condition in rule.conditions
        if condition.variable == index and condition.corners
    } or {
        format_term_definition(variable, term, language): Condition(0, (term,))
        for term in range(len(variable.terms))
    }
    knots = [x for c in conditions.values() for x, _ in c.corners] or variable.peaks
    axis = build_feature_axis(variable, extent, knots)
    grid = build_grid(axis, (*knots, *variable.ends))
    clamped = grid.clip(variable.peaks[0], variable.peaks[-1]) if variable.widths else grid
    factors = [build_factor(variable, c)._replace(variable=0) for c in conditions.values()]
    series = _build_series(grid, evaluate_factors(factors, clamped[None]), conditions)
    values, weights = distribution.estimate_distribution(model, index, encoded_rows)
    bars = scale_bars(compute_histogram_bars(axis, values, weights), 0.95)
    membership_axis = Axis(0, 1.05, [(0, "0"), (1, "1")], translate_message("Fit", language))
    return Chart(axis, membership_axis, series, bars, format_axis_note(axis, language))


def build_partial_dependence_chart(
    model: Model, index: int, encoded_rows: FloatArray, language: Language
) -> Chart:
    """Plot the mean output of `encoded_rows` with feature `index` set to each of its values."""
    task, variable = model.rules.task, model.rules.variables[index]
    if variable.kind == "category":
        values = encoded_rows[:, index]
        counts = np.bincount(values[values >= 0].astype(int), minlength=len(variable.terms))
        codes = sorted(distribution.get_visible_categories(model, index), key=lambda c: -counts[c])
        if not codes:
            raise InputError(f"the model saves no categories of {variable.name!r} to draw")
        grid = np.array(sorted(codes[:MAX_CATEGORY_ROWS]), float)
        names = [escape_unprintable(variable.terms[int(code)]) for code in grid]
        axis = build_category_axis(variable, [truncate_text(x, MAX_LABEL_WIDTH) for x in names])
    else:
        extent = estimate_feature_range(model, index)
        axis = build_feature_axis(variable, extent, ())
        grid = build_grid(axis, extent.knots)
    sample, mean_outputs = subsample_rows(encoded_rows, _MAX_PARTIAL_DEPENDENCE_ROWS), []
    for value in grid:
        sample[:, index] = value
        mean_outputs.append(model.rules.engine.compute_outputs(sample).mean(axis=0))
    means = np.array(mean_outputs).T[list(task.scored_outputs)]
    if task.link.has_probability_outputs:
        title = translate_message("Mean probability", language)
        output_axis = axes.build_percent_axis(title, means.max(), margin=0.06)
    else:
        output_axis = axes.build_linear_axis(means, translate_message("Mean prediction", language))
    series = _build_series(grid, means, map(escape_unprintable, task.scored_outputs.values()))
    if variable.kind != "category":
        return Chart(axis, output_axis, series, note=format_axis_note(axis, language))
    series = [s._replace(x=s.y, y=np.arange(len(grid), dtype=float), style="dots") for s in series]
    return Chart(output_axis, axis, series, is_horizontal=True)


def _build_series(x: FloatArray, curves: FloatArray, labels: Iterable[str]) -> list[Series]:
    """Return a series over `x` for each row of `curves`, cycling through the palette."""
    return list(map(Series, repeat(x), curves, cycle(PALETTE), labels))
