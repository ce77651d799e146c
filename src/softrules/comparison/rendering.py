"""Rendering of a `Document` as terminal text, HTML or LaTeX."""

import base64
import textwrap

from softrules._utils.alignment import align_columns, compute_column_widths
from softrules._utils.templating import create_template_environment
from softrules._utils.text import escape_unprintable
from softrules.comparison.rank_tests import ModelRanking
from softrules.comparison.sections import Document, SectionTable
from softrules.export.latex_text import escape_latex

_LATEX_PREAMBLE = r"""% Written by softrules. It needs \usepackage{booktabs,longtable}.
% Chinese text also needs XeLaTeX or LuaLaTeX, and a font that has it."""


def render_text(document: Document) -> str:
    blocks = [_wrap_paragraph(document.verdict)]
    for section in document.sections:
        notes = "\n".join(map(_wrap_paragraph, section.notes))
        table = _render_text_table(section.table) if section.table else ""
        blocks += [f"{section.title}\n{'=' * len(section.title)}", table, section.listing, notes]
    return "\n\n".join(filter(None, blocks))


def _wrap_paragraph(text: str) -> str:
    return textwrap.fill(escape_unprintable(text), 80, break_on_hyphens=False)


def _render_text_table(table: SectionTable) -> str:
    rows = [list(map(escape_unprintable, row)) for row in [table.header, *table.rows]]
    rows.insert(1, ["-" * width for width in compute_column_widths(rows)])
    return "\n".join(align_columns(rows, range(table.label_column_count, len(table.header))))


def render_html(document: Document, template_name: str) -> str:
    template = create_template_environment("softrules.comparison").get_template(template_name)
    return template.render(document=document, to_data_url=_to_data_url)


def _to_data_url(ranking: ModelRanking) -> str:
    from softrules.comparison.diagram import render_diagram

    return "data:image/svg+xml;base64," + base64.b64encode(render_diagram(ranking, "svg")).decode()


def render_latex(document: Document) -> str:
    blocks = [_LATEX_PREAMBLE, rf"\noindent {escape_latex(document.verdict)}"]
    for section in document.sections:
        if section.table:
            blocks.append(_render_latex_table(section.title, section.table))
        else:
            blocks.append(rf"\paragraph{{{escape_latex(section.title)}}}")
        if section.listing:
            lines = "\\par\n".join(map(escape_latex, section.listing.splitlines()))
            blocks.append(f"\\begin{{flushleft}}\\small\n{lines}\n\\end{{flushleft}}")
        blocks += [rf"\noindent {escape_latex(note)}" for note in section.notes]
    return "\n\n".join(blocks) + "\n"


def _render_latex_table(title: str, table: SectionTable) -> str:
    rows = [list(map(escape_latex, row)) for row in table.rows]
    for i, j in table.highlighted_cells:
        rows[i][j] = rf"\textbf{{{rows[i][j]}}}"
    row_end = r"\\*" if len(rows) <= 25 else r"\\"  # The star forbids a page break.
    header = rf"\toprule {' & '.join(map(escape_latex, table.header))} {row_end} \midrule"
    alignments = ("l" * table.label_column_count).ljust(len(table.header), "r")
    lines = [
        rf"{{\small\setlength{{\tabcolsep}}{{4pt}}\begin{{longtable}}{{{alignments}}}",
        rf"\caption{{{escape_latex(title)}}} \\",
        rf"{header} \endfirsthead",
        rf"{header} \endhead",
        *(f"{' & '.join(row)} {row_end}" for row in rows),
    ]
    return "\n".join([*lines, r"\bottomrule", r"\end{longtable}}"])
