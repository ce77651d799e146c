"""A model as one Python file: the source of standalone.py, with the model's tree as plain data."""

from importlib.resources import files
from typing import Any

from softrules._utils import expressions as nodes
from softrules.export import input_tables, standalone
from softrules.export.names import describe_components
from softrules.model import Model, reasons
from softrules.model.lowering import Input, lower_model
from softrules.schema.columns import DURATION_UNIT

_PLACEHOLDER = "MODEL: dict[str, Any] = "


def export_model(
    model: Model,
    n_reasons: int,
    by: str,
    groups: dict[str, list[int]],
    coverage: float | None = None,
) -> str:
    """Return the file. `n_reasons` and `by` are the defaults of its `reasons` function."""
    rules, program = model.rules, lower_model(model, coverage)
    descriptions = describe_components(rules)
    steps: dict[str, Any] = {}

    def convert_node(node: Any, data: Any) -> Any:
        """Check that the file can evaluate `node`, and replace its indices with names."""
        if nodes.get_node_kind(node) not in standalone.NODE_KINDS:
            raise nodes.UnsupportedNodeError("Python", node)
        if isinstance(node, nodes.Lookup):
            terms = rules.variables[node.variable].terms
            data["entries"] = {terms[code]: value for code, value in node.entries}
        if isinstance(node, nodes.FactorNode):
            return {"column": rules.variables[data.pop("variable")].name} | data
        if isinstance(node, nodes.Products):
            kind, products, factors, variables, shifts = data
            for product in products:
                product["factors"] = [factors[k] for k in product["factors"]]
            products = [{"text": descriptions[product["id"]][1]} | product for product in products]
            return [kind, products, [rules.variables[j].name for j in variables], shifts]
        return data

    for name in ("prediction", "credit_score"):
        steps[name] = nodes.serialize_node(getattr(program, name), steps, convert_node)
    for name, bound in zip(("low", "high"), program.interval, strict=False):
        steps[name] = nodes.serialize_node(bound, steps, convert_node)
    data = {
        "target": rules.target,
        "classes": program.labels,
        "event": rules.event,
        "scale": rules.scale and {"offset": rules.scale.offset, "factor": rules.scale.factor},
        "steps": steps,
        "reasons": {
            "count": n_reasons or 3,
            "by": by,
            "min_value": reasons.MIN_REASON_VALUE,
            "tie_break_fraction": reasons.TIE_BREAK_FRACTION,
            "is_ablation_based": reasons.is_ablation_based(rules),
            "wording": {rules.variables[j].name: text for text in groups for j in groups[text]},
        },
        "columns": model.schema.names,
        "features": {x.column.name: _describe_input(x) for x in program.inputs.values()},
        "missing_texts": input_tables.MISSING_TEXTS,
        "iso_date": input_tables.ISO_DATE,
    }
    source = files(__package__).joinpath("standalone.py").read_text(encoding="utf-8")
    return source.replace(_PLACEHOLDER + "{}", _PLACEHOLDER + _format_literal(data))


def _format_literal(data: Any, indent: str = "") -> str:
    """Return `data` as source code, on several lines if it is long."""
    inner = indent + "    "
    if isinstance(data, dict):
        items = [f"{_format_literal(key)}: {_format_literal(x, inner)}" for key, x in data.items()]
    elif isinstance(data, list | tuple):
        items = [_format_literal(x, inner) for x in data]
    else:
        return repr(data.item() if hasattr(data, "item") else data)  # a NumPy scalar is no literal
    text = ", ".join(items)
    if len(inner + text) > 96:
        per_line = 1 if isinstance(data, dict) else max(1, 80 // max(len(x) + 2 for x in items))
        lines = (", ".join(items[i : i + per_line]) for i in range(0, len(items), per_line))
        text = "".join(f"\n{inner}{line}," for line in lines) + f"\n{indent}"
    return f"{{{text}}}" if isinstance(data, dict) else f"[{text}]"


def _describe_input(feature: Input) -> dict[str, Any]:
    """Return the settings with which the file parses `feature`, without the empty ones."""
    column = feature.column
    if column.kind == "category":
        tables = input_tables.build_category_tables(column, feature.codes)
        settings = tables._replace(listed=())._asdict()
    else:
        settings = {
            "missing_codes": column.missing_codes,
            "missing_numbers": input_tables.get_missing_numbers(column),
            "unit": column.unit,
            "is_monthly": column.kind == "date" and input_tables.is_monthly(column),
            "decimal": column.decimal,
            "max_duration": column.unit == DURATION_UNIT and input_tables.get_max_duration(column),
            "fraction_threshold": column.unit == "%" and column.fraction_threshold,
            "bounds": feature.bounds,
        }
    return {"kind": column.kind} | {key: value for key, value in settings.items() if value}
