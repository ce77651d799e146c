import numpy as np
import pandas as pd
import pytest

from softrules import read_table
from softrules.schema.inference import infer_schema

INDICES = np.arange(600)
RNG = np.random.default_rng(0)


def build_schema_with(**columns):
    return infer_schema(pd.DataFrame({**columns, "x": RNG.random(len(INDICES))}))[0]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("patient_id", INDICES // 6),
        ("PatientID", [f"P{i // 40}" for i in INDICES]),
        ("customer no", np.where(INDICES == 3, np.nan, INDICES // 6)),
        ("subject", INDICES // 30),
        ("USUBJID", [f"01-{i // 5}" for i in INDICES]),
        ("contact", [f"p{i // 20}@example.org" for i in INDICES]),
        ("name", [f"Ann {i // 3}x" for i in INDICES]),
        ("loan_id", INDICES // 3),
        ("id", INDICES.clip(5) * 13),
    ],
)
def test_repeating_key_is_excluded_and_becomes_group(name, cells):
    schema = build_schema_with(**{name: cells})
    assert (schema.group, [column.name for column in schema.columns]) == (name, ["x"])


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("region_id", INDICES % 5),
        ("store_id", INDICES % 40),
        ("customer_type_id", INDICES % 12),
        ("subject", [chr(65 + i % 12) * 4 for i in INDICES]),
        ("valid", INDICES // 6),
        ("timestamp", 1_700_000_000 + INDICES * 977),
        ("opened", pd.date_range("2020-01-01", periods=600).strftime("%Y%m%d").astype(int)),
        ("income", RNG.integers(5_000, 900_000, 600)),
        ("age", 20 + 2 * INDICES),
    ],
)
def test_non_identifier_column_remains_a_feature(name, cells):
    schema = build_schema_with(**{name: cells})
    assert (schema.group, schema.left_out) == ("", ())


def test_coarsest_key_becomes_group_and_unique_key_does_not():
    assert build_schema_with(visit_id=INDICES // 2, patient_id=INDICES // 6).group == "patient_id"
    assert build_schema_with(patient_id=INDICES * 7).group == ""


def test_identifier_detected_by_values_is_excluded_unless_declared_numeric(write_file):
    rows = "".join(f'"{i * i + 30}",{207_004_454 + i * 977},{i % 7}\n' for i in range(40))
    path = write_file('"","Cell","size"\n' + rows)
    reasons = [(c.name, c.reason) for c in infer_schema(read_table(path))[0].left_out]
    assert reasons == [("column_1", "row number"), ("Cell", "identifier")]
    assert not infer_schema(read_table(path, numeric=[1, "Cell"]))[0].left_out
