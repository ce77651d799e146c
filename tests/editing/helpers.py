"""Rows and functions that the editing tests share."""

from softrules.model.serialization import read_model, write_model
from softrules.schema.encoding import encode_table
from tests.models import make_loan_rows

LOAN_ROWS = make_loan_rows(120)


def compute_scores(model, rows=LOAN_ROWS):
    return model.rules.engine.compute_scores(encode_table(model.schema, rows))


def reload_model(model, tmp_path):
    write_model(model, tmp_path / "model.json")
    return read_model(tmp_path / "model.json")
