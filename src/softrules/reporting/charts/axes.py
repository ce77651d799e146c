"""Chart axes and their ticks."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from rich.cells import cell_len

from softrules._utils.arrays import FloatArray

Tick = tuple[float, str]
TickFormatter = Callable[[float], str]


class Axis(NamedTuple):
    """A linear axis or, with a `scale`, one that is logarithmic far from its `center`."""

    low: float
    high: float
    ticks: Sequence[Tick] = ()
    title: str = ""
    center: float = 0.0
    scale: float = 0.0

    def transform(self, values: Any) -> FloatArray:
        values = np.asarray(values, float)
        return np.arcsinh((values - self.center) / self.scale) if self.scale else values

    def inverse_transform(self, values: Any) -> FloatArray:
        values = np.asarray(values, float)
        return np.sinh(values) * self.scale + self.center if self.scale else values

    def to_fraction(self, values: Any) -> FloatArray:
        """Return the position of `values` on the axis, from 0 at `low` to 1 at `high`."""
        low, high = self.transform([self.low, self.high])
        return (self.transform(values) - low) / (high - low)

    def from_fraction(self, fractions: Any) -> FloatArray:
        low, high = self.transform([self.low, self.high])
        return self.inverse_transform(low + np.asarray(fractions) * (high - low))

    def select_ticks(self, candidates: Iterable[Tick] = (), width: float = 41) -> "Axis":
        """Keep the `candidates` (default: `ticks`) that fit `width` characters, earliest first."""
        spans: dict[Tick, tuple[float, float]] = {}
        for tick in candidates or self.ticks:
            position, radius = float(self.to_fraction(tick[0])), (cell_len(tick[1]) + 1) / width / 2
            is_free = all(abs(position - x) >= radius + r for x, r in spans.values())
            if is_free and -1e-9 <= position <= 1 + 1e-9:
                spans[tick] = position, radius
        return self._replace(ticks=sorted(spans))


def compute_tick_values(low: float, high: float, count: int = 5) -> list[float]:
    """Return about `count` evenly spaced round numbers from `low` to `high`."""
    power = int(np.floor(np.log10((high - low) / count)))
    step = next(n for n in (1, 2, 5, 10) if (high - low) / (n * 10.0**power) <= count + 0.5)
    first, last = (limit / (step * 10.0**power) for limit in (low, high))
    multiples = range(int(np.ceil(first - 1e-9)), int(np.floor(last + 1e-9)) + 1)
    return [float(f"{multiple * step}e{power}") for multiple in multiples]


def build_linear_axis(
    values: Any, title: str, formatter: TickFormatter = "{:z,.10g}".format, margin: float = 0.06
) -> Axis:
    """Return an axis that spans `values`, padded by the fraction `margin` of their range."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    padding = (high - low) * margin if high > low else abs(low) / 10 or 1.0
    low, high = low - padding, high + padding
    return Axis(low, high, [(x, formatter(x)) for x in compute_tick_values(low, high)], title)


def build_percent_axis(title: str, high: float = 1.0, margin: float = 0.02) -> Axis:
    """Return an axis for fractions from 0 to `high`, labelled in percent."""
    return build_linear_axis([0, high], title, lambda fraction: f"{fraction * 100:.6g}%", margin)
