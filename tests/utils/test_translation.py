import re
from string import Formatter

import pytest

from softrules._utils.translation import Message, translate_message, translate_term
from softrules.model.naming import build_term_names
from tests.utils.catalogue import extract_phrases, read_catalogue

ENTRIES = [entry for entry in read_catalogue() if entry.id]


def test_every_phrase_has_chinese_translation():
    translated = {entry.id for entry in ENTRIES if entry.string and not entry.context}
    assert {text: file for text, file in extract_phrases().items() if text not in translated} == {}
    terms = {
        term
        for n in range(1, 8)
        for kind in ("number", "date")
        for term in build_term_names(n, kind)
    }
    assert not any(re.search("[a-z]", translate_term(term, "zh")) for term in terms)


def test_compiled_catalogue_matches_po_file():
    """On failure, run `python -m tests.utils.catalogue`."""
    for entry in ENTRIES:
        translate = translate_term if entry.context else translate_message
        assert translate(entry.id, "zh") == entry.string


def test_translation_uses_each_placeholder_once():
    for entry in ENTRIES:
        placeholders = [
            name for _, name, _, _ in Formatter().parse(entry.string) if name is not None
        ]
        count = entry.id.count("{}")
        assert placeholders == [""] * count or sorted(map(int, placeholders)) == list(
            range(count)
        ), entry.id


def test_message_translates_phrase_but_not_user_text():
    message = Message("IF {}", (Message("{} is {}", ("rule", "{0}")),))
    assert (str(message), translate_message(message, "zh")) == (
        "IF rule is {0}",
        "如果 rule 为 {0}",
    )
    assert str(Message("{0.real} {}", ("a",))) == "{0.real} a"
    with pytest.raises(ValueError, match="one item of parts per placeholder"):
        Message("IF {}")
