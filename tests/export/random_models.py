"""Random models of every kind, with edge-case rows."""

import sys
from functools import cache

import numpy as np
import pandas as pd
from msgspec.structs import replace

from softrules.metrics.estimates import ScoreScale
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Condition, Layer, LayerShift, Line, Rule, Variable
from softrules.schema.columns import Column
from softrules.tasks.decision import DecisionRule
from tests.export.cases import HOSTILE
from tests.models import REGRESSION_FIELDS, SHAPES, build_estimator, build_model

N_ROWS = 40
NAMES = [*HOSTILE, "select", "x", "min", "v1", "score_1", "年龄", "2nd", "a`b"]
NAMES += ["\x1b[2Jclear", "bell\a\\\x9b"]
CATEGORIES = [*HOSTILE, "a", "A", "Yes", "NA", "café", "Москва", "1", "2.5", "07", "True", "${x}"]
CATEGORIES += ["\x1b]0;title\a", "\u202eabc"]
WHITESPACE = [c for c in map(chr, range(sys.maxunicode + 1)) if c.isspace()]
# Not whitespace, though some regular expression engines or encodings treat them so.
NEAR_WHITESPACE = ["\u200b", "\ufeff", "\u180e", "…", "à"]
BOOLEAN_CATEGORIES = [("no", "yes"), ("N", "Y"), ("F", "T"), ("No", "Yes", "maybe"), ("0", "1")]
# No code is exact in single precision, where 99999999 becomes 100000000.
SINGLE_CODES = ["-999.9", "9999.99", "99999999", "1e20"]
SINGLE_CATEGORIES = ("0.1", "0.7", "1234.567", "1234.57", "1234567", "2.5", "33.3")
OTHER_SPELLINGS = ["yes", "YES", " a ", "CAFÉ", "cafe\u0301", "МОСКВА", "1.0", "2.50", "7", "TRUE"]
OTHER_SPELLINGS += ["", "?", "n/a", "#DIV/0!", "unknown", "-9", "-9.0", "rare spelling", "new"]
LINKS = ["logit", "softmax", "identity", "log", "logit"]


