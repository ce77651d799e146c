"""Parse a rule from the text that the page prints for it, in English or Chinese."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache, partial
from itertools import pairwise
from typing import TypeVar, get_args

from msgspec.structs import replace

from softrules._utils.errors import InputError
from softrules._utils.text import quote_text
from softrules._utils.translation import (
    Language,
    mark_for_translation,
    translate_message,
    translate_term,
)
from softrules.model.naming import build_term_names
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Condition, Variable, compute_knots
from softrules.reporting.rule_formatting import format_shape
from softrules.reporting.shape_naming import classify_shape
from softrules.schema.table import format_item_list

Item = TypeVar("Item")

_LANGUAGES: tuple[Language, ...] = get_args(Language)
_AND, _OR = r"\s+(?:and|且)\s+", r"\s*,\s*(?:or\s+)?|\s+(?:or|或)\s+"
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
# Each shape's template, and its knots from left to right as (field index, membership).
_SHAPES = {
    mark_for_translation("from {}; fully from {}"): ((0, 0.0), (1, 1.0)),
    mark_for_translation("up to {}; fully up to {}"): ((1, 1.0), (0, 0.0)),
    mark_for_translation("{} to {}; fully at {}"): ((0, 0.0), (2, 1.0), (1, 0.0)),
    mark_for_translation("{} to {}; fully {} to {}"): ((0, 0.0), (2, 1.0), (3, 1.0), (1, 0.0)),
}
_EXAMPLE = "as in 'is high (from 30; fully from 50)'"


def parse_rule(rules: RuleBase, text: str) -> tuple[Condition, ...]:
    """Return the conditions in `text`, such as "tenure is at most low AND plan is monthly"."""
    text = text.strip()
    if any(_match_template("ALWAYS", text)):
        return ()
    # The full text is a candidate too, because a feature's name may start with "if".
    candidates = [*(fields[0] for fields in _match_template("IF {}", text)), text]
    parse_item = partial(_parse_condition, rules)
    return _try_parsers(partial(_parse_list, parse_item, _AND, body) for body in candidates)


def find_mentioned_variables(rules: RuleBase, text: str) -> list[int]:
    """Return the indices of the variables whose plain or quoted name occurs in `text`."""
    text = text.casefold()
    spellings = [(variable.name, quote_text(variable.name)) for variable in rules.variables]
    return [j for j, names in enumerate(spellings) if any(x.casefold() in text for x in names)]


def parse_value(variable: Variable, text: str) -> float:
    """Encode a number or date of `variable` from `text`, in the format of the page."""
    text = text.strip()
    with suppress(TypeError, ValueError):
        if variable.kind == "date":
            return (datetime.fromisoformat(text) - datetime(1970, 1, 1)) / timedelta(days=1)
        number = float(text.replace(",", "") if _THOUSANDS.fullmatch(text) else text)
        if math.isfinite(number):
            return number
    example = "2024-01-31" if variable.kind == "date" else "1,250.5"
    raise InputError(f"{variable.name!r}: {text!r} is not a {variable.kind} such as {example}")


def _try_parsers(parsers: Iterable[Callable[[], Item]]) -> Item:
    """Return the result of the first of `parsers` that succeeds, or raise the first error."""
    errors = []
    for parse in parsers:
        try:
            return parse()
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _parse_list(parse_item: Callable[[str], Item], separator: str, text: str) -> tuple[Item, ...]:
    """Split `text` at `separator` and parse each item, backtracking as a name may contain one."""
    spans = [match.span() for match in re.finditer(separator, text, re.IGNORECASE)]

    @cache
    def parse_suffix(start: int) -> tuple[Item, ...] | InputError:
        errors = []
        for end, next_start in [*(span for span in spans if span[0] >= start), (len(text), 0)]:
            try:
                item = parse_item(text[start:end])
            except InputError as error:
                errors.append(error)
                continue
            suffix = parse_suffix(next_start) if next_start else ()
            if not isinstance(suffix, InputError):
                return item, *suffix
            errors.insert(0, suffix)
        return errors[0]

    if isinstance(items := parse_suffix(0), InputError):
        raise items
    return items


def _match_template(template: str, text: str, *literals: str) -> Iterator[tuple[str, ...]]:
    """Yield the fields of `template` in `text`, per language. `literals` fix the first fields."""
    for language in _LANGUAGES:
        segments = translate_message(template, language).split("{}")
        fields = [*map(re.escape, literals), *["(.+)"] * len(segments)][: len(segments) - 1]
        words = [r"\s+".join(map(re.escape, segment.split(" "))) for segment in segments]
        pattern = "".join(map("".join, zip(words, [*fields, ""], strict=True)))
        if match := re.fullmatch(pattern, text, re.IGNORECASE | re.DOTALL):
            yield match.groups() or (text,)


def _parse_condition(rules: RuleBase, text: str) -> Condition:
    bodies = [(fields[0], 1.0) for fields in _match_template("{} (or missing)", text)]
    for body, number in _match_template("{} (missing fits {})", text):
        if re.fullmatch(r"0(\.\d+)?", number):
            bodies.append((body, float(number)))
    prefixes = [
        (name, j)
        for j, variable in enumerate(rules.variables)
        for name in (quote_text(variable.name), variable.name)
        if text.casefold().startswith(name.casefold())
    ]
    if not prefixes:
        features = format_item_list(variable.name for variable in rules.variables)
        raise InputError(f"{text!r} does not start with a feature: the model has {features}")
    # Try the longest name first, and among equals the one whose case matches.
    prefixes.sort(key=lambda prefix: (-len(prefix[0]), not text.startswith(prefix[0])))
    return _try_parsers(
        partial(_parse_shaped_predicate, rules.variables[j], name, body, Condition(j, (), missing))
        for name, j in prefixes
        for body, missing in [*bodies, (text, 0.0)]
    )


def _parse_shaped_predicate(variable: Variable, name: str, text: str, base: Condition) -> Condition:
    """Parse a predicate that may end in knots, which define it and must agree with its terms."""
    parse_without_knots = partial(_parse_predicate, variable, name, text, base)
    match = re.fullmatch(r"(.*?)\s*\(([^()]*[;；][^()]*)\)", text, re.DOTALL)
    if variable.kind == "category" or not match:
        return parse_without_knots()
    last_term = len(variable.terms) - 1
    # Any number may take the default names, such as low or fairly high, regardless of its own.
    words = build_term_names(7, variable.kind)
    generic = Variable(variable.name, variable.kind, words[1::2], (0, 1, 2))
    graded = Variable(variable.name, variable.kind, words[1:-1], (0, 1, 2, 3, 4))

    def parse_with_knots(vocabulary: Variable) -> Condition:
        knots = _parse_knots(variable, match[2].strip())
        condition = _parse_predicate(vocabulary, name, match[1], base)
        term_knots = tuple(compute_knots(vocabulary, condition))
        if vocabulary is variable and term_knots == knots:
            return condition
        if vocabulary is variable and len(condition.terms) == 1:
            # A ramp may take the name of any term on its side, and a peak that of an inner term.
            term, rise = condition.terms[0], knots[-1][1] - knots[0][1]
            if (2 * term - last_term) * rise > 0 if rise else 0 < term < last_term:
                return replace(condition, corners=knots)
        if (term_knots[0][1], term_knots[-1][1]) != (knots[0][1], knots[-1][1]) or last_term < 0:
            raise InputError(f"the terms in {text!r} contradict its numbers")
        # Use the term "low", "medium" or "high" or, failing that, the first, middle or last.
        word = generic.terms[side := classify_shape(knots)]
        term = variable.terms.index(word) if word in variable.terms else side * last_term // 2
        return replace(base, terms=(term,), corners=knots)

    parsers = [partial(parse_with_knots, vocabulary) for vocabulary in (variable, generic, graded)]
    parse_notch = partial(_parse_notch, variable, name, text, base)
    return _try_parsers([*parsers, parse_without_knots, parse_notch])


def _parse_notch(variable: Variable, name: str, text: str, base: Condition) -> Condition:
    """Parse a falling ramp or a rising one, which together exclude a band of values."""
    pattern = rf"[^()]+\(([^()]*)\)(?:{_OR})[^()]+\(([^()]*)\)"
    for (predicate,) in _match_template("{} is {}", text, name):
        if match := re.fullmatch(pattern, predicate, re.IGNORECASE):
            low, high = (_parse_knots(variable, shape.strip()) for shape in match.groups())
            is_notch = (classify_shape(low), classify_shape(high)) == (0, 2) and low[1] <= high[0]
            if is_notch and variable.terms:
                return replace(base, terms=(0,), corners=tuple(dict.fromkeys((*low, *high))))
    raise InputError(f"the terms in {text!r} contradict its numbers")


def _parse_knots(variable: Variable, text: str) -> tuple[tuple[float, float], ...]:
    if variable.widths:
        raise InputError(f"{variable.name!r} has Gaussian terms, which take no custom numbers")
    for template, shape in _SHAPES.items():
        for fields in _match_template(template, text):
            knots = tuple((parse_value(variable, fields[i]), membership) for i, membership in shape)
            if not all(left[0] < right[0] for left, right in pairwise(knots)):
                raise InputError(f"in {text!r}, the membership must change over some distance")
            return knots
    raise InputError(f"cannot parse ({text}): write the numbers {_EXAMPLE}")


def _parse_predicate(variable: Variable, name: str, text: str, base: Condition) -> Condition:
    """Return `base` with the terms in `text`, which refers to `variable` as `name`."""
    n_terms, is_category = len(variable.terms), variable.kind == "category"
    find_term = partial(_find_term, variable)

    def select_terms(terms: range | set[int], negated: bool = False) -> Condition:
        if not terms:
            raise InputError(f"no value satisfies {text!r}")
        return replace(base, terms=tuple(sorted(terms)), negated=negated)

    def exclude_terms(words: str) -> Condition:
        terms = set(_parse_list(find_term, _OR, words))
        return select_terms(terms if is_category else set(range(n_terms)) - terms, is_category)

    def select_present(_: str) -> Condition:
        if variable.widths:
            raise InputError(f"Gaussian terms cannot express {text!r}")
        return replace(base, negated=True) if is_category else select_terms(range(n_terms))

    def select_range(low: str | None, high: str | None = None) -> Condition:
        if is_category:
            raise InputError(f"{text!r} needs an order, which {variable.name!r} does not have")
        start = find_term(low) if low else 0
        return select_terms(range(start, find_term(high) + 1 if high else n_terms))

    builders: dict[str, Callable[..., Condition]] = {
        "{} is missing": lambda _: replace(base, missing=1.0),
        "{} is known": select_present,
        "{} is at most {}": partial(select_range, None),
        "{} is at least {}": select_range,
        "{} is from {} to {}": select_range,
        "{} is none of {}": exclude_terms,
        "{} is not {}": exclude_terms,
        "{} is {}": lambda words: select_terms(set(_parse_list(find_term, _OR, words))),
    }
    matches = [(key, fields) for key in builders for fields in _match_template(key, text, name)]
    if not matches:
        expected = "a feature's name, then 'is', 'is not', 'is at most' or 'is at least'"
        raise InputError(
            f"cannot parse {text!r}: write {expected}, then one of {_list_terms(variable)}"
        )
    return _try_parsers(partial(builders[template], *fields) for template, fields in matches)


def _find_term(variable: Variable, word: str) -> int:
    """Return the index of the term `word` or, failing that, of its only case-insensitive match."""
    languages: tuple[Language, ...] = ("en",) if variable.kind == "category" else _LANGUAGES
    spellings = [
        (k, spelling)
        for k, term in enumerate(variable.terms)
        for name in (translate_term(term, language) for language in languages)
        for spelling in (name, quote_text(name))
    ]
    if len(variable.peaks) > 1 and not variable.widths:
        shapes = [compute_knots(variable, Condition(0, (k,))) for k in range(len(variable.terms))]
        spellings += [
            (k, f"{spelling} ({format_shape(variable, shapes[k], language)})")
            for k, spelling in spellings
            for language in languages
        ]
    matches = {k for k, spelling in spellings if spelling == word}
    matches = matches or {k for k, spelling in spellings if spelling.casefold() == word.casefold()}
    if len(matches) != 1:
        raise InputError(f"{variable.name!r} has no term {word!r}: it has {_list_terms(variable)}")
    return matches.pop()


def _list_terms(variable: Variable) -> str:
    """List the terms of `variable` for an error message, with the syntax of knots if it has any."""
    has_knots = variable.kind != "category" and not variable.widths
    hint = f". Custom numbers go in brackets, {_EXAMPLE}" if has_knots else ""
    return format_item_list(variable.terms) + hint
