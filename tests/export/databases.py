"""One interface to load and query every database."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from softrules.export import export

DATABASES = ["sqlite", "duckdb", "postgres", "mysql", "spark"]
TYPES = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN", "M": "TIMESTAMP", "O": "TEXT"}


@dataclass
class Database:
    dialect: str
    connection: Any

    def quote_name(self, name):
        quote = "`" if self.dialect in ("mysql", "spark") else '"'
        return quote + name.replace(quote, quote * 2) + quote

    def execute_query(self, query):
        cursor = self.connection if self.dialect == "duckdb" else self.connection.cursor()
        cursor.execute(query)
        return cursor

    def choose_type(self, dtype):
        if dtype == np.float32:
            return "FLOAT" if self.dialect == "mysql" else "REAL"
        return TYPES[dtype.kind]

    def load_table(self, frame, table="data", types=None):
        types = {name: self.choose_type(x) for name, x in frame.dtypes.items()} | (types or {})
        cells = frame.astype(dict.fromkeys(frame.select_dtypes(["datetime", "datetimetz"]), "str"))
        self.create_table(
            table, types, cells.astype(object).where(frame.notna(), None).to_numpy().tolist()
        )

    def create_table(self, table, types, rows):
        columns = ", ".join(
            f"{self.quote_name(name)} {sql_type}" for name, sql_type in types.items()
        )
        placeholder, target = "?", self.quote_name(table)
        self.execute_query(f"DROP TABLE IF EXISTS {target}")
        self.execute_query(f"CREATE TABLE {target} ({columns})")
        if self.dialect == "duckdb":
            self.connection.register("source_rows", pd.DataFrame(rows, dtype=object))
            self.execute_query(f"INSERT INTO {target} FROM source_rows")
            return
        if self.dialect != "sqlite":
            placeholder, target = "%s", target.replace("%", "%%")
        insert = f"INSERT INTO {target} VALUES ({', '.join([placeholder] * len(types))})"
        self.connection.cursor().executemany(insert, rows)

    def fetch_frame(self, query):
        cursor = self.execute_query(query)
        return pd.DataFrame(list(cursor.fetchall()), columns=[c[0] for c in cursor.description])

    def run_export(self, model, **options):
        """Return the result of the query that the estimator `model` exports."""
        return self.fetch_frame(export(model.model_, "sql", dialect=self.dialect, **options))

    def assert_predictions(self, model, rows, **options):
        """Assert that the query, on a table that holds `rows`, agrees with the library."""
        result = self.run_export(model, **options)
        np.testing.assert_allclose(result.iloc[:, 1:], model.predict_proba(rows), 0, 1e-9)
        assert result["prediction"].tolist() == model.predict(rows).tolist()


class MySQL(Database):
    def create_table(self, table, types, rows):
        """Create `table` with the maximum double in place of infinity, which MySQL lacks."""
        types = {
            name: sql_type.replace("TIMESTAMP", "DATETIME(6)") for name, sql_type in types.items()
        }
        rows = [[np.nan_to_num(c).item() if type(c) is float else c for c in row] for row in rows]
        super().create_table(table, types, rows)


class Spark(Database):
    def execute_query(self, query):
        return self.connection.sql(query)

    def create_table(self, table, types, rows):
        names = {"DOUBLE PRECISION": "DOUBLE", "TEXT": "STRING", "TIMESTAMP": "TIMESTAMP_NTZ"}
        names["TIMESTAMPTZ"] = "TIMESTAMP"
        columns = (
            [None if c is None else str(c) for c in cells] for cells in zip(*rows, strict=True)
        )
        texts = pa.table({f"c{i}": pa.array(cells, pa.string()) for i, cells in enumerate(columns)})
        casts = (
            f"CAST(c{i} AS {names.get(sql_type, sql_type)})"
            for i, sql_type in enumerate(types.values())
        )
        # The checkpoint keeps the optimizer from constant-folding the query.
        typed = self.connection.createDataFrame(texts).selectExpr(*casts).localCheckpoint()
        typed.toDF(*types).createOrReplaceTempView(self.quote_name(table))

    def fetch_frame(self, query):
        result = self.execute_query(query)
        return pd.DataFrame(list(map(tuple, result.collect())), columns=result.columns)
