import json

import pandas as pd
import pytest

from tests.evaluation.tables import simulate_loans
from tests.models import build_estimator, make_credit_model, make_price_model

pytestmark = pytest.mark.filterwarnings("ignore::softrules.DriftWarning")


@pytest.mark.parametrize("make_model", [make_credit_model, make_price_model])
def test_diff_lists_rows_whose_prediction_changes(run_command, make_model):
    old, (X, y) = build_estimator(make_model()), simulate_loans(make_model(), 300)
    new = old.drop_rule([2, 7])
    old.save("old.json")
    new.save("new.json")
    table = X.assign(id=[f"a{i}" for i in range(300)])
    table.to_csv("unlabeled.csv", index=False)
    table[old.rules_.target] = pd.Series(y).mask(table.index < 10)
    table.to_csv("rows.csv", index=False)
    is_changed = old.predict(X) != new.predict(X)

    changes = json.loads(run_command("diff", "old.json", "new.json", "--json")[1])
    assert ([rule["old_id"] for rule in changes["dropped"]], changes["added"]) == ([2, 7], [])
    unlabeled, labeled = (
        json.loads(run_command("diff", "old.json", "new.json", name, "--json")[1])
        for name in ("unlabeled.csv", "rows.csv")
    )
    assert (
        unlabeled["changed_predictions"] == labeled["changed_predictions"] == is_changed.sum() > 0
    )
    assert "quality" not in unlabeled
    expected = new.evaluate(X[10:], y[10:]).to_dict()
    expected["warnings"].insert(0, "Rows with no target were left out: 10.")
    assert labeled["quality"]["new"] == json.loads(json.dumps(expected))
    stdout = run_command(
        "diff", "old.json", "new.json", "rows.csv", "-o", "out.csv", "--keep", "id"
    )[1]
    assert f"changes in {is_changed.sum()} of 300 rows" in stdout
    changed_rows = pd.read_csv("out.csv")
    assert changed_rows.id.tolist() == table.id[is_changed].tolist()
    assert (changed_rows.row - 1).tolist() == table.index[is_changed].tolist()
