from datetime import timedelta

import numpy as np
import pandas as pd
import psycopg
import pytest

from softrules import FuzzyRuleClassifier
from softrules._utils.errors import InputError
from softrules.export import export
from softrules.model.structure import Condition
from softrules.tasks.decision import DecisionRule
from tests.export import cases
from tests.export.cases import (
    DATES,
    HOSTILE,
    NOT_DATES,
    SPELLINGS,
    build_test_estimator,
    get_case,
    make_numeric_variable,
)
from tests.export.databases import Database
from tests.models import (
    build_estimator,
    make_churn_estimator,
    make_churn_rows,
    make_credit_model,
    make_loan_rows,
)

pytestmark = pytest.mark.filterwarnings("ignore::softrules.DriftWarning")


def assert_fails(database, model, message):
    """Assert that the query fails with `message`, whatever the database's exception type."""
    query = export(model.model_, "sql", dialect=database.dialect)
    with pytest.raises(Exception, match=message):
        database.fetch_frame(query)


def test_stacked_layers_match_library(database):
    model, rows = cases.fit_stacked_case()
    database.load_table(rows)
    database.assert_predictions(model, rows)


def test_query_can_define_a_view(database):
    model, rows = build_estimator(make_credit_model()), make_loan_rows(20)
    database.load_table(rows)
    options = {"reasons": 2, "reasons_by": "column", "wording": {"Job": "Emploi précaire \\ 職"}}
    query = export(model.model_, "sql", dialect=database.dialect, **options)
    view_type = "OR REPLACE TEMPORARY VIEW" if database.dialect == "spark" else "VIEW"
    database.execute_query(f"CREATE {view_type} scored AS {query}")
    pd.testing.assert_frame_equal(
        database.fetch_frame("SELECT * FROM scored"), database.fetch_frame(query)
    )


def test_alternative_category_spellings_match_library(database):
    for i, (names, cells) in enumerate(SPELLINGS):
        rows = pd.DataFrame({"c": cells})
        database.load_table(rows, f"t{i}")
        database.assert_predictions(cases.make_category_model(*names), rows, table=f"t{i}")


def test_categories_match_after_duckdb_type_inference(duckdb, tmp_path):
    for cells in (["Yes", "No"], ["f", "t"], ["08:00", "17:30"]):
        rows = pd.DataFrame({"c": cells})
        rows.to_csv(tmp_path / "a.csv", index=False)
        file = f"read_csv('{tmp_path / 'a.csv'}', header = true)"
        duckdb.execute_query(f"CREATE OR REPLACE TABLE data AS FROM {file}")
        assert duckdb.fetch_frame("DESCRIBE data")["column_type"][0] != "VARCHAR"
        duckdb.assert_predictions(cases.make_category_model(*cells), rows)


@pytest.mark.parametrize("database", ["duckdb", "postgres", "spark"], indirect=True)
def test_stored_boolean_matches_yes_no_but_boolean_text_does_not(database):
    model = cases.make_category_model("no", "yes")
    database.load_table(pd.DataFrame({"c": [True, False]}))
    database.assert_predictions(model, pd.DataFrame({"c": ["yes", "no"]}))
    database.load_table(pd.DataFrame({"c": ["true", "false"]}))
    database.assert_predictions(model, pd.DataFrame({"c": ["true", "false"]}))


def test_single_precision_is_read_exactly(database):
    rows = pd.DataFrame({"x": np.float32([0.1, 0.7]).astype(float)})
    database.load_table(rows, types={"x": "FLOAT" if database.dialect == "mysql" else "REAL"})
    database.assert_predictions(cases.make_ramp_model(0.0, 1.0), rows)


def test_numbers_are_parsed_from_text(database):
    rows = make_churn_rows().assign(tenure=[" 6.5 ", "", "NaN", "1e1", " "])
    database.load_table(rows)
    database.assert_predictions(make_churn_estimator(), rows)


