"""A model as one SELECT that gives the columns of `softrules predict`."""

from softrules._utils.errors import InputError
from softrules._utils.text import quote_text
from softrules.export.sql.dialects import DIALECTS
from softrules.export.sql.inputs import InputParser
from softrules.export.sql.query import Query, build_case
from softrules.export.sql.reasons import Groups, add_reasons
from softrules.export.sql.translator import Translator
from softrules.model import Model
from softrules.model.lowering import lower_model
from softrules.model.reasons import is_ablation_based


def export_model(
    model: Model,
    database: str,
    table: str,
    keep: list[str],
    n_reasons: int,
    groups: Groups | None,
    coverage: float | None = None,
) -> str:
    """Return the query that scores `table`, and copies its columns `keep` to the result."""
    if groups is not None and is_ablation_based(model.rules):
        raise InputError(
            "SQL cannot compute a deep model's reasons by column, which score each row once per "
            "column: request them by rule, or export to Python"
        )
    dialect, program = DIALECTS[database](), lower_model(model, coverage)
    query = Query(dialect, table)
    used = {dialect.normalize_name(x.column.name): x.column.name for x in program.inputs.values()}
    for other in model.schema.names:
        if (name := used.get(dialect.normalize_name(other), other)) != other:
            pair = f"columns {quote_text(name)} and {quote_text(other)}"
            raise InputError(f"{dialect.name} cannot tell the {pair} apart: rename one and refit")
    copied = {f"copied_{i + 1}": name for i, name in enumerate(keep)}
    inputs = InputParser(query).add_inputs(program.inputs, copied)
    translator = Translator(query, model.rules, inputs, groups is not None)
    (predicted,) = translator.translate_node(program.prediction)
    labels = enumerate(map(dialect.format_literal, program.labels))
    prediction = build_case(labels, subject=predicted) if program.labels else predicted
    columns = [*zip(keep, copied, strict=True), ("prediction", prediction)]
    names, outputs = model.rules.task.output_names, translator.translate_node(program.outputs)
    columns += [pair for pair in zip(names, outputs, strict=True) if pair[0] != "prediction"]
    if program.credit_score:
        columns.append(("score", translator.translate_node(program.credit_score)[0]))
    reasons = add_reasons(translator, predicted, n_reasons, groups)  # before the spread's products
    for name, bound in zip(("low", "high"), program.interval, strict=False):
        columns.append((name, translator.translate_node(bound)[0]))
    return query.render_select(columns + reasons)
