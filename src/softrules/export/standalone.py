"""A softrules model that needs nothing but Python 3.9 or later.

    predict(row)        the value, or the class by the model's threshold or costs if it has them
    predict_proba(row)  each class's probability, in the order of MODEL["classes"]
    predict_interval(row)  the bounds of a regressor's prediction interval, if it was exported
    scores(row)         the total points: one per class of many, and otherwise one total
    credit_score(row)   the total on the model's score scale, if it has one
    reasons(row)        the lines and rules, or the columns, that contribute most

A row maps column names to values, or lists the values in the order of MODEL["columns"].
None, NaN and empty text are missing values. Each of MODEL["steps"] is an expression that gives a
list of numbers: a number, the name of another step, or [operation, *arguments].
"""

# ruff: noqa: B905
from __future__ import annotations

import math
import operator
import re
import unicodedata
from datetime import date, timedelta
from typing import Any

MODEL: dict[str, Any] = {}
_MISSING_TEXTS = frozenset(MODEL.get("missing_texts", ()))


def predict(row: Any) -> Any:
    (prediction,) = _Evaluator(_parse_row(row)).evaluate_node("prediction")
    return MODEL["classes"][prediction] if MODEL["classes"] else prediction


def predict_proba(row: Any) -> list[float]:
    if not MODEL["classes"]:
        raise ValueError("this model has no classes, so it has no probabilities")
    return _Evaluator(_parse_row(row)).evaluate_node("outputs")


def predict_interval(row: Any) -> tuple[float, float]:
    if "high" not in MODEL["steps"]:
        raise ValueError("this file has no interval: export a regressor with the option `interval`")
    evaluator = _Evaluator(_parse_row(row))
    return evaluator.evaluate_node("low")[0], evaluator.evaluate_node("high")[0]


def scores(row: Any) -> list[float]:
    """Return the totals. With two classes, it is the log odds of the class at MODEL["event"]."""
    return _Evaluator(_parse_row(row)).evaluate_node("scores")


def credit_score(row: Any) -> float:
    if not MODEL["scale"]:
        raise ValueError("this model has no score scale")
    return _Evaluator(_parse_row(row)).evaluate_node("credit_score")[0]


def reasons(row: Any, count: int | None = None, by: str | None = None) -> list[Any]:
    """Return up to `count` reasons, the greatest first: ids by "rule", and texts by "column"."""
    settings = MODEL["reasons"]
    count, by = settings["count"] if count is None else count, by or settings["by"]
    if by not in ("rule", "column"):
        raise ValueError(f"reasons are by 'rule' or by 'column', not by {by!r}")
    evaluator, wording = _Evaluator(_parse_row(row)), settings["wording"]
    totals = evaluator.evaluate_node("scores")
    index = evaluator.evaluate_node("prediction")[0] if len(totals) > 1 else 0
    values = dict.fromkeys(wording.values() if by == "column" else (), 0.0)
    if by == "column" and settings["is_ablation_based"]:
        # In a deep model, a reason's value is the fall in the total when its columns are missing.
        for text in values:
            inputs = {c: None if wording[c] == text else x for c, x in evaluator.inputs.items()}
            values[text] = totals[index] - _Evaluator(inputs).evaluate_node("scores")[index]
    else:
        _add_contributions(values, evaluator.products, index, by)
    # A tie goes to the earlier reason, whatever the rounding errors.
    for rank, key in enumerate(values):
        values[key] *= 1 - settings["tie_break_fraction"] * rank
    ranked = sorted(values, key=lambda key: -values[key])
    return [key for key in ranked if values[key] > settings["min_value"]][:count]


def _add_contributions(values: dict[Any, float], products: list[Any], index: int, by: str) -> None:
    """Add to `values` each reason's points toward the score at `index`, above the average row's."""
    for product, memberships, firing in products:
        value = product["points"][index] * (firing - product["mean"])
        if by == "rule":
            values[product["id"]] = values.get(product["id"], 0.0) + value
            continue
        # An unmet rule is attributed only to the conditions that fail.
        is_met = len(memberships) == 1 or firing >= min(product["mean"], 1)
        weights = [1.0 if is_met else 1 - membership for membership in memberships]
        for factor, weight in zip(product["factors"], weights):
            values[MODEL["reasons"]["wording"][factor["column"]]] += value * (weight / sum(weights))


