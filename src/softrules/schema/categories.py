"""Cleaning of a training column's categories: missing tokens and spelling variants."""

import re
from collections import defaultdict
from collections.abc import Iterable
from unicodedata import normalize

import pyarrow.compute as pc
from msgspec.structs import replace

from softrules.schema import cells, tokens
from softrules.schema.cells import DictionaryColumn, StringArray
from softrules.schema.columns import RARE_COUNT_THRESHOLD, Column
from softrules.schema.table import format_item_list

# A variant merges into one with this many times its rows, or 3 times if it has under 5 rows.
_MERGE_RATIO = 20
# Case is significant in single letters, genotypes such as AaBb, and ratings such as Aaa.
_CASE_SENSITIVE_CODE = re.compile(r".?|(?:([a-z])\1++)++|([a-z])[/|]\2")


def clean_categories(
    data: DictionaryColumn, number_texts: Iterable[StringArray]
) -> DictionaryColumn:
    """Return `data` with its text levels normalized and its missing tokens masked.

    A token such as NA is also missing in a yes/no column, or if it occurs in the number columns
    `number_texts`, unless `data` marks missing values otherwise or has similar codes, such as EU.
    """
    try:
        is_ascii = "".join(data.levels).isascii()
    except TypeError:
        return data
    names = list(map(str.strip if is_ascii else cells.normalize_text, data.levels))
    distinct = set(names)
    missing = distinct & tokens.ALWAYS_MISSING_TOKENS
    null_tokens = distinct & tokens.NULL_TOKENS
    if null_tokens and missing.isdisjoint(("", "?")) and data.codes.min(initial=0) >= 0:
        others = distinct - null_tokens - missing
        if tuple(sorted(set(map(str.lower, others)))) in tokens.BOOLEAN_TOKEN_PAIRS:
            missing |= null_tokens & tokens.PROGRAM_NULL_TOKENS
        elif any(len(name) in (2, 3, 4) and name.isupper() for name in others):
            null_tokens -= {"NA"}
        for text in number_texts:
            missing |= {token for token in null_tokens - missing if _has_token(text, token)}
    if extended_tokens := distinct & tokens.EXTENDED_MISSING_TOKENS:
        others = distinct - extended_tokens - missing - {"."}
        if others and not any(name[0] == "." for name in others):  # .c may be a file extension.
            missing |= extended_tokens
    if not missing and names == data.levels and len(distinct) == len(names):
        return data
    return cells.rename_levels(data, (None if name in missing else name for name in names))


def _has_token(text: StringArray, token: str) -> bool:
    return bool(pc.any(pc.equal(pc.utf8_trim_whitespace(text), token)).as_py())


def canonicalize_categories(data: DictionaryColumn, is_literal: bool = False) -> DictionaryColumn:
    """Return `data` with sorted canonical text levels. If `is_literal`, only "" is missing."""
    missing = ("",) if is_literal else tokens.ALWAYS_MISSING_TOKENS
    names = map(cells.to_canonical_text, data.levels)
    return cells.rename_levels(data, (None if name in missing else name for name in names))


def merge_category_variants(column: Column, data: DictionaryColumn, notes: list[str]) -> Column:
    """Return `column` with the rare variants in `data` as aliases, and report them in `notes`."""
    counts = dict(zip(data.levels, data.count_levels().tolist(), strict=True))
    aliases, unmerged = _find_variants(counts)
    if aliases:
        variants = format_item_list(aliases, 5)
        targets = format_item_list(dict.fromkeys(aliases.values()), 5)
        notes.append(f"In {column.name!r}, the rare spelling {variants} was read as {targets}.")
    if unmerged:
        variants = format_item_list(unmerged, 6)
        notes.append(f"In {column.name!r}, {variants} look alike but stay apart.")
    categories = tuple(level for level in counts if level not in aliases)
    return replace(column, categories=categories, aliases=aliases, ignores_case=True)


def _find_variants(counts: dict[str, int]) -> tuple[dict[str, str], list[str]]:
    """Group the levels in `counts` that differ only by case, width, spacing or a final period.

    Return the map from rare variants to their most frequent one, and the variants not merged.
    """
    keys = [" ".join(normalize("NFKC", x).casefold().split()).removesuffix(".") for x in counts]
    if len(set(keys)) == len(keys):
        return {}, []
    groups = defaultdict(list)
    for key, level in zip(keys, counts, strict=True):
        groups[key].append(level)
    aliases, unmerged = dict[str, str](), list[str]()
    for key, group in groups.items():
        if _CASE_SENSITIVE_CODE.fullmatch(key):
            continue
        mode, *others = sorted(group, key=lambda level: (counts[level], level), reverse=True)
        rare = [level for level in others if _is_rare_variant(counts[level], counts[mode])]
        if len(key) == 2 and len(rare) < len(others):  # Case may be significant: Co and CO.
            rare = []
        aliases.update(dict.fromkeys(rare, mode))
        if len(rare) < len(others):
            unmerged.extend(level for level in group if level not in rare)
    return aliases, unmerged


def _is_rare_variant(count: int, mode_count: int) -> bool:
    return (count or 1) * (3 if count < RARE_COUNT_THRESHOLD else _MERGE_RATIO) <= mode_count
