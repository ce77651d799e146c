"""The reason flags of `predict` and `export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from softrules._utils.errors import InputError
from softrules.model.reasons import ReasonsBy
from softrules.schema.options import ReadOptions

ReasonsByOption = Annotated[
    ReasonsBy | None,
    typer.Option(help="Give reasons as the ids of lines and rules (the default), or as columns."),
]
WordingOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Custom reason texts: a table of column, wording."),
]


def parse_reason_options(count: int, by: ReasonsBy | None, wording: Path | None) -> dict[str, Any]:
    """Return the arguments `by` and `wording` of an estimator's `reasons`."""
    if not count and (by or wording):
        raise InputError("specify how many reasons to give, as with --reasons 3")
    by = by or ("column" if wording else "rule")
    return {"by": by, "wording": wording and _read_wording(wording)}


def _read_wording(path: Path) -> dict[str, str]:
    """Return the reason text by column name, from the table at `path`."""
    from softrules.io.formats.dispatch import open_table, wrap_file_errors
    from softrules.schema.cells import to_canonical_text, to_dictionary_column

    def read_texts(name: str) -> list[str]:
        codes, levels = to_dictionary_column(table.get_column(table.resolve_column(name)))
        return [to_canonical_text(levels[code]) if code >= 0 else "" for code in codes]

    wording: dict[str, str] = {}
    with wrap_file_errors(path):
        table = open_table(path, ReadOptions(header=True), ["column", "wording"])
        for name, text in zip(read_texts("column"), read_texts("wording"), strict=True):
            if (name or text) and wording.setdefault(name, text) != text:
                raise InputError(f"{name!r} has two wordings")
    return wording
