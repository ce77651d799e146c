"""The form's prediction intervals and its floor at zero, in a real browser."""

import numpy as np
import pytest

from tests.estimators import test_intervals as cases

READ_EXAMPLES = """() => model.examples.map((_, row) => {
    getElement("example").value = row;
    getElement("example").dispatchEvent(new Event("input", {bubbles: true}));
    const {low, high} = getElement("detail").dataset;
    return [getElement("prediction").dataset.value, low, high].map(Number);
})"""


@pytest.mark.parametrize("make_table", [cases.make_heteroscedastic_table, cases.make_spend_table])
def test_form_interval_equals_library(open_report, make_table):
    model, X = cases.fit_validated_model(make_table), make_table(40)[0]
    expected = np.column_stack([model.predict(X), model.predict_interval(X)])
    page = open_report(model, X, examples=len(X))
    np.testing.assert_allclose(page.evaluate(READ_EXAMPLES), expected, 1e-9, 1e-9)
