"""One table of results, for terminals, notebooks, the report and pandas."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from html import escape
from textwrap import fill
from typing import TYPE_CHECKING, Any

from softrules._utils.alignment import align_columns
from softrules._utils.translation import Language

if TYPE_CHECKING:
    import pandas as pd

_WIDTH = 100


@dataclass(frozen=True, repr=False)
class ResultTable:
    """A titled table. Print it, or call `to_frame`.

    Attributes
    ----------
    title, header, cells, notes
        The displayed text, already translated. The header may be empty.
    records
        The same values unrounded, under keys that are the same in every language.
    text_columns
        The indices of the columns that hold text. The others hold numbers.
    """

    title: str
    header: Sequence[str]
    cells: Sequence[Sequence[str]]
    records: Sequence[dict[str, Any]]
    notes: Sequence[str] = ()
    text_columns: Container[int] = (0,)

    def to_frame(self) -> "pd.DataFrame":
        """Return the unrounded values as a data frame."""
        import pandas as pd

        return pd.DataFrame(self.records)

    def __repr__(self) -> str:
        rows = [self.header, *self.cells] if self.header else self.cells
        right_aligned = [
            i for i in range(max(map(len, rows), default=0)) if i not in self.text_columns
        ]
        lines = (f"  {line}" for line in align_columns(rows, right_aligned))
        notes = (
            fill(note, _WIDTH, break_long_words=False, break_on_hyphens=False)
            for note in self.notes
        )
        return "\n".join([self.title, *lines, *notes])

    def _repr_html_(self) -> str:
        def format_row(cells: Sequence[str], tag: str) -> str:
            alignments = ("left" if i in self.text_columns else "right" for i in range(len(cells)))
            return "<tr>{}</tr>".format(
                "".join(
                    f'<{tag} style="text-align:{alignment}">{escape(cell)}</{tag}>'
                    for cell, alignment in zip(cells, alignments, strict=True)
                )
            )

        body = "".join(format_row(cells, "td") for cells in self.cells)
        table = (
            f"<table><thead>{format_row(self.header, 'th')}</thead><tbody>{body}</tbody></table>"
        )
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        # The classes stop a notebook from reading a pair of dollar signs as a formula.
        opening_tag = '<div class="tex2jax_ignore mathjax_ignore">'
        return f"{opening_tag}<p><b>{escape(self.title)}</b></p>{table}{notes}</div>"


class TabularResult:
    """A result that prints as its `to_table`."""

    __slots__ = ()

    def to_table(self, language: Language | None = None) -> ResultTable:
        """Return the result as a table, by default in the model's language."""
        raise NotImplementedError

    def to_frame(self) -> "pd.DataFrame":
        """Return the unrounded values as a data frame."""
        return self.to_table().to_frame()

    def __repr__(self) -> str:
        return repr(self.to_table())

    def _repr_html_(self) -> str:
        return self.to_table()._repr_html_()