@pytest.mark.parametrize("database", ["sqlite", "duckdb", "postgres", "spark"], indirect=True)
def test_nan_is_missing(database):
    database.load_table(pd.DataFrame({"x": ["NaN", "0.5"]}), types={"x": "DOUBLE PRECISION"})
    database.assert_predictions(cases.make_ramp_model(0.0, 1.0), pd.DataFrame({"x": [np.nan, 0.5]}))


def test_boolean_column_is_read_as_number(database):
    database.load_table(pd.DataFrame({"x": [True, False, None]}), types={"x": "BOOLEAN"})
    database.assert_predictions(
        cases.make_ramp_model(0.0, 1.0), pd.DataFrame({"x": [1, 0, np.nan]})
    )


def test_text_with_training_unit_is_parsed(database):
    database.load_table(pd.DataFrame({"x": ["12%", "7.5 %", "9", "n/d"]}))
    model = cases.make_ramp_model(5.0, 20.0, unit="%", missing_codes=("n/d",))
    database.assert_predictions(model, pd.DataFrame({"x": [12, 7.5, 9, np.nan]}))


def test_fractions_in_percent_column_raise(database):
    model = cases.make_ramp_model(0.0, 20.0, unit="%")
    for cells in ([0.5, 12.0, None], ["0.5%", "0.25%"], [0.0, 1.0]):
        database.load_table(pd.DataFrame({"x": cells}))
        database.assert_predictions(model, pd.DataFrame({"x": cells}))
    database.load_table(pd.DataFrame({"x": [0.12, 0.05, None]}))
    assert_fails(database, model, "may hold fractions")


def test_fractions_are_detected_before_clamping(database):
    variable, rule = (
        make_numeric_variable("x", (5.0, 20.0), (4.0, 4.0)),
        ([Condition(0, (1,))], [2.0]),
    )
    database.load_table(pd.DataFrame({"x": [0.12, 0.05]}))
    assert_fails(
        database,
        build_test_estimator([variable], [rule], high=20.0, unit="%"),
        "may hold fractions",
    )


def test_ambiguous_thousands_separator_raises(database):
    database.load_table(pd.DataFrame({"x": ["1.250"]}))
    assert_fails(database, cases.make_ramp_model(0.0, 2000.0, decimal=","), "decimals or thousands")


@pytest.mark.parametrize(
    ("database", "sql_type"),
    [
        ("sqlite", "TEXT COLLATE NOCASE"),
        ("duckdb", "TEXT COLLATE NOCASE.NOACCENT"),
        ("postgres", "TEXT COLLATE loose"),
        ("mysql", "TEXT CHARACTER SET latin1 COLLATE latin1_swedish_ci"),
        ("spark", "STRING"),
    ],
    indirect=["database"],
)
def test_collation_does_not_merge_categories(database, sql_type):
    rows = pd.DataFrame({"c": ["a", "A", "á", "B", "Na"]})
    if database.dialect == "postgres":
        options = "provider = icu, locale = 'und-u-ks-level1', deterministic = false"
        database.execute_query(f"CREATE COLLATION loose ({options})")
    database.load_table(rows, "plain" if database.dialect == "spark" else "data", {"c": sql_type})
    if database.dialect == "spark":
        view = "SELECT c COLLATE UNICODE_CI_AI AS c FROM plain"
        database.execute_query(f"CREATE OR REPLACE TEMPORARY VIEW data AS {view}")
    database.assert_predictions(cases.make_category_model("A", "a", "b"), rows)


