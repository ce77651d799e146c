"""Identifiers that must not collide in an export, and the descriptions in its comments."""

import re
from collections.abc import Callable, Iterable
from itertools import count
from sys import maxsize

from softrules._utils.text import format_name
from softrules.model.interval_lowering import SPREAD_ID
from softrules.model.rulebase import RuleBase
from softrules.reporting.rule_formatting import format_rule

# The control characters, except tab and line feed, and the overrides of text direction.
TERMINAL_CONTROL = re.compile(r"([\x01-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069])")


def to_identifier(text: str, max_length: int = 44) -> str:
    """Return a short name of ASCII letters, digits and underscores that resembles `text`."""
    name = "_".join(re.findall("[A-Za-z0-9]+", text))[:max_length] or "name"
    return f"_{name}" if name[0].isdigit() else name


def describe_components(rules: RuleBase) -> dict[int, tuple[str, str]]:
    """Map each id to a name such as line_1 or rule_7, and the line's column or the rule's text."""
    variables, language = rules.variables, rules.language
    lines = {x.id: (f"line_{x.id}", format_name(variables[x.variable].name)) for x in rules.lines}
    lines[SPREAD_ID] = "spread", "a column's effect on the width of the prediction interval"
    return lines | {x.id: (f"rule_{x.id}", format_rule(rules, x, language)) for x in rules.rules}


class Namespace:
    """Unique names of at most `max_bytes` of UTF-8. Names with the same `key` collide."""

    def __init__(
        self, used: Iterable[str] = (), key: Callable[[str], object] = str, max_bytes: int = maxsize
    ) -> None:
        self._used_keys = set(map(key, used))
        self._key = key
        self._max_bytes = max_bytes

    def register_name(self, requested: str) -> str:
        """Return `requested`, with a numeric suffix if it is in use."""
        for number in count(1):
            suffix = f"_{number}" if number > 1 else ""
            name = requested.encode()[: self._max_bytes - len(suffix)].decode(errors="ignore")
            if (key := self._key(name + suffix)) not in self._used_keys:
                break
        self._used_keys.add(key)
        return name + suffix
