"""The names of a model's conditions as FLL identifiers."""

import re
import unicodedata

from softrules.export.names import to_identifier
from softrules.model.structure import Condition, Variable
from softrules.reporting.rule_formatting import is_presence_test
from softrules.reporting.shape_naming import choose_shape_name
from softrules.reporting.value_formatting import is_discrete

_MAX_NAME_LENGTH = 70
# Without these, "<5" and ">5", "A+" and "A-", or 5 and -5 would have one name.
_SYMBOL_NAMES = {
    "<=|≤": "at most",
    ">=|≥": "at least",
    "<": "under",
    ">": "over",
    r"\+": "plus",
    r"(?<!\w)[-−](?=[\d.])|[-−]$": "minus",
}


def build_term_name(variable: Variable, condition: Condition) -> str | None:
    """Return a name such as very_low or not_red, or None if no short one is in Latin letters."""
    labels, is_negated = [variable.terms[term] for term in condition.terms], condition.negated
    if is_presence_test(variable, condition):
        labels, is_negated = ["known"], False
    elif condition.corners:
        label, is_negated = choose_shape_name(variable, condition, not is_discrete(variable))
        labels = [label]
    words = list(map(_normalize_label, labels))
    if not all(re.search("[A-Za-z0-9]", word) for word in words):
        return None
    text = "not " + " nor ".join(words) if is_negated else " or ".join(words)
    if condition.missing == 1 or not labels:
        text += " or missing" if labels else "missing"
    has_other_script = any(c.isalpha() and not c.isascii() for c in text)
    if has_other_script or len(text) > _MAX_NAME_LENGTH:
        return None
    return to_identifier(text, _MAX_NAME_LENGTH)


def _normalize_label(label: str) -> str:
    """Return `label` without accents, and with its signs and comparisons as words."""
    for pattern, name in _SYMBOL_NAMES.items():
        label = re.sub(pattern, f" {name} ", label)
    return "".join(c for c in unicodedata.normalize("NFKD", label) if not unicodedata.combining(c))