@pytest.mark.parametrize("encoding", ["LATIN1", "WIN1252"])
def test_query_runs_in_legacy_postgres_encoding(postgres, postgres_address, encoding):
    postgres.execute_query(f"CREATE DATABASE {encoding} TEMPLATE template0 ENCODING {encoding}")
    settings = {"dbname": encoding.lower(), "client_encoding": "UTF8"}
    with psycopg.connect(postgres_address, **settings) as connection:
        database, loans = Database("postgres", connection), make_loan_rows(20)
        rows = pd.DataFrame({"c": ["café", "CAFÉ\xa0", "cafe", "-"]})
        database.load_table(rows)
        database.assert_predictions(
            cases.make_category_model("café", "Łódź", "東京", ignores_case=True), rows
        )
        database.load_table(loans)
        database.assert_predictions(build_estimator(make_credit_model()), loans)


@pytest.mark.parametrize("sql_type", ["DATE", "TIMESTAMP", "TIMESTAMPTZ"])
def test_date_categories_match_library(database, sql_type):
    days = pd.to_datetime(["2024-01-05", "2024-02-01 08:30", "2024-03-01", None], format="ISO8601")
    rows = pd.DataFrame({"c": days.normalize() if sql_type == "DATE" else days})
    load_dates(database, rows, sql_type)
    database.assert_predictions(
        cases.make_category_model("2024-01-05", "2024-02-01 08:30:00"), rows
    )


def load_dates(database, rows, sql_type):
    if sql_type == "TIMESTAMPTZ" and database.dialect == "mysql":
        sql_type = "TIMESTAMP"  # MySQL has no TIMESTAMPTZ.
    elif sql_type == "TIMESTAMPTZ":
        rows = rows.apply(lambda cells: cells.dt.tz_localize("UTC").dt.tz_convert("America/Lima"))
    database.load_table(rows, types=dict.fromkeys(rows, sql_type))


@pytest.mark.parametrize(
    ("database", "sql_type", "cells"),
    [
        ("duckdb", "INTERVAL", ["1 day 02:00:00.5", "-3 hours"]),
        ("postgres", "INTERVAL", ["1 day 02:00:00.5", "-3 hours"]),
        ("mysql", "TIME(6)", ["26:00:00.5", "-03:00:00"]),
        ("spark", "INTERVAL DAY TO SECOND", ["1 02:00:00.5", "-0 03:00:00"]),
    ],
    indirect=["database"],
)
def test_intervals_are_converted_to_days(database, sql_type, cells):
    database.load_table(pd.DataFrame({"x": [*cells, None]}), types={"x": sql_type})
    rows = pd.DataFrame({"x": [timedelta(1, 7200.5), timedelta(hours=-3), None]})
    database.assert_predictions(cases.make_ramp_model(-1.0, 2.0, unit="days"), rows)


def test_durations_are_accepted_in_days_and_rejected_in_ticks(database):
    model, rows = (
        cases.make_ramp_model(0.0, 30.0, unit="days"),
        pd.DataFrame({"x": [1.5, 45, None]}),
    )
    database.load_table(rows)
    database.assert_predictions(model, rows)
    database.load_table(pd.DataFrame({"x": [0, 86_400]}))
    assert_fails(database, model, "counts ticks")


@pytest.mark.filterwarnings("ignore:the 'timedelta' type", "ignore::softrules.LeakWarning")
@pytest.mark.parametrize(("tick", "other"), [("s", "ms"), ("us", "ns"), ("ns", "us")])
def test_ticks_in_training_resolution_are_converted(sqlite, duckdb, tmp_path, tick, other):
    durations = pd.Series(pd.to_timedelta([*range(200), None], unit="h"))
    rows = pd.DataFrame({"x": durations.dt.as_unit(tick)})
    model = FuzzyRuleClassifier().fit(rows, durations > timedelta(3))

    def load_frame(frame):
        frame.to_sql("data", sqlite.connection, index=False, if_exists="replace")
        frame.to_parquet(tmp_path / "a.parquet")
        duckdb.execute_query(f"CREATE OR REPLACE TABLE data AS FROM '{tmp_path / 'a.parquet'}'")

    load_frame(rows)
    sqlite.assert_predictions(model, rows)
    duckdb.assert_predictions(model, rows)
    load_frame(pd.DataFrame({"x": durations.dt.as_unit(other)}))
    assert_fails(sqlite, model, "counts ticks")
    assert_fails(duckdb, model, "counts ticks")