@cache
def draw_case(seed, for_fll=False):
    """Return an estimator and rows. FLL needs a single layer, and categories spelled exactly."""
    rng, link = np.random.default_rng(seed), LINKS[seed % len(LINKS)]
    is_deep = link != "log" and seed % 3 == 0
    n_classes = {"logit": 2, "softmax": 4}.get(link, 0)
    classes = tuple(sorted(_sample_items(rng, HOSTILE, n_classes)))
    kinds = ["number", "number", "category", "category", "date"]
    names = _sample_items(rng, NAMES, len(kinds) + 2)
    features = [_draw_feature(rng, *pair, is_deep) for pair in zip(names, kinds, strict=False)]
    cells = {c.name: _draw_cells(rng, c, v, for_fll) for c, v in features}
    # Each seed has two of the four columns whose storage type affects how they are read.
    draw_functions = [
        (_draw_single_number, _draw_padded_number)[seed // 2 % 2],
        (_draw_boolean, _draw_single_category)[seed % 2],
    ]
    for name, draw_column in zip(names[-2:], draw_functions, strict=True):
        column, variable, cells[name] = draw_column(rng, name, is_deep, for_fll)
        features.append((column, variable))
    columns, variables = zip(*features, strict=True)
    scale = 10.0 ** rng.integers(-8, 9) if link == "identity" else 1.0

    def draw_points():
        values = rng.normal(size=n_classes if n_classes > 2 else 1) * scale
        return tuple((values * (rng.random(len(values)) < 0.85)).tolist())

    lines = (
        ()
        if is_deep
        else tuple(_draw_line(rng, variables, index, draw_points) for index in range(len(names)))
    )
    ids, layers = iter(range(len(names) + 1, 99)), []
    for _ in range(3 if is_deep and not for_fll else 1):
        rules = [_draw_rule(rng, variables, next(ids), draw_points()) for _ in range(4)]
        layers.append(
            Layer(tuple(rules), _draw_shift(rng, variables, n_classes or 1) if is_deep else None)
        )
    event = int(rng.integers(2)) if link == "logit" else 1
    base = tuple(p + scale * rng.normal() for p in draw_points())
    rules = RuleBase(
        names[0][::-1],
        classes,
        variables,
        base,
        tuple(layers),
        lines=lines,
        event=event,
        **REGRESSION_FIELDS.get(link, {"link": link}),
    )
    if link == "logit" and seed % 2:
        rules = replace(rules, scale=ScoreScale(600.0, 50.0, 20.0))
    model = replace(build_model(rules, columns), decision=_draw_decision(rng, n_classes, event))
    rows = pd.DataFrame(cells).mask(rng.random((N_ROWS, len(names))) < 0.1)
    return build_estimator(model), rows


def _draw_single_number(rng, name, is_deep, is_exact):
    """Return a column, its variable and single-precision cells with missing codes and spikes."""
    peaks = (-99.9, 0.1, 0.11, 7.3, 9998.7)[int(rng.integers(3)) :][:3]
    codes = tuple(_sample_items(rng, SINGLE_CODES, 3))
    column = Column(name, "number", low=peaks[0], high=peaks[-1], missing_codes=codes)
    variable = Variable(name, "number", SHAPES, peaks, (1.0, 2.0, 3.0) if is_deep else ())
    values = [*map(float, SINGLE_CODES), *peaks, *rng.uniform(peaks[0], peaks[-1], 4)]
    return column, variable, rng.choice(values, N_ROWS).astype(np.float32)


def _draw_padded_number(rng, name, is_deep, is_exact):
    """Return a column, its variable and cells that are text, with training's unit if it has one."""
    unit, peaks = str(rng.choice(["", "%"])), (0.0, 40.0, 100.0)
    column = Column(name, "number", high=100.0, unit=unit)
    variable = Variable(name, "number", SHAPES, peaks, (9.0, 20.0, 30.0) if is_deep else ())
    values = rng.choice([0.5, 3, 12.5, 55, 99.9], N_ROWS)
    suffixes = ["%", "\xa0%", "\u202f%"] if unit else [""]
    texts = [f"{value:g}{rng.choice(suffixes)}" for value in values]
    return column, variable, values if is_exact else _pad_texts(rng, texts)


def _draw_boolean(rng, name, is_deep, is_exact):
    categories = BOOLEAN_CATEGORIES[rng.integers(len(BOOLEAN_CATEGORIES))]
    column = Column(name, "category", categories, ignores_case=True)
    cells = rng.choice(categories, N_ROWS) if is_exact else rng.random(N_ROWS) < 0.5
    cells = pd.Series(cells, dtype=object if is_exact else "boolean")
    return column, Variable(name, "category", categories), cells


def _draw_single_category(rng, name, is_deep, is_exact):
    column = Column(name, "category", SINGLE_CATEGORIES, missing_codes=("-9.9",))
    texts = rng.choice([*SINGLE_CATEGORIES, "-9.9", "0.3"], N_ROWS)
    cells = texts.astype(object if is_exact else np.float32)
    return column, Variable(name, "category", SINGLE_CATEGORIES), cells


def _pad_texts(rng, texts, characters=WHITESPACE):
    def draw_padding():
        return "".join(_sample_items(rng, characters, rng.choice([0, 0, 0, 1, 2])))

    return pd.Series([draw_padding() + text + draw_padding() for text in texts], dtype=object)


def _sample_items(rng, items, count):
    return [items[index] for index in rng.permutation(len(items))[:count]]


def _draw_feature(rng, name, kind, is_deep):
    if kind == "category":
        categories = tuple(sorted(_sample_items(rng, CATEGORIES, 9)))
        aliases, codes = {"rare spelling": categories[0]}, ("-9", "unknown")[: rng.integers(3)]
        column = Column(
            name,
            kind,
            categories,
            aliases=aliases,
            missing_codes=codes,
            ignores_case=rng.random() < 0.7,
        )
        return column, Variable(name, kind, categories)
    unit = 1.0 if kind == "date" else 10.0 ** rng.choice([-9, -5, 0, 0, 7])
    start = 19_700 if kind == "date" else rng.normal() * unit
    peaks = tuple((start + unit * np.cumsum(rng.uniform(0.2, 2, 3))).tolist())
    widths = tuple((unit * rng.uniform(0.1, 1, 3)).tolist()) if is_deep else ()
    codes = ("-999", "0")[: rng.integers(3)] if kind == "number" else ()
    column = Column(name, kind, low=peaks[0], high=peaks[-1], missing_codes=codes)
    return column, Variable(name, kind, SHAPES, peaks, widths)


def _draw_knots(rng, variable, count):
    return sorted(rng.uniform(variable.peaks[0], variable.peaks[-1], count).tolist())


def _draw_terms(rng, variable):
    return tuple(
        sorted(_sample_items(rng, range(len(variable.terms)), rng.integers(len(variable.terms))))
    )


def _draw_line(rng, variables, index, draw_points):
    variable = variables[index]
    if variable.kind == "category":
        knots = tuple(map(float, _draw_terms(rng, variable))) or (0.0,)
    else:
        # A knot at each peak is also a value in the rows, as a spike or a special code is.
        peaks = variable.peaks[: rng.choice([1, 3])]
        knots = tuple(sorted({*peaks, *_draw_knots(rng, variable, rng.integers(4))}))
    missing = draw_points() if rng.random() < 0.5 else ()
    mean = tuple(p / 10 for p in draw_points())
    return Line(index + 1, index, knots, tuple(draw_points() for _ in knots), missing, mean=mean)


def _draw_rule(rng, variables, id_, points):
    conditions = []
    for index in rng.integers(len(variables), size=rng.integers(4)).tolist():
        variable, missing = variables[index], float(rng.choice([0, 1, 0.37]))
        negated = variable.kind == "category" and rng.random() < 0.4
        condition = Condition(index, _draw_terms(rng, variable), missing, negated)
        if variable.peaks and not variable.widths and rng.random() < 0.7:
            shape = int(rng.integers(3))
            memberships = [(1.0, 0.0), (0.0, 1.0, 1.0, 0.0), (0.0, 1.0)][shape]
            knots = tuple(
                zip(_draw_knots(rng, variable, len(memberships)), memberships, strict=True)
            )
            condition = Condition(index, (shape,), missing, corners=knots)
        conditions.append(condition)
    return Rule(id_, tuple(conditions), points, rng.random())


def _draw_shift(rng, variables, output_count):
    scales = [v.widths[0] / 3 if v.widths else 0.0 for v in variables]
    weights = rng.normal(size=(4, output_count))
    matrices = weights, rng.normal(size=(output_count, len(scales))) * scales
    return LayerShift(*(tuple(map(tuple, matrix.tolist())) for matrix in matrices))


def _draw_decision(rng, n_classes, event):
    kind = rng.integers(3) if n_classes else 0
    if kind == 2:
        costs = rng.random((n_classes, n_classes)) * (1 - np.eye(n_classes))
        return DecisionRule(positive=event, costs=tuple(map(tuple, costs.tolist())))
    return DecisionRule(rng.random() if kind else None, event)


def _draw_cells(rng, column, variable, is_exact):
    if column.kind == "category":
        others = [*column.missing_codes, "new"] if is_exact else OTHER_SPELLINGS
        texts = rng.choice([*column.categories * 2, *others], N_ROWS).tolist()
        return _pad_texts(rng, texts, [""] if is_exact else WHITESPACE + NEAR_WHITESPACE)
    low, _, high = variable.peaks
    values = rng.uniform(low - (high - low) / 4, high + (high - low) / 4, N_ROWS)
    if column.kind == "date":
        return pd.to_datetime((values * 86_400_000).astype(int), unit="ms")
    edge_values = [*variable.peaks, np.nextafter(low, high), low + (high - low) * 1e-7, 0.0, -999.0]
    edge_values += [np.inf, -np.inf, 1e300, -1e-200]
    return np.where(rng.random(N_ROWS) < 0.4, rng.choice(edge_values, N_ROWS), values)
