"""The natural order of a column's categories: declared, or inferred from their names."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from string import ascii_lowercase
from typing import Any

from softrules.model.structure import Variable
from softrules.schema.columns import Column

# Each scale ascends, and "/" separates synonyms.
_SCALES = (
    "none/no/absent/normal, trace/minimal, very low/vlow, low/lo/mild/slight/minor, low medium, "
    "medium/med/mid/middle/moderate/intermediate/average, medium high, "
    "high/hi/severe/major/marked/heavy, very high/vhigh/very severe, extreme/critical",
    "very low, low, normal, elevated/borderline, high, very high",
    "underweight, normal/healthy, overweight, obese",
    "xxs, xs/tiny/very small, s/small/short, m/medium/med, l/large/big/long/tall, "
    "xl/very large/extra large/huge, xxl",
    "very poor/very bad/terrible, poor/po/bad, fair/fa, below average, "
    "average/typical/ta/ok/neutral, above average, good/gd, very good/vgood, "
    "excellent/ex/premium, very excellent/outstanding/ideal",
    "strongly disagree, disagree, somewhat disagree, neutral/neither agree nor disagree, "
    "somewhat agree, agree, strongly agree",
    "very dissatisfied, dissatisfied, neutral, satisfied, very satisfied",
    "never, rarely/seldom, occasionally, sometimes, often/frequently, usually/very often, always",
    "never, former/ex/past, current",
    "never, daily, weekly, monthly, quarterly, yearly/annual/annually",
    "infant, child, teen/adolescent, young/youth, adult/middle/middle aged, old/senior/elderly",
    "none, primary/elementary, secondary/high school, some college, college/tertiary/university, "
    "bachelor/bachelors/bachelor's, master/masters/master's, doctorate/phd",
    "first, second, third, fourth, fifth, sixth, seventh, eighth, ninth, tenth",
    "zero/none, one, two, three, four, five, six, seven, eight, nine, ten, eleven, twelve",
    "mon/monday, tue/tues/tuesday, wed/wednesday, thu/thur/thurs/thursday, fri/friday, "
    "sat/saturday, sun/sunday",
    "jan/january, feb/february, mar/march, apr/april, may, jun/june, jul/july, aug/august, "
    "sep/sept/september, oct/october, nov/november, dec/december",
    "spring/春/春季, summer/夏/夏季, autumn/fall/秋/秋季, winter/冬/冬季",
    "morning, noon/midday, afternoon, evening, night",
    "aaa, aa+, aa, aa-, a+, a, a-, bbb+, bbb, bbb-, bb+, bb, bb-, b+, b, b-, ccc, cc, c, d",
    "无, 很低/极低, 低/轻/轻度/小/差, 较低, 中/中等/中度/一般, 较高/良, 高/重/重度/大/优, "
    "很高/极高",
    "一, 二, 三, 四, 五, 六, 七/日/天, 八, 九, 十, 十一, 十二",
)
_UNRANKED = {"unknown", "other", "refused", "missing", "n/a", "na", "don't know", "未知", "其他"}
_WORD = re.compile(r"[a-z\d'+-]+|十[一二]|\S")
_ROMAN_NUMERAL = re.compile(r"(?:0|(?=[ivx])(x{0,3})(ix|iv|v?i{0,3})) ?([a-c]?\d?)")
_ROMAN_UNITS = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
# A hyphen is a minus sign only where it cannot join a range or a word.
_NUMBER = re.compile(
    r"((?:(?<![\w)\]%])(?<![\w%] )-)?\d+(?:,\d{3}(?!\d))*(?:\.\d+)?)\+? ?([^\W\d]*)"
)
_UNIT_FACTORS = {"k": 1e3, "m": 1e6, "万": 1e4, "week": 7, "month": 30.4, "year": 365, "yr": 365}
_BELOW = re.compile(r"^[^\d]*[<≤]|-inf|\b(under|below|less|fewer|up to|younger)\b|以下")
_ABOVE = re.compile(r"[>≥+]|\b(over|above|more|older|plus)\b|以上")

SortKeys = list[Any]  # by category; None where a name has no rank


def find_natural_order(variable: Variable) -> tuple[int, ...]:
    """Return the indices of the categories of `variable` in their natural order, or () if none.

    Categories without a rank, such as "unknown", come last.
    """
    return variable.order or _infer_order(variable.terms, variable.rare)


@lru_cache(maxsize=64)
def _infer_order(categories: tuple[str, ...], rare: tuple[int, ...]) -> tuple[int, ...]:
    return _order_by_rank(infer_category_ranks(categories, rare))


def _order_by_rank(ranks: Sequence[int | None]) -> tuple[int, ...]:
    order = sorted(range(len(ranks)), key=lambda k: (ranks[k] is None, ranks[k] or 0))
    return tuple(order) if any(ranks) else ()


def rank_categories(column: Column) -> list[int | None]:
    """Return the declared or else the inferred rank of each category of `column`, or None."""
    if not column.order:
        return infer_category_ranks(column.categories, column.rare)
    ranks = {name: rank for rank, name in enumerate(column.order)}
    return list(map(ranks.get, column.categories))


def find_declared_order(column: Column) -> tuple[int, ...]:
    """Return the indices of the categories of `column` in their declared order, or () if none."""
    return _order_by_rank(rank_categories(column)) if column.order else ()


def infer_category_ranks(categories: Sequence[str], rare: Sequence[int] = ()) -> list[int | None]:
    """Return the rank of each of `categories` from 0, or None for one that is not on the scale.

    The scale is the one that covers most names, if that is all, or a majority of three or more.
    The categories at the indices `rare` do not choose it, since a saved model omits them.
    """
    names = [re.sub(r"[_\s]+|(?<=[a-z])-(?=[a-z])", " ", name.lower()) for name in categories]
    common = [k for k in sorted(set(range(len(names))) - set(rare)) if names[k] not in _UNRANKED]
    best_keys, best_count = [], max(1, min(2, len(common) - 1), len(common) // 2)
    for keys in _iter_rankings(names, common):
        ranked = [keys[k] for k in common if keys[k] is not None]
        if len(ranked) > best_count and 2 * len(set(ranked)) > len(ranked):
            best_keys, best_count = keys, len(ranked)
    order = sorted((key, names[k], k) for k, key in enumerate(best_keys) if key is not None)
    ranks = {k: rank for rank, (*_, k) in enumerate(order)}
    return list(map(ranks.get, range(len(names))))


def _iter_rankings(names: list[str], common: Sequence[int]) -> Iterator[SortKeys]:
    """Yield the sort keys of `names` under each scale, with and without their shared words."""
    words = [_WORD.findall(name) for name in names]
    counts = Counter(word for k in common for word in set(words[k]))
    shared = {word for word, count in counts.items() if 2 * count > len(common) and count > 1}
    stems = [" ".join(word for word in name if word not in shared) for name in words]
    yield list(map(_rank_number, names))
    for texts in (names, stems):
        yield list(map(_rank_roman_numeral, texts))
        yield from (list(map(ranks.get, texts)) for ranks in _parse_scales())
    letters = "".join(sorted(stems[k] for k in common))
    if len(letters) == len(common) > 2 and letters in ascii_lowercase:  # grades such as A to G
        yield [stem if len(stem) == 1 else None for stem in stems]


@cache
def _parse_scales() -> list[dict[str, int]]:
    levels = (enumerate(scale.split(", ")) for scale in _SCALES)
    return [{word: rank for rank, words in scale for word in words.split("/")} for scale in levels]


def _rank_number(name: str) -> tuple[Any, ...] | None:
    """Rank a number or a range by its lower bound, and a subgrade such as B2 by its letter."""
    if name in ("none", "zero", "more"):
        return "", float("inf" if name == "more" else "-inf"), 0
    if not (matches := _NUMBER.findall(name)):
        return None
    numbers = []
    for digits, unit in matches:
        unit = unit if unit not in ("", "to") else matches[-1][1]  # as in "1 to 3 years"
        numbers.append(float(digits.replace(",", "")) * _UNIT_FACTORS.get(unit.rstrip("s"), 1))
    side = 0 if numbers[1:] else -1 if _BELOW.search(name) else int(bool(_ABOVE.search(name)))
    letter = name[0] if re.fullmatch(r"[a-z]\d+[a-z]?", name) else ""
    return letter, -float("inf") if side < 0 else numbers[0], side, *numbers


def _rank_roman_numeral(name: str) -> tuple[int, str] | None:
    if not (match := _ROMAN_NUMERAL.fullmatch(name)):
        return None
    return 10 * len(match[1] or "") + _ROMAN_UNITS.index(match[2] or ""), match[3]