@pytest.mark.parametrize("sql_type", ["DATE", "TIMESTAMP", "TIMESTAMPTZ"])
def test_dates_do_not_depend_on_session_time_zone(database, sql_type):
    days = pd.to_datetime(["2024-01-05 00:00:00.25", "2024-01-31 23:30:00.0", None])
    rows = pd.DataFrame({"x": days.normalize() if sql_type == "DATE" else days})
    load_dates(database, rows, sql_type)
    database.assert_predictions(cases.make_date_model(), rows)


def test_iso_dates_are_parsed_from_text(database):
    database.load_table(pd.DataFrame({"x": DATES}))
    database.assert_predictions(cases.make_date_model(), pd.DataFrame({"x": DATES}))


def test_months_are_parsed_from_text(database):
    rows = pd.DataFrame({"x": ["2024-02", "2024-03", "missing"]})
    database.load_table(rows)
    database.assert_predictions(cases.make_month_model(), rows)


@pytest.mark.parametrize("cell", NOT_DATES)
def test_non_iso_date_raises(database, cell):
    database.load_table(pd.DataFrame({"x": [cell]}))
    assert_fails(database, cases.make_date_model(), "not an ISO date|out of range")


def test_non_numeric_text_and_absent_column_raise(database):
    database.load_table(pd.DataFrame({"tenure": ["12 months"], "plan": ["trial"]}))
    assert_fails(database, make_churn_estimator(), "tenure.* is not a plain number")
    database.load_table(pd.DataFrame({"tenure": [1]}))
    assert_fails(database, make_churn_estimator(), "plan")


@pytest.mark.parametrize("sql_type", ["DATE", "TIMESTAMP"])
def test_date_in_numeric_column_raises(database, sql_type):
    load_dates(database, pd.DataFrame({"x": pd.to_datetime(["2024-01-05"])}), sql_type)
    assert_fails(database, cases.make_ramp_model(0.0, 1.0), "not a plain number|cannot cast")


def test_table_name_is_quoted(database):
    for table in [*HOSTILE, "cells", "Scores", "predicted"]:
        database.load_table(make_churn_rows(), table)
        database.assert_predictions(make_churn_estimator(), make_churn_rows(), table=table)


@pytest.mark.parametrize("database", ["sqlite", "duckdb", "postgres", "mysql"], indirect=True)
def test_table_name_can_be_schema_qualified(database):
    database.load_table(make_churn_rows(), "a.b")
    schema = "public" if database.dialect == "postgres" else "main"
    database.assert_predictions(make_churn_estimator(), make_churn_rows(), table=f'{schema}."a.b"')


def test_result_columns_are_named_as_in_predict(database):
    model, rows = get_case("hostile")
    database.load_table(rows)
    result = database.run_export(model, keep=[HOSTILE[1]])
    assert list(result) == [HOSTILE[1], "prediction", *(f"p_{label}" for label in HOSTILE)]
    assert result[HOSTILE[1]].tolist() == HOSTILE


def test_colliding_names_get_a_suffix(database):
    long_name = "é" * 40
    database.load_table(pd.DataFrame({"a": [0.5], "prediction": ["old"]}))
    model = build_test_estimator(
        [make_numeric_variable("a")], [], ("A", "a", long_name + "1", long_name + "2")
    )
    names = list(database.run_export(model, keep="prediction"))
    assert names[:3] == ["prediction", "prediction_2", "p_A"]
    assert names[3] == ("p_a" if database.dialect == "postgres" else "p_a_2")
    assert len(set(names)) == 6


