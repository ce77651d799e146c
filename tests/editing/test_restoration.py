from numpy.testing import assert_allclose

from softrules.editing import operations
from tests.editing.helpers import LOAN_ROWS, compute_scores, reload_model
from tests.models import make_credit_model


def test_loaded_model_accepts_rule_on_columns_without_saved_terms(tmp_path):
    model = reload_model(operations.drop_rules(make_credit_model(), 7), tmp_path)
    assert not model.rules.variables[4].terms and not model.rules.variables[7].terms
    text = "Region is south AND Amount is high (from 1,000; fully from 1,100)"
    edited = reload_model(operations.add_rule(model, text, LOAN_ROWS, points=2), tmp_path)
    rows = LOAN_ROWS.dropna()
    expected = 2 * ((rows.Region == "south") & (rows.Amount > 1000))
    assert_allclose(
        (compute_scores(edited, rows) - compute_scores(model, rows))[:, 0], expected, atol=1e-12
    )
    assert (
        operations.add_rule(model, "Amount is very high", LOAN_ROWS, points=1)
        .rules.rules[-1]
        .coverage
        > 0
    )
