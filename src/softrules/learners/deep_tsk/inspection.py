"""The matrices of a fitted stack in the paper's notation, derived from its rule base."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from softrules._utils.arrays import FloatArray
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Layer


class LayerMatrices(NamedTuple):
    """One layer as data frames, labelled by feature, term, rule id and class."""

    rules: pd.DataFrame  # this layer's rows of `rules_.to_frame()`
    fsm: pd.DataFrame  # features × rules: 1 where the rule uses the feature
    rrc: pd.DataFrame  # (feature, term) × rules: 1 where the rule accepts the term
    weights: pd.DataFrame  # W, rules × classes: the layer's consequents
    projection: pd.DataFrame  # R, classes × features: 1 where the output shifts the feature


class LayerOutput(NamedTuple):
    """One layer's input, firings and output for a batch of rows."""

    inputs: FloatArray  # X, rows × features, shifted, in the data's units; categories as codes
    firings: FloatArray  # O, rows × rules
    output: FloatArray  # Y = O·W, rows × classes


def build_layer_matrices(rules: RuleBase, rule_frame: pd.DataFrame) -> list[LayerMatrices]:
    """Return the matrices of each layer. `rule_frame` is the result of `rules_.to_frame()`."""
    features = pd.Index([variable.name for variable in rules.variables], name="feature")
    term_keys = [(variable.name, term) for variable in rules.variables for term in variable.terms]
    terms = pd.MultiIndex.from_tuples(term_keys, names=["feature", "term"])
    term_starts = np.cumsum([0, *(len(variable.terms) for variable in rules.variables)])
    classes = _build_output_index(rules)
    layers = []
    for depth, layer in enumerate(rules.layers, 1):
        ids = pd.Index([rule.id for rule in layer.rules], name="rule")
        fsm, rrc = np.zeros((len(features), len(ids)), int), np.zeros((len(terms), len(ids)), int)
        for k, rule in enumerate(layer.rules):
            for condition in rule.conditions:
                j = condition.variable
                fsm[j, k] = 1
                bits = rrc[term_starts[j] : term_starts[j + 1], k]
                bits[:] = condition.negated
                bits[list(condition.terms)] = not condition.negated
        is_shifted = np.array(layer.shift.projection) != 0 if layer.shift else False
        matrices = LayerMatrices(
            rule_frame[rule_frame["layer"] == depth],
            pd.DataFrame(fsm, features, ids),
            pd.DataFrame(rrc, terms, ids),
            pd.DataFrame(_get_weights(rules, layer), ids, classes),
            pd.DataFrame(is_shifted, classes, features, dtype=int),
        )
        layers.append(matrices)
    return layers


def compute_layer_outputs(rules: RuleBase, X: FloatArray) -> list[LayerOutput]:
    return [
        LayerOutput(inputs.T, firings.T, firings.T @ _get_weights(rules, layer))
        for layer, (inputs, firings) in zip(rules.layers, rules.engine.iter_layers(X), strict=True)
    ]


def compute_consequents(rules: RuleBase) -> pd.DataFrame:
    """Return the readout's ridge weights (rules × classes): the points × the temperature."""
    weights = rules.task.link.expand_class_scores(rules.engine.points * rules.temperature)
    ids = pd.Index([rule.id for rule in rules], name="rule")
    return pd.DataFrame(weights, ids, _build_output_index(rules))


def _build_output_index(rules: RuleBase) -> pd.Index:
    """Return the classes or, for a task without any, the target's name."""
    return pd.Index(rules.classes or [rules.target], name="class")


def _get_weights(rules: RuleBase, layer: Layer) -> FloatArray:
    shape = len(layer.rules), len(rules.task.output_names)
    return np.reshape(layer.shift.weights, shape) if layer.shift else np.zeros(shape)
