import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from softrules.model.rulebase import RuleBase
from softrules.model.structure import Condition, Layer, LayerShift, Rule, Variable
from softrules.tasks.links import LogitLink, SoftmaxLink
from tests.models import LINE_MODELS

VARIABLES = (
    Variable("linear", "number", tuple("abcd"), (-1.0, 0.0, 0.5, 2.0)),
    Variable("gaussian", "number", tuple("abc"), (-1.0, 0.0, 1.0), (0.2, 1.5, 0.7)),
    Variable("category", "category", tuple("abcde")),
)


def draw_rules(seed):
    """Draw three layers of rules with zero to six conditions of every kind."""
    random = np.random.default_rng(seed)

    def draw_condition():
        index = int(random.integers(3))
        terms = np.flatnonzero(random.random(len(VARIABLES[index].terms)) < 0.6).tolist()
        negated = index == 2 and random.random() < 0.5
        return Condition(index, tuple(terms), random.random(), negated)

    def draw_layer():
        rules = tuple(
            Rule(
                0, tuple(draw_condition() for _ in range(n % 7)), tuple(random.normal(size=3)), 0.0
            )
            for n in range(14)
        )
        projection = random.normal(size=(3, 3)) * [0, 0.1, 0]
        return Layer(rules, LayerShift(random.normal(size=(14, 3)).tolist(), projection.tolist()))

    return RuleBase(
        "y", tuple("pqr"), VARIABLES, (0.1, 0.2, 0.3), tuple(draw_layer() for _ in range(3))
    )


def draw_rows(count):
    random = np.random.default_rng(0)
    values = random.normal(0, 1.5, (count, 3))
    values[:, 2] = random.integers(-1, 5, count)  # -1 is an unseen category
    values[:2, :2] = [[np.inf, -np.inf], [-1e308, 1e308]]
    values[2:][random.random((count - 2, 3)) < 0.1] = np.nan
    return values


def compute_reference_membership(condition, value):
    variable = VARIABLES[condition.variable]
    if np.isnan(value):
        return condition.missing
    if variable.kind == "category":
        return (value in condition.terms) != condition.negated
    if not variable.widths:
        return np.interp(value, variable.peaks, [t in condition.terms for t in range(4)])
    distances = [(value - variable.peaks[t]) / variable.widths[t] for t in condition.terms]
    return 1 - np.prod([1 - np.exp(-(d**2) / 2) for d in distances])


def compute_reference_scores(rules, row):
    inputs = clamped = np.array([row[0], np.clip(row[1], -1, 1), row[2]])
    scores = np.array(rules.base)
    for layer in rules.layers:
        firings = np.array(
            [
                np.prod([compute_reference_membership(c, inputs[c.variable]) for c in r.conditions])
                for r in layer.rules
            ]
        )
        scores += firings @ [rule.points for rule in layer.rules]
        inputs = clamped + firings @ layer.shift.weights @ layer.shift.projection
    return scores


@pytest.mark.parametrize("seed", range(4))
def test_scores_match_the_transcribed_formula(seed):
    rules, values = draw_rules(seed), draw_rows(60)
    expected = [compute_reference_scores(rules, row) for row in values]
    assert_allclose(rules.engine.compute_scores(values), expected, atol=1e-12)


def test_scores_are_independent_of_batch_and_thread_count():
    engine, values = draw_rules(0).engine, draw_rows(15_000)
    scores = engine.compute_scores(values, n_jobs=2)
    assert_array_equal(
        engine.compute_scores(np.asfortranarray(values[::-1]), n_jobs=1)[::-1], scores
    )
    for size in (1, 3, 17):
        batches = [engine.compute_scores(values[i : i + size]) for i in range(0, 510, size)]
        assert_array_equal(np.vstack(batches), scores[:510])


def test_empty_rule_base_gives_intercept_and_empty_input_gives_no_rows():
    rules = RuleBase("y", ("p", "q"), VARIABLES, (0.5,), (Layer((), LayerShift((), ())), Layer(())))
    assert_array_equal(rules.engine.compute_scores(draw_rows(4)), np.full((4, 1), 0.5))
    assert draw_rules(0).engine.compute_scores(np.empty((0, 3))).shape == (0, 3)


def test_probabilities_stay_finite_for_huge_scores():
    scores = np.array([[-1e4, 0.0, 1e4], [0.3, -0.2, 0.1], [1e4, 1e4, 0.0]])
    assert_allclose(SoftmaxLink().apply_inverse(scores), softmax(scores, axis=1))
    assert_allclose(LogitLink().apply_inverse(scores[:, :1]), expit(scores[:, :1] * [-1, 1]))


@pytest.mark.parametrize("make_model", LINE_MODELS)
def test_lines_and_ramps_match_the_transcribed_formula(make_model):
    rules, random = make_model().rules, np.random.default_rng(0)
    values = random.uniform(
        [-5, -1, 0, -1, 0, -1, 18000, 0], [25, 2, 400, 4, 3e3, 4, 2e4, 2], (300, 8)
    )
    values[:, [1, 3]] = np.floor(values[:, [1, 3]])
    values[random.random(values.shape) < 0.1] = np.nan

    def evaluate_line(line, x):
        if np.isnan(x):
            return line.missing or np.zeros(len(rules.base))
        if rules.variables[line.variable].kind == "category":
            return (np.array(line.corners) == x) @ np.array(line.points)
        return [np.interp(x, line.corners, points) for points in np.transpose(line.points)]

    def evaluate_condition(condition, x):
        if np.isnan(x):
            return condition.missing
        if condition.corners:
            return np.interp(x, *zip(*condition.corners, strict=True))
        if peaks := rules.variables[condition.variable].peaks:
            return np.interp(x, peaks, [t in condition.terms for t in range(len(peaks))])
        return (x in condition.terms) != condition.negated

    def evaluate_rule(rule, row):
        return np.prod(
            [evaluate_condition(c, row[c.variable]) for c in rule.conditions]
        ) * np.array(rule.points)

    expected = [
        [evaluate_line(line, row[line.variable]) for line in rules.lines]
        + [evaluate_rule(rule, row) for rule in rules.rules]
        for row in values
    ]
    engine, totals = rules.engine, np.sum(expected, axis=1) + rules.base
    assert_allclose(engine.compute_contributions(values), expected, atol=1e-9)
    assert_allclose(
        engine.compute_firings(values)[:, :, None] * engine.points, np.array(expected)[:, 6:]
    )
    assert_array_equal(
        engine.compute_scores(values), [engine.compute_scores(row[None])[0] for row in values]
    )
    outputs = {
        "logit": lambda: expit(totals * [1, -1]),
        "softmax": lambda: softmax(totals, axis=1),
        "identity": lambda: totals,
        "log": lambda: np.exp(totals),
    }
    assert_allclose(engine.compute_outputs(values), outputs[rules.link]())
