"""The monitoring report: a batch against the training rows, as one HTML page."""

from dataclasses import replace
from typing import Any

from softrules._utils.templating import create_template_environment
from softrules._utils.text import escape_unprintable
from softrules._utils.translation import translate_message
from softrules._utils.version import __version__
from softrules.model import Model


def render_monitoring_report(model: Model, drift: Any) -> str:
    """Return the page of `drift`, a `DriftReport` of `model`. It quotes no value of the batch."""
    language, table = model.rules.language, drift.to_table()
    metrics = {
        record["column"]: (record, cells[1])
        for record, cells in zip(table.records, table.cells, strict=True)
    }
    # The score is first, and then the columns that moved most.
    score_name, distributions = table.records[-1]["column"], drift.distributions()
    order = sorted(distributions, key=lambda name: (name != score_name, -metrics[name][0]["psi"]))
    environment = create_template_environment("softrules.explain.report")
    environment.filters |= {"format_count": "{:,}".format, "escape_unprintable": escape_unprintable}
    return environment.get_template("monitoring.html").render(
        model=model,
        language=language,
        version=__version__,
        translate_message=lambda text, *values: translate_message(text, language, *values),
        drift=drift,
        findings=drift.format_findings(has_values=False),
        table=replace(table, notes=[]),
        decisions=drift.decision_rates(),
        distributions=[(distributions[name], *metrics[name]) for name in order],
    )
