"""Real databases. Each server is started on loopback for the test session."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import psycopg
import pymysql
import pytest

from tests.export.databases import DATABASES, Database, MySQL, Spark

# The servers refuse to run as root.
USER = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
# Not UTC, so that a query which depends on the session's time zone fails.
TIME_ZONE = "Asia/Kolkata"


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def create_server_directory(name, text):
    """Yield a directory that `USER` owns, in which the file `name` holds `text`."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, name).write_text(text)
        for path in (directory, Path(directory, name)) if USER else ():
            shutil.chown(path, USER)
        yield directory


@pytest.fixture(scope="session")
def postgres_address():
    initdb = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=shutil.which("initdb"))
    if initdb is None:
        pytest.skip("PostgreSQL's server is not installed")
    port, password = find_free_port(), os.urandom(16).hex()
    with create_server_directory("password", password) as directory:

        def run_program(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=directory, user=USER, check=True, stdout=subprocess.DEVNULL)

        run_program(
            "initdb", "-N", "-Utester", "-Amd5", "--pwfile=password", "-EUTF8", "--locale=C"
        )
        settings = f"-h 127.0.0.1 -p {port} -F -c unix_socket_directories= -c TimeZone={TIME_ZONE}"
        run_program("pg_ctl", "start", "-w", "-l", "log", "-o", settings)
        yield f"host=127.0.0.1 port={port} user=tester password={password} dbname=postgres"
        run_program("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture(scope="session")
def mysql_address():
    """Start MariaDB, or the MySQL server that SOFTRULES_MYSQLD names."""
    mysqld = os.environ.get("SOFTRULES_MYSQLD")
    program = mysqld or shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None:
        pytest.skip("MariaDB's server is not installed")
    password = os.urandom(16).hex()
    address = {
        "host": "127.0.0.1",
        "port": find_free_port(),
        "user": "tester",
        "password": password,
    }
    grants = f"CREATE USER tester IDENTIFIED BY '{password}';\nGRANT ALL ON *.* TO tester;\n"
    with create_server_directory("grants.sql", grants) as directory:
        common = ["--no-defaults", f"--datadir={directory}/data", "--skip-name-resolve"]
        install = [program, *common, "--initialize"] if mysqld else ["mariadb-install-db", *common]
        subprocess.run(install, cwd=directory, user=USER, check=True, capture_output=True)
        settings = [
            "--bind-address=127.0.0.1",
            f"--port={address['port']}",
            f"--socket={directory}/s",
        ]
        settings += [f"--init-file={directory}/grants.sql", "--loose-mysqlx=OFF", "--log-error=log"]
        with subprocess.Popen([program, *common, *settings], cwd=directory, user=USER) as server:
            try:
                wait_for_server(server, address)
                yield address
            finally:
                server.kill()


def wait_for_server(server, address):
    for _ in range(600):
        assert server.poll() is None, "the server stopped"
        try:
            return pymysql.connect(**address).close()
        except pymysql.OperationalError:
            time.sleep(0.1)
    pytest.fail("the server did not start within a minute")


@pytest.fixture(scope="session")
def spark_session(tmp_path_factory):
    sql = pytest.importorskip("pyspark.sql", reason="pyspark is not installed")
    settings = {
        "spark.master": "local[1]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.session.timeZone": TIME_ZONE,
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        session = sql.SparkSession.builder.config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture
def sqlite():
    with closing(sqlite3.connect(":memory:")) as connection:
        yield Database("sqlite", connection)


@pytest.fixture(name="duckdb")
def duckdb_database():
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute(f"SET TimeZone = '{TIME_ZONE}'")
        yield Database("duckdb", connection)


@pytest.fixture
def postgres(postgres_address):
    with psycopg.connect(postgres_address, autocommit=True, prepare_threshold=None) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public; SET jit = off")
        yield Database("postgres", connection)


@pytest.fixture
def mysql(mysql_address):
    with pymysql.connect(**mysql_address, autocommit=True) as connection:
        database = MySQL("mysql", connection)
        for statement in ("DROP DATABASE IF EXISTS", "CREATE DATABASE", "USE"):
            database.execute_query(f"{statement} main")
        database.execute_query("ALTER DATABASE main CHARACTER SET utf8mb4")
        yield database


@pytest.fixture(name="spark")
def spark_database(spark_session):
    return Spark("spark", spark_session)


@pytest.fixture(params=DATABASES)
def database(request):
    return request.getfixturevalue(request.param)
