"""Names and numbers as text that is safe to print."""

import json
import math
import re

from rich.cells import cell_len, set_cell_size

from softrules._utils.translation import Language, translate_message

# Text that could be mistaken for part of the page's grammar.
_AMBIGUOUS_NAME = re.compile(
    r'^$|^\s|\s$|\s\s|[",;·→]|:(\s|$)|\b(AND|or|OR|is|且|或|为)\b'
    r"|^(not|none of|at least|at most|from)( |$)|^(missing|known|缺失)$|或缺失"
)


def escape_unprintable(text: str) -> str:
    """Escape the control characters in `text`, so that it cannot drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def quote_text(text: str) -> str:
    return escape_unprintable(json.dumps(text, ensure_ascii=False))


def truncate_text(text: str, width: int) -> str:
    """Cut `text` to `width` terminal cells, with an ellipsis."""
    return text if cell_len(text) <= width else set_cell_size(text, width - 1).rstrip() + "…"


def format_name(name: str) -> str:
    """Quote a user's `name` or category only where it would be misread."""
    return quote_text(name) if _AMBIGUOUS_NAME.search(name) or not name.isprintable() else name


def format_class(name: str) -> str:
    """Format a class `name` for a sentence, where one such as 1 would be read as a number."""
    return format_name(name) if name[:1].isalpha() else quote_text(name)


def format_percent(fraction: float | None) -> str:
    """Format `fraction` as a percentage that is never rounded to 0% or 100%."""
    if fraction is None:
        return "-"
    if 0 < fraction < 0.001:
        return f"{fraction:.{min(6, -math.floor(math.log10(fraction)) - 1)}%}"
    return ">99.9%" if 0.9995 <= fraction < 1 else f"{fraction:.1%}"


def choose_number_format(magnitude: float) -> str:
    """Return the format specification that shows numbers of this `magnitude` to three digits."""
    if not 1e-7 < abs(magnitude) < 1e15:
        return ".3g"
    return f"z,.{max(0, 2 - math.floor(math.log10(abs(magnitude))))}f"


def format_number(value: float | None, spec: str) -> str:
    """Format `value` by the format specification `spec`, where "%" means `format_percent`."""
    return format_percent(value) if spec == "%" or value is None else format(value, spec)


def format_range(low: float, high: float, spec: str, language: Language) -> str:
    bounds = format_number(low, spec), format_number(high, spec)
    return translate_message("{} to {}", language, *bounds)
