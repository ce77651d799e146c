"""User options for reading a file."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """An option that is None is detected from the file."""

    sep: str | None = None
    encoding: str | None = None
    header: bool | None = None
    sheet: str | int | None = None
    decimal: str | None = None
    day_first: bool | None = None
    missing: tuple[str, ...] = ()
    header_line: int | None = None
    quote: str | None = None