def test_columns_differing_only_in_case_need_postgres(database):
    model = build_test_estimator(
        [make_numeric_variable("age"), make_numeric_variable("Age")],
        [([Condition(1, (1,))], [1.0])],
    )
    rows = pd.DataFrame({"age": [0.1], "Age": [0.9]})
    if database.dialect == "postgres":
        database.load_table(rows)
        database.assert_predictions(model, rows)
    else:
        with pytest.raises(InputError, match="cannot tell the columns"):
            database.run_export(model)


def test_threshold_is_inclusive(database):
    model = cases.replace_model_fields(
        build_test_estimator([make_numeric_variable("a")], [], base=(0.0,)),
        decision=DecisionRule(threshold=0.5),
    )
    database.load_table(pd.DataFrame({"a": [1.0]}))
    assert database.run_export(model)["prediction"].tolist() == ["yes"]


@pytest.mark.parametrize(
    ("n_columns", "n_rules", "n_scores", "is_gaussian"),
    [(3, 1100, 1, False), (3, 3, 130, False), (260, 260, 1, True)],
    ids=["rules", "classes", "terms"],
)
def test_large_models_match_library(database, n_columns, n_rules, n_scores, is_gaussian):
    rng = np.random.default_rng(0)
    variables = [
        make_numeric_variable(f"x{i}", widths=(0.3, 0.4) if is_gaussian else ())
        for i in range(n_columns)
    ]
    terms = (0, 1) if is_gaussian else (1,)
    rules = [
        ([Condition(i % n_columns, terms)], rng.normal(0, 0.1, n_scores)) for i in range(n_rules)
    ]
    model = build_test_estimator(variables, rules, tuple(range(max(n_scores, 2))))
    rows = pd.DataFrame(rng.random((3, n_columns)), columns=[v.name for v in variables])
    database.load_table(rows)
    database.assert_predictions(model, rows)


def test_postgres_accepts_input_count_near_column_limit(postgres):
    variables = [make_numeric_variable(f"x{i}") for i in range(1590)]
    model = build_test_estimator(variables, [([Condition(i, (1,))], [0.001]) for i in range(1590)])
    postgres.load_table(pd.DataFrame({v.name: [True] for v in variables}))
    postgres.assert_predictions(model, pd.DataFrame({v.name: [1.0] for v in variables}))


def test_unsupported_models_and_names_are_rejected():
    large_model = build_test_estimator([make_numeric_variable("a")], [([], [0.1])] * 1700)
    with pytest.raises(InputError, match="too many for PostgreSQL"):
        export(large_model.model_, "sql", dialect="postgres")
    with pytest.raises(InputError, match="steps, too many for MySQL"):
        export(make_credit_model(), "sql", dialect="mysql", reasons=30)
    with pytest.raises(InputError, match="for a variable"):
        export(make_credit_model(), "sql", dialect="spark", table="${env:HOME}")
    with pytest.raises(InputError, match="deep model's reasons by column"):
        export(cases.fit_stacked_case()[0].model_, "sql", reasons=1, reasons_by="column")
    with pytest.raises(InputError, match="null character"):
        export(cases.make_category_model("a\0b").model_, "sql")


def test_reasons_are_null_without_rules(database):
    database.load_table(pd.DataFrame({"a": [1.0]}))
    for by in ("rule", "column"):
        assert (
            database.run_export(
                build_test_estimator([make_numeric_variable("a")], []), reasons=1, reasons_by=by
            )["reason_1"][0]
            is None
        )


def test_tied_reasons_are_in_rule_order(database):
    model = build_test_estimator(
        [make_numeric_variable("a")], [([Condition(0, (1,))], [p]) for p in (1.0, 2.0, 2.0, -1.0)]
    )
    database.load_table(pd.DataFrame({"a": [1.0, 0.0]}))
    result = database.run_export(model, reasons=4).iloc[:, 3:]
    assert result.fillna(0).to_numpy().tolist() == [[2, 3, 1, 0], [4, 0, 0, 0]]
