"""Text as LaTeX: escaped, and in tables that may span pages."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence

from softrules._utils.text import escape_unprintable

_GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
}
_MATH_COMMANDS = {char: name.title() if char.isupper() else name for char, name in _GREEK.items()}
_MATH_COMMANDS |= {
    "≤": "leq",
    "≥": "geq",
    "≠": "neq",
    "≈": "approx",
    "∞": "infty",
    "→": "rightarrow",
}
_TEXT_COMMANDS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "`": "asciigrave"}
_TEXT_COMMANDS |= {"<": "less", ">": "greater", "|": "bar", "'": "quotesingle"}
_REPLACEMENTS = {
    **{ord(char): "\\" + char for char in "#$%&_{}"},
    # At the start of a table row, these would be read as options of the \\ before them.
    **{ord(char): "{" + char + "}" for char in "[]*"},
    **{ord(char): rf"\ensuremath{{\{name}}}" for char, name in _MATH_COMMANDS.items()},
    **{ord(char): rf"\text{name}{{}}" for char, name in _TEXT_COMMANDS.items()},
    ord("−"): r"\ensuremath{-}",
    ord('"'): r"\texttt{\char34}",  # the default text font has no straight double quote
}
_MAX_CELL_LENGTH = 200


def escape_latex(text: str) -> str:
    """Return `text` as LaTeX for a table cell or a caption. It needs no package."""
    escaped = escape_unprintable(text).translate(_REPLACEMENTS)
    return re.sub(r"([-,])(?=\1)", r"\1{}", escaped)  # prevents ligatures such as --


def format_table(
    caption: str,
    widths: Sequence[float],
    body: str,
    heading: Sequence[str] = (),
    right_aligned: Sequence[int] = (),
    note: str = "",
) -> str:
    """Return a longtable. `widths` are fractions of the line. `heading` repeats on each page."""
    columns = (
        rf"  >{{\ragged{'left' if index in right_aligned else 'right'}\arraybackslash}}"
        rf"p{{\dimexpr {width:.4f}\linewidth - 2.1\tabcolsep}}"
        for index, width in enumerate(widths)
    )
    header = [r"\toprule"]
    if heading:
        header += [" & ".join(map(format_bold, heading)) + r" \\", r"\midrule"]
    lines = [r"\begingroup\small\setlength{\tabcolsep}{3pt}\setlength{\LTcapwidth}{\linewidth}"]
    lines += [r"\setlength{\LTpost}{4pt}" if note else "", r"\begin{longtable}{", *columns, "}"]
    lines += [rf"\caption{{{escape_latex(caption)}}} \\", *header, r"\endfirsthead", *header]
    lines += [r"\endhead", body, r"\bottomrule", r"\end{longtable}"]
    if note:
        lines.append(rf"\noindent{{\footnotesize {escape_latex(note)}\par}}\bigskip")
    return "\n".join([*filter(None, lines), r"\endgroup"])


def format_rows(rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(" & ".join(map(format_cell, row)) + r" \\" for row in rows)


def wrap_cell(text: str) -> list[str]:
    """Return a long `text` as the cells of several rows, as a page breaks only between rows."""
    return list(map(format_cell, textwrap.wrap(text, _MAX_CELL_LENGTH, break_on_hyphens=False)))


def format_cell(text: str) -> str:
    """Escape `text`, and let a long name break: between its words, or else anywhere."""
    words = re.split(r"(?<=[_/])(?=\S)|(?<=[a-z])(?=[A-Z])", text)
    segments = (map(escape_latex, re.split(r"(?<=\S{10})(?=\S)", word)) for word in words)
    return r"\allowbreak{}".join(map(r"\penalty200{}".join, segments))


def format_bold(text: str) -> str:
    return rf"\textbf{{{format_cell(text)}}}" if text else ""


def format_minus(number: str) -> str:
    return number.replace("-", "−")
