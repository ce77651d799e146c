"""The translation catalogue. After editing it, run `python -m tests.utils.catalogue` to compile."""

import ast

import jinja2
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po

from softrules._utils.translation import LOCALE_DIRECTORY

PO_PATH = LOCALE_DIRECTORY / "zh" / "LC_MESSAGES" / "softrules.po"
MARKER_NAMES = ("translate_message", "Message", "mark_for_translation")


def extract_phrases():
    """Return the file name for each translatable literal in the package's code and templates."""
    phrases = {}
    for path in sorted(LOCALE_DIRECTORY.parent.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            is_marker = isinstance(node, ast.Call) and getattr(node.func, "id", "") in MARKER_NAMES
            if is_marker and node.args:
                phrases |= dict.fromkeys(_extract_literals(node.args[0]), path.name)
    for path in sorted(LOCALE_DIRECTORY.parent.rglob("*.html")):
        template = jinja2.Environment().parse(path.read_text(encoding="utf-8"))
        for call in template.find_all(jinja2.nodes.Call):
            if getattr(call.node, "name", "") in MARKER_NAMES:
                phrases |= dict.fromkeys(_extract_literals(call.args[0]), path.name)
    return phrases


def _extract_literals(node):
    if isinstance(node, ast.IfExp):
        return _extract_literals(node.body) + _extract_literals(node.orelse)
    if isinstance(node, jinja2.nodes.CondExpr):
        return _extract_literals(node.expr1) + _extract_literals(node.expr2)
    is_literal = isinstance(node, ast.Constant | jinja2.nodes.Const)
    return [node.value] if is_literal and node.value else []


def read_catalogue():
    with PO_PATH.open("rb") as stream:
        return read_po(stream, abort_invalid=True)


if __name__ == "__main__":
    with PO_PATH.with_suffix(".mo").open("wb") as stream:
        write_mo(stream, read_catalogue())
