"""Text alignment for a terminal, where a Chinese character is two cells wide."""

from collections.abc import Container, Sequence
from itertools import zip_longest

from rich.cells import cell_len


def pad_text(text: str, width: int, align_right: bool = False) -> str:
    padding = " " * (width - cell_len(text))
    return padding + text if align_right else text + padding


def compute_column_widths(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(cell_len, column)) for column in zip_longest(*rows, fillvalue="")]


def align_columns(rows: Sequence[Sequence[str]], right_aligned: Container[int] = ()) -> list[str]:
    """Return a line per row, right-aligning the columns whose index is in `right_aligned`."""
    widths = compute_column_widths(rows)
    return [
        "  ".join(pad_text(x, widths[i], i in right_aligned) for i, x in enumerate(row)).rstrip()
        for row in rows
    ]
