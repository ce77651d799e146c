"""Links, nodes and factors that the library does not have, to test its extension points."""

import numpy as np
from msgspec.structs import replace

from softrules._utils import expressions as nodes
from softrules._utils.expressions import apply_operator
from softrules.tasks.decision import DecisionRule
from softrules.tasks.links import LINKS, LogitLink, LogLink
from softrules.tasks.losses.regression import PoissonLoss
from tests.models import build_estimator, make_claims_model, make_credit_model, make_loan_rows


class SoftplusLink(LogLink):
    name = "softplus"

    def apply_inverse(self, scores):
        return np.log1p(np.exp(scores))

    def build_inverse(self, scores):
        return apply_operator("log", apply_operator("add", 1.0, apply_operator("exp", scores)))


class CloglogLink(LogitLink):
    """The complementary log-log link. Its expression also tests steps and parentheses."""

    name = "cloglog"

    def apply_inverse(self, scores):
        survival = np.exp(-np.exp(scores))
        return np.hstack([survival, 1 - survival] if self.event else [1 - survival, survival])

    def build_inverse(self, scores):
        hazard = nodes.Step("hazard", "The cumulative hazard.", apply_operator("exp", scores))
        survival = apply_operator("exp", apply_operator("subtract", 0.0, hazard))
        signed = nodes.Linear(survival, ((-self.score_sign,), (self.score_sign,)))
        offsets = nodes.Constant((1.0 - self.event, float(self.event)))
        return apply_operator("subtract", offsets, signed)


TOY_LINKS = [SoftplusLink, CloglogLink]


class UnknownNode(nodes.Expression, frozen=True):
    operand: nodes.Expression


class UnknownFactor(nodes.FactorNode, frozen=True):
    """Has the field of `Piecewise`, so that a translator that falls through would accept it."""

    knots: nodes.Pairs = ((0.0, 0.0), (1.0, 1.0))


# By node kind, a function that wraps an expression in a node that no translator has.
UNKNOWN_NODES = {
    "unknownnode": UnknownNode,
    "erf": lambda operand: apply_operator("erf", operand),
    "median": lambda operand: nodes.Reduction("median", operand),
}


def make_toy_link_case(link, monkeypatch):
    """Register `link`, and return an estimator that has it and rows to score."""
    monkeypatch.setitem(LINKS, link.name, link)
    if link.has_probability_outputs:
        model = make_credit_model()
        model = replace(model, decision=DecisionRule(0.3, model.rules.event))
    else:
        model = make_claims_model()
        monkeypatch.setattr(PoissonLoss, "link", link())  # A model's loss must have its link.
    model = replace(model, rules=replace(model.rules, link=link.name))
    return build_estimator(model), make_loan_rows(20)


def inject_unknown_node(kind, monkeypatch):
    """Make the lowering emit a node of `kind`: as every factor, or around every total."""
    if kind == "unknownfactor":
        target = "softrules.model.lowering.lower_factor"
        monkeypatch.setattr(target, lambda factor: UnknownFactor(factor.variable, factor.missing))
        return

    def build_step(name, description, value):
        is_total = isinstance(value, nodes.Total)
        return nodes.Step(name, description, UNKNOWN_NODES[kind](value) if is_total else value)

    monkeypatch.setattr("softrules.model.lowering.Step", build_step)
