"""Conversion of the flags of `softrules fit` to an estimator and its parameters."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

import softrules
from softrules._utils.errors import InputError
from softrules.tasks.registry import TASKS, TaskName

if TYPE_CHECKING:
    from softrules.estimators.base import RuleEstimator

_TASK_HELP = f"{' or '.join(TASKS)}. By default, regression if the target is a quantity."
TaskOption = Annotated[TaskName | None, typer.Option("--task", metavar="TASK", help=_TASK_HELP)]

_DIRECTIONS = dict.fromkeys(("1", "+1", "+", "up", "increasing"), 1)
_DIRECTIONS |= dict.fromkeys(("-1", "-", "down", "decreasing"), -1)


def build_estimator(
    learner: str, task: str, target_name: str, parameters: dict[str, Any]
) -> "RuleEstimator":
    """Return the estimator of `learner` for `task`, with the `parameters` that are not None."""
    from softrules.estimators.sklearn_private import validate_parameters

    names = {key: x.estimator_names.get(learner) for key, x in TASKS.items()}
    estimators = {key: getattr(softrules, name)() for key, name in names.items() if name}
    task_hint = f"{target_name!r} is taken as {task} (see --task)"
    if (estimator := estimators.get(task)) is None:
        raise InputError(f"--model {learner} is for {' or '.join(estimators)}, and {task_hint}")
    parameters = {name: value for name, value in parameters.items() if value is not None}
    if name := min(parameters.keys() - estimator.get_params().keys(), default=None):
        is_for_other_task = any(name in other.get_params() for other in estimators.values())
        scope = f"here: {task_hint}" if is_for_other_task else f"to --model {learner}"
        raise InputError(f"--{name.replace('_', '-')} does not apply {scope}")
    try:
        validate_parameters(estimator.set_params(**parameters))
    except ValueError as error:
        raise InputError(re.sub(r"^The '(\w+)' parameter of \w+", r"`\1`", str(error))) from error
    return estimator


def parse_layer_sizes(text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    sizes = text.replace(",", " ").replace("-", " ").split()
    if not text[:1].isdecimal() or not all(map(str.isdecimal, sizes)):
        raise InputError(f"--n-rules takes a count per layer, such as 20,10,2, not {text!r}")
    return tuple(map(int, sizes))


def parse_threshold(text: str | None) -> float | str | None:
    usage = "--threshold takes a probability or 'balanced'"
    return text if text is None or text == "balanced" else _convert_text(float, text, usage)


def parse_costs(texts: list[str] | None) -> Any:
    usage = "--costs takes MISS:FALSE_ALARM, such as 5:1, or CLASS=COST"
    if texts and len(texts) == 1 and "=" not in texts[0]:
        return _convert_text(_parse_ratio, texts[0], usage)
    return _parse_pairs(texts, float, usage)


def parse_score_scale(text: str | None) -> Any:
    usage = "--score-scale takes SCORE,ODDS,DOUBLING, such as 600,50,20"
    return None if text is None else _convert_text(_parse_scale_numbers, text, usage)


def parse_class_weight(texts: list[str] | None) -> Any:
    usage = "--class-weight takes 'balanced' or CLASS=WEIGHT"
    return "balanced" if texts == ["balanced"] else _parse_pairs(texts, float, usage)


def parse_monotone(texts: list[str] | None) -> dict[str, int] | None:
    return _parse_pairs(texts, _DIRECTIONS.__getitem__, "--monotone takes COLUMN=up or COLUMN=down")


def parse_special_codes(texts: list[str] | None) -> dict[str, list[Any]] | None:
    """Parse COLUMN=CODE,CODE items. A comma before another COLUMN= separates columns."""
    codes: dict[str, list[Any]] = {}
    for text in texts or ():
        column = ""
        for item in text.split(","):
            name, _, code = item.rpartition("=")
            if not (column := name.strip() or column) or not code.strip():
                raise InputError(f"--special-codes takes COLUMN=CODE,CODE, not {text!r}")
            codes.setdefault(column, []).append(_parse_bound(code))
    return codes or None


def parse_terms(texts: list[str] | None) -> dict[str, Any] | None:
    usage = "--terms takes COLUMN:NAME=PEAK,NAME=PEAK, such as glucose:normal=70..99,high=180"
    terms = {}
    for text in texts or ():
        if not (column := text.partition("=")[0].rpartition(":")[0]):
            raise InputError(f"{usage}, not {text!r}")
        terms[column.strip()] = _parse_pairs([text[len(column) + 1 :]], _parse_peak, usage)
    return terms or None


def _parse_ratio(text: str) -> float:
    numerator, _, denominator = text.partition(":")
    return float(numerator) / float(denominator or 1)


def _parse_scale_numbers(text: str) -> tuple[float, float, float]:
    score, odds, doubling_points = text.split(",")
    return float(score), _parse_ratio(odds), float(doubling_points)


def _parse_peak(text: str) -> Any:
    """Parse a value or a range such as 70..99. The learner converts text to its column's type."""
    low, separator, high = text.partition("..")
    return (_parse_bound(low), _parse_bound(high)) if separator else _parse_bound(low)


def _parse_bound(text: str) -> float | str | None:
    try:
        return float(text)
    except ValueError:
        return text.strip() or None


def _parse_pairs(texts: list[str] | None, convert: Callable[[str], Any], usage: str) -> Any:
    """Return comma-separated NAME=VALUE items as a dict, or None. A name may hold "," and "="."""
    pairs = {}
    for text in texts or ():
        prefix = ""
        for item in text.split(","):
            name, separator, value = (prefix + item).rpartition("=")
            prefix = "" if separator else f"{prefix}{item},"
            if separator:
                pairs[name.strip()] = _convert_text(convert, value.strip(), usage)
        if prefix:
            raise InputError(f"{usage}, not {text!r}")
    return pairs or None


def _convert_text(convert: Callable[[str], Any], text: str, usage: str) -> Any:
    try:
        return convert(text)
    except (ArithmeticError, KeyError, ValueError) as error:
        raise InputError(f"{usage}, not {text!r}") from error
