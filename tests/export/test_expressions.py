"""What the lowering and the translators do with nodes and factors, known or not."""

from collections import namedtuple

import pytest

from softrules._utils.expressions import UnsupportedNodeError
from softrules.export import export
from softrules.model.plan import PiecewiseFactor
from tests.export import cases
from tests.export.extensions import UNKNOWN_NODES, inject_unknown_node
from tests.models import make_credit_model

TRANSLATORS = {"sql": "SQL", "python": "Python", "onnx": "ONNX", "fll": "FLL"}


@pytest.mark.parametrize("to", TRANSLATORS)
@pytest.mark.parametrize("kind", [*UNKNOWN_NODES, "unknownfactor"])
def test_translator_rejects_unknown_node(monkeypatch, to, kind):
    inject_unknown_node(kind, monkeypatch)
    with pytest.raises(UnsupportedNodeError, match=f"{TRANSLATORS[to]} cannot .* '{kind}'"):
        export(make_credit_model(), to)


@pytest.mark.parametrize("to", TRANSLATORS)
def test_lowering_rejects_unknown_factor(monkeypatch, to):
    step_factor = namedtuple("StepFactor", PiecewiseFactor._fields)
    monkeypatch.setattr("softrules.model.plan.PiecewiseFactor", step_factor)
    with pytest.raises(TypeError, match="StepFactor has no expression node"):
        export(make_credit_model(), to)


def test_sql_has_four_steps_for_each_additional_layer():
    """The documented limit of layers in MySQL depends on this count."""
    queries = [
        export(cases.fit_case("DeepTSKClassifier", [0, 1], n_rules=sizes)[0].model_, "sql")
        for sizes in [(4, 4), (4, 4, 4)]
    ]
    assert queries[1].count(" AS (\n") - queries[0].count(" AS (\n") == 4
