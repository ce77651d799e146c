"""SQL on columns whose storage type matters, and on steps that MySQL stores on disk."""

import numpy as np
import pandas as pd
import psycopg
import pytest

from softrules.export.sql.dialects import MySQL
from softrules.model.structure import Condition
from tests.export import cases
from tests.export.cases import build_test_estimator, make_numeric_variable
from tests.export.databases import Database
from tests.export.random_models import draw_case
from tests.export.targets import assert_agrees, predict_with_library

pytestmark = pytest.mark.filterwarnings("ignore::softrules.DriftWarning")


def test_value_in_training_range_is_not_a_rounded_code(database):
    model = cases.make_ramp_model(0.0, 2e8, missing_codes=("99999999",))
    rows = pd.DataFrame({"x": [99_999_999, 100_000_000]})
    database.load_table(rows)
    database.assert_predictions(model, rows)


@pytest.mark.parametrize("database", ["duckdb", "postgres", "spark"], indirect=True)
@pytest.mark.parametrize("high", [100.0, 2e8])
def test_storage_type_decides_whether_a_value_is_a_rounded_code(database, high):
    model = cases.make_ramp_model(0.0, high, missing_codes=("99999999",))
    for dtype in (np.float32, float):
        rows = pd.DataFrame({"x": np.array([99_999_999, 1e8, 5], dtype)})
        database.load_table(rows)
        database.assert_predictions(model, rows)


def test_category_with_17_digits_matches_stored_double(database):
    rows = pd.DataFrame({"c": [0.1 + 0.2, 0.3, 1 / 3]})
    database.load_table(rows)
    database.assert_predictions(cases.make_category_model(*map(repr, rows["c"].tolist())), rows)


@pytest.mark.parametrize("database", ["sqlite", "mysql"], indirect=True)
def test_digits_match_yes_and_no_only_as_stored_numbers(database):
    for names, cells in [(("no", "yes"), ["1", "0"]), (("01", "no", "yes"), [1, 2])]:
        rows = pd.DataFrame({"c": cells})
        database.load_table(rows)
        database.assert_predictions(cases.make_category_model(*names, ignores_case=True), rows)


def test_mysql_bit_is_read_as_number(mysql):
    mysql.load_table(pd.DataFrame({"x": [True, False, None]}), types={"x": "BIT(1)"})
    mysql.assert_predictions(cases.make_ramp_model(0.0, 1.0), pd.DataFrame({"x": [1, 0, np.nan]}))


@pytest.mark.parametrize(
    ("encoding", "cells"),
    [
        ("LATIN9", ["a\x85", "\xa0a\x1f", "aà"]),
        ("WIN1250", ["a…", "\xa0a\x0b"]),
        ("EUC_JP", ["a\u3000", "\fa"]),
        ("SQL_ASCII", ["aà", "\x1ca "]),
    ],
)
def test_postgres_trims_the_whitespace_of_its_encoding(postgres, postgres_address, encoding, cells):
    postgres.execute_query("DROP DATABASE IF EXISTS encoded")
    postgres.execute_query(f"CREATE DATABASE encoded TEMPLATE template0 ENCODING {encoding}")
    with psycopg.connect(postgres_address, dbname="encoded", client_encoding="UTF8") as connection:
        database, rows = Database("postgres", connection), pd.DataFrame({"c": cells})
        database.load_table(rows)
        database.assert_predictions(cases.make_category_model("a", "aà"), rows)


@pytest.mark.parametrize("reasons_by", ["rule", "column"])
def test_model_wider_than_mysql_row_runs_on_disk(mysql, reasons_by):
    """MySQL's steps on disk hold under 1,000 doubles. MariaDB's hold more, but under 2,500."""
    rng, rule_count = np.random.default_rng(0), 2500
    rules = [
        ([Condition(i % 3, (1,), rng.random()), Condition(3, (0,))], rng.normal(0, 0.05, 1))
        for i in range(rule_count)
    ]
    model = build_test_estimator(list(map(make_numeric_variable, "abcd")), rules)
    rows = pd.DataFrame(rng.random((60, 4)), columns=list("abcd"))
    mysql.load_table(rows)
    mysql.execute_query("SET SESSION tmp_table_size = 1024")  # as if the table were large
    options = {"reasons": 2, "reasons_by": reasons_by}
    assert_agrees(mysql.run_export(model, **options), predict_with_library(model, rows, **options))


@pytest.mark.parametrize(("seed", "extra_columns"), [(0, 0), (0, 9), (6, 5), (1, 0), (4, 12)])
def test_reasons_agree_when_only_some_steps_are_stored(mysql, monkeypatch, seed, extra_columns):
    model, rows = draw_case(seed)
    reserved = 60 + 4 * len(model.rules_.base) + 5 * 3 + 2 * 4
    monkeypatch.setattr(MySQL, "max_stored_columns", reserved + extra_columns)
    mysql.load_table(rows)
    options = {"reasons": 3, "reasons_by": "column" if seed == 4 else "rule"}
    assert_agrees(mysql.run_export(model, **options), predict_with_library(model, rows, **options))
