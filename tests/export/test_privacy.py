import pytest
from msgspec.structs import replace

from softrules.export import export
from softrules.model.structure import Condition, Variable
from tests.export.cases import build_test_estimator


@pytest.mark.parametrize("to", ["sql", "python", "onnx", "fll", "latex"])
def test_export_omits_categories_that_the_page_does_not_name(to):
    wards = Variable("ward", "category", ("Quillon", "east", "west"))
    doctors = Variable("doctor", "category", ("Barnaby", "Ottoline"))
    model = build_test_estimator(
        [wards, doctors], [([Condition(0, (1,))], [1.0])], ignores_case=True
    ).model_
    ward = replace(model.schema.columns[0], rare=(0,), aliases={"Zebedee": "Quillon"})
    schema = replace(model.schema, columns=(ward, model.schema.columns[1]))
    content = export(replace(model, schema=schema), to)
    content = (content.decode("latin-1") if to == "onnx" else content).lower()
    assert "east" in content
    for name in ("quillon", "zebedee", "barnaby", "ottoline"):
        assert name not in content
