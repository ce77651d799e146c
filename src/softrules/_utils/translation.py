"""Translation of English phrases, with {} placeholders, through a gettext catalogue."""

import gettext
from functools import cache
from pathlib import Path
from typing import Literal

from msgspec import Struct

Language = Literal["en", "zh"]
LOCALE_DIRECTORY = Path(__file__).parents[1] / "locale"


class Message(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A `phrase` and its placeholder values, stored separately for translation at a later time."""

    phrase: str
    parts: "tuple[str | Message, ...]" = ()

    def __post_init__(self) -> None:
        if self.phrase.count("{}") != len(self.parts):
            raise ValueError(f"phrase={self.phrase[:60]!r} needs one item of parts per placeholder")

    def __str__(self) -> str:
        return translate_message(self, "en")


def translate_message(text: str | Message, language: Language, *parts: object) -> str:
    """Return `text` in `language` if the catalogue has it, with `parts` in its placeholders."""
    if isinstance(text, Message):
        return translate_message(text.phrase, language, *text.parts)
    translated = text and _load_catalogue(language).gettext(text)
    if not parts:
        return translated
    values = [translate_message(x, language) if isinstance(x, Message) else str(x) for x in parts]
    if translated != text:
        return translated.format(*values)  # A translation may number placeholders to reorder them.
    # `text` may come from a model file, so it is never used as a format string.
    return "".join(map("".join, zip(text.split("{}"), [*values, ""], strict=False)))


def translate_term(name: str, language: Language) -> str:
    """Return a default term `name`, such as "high", in `language`, and any other unchanged."""
    return _load_catalogue(language).pgettext("term", name)


def mark_for_translation(text: str) -> str:
    """Mark the literal `text` for the catalogue, where another call translates it later."""
    return text


@cache
def _load_catalogue(language: Language) -> gettext.NullTranslations:
    if language == "en":
        return gettext.NullTranslations()
    return gettext.translation("softrules", LOCALE_DIRECTORY, [language])
