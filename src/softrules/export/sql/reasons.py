"""The steps that rank a row's reasons, as `model.reasons` defines them."""

from softrules.export.sql.base_dialect import Dialect
from softrules.export.sql.query import build_case, join_terms
from softrules.export.sql.translator import ProductColumn, Translator
from softrules.model.reasons import MIN_REASON_VALUE, TIE_BREAK_FRACTION

Groups = dict[str, list[int]]  # each reason's text and variable indices; without, reasons are ids


def add_reasons(
    translator: Translator, predicted: str, count: int, groups: Groups | None
) -> list[tuple[str, str]]:
    """Return `count` (name, value) pairs, from steps that each pick the maximum and zero it."""
    query, dialect = translator.query, translator.dialect
    terms: dict[int, list[str]] = {}
    keys = {j: key for key, group in enumerate((groups or {}).values()) for j in group}
    for column in translator.products if count else ():
        value = _build_contribution(dialect, column, predicted)
        if groups is None:
            terms.setdefault(column.product.id, []).append(value)
            continue
        for key in {keys[j] for j, _ in column.factors}:
            factors = [factor for j, factor in column.factors if keys[j] == key]
            terms.setdefault(key, []).append(value + _build_fraction(dialect, column, factors))
    columns = {key: f"value_{key}" for key in (terms if groups is None else sorted(terms))}
    weights = {k: dialect.format_number(1 - TIE_BREAK_FRACTION * i) for i, k in enumerate(columns)}
    values = {x: f"({query.build_sum(terms[k])}) * {weights[k]}" for k, x in columns.items()}
    no_reason = ("NULL + 0", dialect.format_number(MIN_REASON_VALUE))  # a NULL of an integer type
    names = [f"reason_{k + 1}" for k in range(count)]
    # Values that a fenced step cannot store are computed again for each reason.
    stored_count = sum(column.value.isidentifier() for column in translator.products)
    is_stored = len(values) <= translator.capacity + stored_count
    for name in names:
        comment = "The remaining reasons. The earlier wins a tie."
        query.add_step("reason_values", comment, values, fence=is_stored)
        best = query.build_argmax([no_reason, *columns.items()])
        query.add_step("reasons", "The next reason.", {name: best})
        previous = {x: x for x in values} if is_stored else values
        values = {x: build_case([(key, 0)], previous[x], name) for key, x in columns.items()}
    texts = list(enumerate(map(dialect.format_literal, groups or ())))
    return [(x, x if groups is None else build_case(texts, subject=x)) for x in names]


def _build_contribution(dialect: Dialect, column: ProductColumn, predicted: str) -> str:
    """Return points × (product - mean), toward the `predicted` index if there are many scores."""
    points, mean = column.product.points, column.product.mean
    excess = f"({join_terms(column.value, dialect.format_number(-mean))})" if mean else column.value
    if len(points) == 1:
        return excess if points == (1,) else f"{dialect.format_number(points[0])} * {excess}"
    branches = [(k, dialect.format_number(p)) for k, p in enumerate(points) if p]
    return f"{build_case(branches, '0', predicted)} * {excess}"


def _build_fraction(dialect: Dialect, column: ProductColumn, factors: list[str]) -> str:
    """Return the multiplier for the fraction of a contribution that is attributed to `factors`."""
    if len(factors) == len(column.factors):
        return ""
    deficit = " + ".join(f"(1 - {factor})" for factor in factors)
    total_deficit = " + ".join(f"(1 - {factor})" for _, factor in column.factors)
    is_met = f"{column.value} >= {dialect.format_number(min(column.product.mean, 1))}"
    equal_fraction = dialect.format_number(len(factors) / len(column.factors))
    return " * " + build_case([(is_met, equal_fraction)], f"({deficit}) / ({total_deficit})")
