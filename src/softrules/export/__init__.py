"""A model in other languages: SQL, Python, ONNX, FuzzyLite's FLL and LaTeX."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Literal, get_args

from msgspec.structs import replace

from softrules._utils.errors import InputError
from softrules._utils.translation import Language
from softrules.model import Model
from softrules.model.reasons import ReasonsBy, group_reason_columns, validate_reason_options
from softrules.model.redaction import redact_model

ExportName = Literal["sql", "python", "onnx", "fll", "latex"]
DialectName = Literal["sqlite", "duckdb", "postgres", "mysql", "mariadb", "spark"]


def export(
    model: Model,
    to: ExportName,
    *,
    dialect: DialectName = "sqlite",
    table: str = "data",
    keep: Sequence[str] = (),
    reasons: int = 0,
    reasons_by: ReasonsBy = "rule",
    wording: Mapping[str, str] | None = None,
    interval: float | None = None,
    language: Language | None = None,
) -> str | bytes:
    """Return `model` in the format `to`: bytes for ONNX, and otherwise text.

    `dialect`, `table` and `keep` are SQL's database, table or view, and columns to copy.
    `reasons` is the number of reasons per row in SQL, and their default number in Python.
    `reasons_by` makes a reason an id or a column, and `wording` replaces the columns' names.
    `interval` is the coverage of a regressor's prediction interval in SQL, Python or ONNX.
    `language` is that of the rules' text, and defaults to the model's.
    """
    _validate_choice("to", to, ExportName)
    _validate_choice("dialect", dialect, DialectName)
    model = redact_model(model)
    if language is not None:
        _validate_choice("language", language, Language)
        model = replace(model, rules=replace(model.rules, language=language))
    validate_reason_options(model.rules, reasons_by, wording)
    if reasons < 0:
        raise InputError(f"`reasons` must be at least 0, not {reasons}")
    if keep and to != "sql":
        raise InputError(f"`keep` is an option of SQL, not of {to}")
    if (reasons or reasons_by != "rule") and to not in ("sql", "python"):
        raise InputError(f"reasons are exported to SQL and Python, not to {to}")
    if interval is not None and to not in ("sql", "python", "onnx"):
        raise InputError(f"`interval` is an option of SQL, Python and ONNX, not of {to}")
    if to == "sql" and reasons_by != "rule" and not reasons:
        raise InputError("set `reasons` to how many reasons the query should return")
    if to == "onnx" and not find_spec("onnx"):
        raise InputError("exporting to ONNX needs the onnx package: pip install 'softrules[onnx]'")
    groups = group_reason_columns(model.rules, wording)
    keep = [keep] if isinstance(keep, str) else keep
    sql_options = dialect, table, keep, reasons, groups if reasons_by == "column" else None
    options = {"sql": sql_options, "python": (reasons, reasons_by, groups)}.get(to, ())
    keywords = {} if interval is None else {"coverage": interval}
    return import_module(f"softrules.export.{to}").export_model(model, *options, **keywords)


def _validate_choice(option: str, value: str, choices: object) -> None:
    if value not in get_args(choices):
        raise InputError(f"{option} must be one of {', '.join(get_args(choices))}, not {value!r}")
