"""Wrapping of the page's entries and tables, never inside a name or a number."""

import re
from collections.abc import Iterable, Sequence
from operator import add

from rich.cells import cell_len

from softrules._utils.alignment import pad_text

# The spaces at which text may wrap, in order of preference. A name that contains one is quoted.
_QUOTED = r'"(?:\\.|[^"\\])*"'
_AFTER_DOT, _BEFORE_KEYWORD, _AFTER_COMMA = "(?<=·) ", " (?=AND |THEN |且 |则 )", "(?<=,) "
_MAX_LABEL_WIDTH = 40  # A longer list of categories takes several rows of a matrix.


def join_blocks(blocks: Iterable[Sequence[str]]) -> str:
    return "\n\n".join("\n".join(lines) for lines in blocks if lines)


def wrap_heading(heading: Sequence[str], width: int) -> list[str]:
    """Wrap the list of intercepts that may follow the first sentence of `heading`."""
    return [heading[0], *(line for text in heading[1:] for line in wrap_entry("", text, width, 2))]


def wrap_notes(notes: Iterable[str], width: int) -> list[str]:
    segments = (_split_unquoted(note, _AFTER_DOT) for note in notes)
    return [line for note in segments for line in _fill_lines(note, width, 2)]


def wrap_entry(prefix: str, text: str, width: int, indent: int) -> list[str]:
    """Wrap `prefix` and `text`. A comma-separated list is split only if it exceeds a line."""
    segments = []
    for clause in _split_unquoted(text, f"{_AFTER_DOT}|{_BEFORE_KEYWORD}"):
        is_too_long = indent + cell_len(clause) > width
        segments += _split_unquoted(clause, _AFTER_COMMA) if is_too_long else [clause]
    return _fill_lines([prefix + segments[0], *segments[1:]], width, indent)


def format_matrix(table: list[list[str]], width: int) -> list[str]:
    """Align `table` in blocks of at most `width` cells. Its first row and column are labels.

    The corner is its title. If it is too wide, it is transposed where that takes fewer blocks.
    """
    title, table = table[0][0], [["", *table[0][1:]], *table[1:]]
    blocks = _split_columns(table, width)
    if len(blocks) > 1 or cell_len(blocks[0][0]) > width:
        transposed = []
        for label, *cells in zip(*table, strict=True):
            *leading, last = wrap_entry("", label, _MAX_LABEL_WIDTH, 0)
            transposed += [*([text] + [""] * len(cells) for text in leading), [last, *cells]]
        if len(other := _split_columns(transposed, width)) <= len(blocks):
            blocks = other
    header, *rows = (line for block in blocks for line in block)
    # A title that is too long for the corner takes its own row, so that it pads no other.
    if header.startswith(" " * (cell_len(title) + 2)):
        return [title + header[cell_len(title) :], *rows]
    return [title, *filter(None, [header]), *rows]


def _split_columns(table: list[list[str]], width: int) -> list[list[str]]:
    """Return the lines of each block of columns. Every block repeats the first column."""
    labels, *columns = zip(*table, strict=True)
    label_width = max(map(cell_len, labels))
    blocks = [[pad_text(label, label_width) for label in labels]]
    for title, *cells in columns:
        # A title may contain a space, so it needs a wider gap than a number does.
        size = max([cell_len(title) + 2, *(len(cell) + 1 for cell in cells)])
        if label_width < cell_len(blocks[-1][0]) > width - size:
            blocks.append([pad_text(label, label_width) for label in labels])
        texts = (pad_text(text, size, align_right=True) for text in (title, *cells))
        blocks[-1] = list(map(add, blocks[-1], texts))
    return [[line.rstrip() for line in block] for block in blocks]


def _fill_lines(segments: list[str], width: int, indent: int) -> list[str]:
    lines = segments[:1]
    for segment in segments[1:]:
        if cell_len(lines[-1]) + cell_len(segment) < width:
            lines[-1] += f" {segment}"
        else:
            lines.append(" " * indent + segment)
    return lines


def _split_unquoted(text: str, pattern: str) -> list[str]:
    """Split `text` at each space that matches `pattern`, outside quotes."""
    cuts = [match.start() for match in re.finditer(f"{_QUOTED}|({pattern})", text) if match[1]]
    bounds = zip([-1, *cuts], [*cuts, len(text)], strict=True)
    return [text[start + 1 : end] for start, end in bounds]
