"""A model as LaTeX tables for a paper."""

from softrules._utils.text import format_name
from softrules._utils.translation import translate_message
from softrules.export.latex.deep_tsk import format_deep_tsk_tables
from softrules.export.latex.scorecard import format_scorecard_table
from softrules.export.latex_text import format_rows, format_table
from softrules.model import Model

_HEADER = r"""% Written by softrules. It needs \usepackage{array,booktabs,longtable}.
% Chinese text also needs XeLaTeX or LuaLaTeX, and a font that has it."""


def export_model(model: Model) -> str:
    """Return the tables of the rules, and one of the decision's costs if there are any."""
    decision, language = model.decision, model.rules.language
    labels = list(map(format_name, model.rules.classes))
    notes, cost_tables = [], []
    if decision.costs is not None:
        notes = [translate_message("The class of least expected cost is predicted.", language)]
        rows = [[labels[k], *(f"{x:g}" for x in costs)] for k, costs in enumerate(decision.costs)]
        caption = translate_message(
            "The cost of each prediction (across) for each true class (down).", language
        )
        widths = [min(0.2, 1 / (len(labels) + 1))] * (len(labels) + 1)
        cost_tables = [format_table(caption, widths, format_rows(rows), ["", *labels])]
    elif decision.threshold is not None:
        fields = labels[decision.positive], f"{decision.threshold:g}"
        notes = [translate_message("{} is predicted from a probability of {}.", language, *fields)]
    if model.estimator == model.rules.task.estimator_names.get("deep-tsk"):
        tables = format_deep_tsk_tables(model.rules, notes)
    else:
        tables = [format_scorecard_table(model, notes)]
    return "\n\n".join([_HEADER, *tables, *cost_tables]) + "\n"