class _Evaluator:
    """Evaluates expressions for one row of parsed `inputs`, and each step only once."""

    def __init__(self, inputs: dict[str, Any]) -> None:
        self.inputs = inputs
        self.results: dict[str, list[Any]] = {}
        self.products: list[Any] = []  # each product, with its factors' values and its own

    def evaluate_node(self, node: Any) -> list[Any]:
        if isinstance(node, str):
            if node not in self.results:
                self.results[node] = self.evaluate_node(MODEL["steps"][node])
            return self.results[node]
        kind, *arguments = node if isinstance(node, list) else ("constant", node)
        if kind == "constant":
            return arguments
        if kind in _ELEMENTWISE:
            operands = list(map(self.evaluate_node, arguments))
            size = max(map(len, operands))
            return list(map(_ELEMENTWISE[kind], *[x * (size // len(x)) for x in operands]))
        if kind == "products":
            return self._compute_products(*arguments)
        x, parameter = self.evaluate_node(arguments[0]), arguments[1]
        if kind in _REDUCTIONS:
            return [_REDUCTIONS[kind](x, [i for i in range(len(x)) if i != parameter])]
        if kind == "element":
            return [x[parameter]]
        if kind == "linear":
            return [_compute_dot(weights, x) for weights in parameter]
        if kind == "total":
            points = zip(*[product["points"] for product in MODEL["steps"][parameter][1]])
            firings = self.evaluate_node(parameter)
            return [start + _compute_dot(next(points, ()), firings) for start in x]
        raise ValueError(f"unknown operation {kind!r}")

    def _compute_products(self, products: Any, shifted_columns: Any, shifts: Any) -> list[float]:
        inputs, firings = dict(self.inputs), []
        # In a deep model, each layer's outputs shift the numbers that the next one reads.
        for name, shift in zip(shifted_columns, self.evaluate_node(shifts)):
            if inputs[name] is not None:
                inputs[name] += shift
        for product in products:
            memberships = [
                f["missing"] if (x := inputs[f["column"]]) is None else _FACTORS[f["kind"]](f, x)
                for f in product["factors"]
            ]
            firings.append(math.prod(memberships))
            self.products.append((product, memberships, firings[-1]))
        return firings


def _compute_dot(left: Any, right: Any) -> float:
    return sum(map(operator.mul, left, right))


def _interpolate_knots(factor: dict[str, Any], x: float) -> float:
    start, y0 = factor["knots"][0]
    if x > start:
        for end, y1 in factor["knots"][1:]:
            if x < end:
                return y0 + (y1 - y0) * ((x - start) / (end - start))
            start, y0 = end, y1
    return y0


def _combine_gaussians(factor: dict[str, Any], x: float) -> float:
    distances = ((x - peak) / width for peak, width in factor["terms"])
    return 1 - math.prod(1 - math.exp(-0.5 * d * d) for d in distances)


_FACTORS: dict[str, Any] = {
    "piecewise": _interpolate_knots,
    "lookup": lambda factor, category: factor["entries"].get(category, factor["default"]),
    "gaussian": _combine_gaussians,
}
_ELEMENTWISE: dict[str, Any] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "exp": lambda x: math.inf if x > 709.78 else math.exp(x),  # math.exp raises on overflow
    "log": math.log,
    "at_least": operator.ge,
    "where": lambda condition, if_true, if_false: if_true if condition else if_false,
}
_REDUCTIONS: dict[str, Any] = {
    "sum": lambda x, indices: sum(x[i] for i in indices),
    "max": lambda x, indices: max(x[i] for i in indices),
    "argmax": lambda x, indices: max(indices, key=x.__getitem__),
}
NODE_KINDS = {*_FACTORS, *_ELEMENTWISE, *_REDUCTIONS}
NODE_KINDS |= {"constant", "products", "element", "linear", "total"}


def _parse_row(row: Any) -> dict[str, Any]:
    if not hasattr(row, "keys"):
        if len(row) != len(MODEL["columns"]):
            raise ValueError(f"the row has {len(row)} values, not {len(MODEL['columns'])}")
        row = dict(zip(MODEL["columns"], row))
    return {name: _parse_cell(name, row[name]) for name in MODEL["features"]}


def _parse_cell(name: str, cell: Any) -> Any:
    """Return `cell` as a category's text, a number or days since 1970, or None if it is missing."""
    feature = MODEL["features"][name]
    if type(cell) is float and feature == {"kind": "number"} and math.isfinite(cell):
        return cell
    cell = cell.decode(errors="replace") if isinstance(cell, bytes) else cell
    text = unicodedata.normalize("NFC", str(cell).strip())
    is_category = isinstance(cell, str) and text in feature.get("category_tokens", ())
    if (text in _MISSING_TEXTS and not is_category) or text in feature.get("missing_codes", ()):
        return None
    if feature["kind"] == "category":
        return _parse_category(feature, text, isinstance(cell, str))
    is_date = feature["kind"] == "date"
    if "is_monthly" in feature and len(text) == len("2024-01"):
        text += "-01"
    try:
        value = _parse_seconds(text) / 86_400 if is_date else _parse_number(feature, cell, text)
    except (TypeError, ValueError):
        expected = "an ISO date" if is_date else "a plain number"
        raise ValueError(f"column {name!r}: {cell!r} is not {expected}") from None
    if math.isnan(value) or value in feature.get("missing_numbers", ()):
        return None
    if abs(value) > feature.get("max_duration", math.inf):
        raise ValueError(f"column {name!r}: {cell!r} counts ticks: pass days or a timedelta")
    if abs(value) <= feature.get("fraction_threshold", 0) and value % 1 and "%" not in text:
        raise ValueError(f"column {name!r}: {cell!r} may be a fraction: write it with a % sign")
    bounds = feature.get("bounds")
    return min(max(value, bounds[0]), bounds[1]) if bounds else value


def _parse_category(feature: dict[str, Any], text: str, is_text: bool) -> str | None:
    """Return the category that `text` spells, or "" if the model does not list it."""
    if text in feature.get("exact", ()):
        return feature["exact"][text]
    lowercase = re.sub("[A-Z]+", lambda letters: letters[0].lower(), text)
    if not is_text and lowercase in feature.get("typed", ()):
        return feature["typed"][lowercase]
    if lowercase in feature.get("lowercase", ()):
        return feature["lowercase"][lowercase]
    try:
        if "dates" in feature and re.fullmatch(MODEL["iso_date"], text):
            return feature["dates"][_parse_seconds(text)]
        # Only a stored number, which has lost its leading zeros, can be the category "01".
        return "" if re.match("0[0-9]|.*_", text) else feature["numbers"][float(text)][is_text]
    except (KeyError, ValueError):
        return ""


def _parse_number(feature: dict[str, Any], cell: Any, text: str) -> float:
    if isinstance(cell, timedelta):
        return cell / timedelta(days=1)
    if type(cell).__name__ == "timedelta64":
        return float(cell / type(cell)(1, "D"))
    if not isinstance(cell, str):
        return float(cell)
    if feature.get("decimal") == "," and re.search(r".[.]...$", text):
        raise ValueError(f"{text!r} could have a decimal or a thousands separator")
    return float(text.replace(feature.get("unit", ""), "").strip())


def _parse_seconds(text: str) -> float:
    """Return the ISO date `text` as seconds since 1970, in UTC."""
    if not (match := re.fullmatch(MODEL["iso_date"], text)):
        raise ValueError(f"{text!r} is not an ISO date")
    day, clock, zone = match.groups("")
    time = _compute_dot(map(float, clock.split(":") if clock else ()), (3600, 60, 1))
    offset = _compute_dot(map(int, re.findall("[0-9]{2}", zone)), (3600, 60, 1))
    midnight = (date.fromisoformat(day) - date(1970, 1, 1)).total_seconds()
    return midnight + time + (offset if zone.startswith("-") else -offset)
