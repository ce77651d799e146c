"""The values and terms of a variable as text."""

from datetime import datetime, timedelta

from softrules._utils.text import format_name
from softrules._utils.translation import Language, translate_message, translate_term
from softrules.model.structure import Variable

_YEARS = (1800, 2200)  # Numbers in this range are printed without a thousands separator.


def format_value(variable: Variable, value: float) -> str:
    """Format an encoded number or date. The text is exact, except on Gaussian terms."""
    if variable.kind == "date":
        epoch, offset = datetime(1970, 1, 1), timedelta(milliseconds=round(value * 86_400_000))
        timestamp = epoch + min(offset, datetime.max - epoch)  # Rounding can pass the year 9999.
        text = timestamp.isoformat(" ", "milliseconds").removesuffix(".000")
        return text.removesuffix(" 00:00:00")
    if variable.widths:
        span = variable.peaks[-1] - variable.peaks[0]
        value = float(f"{value:.{3 + len(str(int(abs(value) / span))) if span else 15}g}")
    is_year = all(_YEARS[0] <= number <= _YEARS[1] for number in (value, *variable.peaks))
    return f"{value + 0.0:{'' if is_year else ','}.15g}"


def format_term(variable: Variable, term: int, language: Language) -> str:
    name = variable.terms[term]
    return format_name(name if variable.kind == "category" else translate_term(name, language))


def is_discrete(variable: Variable) -> bool:
    """Return whether the terms of a numeric `variable` are its values, such as 1, 2 and 3."""
    try:
        values = tuple(float(term.replace(",", "")) for term in variable.terms)
    except ValueError:
        return False
    return variable.kind == "number" and not variable.widths and values == variable.peaks


def format_interval(
    variable: Variable,
    low: float,
    high: float,
    language: Language,
    is_open_below: bool = False,
    is_open_above: bool = False,
) -> str:
    """Format the values from `low` to `high`. A single value is extended on its open side."""
    first, last = format_value(variable, low), format_value(variable, high)
    if low < high:
        return translate_message("{} to {}", language, first, last)
    if is_open_above:
        is_date = variable.kind == "date"
        return translate_message("{} or later" if is_date else "{} or more", language, first)
    return translate_message("up to {}", language, first) if is_open_below else first
