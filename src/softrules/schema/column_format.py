"""The source format of columns, which typed values do not retain."""

from functools import lru_cache
from typing import Any, Literal

import msgspec

# The key in a data frame's `attrs`. Its value is a JSON string, which pandas copies at no cost.
ATTRS_KEY = "softrules"


class ColumnFormat(msgspec.Struct, frozen=True, omit_defaults=True):
    """The source format of a column. The first four fields are as in `Column`."""

    decimal: Literal["", ".", ","] = ""
    date_order: str = ""
    unit: str = ""
    missing_codes: tuple[str, ...] = ()
    is_inferred: bool = False  # A few cells, not the user, determined how the others were parsed.
    is_amount: bool = False  # The user declared the column numeric, so it is never an identifier.
    is_literal: bool = False  # The source marks missing values itself, so "?" is a category.
    left_out: str = ""  # The source's reason for excluding the column, such as "index".
    order: tuple[str, ...] = ()  # The categories of an ordered categorical type, ascending.


DEFAULT_FORMAT = ColumnFormat()
ColumnFormatMap = dict[str, ColumnFormat]


def to_attrs(formats: ColumnFormatMap) -> dict[str, str]:
    non_default = {name: value for name, value in formats.items() if value != DEFAULT_FORMAT}
    return {ATTRS_KEY: msgspec.json.encode(non_default).decode()} if non_default else {}


def from_attrs(attrs: dict[Any, Any]) -> ColumnFormatMap:
    return _decode_formats(attrs[ATTRS_KEY]) if isinstance(attrs.get(ATTRS_KEY), str) else {}


@lru_cache(maxsize=8)
def _decode_formats(text: str) -> ColumnFormatMap:
    try:
        return msgspec.json.decode(text, type=ColumnFormatMap)
    except msgspec.DecodeError:
        return {}
