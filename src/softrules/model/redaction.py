"""Remove from a model all training values that its predictions do not need, before it is shared."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise, repeat
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from softrules.model.fitted_model import Model
from softrules.model.margins import find_spread_indices
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Condition, Layer, Line, Variable
from softrules.schema.columns import UNSEEN_CODE, Column

_get_format = attrgetter(*(f for f in Column.__struct_fields__ if f not in ("name", "low", "high")))


class UnusedColumns(Struct, frozen=True, forbid_unknown_fields=True):
    """Adjacent columns that no line or rule uses, and that are all parsed `like` one column.

    They precede the used column at index `before`.
    """

    before: int
    names: tuple[str, ...]
    like: Column


def redact_model(model: Model) -> Model:
    """Remove the values of unused columns, and the rare categories that the page does not name.

    No prediction changes, since a category that is not named scores as an unseen one does.
    """
    return expand_model(*compact_model(model))


def compact_model(model: Model) -> tuple[Model, tuple[UnusedColumns, ...]]:
    """Return the redacted `model` on its used columns alone, and a summary of the others."""
    rules, columns, audit = model.rules, model.schema.columns, model.audit
    named_codes, used = _find_named_categories(rules), set(rules.used_indices)
    if audit.rare_extremes:  # Prediction tells these columns' frequent categories from the others.
        used.update(j for j, column in enumerate(columns) if column.name in audit.rare_extremes)
    used.update(find_spread_indices(model))
    # Later edits must find the columns for which the user gave terms or a direction.
    with_terms = _get_option_columns(model, "terms")
    configured = with_terms | _get_option_columns(model, "monotone")
    configured_indices = (j for j, c in enumerate(columns) if c.name in configured)
    twins = (j for line in rules.lines for j in line.twins)  # The page names them.
    indices = sorted(used.union(twins, configured_indices if configured else ()))
    new_columns, variables = [], []
    for j in indices:
        variable = rules.variables[j]
        if j in used:
            new_columns.append(_drop_rare_categories(columns[j], named_codes.get(j, set())))
        else:
            new_columns.append(_drop_values(columns[j]))
            if variable.name not in with_terms:
                variable = Variable(variable.name, variable.kind, (), monotone=variable.monotone)
        variables.append(variable)
    new_rules = _remap_variables(rules, variables, {j: k for k, j in enumerate(indices)})
    compact = replace(
        model,
        schema=replace(model.schema, columns=tuple(new_columns)),
        rules=remap_categories(new_rules, new_columns),
        audit=replace(audit, baseline=audit.baseline and audit.baseline.drop_unused_columns(rules)),
    )
    return compact, tuple(_group_unused_columns(columns, indices))


def find_unscored_categories(model: Model) -> dict[int, list[int]]:
    """Return, by column index, the codes of the rare categories that the page does not name."""
    rare = {j: column.rare for j, column in enumerate(model.schema.columns) if column.rare}
    named_codes = _find_named_categories(model.rules) if rare else {}
    codes = {j: sorted(set(rare[j]).difference(named_codes.get(j, ()))) for j in rare}
    return {j: codes[j] for j in codes if codes[j]}


def expand_model(model: Model, unused: Sequence[UnusedColumns]) -> Model:
    """Add to `model` a column, and a variable with no terms, for each name in `unused`."""
    if not unused:
        return model
    runs: dict[int, list[UnusedColumns]] = {}
    for run in unused:
        runs.setdefault(run.before, []).append(run)
    columns: list[Column] = []
    variables: list[Variable] = []
    new_indices = {}
    for k in range(len(model.schema.columns) + 1):
        for run in runs.get(k, ()):
            columns += [replace(run.like, name=name) for name in run.names]
            variables += map(Variable, run.names, repeat(run.like.kind), repeat(()))
        new_indices[k] = len(columns)
        columns += model.schema.columns[k : k + 1]
        variables += model.rules.variables[k : k + 1]
    del new_indices[len(model.schema.columns)]
    rules = _remap_variables(model.rules, variables, new_indices)
    return replace(model, schema=replace(model.schema, columns=tuple(columns)), rules=rules)


def remap_categories(rules: RuleBase, columns: Sequence[Column]) -> RuleBase:
    """Recode `rules` for rows encoded by `columns`, which list every category on the page."""
    variables, code_maps = list(rules.variables), {}
    for j, (variable, column) in enumerate(zip(rules.variables, columns, strict=True)):
        if variable.kind == "category" and variable.terms != column.categories:
            codes = {category: code for code, category in enumerate(column.categories)}
            code_maps[j] = {k: codes[x] for k, x in enumerate(variable.terms) if x in codes}
            order = [code_maps[j][k] for k in variable.order if k in code_maps[j]]
            order += sorted(set(codes.values()) - set(order)) if order else []
            variables[j] = replace(
                variable, terms=column.categories, rare=column.rare, order=tuple(order)
            )
    if not code_maps:
        return rules

    def remap_line(line: Line) -> Line:
        if (new_codes := code_maps.get(line.variable)) is None:
            return line
        indices = [k for k, x in enumerate(line.corners) if x in new_codes or any(line.points[k])]
        counts = {new_codes.get(k): count for k, count in enumerate(line.row_counts[:-1])}
        row_counts = map(counts.get, range(len(variables[line.variable].terms)))
        return replace(
            line,
            row_counts=line.row_counts and (*row_counts, line.row_counts[-1]),
            corners=tuple(float(new_codes[int(line.corners[k])]) for k in indices),
            points=tuple(line.points[k] for k in indices),
            errors=line.errors and tuple(line.errors[k] for k in indices),
        )

    def remap_condition(condition: Condition) -> Condition:
        if (new_codes := code_maps.get(condition.variable)) is None:
            return condition
        return replace(condition, terms=tuple(sorted(new_codes[term] for term in condition.terms)))

    layers = tuple(_map_conditions(layer, remap_condition) for layer in rules.layers)
    lines = tuple(map(remap_line, rules.lines))
    return replace(rules, variables=tuple(variables), layers=layers, lines=lines)


def _remap_variables(
    rules: RuleBase, variables: Sequence[Variable], new_indices: dict[int, int]
) -> RuleBase:
    """Return `rules` on other `variables`, in which the used ones are at `new_indices`."""

    def remap_row(row: tuple[float, ...]) -> tuple[float, ...]:
        new_row = [0.0] * len(variables)
        for old_index, new_index in new_indices.items():
            new_row[new_index] = row[old_index]
        return tuple(new_row)

    def remap_layer(layer: Layer) -> Layer:
        layer = _map_conditions(layer, lambda c: replace(c, variable=new_indices[c.variable]))
        if shift := layer.shift:
            shift = replace(shift, projection=tuple(map(remap_row, shift.projection)))
        return Layer(layer.rules, shift)

    lines = tuple(
        replace(x, variable=new_indices[x.variable], twins=tuple(new_indices[j] for j in x.twins))
        for x in rules.lines
    )
    layers = tuple(map(remap_layer, rules.layers))
    return replace(rules, variables=tuple(variables), lines=lines, layers=layers)


def _map_conditions(layer: Layer, function: Callable[[Condition], Condition]) -> Layer:
    rules = (replace(r, conditions=tuple(map(function, r.conditions))) for r in layer.rules)
    return Layer(tuple(rules), layer.shift)


def _group_unused_columns(
    columns: Sequence[Column], used: Sequence[int]
) -> Iterator[UnusedColumns]:
    for before, (previous, following) in enumerate(pairwise([-1, *used, len(columns)])):
        for _, group in groupby(columns[previous + 1 : following], _get_format):
            run = list(group)
            names = tuple(map(attrgetter("name"), run))
            yield UnusedColumns(before, names, replace(_drop_values(run[0]), name=""))


def _find_named_categories(rules: RuleBase) -> dict[int, set[float]]:
    """Return, by variable index, the codes that a rule names or that a line gives points."""
    codes: dict[int, set[float]] = {}
    for line in rules.lines:
        pairs = zip(line.corners, line.points, strict=True)
        codes[line.variable] = {code for code, points in pairs if any(points)}
    for rule in rules.rules:
        for condition in rule.conditions:
            codes.setdefault(condition.variable, set()).update(condition.terms)
    return codes


def _get_option_columns(model: Model, option: str) -> set[str]:
    """Return the columns that the parameter `option` maps, by name or by index."""
    keys, names = model.parameters.get(option), model.schema.names
    if not isinstance(keys, Mapping):
        return set()
    return {names[key] if isinstance(key, int) and 0 <= key < len(names) else key for key in keys}


def _drop_values(column: Column) -> Column:
    if column.kind == "category":
        return replace(_select_categories(column, []), rare_fraction=0.0)
    return replace(column, low=0.0, high=0.0)


def _drop_rare_categories(column: Column, named_codes: set[float]) -> Column:
    hidden = set(column.rare) - named_codes
    while hidden:
        codes = [k for k in range(len(column.categories)) if k not in hidden]
        redacted = _select_categories(column, codes)
        # A category stays if it would otherwise be read as a listed one, or as a missing value.
        ambiguous = {
            int(code)
            for text, code in column.codes.items()
            if code in hidden and redacted.encode_category(text, False) != UNSEEN_CODE
        }
        if not ambiguous:
            return redacted
        hidden -= ambiguous
    return column


def _select_categories(column: Column, codes: Sequence[int]) -> Column:
    categories = tuple(column.categories[code] for code in codes)
    listed, rare_codes, private_codes = set(categories), set(column.rare), set(column.private)
    return replace(
        column,
        categories=categories,
        aliases={alias: name for alias, name in column.aliases.items() if name in listed},
        rare=tuple(k for k, code in enumerate(codes) if code in rare_codes),
        private=tuple(k for k, code in enumerate(codes) if code in private_codes),
        order=tuple(name for name in column.order if name in listed),
        unlisted=column.unlisted + len(column.categories) - len(codes),
    )
