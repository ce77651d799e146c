"""The default names of terms, and what the page needs to know of a schema's columns."""

from itertools import count

from msgspec.structs import replace

from softrules.model.category_order import find_declared_order
from softrules.model.scaling import StructureT
from softrules.schema.columns import ColumnKind, Schema

_SCALES = {
    1: ["medium"],
    2: ["low", "high"],
    3: ["low", "medium", "high"],
    4: ["very low", "low", "high", "very high"],
    5: ["very low", "low", "medium", "high", "very high"],
    6: ["very low", "low", "fairly low", "fairly high", "high", "very high"],
    7: ["very low", "low", "fairly low", "medium", "fairly high", "high", "very high"],
}


def build_term_names(count: int, kind: ColumnKind = "number") -> tuple[str, ...]:
    """Return the default names of `count` ordered terms."""
    names = _SCALES.get(count) or [f"level {i + 1}" for i in range(count)]
    if kind == "date":
        names = [name.replace("low", "early").replace("high", "late") for name in names]
    return tuple(names)


def collect_units(schema: Schema) -> tuple[tuple[str, str], ...]:
    """Return the name and unit of each column, and of the target, that has a unit in `schema`."""
    units = [(column.name, column.unit) for column in schema.columns if column.unit]
    if schema.target_column and schema.target_column.unit:
        units.append((schema.target, schema.target_column.unit))
    return tuple(units)


def annotate_variables(rules: StructureT, schema: Schema) -> StructureT:
    """Copy `rare`, `order` and `has_missing` from the columns of `schema` to the used variables."""
    changes = {}
    for j in rules.used_indices:
        variable, column = rules.variables[j], schema.columns[j]
        order = find_declared_order(column)
        annotated = replace(variable, rare=column.rare, order=order, has_missing=column.has_missing)
        if annotated != variable:
            changes[j] = annotated
    if not changes:
        return rules
    return replace(rules, variables=tuple(map(changes.get, count(), rules.variables)))
