import pytest

import softrules
from softrules import InputError
from softrules.cli import app
from tests.models import build_estimator, make_credit_model, make_loan_rows, make_price_model

TABLE = "sample:penguins"


def invoke_command(*arguments):
    app(list(map(str, arguments)), standalone_mode=False)


def test_explain_numbers_rows_from_one(penguin_model, capsys):
    invoke_command("explain", penguin_model, TABLE, "--row", 17)
    explanation = softrules.load(penguin_model).explain(softrules.read_table(TABLE))
    assert capsys.readouterr().out == explanation.to_text(16) + "\n"
    with pytest.raises(InputError, match="the table has 344"):
        invoke_command("explain", penguin_model, TABLE, "--row", 345)


def test_explain_prints_counterfactual(tmp_path, capsys):
    rows, table = make_loan_rows(3), tmp_path / "rows.csv"
    rows.to_csv(table, index=False)
    for make_model in (make_credit_model, make_price_model):
        build_estimator(make_model()).save(tmp_path / f"{make_model.__name__}.json")

    def explain_change(name, *options):
        invoke_command(
            "explain", tmp_path / f"make_{name}_model.json", table, "--row", 3, "--change", *options
        )
        return capsys.readouterr().out.split("\n\n")[-1]

    assert "Income: 54.4 → 100" in explain_change("credit", "--fixed", "Seniority")
    assert "Income" not in explain_change(
        "credit", "--decrease-only", "Income", "--increase-only", "Amount"
    )
    assert explain_change("credit", "--to", "good") != explain_change("credit", "--to", "bad")
    assert explain_change("price", "--to", 20000).startswith("What would change it")
    assert explain_change("price", "--to", "1e6").startswith("No change")
    with pytest.raises(InputError, match="plain number"):
        explain_change("price", "--to", "20,000")
    with pytest.raises(InputError, match="need --change"):
        invoke_command("explain", tmp_path / "make_credit_model.json", table, "--fixed", "Job")
